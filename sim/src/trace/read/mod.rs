//! Reads a trace back into the types that wrote it.

mod error;
mod facts;
mod names;

use std::collections::BTreeMap;
use std::io::BufRead;
use std::sync::Arc;
use std::time::Duration;

use csilab_proto::Payload;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::error::Problem;
pub use self::error::ReadError;
use self::names::Names;
use super::{Actor, Call, Detail, Entry, Event, Operation, Record, Reply, Work};

/// Reads JSON Lines, leaving out blank lines and records of an unknown type. An error names its line.
///
/// ```
/// use csilab_sim::trace::{Effect, read_json_lines};
///
/// let line = r#"{"t":1.5,"type":"fault","by":"kubelet","subject":"nodes/node-1","effect":"read fails"}"#;
/// assert_eq!(read_json_lines(line.as_bytes())?[0].effect(), Some(Effect::ApiReadFails));
/// # Ok::<(), csilab_sim::trace::ReadError>(())
/// ```
pub fn read_json_lines(input: impl BufRead) -> Result<Vec<Entry>, ReadError> {
    let (mut reader, mut entries) = (Reader::default(), Vec::new());
    for (line, number) in input.split(b'\n').zip(1..) {
        let entry = line.map_err(Problem::Io).and_then(|line| reader.line(&line));
        entries.extend(entry.map_err(|problem| ReadError::at(number, problem))?);
    }
    Ok(entries)
}

/// Reads the records of one trace, in order. It remembers each call, for the `work` and `reply` that follow.
///
/// What a trace does not hold stays empty: responses, and the node of a pod in a real cluster's recording. Each secret
/// is `***`.
#[derive(Debug, Default)]
pub struct Reader {
    calls: BTreeMap<u64, Arc<Call>>,
    names: Names,
}

impl Reader {
    /// The entry for one line, or none if it is of a type that [`Record`] does not have. Unknown fields are ignored.
    pub fn read(&mut self, record: &Value) -> Result<Option<Entry>, ReadError> {
        self.entry(Line(record)).map_err(ReadError::new)
    }

