//! Serving a socket's connections.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use csilab_sim::{Channel, Signal};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinSet;
use tonic::body::Body;
use tower::ServiceExt;

use super::Endpoint;
use super::authority::AnyAuthority;
use super::socket::{Io, Socket, SocketFile};
use crate::ServeError;
use crate::fault::ConnectionLost;

/// How long a stop waits for calls under way.
const GRACE: Duration = Duration::from_secs(1);
/// How long to wait after a failed `accept`, which mostly means that no descriptor is free.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

/// A socket that is being served. Dropping it closes the connections and removes the socket file.
#[must_use = "the socket closes when this is dropped"]
pub struct Listener {
    endpoint: Endpoint,
    file: Option<SocketFile>,
    stop: oneshot::Sender<()>,
    task: JoinSet<()>,
}

impl Listener {
    /// Serves any gRPC service, whatever `:authority` its clients send.
    pub async fn grpc(endpoint: &Endpoint, service: Channel) -> Result<Listener, ServeError> {
        Listener::grpc_until(endpoint, service, Signal::default()).await
    }

    /// Each notification of `crashes` closes every connection.
    pub(crate) async fn grpc_until(
        endpoint: &Endpoint,
        service: Channel,
        crashes: Signal,
    ) -> Result<Listener, ServeError> {
        Listener::start(endpoint, false, crashes, move |io, watcher| serve_grpc(io, service.clone(), watcher)).await
    }

    /// Serves HTTP/1 on a socket that only its owner can open.
    pub(crate) async fn private_http(endpoint: &Endpoint, router: axum::Router) -> Result<Listener, ServeError> {
        Listener::start(endpoint, true, Signal::default(), move |io, watcher| {
            let service = TowerToHyperService::new(router.clone());
            let connection = watcher.watch(http1::Builder::new().serve_connection(TokioIo::new(io), service));
            async move { drop(connection.await) }
        })
        .await
    }

    async fn start<F: Future<Output = ()> + Send + 'static>(
        endpoint: &Endpoint,
        private: bool,
        crashes: Signal,
        serve: impl Fn(Box<dyn Io>, Watcher) -> F + Send + 'static,
    ) -> Result<Listener, ServeError> {
        let (socket, endpoint, file) = Socket::bind(endpoint, private).await?;
        let ((stop, mut stopped), mut task) = (oneshot::channel(), JoinSet::new());
        task.spawn(async move {
            let (mut connections, graceful) = (JoinSet::new(), GracefulShutdown::new());
            let next_crash = || {
                let watch = crashes.watch();
                Box::pin(async move { watch.changed().await })
            };
            let mut crash = next_crash();
            loop {
                tokio::select! {
                    biased;
                    _ = &mut stopped => break,
                    () = &mut crash => {
                        crash = next_crash();
                        connections.abort_all();
                    }
                    Some(_) = connections.join_next() => {}
                    accepted = socket.accept() => match accepted {
                        Ok(io) => drop(connections.spawn(serve(io, graceful.watcher()))),
                        Err(_) => tokio::time::sleep(ACCEPT_BACKOFF).await,
                    },
                }
            }
            drop(socket);
            let _ = tokio::time::timeout(GRACE, graceful.shutdown()).await;
        });
        Ok(Listener { endpoint, file, stop, task })
    }

    /// Where it listens, with the real port if it was asked for port 0.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Has the socket's file stay behind when this stops or is dropped, as a killed process's does.
    pub fn leave_file(&mut self) {
        std::mem::forget(self.file.take());
    }

    /// Takes no more connections from this moment. The future gives calls under way one second, and then cuts them.
    pub fn stop(self) -> impl Future<Output = ()> {
        drop((self.file, self.stop));
        async move { drop(self.task.join_all().await) }
    }
}

async fn serve_grpc(io: Box<dyn Io>, service: Channel, watcher: Watcher) {
    let lost = Arc::new(Notify::new());
    let hang_up = lost.clone();
    let service = service_fn(move |request: http::Request<Incoming>| {
        let (response, hang_up) = (service.clone().oneshot(request.map(Body::new)), hang_up.clone());
        async move {
            let Ok(response) = response.await;
            if response.extensions().get::<ConnectionLost>().is_some() {
                hang_up.notify_one();
                std::future::pending::<()>().await;
            }
            Ok::<_, Infallible>(response)
        }
    });
    // As in grpc-go, a client may have any number of calls open, and may cancel as many as it likes.
    let connection = http2::Builder::new(TokioExecutor::new())
        .auto_date_header(false)
        .max_concurrent_streams(None)
        .max_pending_accept_reset_streams(usize::MAX)
        .serve_connection(TokioIo::new(AnyAuthority::new(io)), service);
    tokio::select! {
        biased;
        () = lost.notified() => {}
        result = watcher.watch(connection) => tracing::debug!(?result, "a connection ended"),
    }
}
