//! Kubernetes' nested pending operations: which volume operations may run together, and when a failed one may retry.

use std::collections::BTreeMap;
use std::time::Duration;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(122);

/// The wait after failures: 500 ms, doubling up to 2 min 2 s, counted from the end of the failed attempt.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    wait: Duration,
    until: Option<Duration>,
}

impl Backoff {
    /// Notes a failure.
    pub fn fail(&mut self, now: Duration) {
        self.wait = (self.wait * 2).clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
        self.until = Some(now + self.wait);
    }

    /// The last moment at which a retry is still refused, if that is not past.
    pub fn blocks(&self, now: Duration) -> Option<Duration> {
        self.until.filter(|until| now <= *until)
    }
}

/// Why an operation may not start. It is not queued.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// An overlapping operation is running.
    Running,
    /// It failed, and may retry after this moment.
    BackingOff(Duration),
}

/// The running and the failed operations.
///
/// A key is a volume and an optional part, such as a pod or a node. Two keys overlap if the volumes are equal and the
/// parts are equal or either is missing. Overlapping operations share one record, and so one back-off.
#[derive(Debug, Default)]
pub struct Operations(BTreeMap<String, Vec<Operation>>);

#[derive(Debug)]
struct Operation {
    part: Option<String>,
    name: &'static str,
    running: bool,
    backoff: Backoff,
}

impl Operations {
    /// Whether an operation that overlaps this key is running.
    pub fn is_running(&self, volume: &str, part: Option<&str>) -> bool {
        self.check(volume, part, "", Duration::MAX) == Err(Refusal::Running)
    }

    /// Whether [`Operations::start`] would succeed.
    pub fn check(&self, volume: &str, part: Option<&str>, name: &str, now: Duration) -> Result<(), Refusal> {
        let Some(records) = self.0.get(volume) else { return Ok(()) };
        match overlapping(records, part).map(|index| &records[index]) {
            Some(record) if record.running => Err(Refusal::Running),
            Some(record) if record.name == name => {
                record.backoff.blocks(now).map(Refusal::BackingOff).map_or(Ok(()), Err)
            }
            _ => Ok(()),
        }
    }

    /// Marks an operation as running, until [`Operations::finish`].
    pub fn start(
        &mut self,
        volume: &str,
        part: Option<&str>,
        name: &'static str,
        now: Duration,
    ) -> Result<(), Refusal> {
        self.check(volume, part, name, now)?;
        let records = self.0.entry(volume.into()).or_default();
        let mut new = Operation { part: part.map(String::from), name, running: true, backoff: Backoff::default() };
        match overlapping(records, part) {
            None => records.push(new),
            Some(index) => {
                // Only inside the window does another operation clear the record; later it inherits name and back-off.
                if records[index].backoff.blocks(now).is_none() {
                    (new.name, new.backoff) = (records[index].name, records[index].backoff);
                }
                records[index] = new;
            }
        }
        Ok(())
    }

    /// Ends the running operation with exactly this key.
    pub fn finish(&mut self, volume: &str, part: Option<&str>, succeeded: bool, now: Duration) {
        let Some(records) = self.0.get_mut(volume) else { return };
        let Some(index) = records.iter().position(|record| record.running && record.part.as_deref() == part) else {
            return;
        };
        if !succeeded {
            records[index].running = false;
            records[index].backoff.fail(now);
        } else if records.len() > 1 {
            records.swap_remove(index);
        } else {
            self.0.remove(volume);
        }
    }
}

