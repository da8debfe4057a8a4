//! Gives a volume the attributes class that its claim names.

use std::sync::Arc;

use csilab_proto::csi::ControllerModifyVolumeRequest;
use csilab_proto::csi::controller_service_capability::rpc;

use super::{Bound, Resizer};
use crate::objects::{ModifyStatus, PersistentVolumeClaim, VolumeAttributesClass};
use crate::sidecar::{SyncError, claim_metadata, credentials, refuse};

impl Resizer {
    pub(super) async fn modify(self: Arc<Self>, name: String) -> Result<(), SyncError> {
        let differs = |claim: &PersistentVolumeClaim| {
            claim.status.modification.is_some() || claim.attributes_class != claim.status.attributes_class
        };
        // When an older target has been reached, the claim's own is next.
        while let Some(bound) = self.find(&name, differs)?.filter(|_| self.driver.can(rpc::Type::ModifyVolume)) {
            let (claim, uid) = (&bound.claim, &bound.claim.meta.uid);
            let is_paused = || self.infeasible_until.lock().get(uid).is_some_and(|until| self.now() < *until);
            let target = match (&claim.status.modification, &claim.attributes_class) {
                (Some((old, ModifyStatus::Infeasible)), Some(new)) if old == new && is_paused() => {
                    return refuse("the last attempt was infeasible");
                }
                // A change that may be half done is not given up.
                (Some((old, ModifyStatus::InProgress)), new)
                    if new.is_none() || !self.modification_failed.lock().contains(uid) =>
                {
                    old
                }
                (_, Some(new)) => new,
                (_, None) => return Ok(self.set_status(claim, |status| status.modification = None)?),
            };
            let Some(class) = self.classes.get(target) else {
                self.events.on_claim(claim, true, "VolumeModifyFailed", format!("VAC {target:?} does not exist."));
                // Nothing brings the claim up again when the class comes.
                return Ok(self
                    .set_status(claim, |status| status.modification = Some((target.into(), ModifyStatus::Pending)))?);
            };
            self.change_class(&bound, &class).await?;
        }
        Ok(())
    }

    async fn change_class(
        &self,
        Bound { claim, volume, source }: &Bound,
        class: &VolumeAttributesClass,
    ) -> Result<(), SyncError> {
        let (name, uid, target) = (&claim.meta.name, &claim.meta.uid, class.meta.name.as_str());
        let mark = |how| self.set_status(claim, |status| status.modification = Some((target.into(), how)));
        mark(ModifyStatus::InProgress)?;
        self.events.on_claim(
            claim,
            false,
            "VolumeModify",
            format!("external resizer is modifying volume {name} with vac {target}"),
        );
        let secret = source.controller_modify_secret.as_ref().or(source.controller_expand_secret.as_ref());
        let mut request = ControllerModifyVolumeRequest {
            volume_id: source.handle.clone(),
            secrets: credentials(&self.client, secret)?,
            mutable_parameters: class.parameters.clone(),
        };
        if self.driver.settings.extra_metadata {
            request.mutable_parameters.extend(claim_metadata(name, &volume.meta.name));
        }
        self.modification_failed.lock().remove(uid);
        let reply = self.driver.call(self.driver.timeout(), request);
        let Err(error) = reply.await else {
            self.set_status(claim, |status| {
                (status.attributes_class, status.modification) = (Some(target.into()), None)
            })?;
            let message = format!("external resizer modified volume {name} with vac {target} successfully");
            self.events.on_claim(claim, false, "VolumeModifySuccessful", message);
            return Ok(());
        };
        let sequel = if error.code.is_final() { String::new() } else { format!(". Still modifying to VAC {target}") };
        self.modification_failed.lock().extend(error.code.is_final().then(|| uid.clone()));
        if error.code.0 == tonic::Code::InvalidArgument {
            self.infeasible_until.lock().insert(uid.clone(), self.now() + self.driver.settings.longest_retry);
            mark(ModifyStatus::Infeasible)?;
        }
        self.events.on_claim(claim, true, "VolumeModifyFailed", format!("{error}{sequel}"));
        Err(error.into())
    }
}
