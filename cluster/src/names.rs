//! The names that Kubernetes derives from others.

use sha2::{Digest, Sha256};

/// The namespace of an object whose name gives none.
pub const NAMESPACE: &str = "default";

/// The lower-case hex SHA-256 of the parts, joined with no separator.
pub fn sha256_hex(parts: &[&str]) -> String {
    let digest = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part)).finalize();
    let digits =
        <[u8; 32]>::from(digest).map(|byte| [byte >> 4, byte & 15].map(|it| b"0123456789abcdef"[usize::from(it)]));
    str::from_utf8(digits.as_flattened()).unwrap_or_default().into()
}

/// The name of a VolumeAttachment.
pub fn attachment(handle: &str, driver: &str, node: &str) -> String {
    ["csi-", &sha256_hex(&[handle, driver, node])].concat()
}

/// The volume ID of a pod's inline volume.
pub fn inline_handle(pod_uid: &str, volume: &str) -> String {
    format!("csi-{}", sha256_hex(&[pod_uid, volume]))
}

/// How a Node's status names a CSI volume.
pub fn unique_volume(driver: &str, handle: &str) -> String {
    ["kubernetes.io/csi/", driver, "^", handle].concat()
}

/// The namespace and the bare name of an object that is stored under this name.
pub fn split(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or((NAMESPACE, name))
}

/// The name under which an object of that namespace is stored.
pub fn join(namespace: &str, name: &str) -> String {
    if namespace == NAMESPACE { name.into() } else { format!("{namespace}/{name}") }
}

/// The same for an object in the namespace of `neighbour`.
pub fn beside(neighbour: &str, name: &str) -> String {
    join(split(neighbour).0, name)
}

/// `namespace/name`, even in the default namespace, as Kubernetes' messages have it.
pub fn qualified(name: &str) -> String {
    let (namespace, name) = split(name);
    format!("{namespace}/{name}")
}

/// The claim of a pod's generic ephemeral volume.
pub fn ephemeral_claim(pod: &str, volume: &str) -> String {
    format!("{pod}-{volume}")
}

/// The claim that a StatefulSet makes from a template, for its pod with this number.
pub fn stateful_claim(set: &str, template: &str, number: u32) -> String {
    beside(set, &format!("{template}-{}-{number}", split(set).1))
}

/// The workload's name and the number, if this is a name that a workload could give its pod.
pub fn numbered(pod: &str) -> Option<(&str, u32)> {
    let (workload, digits) = pod.rsplit_once('-')?;
    digits.parse().ok().filter(|number: &u32| number.to_string() == digits).map(|number| (workload, number))
}

/// Whether a name is made of DNS labels, as Kubernetes wants of most objects. Its length is not checked.
pub fn is_valid(name: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.split('.').all(|label| {
        label.starts_with(alphanumeric)
            && label.ends_with(alphanumeric)
            && label.chars().all(|c| alphanumeric(c) || c == '-')
    })
}