    fn line(&mut self, text: &[u8]) -> Result<Option<Entry>, Problem> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        if text.trim_ascii().is_empty() {
            return Ok(None);
        }
        let record = serde_json::from_slice(text).map_err(|error| Problem::NotJson { column: error.column() })?;
        self.entry(Line(&record))
    }

    fn entry(&mut self, line: Line) -> Result<Option<Entry>, Problem> {
        let Some(record) = self.record(line)? else { return Ok(None) };
        let detail = match &record {
            Record::Fault { effect, .. } => facts::effect(effect, &mut self.names)?.map(Detail::Effect),
            Record::Process { .. } | Record::Component { .. } => {
                line.or_default::<Option<_>>("driver")?.map(Detail::Driver)
            }
            Record::Container { .. } => line.or_default::<Option<_>>("container")?.map(Detail::Container),
            _ => None,
        };
        Ok(Some(Entry::new(line.time()?, record, detail)))
    }

    fn record(&mut self, line: Line) -> Result<Option<Record>, Problem> {
        Ok(Some(match line.get::<String>("type")?.as_str() {
            "kubernetes" => Record::Kubernetes { release: line.get("release")?, emulated: line.get("emulated")? },
            "node" => Record::Node { name: line.get("name")?, root: line.get("root")? },
            "volume" => {
                Record::Volume { name: line.get("name")?, pv: line.get("pv")?, handle: line.or_default("handle")? }
            }
            "pod" => Record::Pod { name: line.get("name")?, uid: line.get("uid")?, node: line.or_default("node")? },
            "podDeletion" => {
                Record::PodDeletion { name: line.get("name")?, uid: line.get("uid")?, gone: line.get("gone")? }
            }
            "step" => Record::Step { index: line.get("index")?, step: line.get("step")? },
            "call" => Record::Call(self.new_call(line)?),
            "work" => Record::Work(Work::new(self.call(line)?, line.get("code")?, None, line.or_default("abandoned")?)),
            "reply" => Record::Reply(Reply {
                injected: line.or_default("injected")?,
                abandoned: line.or_default("abandoned")?,
                leaked_secret: line.or_default("leakedSecret")?,
                leaked_key: None,
                ..Reply::new(self.call(line)?, line.get("code")?, line.or_default("message")?)
            }),
            "event" => Record::Event(self.event(line)?),
            "droppedEvent" => Record::DroppedEvent(self.event(line)?),
            "claimEvent" => Record::ClaimEvent {
                claim: line.get("claim")?,
                reason: self.name(line, "reason")?,
                message: line.get("message")?,
            },
            "snapshotEvent" => Record::SnapshotEvent {
                snapshot: line.get("snapshot")?,
                reason: self.name(line, "reason")?,
                message: line.get("message")?,
            },
            "claim" => Record::Claim {
                label: line.get("label")?,
                name: line.get("name")?,
                capacity: line.get("capacity")?,
                resize: line.or_default("resize")?,
                conditions: (line.or_default::<Vec<String>>("conditions")?.iter())
                    .map(|condition| self.names.keep("conditions", condition))
                    .collect::<Result<_, _>>()?,
            },
            "inspect" => Record::Inspect {
                label: line.get("label")?,
                node: line.get("node")?,
                paths: line.get("paths")?,
                volumes_in_use: line.get("volumesInUse")?,
                volumes_attached: line.get("volumesAttached")?,
            },
            "mount" => Record::Mount {
                node: line.get("node")?,
                by: line.actor("by")?,
                source: line.get("source")?,
                path: line.get("path")?,
                read_only: line.get("readOnly")?,
            },
            "unmount" => Record::Unmount { node: line.get("node")?, by: line.actor("by")?, path: line.get("path")? },
            "operation" => Record::Operation(self.operation(line)?),
            "container" => Record::Container {
                node: line.get("node")?,
                pod: line.get("pod")?,
                uid: line.get("uid")?,
                running: line.get("running")?,
            },
            "process" => {
                Record::Process { node: line.get("node")?, name: line.actor("name")?, running: line.get("running")? }
            }
            "powerOff" => Record::PowerOff { node: line.get("node")? },
            "component" => Record::Component { name: line.actor("name")?, running: line.get("running")? },
            "readiness" => Record::Readiness { node: line.get("node")?, ready: line.get("ready")? },
            "forcedDetach" => Record::ForcedDetach { node: line.get("node")?, volume: line.get("volume")? },
            "fault" => Record::Fault {
                node: line.or_default("node")?,
                by: line.actor("by")?,
                subject: line.get("subject")?,
                effect: line.get("effect")?,
            },
            "breach" => Record::Breach { volume: line.get("volume")?, message: line.get("message")? },
            "violation" => Record::Violation {
                invariant: line.get("invariant")?,
                blame: line.get("blame")?,
                message: line.get("message")?,
                calls: line.get("calls")?,
                excuse: line.or_default("excuse")?,
            },
            "defeat" => {
                Record::Defeat { index: line.get("index")?, excuse: line.get("excuse")?, message: line.get("message")? }
            }
            "settle" => Record::Settle,
            "end" => Record::End { passed: line.get("passed")? },
            "scenario" => {
                // The next run counts its calls from 1 again.
                self.calls.clear();
                return Ok(None);
            }
            _ => return Ok(None),
        }))
    }

    fn new_call(&mut self, line: Line) -> Result<Arc<Call>, Problem> {
        let (id, method) = (line.get("id")?, line.get("method")?);
        let request = Payload::request_from_json(method, line.field("request")?).map_err(Problem::Request)?;
        let call = Call::new(id, line.get("node")?, method, request.bytes().clone());
        let call = Arc::new(Call { driver: line.or_default("driver")?, ..call });
        self.calls.insert(id, call.clone());
        Ok(call)
    }

    fn call(&self, line: Line) -> Result<Arc<Call>, Problem> {
        let id = line.get("id")?;
        self.calls.get(&id).cloned().ok_or(Problem::UnknownCall(id))
    }

    fn event(&mut self, line: Line) -> Result<Event, Problem> {
        let event = Event::new(line.get("pod")?, self.name(line, "reason")?, line.get("message")?);
        Ok(Event { volume: facts::attached_volume(&event), ..event })
    }

    fn operation(&mut self, line: Line) -> Result<Operation, Problem> {
        let (phase, error): (_, String) = (self.name(line, "phase")?, line.get("error")?);
        Ok(Operation {
            uid: line.or_default("uid")?,
            is_final: line.get("final")?,
            kind: phase.parse().ok(),
            cause: facts::cause(&error),
            ..Operation::new(line.get("node")?, line.get("volume")?, phase, error)
        })
    }

    fn name(&mut self, line: Line, field: &'static str) -> Result<&'static str, Problem> {
        self.names.keep(field, &line.get::<String>(field)?)
    }
}

/// One record's JSON. Its fields are taken one by one, so that an error can name the field.
#[derive(Clone, Copy)]
struct Line<'a>(&'a Value);

impl<'a> Line<'a> {
    fn field(self, field: &'static str) -> Result<&'a Value, Problem> {
        self.0.get(field).ok_or(Problem::Missing(field))
    }

    fn get<T: DeserializeOwned>(self, field: &'static str) -> Result<T, Problem> {
        T::deserialize(self.field(field)?).map_err(|error| Problem::Invalid(field, error))
    }

    fn or_default<T: DeserializeOwned + Default>(self, field: &'static str) -> Result<T, Problem> {
        if self.0[field].is_null() { Ok(T::default()) } else { self.get(field) }
    }

    /// `Actor` does not deserialize the scenario, because no fault rule may name it.
    fn actor(self, field: &'static str) -> Result<Actor, Problem> {
        if self.0[field] == "scenario" { Ok(Actor::Scenario) } else { self.get(field) }
    }

    fn time(self) -> Result<Duration, Problem> {
        let millis = (self.get::<f64>("t")? * 1000.0).round();
        (0.0..u64::MAX as f64).contains(&millis).then(|| Duration::from_millis(millis as u64)).ok_or(Problem::Time)
    }
}
