//! Seeded choices. Seed 0 makes the nominal choice wherever there is one.

use std::ops::RangeInclusive;
use std::time::Duration;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng as _, SeedableRng};

/// One component's random stream, from [`Sim::rng`](crate::Sim::rng).
#[derive(Clone, Debug)]
pub struct Rng {
    stream: ChaCha8Rng,
    nominal: bool,
}

impl Rng {
    /// The stream of that name, outside a run.
    pub fn new(seed: u64, name: &str) -> Rng {
        // FNV-1a, because the standard hasher may change between Rust versions.
        let hash =
            name.bytes().fold(0xcbf2_9ce4_8422_2325, |h: u64, b| (h ^ u64::from(b)).wrapping_mul(0x100_0000_01b3));
        let mut key = [0; 32];
        key[..8].copy_from_slice(&seed.to_le_bytes());
        key[8..16].copy_from_slice(&hash.to_le_bytes());
        Rng { stream: ChaCha8Rng::from_seed(key), nominal: seed == 0 }
    }

    /// A number in `range`, at any seed.
    pub fn pick(&mut self, range: RangeInclusive<u64>) -> u64 {
        let width = u128::from(range.end().saturating_sub(*range.start())) + 1;
        range.start() + ((u128::from(self.stream.next_u64()) * width) >> 64) as u64
    }

    /// `nominal_ms` at seed 0, and otherwise a time in `range_ms`.
    pub fn latency(&mut self, nominal_ms: u64, range_ms: RangeInclusive<u64>) -> Duration {
        Duration::from_millis(if self.nominal { nominal_ms } else { self.pick(range_ms) })
    }

    /// `base` plus up to `factor` times as much again, as Kubernetes jitters its timers; halfway at seed 0.
    pub fn jitter(&mut self, base: Duration, factor: f64) -> Duration {
        let most = base.mul_f64(factor).as_millis() as u64;
        base + self.latency(most / 2, 0..=most)
    }

    /// Stands in for the order of a Go map. Seed 0 keeps the given order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        if !self.nominal {
            for last in (1..items.len()).rev() {
                items.swap(last, self.pick(0..=last as u64) as usize);
            }
        }
    }

    /// A version 4 UUID.
    pub fn uuid(&mut self) -> String {
        let (high, low) = (self.stream.next_u64(), self.stream.next_u64());
        let (high, low) = (high & !0xf000 | 0x4000, (0x8000 | low >> 50) << 48 | low & 0xffff_ffff_ffff);
        let hex = format!("{high:016x}{low:016x}");
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
    }
}
