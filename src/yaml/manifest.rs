//! Files of Kubernetes manifests, which hold many documents.

use super::{Dialect, FileError, Source};

impl Source {
    /// Each document that is not empty.
    pub fn manifests(&self) -> Vec<Source> {
        let new = |lines_before| Source { dialect: Dialect::Manifest, lines_before, ..Source::new(&self.origin, "") };
        let mut documents = vec![new(0)];
        // To YAML a carriage return by itself ends a line too.
        let text = self.text.replace("\r\n", "\n").replace('\r', "\n");
        for (number, line) in text.split_inclusive('\n').enumerate() {
            // YAML allows this at the start of a line only as a document's marker.
            let is_marker =
                line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace));
            documents.extend(is_marker.then(|| new(number)));
            // Files that were joined keep their byte-order marks.
            documents.last_mut().into_iter().for_each(|document| document.text += line.trim_start_matches('\u{feff}'));
        }
        documents.retain(|document| !document.is_blank());
        documents
    }

    /// The error for a chart's template, if that is what it is.
    pub fn unrendered(&self) -> Option<FileError> {
        let is_action = |line: &str| line.contains("{{") && !line.trim_start().starts_with('#');
        let (index, _) = self.text.lines().enumerate().find(|(_, line)| is_action(line))?;
        let cure = "render it first: helm template CHART | csilab check --manifests - …";
        Some(self.error_on(index + 1, 1, "this is a template, not a manifest".into(), Some(cure.into())))
    }

    pub(super) fn may_hold_a_secret(&self) -> bool {
        self.text.lines().any(|line| line.contains("stringData") || (line.contains("kind") && line.contains("Secret")))
    }
}
