//! JUnit XML, with a test case for each scenario.

use std::io;
use std::time::Duration;

use quick_junit::{NonSuccessKind, Property, TestCase, TestCaseStatus, TestSuite};

use super::Report;
use crate::judge::Verdict;
use crate::text::printable;

/// `failure` is a line that says what failed, and all the details. Both must be printable.
pub(crate) fn junit_case(name: &str, time: Duration, failure: Option<(String, String)>) -> TestCase {
    let status = failure.map_or_else(TestCaseStatus::success, |(message, details)| {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_message(message).set_description(details);
        status
    });
    let mut case = TestCase::new(printable(name), status);
    case.set_classname("csilab").set_time(time);
    case
}

impl Report {
    /// `time` is the real time that it took.
    pub fn junit(&self, time: Duration) -> TestCase {
        let run = &self.judgement;
        let mut case = junit_case(&self.name, time, (!run.passed()).then(|| (self.message(), self.details())));
        if matches!(run.verdict(), Verdict::Skip | Verdict::ExpectedFailure) {
            let prefix = if run.skipped.is_some() { "" } else { "expected failure: " };
            case.status = TestCaseStatus::skipped();
            case.status.set_message(format!("{prefix}{}", self.summary()));
        }
        case.add_property(("kubernetes".to_owned(), run.terms.release_name()));
        case.add_properties(run.known_flaws().iter().map(|flaw| ("known-flaw", flaw.name())));
        case.add_properties(run.unused.iter().map(|rule| Property::new("unused-rule", format!("step {}", rule.step))));
        if run.passed() && (run.has_findings() || !self.unused_rules().is_empty()) {
            case.set_system_out(self.details());
        }
        case
    }
}

pub(crate) fn write_junit(cases: impl Iterator<Item = TestCase>, out: &mut dyn io::Write) -> io::Result<()> {
    let mut suite = TestSuite::new("csilab");
    suite.add_test_cases(cases);
    suite.set_time(suite.test_cases.iter().filter_map(|case| case.time).sum());
    quick_junit::Report::new("csilab").add_test_suite(suite).serialize(out).map_err(io::Error::other)
}
