//! The facts in Kubernetes' events, of the API groups `v1` and `events.k8s.io`.

use std::rc::Rc;

use csilab_proto::Method;
use serde_json::Value;

use super::Document;
use super::fact::{At, Fact, Kind, PodNames, Source, VolumeNames, qualified};
use super::failure::{Cause, Failure, WAIT};
use super::time::{self, SECOND, Time};

/// An event may count thousands of repeats.
const MOST_REPEATS: i64 = 200;
/// For the node that holds a volume, which a `Multi-Attach` event does not name.
pub(super) const OTHER_NODE: &str = "other-node";

/// `OPERATION for volume "NAME" : ERROR`, unless the volume is plainly not of a CSI driver.
pub(super) fn failed_operation(message: &str) -> Option<(VolumeNames, Failure)> {
    let (operation, rest) = message.split_once(" for volume \"")?;
    let (name, error) = rest.split_once('"')?;
    let failure = Failure::new(operation, error.trim_start_matches([' ', ':']).trim_end());
    let is_csi = !matches!(failure.cause, Cause::Unknown | Cause::SystemCall(..))
        || error.contains("csi")
        || name.starts_with("pvc-");
    let volume = VolumeNames { spec: Some(name.into()), is_block: failure.is_block(), ..VolumeNames::default() };
    (is_csi && !operation.contains("succeeded")).then_some((volume, failure))
}

/// The volumes that a pod's timed-out wait lists as neither mounted nor attached, though their claims could be read.
pub(super) fn unattached(error: &str) -> Vec<VolumeNames> {
    let list = |key: &str| {
        let names = error.split_once(&format!("{key} volumes=[")).and_then(|(_, rest)| rest.split(']').next());
        Vec::from_iter(names.unwrap_or_default().split_whitespace().take(100))
    };
    let (unmounted, unread) = (list("unmounted"), list("failed to process"));
    let names = list("unattached").into_iter().filter(|name| unmounted.contains(name) && !unread.contains(name));
    names.map(|name| VolumeNames { outer: Some(name.into()), ..VolumeNames::default() }).collect()
}

struct Event<'a> {
    json: &'a Value,
    object: &'a Value,
    message: &'a str,
    at: At,
}

/// The first of these paths that has a value.
fn first<'a>(json: &'a Value, paths: &[&str]) -> &'a Value {
    paths
        .iter()
        .filter_map(|path| json.pointer(path))
        .find(|value| !value.is_null() && *value != "")
        .unwrap_or(&Value::Null)
}

fn time_of(json: &Value, paths: &[&str]) -> Option<Time> {
    Some(time::dated(first(json, paths).as_str()?)?.0)
}

pub(super) fn facts(document: &Document) -> Vec<Fact> {
    let (json, (file, line)) = (&document.value, document.origin.rsplit_once(':').unwrap_or_default());
    let starts =
        ["/firstTimestamp", "/deprecatedFirstTimestamp", "/eventTime", "/lastTimestamp", "/metadata/creationTimestamp"];
    let at = At { time: time_of(json, &starts).unwrap_or(0), file: file.into(), line: line.parse().unwrap_or(1) };
    let message = first(json, &["/message", "/note"]).as_str().unwrap_or_default();
    let message = message.trim_start_matches("(combined from similar events): ");
    let event = Event { json, object: first(json, &["/involvedObject", "/regarding"]), message, at };
    event.facts(json["reason"].as_str().unwrap_or_default()).unwrap_or_default()
}

