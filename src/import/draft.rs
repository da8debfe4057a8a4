//! A scenario with the comments that say where its parts came from, and its text.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::scenario::{ScenarioFile, Step, to_json};
use crate::text::{flow, printable};

const WIDTH: usize = 118;
/// The keys whose entries each get a line.
const TABLES: [&str; 7] =
    ["drivers", "secrets", "classes", "snapshotClasses", "attributesClasses", "volumes", "sidecarFlags"];

#[derive(Clone, Default)]
pub(crate) struct Draft {
    pub file: ScenarioFile,
    /// One for each step.
    pub step_comments: Vec<String>,
    /// By top-level key, and by the name below it or else nothing.
    pub comments: BTreeMap<(&'static str, String), String>,
    /// For standard error, and for the head of the file.
    pub notes: Vec<String>,
}

impl Draft {
    pub fn push(&mut self, step: Step, comment: impl Into<String>) {
        self.file.steps.push(step);
        self.step_comments.push(comment.into());
    }

    pub fn to_yaml(&self) -> String {
        let mut text: String = self.notes.iter().map(|note| comment(note, "")).collect();
        let comments =
            BTreeMap::from_iter(self.comments.iter().map(|((key, name), words)| (format!("{key} {name}"), words)));
        let comment_on = |key: &str, name: &str, indent| {
            comments.get(&format!("{key} {name}")).map(|words| comment(words, indent)).unwrap_or_default()
        };
        for (key, value) in to_json(&self.file).as_object().into_iter().flatten() {
            match value {
                Value::Object(entries) if entries.is_empty() => {}
                Value::Object(entries) if TABLES.contains(&key.as_str()) => {
                    text += &format!("{}{key}:\n", comment_on(key, "", ""));
                    for (name, entry) in entries {
                        text += &comment_on(key, name, "  ");
                        text += &format!("  {}: {}\n", flow(&name.as_str().into(), false), flow(entry, false));
                    }
                }
                Value::Array(steps) if key == "steps" && !steps.is_empty() => {
                    text += "steps:\n";
                    for (step, words) in steps.iter().zip(&self.step_comments) {
                        text += &format!("{}  - {}\n", comment(words, "  "), flow(step, true));
                    }
                }
                _ => text += &format!("{}{key}: {}\n", comment_on(key, "", ""), flow(value, false)),
            }
        }
        text
    }
}

fn comment(words: &str, indent: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in printable(words).split(' ').filter(|word| !word.is_empty()) {
        match lines.last_mut().filter(|line| line.len() + word.len() < WIDTH) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(format!("{indent}# {word}")),
        }
    }
    lines.iter().map(|line| format!("{line}\n")).collect()
}
