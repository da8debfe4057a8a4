//! Which cases fall to this process.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::Arguments;
use crate::cli::CliError;
use crate::explore::Explorer;
use crate::play::Player;
use crate::{Scenario, StartError};

const DEFAULT_SEEDS: u64 = 1000;
/// A sweep keeps each seed's mishaps in memory.
const MOST_SWEPT_SEEDS: u64 = 1000;

#[derive(Clone, Copy)]
pub(super) struct Shard {
    index: u64,
    count: u64,
}

impl Shard {
    pub fn is_all(self) -> bool {
        self.count == 1
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Shard, &'static str> {
        let numbers = text.split_once('/').and_then(|(index, count)| index.parse::<u64>().ok().zip(count.parse().ok()));
        match numbers.ok_or("write two whole numbers, such as 2/8")? {
            (_, 0) => Err("there must be at least one share"),
            (index, count) if index > count => Err("I cannot be greater than N"),
            (index, count) => Ok(Shard { index: index % count, count }),
        }
    }
}

/// Every `stride`th case from the `first` on.
#[derive(Clone, Copy)]
pub(super) struct Cases {
    first: u64,
    stride: u64,
    pub count: usize,
}

impl Cases {
    pub fn nth(self, index: usize) -> u64 {
        self.first + index as u64 * self.stride
    }
}

/// The cases of one search, in batches: all its seeds at once or, in a sweep, the mishaps of each seed in turn.
pub(super) struct Plan {
    seeds: RangeInclusive<u64>,
    shard: Shard,
    is_sweep: bool,
    pub is_endless: bool,
}

impl Plan {
    pub fn new(arguments: &Arguments, player: &Player, scenario: Option<&Scenario>) -> Result<Plan, CliError> {
        let (is_sweep, given) = (arguments.sweep, arguments.seeds.map(u64::from));
        let is_endless = given.is_none() && arguments.time.is_some() && !is_sweep;
        let (first, usual) = match scenario.filter(|_| is_sweep) {
            Some(_) if given > Some(MOST_SWEPT_SEEDS) => {
                return Err(CliError::Usage(format!("a sweep takes at most {MOST_SWEPT_SEEDS} seeds")));
            }
            Some(scenario) => (player.seed_for(&scenario.file), 1),
            None => (arguments.seed.unwrap_or(0), if is_endless { u64::MAX / 2 } else { DEFAULT_SEEDS }),
        };
        let seeds = first..=first.saturating_add(given.unwrap_or(usual) - 1);
        Ok(Plan { seeds, shard: arguments.shard, is_sweep, is_endless })
    }

    pub fn swept_seeds(&self) -> Option<RangeInclusive<u64>> {
        self.is_sweep.then(|| self.seeds.clone())
    }

    pub fn next(&mut self, explorer: &mut Explorer) -> Result<Option<Cases>, StartError> {
        let (Shard { index, count: stride }, Some(seed)) = (self.shard, self.seeds.next()) else { return Ok(None) };
        let (start, total, skipped) = if self.is_sweep {
            let cases = explorer.add_mishaps(seed)?;
            let behind = cases.start % stride;
            (
                cases.start,
                cases.end - cases.start,
                if behind <= index { index - behind } else { stride - behind + index },
            )
        } else {
            let last = std::mem::replace(&mut self.seeds, RangeInclusive::new(1, 0)).next_back().unwrap_or(seed);
            (seed, (last - seed).saturating_add(1), index)
        };
        let count = total.saturating_sub(skipped).div_ceil(stride).try_into().unwrap_or(usize::MAX);
        Ok(Some(Cases { first: start.saturating_add(skipped), stride, count }))
    }
}
