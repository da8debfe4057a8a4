//! Rules that never fired. A scenario with one has not tested what it set out to.

use std::fmt;
use std::sync::Arc;

use csilab_proto::Method::{self, *};
use csilab_sim::trace::{Entry, Record};
use csilab_sim::{RuleCount, Times};

use crate::scenario::{ScenarioFile, Step};

/// A rule of any kind that never had its effect. It prints as the reason.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnusedRule {
    /// The step that armed it, counted from 1.
    pub step: usize,
    /// That step's key, such as `hostFault`.
    pub key: &'static str,
    reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reason {
    NoTimes,
    Skipped(u64),
    DriverFailedFirst,
    NoStaging,
    NoAttaching,
    NoSuchCall(Method),
    CallCameEarlier(Method),
    CallCameLater(Method),
    CallsPassedBy(Method, usize),
    NoMatch,
}

impl UnusedRule {
    /// Nothing if the rule of the step at `index` has fired, or the scenario says that it need not.
    pub(crate) fn of(
        file: &ScenarioFile,
        index: usize,
        rule: &Step,
        count: &RuleCount,
        trace: &[Arc<Entry>],
    ) -> Option<UnusedRule> {
        let reason = match rule {
            _ if count.fired() > 0 || file.unused.contains(&(index + 1)) => return None,
            _ if count.taken() > 0 => Reason::DriverFailedFirst,
            _ if count.skipped() > 0 => Reason::Skipped(count.skipped()),
            _ if rule.times() == Some(Times::Count(0)) => Reason::NoTimes,
            Step::Fault(fault) => why_no_call(file, index, fault.call, trace),
            _ => Reason::NoMatch,
        };
        Some(UnusedRule { step: index + 1, key: rule.key(), reason })
    }
}

fn why_no_call(file: &ScenarioFile, index: usize, method: Method, trace: &[Arc<Entry>]) -> Reason {
    // Before the rule, while it was armed, and after it was cleared.
    let (mut calls, mut period) = ([0; 3], 0);
    for entry in trace {
        match &entry.record {
            Record::Step { index: number, .. } if *number == index + 1 => period = 1,
            Record::Step { step, .. } if period == 1 && *step == Step::ClearFaults(()).key() => period = 2,
            Record::Settle => period = 2,
            Record::Call(call) if call.method == method => calls[period] += 1,
            _ => {}
        }
    }
    let (stage, attach_required) = file.driver.as_ref().map_or((None, None), |it| (it.stage, it.attach_required));
    match (calls, method) {
        ([_, count @ (1..), _], _) => Reason::CallsPassedBy(method, count),
        ([_, _, (1..)], _) => Reason::CallCameLater(method),
        ([(1..), ..], _) => Reason::CallCameEarlier(method),
        (_, NodeStageVolume | NodeUnstageVolume) if stage == Some(false) => Reason::NoStaging,
        (_, ControllerPublishVolume | ControllerUnpublishVolume) if attach_required == Some(false) => {
            Reason::NoAttaching
        }
        _ => Reason::NoSuchCall(method),
    }
}

impl fmt::Display for UnusedRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.reason {
            Reason::NoTimes => write!(f, "its `times` is 0"),
            Reason::Skipped(count) => write!(f, "only {count} match(es) came, and its `skip` let them through"),
            Reason::DriverFailedFirst => write!(f, "it acts after the driver's work, and the driver failed by itself"),
            Reason::NoStaging => write!(f, "the driver does not stage"),
            Reason::NoAttaching => write!(f, "the driver needs no attach"),
            Reason::NoSuchCall(method) => write!(f, "no {method} was called"),
            Reason::CallCameEarlier(method) => write!(f, "{method} was called only before this step"),
            Reason::CallCameLater(method) => {
                write!(f, "{method} was called only after the faults were cleared; wait for the call")
            }
            Reason::CallsPassedBy(method, count) => {
                write!(f, "{count} {method} call(s) came, but its filters refused them or an earlier rule took them")
            }
            Reason::NoMatch => {
                write!(f, "nothing matched it before the faults were cleared, or an earlier rule took every match")
            }
        }
    }
}
