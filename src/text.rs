//! Text from users and drivers, made fit to show.

use itertools::Itertools;
use serde_json::Value;

/// On one line, with nothing that a terminal would act on.
pub(crate) fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

/// JSON in YAML's flow style, as scenario files write steps.
pub(crate) fn flow(value: &Value, outermost: bool) -> String {
    match value {
        Value::Object(map) => {
            let entries = map.iter().map(|(key, value)| format!("{}: {}", scalar(key), flow(value, false))).join(", ");
            if outermost { entries } else { format!("{{{entries}}}") }
        }
        Value::Array(items) => format!("[{}]", items.iter().map(|item| flow(item, false)).join(", ")),
        Value::String(text) => scalar(text),
        other => other.to_string(),
    }
}

fn scalar(text: &str) -> String {
    let is_word = text.ends_with(|c: char| c.is_ascii_alphanumeric())
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || " ._/-".contains(c));
    let is_keyword =
        ["true", "false", "null", "yes", "no", "on", "off", "y", "n"].contains(&text.to_lowercase().as_str());
    if is_word && !is_keyword && text.parse::<f64>().is_err() { text.into() } else { Value::from(text).to_string() }
}
