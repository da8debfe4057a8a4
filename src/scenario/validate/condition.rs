//! Checks conditions.

use super::step::method_fits;
use super::{Checked, Mistake, Names, member, relative_path, require};
use crate::scenario::{Check, Condition, without_nulls};
use crate::yaml::Place;

/// Every reason that the emulator gives for an event on a pod. A condition on any other could never be met.
const POD_REASONS: &str = "AlreadyMountedVolume BackOff Created Failed FailedAttachVolume FailedMapVolume FailedMount
    FailedBinding FailedScheduling NodeShutdown Scheduled TaintManagerEviction
    FailedToMakePodDataDirectories FileSystemResizeFailed FileSystemResizeSuccessful Killing Pulled SandboxChanged
    Started SuccessfulAttachVolume SuccessfulMountVolume VolumeAttachmentLimitExceeded VolumeResizeFailed";
const CLAIM_REASONS: &str = "FileSystemResizeFailed FileSystemResizeRequired FileSystemResizeSuccessful Provisioning
    ProvisioningFailed ProvisioningSucceeded Resizing VolumeFailedDelete VolumeModify VolumeModifyFailed
    VolumeModifySuccessful VolumeResizeFailed VolumeResizeSuccessful";
const SNAPSHOT_REASONS: &str = "CreatingSnapshot SnapshotContentCheckandUpdateFailed SnapshotContentCreationFailed
    SnapshotCreated SnapshotCreationFailed SnapshotDeleteError SnapshotDeletePending SnapshotReady";

impl Names<'_> {
    pub(super) fn condition(&self, condition: &Condition, time_key: Option<&str>, at: &Place) -> Checked {
        let check = condition.check().map_err(|message| Mistake { place: at.clone(), message, help: None })?;
        let (given, keys) = (without_nulls(serde_json::to_value(condition).unwrap_or_default()), check.keys());
        for key in given.as_object().into_iter().flat_map(|map| map.keys()).filter(|key| Some(key.as_str()) != time_key)
        {
            let message = match key.as_str() {
                "warning" => continue,
                "within" => "`within` goes with `await`".into(),
                "for" => "`for` goes with `never`".into(),
                _ => format!("`{key}` does not go with `{}`", keys[0]),
            };
            require(keys.contains(&key.as_str()), &at.join(key), message)?;
        }
        let has_one_count = condition.at_least.is_none() || condition.exactly.is_none();
        require(has_one_count, &at.join("exactly"), "give `atLeast` or `exactly`, not both")?;
        self.pod(condition.pod.as_ref(), &at.join("pod"))?;
        self.claim(condition.claim.as_ref(), &at.join("claim"))?;
        let is_the_pods = |volume: &&String| condition.pod.iter().any(|pod| self.pod_volume(pod, volume, at).is_ok());
        self.filters(condition.volume.as_ref().filter(|volume| !is_the_pods(volume)), condition.node.as_ref(), at)?;
        condition.pod.iter().try_for_each(|pod| self.container(pod, condition.container.as_ref(), at))?;
        condition.attachment.iter().try_for_each(|claim| self.csi_claim(claim, &at.join("attachment")))?;
        self.claim(condition.persistent_volume.as_ref(), &at.join("persistentVolume"))?;
        member("workload", condition.workload.as_ref(), &self.templates.workloads().collect(), &at.join("workload"))?;
        self.driver(condition.driver.as_ref(), &at.join("driver"))?;
        member("snapshot", condition.snapshot.as_ref(), &self.snapshots, &at.join("snapshot"))?;
        self.attributes_class(condition.attributes_class.as_ref(), at)?;
        member("gate", condition.held.as_ref(), &self.gates, &at.join("held"))?;
        member("node", condition.registered.as_ref(), &self.nodes, &at.join("registered"))?;
        match (check, &condition.volume) {
            (Check::Call(method), volume) => method_fits(method, volume.as_ref(), at),
            (Check::Event(_), _) => {
                let reasons = match condition {
                    Condition { pod: Some(_), .. } => POD_REASONS,
                    Condition { claim: Some(_), .. } => CLAIM_REASONS,
                    Condition { snapshot: Some(_), .. } => SNAPSHOT_REASONS,
                    _ => &[POD_REASONS, CLAIM_REASONS, SNAPSHOT_REASONS].join(" "),
                };
                member(
                    "event reason",
                    condition.event.as_ref(),
                    &reasons.split_whitespace().collect(),
                    &at.join("event"),
                )
            }
            (Check::File(path, pod, _), Some(volume)) => {
                self.pod_file(pod, volume, at).and(relative_path(path, &at.join("file")))
            }
            (Check::Path(path, _), _) => relative_path(path, &at.join("path")),
            _ => Ok(()),
        }
    }
}
