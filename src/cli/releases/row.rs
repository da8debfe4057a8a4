//! One scenario on every release, and the behaviours that make its endings differ.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use crate::judge::Verdict;
use crate::play::Player;
use crate::{Behaviour, KnownFlaw, Release, Scenario, StartError};

#[derive(Clone, PartialEq)]
pub(super) struct Ending {
    /// `passed`, `failed` or `skipped`.
    pub result: &'static str,
    pub flaws: BTreeSet<KnownFlaw>,
}

/// A release that ends otherwise than the one before.
pub(super) struct Change {
    pub release: Release,
    /// Before and after.
    pub endings: [Ending; 2],
    pub causes: Vec<Behaviour>,
    /// Whether the causes are just all that is new in the release, since none makes a difference by itself.
    pub are_joint: bool,
}

pub(super) struct Row {
    pub name: String,
    /// One for each release.
    pub endings: Vec<Ending>,
    pub changes: Vec<Change>,
}

impl Ending {
    pub fn describe(&self, name: impl Fn(KnownFlaw) -> String) -> String {
        let flaws = self.flaws.iter().copied().map(name).join(",");
        match self.result {
            result if self.flaws.is_empty() => result.into(),
            "passed" => format!("flaw {flaws}"),
            result => format!("{result} (flaw {flaws})"),
        }
    }
}

impl Row {
    pub fn play(player: &Player, scenario: &Scenario, name: &str) -> Result<Row, StartError> {
        let play = |release, reversed| {
            let player = Player { kubernetes: Some(release), reversed, ..player.clone() };
            let mut run = player.play(scenario, None)?;
            // A release must not fail for having mended what the scenario expects to break.
            let mended = run.unmet();
            Arc::make_mut(&mut run.scenario.file).violates.retain(|invariant| !mended.contains(invariant));
            let result = match run.verdict() {
                Verdict::Skip => "skipped",
                _ if run.passed() => "passed",
                _ => "failed",
            };
            Ok::<_, StartError>(Ending { result, flaws: run.known_flaws() })
        };
        let endings: Vec<Ending> = Release::ALL.iter().map(|release| play(*release, None)).try_collect()?;
        let mut changes = Vec::new();
        for ((old, before), (new, after)) in
            Release::ALL.iter().zip(&endings).tuple_windows().filter(|(a, b)| a.1 != b.1)
        {
            let (brought, mut causes) = (Behaviour::ALL.iter().copied().filter(|it| it.since() == *new), Vec::new());
            // A cause is enough to change the old ending, or is needed for the new one.
            for behaviour in brought.clone() {
                if play(*old, Some(behaviour))? != *before || play(*new, Some(behaviour))? != *after {
                    causes.push(behaviour);
                }
            }
            let are_joint = causes.is_empty();
            causes.extend(brought.filter(|_| are_joint));
            changes.push(Change { release: *new, endings: [before.clone(), after.clone()], causes, are_joint });
        }
        Ok(Row { name: name.into(), endings, changes })
    }
}
