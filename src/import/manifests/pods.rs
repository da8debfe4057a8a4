//! A pod, or a workload's template: its volumes, and its settings that bear on them.

use std::collections::{BTreeMap, BTreeSet};

use csilab_cluster::objects::{RestartPolicy, VolumeLifecycleMode, VolumeMode};
use itertools::Itertools;
use k8s_openapi::api::core::v1::{self as api, CSIVolumeSource, PersistentVolumeClaim, Pod, Toleration};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::account::Remark;
use super::claims::Claim;
use super::containers::Mountable;
use super::reach::{Reach, other_keys};
use super::shelf::{Found, Subject};
use super::typed::{given, word};
use super::unit::{Member, Unit};
use super::{Importer, names};
use crate::scenario::{PodSpec, Shorthand, VolumeUse};

const DEFAULT_TOLERATION: u32 = 300;
/// The longest that a scenario can wait, and so as good as for ever.
const YEAR: u32 = 365 * 24 * 3600;

#[derive(Clone, Copy)]
pub(super) struct Template<'a> {
    pub subject: Subject<'a>,
    pub meta: Option<&'a ObjectMeta>,
    pub spec: &'a api::PodSpec,
    /// The names of the pods that are made of it.
    pub pods: &'a [String],
    /// Those that a cluster has made of it.
    pub seen: &'a [&'a Found<Pod>],
    /// A StatefulSet's.
    pub claim_templates: &'a [PersistentVolumeClaim],
}

/// The key of a volume that holds only what the kubelet puts there.
fn idle_kind(volume: &api::Volume) -> Option<&'static str> {
    let kinds = [
        ("configMap", volume.config_map.is_some()),
        ("secret", volume.secret.is_some()),
        ("projected", volume.projected.is_some()),
        ("downwardAPI", volume.downward_api.is_some()),
        ("gitRepo", volume.git_repo.is_some()),
        ("emptyDir", volume.empty_dir.is_some()),
        // An `image` is not read, and a volume with no source is an `emptyDir`.
        ("other", *volume == api::Volume { name: volume.name.clone(), ..Default::default() }),
    ];
    kinds.into_iter().find(|(_, is_set)| *is_set).map(|(key, _)| key)
}

impl Template<'_> {
    pub fn bears_on_volumes(&self) -> bool {
        !self.claim_templates.is_empty() || self.spec.volumes.iter().flatten().any(|volume| idle_kind(volume).is_none())
    }

    fn is_device(&self, volume: &str) -> bool {
        let containers = self.spec.init_containers.iter().flatten().chain(&self.spec.containers);
        containers.flat_map(|it| it.volume_devices.iter().flatten()).any(|device| device.name == volume)
    }
}

