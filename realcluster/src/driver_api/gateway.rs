//! What a driver takes for its API server. It applies the rules, notes what RBAC refuses, and passes all else on.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use csilab_cluster::Client;
use csilab_sim::Tasks;
use csilab_sim::sandbox::Network;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::SendRequest;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tower::BoxError;

use super::{Facts, POD_ACCOUNT};
use crate::api::intercept::{Body, Reach, intercept, is_watch};
use crate::control_plane::PORT;

/// How the emulated kubelet's tokens begin.
const EMULATED_TOKEN: &str = "token-";

pub(super) struct Gateway {
    pub network: Network,
    acceptor: TlsAcceptor,
    connector: TlsConnector,
    /// Each account, with its token.
    tokens: Vec<(String, String)>,
    /// Each account, with a request that it may not make.
    pub refusals: Mutex<BTreeSet<(String, String)>>,
    pub is_watched: AtomicBool,
}

type Upstream = tokio::sync::Mutex<Option<SendRequest<Full<Bytes>>>>;

impl Gateway {
    pub fn new(facts: &Facts) -> Result<Gateway, BoxError> {
        let (certificate, provider) = (facts.certificate.der().clone(), Arc::new(crate::cryptography()));
        let server = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let key = PrivatePkcs8KeyDer::from(facts.key.clone()).into();
        let server = server.with_no_client_auth().with_single_cert(vec![certificate.clone()], key)?;
        Ok(Gateway {
            network: Network::of(facts.process)?,
            acceptor: Arc::new(server).into(),
            connector: Arc::new(crate::api::trusting(&certificate)?).into(),
            tokens: facts.tokens.clone().into_iter().collect(),
            refusals: Mutex::default(),
            is_watched: AtomicBool::new(false),
        })
    }

    /// Serves one connection of the process whose client to the rules this is.
    pub async fn serve(self: Arc<Self>, stream: tokio::net::TcpStream, rules: Client) {
        stream.set_nodelay(true).ok();
        let Ok(stream) = self.acceptor.accept(stream).await else { return };
        let upstream = Arc::new(Upstream::default());
        let service = hyper::service::service_fn(move |request| {
            let (this, rules, upstream) = (self.clone(), rules.clone(), upstream.clone());
            async move {
                let send = |request| this.send(&upstream, rules.tasks(), request);
                Ok::<_, Infallible>(intercept(&rules, Reach::ObjectsAndLists, request, send).await)
            }
        });
        hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok();
    }

    async fn send(
        &self,
        upstream: &Upstream,
        tasks: &Tasks,
        mut request: Request<Bytes>,
    ) -> Result<Response<Body>, BoxError> {
        self.is_watched.fetch_or(is_watch(&request), Ordering::Relaxed);
        let given =
            request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split(' ').nth(1));
        let account = self.tokens.iter().find(|(_, token)| given == Some(token)).map(|(account, _)| account.clone());
        // A driver that acts for a pod does so as the pod's service account.
        if given.is_some_and(|token| token.starts_with(EMULATED_TOKEN))
            && let Some((_, token)) = self.tokens.iter().find(|(account, _)| account == POD_ACCOUNT)
        {
            request.headers_mut().insert(header::AUTHORIZATION, format!("Bearer {token}").parse()?);
        }
        let (asked, mut upstream) = (describe(&request), upstream.lock().await);
        let mut sender = match upstream.take() {
            Some(mut sender) => {
                if sender.ready().await.is_ok() {
                    sender
                } else {
                    self.connect(tasks).await?
                }
            }
            None => self.connect(tasks).await?,
        };
        let response = sender.send_request(request.map(Full::new)).await?;
        *upstream = Some(sender);
        let Some(account) = account.filter(|_| response.status() == StatusCode::FORBIDDEN) else {
            return Ok(response.map(|body| body.map_err(Into::into).boxed_unsync()));
        };
        let (head, body) = response.into_parts();
        let body = body.collect().await?.to_bytes();
        // Admission refuses with the same status, and other words.
        if String::from_utf8_lossy(&body).contains("\" cannot ") {
            self.refusals.lock().insert((account, asked));
        }
        Ok(Response::from_parts(head, Full::new(body).map_err(Into::into).boxed_unsync()))
    }

    async fn connect(&self, tasks: &Tasks) -> Result<SendRequest<Full<Bytes>>, BoxError> {
        let stream = self.network.run(|| TcpStream::connect((Ipv4Addr::LOCALHOST, PORT)))?;
        stream.set_nonblocking(true).and(stream.set_nodelay(true))?;
        let stream =
            self.connector.connect(Ipv4Addr::LOCALHOST.into(), tokio::net::TcpStream::from_std(stream)?).await?;
        let (sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tasks.spawn(async { _ = connection.await });
        Ok(sender)
    }
}

/// A request as RBAC sees it, without the object's name: `get pods in the namespace default`.
fn describe<B>(request: &Request<B>) -> String {
    let parts: Vec<&str> = request.uri().path().split('/').filter(|part| !part.is_empty()).collect();
    let (group, rest) = match &parts[..] {
        ["api", _, rest @ ..] if !rest.is_empty() => (String::new(), rest),
        ["apis", group, _, rest @ ..] if !rest.is_empty() => (format!(".{group}"), rest),
        _ => return format!("{} {}", request.method().as_str().to_lowercase(), request.uri().path()),
    };
    let (scope, rest) = match rest {
        ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (format!(" in the namespace {namespace}"), rest),
        rest => (String::new(), rest),
    };
    let verb = match (request.method().clone(), rest.len() > 1) {
        (Method::GET, _) if is_watch(request) => "watch",
        (Method::GET, false) => "list",
        (Method::POST, _) => "create",
        (Method::PUT, _) => "update",
        (Method::PATCH, _) => "patch",
        (Method::DELETE, true) => "delete",
        (Method::DELETE, false) => "deletecollection",
        _ => "get",
    };
    let part = rest.get(2).map(|part| format!("/{part}")).unwrap_or_default();
    format!("{verb} {}{part}{group}{scope}", rest[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_named_as_a_role_would_grant_it() {
        for (method, url, words) in [
            ("GET", "/api/v1/namespaces/a/pods/web", "get pods in the namespace a"),
            ("GET", "/api/v1/namespaces/a", "get namespaces"),
            ("GET", "/apis/storage.k8s.io/v1/csinodes?limit=5", "list csinodes.storage.k8s.io"),
            ("GET", "/api/v1/nodes?watch=true", "watch nodes"),
            ("PATCH", "/api/v1/nodes/node-1/status", "patch nodes/status"),
            ("GET", "/metrics", "get /metrics"),
        ] {
            assert_eq!(describe(&Request::builder().method(method).uri(url).body(()).unwrap()), words);
        }
    }
}