/// A running record if there is one, else the one with exactly this key, else the first that overlaps.
fn overlapping(records: &[Operation], part: Option<&str>) -> Option<usize> {
    let exact = |record: &Operation| record.part.as_deref() == part;
    let candidates =
        records.iter().enumerate().filter(|(_, record)| part.is_none() || record.part.is_none() || exact(record));
    candidates.min_by_key(|(_, record)| (!record.running, !exact(record))).map(|(index, _)| index)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fail(operations: &mut Operations, name: &'static str, at_ms: u64) -> Result<(), Refusal> {
        let now = Duration::from_millis(at_ms);
        operations.start("volume", None, name, now).map(|()| operations.finish("volume", None, false, now))
    }

    fn until(ms: u64) -> Result<(), Refusal> {
        Err(Refusal::BackingOff(Duration::from_millis(ms)))
    }

    #[test]
    fn parts_run_in_parallel_but_never_beside_the_whole() {
        let mut operations = Operations::default();
        let starts =
            [Some("a"), Some("b"), Some("a"), None].map(|part| operations.start("volume", part, "op", Duration::ZERO));
        assert_eq!(starts, [Ok(()), Ok(()), Err(Refusal::Running), Err(Refusal::Running)]);
    }

    #[test]
    fn another_operation_resets_the_backoff_only_inside_the_window() {
        let operations = &mut Operations::default();
        assert_eq!(
            [0, 500, 501, 502].map(|at| fail(operations, "mount", at)),
            [Ok(()), until(500), Ok(()), until(1501)]
        );
        assert_eq!([600, 601].map(|at| fail(operations, "unmount", at)), [Ok(()), until(1100)]);
        // This one inherits the name `unmount`, so its own retry looks different and runs at once.
        assert_eq!([5000, 5001, 5002].map(|at| fail(operations, "mount", at)), [Ok(()), Ok(()), until(5501)]);
    }

    #[test]
    fn the_backoff_doubles_up_to_its_cap_and_a_success_clears_it() {
        let (operations, mut at) = (&mut Operations::default(), 0);
        for wait in [500, 1000, 2000, 4000, 8000, 16_000, 32_000, 64_000, 122_000, 122_000] {
            assert_eq!([at, at + wait].map(|at| fail(operations, "mount", at)), [Ok(()), until(at + wait)]);
            at += wait + 1;
        }
        operations.start("volume", None, "mount", Duration::from_millis(at)).unwrap();
        operations.finish("volume", None, true, Duration::from_millis(at));
        assert_eq!([at, at].map(|at| fail(operations, "mount", at)), [Ok(()), until(at + 500)]);
    }

    #[test]
    fn idle_time_resets_nothing() {
        let (operations, day) = (&mut Operations::default(), 86_400_000);
        assert_eq!([0, day, day].map(|at| fail(operations, "mount", at)), [Ok(()), Ok(()), until(day + 1000)]);
    }

    #[test]
    fn the_whole_blocks_its_parts_but_no_other_volume() {
        let mut operations = Operations::default();
        let keys = [("volume", None), ("volume", Some("a")), ("other", None)];
        let starts = keys.map(|(volume, part)| operations.start(volume, part, "op", Duration::ZERO));
        assert_eq!(starts, [Ok(()), Err(Refusal::Running), Ok(())]);
    }

    #[test]
    fn each_part_has_its_own_backoff() {
        let (mut operations, now) = (Operations::default(), Duration::ZERO);
        ["a", "b"].into_iter().try_for_each(|part| operations.start("volume", Some(part), "unmount", now)).unwrap();
        operations.finish("volume", Some("a"), false, now);
        assert_eq!([Some("a"), Some("b"), None].map(|part| operations.is_running("volume", part)), [false, true, true]);
        operations.finish("volume", Some("b"), true, now);
        assert_eq!(["a", "b"].map(|part| operations.check("volume", Some(part), "unmount", now)), [until(500), Ok(())]);
    }

    #[test]
    fn a_failing_mount_and_another_pods_failing_unmount_keep_resetting_each_other() {
        let operations = &mut Operations::default();
        for at in [0, 100, 200] {
            assert_eq!([at, at].map(|at| fail(operations, "mount", at)), [Ok(()), until(at + 500)]);
            let now = Duration::from_millis(at + 50);
            assert_eq!(operations.start("volume", Some("pod"), "unmount", now), Ok(()));
            operations.finish("volume", Some("pod"), false, now);
        }
    }
}
