//! `csilab compare`, on traces in memory.

use serde_json::Value;

/// Empty if the traces agree.
pub fn differences(recording: &str, trace: &str) -> Vec<String> {
    let read = |text: &str| text.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>();
    let found = csilab::compare::differences([&read(recording), &read(trace)]).into_iter();
    found.map(|it| format!("{}\nrecorded: {}\n    here: {}", it.about, it.sides[0], it.sides[1])).collect()
}
