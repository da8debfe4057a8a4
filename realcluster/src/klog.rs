//! Reads from the logs what the API does not show: failed operations, and events before the rate limit.

use std::fs::File;
use std::io::Read;

use csilab_proto::Code;
use csilab_sim::trace::Phase;
use csilab_sim::{Behaviour, Sim};

/// The failures that come before a call, and so change nothing of what the kubelet believes.
const TRANSIENT: [&str; 11] = [
    "failed to get CSI client",
    "failed to create newCsiDriverClient",
    "failed to check volume lifecycle mode",
    "failed to fetch publishContext",
    "failed to get volume attachment",
    "failed to get service accoount token",
    "VOLUME_MOUNT_GROUP capability",
    "SecretRef ",
    "mounter.SetUpAt failed to save volume info data",
    "applyFSGroup failed",
    "uses the ReadWriteOncePod",
];

/// Follows a log file as it grows.
pub(crate) struct Tail {
    path: String,
    file: Option<File>,
    unfinished: Vec<u8>,
}

impl Tail {
    pub fn new(path: String) -> Tail {
        Tail { path, file: None, unfinished: Vec::new() }
    }

    /// The whole lines that have come since the last call.
    pub fn read(&mut self) -> String {
        self.file = self.file.take().or_else(|| File::open(&self.path).ok());
        self.file.as_mut().map(|file| file.read_to_end(&mut self.unfinished));
        let end = self.unfinished.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        String::from_utf8_lossy(self.unfinished.drain(..end).as_slice()).into_owned()
    }
}

/// The value of `key="…"` in a structured line.
pub(crate) fn field(line: &str, key: &str) -> Option<String> {
    let value = line.split_once(&format!(" {key}="))?.1;
    serde_json::Deserializer::from_str(value).into_iter().next()?.ok()
}

/// An operation on a volume that has failed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Failure {
    pub phase: String,
    /// The volume's unique name or, if reconstruction failed, the name of its directory.
    pub volume: String,
    pub uid: Option<String>,
    pub node: Option<String>,
    pub error: String,
    /// Whether it had begun. What fails sooner is tried ten times a second.
    pub had_started: bool,
}

impl Failure {
    pub fn of(line: &str) -> Option<Failure> {
        // MicroShift's builds begin each line with the name of the component, which they do not know when run alone.
        let line = line.trim_start_matches("??? ");
        if !line.starts_with(['E', 'I']) {
            return None;
        } else if line.contains(&format!("] \"{}", Phase::Reconstruct)) {
            let (phase, volume, error) =
                (Phase::Reconstruct.to_string(), field(line, "volumeSpecName")?, field(line, "err")?);
            return Some(Failure { phase, volume, uid: field(line, "podName"), node: None, error, had_started: true });
        }
        let (text, had_started) = match line.split_once("No retries permitted until") {
            _ if !line.starts_with('E') => return None,
            Some((_, rest)) => (rest.split_once("). Error: ")?.1.to_owned(), true),
            None if line.contains("] \"operationExecutor.") => (field(line, "err")?, false),
            None => return None,
        };
        let (phase, rest) = text.split_once(" for volume \"")?;
        let (about, error) = rest.split_once(" : ").unwrap_or((rest, ""));
        let quoted = |before: &str| Some(about.split_once(before)?.1.split_once('"')?.0.to_owned());
        let (volume, uid, node) = (quoted("(UniqueName: \"")?, quoted("(UID: \""), quoted(" node \""));
        Some(Failure { phase: phase.into(), volume, uid, node, error: error.into(), had_started })
    }

