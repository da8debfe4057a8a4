//! Names as a scenario wants them: `namespace/name`, valid, and each used once.

use csilab_cluster::names::{NAMESPACE, is_valid, join, sha256_hex};
pub(super) use csilab_cluster::names::{beside, ephemeral_claim, numbered, split, stateful_claim};

pub(super) const LONGEST: usize = 63;

/// A manifest may leave the namespace out.
pub(super) fn within(namespace: &str, name: &str) -> String {
    join(if namespace.is_empty() { NAMESPACE } else { namespace }, name)
}

pub(super) fn bare(name: &str) -> &str {
    split(name).1
}

/// A name with its namespace, changed no more than it takes to be valid.
pub(super) fn fitted(name: &str) -> String {
    let (namespace, name) = split(name);
    join(&label(namespace, LONGEST), &subdomain(name))
}

/// The same for a name that has no namespace.
pub(super) fn subdomain(name: &str) -> String {
    if is_valid(name) && name.len() <= LONGEST { name.into() } else { label(name, LONGEST) }
}

/// Without dots. Examples have placeholders for names, and Kubernetes allows longer ones than a scenario does.
pub(super) fn label(name: &str, longest: usize) -> String {
    let plain = name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    match plain.trim_matches('-') {
        "" => "unnamed".into(),
        // The end tells names apart that begin alike.
        long if long.len() > longest => format!("{}-{}", &long[..longest - 7], &sha256_hex(&[name])[..6]),
        plain => plain.into(),
    }
}

/// `wanted`, or the like of it that is free. A plain number at its end could be taken for a workload's pod.
pub(super) fn fresh(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let others = (2..).map(|number| fitted(&format!("{wanted}-alt{number}")));
    [fitted(wanted)].into_iter().chain(others).find(|name| !is_taken(name)).expect("the numbers do not run out")
}

pub(super) fn is_driver_name(name: &str) -> bool {
    name.len() <= LONGEST && is_valid(&name.to_lowercase())
}
