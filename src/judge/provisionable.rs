//! Whether a sound provisioner would make a claim's volume. The rules are stated anew, not borrowed from the emulator.

use std::sync::Arc;

use csilab_cluster::names;
use csilab_cluster::objects::{
    CsiNode, DataSource, Node, PersistentVolumeClaim, Pod, Secret, Strings, VolumeAttributesClass, VolumeSnapshot,
};
use csilab_proto::csi::controller_service_capability::rpc::Type as ControllerCan;
use itertools::iproduct;

use super::Checker;
use super::drivers::DriverFacts;

const RESERVED: &str = "csi.storage.k8s.io/";
/// What a class's keys for a secret begin with. The first is for all calls.
#[rustfmt::skip]
const ROLES: [&str; 8] = [
    "", "provisioner-", "controller-publish-", "node-stage-", "node-publish-", "controller-expand-", "node-expand-",
    "controller-modify-",
];

impl Checker {
    pub(super) fn can_be_provisioned(&self, claim: &PersistentVolumeClaim, pod: &Pod) -> bool {
        let (view, class) = (&self.view, claim.storage_class.clone().unwrap_or_default());
        let driver = claim.class.as_ref().map_or("", |source| &source.driver);
        let DriverFacts { controller, provisioner, .. } = &self.facts[view.catalog.driver_number(driver)];
        let can = |capability| controller.contains(&capability);
        let has_source = match &claim.data_source {
            Some(DataSource::Snapshot(name)) => view.get::<VolumeSnapshot>(name).is_ok_and(|snapshot| {
                let is_kept = snapshot.meta.finalizers.iter().any(|name| name.ends_with("as-source-protection"));
                let fits = snapshot.source.as_ref().is_none_or(|(_, mode)| *mode == claim.usage.volume_mode);
                snapshot.ready && fits && snapshot.restore_size <= claim.request && (is_kept || !snapshot.meta.deleting)
            }),
            Some(DataSource::Claim(name)) => view.get::<PersistentVolumeClaim>(name).is_ok_and(|source| {
                let fits = source.usage.volume_mode == claim.usage.volume_mode && source.request <= claim.request;
                can(ControllerCan::CloneVolume) && source.volume.is_some() && fits && !source.meta.deleting
            }),
            _ => true,
        };
        let has_attributes = (claim.attributes_class.iter())
            .all(|name| can(ControllerCan::ModifyVolume) && view.get::<VolumeAttributesClass>(name).is_ok());
        let has_topology = view
            .get::<CsiNode>(&pod.node)
            .is_ok_and(|it| it.topology_keys.get(driver).is_some_and(|keys| !keys.is_empty()));
        let is_placed = !(claim.waits_for_consumer() && has_topology)
            || view.get::<Node>(&pod.node).is_ok_and(|node| node.satisfies(&class.allowed_topologies));
        // Provisioners on the nodes take a claim with no node only by bidding, which needs a topology that it allows.
        let may_bid = |node: &Arc<Node>| {
            provisioner.bids && provisioner.topology && has_topology && node.satisfies(&class.allowed_topologies)
        };
        let is_taken = !provisioner.on_each_node
            || claim.waits_for_consumer()
            || claim.selected_node.is_some()
            || view.list().iter().any(may_bid);
        let volume = provisioner.name_for(&claim.meta.uid);
        let has_secret = secrets_of(&class.parameters, claim, &volume).is_some_and(|secrets| {
            let own = claim.class.as_ref().and_then(|source| source.provisioner_secret.as_ref());
            secrets[1].as_ref().or(secrets[0].as_ref()).or(own).is_none_or(|name| view.get::<Secret>(name).is_ok())
        });
        has_source && has_attributes && is_placed && is_taken && has_secret && has_valid_keys(&class.parameters)
    }
}

fn has_valid_keys(parameters: &Strings) -> bool {
    let names_a_secret =
        |key| iproduct!(ROLES, ["name", "namespace"]).any(|(role, part)| key == format!("{role}secret-{part}"));
    let has_plain_fs_type = parameters.keys().any(|key| key.eq_ignore_ascii_case("fstype"));
    let mut reserved = parameters.keys().filter_map(|key| key.strip_prefix(RESERVED));
    reserved.all(|key| names_a_secret(key) || (key == "fstype" && !has_plain_fs_type))
}

/// The secret that a class names for each of the [`ROLES`]; nothing if a template does not give a valid name.
fn secrets_of(parameters: &Strings, claim: &PersistentVolumeClaim, volume: &str) -> Option<Vec<Option<String>>> {
    let (own_namespace, own_name) = names::split(&claim.meta.name);
    let fill = |text: &str| text.replace("${pv.name}", volume).replace("${pvc.namespace}", own_namespace);
    let annotate =
        |text: String, (key, value): (_, &String)| text.replace(&format!("${{pvc.annotations['{key}']}}"), value);
    let secret =
        |role| match ["namespace", "name"].map(|part| parameters.get(&format!("{RESERVED}{role}secret-{part}"))) {
            [Some(namespace), Some(name)] => {
                let name = claim.annotations.iter().fold(fill(name).replace("${pvc.name}", own_name), annotate);
                let namespace = fill(namespace);
                let is_valid = names::is_valid(&name) && names::is_valid(&namespace) && !namespace.contains('.');
                is_valid.then(|| Some(names::join(&namespace, &name)))
            }
            keys => (keys == [None, None]).then_some(None),
        };
    ROLES.into_iter().map(secret).collect()
}
