//! The back-off of a container that keeps exiting.

use std::time::Duration;

const FIRST: Duration = Duration::from_secs(10);
const LONGEST: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct RestartBackoff {
    /// When the container was last restarted, and how long the next restart must wait.
    last_restart: Option<(Duration, Duration)>,
    pub exited_at: Option<Duration>,
}

impl RestartBackoff {
    /// The first restart is immediate; later ones wait 10 s, doubling to 5 min, until 10 min pass without one.
    pub fn admit_restart(&mut self, now: Duration) -> bool {
        let exited_at = *self.exited_at.get_or_insert(now);
        let wait =
            self.last_restart.filter(|(at, _)| exited_at.saturating_sub(*at) < 2 * LONGEST).map(|(_, wait)| wait);
        if wait.is_some_and(|wait| now < exited_at + wait) {
            return false;
        }
        self.last_restart = Some((now, wait.map_or(FIRST, |wait| LONGEST.min(wait * 2))));
        true
    }
}
