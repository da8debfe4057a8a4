//! Stands between one component and the API server, and applies the `apiFault` and `cacheFault` rules to it.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use csilab_cluster::{ApiError, Client, Kind, Verb};
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::Api;
use crate::Error;
use crate::error::During;
use crate::program::HOME;

type Body = UnsyncBoxBody<Bytes, kube::Error>;

/// The controller manager's other controllers are out of a rule's reach, as in the emulator.
const CONTROLLER_MANAGER: &str = "kube-controller-manager/";
const ATTACH_DETACH: &str = "/attachdetach-controller";

#[derive(Clone)]
pub(crate) struct Proxy {
    api: Api,
    /// The component's client to the mirror, which has the rules.
    rules: Client,
    /// The path of the file that leads the component here.
    pub kubeconfig: Arc<str>,
    has_watched: Arc<AtomicBool>,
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

impl Proxy {
    /// It serves plain HTTP, on the cluster's own loopback device.
    pub async fn start(api: &Api, rules: Client, name: &str) -> Result<Proxy, Error> {
        let listener = TcpListener::bind("127.0.0.1:0").await.during("listen for a component")?;
        let server = format!("http://{}", listener.local_addr().during("listen for a component")?);
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "clusters": [{"name": name, "cluster": {"server": server}}],
            "contexts": [{"name": name, "context": {"cluster": name}}],
        });
        let kubeconfig = format!("{HOME}/{name}.kubeconfig");
        std::fs::write(&kubeconfig, config.to_string()).during(format!("write {kubeconfig}"))?;
        let proxy = Proxy { api: api.clone(), rules, kubeconfig: kubeconfig.into(), has_watched: Arc::default() };
        let this = proxy.clone();
        proxy.rules.tasks().spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).ok();
                let proxy = this.clone();
                let service = hyper::service::service_fn(move |request| proxy.clone().serve(request));
                let connection =
                    hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service);
                this.rules.tasks().spawn(async { _ = connection.await });
            }
        });
        Ok(proxy)
    }

    /// Whether the component has got as far as watching anything.
    pub fn is_watching(&self) -> bool {
        self.has_watched.load(Ordering::Relaxed)
    }

    async fn serve(self, request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
        let (mut head, body) = request.into_parts();
        // With this etcd a streamed list fails, and a cache that lags would wait out its delay for that and for the list.
        if head.uri.query().is_some_and(|query| query.contains("sendInitialEvents=true")) {
            return Ok(refusal(
                StatusCode::INTERNAL_SERVER_ERROR,
                &ApiError::Internal("lists are not streamed".into()),
            ));
        }
        let agent = head.headers.get(header::USER_AGENT).and_then(|agent| agent.to_str().ok()).unwrap_or_default();
        let is_exempt = agent.starts_with(CONTROLLER_MANAGER) && !agent.ends_with(ATTACH_DETACH);
        let cached = match target(&head.method, head.uri.path()) {
            Some(Target::Object(kind, verb, name)) if !is_exempt => match self.rules.admit(kind, verb, name) {
                Err(error) => return Ok(refusal(StatusCode::INTERNAL_SERVER_ERROR, &error)),
                Ok(()) => None,
            },
            Some(Target::Cache(kind)) => Some(kind),
            _ => None,
        };
        self.has_watched
            .fetch_or(head.uri.query().is_some_and(|query| query.contains("watch=true")), Ordering::Relaxed);
        head.headers.remove(header::HOST);
        let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        Ok(match (self.api.0.send(Request::from_parts(head, body.into())).await, cached) {
            (Ok(response), Some(kind)) => response.map(|body| self.hold_back(kind, body)),
            (Ok(response), None) => response.map(BodyExt::boxed_unsync),
            (Err(error), _) => refusal(StatusCode::BAD_GATEWAY, &ApiError::Internal(error.to_string())),
        })
    }

    /// Each piece of news waits out its own delay, and then for those before it.
    fn hold_back(&self, kind: Kind, mut body: kube::client::Body) -> Body {
        let ((sender, receiver), rules) = (mpsc::unbounded_channel(), self.rules.clone());
        self.rules.tasks().spawn(async move {
            while let Some(frame) = tokio::select! { frame = body.frame() => frame, () = sender.closed() => None } {
                let (delay, gate) = rules.cache_fault(kind).unwrap_or_default();
                sender.send((frame, Instant::now() + delay, gate)).ok();
            }
        });
        let frames = futures_util::stream::unfold((receiver, self.rules.sim().clone()), |(mut receiver, sim)| async {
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
