//! The flags that each sidecar has, and what becomes of them here.

use csilab_cluster::SidecarSettings;
use csilab_sim::trace::Actor;

use self::Program::*;
use super::values::{self, Read, boolean, duration};

pub(super) const GATES: &str = "feature-gates";

#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "camelCase")]
pub(super) enum Program {
    Provisioner,
    Attacher,
    Resizer,
    Snapshotter,
    Registrar,
}

impl Program {
    pub const ALL: [Program; 5] = [Provisioner, Attacher, Resizer, Snapshotter, Registrar];

    pub fn key(self) -> &'static str {
        self.into()
    }

    pub fn actor(self) -> Option<Actor> {
        match self {
            Provisioner => Some(Actor::Provisioner),
            Attacher => Some(Actor::Attacher),
            Resizer => Some(Actor::Resizer),
            Snapshotter => Some(Actor::Snapshotter),
            Registrar => None,
        }
    }
}

type Setter = fn(&mut SidecarSettings, &str) -> Read<()>;

#[derive(Clone, Copy)]
pub(super) enum Bearing {
    Modelled(Setter),
    /// It changes nothing that a driver sees.
    None,
    /// It may, or it is unknown.
    Unmodelled,
    /// A word that the sidecar does not read as a flag.
    Stray,
}

/// The flags that take no second word.
#[rustfmt::skip]
const SWITCHES: [&str; 24] = [
    "extra-create-metadata", "extra-modify-metadata", "strict-topology", "immediate-topology", "node-deployment",
    "node-deployment-immediate-binding", "handle-volume-inuse-error", "enable-capacity",
    "capacity-for-immediate-binding", "controller-publish-readonly", "prevent-volume-mode-conversion",
    "leader-election", "enable-leader-election", "enable-pprof", "automaxprocs", "log-json-split-stream",
    "log-text-split-stream", "logtostderr", "alsologtostderr", "add_dir_header", "skip_headers", "skip_log_headers",
    "one_output", "version",
];

/// Addresses, logs, metrics, leader election and the API client's rate. Some are those of older releases.
#[rustfmt::skip]
const WITHOUT_BEARING: [&str; 24] = [
    "v", "vmodule", "logging-format", "logtostderr", "alsologtostderr", "stderrthreshold", "add_dir_header",
    "skip_headers", "skip_log_headers", "one_output", "max-grpc-log-length", "csi-address", "kubeconfig", "master",
    "http-endpoint", "health-port", "enable-pprof", "automaxprocs", "enable-leader-election", "connection-timeout",
    "kubelet-registration-path", "plugin-registration-path", "cloning-protection-threads", "capacity-ownerref-level",
];
const FAMILIES_WITHOUT_BEARING: [&str; 5] = ["leader-election", "metrics-", "kube-api-", "log-", "log_"];

/// Nothing if the flag is unknown.
pub(super) fn takes_value(program: Program, name: &str) -> Option<bool> {
    let is_known = name == GATES || has_no_bearing(name) || setter(program, name).is_some();
    if SWITCHES.contains(&name) { Some(false) } else { is_known.then_some(true) }
}

pub(super) fn bearing(program: Program, name: &str, value: Option<&str>) -> Bearing {
    let setting = boolean(value.unwrap_or("true"));
    match (program, name) {
        (_, GATES) => of_gate(program, value.unwrap_or_default()),
        // These only spell out what is modelled.
        (Provisioner, "prevent-volume-mode-conversion") if setting == Ok(true) => Bearing::None,
        (Provisioner, "enable-capacity" | "controller-publish-readonly") if setting == Ok(false) => Bearing::None,
        _ if has_no_bearing(name) => Bearing::None,
        _ => setter(program, name).map_or(Bearing::Unmodelled, Bearing::Modelled),
    }
}

fn has_no_bearing(name: &str) -> bool {
    WITHOUT_BEARING.contains(&name) || FAMILIES_WITHOUT_BEARING.iter().any(|family| name.starts_with(family))
}

fn of_gate(program: Program, gate: &str) -> Bearing {
    match (program, gate.split('=').next().unwrap_or_default().trim(), values::gate(gate)) {
        (_, _, Err(_)) | (Provisioner, "Topology", _) => {
            Bearing::Modelled(|it, gate| values::gate(gate).map(|on| it.topology = on))
        }
        (_, "ReleaseLeaderElectionOnExit", _)
        | (Provisioner, "HonorPVReclaimPolicy", Ok(true))
        | (Provisioner | Resizer, "VolumeAttributesClass", Ok(true))
        | (Provisioner, "CrossNamespaceVolumeDataSource", Ok(false))
        | (Snapshotter, "CSIVolumeGroupSnapshot", Ok(false)) => Bearing::None,
        _ => Bearing::Unmodelled,
    }
}

fn setter(program: Program, name: &str) -> Option<Setter> {
    macro_rules! set {
        ($field:ident, $read:expr) => {
            Some(|settings, text| $read(text).map(|value| settings.$field = value))
        };
    }
    fn anything(text: &str) -> Read<String> {
        Ok(text.into())
    }
    match (program, name) {
        (Registrar, _) => None,
        (_, "timeout") => set!(timeout, values::timeout),
        (_, "retry-interval-start") => set!(first_retry, duration),
        (_, "retry-interval-max") => set!(longest_retry, duration),
        (Provisioner | Attacher | Snapshotter, "worker-threads") | (Resizer, "workers") => {
            set!(workers, values::workers)
        }
        (Provisioner | Snapshotter, "extra-create-metadata") | (Resizer, "extra-modify-metadata") => {
            set!(extra_metadata, boolean)
        }
        (Provisioner | Attacher, "default-fstype") => set!(default_fs_type, anything),
        (Provisioner, "volume-name-prefix") => set!(name_prefix, values::volume_prefix),
        (Snapshotter, "snapshot-name-prefix") => set!(name_prefix, anything),
        (Provisioner, "volume-name-uuid-length") | (Snapshotter, "snapshot-name-uuid-length") => {
            set!(uid_digits, values::uid_digits)
        }
        (Provisioner, "strict-topology") => set!(strict_topology, boolean),
        (Provisioner, "immediate-topology") => set!(immediate_topology, boolean),
        (Provisioner | Snapshotter, "node-deployment") => set!(on_each_node, boolean),
        (Provisioner, "node-deployment-immediate-binding") => set!(bids, boolean),
        (Provisioner, "node-deployment-base-delay") => set!(first_bid, duration),
        (Provisioner, "node-deployment-max-delay") => set!(longest_bid, duration),
        (Resizer, "handle-volume-inuse-error") => set!(waits_until_unused, boolean),
        _ => None,
    }
}
