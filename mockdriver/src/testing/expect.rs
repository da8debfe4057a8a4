//! Assertions about the calls received.

use csilab_proto::{Code, Fields, Method};

use super::{PATIENCE, TestDriver};
use crate::RecordedCall;

/// Picks some of a driver's calls, and then asserts how many there are. Made by [`TestDriver::expect`].
#[must_use = "nothing is checked until `times`, `at_least` or `wait_for`"]
pub struct Expectation<'a> {
    driver: &'a TestDriver,
    method: Method,
    volume: Option<String>,
    answered: bool,
    code: Option<Code>,
    fields: Vec<Fields>,
    /// The conditions in words.
    conditions: String,
}

impl Expectation<'_> {
    pub(super) fn new(driver: &TestDriver, method: Method) -> Expectation<'_> {
        Expectation {
            driver,
            method,
            volume: None,
            answered: false,
            code: None,
            fields: Vec::new(),
            conditions: String::new(),
        }
    }

    /// Only calls about the volume of this ID or name.
    pub fn volume(self, volume: impl Into<String>) -> Self {
        let volume = volume.into();
        Expectation { conditions: format!("{} about {volume}", self.conditions), volume: Some(volume), ..self }
    }

    /// Only calls that were answered, in whatever way.
    pub fn answered(self) -> Self {
        Expectation { conditions: format!("{} answered", self.conditions), answered: true, ..self }
    }

    /// Only calls that were answered with this code.
    pub fn code(self, code: impl Into<Code>) -> Self {
        let code = code.into();
        Expectation { conditions: format!("{} answered {code}", self.conditions), code: Some(code), ..self }
    }

    /// Only requests that have these fields, as in a rule's [`matching`](crate::Fault::matching).
    #[track_caller]
    pub fn matching(mut self, fields: serde_json::Value) -> Self {
        match Fields::of_request(self.method, &fields) {
            Ok(checked) => self.fields.push(checked),
            Err(error) => panic!("bad expectation: {error}"),
        }
        Expectation { conditions: format!("{} with {fields}", self.conditions), ..self }
    }

    /// Asserts that there are exactly this many.
    #[track_caller]
    pub fn times(self, wanted: usize) {
        self.check("", wanted, usize::eq);
    }

    /// Asserts that there are this many or more.
    #[track_caller]
    pub fn at_least(self, wanted: usize) {
        self.check("at least ", wanted, usize::ge);
    }

    /// Waits until there are this many or more, for 30 seconds at most.
    pub async fn wait_for(self, wanted: usize) {
        let arrived = self.driver.server.changes().until(|| self.count() >= wanted);
        let _ = tokio::time::timeout(PATIENCE, arrived).await;
        self.at_least(wanted);
    }

    #[track_caller]
    fn check(&self, bound: &str, wanted: usize, holds: fn(&usize, &usize) -> bool) {
        let (found, Expectation { method, conditions, .. }) = (self.count(), self);
        if !holds(&found, &wanted) {
            let calls = if wanted == 1 { "call" } else { "calls" };
            self.driver.fail(&format!("expected {bound}{wanted} {calls} of {method}{conditions}, but found {found}"));
        }
    }

    fn count(&self) -> usize {
        let counts = |call: &&RecordedCall| {
            (call.code.is_some() || !self.answered)
                && self.code.is_none_or(|code| call.code == Some(code))
                && self.volume.as_ref().is_none_or(|volume| self.driver.server.is_about(call, volume))
                && self.fields.iter().all(|fields| fields.are_in(&call.request))
        };
        self.driver.server.calls_of(self.method).iter().filter(counts).count()
    }
}
