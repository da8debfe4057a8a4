//! client-go's event recorder, which merges and drops events before the API server sees them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use csilab_sim::Sim;
use csilab_sim::trace::{Event, Record};
use parking_lot::Mutex;

use crate::objects::Pod;

const BURST: u32 = 25;
const REFILL: Duration = Duration::from_secs(300);
const SIMILAR_MESSAGES: usize = 10;
const SIMILAR_WINDOW: Duration = Duration::from_secs(600);

/// One process's recorder of events on pods.
pub struct EventRecorder {
    sim: Sim,
    /// When the token bucket will be full again, by pod UID and whether it is for warnings.
    buckets: Mutex<BTreeMap<(String, bool), Duration>>,
    similar: Mutex<BTreeMap<(String, &'static str), Similar>>,
}

#[derive(Default)]
struct Similar {
    messages: BTreeSet<String>,
    last: Duration,
}

impl EventRecorder {
    /// A recorder that has seen nothing.
    pub fn new(sim: &Sim) -> EventRecorder {
        EventRecorder { sim: sim.clone(), buckets: Mutex::default(), similar: Mutex::default() }
    }

    /// Records a `Normal` event.
    pub fn normal(&self, pod: &Pod, reason: &'static str, message: &str) {
        self.record(pod, false, reason, message.into());
    }

    /// Records a `Warning` event. Kubernetes passes these messages as [format strings](as_go_format).
    pub fn warning(&self, pod: &Pod, reason: &'static str, message: &str) {
        self.record(pod, true, reason, as_go_format(message));
    }

    fn record(&self, pod: &Pod, warning: bool, reason: &'static str, message: String) {
        let message = self.aggregate(pod, reason, message);
        let event = Event::new(pod.meta.name.clone(), reason, message);
        tracing::info!(pod = event.pod, "{reason}: {}", self.sim.trace().mask(&event.message));
        let record = if self.take_token(pod, warning) { Record::Event } else { Record::DroppedEvent };
        self.sim.trace().record(record(event));
    }

    fn aggregate(&self, pod: &Pod, reason: &'static str, message: String) -> String {
        let (now, mut all) = (self.sim.clock().now(), self.similar.lock());
        let similar = all.entry((pod.meta.uid.clone(), reason)).or_default();
        if now - std::mem::replace(&mut similar.last, now) > SIMILAR_WINDOW {
            similar.messages.clear();
        }
        similar.messages.insert(message.clone());
        if similar.messages.len() < SIMILAR_MESSAGES {
            return message;
        }
        similar.messages.pop_first();
        format!("(combined from similar events): {message}")
    }

    fn take_token(&self, pod: &Pod, warning: bool) -> bool {
        let (now, mut buckets) = (self.sim.clock().now(), self.buckets.lock());
        let full_at = buckets.entry((pod.meta.uid.clone(), warning)).or_default();
        let has_token = *full_at <= now + REFILL * (BURST - 1);
        if has_token {
            *full_at = now.max(*full_at) + REFILL;
        }
        has_token
    }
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