impl Importer<'_> {
    /// Nothing if none of its volumes can be played, or a scenario cannot say what is wrong with it.
    pub(super) fn unit(&mut self, template: Template<'_>) -> Option<Unit> {
        let (spec, source) = (template.spec, template.subject.source);
        let members = template.pods.iter().map(|name| Member { name: name.clone(), claims: Vec::new() }).collect();
        let mut unit = Unit::new(template.subject, members);
        let mut volumes = self.claim_templates(template, &mut unit);
        let is_overruled =
            |name: &String| template.claim_templates.iter().any(|it| it.metadata.name.as_ref() == Some(name));
        for volume in spec.volumes.iter().flatten().filter(|volume| !is_overruled(&volume.name)) {
            if let Some(kind) = idle_kind(volume) {
                self.account.leave_out(&format!("{kind} volume"));
                continue;
            }
            let label = names::label(&volume.name, names::LONGEST);
            let name = names::fresh(&label, |name| volumes.values().any(|other| other.name == name));
            match self.volume_use(volume, name, template, &mut unit) {
                Ok((usage, is_block)) => {
                    let stays_empty = usage.inline.is_some() && usage.read_only.is_some();
                    volumes.insert(&volume.name, Mountable { name: usage.name.clone(), is_block, stays_empty });
                    unit.pod.volumes.push(Shorthand(usage));
                }
                Err(cause) => {
                    self.account.say(Remark::Unplayed, source, format!("its volume {}: {cause}", volume.name))
                }
            }
        }
        if volumes.is_empty() {
            self.account.say(Remark::Unplayed, source, "none of its volumes can be played");
            return None;
        }
        if let Err(cause) = self.containers(template, &volumes, &mut unit.pod) {
            self.account.say(Remark::Stuck, source, format!("{cause}; a scenario cannot say that, so it is left out"));
            return None;
        }
        self.settings(template, &mut unit);
        Some(unit)
    }

    /// Also gives whether it is a block device.
    fn volume_use(
        &mut self,
        volume: &api::Volume,
        name: String,
        template: Template<'_>,
        unit: &mut Unit,
    ) -> Result<(VolumeUse, bool), String> {
        let (subject, mut usage) = (template.subject, VolumeUse::named(&name));
        if let Some(source) = &volume.persistent_volume_claim {
            let mut like = Claim::default();
            like.spec.volume_mode = template.is_device(&volume.name).then_some(VolumeMode::Block);
            let claim = self.claim_named(&names::beside(subject.given, &source.claim_name), subject, &like)?;
            usage.claim = Some(names::bare(&claim).to_owned()).filter(|claim| *claim != name);
            usage.read_only = source.read_only.filter(|is_set| *is_set);
            unit.members.iter_mut().for_each(|member| member.claims.push(claim.clone()));
            Ok((usage, self.claims[&claim].spec.is_block()))
        } else if let Some(source) = volume.ephemeral.as_ref().and_then(|it| it.volume_claim_template.as_ref()) {
            let spec = self.ephemeral(&volume.name, &name, source, template, unit)?;
            let is_block = spec.is_block();
            Ok((VolumeUse { ephemeral: Some(Box::new(spec)), ..usage }, is_block))
        } else if let Some(source) = &volume.csi {
            Ok((self.inline(usage, source, subject, unit)?, false))
        } else {
            let kinds = [
                ("hostPath", volume.host_path.is_some()),
                ("nfs", volume.nfs.is_some()),
                ("iscsi", volume.iscsi.is_some()),
            ];
            let kind = kinds.into_iter().find(|(_, is_set)| *is_set).map_or("in-tree", |(key, _)| key);
            Err(format!("it is of the kind `{kind}`, not CSI"))
        }
    }

    fn inline(
        &mut self,
        mut usage: VolumeUse,
        csi: &CSIVolumeSource,
        subject: Subject<'_>,
        unit: &mut Unit,
    ) -> Result<VolumeUse, String> {
        if !names::is_driver_name(&csi.driver) {
            return Err("it needs a valid `driver`".into());
        } else if !self.driver(&csi.driver, subject.source).supports(VolumeLifecycleMode::Ephemeral) {
            unit.obstacle = Some(format!("the CSIDriver {} does not list `Ephemeral`", csi.driver));
        }
        self.account.name_fields(subject.source, &[("csi.fsType", given(&csi.fs_type).is_some())]);
        usage.driver = self.driver_key(&csi.driver);
        usage.inline = Some(self.objects.redactor.map(&csi.volume_attributes.clone().unwrap_or_default()));
        usage.read_only = csi.read_only.filter(|is_set| *is_set);
        if let Some(secret) = csi.node_publish_secret_ref.as_ref().filter(|secret| !secret.name.is_empty()) {
            let name = self.secret(&names::beside(subject.given, &secret.name), subject.source);
            usage.node_publish_secret = Some(names::bare(&name).into());
        }
        Ok(usage)
    }

    fn containers(
        &mut self,
        template: Template<'_>,
        volumes: &BTreeMap<&str, Mountable>,
        pod: &mut PodSpec,
    ) -> Result<(), String> {
        let (inits, mut taken) = (template.spec.init_containers.as_deref().unwrap_or_default(), BTreeSet::new());
        if template.spec.containers.is_empty() {
            return Err("it has no container".into());
        }
        for (index, container) in inits.iter().chain(&template.spec.containers).enumerate() {
            let mut spec = self.container(container, volumes, template)?;
            spec.name = names::fresh(&spec.name, |name| taken.contains(name));
            taken.insert(spec.name.clone());
            spec.restart_policy.take_if(|_| index >= inits.len());
            if index < inits.len() { &mut pod.init_containers } else { &mut pod.containers }.push(spec);
        }
        Ok(())
    }

    fn settings(&mut self, template: Template<'_>, unit: &mut Unit) {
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
