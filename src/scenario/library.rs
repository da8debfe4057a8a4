//! The scenarios that are built into the binary.

use super::Scenario;
use crate::yaml::Source;

pub(crate) struct Builtin {
    /// Its folder under `scenarios/`.
    pub theme: &'static str,
    pub name: &'static str,
    pub text: &'static str,
}

/// By theme, and then by name.
pub(crate) const ALL: &[Builtin] = include!(concat!(env!("OUT_DIR"), "/library.rs"));

/// By `name` or `theme/name`.
pub(crate) fn find(name: &str) -> Option<&'static Builtin> {
    ALL.iter().find(|builtin| builtin.name == name || name.split_once('/') == Some((builtin.theme, builtin.name)))
}

impl Builtin {
    pub fn scenario(&self) -> Scenario {
        let source = Source::new(format!("scenarios/{}/{}.yaml", self.theme, self.name), self.text);
        let scenario =
            Scenario::parse(self.name, source).unwrap_or_else(|error| panic!("a test loads every built-in: {error}"));
        Scenario { argument: Some(self.name.into()), ..scenario }
    }
}
