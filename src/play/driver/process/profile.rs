//! What a real driver can do, and whether that is enough for a scenario.

use std::collections::BTreeSet;

use csilab_proto::csi::controller_service_capability::rpc::Type as ControllerCan;
use csilab_proto::csi::node_service_capability::rpc::Type as NodeCan;
use csilab_proto::csi::plugin_capability::{self, service::Type as Service, volume_expansion};
use csilab_proto::{Method, csi};
use csilab_sim::trace::{Entry, Record};

use crate::scenario::{DriverFile, DriverSpec, ExpandClaim, ModifyClaim, Query, ScenarioFile, SnapshotSpec, Step};

/// What a driver says of itself.
#[derive(Clone, Debug, Default)]
pub(crate) struct Profile {
    pub name: String,
    pub version: String,
    pub controller: BTreeSet<ControllerCan>,
    pub node: BTreeSet<NodeCan>,
    services: BTreeSet<Service>,
    expands_online: bool,
}

impl Profile {
    /// From the answers in a trace.
    pub fn of<'a>(entries: impl Iterator<Item = &'a Entry>) -> Profile {
        let mut profile = Profile::default();
        for entry in entries {
            let Record::Work(work) = &entry.record else { continue };
            let Some(response) = &work.response else { continue };
            match work.call.method {
                Method::GetPluginInfo => {
                    let info: csi::GetPluginInfoResponse = response.decode().unwrap_or_default();
                    (profile.name, profile.version) = (info.name, info.vendor_version);
                }
                Method::GetPluginCapabilities => {
                    let online = plugin_capability::VolumeExpansion { r#type: volume_expansion::Type::Online.into() };
                    let reply: csi::GetPluginCapabilitiesResponse = response.decode().unwrap_or_default();
                    let online = Some(plugin_capability::Type::VolumeExpansion(online));
                    profile.expands_online = reply.capabilities.iter().any(|can| can.r#type == online);
                    profile.services.extend(reply.capabilities.iter().filter_map(|can| match can.r#type? {
                        plugin_capability::Type::Service(service) => Some(service.r#type()),
                        plugin_capability::Type::VolumeExpansion(_) => None,
                    }));
                }
                Method::ControllerGetCapabilities => {
                    let reply: csi::ControllerGetCapabilitiesResponse = response.decode().unwrap_or_default();
                    profile.controller.extend(reply.offered());
                }
                Method::NodeGetCapabilities => {
                    profile.node =
                        response.decode::<csi::NodeGetCapabilitiesResponse>().unwrap_or_default().offered().collect();
                }
                _ => {}
            }
        }
        profile
    }

    pub fn provisions(&self) -> bool {
        self.controller.contains(&ControllerCan::CreateDeleteVolume)
    }

    pub fn attaches(&self) -> bool {
        self.controller.contains(&ControllerCan::PublishUnpublishVolume)
    }

    pub fn stages(&self) -> bool {
        self.node.contains(&NodeCan::StageUnstageVolume)
    }

    /// The capability that would promise this call, unless the driver has it.
    fn lacks_for(&self, query: Query) -> Option<&'static str> {
        let service = |it: Service| (!self.services.contains(&it)).then(|| it.as_str_name());
        let controller = |it: ControllerCan| (!self.controller.contains(&it)).then(|| it.as_str_name());
        match query {
            Query::ValidateVolumeCapabilities => service(Service::ControllerService),
            Query::ListVolumes => controller(ControllerCan::ListVolumes),
            Query::ControllerGetVolume => controller(ControllerCan::GetVolume),
            Query::GetCapacity => controller(ControllerCan::GetCapacity),
            Query::ListSnapshots => controller(ControllerCan::ListSnapshots),
            Query::GetSnapshot => controller(ControllerCan::GetSnapshot),
            Query::ControllerModifyVolume => controller(ControllerCan::ModifyVolume),
            Query::GroupControllerGetCapabilities
            | Query::CreateVolumeGroupSnapshot
            | Query::GetVolumeGroupSnapshot => service(Service::GroupControllerService),
            Query::GetMetadataAllocated | Query::GetMetadataDelta => service(Service::SnapshotMetadataService),
        }
    }
}

pub(super) fn check_declared(scenario: &ScenarioFile, file: &DriverFile) -> Result<(), String> {
    let scenario = &mut scenario.clone();
    let needs = [
        ("multiNode", scenario.nodes().len() > 1 && !file.multi_node),
        ("block", scenario.csi_claims().any(|claim| claim.is_block()) && !file.block),
        ("inline", scenario.volume_uses().any(|usage| usage.inline.is_some()) && file.inline.is_none()),
        ("mutableParameters", !scenario.attributes_classes.is_empty() && file.mutable_parameters.is_empty()),
    ];
    let lacking = needs.iter().find(|(_, lacking)| *lacking);
    lacking.map_or(Ok(()), |(key, _)| Err(format!("it needs `{key}` in a driver file")))
}

