//! JUnit XML, with a test case for each scenario.

use std::io;
use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::text::{details, summary};
use crate::Outcome;
use crate::outcome::Verdict;

/// Each outcome comes with the real time that it took.
pub(crate) fn write_junit(outcomes: &[(Outcome, Duration)], out: &mut dyn io::Write) -> io::Result<()> {
    let mut suite = TestSuite::new("csilab");
    for (outcome, time) in outcomes {
        let mut status = TestCaseStatus::success();
        if !outcome.passed() {
            status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            status.set_message(summary(outcome)).set_description(details(outcome));
        }
        if matches!(outcome.verdict(), Verdict::Skip | Verdict::ExpectedFailure) {
            status = TestCaseStatus::skipped();
            let prefix = if outcome.skipped.is_some() { "" } else { "expected failure: " };
            status.set_message(format!("{prefix}{}", summary(outcome)));
        }
        let mut case = TestCase::new(outcome.scenario.name(), status);
        case.set_classname("csilab").set_time(*time);
        if outcome.passed()
            && outcome.skipped.is_none()
            && (outcome.failure.is_some() || !outcome.violations().is_empty())
        {
            case.set_system_out(details(outcome));
        }
        suite.add_test_case(case);
    }
    suite.set_time(outcomes.iter().map(|(_, time)| *time).sum());
    Report::new("csilab").add_test_suite(suite).serialize(out).map_err(io::Error::other)
}
