//! Writes a scenario as people do: one line for each step.

use serde_json::Value;

use super::{ScenarioFile, without_nulls};
use crate::text::flow;

/// The file without the keys that it leaves out.
pub(crate) fn to_json(file: &ScenarioFile) -> Value {
    let mut file = file.clone();
    // Otherwise a volume with nothing to say would go with the nulls.
    file.volumes.values_mut().for_each(|volume| *volume = Some(volume.take().unwrap_or_default()));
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
