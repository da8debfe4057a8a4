//! The drivers: their CSIDriver objects, and the flags of their sidecars.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use csilab_cluster::objects::{TokenRequest, VolumeLifecycleMode};
use csilab_mockdriver::MockDriver;
use itertools::Itertools;
use k8s_openapi::api::storage::v1::CSIDriver;

use super::account::Remark;
use super::binding::Request;
use super::objects::{Objects, source};
use super::shelf::{Found, closeness};
use super::typed::word;
use super::{Importer, names};
use crate::import::Document;
use crate::scenario::manifests::DriverWorkload;
use crate::scenario::{DriverSpec, SidecarFlags};

/// Kubernetes hands the claims of these in-tree provisioners to a CSI driver.
const MIGRATED: [(&str, &str); 7] = [
    ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("kubernetes.io/azure-file", "file.csi.azure.com"),
    ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
    ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
];
pub(super) const PROVISIONER_ANNOTATIONS: [&str; 2] =
    ["volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner"];

pub(super) struct Driver {
    pub spec: DriverSpec,
    pub flags: SidecarFlags,
    pub comment: String,
    pub has_topology: bool,
}

impl Driver {
    pub fn supports(&self, mode: VolumeLifecycleMode) -> bool {
        self.spec.volume_lifecycle_modes.as_ref().is_none_or(|modes| modes.contains(&mode))
    }
}

/// The CSI driver that serves a provisioner's claims, if one does.
pub(super) fn behind(provisioner: &str) -> Option<&str> {
    let migrated = MIGRATED.iter().find(|(in_tree, _)| *in_tree == provisioner).map(|(_, driver)| *driver);
    migrated.or(Some(provisioner)).filter(|name| names::is_driver_name(name))
}

/// The workloads that hold a driver's sidecars.
pub(super) fn workloads(documents: &[Document]) -> Vec<(&Document, DriverWorkload)> {
    let found = DriverWorkload::among(documents.iter().map(|document| &document.value));
    let found = found.into_iter().map(|(index, workload)| (&documents[index], workload));
    // A pod may be of an older revision than its workload.
    found.sorted_by_key(|(document, _)| document.value["kind"] == "Pod").collect()
}

/// All that the manifests name. The one that they name most comes first.
pub(super) fn named(objects: &Objects, workloads: &[(&Document, DriverWorkload)]) -> Vec<String> {
    let static_volumes = objects.volumes.iter().filter_map(|volume| Some(&volume.spec.as_ref()?.csi.as_ref()?.driver));
    let of_claims = objects.claims.iter().filter_map(|claim| {
        let class = Request::of(claim).class(objects).and_then(|name| objects.classes.nearest(name, &claim.origin));
        class.map(|class| &class.provisioner).or(PROVISIONER_ANNOTATIONS.iter().find_map(|key| claim.annotation(key)))
    });
    let inline = objects.pod_specs().flat_map(|pod| pod.volumes.iter().flatten()).filter_map(|it| it.csi.as_ref());
    let mentions = (objects.drivers.iter().map(|driver| &driver.given))
        .chain(objects.classes.iter().map(|class| &class.provisioner))
        .chain(static_volumes.chain(of_claims).chain(inline.map(|csi| &csi.driver)))
        .chain(objects.snapshot_classes.iter().map(|class| &class.driver))
        .chain(objects.contents.iter().map(|content| &content.spec.driver))
        .chain(objects.attributes_classes.iter().map(|class| &class.driver_name));
    let mut counts = BTreeMap::<&str, (Reverse<usize>, usize)>::new();
    for (index, name) in mentions.filter_map(|name| behind(name)).enumerate() {
        counts.entry(name).or_insert((Reverse(0), index)).0.0 += 1;
    }
    let mut all: Vec<String> = counts.keys().sorted_by_key(|name| counts[**name]).map(|name| (*name).into()).collect();
    // A registrar's directory need not be called after its driver, so it counts only if nothing else names that.
    for (_, workload) in workloads {
        let is_known = all.iter().any(|name| workload.names(name)) || objects.drivers.iter().next().is_some();
        all.extend(workload.directory.clone().filter(|name| !is_known && names::is_driver_name(name)));
    }
    all
}

