//! Holds each answer against the specification. `docs/conformance.md` lists the rules.
//!
//! Only the driver's own work is read, never what a scenario's fault rule made of it. So nothing excuses a lapse.

mod fields;
mod identity;
mod lapse;
mod listings;
mod made;
mod mounts;

use std::collections::{BTreeMap, BTreeSet};

use csilab_proto::{Code, Method};
use csilab_sim::trace::{Call, Entry, Record, Reply, Work};
pub(crate) use lapse::Lapse;

use self::fields::Findings;
use self::lapse::{Harm, Rule};
use super::{Blame, Checker, Offence, Particulars, Violation};
use crate::scenario::ScenarioFile;

/// What the driver has said so far.
#[derive(Default)]
pub(crate) struct Conformance {
    identity: identity::Identity,
    made: made::Made,
    /// By volume ID.
    deleted: BTreeMap<String, mounts::Deleted>,
    /// Whether the scenario is about the mount group. Elsewhere pods with different groups may share one mount.
    checks_mount_group: bool,
    /// The method and the volume of the call that a step is making.
    pub awaited: Option<(Method, Option<String>)>,
    /// The IDs of such calls.
    direct: BTreeSet<u64>,
    reported: BTreeSet<Lapse>,
    /// The lapses that Kubernetes tolerates.
    pub warnings: Vec<Violation>,
}

impl Conformance {
    pub fn new(file: &ScenarioFile) -> Conformance {
        let driver = file.driver.as_ref();
        Conformance {
            identity: identity::Identity::new(driver.is_some_and(|driver| driver.zones.is_some())),
            checks_mount_group: file.check.is_some() && driver.is_some_and(|driver| driver.mount_group == Some(true)),
            ..Conformance::default()
        }
    }

    pub fn is_larger_copy(&self, volume: &str) -> bool {
        self.made.volumes.get(volume).is_some_and(|it| (1..it.size).contains(&it.source_size))
    }

    /// Whether it is about a call that a step made. Kubernetes knows nothing of those, so its invariants do not apply.
    pub fn is_direct(&self, entry: &Entry) -> bool {
        match &entry.record {
            Record::Call(call) | Record::Work(Work { call, .. }) | Record::Reply(Reply { call, .. }) => {
                self.direct.contains(&call.id)
            }
            _ => false,
        }
    }

    /// Whether an answer so far is one that Kubernetes cannot work with.
    pub fn has_harmful_lapse(&self) -> bool {
        self.reported.iter().any(|lapse| !lapse.is_tolerated())
    }

    fn on_call(&mut self, call: &Call) {
        if self.awaited.take_if(|(method, volume)| *method == call.method && *volume == call.volume).is_some() {
            self.direct.insert(call.id);
        }
        self.made.on_call(call);
    }
}

impl Checker {
    /// This must come before the ledgers learn of the entry, since a deletion clears them.
    pub(super) fn check_conformance(&mut self, entry: &Entry) {
        match &entry.record {
            // A further driver is always the mock.
            Record::Call(call) | Record::Work(Work { call, .. }) | Record::Reply(Reply { call, .. })
                if call.driver.is_some() => {}
            Record::Call(call) => self.conformance.on_call(call),
            Record::Work(work) if work.code == Code::OK => self.check_answer(work),
            // gRPC itself can end a call with a code that is not final.
            Record::Reply(reply) if reply.code != Code::OK && reply.code.is_final() && !reply.injected => {
                let mut findings = Findings::of(&reply.call);
                if reply.message.is_empty() {
                    findings.add(Rule::Explained, "", Harm::Tolerated).found(reply.code);
                }
                self.report_lapses(findings);
            }
            _ => {}
        }
    }

    /// The driver keeps refusing a call that it may refuse, but not with the code `allowed`.
    pub fn report_refusal(&mut self, reply: &Reply, allowed: Code) {
        let mut findings = Findings::of(&reply.call);
        findings.add(Rule::RefusalCode, "", Harm::Tolerated).found(reply.code).wanted(allowed);
        self.report_lapses(findings);
    }

    fn check_answer(&mut self, work: &Work) {
        let (call, mut findings) = (&work.call, Findings::of(&work.call));
        let Some(response) = &work.response else { return };
        let (Conformance { identity, made, .. }, out) = (&mut self.conformance, &mut findings);
        let decoded = match call.method {
            Method::GetPluginInfo => response.decode().map(|it| identity.plugin_info(it, out)),
            Method::GetPluginCapabilities => response.decode().map(|it| identity.plugin_capabilities(it, out)),
            Method::ControllerGetCapabilities => response.decode().map(|it| identity.controller_capabilities(it)),
            // The kubelet asks several times for each mount.
            Method::NodeGetCapabilities if identity.knows_node_capabilities() => Ok(()),
            Method::NodeGetCapabilities => response.decode().map(|it| identity.node_capabilities(it)),
            Method::NodeGetInfo => response.decode().map(|it| identity.node_info(it, out)),
            Method::NodeGetVolumeStats => response.decode().map(|it| out.stats(&it, identity)),
            Method::GetCapacity => response.decode().map(|it| out.capacity(&it)),
            Method::CreateVolume => response.decode().map(|it| made.volume(it, identity, out)),
            Method::CreateSnapshot => response.decode().map(|it| made.snapshot(it, out)),
            Method::ControllerPublishVolume => response.decode().map(|it| made.attachment(it, out)),
            Method::ValidateVolumeCapabilities => response.decode().map(|it| made.validation(&it, out)),
            Method::ListVolumes => response.decode().map(|it| made.list_of_volumes(&it, identity, out)),
            Method::ControllerGetVolume => response.decode().map(|it| made.one_volume(&it, identity, out)),
            Method::ListSnapshots => response.decode().map(|it| made.list_of_snapshots(&it, out)),
            Method::GetSnapshot => response.decode().map(|it| made.one_snapshot(&it, out)),
            _ => Ok(()),
        };
        // A repeat of the call that made the thing may have come in between.
        made.forget_what_is_undone_by(call);
        match call.method {
            _ if decoded.is_err() => _ = out.add(Rule::Decodable, "", Harm::CallFails),
            Method::DeleteVolume => self.note_deletion(call),
            Method::NodePublishVolume => self.check_publication(out),
            _ => {}
        }
        self.report_lapses(findings);
    }

    /// One report of each lapse is enough.
    fn report_lapses(&mut self, findings: Findings<'_>) {
        if self.is_dismissed {
            return;
        }
        let (sim, call) = (self.view.sim(), findings.call);
        for finding in findings.all.iter().filter(|finding| self.conformance.reported.insert(finding.lapse)) {
            let (offence, volume) = (Offence::Lapse(finding.lapse), call.volume.as_deref().unwrap_or_default());
            let about = Particulars { volume, found: &finding.found, wanted: &finding.wanted, ..Default::default() };
            let (invariant, message) = offence.describe(&sim.name_of(volume), about);
            let (at, message) = (sim.trace().now(), sim.trace().mask(&message));
            let calls = finding.earlier.into_iter().chain([call.id]).collect();
            let list = if finding.lapse.is_tolerated() { &mut self.conformance.warnings } else { &mut self.violations };
            let (blame, volume, remains) = (Blame::Driver, call.volume.as_ref().map(|id| sim.name_of(id)), Vec::new());
            list.push(Violation { invariant, blame, at, message, calls, excuse: None, volume, remains, offence });
        }
    }
}
