//! The way to the real API server.

pub(crate) mod intercept;
mod mirror;
mod numbering;
pub(crate) mod objects;
mod proxy;

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
pub(crate) use mirror::{Mirror, difference};
pub(crate) use objects::{
    ACCOUNTS, Context, IGNORES_SIGTERM_VARIABLE, IMAGE, POD_VARIABLE, define_snapshots, name_of, text,
};
pub(crate) use proxy::Proxy;
use rustls::pki_types::CertificateDer;
use serde_json::Value;

use crate::Error;
use crate::error::During;
use crate::program::POLL;

/// A kind of object, as its URLs have it.
#[derive(Clone, Copy)]
pub(crate) struct Resource {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub is_namespaced: bool,
}

impl Resource {
    pub const fn global(api_version: &'static str, kind: &'static str, plural: &'static str) -> Resource {
        Resource { api_version, kind, plural, is_namespaced: false }
    }

    pub const fn namespaced(api_version: &'static str, kind: &'static str, plural: &'static str) -> Resource {
        Resource { api_version, kind, plural, is_namespaced: true }
    }

    /// Of the collection in one namespace, or in all.
    fn url(self, namespace: Option<&str>) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let namespace = namespace.filter(|_| self.is_namespaced).map(|name| format!("/namespaces/{name}"));
        format!("/{root}/{}{}/{}", self.api_version, namespace.unwrap_or_default(), self.plural)
    }

    /// Of an object, whose name has its namespace before it unless that is the default.
    pub fn url_of(self, name: &str) -> String {
        let (namespace, name) = csilab_cluster::names::split(name);
        format!("{}/{name}", self.url(Some(namespace)))
    }
}

/// A client with every right. Objects are plain JSON, so that one build serves every release.
#[derive(Clone)]
pub(crate) struct Api {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    port: u16,
    authorization: HeaderValue,
}

/// For a client that knows only this server.
pub(crate) fn trusting(certificate: &CertificateDer<'static>) -> Result<rustls::ClientConfig, rustls::Error> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(certificate.clone())?;
    let builder = rustls::ClientConfig::builder_with_provider(Arc::new(crate::cryptography()));
    Ok(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth())
}

fn unreachable(error: impl std::fmt::Display) -> Error {
    Error::Unreachable(error.to_string())
}

impl Api {
    pub fn new(port: u16, certificate: &CertificateDer<'static>, token: &str) -> Result<Api, Error> {
        let mut plain = HttpConnector::new();
        plain.enforce_http(false);
        plain.set_nodelay(true);
        let connector = HttpsConnector::from((plain, trusting(certificate).during("trust the API server")?));
        let authorization = format!("Bearer {token}").parse().during("use the token")?;
        Ok(Api { client: Client::builder(TokioExecutor::new()).build(connector), port, authorization })
    }

    /// Sends any request, as ours. Only the path and the query of its URL count.
    pub async fn request(&self, mut request: Request<Bytes>) -> Result<Response<Incoming>, Error> {
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        *request.uri_mut() = format!("https://127.0.0.1:{}{path}", self.port).parse().map_err(unreachable)?;
        request.headers_mut().remove(header::HOST);
        request.headers_mut().insert(header::AUTHORIZATION, self.authorization.clone());
        self.client.request(request.map(Full::new)).await.map_err(unreachable)
    }

    /// The answer is null if it is not JSON.
    pub async fn send(&self, method: Method, url: &str, body: Option<&Value>) -> Result<Value, Error> {
        let kind = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(url).header(header::CONTENT_TYPE, kind);
        let request = request.body(body.map(Value::to_string).unwrap_or_default().into());
        let (head, body) = self.request(request.during(format!("ask for {url}"))?).await?.into_parts();
        let body = body.collect().await.map_err(unreachable)?.to_bytes();
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        if head.status.is_success() {
            return Ok(answer);
        }
        let message = answer["message"].as_str().map_or_else(|| String::from_utf8_lossy(&body), Into::into);
        Err(Error::Refused { code: head.status.as_u16(), message: message.into() })
    }

    /// Whether the server has finished its start, and so has its own roles and namespaces.
    pub async fn is_ready(&self) -> bool {
        self.send(Method::GET, "/readyz", None).await.is_ok()
    }

    pub async fn get(&self, url: &str) -> Result<Option<Value>, Error> {
        match self.send(Method::GET, url, None).await {
            Err(Error::Refused { code: 404, .. }) => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn create(&self, resource: Resource, name: &str, mut object: Value) -> Result<Value, Error> {
        let (namespace, name) = csilab_cluster::names::split(name);
        (object["apiVersion"], object["kind"]) = (resource.api_version.into(), resource.kind.into());
        object["metadata"]["name"] = name.into();
        self.send(Method::POST, &resource.url(Some(namespace)), Some(&object)).await
    }

    /// Creates an object unless it exists, and then writes its status if it has one.
    pub async fn provide(&self, resource: Resource, name: &str, object: Value) -> Result<(), Error> {
        let status = object.get("status").map(|status| serde_json::json!({"status": status}));
        match self.create(resource, name, object).await {
            Ok(_) | Err(Error::Refused { code: 409, .. }) if status.is_some() => {
                self.send(Method::PATCH, &(resource.url_of(name) + "/status"), status.as_ref()).await.map(drop)
            }
            Ok(_) | Err(Error::Refused { code: 409, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Shows `see` every change to a kind's objects, in order, and whether the object has gone. It never ends.
    pub async fn watch<F: Future<Output = ()>>(&self, resource: Resource, mut see: impl FnMut(Value, bool) -> F) {
        let mut version = 0;
        loop {
            let url = format!("{}?watch=true&resourceVersion={version}", resource.url(None));
            let request = Request::get(url).body(Bytes::new()).expect("the URL is made of constants");
            let response = self.request(request).await.ok().filter(|response| response.status().is_success());
            let mut events = response.map(|response| Events { body: response.into_body(), unread: Vec::new() });
            while let Some(events) = &mut events
                && let Some(mut event) = events.next().await
            {
                // The server has forgotten that version.
                if event["type"] == "ERROR" {
                    version = 0;
                    break;
                }
                version = version.max(version_of(&event["object"]));
                see(event["object"].take(), event["type"] == "DELETED").await;
            }
            tokio::time::sleep(POLL * 10).await;
        }
    }
}

/// The answer to a watch: a line of JSON for each event.
struct Events {
    body: Incoming,
    unread: Vec<u8>,
}

impl Events {
    async fn next(&mut self) -> Option<Value> {
        loop {
            match self.unread.iter().position(|byte| *byte == b'\n') {
                Some(end) => return serde_json::from_slice(self.unread.drain(..=end).as_slice()).ok(),
                None => self.unread.extend(self.body.frame().await?.ok()?.into_data().unwrap_or_default()),
            }
        }
    }
}

/// With one etcd, a resource version is its revision.
fn version_of(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"]).parse().unwrap_or(0)
}
