//! The way to the real API server.

pub(crate) mod intercept;
mod mirror;
pub(crate) mod objects;
mod proxy;

use futures_util::StreamExt;
use http::{Method, Request};
use kube::api::WatchEvent;
pub(crate) use mirror::{Mirror, difference};
pub(crate) use objects::{Context, IMAGE, POD_VARIABLE, define_snapshots, text};
pub(crate) use proxy::Proxy;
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
pub(crate) struct Api(kube::Client);

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Error {
        match error {
            kube::Error::Api(status) => Error::Refused { code: status.code, message: status.message },
            other => Error::Unreachable(other.to_string()),
        }
    }
}

impl Api {
    pub fn new(port: u16, certificate: Vec<u8>, token: &str) -> Result<Api, Error> {
        // Without this, rustls panics in a program that also has its other provider.
        crate::cryptography().install_default().ok();
        let mut config = kube::Config::new(format!("https://127.0.0.1:{port}").parse().during("name the server")?);
        (config.root_cert, config.auth_info.token) = (Some(vec![certificate]), Some(token.into()));
        (config.read_timeout, config.default_retry) = (None, false);
        Ok(Api(config.try_into()?))
    }

    pub async fn send(&self, method: Method, url: &str, body: Option<&Value>) -> Result<Value, Error> {
        let kind = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(url).header(http::header::CONTENT_TYPE, kind);
        let request = request.body(body.map(Value::to_string).unwrap_or_default().into_bytes());
        Ok(self.0.request(request.during(format!("ask for {url}"))?).await?)
    }

    /// Whether the server has finished its start, and so has its own roles and namespaces.
    pub async fn is_ready(&self) -> bool {
        self.0.request_text(Request::get("/readyz").body(Vec::new()).expect("it is a constant")).await.is_ok()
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
            let request = Request::get(url).body(Vec::new()).expect("the URL is made of constants");
            if let Ok(events) = self.0.request_events::<Value>(request).await {
                let mut events = std::pin::pin!(events);
                while let Some(Ok(event)) = events.next().await {
                    let (object, is_gone) = match event {
                        WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, false),
                        WatchEvent::Deleted(object) => (object, true),
                        WatchEvent::Bookmark(_) => continue,
                        // The server has forgotten that version.
                        WatchEvent::Error(_) => {
                            version = 0;
                            break;
                        }
                    };
                    version = version.max(version_of(&object));
                    see(object, is_gone).await;
                }
            }
            tokio::time::sleep(POLL * 10).await;
        }
    }
}

/// With one etcd, a resource version is its revision.
fn version_of(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"]).parse().unwrap_or(0)
}
