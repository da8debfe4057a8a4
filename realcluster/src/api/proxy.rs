//! Stands between one component and the API server, and applies the `apiFault` and `cacheFault` rules to it.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use csilab_cluster::Client;
use http::{Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpListener;

use super::Api;
use super::intercept::{Body, Reach, intercept, is_watch};
use super::numbering::Numbering;
use crate::Error;
use crate::error::During;
use crate::program::HOME;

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
    numbering: Arc<Numbering>,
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
        let (has_watched, numbering) = Default::default();
        let proxy = Proxy { api: api.clone(), rules, kubeconfig: kubeconfig.into(), has_watched, numbering };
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
        let agent = request.headers().get(header::USER_AGENT).and_then(|agent| agent.to_str().ok()).unwrap_or_default();
        let is_exempt = agent.starts_with(CONTROLLER_MANAGER) && !agent.ends_with(ATTACH_DETACH);
        let send = |mut request: Request<bytes::Bytes>| async {
            self.numbering.apply(&mut request);
            self.has_watched.fetch_or(is_watch(&request), Ordering::Relaxed);
            Ok(self.api.request(request).await?.map(|body| body.map_err(Into::into).boxed_unsync()))
        };
        Ok(intercept(&self.rules, if is_exempt { Reach::None } else { Reach::Objects }, request, send).await)
    }
}
