//! Everything that happened in a run, in order.

mod effect;
mod phase;
mod read;
mod record;

use std::io;
use std::sync::Arc;
use std::time::Duration;

pub use effect::{Effect, SystemCall};
pub use phase::{Cause, Phase};
pub use read::{ReadError, Reader, read_json_lines};
pub use record::*;

use crate::lock::Mutex;
use crate::{Clock, Secrets, Signal};

type Observer = Arc<dyn Fn(&Entry) + Send + Sync>;

/// The records of a run. It masks secrets as records come in.
pub struct Trace {
    clock: Clock,
    state: Mutex<State>,
    changes: Signal,
    exhaustion: Signal,
}

#[derive(Default)]
struct State {
    entries: Vec<Arc<Entry>>,
    origin: Option<Duration>,
    calls: u64,
    /// Records, and whatever else has been [counted](Trace::count_event).
    events: u64,
    most_events: Option<u64>,
    observed_only: bool,
    secrets: Secrets,
    /// Whether a reply has shown one.
    has_leaked: bool,
    observer: Option<Observer>,
}

impl Trace {
    pub(crate) fn new(clock: Clock) -> Trace {
        Trace { clock, state: Mutex::default(), changes: Signal::default(), exhaustion: Signal::default() }
    }

    /// Makes this moment `t = 0`. Earlier records have `t = 0` too.
    pub fn start(&self) {
        self.state.lock().origin = Some(self.clock.now());
    }

    /// The `t` of a record made now.
    pub fn now(&self) -> Duration {
        self.state.lock().time(self.clock)
    }

    /// The `id` for a new [`Call`].
    pub fn next_call_id(&self) -> u64 {
        let mut state = self.state.lock();
        state.calls += 1;
        state.calls
    }

    /// Counts calls from 1 again.
    pub fn restart_call_ids(&self) {
        self.state.lock().calls = 0;
    }

    /// Appends a record, then shows it to the observer. Hold no lock that the observer might need.
    pub fn record(&self, record: Record) {
        self.append(record, None);
    }

    /// [Records](Trace::record) a [`Record::Fault`] whose entry knows its [effect](Entry::effect).
    pub fn record_fault(&self, node: Option<String>, by: Actor, subject: String, effect: Effect) {
        self.append(Record::Fault { node, by, subject, effect: effect.to_string() }, Some(Detail::Effect(effect)));
    }

    /// Records something about a plugin or a sidecar, whose entry knows its [driver](Entry::driver).
    pub fn record_of_driver(&self, driver: Option<&str>, record: Record) {
        self.append(record, driver.map(|name| Detail::Driver(name.into())));
    }

    /// Records a [`Record::Container`] whose entry knows its [container](Entry::container).
    pub fn record_of_container(&self, container: &str, record: Record) {
        self.append(record, (container != "main").then(|| Detail::Container(container.into())));
    }

    fn append(&self, mut record: Record, detail: Option<Detail>) {
        let (entry, observer) = {
            let mut state = self.state.lock();
            match &mut record {
                Record::Reply(reply) => state.mask_reply(reply),
                Record::Event(Event { message, .. })
                | Record::DroppedEvent(Event { message, .. })
                | Record::ClaimEvent { message, .. }
                | Record::SnapshotEvent { message, .. }
                | Record::Operation(Operation { error: message, .. })
                    // Kubernetes' own texts hold a secret only by quoting a reply.
                    if state.has_leaked =>
                {
                    *message = state.secrets.mask_report(message, &state.entries);
                }
                _ => {}
            }
            let entry = Arc::new(Entry::new(state.time(self.clock), record, detail));
            if !state.observed_only {
                state.entries.push(entry.clone());
            }
            (entry, state.observer.clone())
        };
        if let Some(observer) = observer {
            observer(&entry);
        }
        self.count_event();
        self.changes.notify();
    }

    /// Counts a simulated event that leaves no record.
    pub fn count_event(&self) {
        let mut state = self.state.lock();
        state.events += 1;
        if state.most_events.is_some_and(|most| state.events > most) {
            self.exhaustion.notify();
        }
    }

    /// Sets the limit on simulated events, or raises it by this many.
    pub fn allow_events(&self, more: u64) {
        *self.state.lock().most_events.get_or_insert(0) += more;
    }

    /// Waits until that limit has been passed, and returns it.
    pub async fn exhausted(&self) -> u64 {
        let passed = || {
            let state = self.state.lock();
            state.most_events.filter(|most| state.events > *most)
        };
        self.exhaustion.until(|| passed().is_some()).await;
        passed().unwrap_or_default()
    }

    /// Calls `observer` with each new record, at the instant at which it is made. It replaces any earlier one.
    pub fn observe(&self, observer: impl Fn(&Entry) + Send + Sync + 'static) {
        self.state.lock().observer = Some(Arc::new(observer));
    }

    /// From now on only the observer gets the records, so that a server's trace does not grow without end.
    pub fn keep_nothing(&self) {
        self.state.lock().observed_only = true;
    }

    /// Notified after each record.
    pub fn changes(&self) -> &Signal {
        &self.changes
    }

    /// The records from the `first`th on.
    pub fn entries(&self, first: usize) -> Vec<Arc<Entry>> {
        self.state.lock().entries.get(first..).unwrap_or_default().to_vec()
    }

    /// Declares a secret's value, so that it is masked wherever a driver repeats it.
    pub fn add_secret(&self, value: &str) {
        self.add_keyed_secret("", value);
    }

    /// The same, with its key in its Secret.
    pub fn add_keyed_secret(&self, key: &str, value: &str) {
        self.state.lock().secrets.add(key, value);
    }

    /// The secrets that have been declared.
    pub fn secrets(&self) -> Secrets {
        self.state.lock().secrets.clone()
    }

    /// `text` with `***` for each declared secret; see [`Secrets::mask`].
    pub fn mask(&self, text: &str) -> String {
        let state = self.state.lock();
        state.secrets.mask(text, &state.entries)
    }
}

impl State {
    fn time(&self, clock: Clock) -> Duration {
        self.origin.map_or(Duration::ZERO, |origin| clock.now().saturating_sub(origin))
    }

    fn mask_reply(&mut self, reply: &mut Reply) {
        let mut leaks = self.secrets.leaks_in(&reply.message, &self.entries).into_iter();
        // A rule's text is no driver's choice of words.
        let leak = leaks.find(|leak| !leak.is_word || leak.is_beside_key || reply.injected);
        (reply.leaked_secret, reply.leaked_key) = (leak.is_some(), leak.map(|leak| leak.key.into()));
        reply.message = self.secrets.mask(&reply.message, &self.entries);
        self.has_leaked |= reply.leaked_secret;
    }
}

/// Writes records as JSON Lines.
pub fn write_json_lines(entries: &[Arc<Entry>], mut out: impl io::Write) -> io::Result<()> {
    for entry in entries {
        serde_json::to_writer(&mut out, entry)?;
        out.write_all(b"\n")?;
    }
    Ok(())
}
