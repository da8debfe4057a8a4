//! Virtual time.

use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::time::Instant;

use crate::{executor, time};

/// A runtime for one run: one thread, and a clock that jumps to the next timer whenever every task waits.
pub fn runtime() -> std::io::Result<Runtime> {
    Builder::new_current_thread().enable_time().start_paused(true).build()
}

/// Time since the run began.
#[derive(Clone, Copy, Debug)]
pub struct Clock(Start);

/// By the clock of the executor that the run is on.
#[derive(Clone, Copy, Debug)]
enum Start {
    Own(Duration),
    Tokio(Instant),
}

impl Clock {
    pub(crate) fn start() -> Clock {
        Clock(executor::now().map_or_else(|| Start::Tokio(Instant::now()), Start::Own))
    }

    /// The present moment.
    pub fn now(self) -> Duration {
        match self.0 {
            Start::Own(start) => executor::now().unwrap_or_default().saturating_sub(start),
            Start::Tokio(start) => start.elapsed(),
        }
    }

    /// Waits until `moment`; for ever if there is none.
    pub async fn until(self, moment: impl Into<Option<Duration>>) {
        match moment.into() {
            Some(moment) => time::sleep(moment.saturating_sub(self.now())).await,
            None => std::future::pending().await,
        }
    }

    /// The ticks of a loop that first runs `phase` from now and then every `period`.
    pub fn ticker(self, phase: Duration, period: Duration) -> Ticker {
        Ticker { clock: self, first: self.now() + phase, period: period.max(Duration::from_millis(1)) }
    }
}

/// The moments at which a periodic loop would run.
///
/// An emulated loop sleeps until it has work and then until its next tick, so it acts when the real one would, and
/// costs nothing in between.
#[derive(Clone, Copy, Debug)]
pub struct Ticker {
    clock: Clock,
    first: Duration,
    period: Duration,
}

impl Ticker {
    /// The first tick later than `moment`.
    pub fn after(self, moment: Duration) -> Duration {
        let Some(elapsed) = moment.checked_sub(self.first) else { return self.first };
        let into_period = elapsed.as_nanos() % self.period.as_nanos();
        moment + self.period - Duration::from_nanos(into_period as u64)
    }

    /// Waits for the first tick later than now.
    pub async fn tick(self) {
        self.clock.until(self.after(self.clock.now())).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_ticker_keeps_its_phase_across_idle_time() {
        let (clock, ms) = (Clock::start(), Duration::from_millis);
        let ticker = clock.ticker(ms(30), ms(100));
        ticker.tick().await;
        assert_eq!(clock.now(), ms(30));
        ticker.tick().await;
        assert_eq!(clock.now(), ms(130));
        clock.until(ms(86_400_045)).await;
        ticker.tick().await;
        assert_eq!(clock.now(), ms(86_400_130));
    }
}
