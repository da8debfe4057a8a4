//! The mock's settings.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use csilab_sim::Sim;
use csilab_sim::host::Hosts;

use super::{Capability, DriverFlaw, MockDriver};

/// Chooses what a [`MockDriver`] is called and what it can do.
///
/// ```
/// use csilab_mockdriver::{Capability, MockDriver};
///
/// let settings = MockDriver::builder()
///     .all_capabilities()
///     .capability(Capability::OnlineExpansion, false)
///     .max_volumes_per_node(16)
///     .require_secret("password", "hunter2");
/// assert!(!format!("{settings:?}").contains("hunter2"));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct MockBuilder {
    pub(super) name: String,
    capabilities: BTreeSet<Capability>,
    advertises_health: bool,
    pub(super) flaws: BTreeSet<DriverFlaw>,
    pub(super) strict: bool,
    pub(super) secrets: BTreeMap<String, SecretValue>,
    pub(super) capacity: i64,
    pub(super) max_volumes_per_node: u32,
    pub(super) zones: BTreeMap<String, String>,
    pub(super) mutable_parameters: BTreeSet<String>,
}

#[derive(Clone)]
pub(super) struct SecretValue(pub String);

impl fmt::Debug for SecretValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

impl MockBuilder {
    pub(super) fn new() -> MockBuilder {
        use Capability::*;
        MockBuilder {
            name: MockDriver::DEFAULT_NAME.into(),
            capabilities: [ControllerService, CreateDeleteVolume, PublishUnpublishVolume, StageUnstageVolume].into(),
            advertises_health: false,
            flaws: BTreeSet::new(),
            strict: false,
            secrets: BTreeMap::new(),
            capacity: 1 << 60,
            max_volumes_per_node: 0,
            zones: BTreeMap::new(),
            mutable_parameters: ["iops".into(), "tier".into()].into(),
        }
    }

    /// The driver's name; [`MockDriver::DEFAULT_NAME`] by default.
    pub fn name(self, name: impl Into<String>) -> MockBuilder {
        MockBuilder { name: name.into(), ..self }
    }

    /// Switches a capability on or off. By default the driver can provision, attach and stage.
    pub fn capability(mut self, capability: Capability, on: bool) -> MockBuilder {
        self.capabilities.remove(&capability);
        self.capabilities.extend(on.then_some(capability));
        self
    }

    /// Whether it lists the health capabilities of CSI 1.13 that are on. By default it only serves their calls, since a
    /// csi-sanity that is older than those fails a driver for listing them.
    pub fn advertise_health(self, advertises_health: bool) -> MockBuilder {
        MockBuilder { advertises_health, ..self }
    }

    /// Gives it a bug.
    pub fn flaw(mut self, flaw: DriverFlaw) -> MockBuilder {
        self.flaws.insert(flaw);
        self
    }

    /// Switches every capability on.
    pub fn all_capabilities(self) -> MockBuilder {
        MockBuilder { capabilities: Capability::ALL.iter().copied().collect(), ..self }
    }

    /// The capability `PUBLISH_UNPUBLISH_VOLUME`; on by default.
    pub fn attach(self, attach: bool) -> MockBuilder {
        self.capability(Capability::PublishUnpublishVolume, attach)
    }

    /// The capability `STAGE_UNSTAGE_VOLUME`; on by default.
    pub fn stage(self, stage: bool) -> MockBuilder {
        self.capability(Capability::StageUnstageVolume, stage)
    }

    /// The capability `VOLUME_MOUNT_GROUP`; off by default.
    pub fn mount_group(self, mount_group: bool) -> MockBuilder {
        self.capability(Capability::VolumeMountGroup, mount_group)
    }

    /// The capability `SINGLE_NODE_MULTI_WRITER`; off by default.
    pub fn single_node_multi_writer(self, single_node_multi_writer: bool) -> MockBuilder {
        self.capability(Capability::SingleNodeMultiWriter, single_node_multi_writer)
    }

    /// Refuses the breaches of the life cycle that it would otherwise only report; off by default.
    pub fn strict(self, strict: bool) -> MockBuilder {
        MockBuilder { strict, ..self }
    }

    /// Answers `Unauthenticated` to each request that has a `secrets` field without this entry.
    pub fn require_secret(mut self, key: impl Into<String>, value: impl Into<String>) -> MockBuilder {
        self.secrets.insert(key.into(), SecretValue(value.into()));
        self
    }

    /// The bytes that all volumes and snapshots together may claim; 1 EiB by default.
    pub fn capacity(self, bytes: u64) -> MockBuilder {
        MockBuilder { capacity: bytes.try_into().unwrap_or(i64::MAX), ..self }
    }

    /// How many volumes can be attached to one node. The default, 0, is no limit.
    pub fn max_volumes_per_node(self, max_volumes_per_node: u32) -> MockBuilder {
        MockBuilder { max_volumes_per_node, ..self }
    }

    /// Puts a node in a zone other than [`MockDriver::DEFAULT_ZONE`], and lets volumes be attached to it.
    pub fn node(mut self, id: impl Into<String>, zone: impl Into<String>) -> MockBuilder {
        self.zones.insert(id.into(), zone.into());
        self
    }

    /// Accepts this key as a mutable parameter, besides `tier` and `iops`.
    pub fn mutable_parameter(mut self, key: impl Into<String>) -> MockBuilder {
        self.mutable_parameters.insert(key.into());
        self
    }

    /// Makes the driver for emulated nodes, with no volumes.
    pub fn build(self, sim: &Sim, hosts: &Hosts) -> MockDriver {
        MockDriver::emulated(self, sim, hosts)
    }

    pub(super) fn has(&self, capability: Capability) -> bool {
        self.lacks(capability).is_none()
    }

    /// Which of this capability and those that it needs is off, if any is.
    pub(super) fn lacks(&self, capability: Capability) -> Option<Capability> {
        std::iter::successors(Some(capability), |needed| needed.parent()).find(|c| !self.capabilities.contains(c))
    }

    /// The numbers of the health capabilities to list.
    pub(super) fn offered_health(&self, offers: [(Capability, i32); 2]) -> impl Iterator<Item = i32> {
        self.offered(offers).filter(|_| self.advertises_health)
    }

    /// The values whose capability is on.
    pub(super) fn offered<T>(&self, offers: impl IntoIterator<Item = (Capability, T)>) -> impl Iterator<Item = T> {
        offers.into_iter().filter(|(capability, _)| self.has(*capability)).map(|(_, value)| value)
    }
}
