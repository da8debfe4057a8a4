//! What the driver says of itself and of its nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use csilab_proto::csi;
use csilab_proto::csi::controller_service_capability::rpc::Type as ControllerCan;
use csilab_proto::csi::node_service_capability::rpc::Type as NodeCan;
use csilab_proto::csi::plugin_capability::{self, service};
use csilab_sim::trace::Call;

use super::Harm::{self, Tolerated};
use super::{Findings, Rule};

const LONGEST_NODE_ID: usize = 256;

#[derive(Default)]
pub(super) struct Identity {
    /// Whether the scenario chose the zones, which the mock only repeats.
    pub has_dictated_topology: bool,
    name: Option<(Arc<Call>, String)>,
    plugin: Option<(Arc<Call>, Vec<csi::PluginCapability>)>,
    controller: BTreeSet<ControllerCan>,
    node: Option<BTreeSet<NodeCan>>,
    /// By the node's name.
    node_ids: BTreeMap<String, (Arc<Call>, String)>,
}

/// Whether they have the same elements, in any order.
pub(super) fn are_same_set<T: PartialEq>(one: &[T], other: &[T]) -> bool {
    one.iter().all(|item| other.contains(item)) && other.iter().all(|item| one.contains(item))
}

impl Identity {
    pub fn new(has_dictated_topology: bool) -> Identity {
        Identity { has_dictated_topology, ..Identity::default() }
    }

    pub fn controller_can(&self, capability: ControllerCan) -> bool {
        self.controller.contains(&capability)
    }

    pub fn node_can(&self, capability: NodeCan) -> bool {
        self.node.as_ref().is_some_and(|node| node.contains(&capability))
    }

    pub fn knows_node_capabilities(&self) -> bool {
        self.node.is_some()
    }

    pub fn may_have_topology(&self) -> bool {
        let service = plugin_capability::Service { r#type: service::Type::VolumeAccessibilityConstraints.into() };
        let wanted = Some(plugin_capability::Type::Service(service));
        self.plugin.as_ref().is_none_or(|(_, offered)| offered.iter().any(|can| can.r#type == wanted))
    }

    /// No run starts with a name that is not valid.
    pub fn plugin_info(&mut self, info: csi::GetPluginInfoResponse, out: &mut Findings<'_>) {
        out.required_text("vendor_version", &info.vendor_version, Tolerated);
        out.map("manifest", &info.manifest);
        let (earlier, name) = self.name.get_or_insert_with(|| (out.call.clone(), info.name.clone()));
        out.stable("name", *name == info.name, earlier);
    }

    pub fn plugin_capabilities(&mut self, answer: csi::GetPluginCapabilitiesResponse, out: &mut Findings<'_>) {
        let (earlier, offered) = self.plugin.get_or_insert_with(|| (out.call.clone(), answer.capabilities.clone()));
        out.stable("set of capabilities", are_same_set(offered, &answer.capabilities), earlier);
    }

    pub fn controller_capabilities(&mut self, answer: csi::ControllerGetCapabilitiesResponse) {
        self.controller = answer.offered().collect();
    }

    pub fn node_capabilities(&mut self, answer: csi::NodeGetCapabilitiesResponse) {
        self.node = Some(answer.offered().collect());
    }

    pub fn node_info(&mut self, info: csi::NodeGetInfoResponse, out: &mut Findings<'_>) {
        let (call, id) = (out.call, info.node_id);
        out.unless(!id.is_empty(), Rule::Required, "node_id", Harm::Unregistered);
        out.limited("node_id", id.len(), LONGEST_NODE_ID, Harm::Unregistered);
        out.not_negative("max_volumes_per_node", info.max_volumes_per_node, Tolerated);
        if let Some(topology) = &info.accessible_topology {
            out.topology("accessible_topology", &topology.segments, self, Harm::Unregistered);
        }
        // Only an attach names a node by its ID.
        let harm = if self.controller_can(ControllerCan::PublishUnpublishVolume) { Harm::WrongNode } else { Tolerated };
        for (earlier, known) in self.node_ids.values() {
            if earlier.node == call.node {
                out.stable("node_id", *known == id, earlier);
            } else if *known == id {
                out.add(Rule::Unique, "node_id", harm).found(format_args!("{} has it", earlier.node)).after(earlier);
            }
        }
        self.node_ids.insert(call.node.clone(), (call.clone(), id));
    }
}
