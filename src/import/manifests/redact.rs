//! Keeps secrets out of the text that is copied into a scenario: parameters, attributes, options, flags and handles.

use std::collections::BTreeSet;

use base64::Engine;
use csilab_cluster::objects::Strings;
use serde_json::Value;

const MASK: &str = "***";
/// Keys under this are for Kubernetes, and hold only names.
pub(super) const RESERVED: &str = "csi.storage.k8s.io/";
#[rustfmt::skip]
const SENSITIVE_PARTS: [&str; 15] = [
    "password", "passwd", "passphrase", "secret", "token", "credential", "accesskey", "accountkey", "privatekey", "apikey",
    "authkey", "userkey", "adminkey", "encryptionkey", "connectionstring",
];
const SENSITIVE_KEYS: [&str; 6] = ["key", "keyring", "auth", "sas", "sig", "psk"];
/// A key that ends so says where a secret is.
const POINTERS: [&str; 7] = ["name", "namespace", "class", "file", "path", "ref", "type"];

#[derive(Default)]
pub(super) struct Redactor {
    finder: csilab_sim::Secrets,
    values: BTreeSet<String>,
}

impl Redactor {
    /// Learns the values of a Secret, which may be malformed.
    pub fn learn(&mut self, secret: &Value) {
        let applied = secret["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"].as_str();
        let applied: Value = applied.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        for field in [&secret["data"], &secret["stringData"], &applied["data"], &applied["stringData"]] {
            for (key, value) in field.as_object().into_iter().flatten() {
                let written = value.as_str().map_or_else(|| value.to_string(), String::from);
                let decoded = base64::engine::general_purpose::STANDARD.decode(written.replace(['\r', '\n'], ""));
                for text in decoded.ok().and_then(|bytes| String::from_utf8(bytes).ok()).into_iter().chain([written]) {
                    self.finder.add(key, text.trim());
                    self.values.insert(text.trim().into());
                }
            }
        }
    }

    pub fn map(&self, map: &Strings) -> Strings {
        let value = |key: &str, value: &String| match () {
            () if key.starts_with(RESERVED) => value.clone(),
            () if is_sensitive(key) && !is_trivial(value) => MASK.into(),
            () => self.text(value),
        };
        map.iter().map(|(key, text)| (key.clone(), value(key, text))).collect()
    }

    pub fn list(&self, texts: &Option<Vec<String>>) -> Option<Vec<String>> {
        Some(texts.iter().flatten().map(|text| self.text(text)).collect::<Vec<_>>()).filter(|texts| !texts.is_empty())
    }

    pub fn text(&self, text: &str) -> String {
        if self.values.contains(text) && text.len() >= 4 && !is_trivial(text) {
            return MASK.into();
        }
        without_assignments(&without_logins(&self.finder.mask_report(text, &[])))
    }
}

fn is_trivial(value: &str) -> bool {
    matches!(value, "" | "true" | "false")
}

pub(super) fn is_sensitive(key: &str) -> bool {
    let key = key.rsplit('/').next().unwrap_or_default().to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let is_named = SENSITIVE_PARTS.iter().any(|part| key.contains(part))
        || SENSITIVE_KEYS.contains(&&*key)
        || ["pass", "pass2", "pwd"].iter().any(|end| key.ends_with(end));
    is_named && !POINTERS.iter().any(|end| key.ends_with(end))
}

/// Masks the password in each `scheme://user:password@host`.
fn without_logins(text: &str) -> String {
    let mask = |address: &str| {
        let end = address.find(char::is_whitespace).unwrap_or(address.len());
        let at = address[..end].rfind('@')?;
        Some(format!("{}:{MASK}{}", address[..at].split_once(':')?.0, &address[at..]))
    };
    let mut parts = text.split("://");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, address| text + "://" + &mask(address).unwrap_or(address.into()))
}

/// Masks the value in each `password=…`, `"token": …` or `--secret …`.
fn without_assignments(mut rest: &str) -> String {
    let is_key = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let mut text = String::new();
    while let Some(start) = rest.find(is_key) {
        let end = rest[start..].find(|c| !is_key(c)).map_or(rest.len(), |length| start + length);
        let (key, after) = (&rest[start..end], &rest[end..]);
        let assigned = after.trim_start_matches(['"', '\'', ' ']).strip_prefix(['=', ':']);
        let value = assigned.or(after.strip_prefix(' ').filter(|_| key.starts_with("--"))).map(str::trim_start);
        let Some(value) = value.filter(|_| is_sensitive(key)) else {
            text += &rest[..end];
            rest = after;
            continue;
        };
        // A password may hold a comma, so it ends only where another assignment begins.
        let begins_another = |next: &str| {
            let (word, after) = next.split_at(next.find(|c| !is_key(c)).unwrap_or(next.len()));
            !word.is_empty() && after.starts_with('=') && !matches!(after, "=" | "==")
        };
        let mut ends = value.match_indices([',', ';', '&', '\n']);
        let end = ends.find(|(at, mark)| *mark == "\n" || begins_another(&value[at + 1..]));
        let (secret, after) = value.split_at(end.map_or(value.len(), |(at, _)| at));
        text.extend([&rest[..rest.len() - value.len()], if is_trivial(secret) { secret } else { MASK }]);
        rest = after;
    }
    text + rest
}
