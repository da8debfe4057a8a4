//! JUnit XML, with a test case for each scenario.

use std::io;
use std::time::Duration;

use quick_junit::{NonSuccessKind, Property, TestCase, TestCaseStatus, TestSuite};

use super::Report;
use crate::judge::Verdict;

/// Each report comes with the real time that it took.
pub(crate) fn write_junit(reports: &[(Report, Duration)], out: &mut dyn io::Write) -> io::Result<()> {
    let mut suite = TestSuite::new("csilab");
    for (report, time) in reports {
        let (judgement, mut status) = (&report.judgement, TestCaseStatus::success());
        if !judgement.passed() {
            status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            status.set_message(report.summary()).set_description(report.details());
        }
        if matches!(judgement.verdict(), Verdict::Skip | Verdict::ExpectedFailure) {
            status = TestCaseStatus::skipped();
            let prefix = if judgement.skipped.is_some() { "" } else { "expected failure: " };
            status.set_message(format!("{prefix}{}", report.summary()));
        }
        let mut case = TestCase::new(judgement.scenario.name(), status);
        case.set_classname("csilab").set_time(*time);
        case.add_properties(judgement.known_flaws().iter().map(|flaw| ("known-flaw", flaw.name())));
        case.add_properties(
            judgement.unused.iter().map(|rule| Property::new("unused-rule", format!("step {}", rule.step))),
        );
        if judgement.passed() && (judgement.has_findings() || !report.unused_rules().is_empty()) {
            case.set_system_out(report.details());
        }
        suite.add_test_case(case);
    }
    suite.set_time(reports.iter().map(|(_, time)| *time).sum());
    quick_junit::Report::new("csilab").add_test_suite(suite).serialize(out).map_err(io::Error::other)
}
