//! Acts on a node behind the kubelet's back.

use std::collections::BTreeMap;

use csilab_sim::host::{BASE, Errno, FileKind, Host, IfExists, OpenFile, is_within, parent};

use super::lookout::{Lookout, join};
use super::{Backend, Session};
use crate::judge::{NodeView, StepFailure};
use crate::scenario::{Local, Tamper, TamperAction};

/// The files that `tamper` holds open, by node and path.
pub(super) type OpenFiles = BTreeMap<String, OpenFile>;

/// A node, a path there, and the ID of the volume that it belongs to.
type Spot<'a> = (&'a NodeView, String, String);

impl<'a> Lookout<'a> {
    /// `path` in a pod's directory for a volume, in the volume's staging directory, or in the kubelet's root.
    pub fn locate(self, [volume, pod, node]: [&Option<String>; 3], path: &str) -> Result<Spot<'a>, StepFailure> {
        self.locate_in([volume, pod, node], false, path)
    }

    /// The same or, with `sub_paths`, in the directory of the pod's subPath binds of that volume.
    fn locate_in(
        self,
        [volume, pod, node]: [&Option<String>; 3],
        sub_paths: bool,
        path: &str,
    ) -> Result<Spot<'a>, StepFailure> {
        let pod = pod.as_ref().map(|name| self.pod(name)).transpose()?;
        let node = &**self.node(pod.as_ref().map(|pod| &*pod.node).or(node.as_deref()));
        let (uid, volume) = (pod.as_ref().map(|pod| pod.meta.uid.as_str()), volume.as_deref());
        let unknown = |name| StepFailure::because(format!("volume {name} is not bound, or is inline and needs `pod`"));
        let volume =
            volume.map(|name| self.view.catalog.volume_of(uid, name).ok_or_else(|| unknown(name))).transpose()?;
        let layout = &node.layout;
        let base = match (&volume, uid) {
            (None, _) => layout.root().into(),
            (Some(volume), Some(uid)) if sub_paths => format!("{}/{}", layout.pod_subpaths(uid), volume.spec_name),
            (Some(volume), Some(uid)) => volume.pod_entry(layout, uid),
            (Some(volume), None) => match volume.spec.local {
                Some(Local::Device) => layout.local_device_mount(&volume.spec_name),
                Some(Local::Directory) => volume.backing.clone().unwrap_or_default(),
                None if volume.spec.is_block() => layout.csi_block(&volume.spec_name),
                None => self.view.catalog.staging(layout, volume),
            },
        };
        let path = join(&base, path);
        // A driver can leave a link that points anywhere.
        let ancestors = std::iter::successors(Some(parent(&path)), |path| Some(parent(path)));
        ancestors.take_while(|path| is_within(path, &base)).try_for_each(|path| refuse_link(node, path))?;
        Ok((node, path, volume.map(|volume| volume.id.clone()).unwrap_or_default()))
    }
}

impl<B: Backend> Session<B> {
    pub fn tamper(&mut self, tamper: &Tamper) -> Result<(), StepFailure> {
        let Some((action, path)) = tamper.actions().next() else { return Ok(()) };
        let place = [&Some(tamper.volume.clone()), &tamper.pod, &tamper.node];
        let (node, path, volume) = &self.lookout().locate_in(place, tamper.sub_paths == Some(true), &path)?;
        if action != TamperAction::Remove {
            refuse_link(node, path)?;
        }
        let host = self.backend.hosts().node(node.name()).expect("it has a view");
        let reference = format!("{BASE}/{}/references/{}", host.name(), tamper.volume);
        if action == TamperAction::AddReference && host.stat(&reference).if_exists()?.is_none() {
            host.mkdir_all(parent(&reference))?;
            let is_directory = host.stat(path)?.kind == FileKind::Directory;
            if is_directory { host.mkdir(&reference) } else { host.write(&reference, b"") }?;
        }
        let (judge, changed) =
            (self.judge.clone(), if action == TamperAction::AddReference { &reference } else { path });
        judge.iter().for_each(|judge| judge.with(|checker| checker.note_tampering(action, node, volume, changed)));
        let done = self.act(action, tamper, &host, [path, &reference]);
        judge.iter().for_each(|judge| judge.with(|checker| checker.end_tampering(volume)));
        done
    }

    /// Ends what settling does not leave in place.
    pub fn stop_tampering(&mut self) {
        self.open_files.clear();
        self.backend.hosts().resume_all();
    }

    fn act(
        &mut self,
        action: TamperAction,
        tamper: &Tamper,
        host: &Host,
        [path, reference]: [&str; 2],
    ) -> Result<(), StepFailure> {
        let key = format!("{}:{path}", host.name());
        match action {
            TamperAction::Write => {
                host.mkdir_all(parent(path))?;
                host.write(path, tamper.content.as_deref().unwrap_or_default().as_bytes())?;
            }
            TamperAction::Mkdir => host.mkdir_all(path)?,
            TamperAction::Remove => host.remove(path)?,
            TamperAction::Unmount => host.unmount(path)?,
            TamperAction::AddReference => host.bind(path, reference, false)?,
            TamperAction::DropReference => host.unmount(reference)?,
            TamperAction::Stale => host.make_stale(path, tamper.errno.unwrap_or(Errno::ESTALE))?,
            TamperAction::Hang => host.hang(path)?,
            TamperAction::Resume => host.resume(path)?,
            TamperAction::Open => drop(self.open_files.insert(key, host.open(path)?)),
            TamperAction::Close => {
                drop(self.open_files.remove(&key).ok_or_else(|| StepFailure::because(format!("{path} is not open")))?)
            }
        }
        Ok(())
    }
}

fn refuse_link(node: &NodeView, path: &str) -> Result<(), StepFailure> {
    let is_link = node.lstat(path).is_ok_and(|stat| stat.kind == FileKind::Link);
    if is_link {
        Err(StepFailure::because(format!("{path} is a link, and a scenario's paths follow none")))
    } else {
        Ok(())
    }
}
