//! One fault rule, as files write it.

use std::time::Duration;

use csilab_proto::{Code, FieldError, Fields, Method};
use csilab_sim::{Span, Times};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// What to do to matching calls: wait `delay`, wait at the gate `hold`, then end the call in one way at most.
///
/// ```
/// use csilab_mockdriver::{Fault, When};
/// use csilab_proto::Method;
///
/// // The first two gold volumes are made, but their replies are lost.
/// let rule = Fault::on(Method::CreateVolume)
///     .matching(serde_json::json!({"parameters": {"tier": "gold"}}))
///     .times(2)
///     .when(When::After)
///     .disconnect();
/// assert!(rule.check().is_ok());
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
#[must_use = "a rule does nothing until it is added"]
pub struct Fault {
    /// The method.
    pub call: Method,
    /// Only calls about this volume, by its ID or its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume: Option<String>,
    /// Only calls to this node or, for an attach or detach, about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// Only calls to this one of a scenario's drivers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<String>,
    /// Only requests that have these [fields](Fields::are_in). Files call it `match`.
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    pub matching: Option<Value>,
    /// The chance, from 0 to 1, that a call counts as matching. The seed decides which do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probability: Option<f64>,
    /// How many matching calls to let through first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip: Option<u32>,
    /// How many calls it applies to; one by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub times: Option<Times>,
    /// Before the driver's work, by default, during it or after it.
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
    /// Answer OK, with a response that has only these fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<Value>,
    /// Let the driver work, and [change](Fields::apply_to) these fields of its response.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rewrite: Option<Value>,
    /// Answer OK, with bytes that are no protobuf message.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub malformed: bool,
    /// Close the caller's connection without an answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub disconnect: bool,
    /// Kill the driver's process, with all its calls and connections.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub crash: bool,
}

/// When a [`Fault`] strikes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum When {
    /// Before the driver sees the call, so an error leaves no work done.
    #[default]
    Before,
    /// With the volume's lock held and the work still to do, so other calls on that volume get `Aborted`.
    During,
    /// After the driver has succeeded, so an error stands for a lost reply.
    After,
}

/// Why a [`Fault`] cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RuleError {
    /// It ends the call in two ways.
    #[error("a rule can have `{0}` or `{1}`, but not both")]
    TwoEndings(&'static str, &'static str),
    /// Its probability is out of range.
    #[error("`probability` must be from 0 to 1, not {0}")]
    Probability(f64),
    /// The fields under this key do not fit the method's message.
    #[error("in `{0}`, {1}")]
    Field(&'static str, FieldError),
    /// It has a `volume`, which this method's requests have not.
    #[error("a request of {0} names no volume")]
    NoVolume(Method),
    /// Its `error` is `OK`.
    #[error("`OK` is no error")]
    OkAsError,
    /// It has a `driver`, outside a scenario.
    #[error("`driver` chooses among a scenario's drivers, and here there is only one")]
    OneDriver,
}

impl RuleError {
    /// The key of the rule that is at fault, as files spell it.
    pub fn key(&self) -> &'static str {
        match self {
            RuleError::TwoEndings(_, key) | RuleError::Field(key, _) => key,
            RuleError::Probability(_) => "probability",
            RuleError::NoVolume(_) => "volume",
            RuleError::OkAsError => "error",
            RuleError::OneDriver => "driver",
        }
    }
}

/// How a rule ends a call.
pub(super) enum Ending {
    Error(tonic::Status),
    Reply(Fields),
    Rewrite(Fields),
    Malformed,
    Disconnect,
    Crash,
}

impl Fault {
    /// A rule for the next call of `method`, with no effect yet.
    pub fn on(method: Method) -> Fault {
        Fault {
            call: method,
            volume: None,
            node: None,
            driver: None,
            matching: None,
            probability: None,
            skip: None,
            times: None,
            when: None,
            delay: None,
            hold: None,
            error: None,
            message: None,
            reply: None,
            rewrite: None,
            malformed: false,
            disconnect: false,
            crash: false,
        }
    }

    /// A rule that makes the next `Probe` say that the driver is not ready.
    pub fn not_ready() -> Fault {
        Fault::on(Method::Probe).reply(json!({ "ready": false }))
    }

    /// Applies only to calls about the volume of this ID or name.
    pub fn volume(self, volume: impl Into<String>) -> Fault {
        Fault { volume: Some(volume.into()), ..self }
    }

    /// Applies only to calls to this node, or about it.
    pub fn node(self, node: impl Into<String>) -> Fault {
        Fault { node: Some(node.into()), ..self }
    }

