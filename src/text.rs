//! Text from users and drivers, made fit to show.

use itertools::Itertools;
use serde_json::Value;

/// Whether a terminal would act on it, XML forbids it, or it passes for a space.
pub(crate) fn is_unprintable(c: char) -> bool {
    let turns_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || turns_text || matches!(c, '\u{fffe}' | '\u{ffff}') || (c.is_whitespace() && c != ' ')
}

/// On one line, with an escape for each [unprintable](is_unprintable) character.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    text.chars().for_each(|c| if is_unprintable(c) { shown.extend(c.escape_default()) } else { shown.push(c) });
    shown
}

/// [Printable](printable), and without its middle if it is very long.
pub(crate) fn brief(text: &str) -> String {
    const END: usize = 400;
    if text.len() <= 3 * END {
        return printable(text);
    }
    let (head, tail) = (text.floor_char_boundary(END), text.ceil_char_boundary(text.len() - END));
    printable(&format!("{}…({} more bytes)…{}", &text[..head], tail - head, &text[tail..]))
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
    if is_word && !is_keyword && text.parse::<f64>().is_err() {
        return text.into();
    }
    // YAML cannot hold all that JSON leaves unescaped.
    let escaped = |c: char| if is_unprintable(c) { format!("\\u{:04x}", c as u32) } else { c.into() };
    Value::from(text).to_string().chars().map(escaped).collect()
}
