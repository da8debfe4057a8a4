//! The steps about a volume's own filesystem, `skipUnless` and `crashFilesystem`, and the waits that it can defeat.

use csilab_cluster::objects::Pod;
use csilab_proto::{Code, Method};
use csilab_sim::host::{Filesystem, is_within};
use csilab_sim::time;
use csilab_sim::trace::{Entry, Record};

use super::conditions::DEFAULT_WAIT;
use super::{Backend, Session};
use crate::judge::{Checker, NodeView, StepFailure};
use crate::scenario::{Check, Condition, MountedVolume, Requirement, State};

impl<B: Backend> Session<B> {
    /// The top mount in a pod's directory for a volume, or in its staging directory, below which a driver may mount.
    fn filesystem_of(&self, place: [&Option<String>; 3]) -> Result<(&NodeView, Option<Filesystem>), StepFailure> {
        let (node, directory, _) = self.lookout().locate(place, "")?;
        Ok((node, node.filesystems().into_iter().rfind(|it| is_within(&it.point, &directory))))
    }

    pub(super) async fn skip_unless(&mut self, step: &Requirement) -> Result<(), StepFailure> {
        let (volume, wanted) = (&step.volume, alternatives(&step.filesystem));
        if let Some(pod) = &step.pod
            && let Some(refusal) = self.refusal_of(pod, volume).await?
        {
            // What it does with a type that it never promised says nothing about it.
            self.judge.iter().for_each(|judge| judge.with(Checker::dismiss));
            self.cut_short = Some(format!("it needs {wanted}, and {refusal}"));
            return Ok(());
        }
        let (_, found) = self.filesystem_of([&Some(volume.clone()), &step.pod, &step.node])?;
        let fits =
            |it: &Filesystem| step.filesystem.iter().any(|kind| *kind == it.kind || kind == "fuse" && it.is_fuse());
        let mount = if step.pod.is_some() { "volume" } else { "staging mount" };
        self.cut_short = match found {
            Some(found) if fits(&found) => None,
            Some(found) => Some(format!(
                "it needs {wanted}, and the driver's {mount} is {}",
                found.kind.split('.').next().unwrap_or_default()
            )),
            None => Some(format!("it needs {wanted}, and the driver mounts nothing there")),
        };
        Ok(())
    }

    /// Waits until the pod runs, or else says why it will not get its volume.
    async fn refusal_of(&self, pod: &str, volume: &str) -> Result<Option<String>, StepFailure> {
        let (pod, sim) = (self.lookout().pod(pod)?, &self.sim);
        let runs = || self.view.runs(&pod);
        let refusal = |entry: &Entry| match &entry.record {
            Record::Reply(it) if it.code != Code::OK && it.code.is_final() && !it.injected => {
                use Method::*;
                let sets_up = matches!(
                    it.call.method,
                    CreateVolume | ControllerPublishVolume | NodeStageVolume | NodePublishVolume
                );
                let first_line = it.message.lines().next().unwrap_or_default();
                (sets_up && sim.admits(Some(volume), it.call.volume.as_deref()))
                    .then(|| format!("{} answers {}: {}", it.call.method, it.code, sim.trace().mask(first_line)))
            }
            _ => None,
        };
        let (mut refusals, mut seen) = (Vec::new(), 0);
        // One error may be a mishap.
        let mut is_decided = || {
            refusals.extend(sim.trace().entries(seen).iter().inspect(|_| seen += 1).filter_map(|it| refusal(it)));
            runs() || refusals.len() > 1
        };
        if time::timeout(DEFAULT_WAIT.0, self.changes.until(&mut is_decided)).await.is_err() {
            self.first().driver.holds_in_overtime(DEFAULT_WAIT.0, &self.changes, is_decided).await;
        }
        Ok((!runs()).then(|| refusals.pop().unwrap_or(format!("pod {} does not start", pod.meta.name))))
    }

    pub(super) fn crash_filesystem(&mut self, step: &MountedVolume) -> Result<(), StepFailure> {
        let (node, found) = self.filesystem_of([&Some(step.volume.clone()), &step.pod, &step.node])?;
        let found =
            found.ok_or_else(|| StepFailure::because(format!("volume {} is not mounted there", step.volume)))?;
        let host = &self.first().on(Some(node.name())).server.host;
        // It may stand in for the storage system, or serve every volume.
        let is_shared = |it: &Filesystem| it.device == found.device && !is_within(&it.point, node.layout.root());
        let obstacle = if node.filesystems().iter().any(is_shared) {
            Some("its filesystem is mounted outside the kubelet's directories too".into())
        } else {
            match host.crash_filesystem(&found.point) {
                Ok(true) => None,
                Ok(false) => Some("it needs FUSE, or ext4 or XFS on a loop device whose file is in the sandbox".into()),
                Err(error) => Some(format!("this machine cannot crash {}: {}", found.kind, error.errno)),
            }
        };
        self.judge.iter().for_each(|judge| judge.with(|checker| checker.note_dead_mounts(node.name())));
        let is_hidden = || !host.outwait_fuse_caches();
        self.cut_short =
            obstacle.or_else(|| is_hidden().then(|| "the kernel's cache hides that the mount is dead".into()));
        Ok(())
    }

    /// Ends, with the reason to skip the rest, when no driver could be asked to make `condition` come true.
    pub(super) async fn obstacle_to(&self, condition: &Condition) -> &'static str {
        let Some(judge) = self.judge.as_ref().filter(|_| !self.first().driver.is_scripted()) else {
            return std::future::pending().await;
        };
        let is_stranded = || match condition.check() {
            Ok(Check::Pod(name, State::Running | State::Ready)) => {
                self.view.get::<Pod>(name).is_ok_and(|pod| judge.with(|it| it.is_stranded(&pod)))
            }
            _ => false,
        };
        let cannot_grow = || judge.with(|it| it.cannot_grow());
        self.changes.until(|| cannot_grow() || is_stranded()).await;
        match cannot_grow() {
            true => "growing a mounted ext4 filesystem needs CAP_SYS_RESOURCE, which csilab lacks here",
            false => "the driver's FUSE staging mount has died, and Kubernetes does not stage it again",
        }
    }
}

fn alternatives(kinds: &[String]) -> String {
    match kinds.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} or {last}", rest.join(", ")),
        _ => kinds.concat(),
    }
}
