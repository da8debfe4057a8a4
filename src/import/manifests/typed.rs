//! Turns a document into one of k8s-openapi's types. No error quotes a value that could be a secret.

use csilab_cluster::Quantity;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The keys of these are the user's own, and their values are text.
const TEXT_MAPS: [&str; 6] = ["labels", "annotations", "parameters", "volumeAttributes", "nodeSelector", "matchLabels"];
/// Text that people write without quotes, so that YAML takes it for a number.
const TEXTS: [&str; 8] =
    ["name", "namespace", "value", "values", "mountOptions", "subPath", "volumeHandle", "claimName"];
/// A mistake in these would not touch a volume, so it must not stop the import.
#[rustfmt::skip]
const UNREAD: [&str; 13] = [
    "apiVersion", "managedFields", "creationTimestamp", "args", "command", "image", "ports", "lifecycle", "livenessProbe",
    "readinessProbe", "startupProbe", "imagePullSecrets", "defaultMode",
];
/// k8s-openapi has these as plain text.
const WORDS: [(&str, &[&str]); 13] = [
    ("accessModes", &["ReadWriteOnce", "ReadWriteOncePod", "ReadOnlyMany", "ReadWriteMany"]),
    ("volumeMode", &["Filesystem", "Block"]),
    ("reclaimPolicy", &["Delete", "Retain"]),
    ("persistentVolumeReclaimPolicy", &["Delete", "Retain", "Recycle"]),
    ("deletionPolicy", &["Delete", "Retain"]),
    ("whenDeleted", &["Delete", "Retain"]),
    ("whenScaled", &["Delete", "Retain"]),
    ("volumeBindingMode", &["Immediate", "WaitForFirstConsumer"]),
    ("fsGroupPolicy", &["ReadWriteOnceWithFSType", "File", "None"]),
    ("fsGroupChangePolicy", &["Always", "OnRootMismatch"]),
    ("volumeLifecycleModes", &["Persistent", "Ephemeral"]),
    ("restartPolicy", &["Always", "OnFailure", "Never"]),
    ("podManagementPolicy", &["OrderedReady", "Parallel"]),
];

#[derive(Debug, thiserror::Error)]
#[error("`{field}` must be {wanted}")]
pub(super) struct Malformed {
    pub field: String,
    pub wanted: String,
}

/// Whatever its API version: the fields that bear on volumes are the same in all.
pub(super) fn parse<T: DeserializeOwned>(document: &Value) -> Result<T, Malformed> {
    let mut document = document.clone();
    if let Some(status) = document.get_mut("status") {
        *status = serde_json::json!({"phase": status["phase"].as_str()});
    }
    tidy(&mut document, "", "")?;
    serde_path_to_error::deserialize(document).map_err(|error| {
        // What comes before is the value.
        let wanted = error.inner().to_string().rsplit_once(", expected ").map(|(_, wanted)| plain(wanted).to_owned());
        Malformed { field: error.path().to_string(), wanted: wanted.unwrap_or("as the API defines it".into()) }
    })
}

fn plain(wanted: &str) -> &str {
    match wanted {
        "a sequence" => "a list",
        "a string" => "text",
        "a boolean" => "`true` or `false`",
        "i32" | "i64" => "a whole number",
        "Quantity" | "IntOrString" => "a number or text",
        _ if wanted == "a map" || wanted.starts_with("struct") || wanted.starts_with(char::is_uppercase) => "a mapping",
        _ => wanted,
    }
}

/// `value` stands at `path`, under `key` or in a list under it.
fn tidy(value: &mut Value, key: &str, path: &str) -> Result<(), Malformed> {
    let malformed = |wanted: String| Err(Malformed { field: path.into(), wanted });
    match value {
        Value::Object(map) if TEXT_MAPS.contains(&key) => map.values_mut().for_each(quote),
        Value::Object(map) => {
            // A chart leaves nulls where it has nothing to say.
            map.retain(|key, value| !value.is_null() && !UNREAD.contains(&key.as_str()));
            for (key, value) in map {
                tidy(value, key, format!("{path}.{key}").trim_start_matches('.'))?;
            }
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            for (index, item) in items.iter_mut().enumerate() {
                tidy(item, key, &format!("{path}[{index}]"))?;
            }
        }
        _ if TEXTS.contains(&key) => quote(value),
        _ if key == "storage" => {
            quote(value);
            if value.as_str().and_then(size).is_none() {
                return malformed("a size above zero, such as 2Gi".into());
            }
        }
        Value::String(word) if !word.is_empty() => match WORDS.iter().find(|(field, _)| *field == key) {
            Some((_, words)) if !words.contains(&word.as_str()) => {
                return malformed(format!("one of {}", words.join(", ")));
            }
            _ => {}
        },
        _ => {}
    }
    Ok(())
}

fn quote(value: &mut Value) {
    match value {
        Value::Number(_) | Value::Bool(_) => *value = value.to_string().into(),
        Value::Null => *value = "".into(),
        _ => {}
    }
}

/// The API server also writes `1e9`, and thousandths of a byte for a size such as `1.1Gi`.
pub(super) fn size(text: &str) -> Option<Quantity> {
    let (number, divisor) = text.strip_suffix('m').map_or((text, 1.0), |number| (number, 1000.0));
    let scientific = || number.parse::<f64>().ok().map(|number| Quantity((number / divisor).ceil() as u64));
    text.parse().ok().or_else(scientific).filter(|size: &Quantity| (1..1 << 63).contains(&size.0))
}

/// One of the [`WORDS`], as a scenario has it.
pub(super) fn word<T: DeserializeOwned>(text: Option<&String>) -> Option<T> {
    serde_json::from_value(text?.as_str().into()).ok()
}

/// Text that is not empty. To Kubernetes the two are mostly the same.
pub(super) fn given(text: &Option<String>) -> Option<&String> {
    text.as_ref().filter(|text| !text.is_empty())
}
