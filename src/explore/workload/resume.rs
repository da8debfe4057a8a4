//! Works out where a scenario stands after some of its steps, so that the generator can go on from there.

use csilab_cluster::names;
use csilab_sim::{Span, Times};

use super::dice::Dice;
use super::{CALLS, Generator, Moment, Pod, SECRET, VolumeKind, secret_data};
use crate::scenario::{Local, PowerCut, ScenarioFile, SecretSpec, Step, VolumeSpec};

impl Generator {
    /// It mostly keeps to the claim and the node that the moment is about.
    pub(super) fn after(file: &ScenarioFile, moment: &Moment, mut dice: Dice) -> Generator {
        let mut generator = Generator {
            nodes: file.nodes(),
            kinds: vec![if moment.claim.is_some() { VolumeKind::Filesystem } else { VolumeKind::Inline }],
            calls: dice.some_of(CALLS),
            has_secret: file.secrets.contains_key(SECRET),
            favourite_node: Some(moment.node),
            names_given: file
                .steps
                .iter()
                .flat_map(names_in)
                .chain(file.volumes.keys().map(String::as_str))
                .map(number_in)
                .max()
                .unwrap_or(0),
            dice,
            ..Generator::default()
        };
        for (name, spec) in &file.volumes {
            generator.note_claim(name, spec.as_ref().unwrap_or(&VolumeSpec::default()));
        }
        let own = moment.claim.as_deref().filter(|_| generator.dice.chance(80));
        for step in file.steps.iter().take(moment.step) {
            generator.note(step, own);
        }
        generator.steps.extend((!moment.offset.is_zero()).then_some(Step::Sleep(Span(moment.offset))));
        let namespace = moment.claim.as_deref().map_or(names::NAMESPACE, |claim| names::split(claim).0);
        let is_other = |(name, _): &mut (String, _)| own.map_or(names::split(name).0 != namespace, |own| own != name);
        generator.other_claims = generator.claims.extract_if(.., is_other).map(|(name, _)| name).collect();
        generator.features.namespace = Some(namespace.into());
        generator
    }

    fn note_claim(&mut self, name: &str, spec: &VolumeSpec) {
        let kind = match (spec.local, spec.is_block()) {
            (None, false) => VolumeKind::Filesystem,
            (None, true) => VolumeKind::Block,
            (Some(_), true) => VolumeKind::LocalBlock,
            (Some(Local::Directory), false) => VolumeKind::LocalDirectory,
            (Some(Local::Device), false) => VolumeKind::LocalDevice,
        };
        self.claims.push((name.into(), kind));
        self.special_claims.extend((spec.driver.is_some() || spec.handle.is_some()).then(|| name.into()));
    }

    /// Takes a step over. Given a claim, it passes over the pods that lack it.
    fn note(&mut self, step: &Step, claim: Option<&str>) {
        let kind_of = |claim: &str| self.claims.iter().find(|(name, _)| name == claim).map(|(_, kind)| *kind);
        match step {
            Step::CreatePod(pod) => {
                let claims = Vec::from_iter(pod.volumes.iter().filter_map(|usage| usage.claim_in(&pod.name)));
                let has_files = |claim: &&String| {
                    kind_of(claim).is_some_and(|kind| !matches!(kind, VolumeKind::Block | VolumeKind::LocalBlock))
                };
                let pod = Pod { name: pod.name.clone(), files: claims.iter().find(has_files).cloned() };
                self.pods.extend(claim.is_none_or(|claim| claims.iter().any(|it| it == claim)).then_some(pod));
            }
            Step::DeletePod(deleted) => self.pods.retain(|pod| pod.name != deleted.name),
            Step::CreateClaim(spec) => self.note_claim(spec.name(), spec),
            Step::DeleteClaim(deleted) => self.claims.retain(|(name, _)| name != deleted),
            Step::CreateSnapshot(it) => self.snapshots.extend(kind_of(&it.volume).map(|kind| (it.name.clone(), kind))),
            Step::DeleteSnapshot(deleted) => self.snapshots.retain(|(name, _)| name != deleted),
            Step::CreateStatefulSet(set) => self.workloads.push((set.name.clone(), 0)),
            Step::CreateDeployment(deployment) => self.workloads.push((deployment.name.clone(), 1)),
            Step::DeleteWorkload(deleted) => self.workloads.retain(|(name, _)| name != deleted),
            Step::CreateCsiDriver(_) => self.recoveries.retain(|steps| !matches!(steps[0], Step::CreateCsiDriver(_))),
            other => self.recoveries.retain(|steps| steps[0] != *other),
        }
        self.disturb(step.clone(), Vec::from_iter(recovery_from(step)));
    }
}

/// The step that ends the outage which this one begins.
fn recovery_from(step: &Step) -> Option<Step> {
    use Step::*;
    let if_endless = |times: Option<Times>| (times == Some(Times::Always)).then_some(ClearFaults(()));
    match step {
        _ if let Some(gate) = step.gate() => Some(Release(gate.into())),
        Fault(rule) => if_endless(rule.times),
        HostFault(rule) => if_endless(rule.times),
        ApiFault(rule) => if_endless(rule.times),
        CacheFault(_) => Some(ClearFaults(())),
        StopKubelet(node) => Some(StartKubelet(node.clone())),
        StopDriver(plugin) => Some(StartDriver(plugin.clone())),
        UnregisterDriver(plugin) | KillRegistrar(plugin) => Some(RegisterDriver(plugin.clone())),
        PowerOff(cut) => Some(Reboot(cut.clone())),
        ShutDown(node) => Some(Reboot(PowerCut::of(node.clone(), None))),
        StopController(()) => Some(StartController(())),
        StopSidecar(sidecar) => Some(StartSidecar(sidecar.clone())),
        MarkOutOfService(node) => Some(MarkInService(node.clone())),
        Cordon(node) | Drain(node) => Some(Uncordon(node.clone())),
        DeleteNode(node) => Some(RestartKubelet(node.clone())),
        DeleteCsiDriver(None) => Some(CreateCsiDriver(None)),
        DeleteSecret(name) if name == SECRET => {
            Some(CreateSecret(SecretSpec { name: name.clone(), data: secret_data() }))
        }
        _ => None,
    }
}

/// Of what it makes.
fn names_in(step: &Step) -> impl Iterator<Item = &str> {
    let own = match step {
        Step::CreatePod(pod) => Some(pod.name.as_str()),
        Step::CreateClaim(claim) => Some(claim.name()),
        Step::CreateSnapshot(snapshot) => Some(snapshot.name.as_str()),
        other => other.workload(),
    };
    own.into_iter().chain(step.gate())
}

fn number_in(name: &str) -> u32 {
    // A user's name may end in any number, and ours go on from it.
    names::numbered(name).map_or(0, |(_, number)| number % 1_000_000)
}
