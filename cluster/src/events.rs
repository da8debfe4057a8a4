//! client-go's event recorder, which merges and drops events before the API server sees them.

use std::collections::BTreeMap;
use std::time::Duration;

use csilab_sim::lock::Mutex;
use csilab_sim::trace::{Event, Record};
use csilab_sim::{Behaviour, Sim};

use crate::objects::{Meta, PersistentVolumeClaim, Pod, VolumeSnapshot};

const BURST: u32 = 25;
const REFILL: Duration = Duration::from_secs(300);
const SIMILAR_MESSAGES: usize = 10;
const SIMILAR_WINDOW: Duration = Duration::from_secs(600);

/// One process's recorder of events.
pub struct EventRecorder {
    sim: Sim,
    /// By the object's UID.
    histories: Mutex<BTreeMap<String, History>>,
}

#[derive(Default)]
struct History {
    /// When the token buckets will be full again: that for normal events, and that for warnings.
    full_at: [Duration; 2],
    /// With each reason.
    similar: Vec<(&'static str, Similar)>,
}

#[derive(Default)]
struct Similar {
    /// Sorted, and distinct.
    messages: Vec<String>,
    last: Duration,
}

impl EventRecorder {
    /// A recorder that has seen nothing.
    pub fn new(sim: &Sim) -> EventRecorder {
        EventRecorder { sim: sim.clone(), histories: Mutex::default() }
    }

    /// Records a `Normal` event.
    pub fn normal(&self, pod: &Pod, reason: &'static str, message: &str) {
        self.record(pod, false, reason, message.into(), None);
    }

    /// Records a `Warning` event, [as its release garbles it](as_warning).
    pub fn warning(&self, pod: &Pod, reason: &'static str, message: &str) {
        self.record(pod, true, reason, as_warning(&self.sim, message), None);
    }

    /// Tells a pod that the PV of this name is attached.
    pub(crate) fn attached(&self, pod: &Pod, volume: &str) {
        let message = format!("AttachVolume.Attach succeeded for volume {volume:?} ");
        self.record(pod, false, "SuccessfulAttachVolume", message, Some(volume.into()));
    }

    /// Records an event on a claim.
    pub fn on_claim(&self, claim: &PersistentVolumeClaim, warning: bool, reason: &'static str, message: String) {
        if let (message, true) = self.admit(&claim.meta, warning, reason, message) {
            self.sim.trace().record(Record::ClaimEvent { claim: claim.meta.name.clone(), reason, message });
        }
    }

    pub(crate) fn on_snapshot(&self, snapshot: &VolumeSnapshot, warning: bool, reason: &'static str, message: String) {
        if let (message, true) = self.admit(&snapshot.meta, warning, reason, message) {
            self.sim.trace().record(Record::SnapshotEvent { snapshot: snapshot.meta.name.clone(), reason, message });
        }
    }

    fn record(&self, pod: &Pod, warning: bool, reason: &'static str, message: String, volume: Option<String>) {
        let (message, is_sent) = self.admit(&pod.meta, warning, reason, message);
        let record = if is_sent { Record::Event } else { Record::DroppedEvent };
        let mut event = Event::new(pod.meta.name.clone(), reason, message);
        event.volume = volume;
        self.sim.trace().record(record(event));
    }

    /// The message as it would be sent, and whether it is.
    fn admit(&self, object: &Meta, warning: bool, reason: &'static str, message: String) -> (String, bool) {
        let (now, mut histories) = (self.sim.clock().now(), self.histories.lock());
        let history = histories.entry(object.uid.clone()).or_default();
        let (message, is_sent) = (history.aggregate(reason, message, now), history.take_token(warning, now));
        tracing::info!(object = object.name, "{reason}: {}", self.sim.trace().mask(&message));
        (message, is_sent)
    }
}

impl History {
    fn aggregate(&mut self, reason: &'static str, message: String, now: Duration) -> String {
        let place = self.similar.iter().position(|(known, _)| *known == reason).unwrap_or_else(|| {
            self.similar.push((reason, Similar::default()));
            self.similar.len() - 1
        });
        let (_, similar) = &mut self.similar[place];
        if now - std::mem::replace(&mut similar.last, now) > SIMILAR_WINDOW {
            similar.messages.clear();
        }
        if let Err(index) = similar.messages.binary_search(&message) {
            similar.messages.insert(index, message.clone());
        }
        if similar.messages.len() < SIMILAR_MESSAGES {
            return message;
        }
        similar.messages.remove(0);
        format!("(combined from similar events): {message}")
    }

    fn take_token(&mut self, warning: bool, now: Duration) -> bool {
        let full_at = &mut self.full_at[usize::from(warning)];
        let has_token = *full_at <= now + REFILL * (BURST - 1);
        if has_token {
            *full_at = now.max(*full_at) + REFILL;
        }
        has_token
    }
}

/// What becomes of an error in a warning. Older releases take it for a [format string](as_go_format), once or twice.
pub fn as_warning(sim: &Sim, error: &str) -> String {
    let rounds =
        [Behaviour::ErrorFormattedOnce, Behaviour::LiteralEventText].into_iter().filter(|it| !sim.behaves(*it));
    rounds.fold(error.into(), |text, _| as_go_format(&text))
}

/// What Go's `fmt.Sprintf` makes of `text` with no arguments, which is how a driver's error reaches an event.
///
/// ```
/// assert_eq!(csilab_cluster::as_go_format("disk 100% full"), "disk 100%!f(MISSING)ull");
/// ```
pub fn as_go_format(mut text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    while let Some((before, directive)) = text.split_once('%') {
        out.push_str(before);
        let digits = |c: char| c.is_ascii_digit();
        let after_width = directive.trim_start_matches(['#', '0', '+', '-', ' ']).trim_start_matches(digits);
        let precision = after_width.strip_prefix('.').filter(|rest| !rest.is_empty());
        let mut rest = precision.map_or(after_width, |rest| rest.trim_start_matches(digits)).chars();
        match rest.next() {
            None => out.push_str("%!(NOVERB)"),
            Some('%') => out.push('%'),
            Some(verb) => out.push_str(&format!("%!{verb}(MISSING)")),
        }
        text = rest.as_str();
    }
    out + text
}