impl Importer<'_> {
    /// The scenario's own `driver`.
    pub(super) fn first_driver(&self) -> String {
        self.driver_names.first().map_or(MockDriver::DEFAULT_NAME, String::as_str).into()
    }

    /// What a class or a volume says under `driver`.
    pub(super) fn driver_key(&self, name: &str) -> Option<String> {
        (name != self.first_driver()).then(|| name.into())
    }

    /// Adds it to the scenario, if `user` is the first to need it.
    pub(super) fn driver(&mut self, name: &str, user: &str) -> &mut Driver {
        if !self.drivers.contains_key(name) {
            let (spec, comment) = match self.objects.drivers.nearest(name, "") {
                Some(found) => (self.driver_spec(found), found.source.clone()),
                None if self.driver_names.is_empty() => (DriverSpec::default(), String::new()),
                None => {
                    let text =
                        format!("its driver {name} has no CSIDriver here; it attaches, and takes inline volumes");
                    self.account.say(Remark::Assumed, user, text);
                    (DriverSpec::default(), format!("Assumed for {user}"))
                }
            };
            let driver = Driver { spec, flags: SidecarFlags::default(), comment, has_topology: false };
            self.drivers.insert(name.into(), driver);
        }
        self.drivers.get_mut(name).expect("it has just been added")
    }

    fn driver_spec(&mut self, found: &Found<CSIDriver>) -> DriverSpec {
        let spec = &found.spec;
        let token = |request: &k8s_openapi::api::storage::v1::TokenRequest| {
            let mut own = TokenRequest::default();
            own.audience = request.audience.clone();
            own.expiration_seconds = request.expiration_seconds.map(|it| it.clamp(600, u32::MAX.into()) as u32);
            own
        };
        let requests = spec.token_requests.iter().flatten().sorted_by_key(|it| &it.audience);
        let tokens = Vec::from_iter(requests.dedup_by(|one, other| one.audience == other.audience).map(token));
        let modes: Vec<_> = spec.volume_lifecycle_modes.iter().flatten().filter_map(|mode| word(Some(mode))).collect();
        let unplayed = [
            ("seLinuxMount", spec.se_linux_mount),
            ("storageCapacity", spec.storage_capacity),
            ("preventPodSchedulingIfMissing", spec.prevent_pod_scheduling_if_missing),
        ];
        self.account.name_fields(&found.source, &unplayed.map(|(field, value)| (field, value == Some(true))));
        if spec.service_account_token_in_secrets == Some(true) || spec.node_allocatable_update_period_seconds.is_some()
        {
            let text =
                "`serviceAccountTokenInSecrets` and `nodeAllocatableUpdatePeriodSeconds` need `--kubernetes 1.35`";
            self.account.say(Remark::Unplayed, &found.source, text);
        }
        DriverSpec {
            attach_required: spec.attach_required,
            pod_info_on_mount: spec.pod_info_on_mount,
            requires_republish: spec.requires_republish.filter(|is_set| *is_set),
            fs_group_policy: word(spec.fs_group_policy.as_ref()),
            // The API server's default is not a scenario's.
            volume_lifecycle_modes: Some(if modes.is_empty() { vec![VolumeLifecycleMode::Persistent] } else { modes }),
            service_account_token_in_secrets: spec.service_account_token_in_secrets.filter(|_| !tokens.is_empty()),
            token_requests: Some(tokens).filter(|tokens| !tokens.is_empty()),
            node_allocatable_update_period_seconds: (spec.node_allocatable_update_period_seconds)
                .map(|seconds| seconds.clamp(10, u32::MAX.into()) as u32),
            ..DriverSpec::default()
        }
    }

    /// Gives each driver the flags of its workloads' sidecars.
    pub(super) fn take_sidecars(&mut self, workloads: &[(&Document, DriverWorkload)]) {
        let named = |workload: &DriverWorkload| {
            let all = self.driver_names.iter().filter(|name| workload.names(name));
            all.max_by_key(|name| name.len()).cloned()
        };
        // A controller seldom names its driver, but it is called like the node plugin, which does.
        let by_kin = |document: &Document| {
            let name = |document: &Document| document.value["metadata"]["name"].as_str().unwrap_or_default().to_owned();
            let likeness = |other: &Document| {
                let shared = name(document).bytes().zip(name(other).bytes()).take_while(|(a, b)| a == b).count();
                (closeness(&document.origin, &other.origin), shared)
            };
            let kin = workloads.iter().filter_map(|(other, workload)| Some((likeness(other), named(workload)?)));
            kin.max().map(|(_, name)| name)
        };
        let owners: Vec<_> = workloads.iter().map(|(document, it)| named(it).or_else(|| by_kin(document))).collect();
        let mut said = BTreeSet::new();
        for ((document, workload), owner) in workloads.iter().zip(owners) {
            let (source, name) = (source(document), owner.clone().unwrap_or(self.first_driver()));
            if owner.is_none() && self.driver_names.len() > 1 {
                self.account.say(Remark::Assumed, &source, format!("it names no driver, and is taken for {name}'s"));
            }
            let (mut flags, mut refusals) = workload.flags.usable();
            flags.lists().into_iter().flatten().for_each(|flag| *flag = self.objects.redactor.text(flag));
            // A mask may have spoilt a value.
            let (mut flags, spoilt) = flags.usable();
            let unmodelled = flags.unmodelled().into_iter().map(|(sidecar, flag)| format!("the {sidecar}'s {flag}"));
            refusals.extend(spoilt.into_iter().chain(unmodelled.map(|flag| flag + ", unless the sidecar is real")));
            let driver = self.driver(&name, &source);
            let before = driver.flags.clone();
            // Of two with one sidecar, such as a Deployment and its pod, the first stands.
            for (own, more) in driver.flags.lists().into_iter().zip(flags.lists()).filter(|(own, _)| own.is_empty()) {
                *own = std::mem::take(more);
            }
            if driver.flags != before {
                driver.comment += &format!("{}flags from {source}", if driver.comment.is_empty() { "" } else { "; " });
            }
            driver.has_topology |= driver.flags.is_node_deployment();
            for text in refusals.into_iter().filter(|text| said.insert((name.clone(), text.clone()))) {
                self.account.say(Remark::Unplayed, &source, self.objects.redactor.text(&text));
            }
        }
    }

    pub(super) fn write_drivers(&mut self) {
        let first = self.first_driver();
        for (name, Driver { mut spec, flags, comment, .. }) in std::mem::take(&mut self.drivers) {
            let key = if name == first {
                spec.name = self.driver_names.first().cloned();
                self.draft.file.driver = Some(spec).filter(|spec| *spec != DriverSpec::default());
                self.draft.file.sidecar_flags = flags;
                ("driver", String::new())
            } else {
                spec.sidecar_flags = (!flags.is_empty()).then(|| Box::new(flags));
                self.draft.file.drivers.insert(name.clone(), Some(spec));
                ("drivers", name)
            };
            self.draft.comments.extend((!comment.is_empty()).then_some((key, comment)));
        }
    }
}
