//! `csilab import`.

use std::path::PathBuf;

use super::{CliError, note, output};
use crate::import::{self, Draft, Import, ImportError, LoggedError, Plan, Selection};
use crate::judge::Judgement;
use crate::play::Player;
use crate::text::brief;
use crate::{Mounts, Release, Runner, Scenario};

/// Each step that the replay cannot follow costs another run.
const MOST_ABANDONED: usize = 24;
const MOST_ERRORS_SHOWN: usize = 40;
/// What the notes call the file that standard output is saved to.
const NAME: &str = "imported";

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Manifests, `kubectl get -o yaml` output, events, kubelet logs, or folders of them; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    paths: Vec<PathBuf>,
    /// Only this pod and its volumes, as NAME, NAMESPACE/NAME or UID; may be repeated
    #[arg(long = "pod", value_name = "POD")]
    pods: Vec<String>,
    /// Only this volume and its pods, by its PV, handle, claim or name in a pod; may be repeated
    #[arg(long = "volume", value_name = "VOLUME")]
    volumes: Vec<String>,
    /// The release that the scenario is for [default: the one that the log names, or 1.34]
    #[arg(long, value_name = "RELEASE")]
    kubernetes: Option<Release>,
}

pub(super) fn import(arguments: Arguments) -> Result<(), CliError> {
    let selection = Selection { pods: arguments.pods, volumes: arguments.volumes };
    let Import { mut plan, errors, notes } =
        import::import(&arguments.paths, &selection).map_err(|error| match error {
            ImportError::File(error) => error.into(),
            nothing => CliError::Usage(nothing.to_string()),
        })?;
    let (mut draft, judgement) = fit(&mut plan, arguments.kubernetes)?;
    draft.notes.extend(notes);
    if errors.is_some() && draft.file.kubernetes.is_none() {
        draft.notes.push(format!(
            "the input does not name its release, so {} plays it; --kubernetes sets another",
            Release::default()
        ));
    }
    draft.notes.iter().for_each(|line| note(format_args!("note: {}", brief(line))));
    let findings = errors.map(|errors| findings(&errors, &plan.abandoned, &judgement)).unwrap_or_default();
    output::print(&draft.to_yaml())?;
    let outcome = Runner::new().outcome(judgement).to_string();
    note(format_args!("played on the emulator: {outcome}"));
    findings.iter().for_each(|line| note(brief(line)));
    Ok(())
}

/// Plays the plan, and does without each step that fails, until it runs to its end.
fn fit(plan: &mut Plan, release: Option<Release>) -> Result<(Draft, Judgement), CliError> {
    let player = Player { mounts: Mounts::Memory, ..Player::default() };
    for round in 0.. {
        let mut draft = plan.draft()?;
        draft.file.kubernetes = release.or(draft.file.kubernetes);
        let judgement = player.play(&Scenario::from_yaml(NAME, &draft.to_yaml())?, None)?;
        match &judgement.failure {
            Some((step, _)) if round == MOST_ABANDONED => plan.abandon_waits_from(*step),
            Some((step, failure)) if round < 2 * MOST_ABANDONED && plan.abandon(*step, failure.found.parse().ok()) => {}
            _ => return Ok((draft, judgement)),
        }
    }
    unreachable!("the rounds are limited")
}

/// Which errors came back, what is unknown, and how to search for it.
fn findings(errors: &[LoggedError], abandoned: &[String], judgement: &Judgement) -> Vec<String> {
    let echoes = LoggedError::echoes(errors, &judgement.entries);
    let (back, lost): (Vec<_>, Vec<_>) = errors.iter().zip(echoes).partition(|(_, count)| *count > 0);
    let mut lines = vec![match errors.len() {
        0 => "the input has no errors of CSI volumes or drivers".into(),
        all => format!("{} of {all} error(s) came back", back.len()),
    }];
    for (label, errors) in [("came back", &back), ("did not come back", &lost)] {
        for (error, count) in errors.iter().take(MOST_ERRORS_SHOWN) {
            let volume = error.volume.as_ref().map(|name| format!("volume {name}, ")).unwrap_or_default();
            lines.push(format!(
                "  {label}: {}: {} ({volume}{} in the input, {count} in the replay)",
                error.place,
                error.words(),
                error.count
            ));
        }
        lines.extend(
            errors.len().checked_sub(MOST_ERRORS_SHOWN + 1).map(|more| format!("  and {} more that {label}", more + 1)),
        );
    }
    lines.extend(
        abandoned
            .iter()
            .take(MOST_ERRORS_SHOWN)
            .map(|step| format!("  not followed by the replay, and left out: {step}")),
    );
    let unknown = match () {
        () if !lost.is_empty() || !abandoned.is_empty() => {
            "the cause of what did not come back is unknown: the input does not show it"
        }
        () if errors.is_empty() => "what the input does not show is unknown",
        () => {
            "the rules replay these errors; their first cause is unknown, as is all else that the input does not show"
        }
    };
    lines.extend([
        format!("{unknown}. To search for it, save the scenario as {NAME}.yaml:"),
        format!(
            "  csilab explore {NAME}.yaml --sweep --known   # with a lost reply, a kill or a power cut at each call"
        ),
        format!("  csilab explore {NAME}.yaml --known           # under other schedules"),
    ]);
    lines
}
