//! Tells the user what was made of a driver's manifests, and what is wrong with them.

use std::time::Duration;

use itertools::Itertools;
use serde_json::{Value, json};

use super::CliError;
use crate::ExternalDriver;
use crate::judge::Verdict;
use crate::report::junit_case;
use crate::scenario::manifests::{Finding, Manifests};
use crate::scenario::{DriverFile, NetworkMode};
use crate::text::brief;

pub(super) fn without_a_program() -> DriverFile {
    DriverFile::of_command("PROGRAM")
}

pub(super) fn needs_a_program() -> CliError {
    let help = "csilab check --manifests deploy/ --driver-cmd ./bin/mydriver";
    CliError::Usage(format!(
        "csilab pulls no images, so it needs the driver's program: --driver-cmd or --driver\n  help: {help}"
    ))
}

fn unmodelled(file: &DriverFile) -> Option<String> {
    let flags = file.sidecar_flags.unmodelled().into_iter().map(|(sidecar, flag)| format!("the {sidecar}'s {flag}"));
    Some(flags.format(", ").to_string())
        .filter(|flags| !flags.is_empty())
        .map(|flags| format!("flags that are not modelled: {flags}"))
}

/// What was taken and what was ignored. It is empty if there is nothing to say.
pub(super) fn account(manifests: &Manifests, file: &DriverFile) -> String {
    let mut text = String::new();
    if !manifests.taken.is_empty() {
        text += "Taken from the manifests:\n";
        text.extend(manifests.taken.iter().map(|(label, line)| format!("  {label:12} {}\n", brief(line))));
    }
    let idle = file.sidecar_flags.without_bearing();
    let idle = idle
        .iter()
        .filter_map(|(_, flag)| flag.trim_start_matches('-').split(['=', ' ']).next())
        .sorted()
        .dedup()
        .join(", ");
    let idle = (!idle.is_empty() && !manifests.taken.is_empty())
        .then(|| format!("flags with no bearing on the driver: {idle}"));
    let ignored = manifests.ignored.iter().cloned().chain(unmodelled(file)).chain(idle).unique();
    let ignored: String = ignored.map(|line| format!("  {}\n", brief(&line))).collect();
    text.extend((!ignored.is_empty()).then(|| format!("Ignored:\n{ignored}")));
    if !manifests.taken.is_empty() && file.network.is_none_or(|mode| mode != NetworkMode::None) {
        text += "The driver can reach this machine's network and cloud credentials; `--network none` cuts it off.\n";
    }
    let mut secrets = csilab_sim::Secrets::default();
    let own = file.secret_data().map(|(key, value)| (key.as_str(), value.as_str()));
    own.chain(file.pod_secrets()).for_each(|(key, value)| secrets.add(key, value));
    if text.is_empty() { text } else { secrets.mask_report(&text, &[]) + "\n" }
}

/// The least that a command other than `check` must say.
pub(super) fn reminders(driver: &ExternalDriver) -> Vec<String> {
    let findings = driver.manifests.findings.iter().filter(|finding| !finding.is_warning);
    let findings = findings.filter_map(|finding| finding.error.to_string().lines().next().map(String::from));
    findings.chain(unmodelled(&driver.file)).map(|line| brief(&line)).collect()
}

/// A finding, with its verdict.
pub(super) struct Judged {
    finding: Finding,
    pub verdict: Verdict,
}

impl Judged {
    pub fn new(finding: &Finding, expected: &[String]) -> Judged {
        let verdict = match finding.is_warning {
            true => Verdict::Warn,
            false if expected.contains(&finding.kind.to_string()) => Verdict::ExpectedFailure,
            false => Verdict::Fail,
        };
        Judged { finding: finding.clone(), verdict }
    }

    fn details(&self) -> String {
        format!("  {}\n  harm: {}\n", self.finding.error, self.finding.harm)
    }

    pub fn text(&self) -> String {
        format!("{:<5} {}\n{}\n", self.verdict, self.finding.kind, self.details())
    }

    pub fn junit(&self) -> quick_junit::TestCase {
        let failure = (self.verdict == Verdict::Fail).then(|| (self.finding.error.parts().1.into(), self.details()));
        let mut case = junit_case(&self.finding.kind.to_string(), Duration::ZERO, failure);
        if self.verdict != Verdict::Fail {
            case.set_system_out(self.details());
        }
        case
    }

    pub fn json(&self) -> Value {
        let (Finding { kind, error, harm, .. }, verdict) = (&self.finding, self.verdict.to_string());
        let ((file, message, help), line) = (error.parts(), error.position().map(|(line, _)| line));
        json!({"name": kind.to_string(), "verdict": verdict, "file": file, "line": line, "message": message, "help": help, "harm": harm})
    }
}
