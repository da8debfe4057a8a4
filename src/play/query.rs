//! The step `callDriver`: the calls that a capability promises, and that no emulated part makes.

use std::time::Duration;

use csilab_cluster::objects::{PersistentVolume, Secret, Strings, VolumeSnapshot};
use csilab_proto::csi::controller_client::ControllerClient;
use csilab_proto::csi::group_controller_client::GroupControllerClient;
use csilab_proto::csi::group_controller_service_capability::{self as group, rpc};
use csilab_proto::csi::snapshot_metadata_client::SnapshotMetadataClient;
use csilab_proto::{RpcError, csi};
use csilab_sim::time;
use csilab_sim::trace::Actor;
use tonic::Code;

use super::{Backend, Session};
use crate::judge::StepFailure;
use crate::scenario::{CallDriver, Query};

/// The waits between attempts, in seconds. Kubernetes would try again too.
const BACK_OFF: [u64; 5] = [1, 2, 4, 8, 16];
/// The provisioner adds it to a PV's attributes, so it is not part of the driver's context.
const PROVISIONER_KEY: &str = "storage.kubernetes.io/csiProvisionerIdentity";

/// What a cluster knows of the volume and the snapshot that a step names.
#[derive(Clone, Default)]
struct Subject {
    volume_id: String,
    snapshot_id: String,
    context: Strings,
    capabilities: Vec<csi::VolumeCapability>,
    parameters: Strings,
    topology: Option<csi::Topology>,
    secrets: Strings,
    /// Where it was made.
    node: Option<String>,
}

impl<B: Backend> Session<B> {
    pub(super) async fn call_driver(&mut self, step: &CallDriver) -> Result<(), StepFailure> {
        let (subject, mut waits) = (self.subject_of(step)?, BACK_OFF.into_iter());
        let error = loop {
            let error = match self.ask(step, subject.clone()).await {
                Ok(lacking) => {
                    self.cut_short = lacking.map(|capability| format!("it needs {capability}"));
                    return Ok(());
                }
                Err(error) if error.code.0 == Code::Unimplemented => break error,
                Err(_) if step.call.is_sent_empty() => return Ok(()),
                Err(error) => error,
            };
            let Some(wait) = waits.next() else { break error };
            time::sleep(Duration::from_secs(wait)).await;
        };
        let wanted =
            format!("{} to be {}", step.call.method(), if step.call.is_sent_empty() { "served" } else { "OK" });
        Err(StepFailure { wanted: Some(wanted), ..StepFailure::because(format!("{}: {}", error.code, error.message)) })
    }

