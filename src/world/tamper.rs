//! Acts on a node behind the kubelet's back.

use std::sync::Arc;

use csilab_nodeemu::Machine;
use csilab_sim::host::{BASE, Errno, FileKind, IfExists, is_within, parent};

use super::catalog::Volume;
use super::{StepFailure, World, join};
use crate::scenario::{Local, Tamper, TamperAction};

/// A path in one of a volume's directories on a node.
pub(super) struct Spot<'a> {
    pub machine: &'a Machine,
    pub path: String,
    volume: Option<Arc<Volume>>,
}

impl World {
    /// `path` in a pod's directory for a volume, in the volume's staging directory, or in the kubelet's root.
    pub(super) fn locate(
        &self,
        volume: Option<&str>,
        pod: Option<&str>,
        node: Option<&str>,
        path: &str,
    ) -> Result<Spot<'_>, StepFailure> {
        let (uid, machine) = match pod {
            Some(pod) => self.pod(pod).map(|(pod, machine)| (Some(pod.meta.uid.clone()), machine))?,
            None => (None, &*self.node(node)?.machine),
        };
        let unknown = |name| StepFailure::because(format!("volume {name} is not bound, or is inline and needs `pod`"));
        let volume =
            volume.map(|name| self.catalog.volume_of(uid.as_deref(), name).ok_or_else(|| unknown(name))).transpose()?;
        let layout = machine.layout();
        let base = match (&volume, uid) {
            (None, _) => layout.root().into(),
            (Some(volume), Some(uid)) => volume.pod_entry(layout, &uid),
            (Some(volume), None) => match volume.spec.local {
                Some(Local::Device) => layout.local_device_mount(&volume.spec_name),
                Some(Local::Directory) => volume.backing.clone().unwrap_or_default(),
                None if volume.spec.is_block() => layout.csi_block(&volume.spec_name),
                None => layout.csi_staging(&self.driver_name, &volume.id),
            },
        };
        let path = join(&base, path);
        // A driver can leave a link that points anywhere.
        let ancestors = std::iter::successors(Some(parent(&path)), |path| Some(parent(path)))
            .take_while(|path| is_within(path, &base));
        if let Some(link) = ancestors.into_iter().find(|path| is_link(machine, path)) {
            return Err(StepFailure::because(format!("{link} is a link, and a scenario's paths follow none")));
        }
        Ok(Spot { machine, path, volume })
    }

    pub(super) fn tamper(&mut self, tamper: &Tamper) -> Result<(), StepFailure> {
        let (action, _, path) =
            tamper.actions().next().ok_or_else(|| StepFailure::because("`tamper` has nothing to do"))?;
        let Spot { machine, path, volume } =
            self.locate(Some(&tamper.volume), tamper.pod.as_deref(), tamper.node.as_deref(), path)?;
        if action != TamperAction::Remove && is_link(machine, &path) {
            return Err(StepFailure::because(format!("{path} is a link, and a scenario's paths follow none")));
        }
        let host = machine.host().clone();
        let (volume, key) =
            (volume.map(|volume| volume.id.clone()).unwrap_or_default(), format!("{}:{path}", host.name()));
        // An open file or an empty directory is no damage: Kubernetes must cope with both.
        if let Some(judge) = self
            .judge
            .as_ref()
            .filter(|_| !matches!(action, TamperAction::Open | TamperAction::Close | TamperAction::Mkdir))
        {
            judge.note_tampering(host.name(), &volume);
        }
        let reference = format!("{BASE}/{}/references/{}", host.name(), tamper.volume);
        match action {
            TamperAction::Write => {
                host.mkdir_all(parent(&path))?;
                host.write(&path, tamper.content.as_deref().unwrap_or_default().as_bytes())?;
            }
            TamperAction::Mkdir => host.mkdir_all(&path)?,
            TamperAction::Remove => host.remove(&path)?,
            TamperAction::Unmount => host.unmount(&path)?,
            TamperAction::AddReference => {
                host.mkdir_all(parent(&reference))?;
                if host.stat(&reference).if_exists()?.is_none() {
                    if host.stat(&path)?.kind == FileKind::Directory {
                        host.mkdir(&reference)
                    } else {
                        host.write(&reference, b"")
                    }?;
                }
                host.bind(&path, &reference, false)?;
            }
            TamperAction::DropReference => host.unmount(&reference)?,
            TamperAction::Stale => host.make_stale(&path, tamper.errno.unwrap_or(Errno::ESTALE))?,
            TamperAction::Open => drop(self.open_files.insert(key, host.open(&path)?)),
            TamperAction::Close => {
                drop(self.open_files.remove(&key).ok_or_else(|| StepFailure::because(format!("{path} is not open")))?)
            }
        }
        Ok(())
    }
}

fn is_link(machine: &Machine, path: &str) -> bool {
    machine.host().lstat(path).is_ok_and(|stat| stat.kind == FileKind::Link)
}
