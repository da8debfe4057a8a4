//! What the user is told: what was left out, what is not played, and what was assumed.

use std::collections::BTreeMap;
use std::fmt::Display;

use itertools::Itertools;

/// In the order in which they are shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub(super) enum Remark {
    #[strum(to_string = "Unreadable")]
    Malformed,
    #[strum(to_string = "Cannot run")]
    Stuck,
    #[strum(to_string = "Not played")]
    Unplayed,
    Assumed,
    /// It is played, but not quite as it is written.
    Changed,
}

#[derive(Default)]
pub(super) struct Account {
    remarks: Vec<(Remark, String)>,
    /// By kind, what has no bearing on volumes.
    left_out: BTreeMap<String, usize>,
    /// By kind, what its owner makes anew.
    owned: BTreeMap<String, usize>,
}

impl Account {
    /// `source` is the place and the object.
    pub fn say(&mut self, remark: Remark, source: &str, text: impl Display) {
        self.remarks.push((remark, format!("{remark}: {source}: {text}")));
    }

    /// Names those of an object's fields that are set, and that no scenario can say.
    pub fn name_fields(&mut self, source: &str, fields: &[(&str, bool)]) {
        let set = fields.iter().filter(|(_, is_set)| *is_set).map(|(field, _)| format!("`{field}`")).join(", ");
        if !set.is_empty() {
            self.say(Remark::Unplayed, source, format!("its {set}"));
        }
    }

    pub fn leave_out(&mut self, kind: &str) {
        *self.left_out.entry(kind.into()).or_default() += 1;
    }

    pub fn leave_to_owner(&mut self, kind: &str) {
        *self.owned.entry(kind.into()).or_default() += 1;
    }

    pub fn notes(self) -> Vec<String> {
        let line = |words: &str, counts: &BTreeMap<String, usize>| {
            let counted = counts.iter().map(|(kind, count)| format!("{count} {kind}")).join(", ");
            (!counts.is_empty()).then(|| format!("{words}: {counted}"))
        };
        let counts = [
            line("Left out, with no bearing on volumes", &self.left_out),
            line("Made anew by their owners", &self.owned),
        ];
        let mut said = std::collections::BTreeSet::new();
        let remarks = self.remarks.into_iter().sorted_by_key(|(remark, _)| *remark).map(|(_, text)| text);
        counts.into_iter().flatten().chain(remarks.filter(|text| said.insert(text.clone()))).collect()
    }
}
