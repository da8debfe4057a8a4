//! The errors of a log, and whether a replay has had them too.

use std::collections::BTreeMap;
use std::sync::Arc;

use csilab_proto::{Code, Method, RpcError};
use csilab_sim::trace::{Entry, Record};

use super::cast::Cast;
use super::fact::{Fact, Kind};
use super::failure::{Cause, Failure, WAIT};

/// All the failures of one volume that say the same.
pub(crate) struct LoggedError {
    /// Of the first.
    pub place: String,
    pub count: usize,
    /// The scenario's names.
    pub volume: Option<String>,
    pod: Option<String>,
    failure: Failure,
    is_of_registration: bool,
}

impl LoggedError {
    pub(super) fn all(facts: &[Fact], cast: &Cast, volumes: &[String], pods: &[String]) -> Vec<LoggedError> {
        let (mut all, mut numbers) = (Vec::new(), BTreeMap::new());
        for (fact, subject) in facts.iter().zip(&cast.subjects) {
            let Some(failure) = fact.failure() else { continue };
            let (volume, pod) = (subject.volume, subject.pod.filter(|_| subject.volume.is_none()));
            let number = *numbers.entry((volume, pod, failure.gist())).or_insert(all.len());
            all.extend((number == all.len()).then(|| LoggedError {
                place: fact.at.place(),
                count: 0,
                volume: volume.map(|it| volumes[it].clone()),
                pod: pod.map(|it| pods[it].clone()),
                failure: failure.clone(),
                is_of_registration: matches!(fact.kind, Kind::RegistrationFailed(..)),
            }));
            all[number].count += 1;
        }
        all
    }

    pub fn words(&self) -> String {
        self.failure.words()
    }

    /// How often each of `errors` occurs in a trace, up to its settling.
    pub fn echoes(errors: &[LoggedError], trace: &[Arc<Entry>]) -> Vec<usize> {
        let (mut names, mut seen) = (BTreeMap::new(), BTreeMap::<(Option<&str>, String), usize>::new());
        for entry in trace.iter().take_while(|entry| !matches!(entry.record, Record::Settle)) {
            let name_of = |id| names.get(id).copied().unwrap_or(id);
            let key = match &entry.record {
                Record::Volume { name, pv, handle } => {
                    names.extend(handle.iter().chain([pv]).map(|id| (id.as_str(), name.as_str())));
                    continue;
                }
                Record::Operation(it) => (Some(name_of(it.volume.as_str())), Failure::new(it.phase, &it.error).gist()),
                // The kubelet only logs the end of its wait, so the step that finds the pod waiting stands for it.
                Record::Step { step, .. } if step["expect"]["is"] == "Pending" => {
                    (step["expect"]["pod"].as_str(), WAIT.into())
                }
                Record::Event(event) if event.reason == "FailedAttachVolume" => {
                    let Some((_, failure)) = super::events::failed_operation(&event.message) else { continue };
                    (event.message.split('"').nth(1).map(name_of), failure.gist())
                }
                Record::ClaimEvent { claim, reason, message } => {
                    (Some(claim.as_str()), of_claim(&Failure::new(reason, message)))
                }
                Record::Reply(reply) if reply.code != Code::OK => {
                    (None, format!("{} {}", reply.call.method, reply.code))
                }
                Record::Call(call) if call.method == Method::NotifyRegistrationStatus => {
                    let is_of_a_dial =
                        serde_json::to_string(&call.request).is_ok_and(|it| it.contains("Error while dialing"));
                    (None, if is_of_a_dial { "dial".into() } else { continue })
                }
                _ => continue,
            };
            *seen.entry(key).or_default() += 1;
        }
        errors.iter().map(|error| seen.get(&error.key()).copied().unwrap_or(0)).collect()
    }

    fn key(&self) -> (Option<&str>, String) {
        let LoggedError { failure, volume, pod, .. } = self;
        match (failure.method, RpcError::find_in(&failure.error).1) {
            _ if self.is_of_registration && failure.cause == Cause::DriverDown => (None, "dial".into()),
            (Some(method), Some(code)) if self.is_of_registration => (None, format!("{method} {code}")),
            (Some(Method::CreateVolume | Method::ControllerExpandVolume), _) => (volume.as_deref(), of_claim(failure)),
            _ if pod.is_some() => (pod.as_deref(), failure.operation.clone()),
            _ => (volume.as_deref(), failure.gist()),
        }
    }
}

fn of_claim(failure: &Failure) -> String {
    format!("{} {}", failure.operation, Failure { method: None, ..failure.clone() }.gist())
}