impl Event<'_> {
    fn facts(&self, reason: &str) -> Option<Vec<Fact>> {
        let word_after =
            |before: &str| Some(self.message.split_once(before)?.1.split([' ', ',']).next()?.trim_matches('"'));
        let of_pv = |name: &str| VolumeNames { spec: Some(name.into()), ..VolumeNames::default() };
        let once = |volume, kind| vec![Fact { volume, ..self.fact(kind) }];
        Some(match (self.object["kind"].as_str()?, reason) {
            ("Node", "Starting") if self.message.starts_with("Starting kubelet") => {
                self.each(self.fact(Kind::KubeletStarted(None)))
            }
            ("Node", "Rebooted") => vec![self.fact(Kind::Rebooted)],
            ("Pod", "Scheduled") => vec![Fact { node: word_after(" to ").map(Rc::from), ..self.fact(Kind::PodAdded) }],
            ("Pod", "Pulling" | "Pulled" | "Created" | "Started") => vec![self.fact(Kind::PodRunning)],
            ("Pod", "Killing") if self.message.starts_with("Stopping container") => vec![self.last(Kind::PodDeleted)],
            ("Pod", "TaintManagerEviction") if self.message.starts_with("Marking for deletion") => {
                vec![self.fact(Kind::PodDeleted)]
            }
            ("Pod", "SuccessfulAttachVolume") => once(of_pv(word_after("for volume ")?), Kind::Attached),
            ("Pod", "FileSystemResizeSuccessful") => {
                once(of_pv(word_after("for volume ")?), Kind::Succeeded(Method::NodeExpandVolume))
            }
            ("Pod", "SuccessfulMountVolume") if self.message.contains("volumeMapPath") => once(
                VolumeNames { is_block: true, ..of_pv(word_after("for volume ")?) },
                Kind::Succeeded(Method::NodePublishVolume),
            ),
            ("Pod", "FailedMount") if self.message.starts_with(WAIT) => {
                let error = self.message.split_once(": ")?.1;
                let volumes =
                    unattached(error).into_iter().map(|volume| Fact { volume, ..self.fact(Kind::AwaitsAttach) });
                volumes.chain(self.each(self.fact(Kind::PodFailed(Box::new(Failure::new(WAIT, error)))))).collect()
            }
            ("Pod", "FailedMount" | "FailedMapVolume" | "FailedAttachVolume" | "VolumeResizeFailed") => {
                let (volume, failure) = failed_operation(self.message)?;
                let holder =
                    (failure.cause == Cause::AttachedElsewhere).then(|| self.holder(&volume, word_after("by pod(s) ")));
                holder
                    .into_iter()
                    .chain(self.each(Fact { volume, ..self.fact(Kind::Failed(Box::new(failure))) }))
                    .collect()
            }
            ("PersistentVolumeClaim", "ProvisioningSucceeded") => {
                once(self.claim(), Kind::Succeeded(Method::CreateVolume))
            }
            ("PersistentVolumeClaim", "ProvisioningFailed" | "VolumeResizeFailed") => {
                let method =
                    if reason == "ProvisioningFailed" { Method::CreateVolume } else { Method::ControllerExpandVolume };
                let failure = Failure { method: Some(method), ..Failure::new(reason, self.message) };
                self.each(Fact { volume: self.claim(), ..self.fact(Kind::Failed(Box::new(failure))) })
            }
            ("PersistentVolumeClaim", "FileSystemResizeRequired" | "VolumeResizeSuccessful") => {
                once(self.claim(), Kind::Succeeded(Method::ControllerExpandVolume))
            }
            (_, "SuccessfulDelete") => {
                let name = word_after("Deleted pod: ").or_else(|| word_after("elete Pod "))?;
                let pod = PodNames { namespace: self.text("namespace"), name: Some(name.into()), uid: None };
                self.each(Fact { pod, ..self.fact(Kind::PodDeleted) })
            }
            _ => return None,
        })
    }

    fn text(&self, key: &str) -> Option<String> {
        self.object[key].as_str().filter(|text| !text.is_empty()).map(String::from)
    }

    fn fact(&self, kind: Kind) -> Fact {
        let is_kubelets = first(
            self.json,
            &["/source/component", "/deprecatedSource/component", "/reportingComponent", "/reportingController"],
        ) == "kubelet";
        let host = first(self.json, &["/source/host", "/deprecatedSource/host", "/reportingInstance"])
            .as_str()
            .filter(|_| is_kubelets);
        let (node, pod) = match self.object["kind"].as_str() {
            Some("Node") => (self.text("name"), PodNames::default()),
            Some("Pod") => (
                host.map(String::from),
                PodNames { namespace: self.text("namespace"), name: self.text("name"), uid: self.text("uid") },
            ),
            _ => Default::default(),
        };
        Fact {
            after_repeats: None,
            at: self.at.clone(),
            source: Source::Event,
            node: node.map(Rc::from),
            process: None,
            pod,
            volume: VolumeNames::default(),
            kind,
        }
    }

    fn last_time(&self) -> Time {
        let ends = ["/series/lastObservedTime", "/lastTimestamp", "/deprecatedLastTimestamp"];
        time_of(self.json, &ends).unwrap_or(0).max(self.at.time)
    }

    fn last(&self, kind: Kind) -> Fact {
        Fact { at: self.at.moved_to(self.last_time()), ..self.fact(kind) }
    }

    /// One for each time that it happened. Only the first and the last have a known time.
    fn each(&self, fact: Fact) -> Vec<Fact> {
        let count = first(self.json, &["/series/count", "/count", "/deprecatedCount"])
            .as_i64()
            .unwrap_or(1)
            .clamp(1, MOST_REPEATS);
        let period = ((self.last_time() - self.at.time) / (count - 1).max(1)).max(1);
        (0..count).map(|index| Fact { at: self.at.moved_to(self.at.time + index * period), ..fact.clone() }).collect()
    }

    /// The provisioner names a PV after its claim's UID.
    fn claim(&self) -> VolumeNames {
        let named = self.message.split_once("provisioned volume ").and_then(|(_, rest)| rest.split(' ').next());
        let spec = named.map(String::from).or(self.text("uid").map(|uid| format!("pvc-{uid}")));
        let claim = self.text("name").map(|name| qualified(&self.text("namespace").unwrap_or_default(), &name));
        VolumeNames { claim, spec, ..VolumeNames::default() }
    }

    /// That some pod has the volume on another node.
    fn holder(&self, volume: &VolumeNames, name: Option<&str>) -> Fact {
        let pod = PodNames { namespace: self.text("namespace"), name: name.map(String::from), uid: None };
        let at = self.at.moved_to(self.at.time - SECOND);
        Fact { at, node: Some(OTHER_NODE.into()), pod, volume: volume.clone(), ..self.fact(Kind::Found) }
    }
}