    /// Whether the kubelet concludes that nothing is left to undo.
    ///
    /// Before a stage or a publish it asks whether the driver stages, and most failures of that are final. Before a stage
    /// the log has only the bare error, so `query_failed` says whether the node's last such query did fail.
    pub fn is_final(&self, sim: &Sim, query_failed: impl FnOnce() -> bool) -> bool {
        let (own, code) = csilab_proto::RpcError::find_in(&self.error);
        let is_bare_stage = self.phase == Phase::MountDevice.to_string() && own.is_empty();
        let is_bare_query = is_bare_stage && (self.error.contains("transport: Error while dialing") || query_failed());
        let is_block = [Phase::SetUpDevice, Phase::MapPodDevice].iter().any(|phase| self.phase == phase.to_string());
        let is_of_read = ["SecretRef ", "failed to get volume attachment"].iter().any(|text| own.contains(text));
        let is_always_final = own.contains("STAGE_UNSTAGE_VOLUME capability")
            || (is_bare_query && !sim.behaves(Behaviour::UncertainCapabilityQuery))
            || (is_block && is_of_read && !sim.behaves(Behaviour::TransientBlockErrors));
        is_always_final || (!TRANSIENT.iter().any(|text| own.contains(text)) && code.is_none_or(Code::is_final))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn started(error: &str) -> String {
        format!(
            r#"E0101 10:00:00.000000 7 nestedpendingoperations.go:348] Operation for "{{volumeName:kubernetes.io/csi/d^vol-1 podName: nodeName:}}" failed. No retries permitted until 2026-01-01 10:00:00.5 +0000 UTC m=+5.1 (durationBeforeRetry 500ms). Error: MountVolume.MountDevice failed for volume "pvc-1" (UniqueName: "kubernetes.io/csi/d^vol-1") pod "web" (UID: "u-1") : {error}"#
        )
    }

    #[test]
    fn a_failed_operation_is_taken_apart() {
        let error = "rpc error: code = Internal desc = a : b for volume \"c\"";
        let (phase, volume) = (Phase::MountDevice.to_string(), "kubernetes.io/csi/d^vol-1".into());
        let wanted =
            Failure { phase, volume, uid: Some("u-1".into()), node: None, error: error.into(), had_started: true };
        assert_eq!(Failure::of(&started(error)), Some(wanted.clone()));
        assert_eq!(Failure::of(&format!("??? {}", started(error))), Some(wanted));
    }

    #[tokio::test]
    async fn a_drivers_words_do_not_change_the_class_of_its_error() {
        for (error, is_final) in [
            ("rpc error: code = Internal desc = failed to get CSI client", true),
            ("rpc error: code = Unavailable desc = rpc error: code = Internal desc = no", false),
            ("kubernetes.io/csi: attacher.MountDevice failed to create newCsiDriverClient: no such driver", false),
            ("kubernetes.io/csi: failed to save volume info data: no space left on device", true),
        ] {
            assert_eq!(Failure::of(&started(error)).unwrap().is_final(&Sim::new(0, []), || false), is_final, "{error}");
        }
    }

    #[tokio::test]
    async fn a_failed_query_for_capabilities_is_final_whatever_its_code() {
        let is_final = |error: &str, query_failed| {
            Failure::of(&started(error)).unwrap().is_final(&Sim::new(0, []), || query_failed)
        };
        let unavailable = "rpc error: code = Unavailable desc = no";
        assert!(is_final(unavailable, true) && !is_final(unavailable, false));
        assert!(is_final(&format!("failed to check for STAGE_UNSTAGE_VOLUME capability: {unavailable}"), false));
        assert!(is_final("rpc error: code = Unavailable desc = \"transport: Error while dialing: dial unix\"", false));
        let newer = Sim::with_behaviours(0, [], csilab_sim::Release::V1_36.behaviours());
        assert!(!Failure::of(&started(unavailable)).unwrap().is_final(&newer, || true));
    }

    #[test]
    fn a_structured_value_is_unquoted() {
        let line = r#"I0101 10:00:00.000000 7 event.go:389] "Event occurred" object="default/web" message="a \"b\" c""#;
        assert_eq!([field(line, "message"), field(line, "reason")], [Some("a \"b\" c".into()), None]);
        assert_eq!(Failure::of(line), None);
    }
}
