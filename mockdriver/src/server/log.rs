//! The latest calls and breaches, within a fixed amount of memory.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use csilab_proto::{Code, Method, Payload};
use csilab_sim::trace::{Call, Entry, Record, Reply};
use csilab_sim::{Secrets, Signal};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

const MOST_BYTES: usize = 64 << 20;
const MOST_BREACHES: usize = 1000;
const LONGEST_BREACH: usize = 8192;
/// A driver may repeat a secret from an earlier call, so this many are remembered.
const MOST_SECRETS: usize = 64;

/// A call that a [`Server`](crate::Server) has received. It prints on one line, with secrets hidden.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RecordedCall {
    /// Counts from 1, in order of arrival.
    pub id: u64,
    /// Seconds from the server's start to its arrival.
    pub t: f64,
    /// The server's node or, for an attach or detach, the node that it is about.
    pub node: String,
    /// What was called.
    pub method: Method,
    /// The ID of the volume that it is about or, for `CreateVolume`, the name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume: Option<String>,
    /// The request.
    pub request: Payload,
    /// The answer's code; none until it is answered.
    pub code: Option<Code>,
    /// The answer's message.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The response, or the first of a stream.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response: Option<Value>,
    /// Whether a rule or a closure chose or changed the answer.
    pub injected: bool,
    /// Whether the caller has left before the answer.
    pub abandoned: bool,
}

impl fmt::Display for RecordedCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "#{} {} {:?} -> {}",
            self.id,
            self.method,
            self.request,
            self.code.map_or("no answer yet", Code::name)
        )?;
        if !self.message.is_empty() {
            write!(f, ": {}", self.message)?;
        }
        f.write_str(if self.injected { " (injected)" } else { "" })
    }
}

/// A call that broke the CSI life cycle, whether the mock served it or not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Breach {
    /// The volume's ID.
    pub volume: String,
    /// What was wrong.
    pub message: String,
}

pub(super) struct CallLog {
    state: Mutex<State>,
    /// Notified if the writer fails.
    failure: Signal,
}

struct State {
    most_calls: usize,
    calls: BTreeMap<u64, Logged>,
    bytes: usize,
    dropped: u64,
    breaches: VecDeque<Breach>,
    secrets: Secrets,
    /// Their values, latest first.
    recent: VecDeque<String>,
    writer: Option<Box<dyn Write + Send>>,
    write_error: Option<io::Error>,
}

struct Logged {
    t: Duration,
    call: Arc<Call>,
    reply: Option<Reply>,
}

impl Logged {
    fn size(&self) -> usize {
        let reply = |reply: &Reply| reply.message.len() + reply.response.as_ref().map_or(0, |r| r.bytes().len());
        self.call.request.bytes().len() + self.reply.as_ref().map_or(0, reply)
    }
}

impl CallLog {
    pub fn new(most_calls: usize, writer: Option<Box<dyn Write + Send>>) -> CallLog {
        let (calls, breaches, secrets, recent) = Default::default();
        let (bytes, dropped, write_error) = (0, 0, None);
        let state = State { most_calls, calls, bytes, dropped, breaches, secrets, recent, writer, write_error };
        CallLog { state: Mutex::new(state), failure: Signal::default() }
    }

    pub fn observe(&self, entry: &Entry) {
        let mut state = self.state.lock();
        match &entry.record {
            Record::Call(call) => state.arrived(entry.t, call),
            Record::Reply(reply) => state.answered(reply),
            Record::Breach { volume, message } => state.breached(volume, message),
            _ => return,
        }
        while (state.calls.len() > state.most_calls || state.bytes > MOST_BYTES)
            && let Some((_, oldest)) = state.calls.pop_first()
        {
            (state.bytes, state.dropped) = (state.bytes - oldest.size(), state.dropped + 1);
        }
        if let Err(error) = state.write(entry) {
            (state.writer, state.write_error) = (None, Some(error));
            self.failure.notify();
        }
    }

    pub fn calls(&self, wanted: impl Fn(&Call) -> bool) -> Vec<RecordedCall> {
        let state = self.state.lock();
        state.calls.values().filter(|logged| wanted(&logged.call)).map(|logged| state.render(logged)).collect()
    }

    /// How many calls are no longer kept.
    pub fn dropped(&self) -> u64 {
        self.state.lock().dropped
    }

