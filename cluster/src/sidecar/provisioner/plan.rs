//! Turns a claim and its class into a CreateVolume request.

use csilab_proto::csi::controller_service_capability::rpc;
use csilab_proto::csi::volume_content_source::{SnapshotSource, Type, VolumeSource};
use csilab_proto::csi::{CapacityRange, CreateVolumeRequest, VolumeContentSource};

use super::topology;
use crate::Client;
use crate::names;
use crate::objects::{
    CsiSource, DataSource, PersistentVolume, PersistentVolumeClaim, Strings, Usage, VolumeAttributesClass,
    VolumeSnapshot,
};
use crate::sidecar::parameters::{self, PREFIX, Tokens};
use crate::sidecar::{Driver, SyncError, claim_metadata, credentials, refuse};

/// The request, and what the PV will inherit.
pub(crate) struct Plan {
    pub(super) request: CreateVolumeRequest,
    pub(super) source: CsiSource,
    pub(super) usage: Usage,
}

/// It changes nothing.
pub(crate) fn plan(client: &Client, driver: &Driver, claim: &PersistentVolumeClaim) -> Result<Plan, SyncError> {
    let needs = [
        (
            matches!(claim.data_source, Some(DataSource::Snapshot(_))),
            rpc::Type::CreateDeleteSnapshot,
            "snapshot restore",
        ),
        (matches!(claim.data_source, Some(DataSource::Claim(_))), rpc::Type::CloneVolume, "clone operations"),
        (claim.attributes_class.is_some(), rpc::Type::ModifyVolume, "VolumeAttributesClass"),
    ];
    if let Some((_, capability, feature)) =
        needs.into_iter().find(|(needed, capability, _)| *needed && !driver.can(*capability))
    {
        let capability = capability.as_str_name();
        return refuse(format!(
            "CSI driver does not support {feature}: controller {capability} capability is not reported"
        ));
    }
    let name = driver.settings.name_for(&claim.meta.uid);
    let (mut source, mut usage) = (claim.class.clone().unwrap_or_default(), claim.usage.clone());
    if let Some(class) = &claim.storage_class {
        apply_class(&class.parameters, &tokens(claim, &name), &mut source, &mut usage)?;
    }
    let usage = usage.or_fs_type(&driver.settings.default_fs_type);
    if driver.settings.extra_metadata {
        source.attributes.extend(claim_metadata(&claim.meta.name, &name));
    }
    let attributes_class = claim.attributes_class.as_ref().map(|name| client.get::<VolumeAttributesClass>(name));
    let request = CreateVolumeRequest {
        volume_content_source: content_source(client, claim)?,
        accessibility_requirements: topology::requirement(client, driver, claim)?,
        secrets: credentials(client, source.provisioner_secret.as_ref())?,
        mutable_parameters: attributes_class.transpose()?.map(|class| class.parameters.clone()).unwrap_or_default(),
        capacity_range: Some(CapacityRange { required_bytes: claim.request, limit_bytes: 0 }),
        volume_capabilities: vec![driver.capability(&usage)],
        parameters: std::mem::take(&mut source.attributes),
        name,
    };
    Ok(Plan { request, source, usage })
}

fn tokens(claim: &PersistentVolumeClaim, volume: &str) -> Tokens {
    let annotations = claim.annotations.iter().map(|(key, value)| (format!("pvc.annotations['{key}']"), value.clone()));
    let (namespace, name) = names::split(&claim.meta.name);
    Tokens {
        namespace: [("pv.name".into(), volume.into()), ("pvc.namespace".into(), namespace.into())].into(),
        name: annotations.chain([("pvc.name".into(), name.into())]).collect(),
    }
}

