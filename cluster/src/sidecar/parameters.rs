//! The keys of a class's parameters that are meant for the sidecar, and the secret templates in them.

use super::{SyncError, refuse};
use crate::objects::Strings;

pub(super) const PREFIX: &str = "csi.storage.k8s.io/";

/// What `${key}` stands for in a secret's namespace and, together with those, in its name.
pub(super) struct Tokens {
    pub namespace: Strings,
    pub name: Strings,
}

/// The parameters for the driver. `known` lists the other prefixed keys beside those of the secrets for `uses`.
pub(super) fn strip(parameters: &Strings, uses: &[&str], known: &[&str]) -> Result<Strings, SyncError> {
    let is_known = |key: &str| {
        let usage = key.strip_suffix("-secret-name").or(key.strip_suffix("-secret-namespace"));
        known.contains(&key) || usage.is_some_and(|usage| uses.contains(&usage))
    };
    match parameters.keys().find(|key| key.strip_prefix(PREFIX).is_some_and(|key| !is_known(key))) {
        Some(key) => refuse(format!("found unknown parameter key {key:?} with reserved namespace {PREFIX}")),
        None => Ok(parameters.clone().into_iter().filter(|(key, _)| !key.starts_with(PREFIX)).collect()),
    }
}

/// The secret that the pair of keys `<stem>-name` and `<stem>-namespace` refers to.
pub(super) fn secret(parameters: &Strings, stem: &str, tokens: &Tokens) -> Result<Option<String>, SyncError> {
    let [name, namespace] = ["name", "namespace"].map(|part| parameters.get(&format!("{PREFIX}{stem}-{part}")));
    let (name, namespace) = match (name, namespace) {
        (None, None) => return Ok(None),
        (Some(name), Some(namespace)) => (name, namespace),
        _ => return refuse(format!("either name and namespace for {stem}s specified, Both must be specified")),
    };
    let namespace = resolve(namespace, "namespace", |key| tokens.namespace.get(key))?;
    let name = resolve(name, "secret", |key| tokens.name.get(key).or(tokens.namespace.get(key)))?;
    Ok(Some(crate::names::join(&namespace, &name)))
}

fn resolve<'a>(template: &str, kind: &str, value: impl Fn(&str) -> Option<&'a String>) -> Result<String, SyncError> {
    let (mut resolved, mut rest) = (String::new(), template);
    while let Some((before, (token, after))) = rest.split_once("${").and_then(|(a, b)| Some((a, b.split_once('}')?))) {
        let Some(value) = value(token) else {
            return refuse(format!("error resolving value {template:?}: invalid tokens: [{token:?}]"));
        };
        resolved.extend([before, value]);
        rest = after;
    }
    resolved += rest;
    let longest = if kind == "secret" { 253 } else { 63 };
    if resolved.len() > longest || !crate::names::is_valid(&resolved) || (kind != "secret" && resolved.contains('.')) {
        return refuse(format!("{template:?} resolved to {resolved:?} which is not a valid {kind} name"));
    }
    Ok(resolved)
}
