//! Writes files as people do: one line for each step of a scenario, and for each volume of a pod.

use serde_json::Value;

use super::{ScenarioFile, without_nulls};
use crate::text::flow;

/// The file without the keys that it leaves out.
pub(crate) fn to_json(file: &ScenarioFile) -> Value {
    let mut file = file.clone();
    // Otherwise a volume with nothing to say would go with the nulls.
    file.volumes.values_mut().for_each(|volume| *volume = Some(volume.take().unwrap_or_default()));
    file.drivers.values_mut().for_each(|driver| _ = driver.get_or_insert_default());
    file.classes.values_mut().for_each(|class| _ = class.get_or_insert_default());
    file.snapshot_classes.values_mut().for_each(|class| _ = class.get_or_insert_default());
    without_nulls(serde_json::to_value(file).unwrap_or_default())
}

pub(crate) fn to_yaml(file: &ScenarioFile) -> String {
    let mut text = String::new();
    let Value::Object(keys) = to_json(file) else { return text };
    for (key, value) in keys {
        match value {
            Value::Object(map) if map.is_empty() => {}
            Value::Array(steps) if key == "steps" && !steps.is_empty() => {
                text += "steps:\n";
                text.extend(steps.iter().map(|step| format!("  - {}\n", flow(step, true))));
            }
            value => text += &format!("{key}: {}\n", flow(&value, false)),
        }
    }
    text
}

#[cfg(feature = "cli")]
impl super::DriverFile {
    /// Without the keys that say nothing.
    pub fn to_yaml(&self) -> String {
        let mut text = String::new();
        write_block(&without_defaults(serde_json::to_value(self).unwrap_or_default()), 0, &mut text);
        text
    }
}

/// The keys of these are the user's, and every value counts.
#[cfg(feature = "cli")]
const MAPS: [&str; 8] =
    ["env", "labels", "files", "attributes", "parameters", "snapshotParameters", "csiDriver", "inline"];

#[cfg(feature = "cli")]
fn without_defaults(value: Value) -> Value {
    let Value::Object(map) = value else {
        return if let Value::Array(items) = value { items.into_iter().map(without_defaults).collect() } else { value };
    };
    let inner = |(key, value): (String, Value)| {
        let value = if MAPS.contains(&&*key) { without_nulls(value) } else { without_defaults(value) };
        let is_empty = value.as_object().is_some_and(|it| it.is_empty()) || value.as_array().is_some_and(Vec::is_empty);
        (!(value.is_null() || value == false || is_empty)).then_some((key, value))
    };
    map.into_iter().filter_map(inner).collect()
}

#[cfg(feature = "cli")]
fn write_block(value: &Value, indent: usize, text: &mut String) {
    const WIDEST: usize = 100;
    for (key, value) in value.as_object().into_iter().flatten() {
        let (name, line) = (flow(&key.as_str().into(), false), flow(value, false));
        *text += &format!("{:indent$}{name}:", "");
        match value {
            Value::Object(_) if line.len() > WIDEST => (text.push('\n'), write_block(value, indent + 2, text)).1,
            Value::Array(items) if line.len() > WIDEST => {
                text.extend(items.iter().map(|item| format!("\n{:indent$}  - {}", "", flow(item, false))));
                text.push('\n');
            }
            _ => *text += &format!(" {line}\n"),
        }
    }
}
