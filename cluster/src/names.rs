//! The names that Kubernetes derives from others.

use sha2::{Digest, Sha256};

/// Every pod and claim is in this namespace.
pub const NAMESPACE: &str = "default";

/// The lower-case hex SHA-256 of the parts, joined with no separator.
pub fn sha256_hex(parts: &[&str]) -> String {
    let digest = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part)).finalize();
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    let mut hex = String::with_capacity(2 * digest.len());
    digest.iter().for_each(|byte| hex.extend([digit(byte >> 4), digit(byte & 15)]));
    hex
}

/// The name of a VolumeAttachment.
pub fn attachment(handle: &str, driver: &str, node: &str) -> String {
    format!("csi-{}", sha256_hex(&[handle, driver, node]))
}

/// The volume ID of a pod's inline volume.
pub fn inline_handle(pod_uid: &str, volume: &str) -> String {
    format!("csi-{}", sha256_hex(&[pod_uid, volume]))
}

/// How a Node's status names a CSI volume.
pub fn unique_volume(driver: &str, handle: &str) -> String {
    format!("kubernetes.io/csi/{driver}^{handle}")
}

/// The namespace and the bare name of an object that is stored under this name.
pub fn split(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or((NAMESPACE, name))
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
