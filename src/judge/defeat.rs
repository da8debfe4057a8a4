//! Names the known flaw that kept a step's condition from coming true. The step fails all the same.

use csilab_cluster::objects::Pod;
use csilab_proto::Method::{ControllerUnpublishVolume, DeleteVolume, NodeUnpublishVolume, NodeUnstageVolume};

use super::excuse::Culprit;
use super::{Checker, KnownFlaw, Offence};
use crate::scenario::{Check, Condition, State};

impl Checker {
    pub fn flaw_against(&mut self, condition: &Condition) -> Option<KnownFlaw> {
        let pod = condition.pod.as_ref().and_then(|name| self.view.catalog.pods_named(name).pop());
        let culprit = match condition.check().ok()? {
            Check::Pod(name, wanted) => {
                let pod = self.view.get::<Pod>(name).ok()?;
                let offence = match (wanted, pod.meta.deleting) {
                    (State::Gone, true) => Offence::NeverGoes,
                    (State::Running | State::Ready, false) => Offence::NeverRuns,
                    _ => return None,
                };
                self.pod_culprit(offence, &pod)?.0
            }
            Check::Claim(name, State::Gone) => {
                let users = self
                    .view
                    .list::<Pod>()
                    .into_iter()
                    .filter(|it| it.meta.deleting && it.claims().any(|it| it == name));
                users.filter_map(|pod| self.pod_culprit(Offence::NeverGoes, &pod)).min()?.0
            }
            Check::Mounts(0)
            | Check::Claim(_, State::Detached)
            | Check::Path(_, State::Absent)
            | Check::Call(NodeUnpublishVolume | NodeUnstageVolume | ControllerUnpublishVolume | DeleteVolume) => {
                // A volume that a pod still wants is not torn down, flaw or no flaw.
                let wanted = self.view.list::<Pod>().into_iter().filter(|it| !it.meta.deleting && !it.has_ended());
                let wanted: Vec<_> =
                    wanted.filter(|it| pod.as_ref().is_none_or(|pod| pod.meta.uid == it.meta.uid)).collect();
                let mut volumes = self.view.catalog.volumes();
                let named = condition.volume.as_ref().or(condition.claim.as_ref());
                volumes.retain(|volume| named.is_none_or(|name| *name == volume.name));
                volumes.retain(|volume| {
                    !wanted.iter().any(|pod| self.view.catalog.volumes_of(pod).iter().any(|it| it.id == volume.id))
                });
                let uid = pod.as_ref().map(|pod| pod.meta.uid.as_str());
                volumes.iter().filter_map(|volume| self.tear_down_culprit(&volume.id, uid)).min()?
            }
            _ => return None,
        };
        if let Culprit::Flaw(flaw, _) = culprit { Some(flaw) } else { None }
    }
}
