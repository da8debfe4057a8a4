//! The control API: HTTP and JSON. Every answer is a JSON document, and a failure is `{"error": "…"}`.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post, put};
use axum::{Json, Router};
use csilab_proto::{Code, Method};
use csilab_sim::Span;
use http::{StatusCode, header};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Server;
use crate::{Fault, MockDriver, RecordedCall, RuleError};

const DEFAULT_WAIT: Span = Span(Duration::from_secs(30));
const PATHS: &str = "the paths are /faults, /faults/ID, /gates, /gates/NAME/wait, /gates/NAME/release, /calls, \
    /calls/wait, /breaches, /state, /volumes/ID, /volumes/ID/condition and /reset";

type Answer = Result<Json<Value>, (StatusCode, String)>;

pub(super) fn router(server: Server) -> Router {
    Router::new()
        .route("/faults", get(list_faults).post(add_faults).delete(clear_faults))
        .route("/faults/{id}", delete(remove_fault))
        .route("/gates", get(list_gates))
        .route("/gates/{name}/wait", get(wait_at_gate).post(wait_at_gate))
        .route("/gates/{name}/release", post(release_gate))
        .route("/calls", get(list_calls).delete(clear_calls))
        .route("/calls/wait", get(wait_for_calls))
        .route("/breaches", get(async |State(server): State<Server>| Json(server.breaches())))
        .route("/state", get(state))
        .route("/volumes/{id}", put(add_volume))
        .route("/volumes/{id}/condition", put(set_condition))
        .route("/reset", post(reset))
        .fallback(async || (StatusCode::NOT_FOUND, format!("no such path; {PATHS}")))
        .layer(axum::middleware::map_response(error_as_json))
        .with_state(server)
}

/// Handlers and axum's own extractors both fail with plain text.
async fn error_as_json(response: Response) -> Response {
    if response.status().is_success() {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let text = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let error = if text.is_empty() { head.status.to_string() } else { String::from_utf8_lossy(&text).into() };
    for stale in [header::CONTENT_TYPE, header::CONTENT_LENGTH] {
        head.headers.remove(stale);
    }
    (head, Json(json!({ "error": error }))).into_response()
}

/// Whatever the content type says, since `curl -d` says that it is a form.
fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, (StatusCode, String)> {
    serde_json::from_slice(body).map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))
}

fn done(result: Result<(), tonic::Status>) -> Answer {
    result.map(|()| Json(json!({}))).map_err(failed)
}

