//! The generator's random choices. The order in which they are made is part of what a seed means.

use csilab_sim::Rng;

pub(in crate::explore) struct Dice(pub Rng);

impl Default for Dice {
    fn default() -> Dice {
        Dice(Rng::new(0, ""))
    }
}

impl Dice {
    pub fn chance(&mut self, percent: u64) -> bool {
        self.0.pick(1..=100) <= percent
    }

    pub fn index(&mut self, length: usize) -> Option<usize> {
        Some(self.0.pick(0..=(length as u64).checked_sub(1)?) as usize)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.index(choices.len()).unwrap_or(0)].clone()
    }

    /// One of the choices, as likely as its weight.
    pub fn weighted<T: Copy>(&mut self, choices: &[(T, u64)]) -> T {
        let mut left = self.0.pick(1..=choices.iter().map(|(_, weight)| weight).sum());
        let chosen = choices.iter().find(|(_, weight)| {
            left = left.saturating_sub(*weight);
            left == 0
        });
        chosen.unwrap_or(&choices[0]).0
    }

    /// One of the choices, or else nothing, which leaves a key at its default.
    pub fn maybe<T: Clone>(&mut self, percent: u64, choices: &[T]) -> Option<T> {
        (!choices.is_empty() && self.chance(percent)).then(|| self.pick(choices))
    }

    /// Each choice by its own odds in a hundred, and the first if that leaves none.
    pub fn some_of<T: Copy>(&mut self, odds: &[(T, u64)]) -> Vec<T> {
        let chosen: Vec<T> = odds.iter().filter(|(_, odds)| self.chance(*odds)).map(|(choice, _)| *choice).collect();
        if chosen.is_empty() { vec![odds[0].0] } else { chosen }
    }
}
