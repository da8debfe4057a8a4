//! Applies the `apiFault` and `cacheFault` rules to one request to a real API server.

use bytes::Bytes;
use csilab_cluster::{ApiError, Client, Kind, Verb};
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tower::BoxError;

pub(crate) type Body = UnsyncBoxBody<Bytes, BoxError>;

/// Which of a component's requests an `apiFault` can fail.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    None,
    /// Its lists only fill caches.
    Objects,
    ObjectsAndLists,
}

/// What a request is about.
#[derive(Debug, PartialEq)]
enum Target<'a> {
    /// One object; its name is empty in a create.
    Object(Kind, Verb, &'a str),
    /// A list or a watch, which fills a cache.
    Cache(Kind),
}

fn target<'a>(method: &Method, path: &'a str) -> Option<Target<'a>> {
    let parts: Vec<&str> = path.split('/').skip(if path.starts_with("/apis/") { 4 } else { 3 }).collect();
    let (plural, rest) = match &parts[..] {
        ["namespaces", _, plural, rest @ ..] | [plural, rest @ ..] => (plural, rest),
        [] => return None,
    };
    let kind = *Kind::ALL.iter().find(|kind| kind.resource().split('.').next() == Some(plural))?;
    Some(match (method == Method::GET, rest.first()) {
        (true, None) => Target::Cache(kind),
        (true, Some(name)) => Target::Object(kind, Verb::Read, name),
        (false, name) => Target::Object(kind, Verb::Write, name.unwrap_or(&"")),
    })
}

pub(crate) fn is_watch<B>(request: &Request<B>) -> bool {
    let mut query = request.uri().query().unwrap_or_default().split('&');
    query.any(|part| part == "watch=1" || part.eq_ignore_ascii_case("watch=true"))
}

/// `rules` is the component's client to the store that has them. What they let through goes to `send`.
pub(crate) async fn intercept<F: Future<Output = Result<Response<Body>, BoxError>>>(
    rules: &Client,
    reach: Reach,
    request: Request<Incoming>,
    send: impl FnOnce(Request<Bytes>) -> F,
) -> Response<Body> {
    let (is_watch, (head, body)) = (is_watch(&request), request.into_parts());
    // With this etcd a streamed list fails, and a cache that lags would wait out its delay for that and for the list.
    if head.uri.query().is_some_and(|query| query.contains("sendInitialEvents=true")) {
        return refusal(StatusCode::INTERNAL_SERVER_ERROR, &ApiError::Internal("lists are not streamed".into()));
    }
    let (admitted, cached) = match target(&head.method, head.uri.path()) {
        Some(Target::Object(kind, verb, name)) if reach != Reach::None => (rules.admit(kind, verb, name), None),
        Some(Target::Cache(kind)) if reach == Reach::ObjectsAndLists && !is_watch => {
            (rules.admit(kind, Verb::Read, "*"), Some(kind))
        }
        Some(Target::Cache(kind)) => (Ok(()), Some(kind)),
        _ => (Ok(()), None),
    };
    if let Err(error) = admitted {
        return refusal(StatusCode::INTERNAL_SERVER_ERROR, &error);
    }
    let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    match (send(Request::from_parts(head, body)).await, cached) {
        (Ok(response), Some(kind)) => response.map(|body| hold_back(rules, kind, body)),
        (Ok(response), None) => response,
        (Err(error), _) => refusal(StatusCode::BAD_GATEWAY, &ApiError::Internal(error.to_string())),
    }
}

/// Each piece of news waits out its own delay, and then for those before it.
fn hold_back(rules: &Client, kind: Kind, mut body: Body) -> Body {
    let ((sender, receiver), own) = (mpsc::unbounded_channel(), rules.clone());
    rules.tasks().spawn(async move {
        while let Some(frame) = tokio::select! { frame = body.frame() => frame, () = sender.closed() => None } {
            let (delay, gate) = own.cache_fault(kind).unwrap_or_default();
            sender.send((frame, Instant::now() + delay, gate)).ok();
        }
    });
    let frames = futures_util::stream::unfold((receiver, rules.sim().clone()), |(mut receiver, sim)| async {
        let (frame, due, gate): (Result<Frame<Bytes>, _>, _, Option<String>) = receiver.recv().await?;
        if due > Instant::now() {
            tokio::time::sleep_until(due).await;
        }
        if let Some(gate) = gate {
            sim.gates().pass(&gate).await;
        }
        Some((frame, (receiver, sim)))
    });
    StreamBody::new(frames).boxed_unsync()
}

fn refusal(code: StatusCode, error: &ApiError) -> Response<Body> {
    let (message, number) = (error.to_string(), code.as_u16());
    let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "InternalError", "message": message, "code": number});
    let mut response = Response::new(Full::from(status.to_string()).map_err(|never| match never {}).boxed_unsync());
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"));
    *response.status_mut() = code;
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_about_one_object_or_fills_a_cache() {
        let (claim, attachment) = (Kind::PersistentVolumeClaim, Kind::VolumeAttachment);
        for (method, path, wanted) in [
            (
                Method::GET,
                "/api/v1/namespaces/a/persistentvolumeclaims/data",
                Some(Target::Object(claim, Verb::Read, "data")),
            ),
            (Method::PATCH, "/api/v1/nodes/node-1/status", Some(Target::Object(Kind::Node, Verb::Write, "node-1"))),
            (
                Method::POST,
                "/apis/storage.k8s.io/v1/volumeattachments",
                Some(Target::Object(attachment, Verb::Write, "")),
            ),
            (Method::GET, "/api/v1/persistentvolumeclaims", Some(Target::Cache(claim))),
            (Method::POST, "/api/v1/namespaces/default/events", None),
            (Method::GET, "/api/v1/namespaces/pods", None),
            (Method::GET, "/version", None),
        ] {
            assert_eq!(target(&method, path), wanted, "{path}");
        }
    }
}