fn apply_class(class: &Strings, tokens: &Tokens, source: &mut CsiSource, usage: &mut Usage) -> Result<(), SyncError> {
    let secrets = [
        ("provisioner", &mut source.provisioner_secret),
        ("controller-publish", &mut source.controller_publish_secret),
        ("node-stage", &mut source.node_stage_secret),
        ("node-publish", &mut source.node_publish_secret),
        ("controller-expand", &mut source.controller_expand_secret),
        ("node-expand", &mut source.node_expand_secret),
        ("controller-modify", &mut source.controller_modify_secret),
    ];
    let uses = secrets.each_ref().map(|(usage, _)| *usage);
    source.attributes.extend(parameters::strip(class, &uses, &["fstype", "secret-name", "secret-namespace"])?);
    let for_all = parameters::secret(class, "secret", tokens)?;
    for (usage, secret) in secrets {
        *secret = parameters::secret(class, &format!("{usage}-secret"), tokens)?.or(for_all.clone()).or(secret.take());
    }
    let old_style = class.iter().find(|(key, _)| key.eq_ignore_ascii_case("fstype")).map(|(_, value)| value);
    match (old_style, class.get(&format!("{PREFIX}fstype"))) {
        (Some(_), Some(_)) => {
            return refuse(format!("fstype specified in parameters with both \"fstype\" and \"{PREFIX}fstype\" keys"));
        }
        (old, new) => old.or(new).into_iter().for_each(|fs_type| usage.fs_type = fs_type.clone()),
    }
    Ok(())
}

fn content_source(client: &Client, claim: &PersistentVolumeClaim) -> Result<Option<VolumeContentSource>, SyncError> {
    let (kind, name, found) = match &claim.data_source {
        None => return Ok(None),
        Some(DataSource::Snapshot(name)) => ("VolumeSnapshot", name, snapshot_source(client, claim, name)),
        Some(DataSource::Claim(name)) => ("PersistentVolumeClaim", name, clone_source(client, claim, name)),
    };
    found
        .map(|source| Some(VolumeContentSource { r#type: Some(source) }))
        .or_else(|error| refuse(format!("error getting handle for DataSource Type {kind} by Name {name}: {error}")))
}

fn snapshot_source(client: &Client, claim: &PersistentVolumeClaim, name: &str) -> Result<Type, SyncError> {
    let (snapshot, wanted) = (client.get::<VolumeSnapshot>(name)?, claim.request);
    match (&snapshot.handle, &snapshot.source) {
        _ if snapshot.meta.deleting && !snapshot.meta.finalizers.contains(VolumeSnapshot::SOURCE_PROTECTION) => {
            refuse(format!("snapshot {name} is being deleted"))
        }
        _ if wanted < snapshot.restore_size => refuse(format!(
            "requested volume size {wanted} is less than the size {} for the source snapshot {name}",
            snapshot.restore_size
        )),
        (_, Some((_, mode))) if *mode != claim.usage.volume_mode => refuse(format!(
            "requested volume {} modifies the mode of the source volume but does not have permission to do so",
            names::qualified(&claim.meta.name)
        )),
        (Some(handle), _) if snapshot.ready => Ok(Type::Snapshot(SnapshotSource { snapshot_id: handle.clone() })),
        _ => refuse(format!("snapshot {name} is not Ready")),
    }
}

fn clone_source(client: &Client, claim: &PersistentVolumeClaim, name: &str) -> Result<Type, SyncError> {
    let source = client.get::<PersistentVolumeClaim>(name)?;
    let (from, to) = (source.usage.volume_mode, claim.usage.volume_mode);
    match &source.volume {
        None => refuse(format!("the PVC DataSource {name} must have a status of Bound.  Got Pending")),
        _ if source.meta.deleting => refuse(format!("the PVC DataSource {name} is currently being deleted")),
        _ if claim.request < source.request => refuse(format!(
            "error, new PVC request must be greater than or equal in size to the specified PVC data source, requested {} but source is {}",
            claim.request, source.request
        )),
        _ if from != to => refuse(format!(
            "the source PVC and destination PVCs must have the same volume mode for cloning.  Source is {from:?}, but new PVC requested {to:?}"
        )),
        Some(volume) => match client.get::<PersistentVolume>(volume)?.csi() {
            Some(csi) => Ok(Type::Volume(VolumeSource { volume_id: csi.handle.clone() })),
            None => refuse("claim in dataSource not bound or invalid"),
        },
    }
}
