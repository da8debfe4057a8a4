//! What a sidecar's flags can change.

use std::time::Duration;

use csilab_sim::trace::Actor;

/// One sidecar's settings. Each sidecar reads only those for which the real one has a flag.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SidecarSettings {
    /// The deadline of a call.
    pub timeout: Duration,
    /// The wait after a first failure. It doubles.
    pub first_retry: Duration,
    /// Where the doubling ends, and how long the resizer leaves an infeasible request alone.
    pub longest_retry: Duration,
    /// How many objects it works on at once.
    pub workers: usize,
    /// Whether the parameters also name the Kubernetes objects.
    pub extra_metadata: bool,
    /// What a new volume's or snapshot's name begins with.
    pub name_prefix: String,
    /// How many of the UID's digits follow, if not the whole of it.
    pub uid_digits: Option<usize>,
    /// The filesystem of a volume that names none.
    pub default_fs_type: String,
    /// Whether it heeds a driver's topology at all.
    pub topology: bool,
    /// Whether a volume must be reachable from its selected node, and not only preferably so.
    pub strict_topology: bool,
    /// Whether a claim with no node gets the whole cluster's topology.
    pub immediate_topology: bool,
    /// Whether an expansion that the driver refused as in use waits for the pods to go.
    pub waits_until_unused: bool,
    /// Whether one runs on each node, beside that node's plugin.
    pub on_each_node: bool,
    /// Whether those compete for a claim that waits for no pod.
    pub bids: bool,
    /// The longest wait before a first bid.
    pub first_bid: Duration,
    /// Where the doubling of that wait ends.
    pub longest_bid: Duration,
}

impl SidecarSettings {
    /// The sidecars that have settings.
    pub const SIDECARS: [Actor; 4] = [Actor::Provisioner, Actor::Attacher, Actor::Resizer, Actor::Snapshotter];

    /// What this sidecar does without flags.
    pub fn of(sidecar: Actor) -> SidecarSettings {
        let (timeout, workers, name_prefix) = match sidecar {
            Actor::Provisioner => (10, 100, "pvc"),
            Actor::Snapshotter => (60, 10, "snapshot"),
            Actor::Attacher => (15, 10, ""),
            _ => (10, 10, ""),
        };
        SidecarSettings {
            timeout: Duration::from_secs(timeout),
            first_retry: Duration::from_secs(1),
            longest_retry: Duration::from_secs(300),
            workers,
            extra_metadata: false,
            name_prefix: name_prefix.into(),
            uid_digits: None,
            default_fs_type: String::new(),
            topology: true,
            strict_topology: false,
            immediate_topology: true,
            waits_until_unused: true,
            on_each_node: false,
            bids: true,
            first_bid: Duration::from_secs(20),
            longest_bid: Duration::from_secs(60),
        }
    }

    /// The name that the driver is given for the claim or the snapshot with this UID.
    pub fn name_for(&self, uid: &str) -> String {
        let digits = |count| uid.chars().filter(|c| *c != '-').take(count).collect();
        format!("{}-{}", self.name_prefix, self.uid_digits.map_or_else(|| uid.to_owned(), digits))
    }
}