fn failed(status: tonic::Status) -> (StatusCode, String) {
    let code = match status.code() {
        tonic::Code::NotFound => StatusCode::NOT_FOUND,
        tonic::Code::AlreadyExists => StatusCode::CONFLICT,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (code, status.message().into())
}

fn mock(server: &Server) -> Result<&MockDriver, (StatusCode, String)> {
    server.mock().ok_or((StatusCode::NOT_FOUND, "a proxy has no volumes of its own".into()))
}

fn with_id(id: u64, fault: &Fault) -> Value {
    let mut rule = json!(fault);
    rule["id"] = id.into();
    rule
}

async fn list_faults(State(server): State<Server>) -> Json<Value> {
    Json(server.faults().list().iter().map(|(id, fault)| with_id(*id, fault)).collect())
}

/// One rule, or a list that is added whole or not at all.
async fn add_faults(State(server): State<Server>, body: Bytes) -> Answer {
    let refused = |error: RuleError| (StatusCode::BAD_REQUEST, error.to_string());
    let add = |fault: &Fault| server.faults().try_add(fault.clone()).map(|id| with_id(id, fault)).map_err(refused);
    if !body.trim_ascii_start().starts_with(b"[") {
        return add(&parse(&body)?).map(Json);
    }
    let faults: Vec<Fault> = parse(&body)?;
    for (number, fault) in (1..).zip(&faults) {
        fault.check().map_err(|error| (StatusCode::BAD_REQUEST, format!("rule {number}: {error}")))?;
    }
    faults.iter().map(add).collect::<Result<_, _>>().map(Json)
}

async fn clear_faults(State(server): State<Server>) -> Answer {
    server.faults().clear();
    done(Ok(()))
}

async fn remove_fault(State(server): State<Server>, Path(id): Path<u64>) -> Answer {
    let missing = || tonic::Status::not_found(format!("there is no rule {id}; it may be used up"));
    done(server.faults().remove(id).then_some(()).ok_or_else(missing))
}

fn gate(server: &Server, name: &str) -> Value {
    let gates = server.0.sim.gates();
    json!({ "name": name, "reached": gates.was_reached(name), "open": gates.is_open(name) })
}

async fn list_gates(State(server): State<Server>) -> Json<Value> {
    Json(server.0.sim.gates().names().iter().map(|name| gate(&server, name)).collect())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wait {
    timeout: Option<Span>,
}

async fn wait_at_gate(State(server): State<Server>, Path(name): Path<String>, Query(wait): Query<Wait>) -> Answer {
    let limit = wait.timeout.unwrap_or(DEFAULT_WAIT);
    match tokio::time::timeout(limit.0, server.held(&name)).await {
        Ok(()) => Ok(Json(gate(&server, &name))),
        Err(_) => Err((StatusCode::GATEWAY_TIMEOUT, format!("no call reached the gate `{name}` within {limit}"))),
    }
}

async fn release_gate(State(server): State<Server>, Path(name): Path<String>) -> Json<Value> {
    server.release(&name);
    let (mut answer, named) = (gate(&server, &name), server.faults().gates());
    if !named.contains(&name) {
        answer["warning"] = format!("no rule names the gate `{name}`; rules name {named:?}").into();
    }
    Json(answer)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CallFilter {
    method: Option<Method>,
    volume: Option<String>,
    code: Option<Code>,
    #[serde(default)]
    after: u64,
    /// These two are only for a wait.
    count: Option<usize>,
    timeout: Option<Span>,
}

impl CallFilter {
    fn calls(&self, server: &Server) -> Vec<RecordedCall> {
        let mut calls = server.calls_where(|call| call.id > self.after && self.method.is_none_or(|m| m == call.method));
        calls.retain(|call| {
            self.code.is_none_or(|code| call.code == Some(code))
                && self.volume.as_ref().is_none_or(|volume| server.is_about(call, volume))
        });
        calls
    }
}

async fn list_calls(State(server): State<Server>, Query(filter): Query<CallFilter>) -> Answer {
    if filter.count.is_some() || filter.timeout.is_some() {
        return Err((StatusCode::BAD_REQUEST, "`count` and `timeout` go with /calls/wait".into()));
    }
    Ok(Json(server.0.log.masked(json!(filter.calls(&server)))))
}

async fn wait_for_calls(State(server): State<Server>, Query(filter): Query<CallFilter>) -> Answer {
    let (limit, count, mut calls) = (filter.timeout.unwrap_or(DEFAULT_WAIT), filter.count.unwrap_or(1), Vec::new());
    let have_come = || {
        calls = filter.calls(&server);
        calls.len() >= count
    };
    match tokio::time::timeout(limit.0, server.changes().until(have_come)).await {
        Ok(()) => Ok(Json(server.0.log.masked(json!(calls)))),
        Err(_) => {
            Err((StatusCode::GATEWAY_TIMEOUT, format!("{} of {count} such calls came within {limit}", calls.len())))
        }
    }
}

async fn clear_calls(State(server): State<Server>) -> Answer {
    server.clear_calls();
    done(Ok(()))
}

async fn state(State(server): State<Server>) -> Answer {
    let mut state = server.mock().map_or(Ok(json!({})), MockDriver::state).map_err(failed)?;
    state["droppedCalls"] = server.dropped_calls().into();
    Ok(Json(server.0.log.masked(state)))
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct NewVolume {
    #[serde(default)]
    block: bool,
}

async fn add_volume(State(server): State<Server>, Path(id): Path<String>, body: Bytes) -> Answer {
    let NewVolume { block } = if body.is_empty() { NewVolume::default() } else { parse(&body)? };
    done(mock(&server)?.add_unprovisioned(&id, block))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Condition {
    abnormal: bool,
    message: Option<String>,
}

async fn set_condition(State(server): State<Server>, Path(id): Path<String>, body: Bytes) -> Answer {
    let Condition { abnormal, message } = parse(&body)?;
    done(mock(&server)?.set_condition(&id, abnormal.then(|| message.as_deref().unwrap_or("injected fault"))))
}

async fn reset(State(server): State<Server>) -> Answer {
    done(server.reset())
}
