//! One fault rule, as files write it.

use std::time::Duration;

use csilab_proto::{Code, Method};
use csilab_sim::{Span, Times};
use serde::{Deserialize, Serialize};

/// What to do to matching calls: wait `delay`, wait at the gate `hold`, then answer `error`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
#[must_use = "a rule does nothing until it is added"]
pub struct Fault {
    /// The method.
    pub call: Method,
    /// Only calls about this volume, by its ID or its name in the scenario.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume: Option<String>,
    /// Only calls to this node or, for an attach or detach, about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// How many matching calls to let through first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip: Option<u32>,
    /// How many calls it applies to; one by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub times: Option<Times>,
    /// Before the driver's work, by default, or after it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<When>,
    /// How long to wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay: Option<Span>,
    /// The gate to wait at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<String>,
    /// The code to answer with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Code>,
    /// The error's text; `injected fault` by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// When a [`Fault`] strikes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum When {
    /// Before the driver sees the call, so an error leaves no work done.
    #[default]
    Before,
    /// After the driver has succeeded, so an error stands for a lost reply.
    After,
}

impl Fault {
    /// A rule for the next call of `method`, with no effect yet.
    pub fn on(method: Method) -> Fault {
        Fault {
            call: method,
            volume: None,
            node: None,
            skip: None,
            times: None,
            when: None,
            delay: None,
            hold: None,
            error: None,
            message: None,
        }
    }

    /// Answers with this code.
    pub fn error(self, code: impl Into<Code>) -> Fault {
        Fault { error: Some(code.into()), ..self }
    }

    /// Waits at this gate.
    pub fn hold(self, gate: impl Into<String>) -> Fault {
        Fault { hold: Some(gate.into()), ..self }
    }

    /// Waits this long.
    pub fn delay(self, delay: Duration) -> Fault {
        Fault { delay: Some(Span(delay)), ..self }
    }

    /// Strikes at this point of the call.
    pub fn when(self, when: When) -> Fault {
        Fault { when: Some(when), ..self }
    }
}