    /// Applies only to calls to this one of a scenario's drivers.
    pub fn driver(self, driver: impl Into<String>) -> Fault {
        Fault { driver: Some(driver.into()), ..self }
    }

    /// Applies only to requests that have these fields.
    pub fn matching(self, fields: Value) -> Fault {
        Fault { matching: Some(fields), ..self }
    }

    /// Applies to each call with this chance.
    pub fn probability(self, probability: f64) -> Fault {
        Fault { probability: Some(probability), ..self }
    }

    /// Lets this many matching calls through first.
    pub fn skip(self, calls: u32) -> Fault {
        Fault { skip: Some(calls), ..self }
    }

    /// Applies to this many calls.
    pub fn times(self, calls: u32) -> Fault {
        Fault { times: Some(Times::Count(calls)), ..self }
    }

    /// Applies until it is removed.
    pub fn always(self) -> Fault {
        Fault { times: Some(Times::Always), ..self }
    }

    /// Strikes at this point of the call.
    pub fn when(self, when: When) -> Fault {
        Fault { when: Some(when), ..self }
    }

    /// Waits this long.
    pub fn delay(self, delay: Duration) -> Fault {
        Fault { delay: Some(Span(delay)), ..self }
    }

    /// Waits at this gate.
    pub fn hold(self, gate: impl Into<String>) -> Fault {
        Fault { hold: Some(gate.into()), ..self }
    }

    /// Answers with this code.
    pub fn error(self, code: impl Into<Code>) -> Fault {
        Fault { error: Some(code.into()), ..self }
    }

    /// Gives the error this text.
    pub fn message(self, message: impl Into<String>) -> Fault {
        Fault { message: Some(message.into()), ..self }
    }

    /// Answers OK with these fields.
    pub fn reply(self, fields: Value) -> Fault {
        Fault { reply: Some(fields), ..self }
    }

    /// Changes these fields of the driver's own response.
    pub fn rewrite(self, fields: Value) -> Fault {
        Fault { rewrite: Some(fields), ..self }
    }

    /// Answers with bytes that cannot be decoded.
    pub fn malformed(self) -> Fault {
        Fault { malformed: true, ..self }
    }

    /// Closes the caller's connection.
    pub fn disconnect(self) -> Fault {
        Fault { disconnect: true, ..self }
    }

    /// Kills the driver's process.
    pub fn crash(self) -> Fault {
        Fault { crash: true, ..self }
    }

    /// Finds what is wrong with the rule.
    pub fn check(&self) -> Result<(), RuleError> {
        self.check_in_scenario()?;
        if self.driver.is_some() { Err(RuleError::OneDriver) } else { Ok(()) }
    }

    /// The same where it may name a driver.
    #[doc(hidden)]
    pub fn check_in_scenario(&self) -> Result<(), RuleError> {
        self.pattern().and(self.ending())?;
        match self.probability {
            Some(probability) if !(0.0..=1.0).contains(&probability) => Err(RuleError::Probability(probability)),
            _ if self.volume.is_some() && !self.call.names_a_volume() => Err(RuleError::NoVolume(self.call)),
            _ if self.error == Some(Code::OK) => Err(RuleError::OkAsError),
            _ => Ok(()),
        }
    }

    pub(super) fn pattern(&self) -> Result<Option<Fields>, RuleError> {
        let fields = self.matching.as_ref().map(|fields| Fields::of_request(self.call, fields));
        fields.transpose().map_err(|error| RuleError::Field("match", error))
    }

    pub(super) fn ending(&self) -> Result<Option<Ending>, RuleError> {
        let response = |key, fields: &Option<Value>| {
            let fields = fields.as_ref().map(|fields| Fields::of_response(self.call, fields));
            fields.transpose().map_err(|error| RuleError::Field(key, error))
        };
        let status = |code: Code| tonic::Status::new(code.0, self.message.as_deref().unwrap_or("injected fault"));
        let endings = [
            ("error", self.error.map(status).map(Ending::Error)),
            ("reply", response("reply", &self.reply)?.map(Ending::Reply)),
            ("rewrite", response("rewrite", &self.rewrite)?.map(Ending::Rewrite)),
            ("malformed", self.malformed.then_some(Ending::Malformed)),
            ("disconnect", self.disconnect.then_some(Ending::Disconnect)),
            ("crash", self.crash.then_some(Ending::Crash)),
        ];
        let mut given = endings.into_iter().filter_map(|(key, ending)| Some((key, ending?)));
        match (given.next(), given.next()) {
            (Some((first, _)), Some((second, _))) => Err(RuleError::TwoEndings(first, second)),
            (only, _) => Ok(only.map(|(_, ending)| ending)),
        }
    }
}