    /// Gives the name of a capability if the answer shows that later steps would ask in vain.
    async fn ask(&self, step: &CallDriver, it: Subject) -> Result<Option<&'static str>, RpcError> {
        let Subject { volume_id, snapshot_id, context: volume_context, parameters, secrets, .. } = it;
        let (volume_capabilities, max_entries) = (it.capabilities, step.max_entries.map_or(0, i32::from));
        let (method, id) = (step.call.method(), volume_id.clone());
        let about = (method, Some(id.as_str()).filter(|id| !id.is_empty() && method.names_a_volume()));
        let is_of_snapshots = matches!(step.call, Query::ListSnapshots | Query::GetSnapshot);
        let maker = if is_of_snapshots { Actor::Snapshotter } else { Actor::Provisioner };
        let server = self.first().called_by(maker, it.node.as_deref());
        macro_rules! send {
            ($client:ident.$call:ident($request:expr)) => {
                self.call_directly(server, about, async |to| $client::new(to).$call($request).await).await?
            };
        }
        match step.call {
            Query::ValidateVolumeCapabilities => {
                let request = csi::ValidateVolumeCapabilitiesRequest {
                    volume_id,
                    volume_context,
                    volume_capabilities,
                    parameters,
                    secrets,
                    ..Default::default()
                };
                send!(ControllerClient.validate_volume_capabilities(request));
            }
            Query::ListVolumes => {
                send!(ControllerClient.list_volumes(csi::ListVolumesRequest { max_entries, ..Default::default() }));
            }
            Query::ControllerGetVolume => {
                send!(ControllerClient.controller_get_volume(csi::ControllerGetVolumeRequest { volume_id }));
            }
            Query::GetCapacity => {
                let request =
                    csi::GetCapacityRequest { volume_capabilities, parameters, accessible_topology: it.topology };
                send!(ControllerClient.get_capacity(request));
            }
            Query::ListSnapshots => {
                let request = csi::ListSnapshotsRequest {
                    source_volume_id: volume_id,
                    snapshot_id,
                    max_entries,
                    secrets,
                    ..Default::default()
                };
                send!(ControllerClient.list_snapshots(request));
            }
            Query::GetSnapshot => {
                send!(ControllerClient.get_snapshot(csi::GetSnapshotRequest { snapshot_id, secrets }));
            }
            Query::GroupControllerGetCapabilities => {
                let request = csi::GroupControllerGetCapabilitiesRequest {};
                let offered = send!(GroupControllerClient.group_controller_get_capabilities(request)).capabilities;
                let snapshots = rpc::Type::CreateDeleteGetVolumeGroupSnapshot;
                let wanted = Some(group::Type::Rpc(group::Rpc { r#type: snapshots.into() }));
                return Ok(offered.iter().all(|can| can.r#type != wanted).then(|| snapshots.as_str_name()));
            }
            Query::ControllerModifyVolume => {
                send!(ControllerClient.controller_modify_volume(csi::ControllerModifyVolumeRequest::default()));
            }
            Query::CreateVolumeGroupSnapshot => {
                let request = csi::CreateVolumeGroupSnapshotRequest::default();
                send!(GroupControllerClient.create_volume_group_snapshot(request));
            }
            Query::GetVolumeGroupSnapshot => {
                send!(GroupControllerClient.get_volume_group_snapshot(csi::GetVolumeGroupSnapshotRequest::default()));
            }
            // A stream's error may come in place of its first message.
            Query::GetMetadataAllocated => {
                let request = csi::GetMetadataAllocatedRequest::default();
                send!(SnapshotMetadataClient.get_metadata_allocated(request)).message().await?;
            }
            Query::GetMetadataDelta => {
                let request = csi::GetMetadataDeltaRequest::default();
                send!(SnapshotMetadataClient.get_metadata_delta(request)).message().await?;
            }
        }
        Ok(None)
    }

    fn subject_of(&self, step: &CallDriver) -> Result<Subject, StepFailure> {
        let mut subject = Subject::default();
        if let Some(name) = &step.volume {
            let pv = self.view.catalog.claim(name).and_then(|it| self.view.get::<PersistentVolume>(&it.spec_name).ok());
            let Some((pv, source)) = pv.as_ref().and_then(|pv| Some((pv, pv.csi()?))) else {
                return Err(StepFailure::because(format!("claim {name} has no volume")));
            };
            (subject.volume_id, subject.context) = (source.handle.clone(), source.attributes.clone());
            subject.context.remove(PROVISIONER_KEY);
            subject.topology = pv.node_affinity.first().map(|segments| csi::Topology { segments: segments.clone() });
            let secret = source.provisioner_secret.as_ref().and_then(|name| self.view.get::<Secret>(name).ok());
            subject.secrets = secret.map(|secret| secret.data.clone()).unwrap_or_default();
            (subject.node, subject.capabilities, subject.parameters) =
                match self.last_request(|request: &csi::CreateVolumeRequest| request.name == pv.meta.name) {
                    Some((node, creation)) => (Some(node), creation.volume_capabilities, creation.parameters),
                    None => (None, vec![pv.usage.capability(false, None)], Strings::new()),
                };
        }
        let snapshot = step.snapshot.as_ref().map(|name| self.view.get::<VolumeSnapshot>(name)).transpose()?;
        if let Some(snapshot) = &snapshot {
            let missing = || StepFailure::because(format!("snapshot {} has not been taken", snapshot.meta.name));
            subject.snapshot_id = snapshot.handle.clone().ok_or_else(missing)?;
        }
        if matches!(step.call, Query::ListSnapshots | Query::GetSnapshot) {
            let is_it = |request: &csi::CreateSnapshotRequest| {
                snapshot.iter().all(|it| it.meta.name == self.sim.name_of(&request.name))
            };
            let (node, creation) = self.last_request(is_it).unzip();
            (subject.node, subject.secrets) = (subject.node.or(node), creation.unwrap_or_default().secrets);
        }
        Ok(subject)
    }
}
