//! What else of a pod bears on its volumes: its group, how it ends, and where it wants to run.

use csilab_cluster::objects::RestartPolicy;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{Pod, Toleration};

use super::account::Remark;
use super::pods::Template;
use super::reach::{Reach, other_keys};
use super::shelf::Found;
use super::typed::{given, word};
use super::unit::Unit;
use super::{Importer, names};

const DEFAULT_TOLERATION: u32 = 300;
/// The longest that a scenario can wait, and so as good as for ever.
const YEAR: u32 = 365 * 24 * 3600;

impl Importer<'_> {
    pub(super) fn settings(&mut self, template: Template<'_>, unit: &mut Unit) {
        let (spec, source, pod) = (template.spec, template.subject.source, &mut unit.pod);
        let security = spec.security_context.clone().unwrap_or_default();
        pod.fs_group = security.fs_group.and_then(|group| group.try_into().ok());
        pod.fs_group_change_policy = word(security.fs_group_change_policy.as_ref());
        pod.restart_policy = word(spec.restart_policy.as_ref()).filter(|it| *it != RestartPolicy::Always);
        pod.termination_grace_period_seconds = spec.termination_grace_period_seconds.map(seconds);
        pod.node = given(&spec.node_name).map(|name| names::subdomain(name));
        // The API server gives the default to a pod with a node too, while a scenario does not.
        let toleration = toleration(spec.tolerations.as_deref().unwrap_or_default());
        pod.toleration_seconds = Some(toleration).filter(|it| *it != DEFAULT_TOLERATION || pod.node.is_some());

        let affinity = spec.affinity.as_ref();
        let selector = affinity
            .and_then(|it| it.node_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref());
        unit.wish = Reach::of_labels(spec.node_selector.as_ref()).and(&Reach::of_selector(selector));
        unit.seen = template.seen.iter().filter_map(|pod| sighting(pod)).collect();
        let (is_scheduled, keys) = (pod.node.is_none(), other_keys(spec.node_selector.as_ref(), selector));
        if is_scheduled && !keys.is_empty() {
            self.account.say(Remark::Unplayed, source, format!("its choice of nodes by {}", keys.iter().join(", ")));
        }
        let is_written = template.meta.is_none_or(|meta| meta.uid.is_none());
        let waiting = unit.members.iter().flat_map(|member| &member.claims).find(|name| self.claims[*name].waits);
        if let Some(claim) = waiting.filter(|_| is_written && !is_scheduled) {
            let text = format!("{claim} is made for its node, though with `nodeName` Kubernetes would wait for ever");
            self.account.say(Remark::Changed, source, text);
        }
        let system = spec
            .node_selector
            .as_ref()
            .and_then(|it| it.get("kubernetes.io/os"))
            .or(spec.os.as_ref().map(|it| &it.name));
        if system.is_some_and(|name| name == "windows") {
            self.account.say(Remark::Changed, source, "it is for Windows, and is played on Linux");
        }
        let fields = [
            ("podAffinity", is_scheduled && affinity.is_some_and(|it| it.pod_affinity.is_some())),
            ("podAntiAffinity", is_scheduled && affinity.is_some_and(|it| it.pod_anti_affinity.is_some())),
            (
                "topologySpreadConstraints",
                is_scheduled && spec.topology_spread_constraints.iter().flatten().next().is_some(),
            ),
            ("seLinuxOptions", security.se_linux_options.is_some()),
            ("seLinuxChangePolicy", security.se_linux_change_policy.is_some()),
            ("ephemeralContainers", spec.ephemeral_containers.iter().flatten().any(|it| it.volume_mounts.is_some())),
            ("activeDeadlineSeconds", spec.active_deadline_seconds.is_some()),
        ];
        self.account.name_fields(source, &fields);
    }
}

fn seconds(count: i64) -> u32 {
    count.clamp(0, YEAR.into()) as u32
}

/// How long a pod stays on a node that does not answer.
fn toleration(tolerations: &[Toleration]) -> u32 {
    let applies = |it: &&Toleration| {
        let is_for_all = given(&it.key).is_none() && it.operator.as_deref() == Some("Exists");
        (is_for_all || it.key.as_deref() == Some("node.kubernetes.io/unreachable"))
            && given(&it.effect).is_none_or(|effect| effect == "NoExecute")
    };
    tolerations.iter().find(applies).map_or(DEFAULT_TOLERATION, |it| it.toleration_seconds.map_or(YEAR, seconds))
}

/// The node on which a cluster ran the pod, and the names of its claims.
fn sighting(pod: &Found<Pod>) -> Option<(String, Vec<String>)> {
    let spec = pod.spec.as_ref()?;
    let claims = spec.volumes.iter().flatten().filter_map(|volume| volume.persistent_volume_claim.as_ref());
    let claims = claims.map(|claim| names::fitted(&names::beside(&pod.given, &claim.claim_name)));
    Some((names::subdomain(given(&spec.node_name)?), claims.collect()))
}