    pub fn breaches(&self) -> Vec<Breach> {
        self.state.lock().breaches.iter().cloned().collect()
    }

    pub fn clear_calls(&self) {
        let mut state = self.state.lock();
        (state.calls, state.bytes, state.dropped) = Default::default();
    }

    pub fn clear(&self) {
        self.clear_calls();
        self.state.lock().breaches.clear();
    }

    /// A driver may put a secret into a context, which later requests then carry.
    pub fn masked(&self, mut document: Value) -> Value {
        self.state.lock().secrets.mask_json(&mut document, &[]);
        document
    }

    pub async fn write_error(&self) -> io::Error {
        loop {
            let watch = self.failure.watch();
            if let Some(error) = self.state.lock().write_error.take() {
                return error;
            }
            watch.changed().await;
        }
    }
}

impl State {
    /// Makes a call's secrets the latest.
    fn remember(&mut self, call: &Call) {
        let values = secrets_of(call);
        self.recent.retain(|known| !values.contains(known));
        for oldest in self.recent.drain(MOST_SECRETS.saturating_sub(values.len()).min(self.recent.len())..) {
            self.secrets.remove(&oldest);
        }
        for value in values {
            self.secrets.add("", &value);
            self.recent.push_front(value);
        }
    }

    fn arrived(&mut self, t: Duration, call: &Arc<Call>) {
        self.remember(call);
        let logged = Logged { t, call: call.clone(), reply: None };
        self.bytes += logged.size();
        self.calls.insert(call.id, logged);
    }

    fn answered(&mut self, reply: &Reply) {
        let mut reply = reply.clone();
        self.remember(&reply.call);
        reply.message = self.secrets.mask(&reply.message, &[]);
        if let Some(logged) = self.calls.get_mut(&reply.call.id) {
            self.bytes -= logged.size();
            logged.reply = Some(reply);
            self.bytes += logged.size();
        }
    }

    fn breached(&mut self, volume: &str, message: &str) {
        if self.breaches.len() == MOST_BREACHES {
            self.breaches.pop_front();
        }
        let cut = |text: &str| text[..text.floor_char_boundary(LONGEST_BREACH)].into();
        self.breaches.push_back(Breach { volume: cut(volume), message: cut(message) });
    }

    /// Writes a trace record, with the response added to a reply.
    fn write(&mut self, entry: &Entry) -> io::Result<()> {
        if self.writer.is_none() {
            return Ok(());
        }
        let mut line = json!(entry);
        self.secrets.mask_json(&mut line, &[]);
        if let Record::Reply(reply) = &entry.record {
            if !reply.message.is_empty() {
                line["message"] = self.secrets.mask(&reply.message, &[]).into();
            }
            if let Some(response) = self.response(reply) {
                line["response"] = response;
            }
        }
        let line = format!("{line}\n");
        self.writer.iter_mut().try_for_each(|writer| writer.write_all(line.as_bytes()).and_then(|()| writer.flush()))
    }

    fn render(&self, Logged { t, call, reply }: &Logged) -> RecordedCall {
        let reply = reply.as_ref();
        RecordedCall {
            id: call.id,
            t: t.as_millis() as f64 / 1000.0,
            node: call.node.clone(),
            method: call.method,
            volume: call.volume.clone(),
            request: call.request.clone(),
            code: reply.map(|reply| reply.code),
            message: reply.map(|reply| reply.message.clone()).unwrap_or_default(),
            response: reply.and_then(|reply| self.response(reply)),
            injected: reply.is_some_and(|reply| reply.injected),
            abandoned: reply.is_some_and(|reply| reply.abandoned),
        }
    }

    fn response(&self, reply: &Reply) -> Option<Value> {
        let (mut response, mut own) = (reply.response.as_ref()?.json(), Secrets::default());
        secrets_of(&reply.call)
            .iter()
            .filter(|value| !self.recent.contains(value))
            .for_each(|value| own.add("", value));
        let mut pending = vec![&mut response];
        while let Some(value) = pending.pop() {
            match value {
                Value::String(text) => *text = self.secrets.mask(&own.mask(text, &[]), &[]),
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => pending.extend(fields.values_mut()),
                _ => {}
            }
        }
        Some(response)
    }
}

fn secrets_of(call: &Call) -> BTreeSet<String> {
    call.method.secrets_in(call.request.bytes()).map(String::from).chain(call.request.tokens()).collect()
}