/// A scenario that fails or waits for a call which this driver never gets cannot show anything.
pub(super) fn check_calls(file: &ScenarioFile, profile: &Profile, attaches: bool, inline: bool) -> Result<(), String> {
    let drivers = file.drivers();
    let is_for_a_mock = |driver: &Option<String>, volume: &Option<String>| {
        drivers.number(driver.as_deref()) > 0 || volume.as_ref().is_some_and(|claim| !file.is_first_drivers(claim))
    };
    let methods = file.steps.iter().flat_map(|step| match step {
        Step::Fault(fault) if is_for_a_mock(&fault.driver, &fault.volume) => Vec::new(),
        Step::Await(condition) if is_for_a_mock(&condition.driver, &condition.volume) => Vec::new(),
        Step::Fault(fault) => vec![fault.call],
        Step::AllowRefusal(refusal) => vec![refusal.call],
        Step::UseDeletedVolume(_) => vec![Method::DeleteVolume],
        Step::HelperFault(fault) => Vec::from_iter(fault.call),
        Step::Await(condition) => {
            condition.call.into_iter().chain(condition.calls.iter().flatten().map(|pattern| pattern.call)).collect()
        }
        _ => Vec::new(),
    });
    for method in methods {
        let (served, capability) = match method {
            Method::CreateVolume | Method::DeleteVolume => (profile.provisions(), "CREATE_DELETE_VOLUME"),
            Method::NodeStageVolume | Method::NodeUnstageVolume if inline => (false, "a persistent volume"),
            Method::NodeStageVolume | Method::NodeUnstageVolume => (profile.stages(), "STAGE_UNSTAGE_VOLUME"),
            Method::ControllerPublishVolume | Method::ControllerUnpublishVolume => {
                (profile.attaches() && attaches && !inline, "PUBLISH_UNPUBLISH_VOLUME")
            }
            Method::ControllerExpandVolume => {
                (profile.controller.contains(&ControllerCan::ExpandVolume), "a controller with EXPAND_VOLUME")
            }
            Method::NodeExpandVolume => (profile.node.contains(&NodeCan::ExpandVolume), "a node with EXPAND_VOLUME"),
            Method::NodeGetVolumeStats => (profile.node.contains(&NodeCan::GetVolumeStats), "GET_VOLUME_STATS"),
            _ => continue,
        };
        if !served {
            return Err(format!("it needs {capability}"));
        }
    }
    let lacks_for = |step: &Step| if let Step::CallDriver(it) = step { profile.lacks_for(it.call) } else { None };
    file.steps.iter().find_map(lacks_for).map_or(Ok(()), |capability| Err(format!("it needs {capability}")))
}

/// A scenario that describes the mock wants the same of a real driver.
pub(super) fn check_settings(own: &DriverSpec, profile: &Profile) -> Result<(), String> {
    let (controller_expands, node_expands) = own.expansion.map(|expansion| expansion.sides()).unzip();
    let on_node = [
        (own.stage, NodeCan::StageUnstageVolume),
        (own.mount_group, NodeCan::VolumeMountGroup),
        (own.single_node_multi_writer, NodeCan::SingleNodeMultiWriter),
        (own.stats, NodeCan::GetVolumeStats),
        (node_expands, NodeCan::ExpandVolume),
    ];
    let expands = profile.controller.contains(&ControllerCan::ExpandVolume);
    let others = [
        (controller_expands, expands, "a controller with EXPAND_VOLUME"),
        (own.online_expansion, profile.expands_online, "ONLINE expansion"),
    ];
    let on_node = on_node.map(|(wanted, can)| (wanted, profile.node.contains(&can), can.as_str_name()));
    match on_node.into_iter().chain(others).find(|(wanted, has, _)| *wanted == Some(!has)) {
        Some((_, has, name)) => Err(format!("it needs a driver {} {name}", if has { "without" } else { "with" })),
        None if own.zones.is_some() || own.max_volumes_per_node.is_some() => {
            Err("it needs the mock's zones or attach limit".into())
        }
        None if own.mount_group == Some(true) && !has_other_groups() => {
            Err("it needs root, since a user namespace has no other group to give a volume to".into())
        }
        None => Ok(()),
    }
}

fn has_other_groups() -> bool {
    let map = std::fs::read_to_string("/proc/self/gid_map");
    map.ok().is_none_or(|map| map.lines().any(|range| range.split_whitespace().nth(2) != Some("1")))
}

/// The steps and the claims that only some drivers can serve.
pub(super) fn check_features(scenario: &mut ScenarioFile, profile: &Profile) -> Result<(), String> {
    let mut needed: Vec<ControllerCan> = Vec::new();
    for claim in scenario.csi_claims() {
        needed.extend(claim.clone_of.as_ref().map(|_| ControllerCan::CloneVolume));
        needed.extend(claim.attributes_class.as_ref().map(|_| ControllerCan::ModifyVolume));
        needed.extend(claim.class.as_ref().or(claim.from_snapshot.as_ref()).map(|_| ControllerCan::CreateDeleteVolume));
    }
    let drivers = scenario.drivers();
    let mut templates = scenario.steps.iter().filter(|step| step.needs_controllers()).flat_map(Step::claims);
    needed.extend(templates.any(|claim| drivers.of_claim(claim) == 0).then_some(ControllerCan::CreateDeleteVolume));
    needed.extend(scenario.steps.iter().filter_map(|step| match step {
        Step::ExpandClaim(ExpandClaim { name, .. })
        | Step::ModifyClaim(ModifyClaim { name, .. })
        | Step::CreateSnapshot(SnapshotSpec { volume: name, .. })
            if !scenario.is_first_drivers(name) =>
        {
            None
        }
        Step::ExpandClaim(_) if !profile.node.contains(&NodeCan::ExpandVolume) => Some(ControllerCan::ExpandVolume),
        Step::ModifyClaim(_) => Some(ControllerCan::ModifyVolume),
        Step::CreateSnapshot(_) => Some(ControllerCan::CreateDeleteSnapshot),
        _ => None,
    }));
    let lacking = needed.into_iter().find(|can| !profile.controller.contains(can));
    lacking.map_or(Ok(()), |can| Err(format!("it needs {}", can.as_str_name())))
}
