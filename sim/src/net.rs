//! Unix sockets without the kernel: a client's request goes straight into the listener's tower service, or past it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use csilab_proto::{Method, Rpc, RpcError, unary};
use http::uri::PathAndQuery;
use tonic::body::Body;
use tonic::client::Grpc;
use tonic::{Code, Request, Response, Status};
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

use crate::host::Errno;
use crate::lock::Mutex;
use crate::{Signal, time};

/// What a gRPC client accepts by default.
const LARGEST_RESPONSE: usize = 4 << 20;

/// A connection to a gRPC server in this process. Give it to any generated tonic client.
pub type Channel = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Infallible>;

/// Answers a unary call as a [`Channel`] would, but without the headers and frames, which cost more than the mock's work.
#[doc(hidden)]
pub type Shortcut =
    Arc<dyn Fn(Method, Bytes) -> Pin<Box<dyn Future<Output = Result<Bytes, Status>> + Send>> + Send + Sync>;

/// The ways into a server. One that reads no metadata can have a shortcut.
#[doc(hidden)]
#[derive(Clone)]
pub struct Listener {
    pub channel: Channel,
    pub shortcut: Option<Shortcut>,
}

impl From<Channel> for Listener {
    fn from(channel: Channel) -> Listener {
        Listener { channel, shortcut: None }
    }
}

/// When a request's caller will give up. [`Sockets::call`] puts it in the request's extensions.
#[derive(Clone, Copy, Debug)]
pub struct Deadline(pub tokio::time::Instant);

/// The socket files of one node.
#[derive(Default)]
pub struct Sockets {
    table: Mutex<Table>,
    changes: Signal,
    observer: OnceLock<Observer>,
}

type Observer = Box<dyn Fn(&str, SocketState) + Send + Sync>;

/// What has become of a socket file.
#[doc(hidden)]
pub enum SocketState {
    /// It has been made anew, and this serves it.
    Served(Channel),
    /// It refuses connections.
    Closed,
    /// It has gone.
    Removed,
}

#[derive(Default)]
struct Table {
    sockets: BTreeMap<String, Socket>,
    created: u64,
}

struct Socket {
    identity: u64,
    listener: Option<Listener>,
}

impl Sockets {
    /// Tells `observer` of each change, so that it can keep real sockets in step. Only the first one counts.
    #[doc(hidden)]
    pub fn observe(&self, observer: impl Fn(&str, SocketState) + Send + Sync + 'static) {
        self.observer.get_or_init(|| Box::new(observer));
    }

    fn tell(&self, path: &str, state: impl FnOnce() -> SocketState) {
        self.observer.get().inspect(|observer| observer(path, state()));
    }

    /// Makes a new socket file at `path`, in place of any old one, and serves on it.
    pub fn listen(&self, path: &str, listener: Channel) {
        self.serve(path, listener.into());
    }

    /// The same, for a server that may have a shortcut.
    #[doc(hidden)]
    pub fn serve(&self, path: &str, listener: Listener) {
        self.tell(path, || SocketState::Served(listener.channel.clone()));
        let mut table = self.table.lock();
        table.created += 1;
        let socket = Socket { identity: table.created, listener: Some(listener) };
        table.sockets.insert(path.into(), socket);
        self.changes.notify();
    }

    /// Stops serving but leaves the file, as a killed process does.
    pub fn close(&self, path: &str) {
        if let Some(socket) = self.table.lock().sockets.get_mut(path) {
            socket.listener = None;
            self.tell(path, || SocketState::Closed);
        }
    }

    /// Removes the file.
    pub fn remove(&self, path: &str) {
        self.table.lock().sockets.remove(path);
        self.tell(path, || SocketState::Removed);
        self.changes.notify();
    }

    /// The socket files under `directory`, each with a number that changes whenever the file is made anew.
    pub fn list(&self, directory: &str) -> BTreeMap<String, u64> {
        let table = self.table.lock();
        let inside = table.sockets.iter().filter(|(path, _)| crate::host::is_within(path, directory));
        inside.map(|(path, socket)| (path.clone(), socket.identity)).collect()
    }

    /// Notified when a file is made or removed.
    pub fn changes(&self) -> &Signal {
        &self.changes
    }

    /// Connects to `path`.
    pub fn dial(&self, path: &str) -> Result<Channel, Errno> {
        self.with_listener(path, |listener| listener.channel.clone())
    }

    fn with_listener<T>(&self, path: &str, take: impl FnOnce(&Listener) -> T) -> Result<T, Errno> {
        let table = self.table.lock();
        table.sockets.get(path).ok_or(Errno::ENOENT)?.listener.as_ref().map(take).ok_or(Errno::ECONNREFUSED)
    }

    /// [Calls](Sockets::call) the method that takes this request, by the listener's shortcut if it has one.
    pub async fn ask<R: Rpc>(&self, path: &str, timeout: Duration, request: R) -> Result<R::Response, RpcError> {
        let response = self.ask_encoded(path, timeout, R::METHOD, request.encode_to_vec().into()).await?;
        Ok(unary::decode(response)?)
    }

    async fn ask_encoded(
        &self,
        path: &str,
        timeout: Duration,
        method: Method,
        request: Bytes,
    ) -> Result<Bytes, RpcError> {
        let shortcut = self.with_listener(path, |listener| listener.shortcut.clone()).ok().flatten();
        let response = match shortcut.filter(|_| !timeout.is_zero()) {
            Some(shortcut) => time::timeout(timeout, shortcut(method, request)).await.map_err(|_| too_late())??,
            None => Box::pin(self.call(path, timeout, |channel| send(channel, method, request))).await?,
        };
        match response.len() {
            ..=LARGEST_RESPONSE => Ok(response),
            length => Err(RpcError::new(
                Code::OutOfRange,
                format!(
                    "Error, decoded message length too large: found {length} bytes, the limit is: {LARGEST_RESPONSE} bytes"
                ),
            )),
        }
    }

    /// Makes one call on a new connection, and fails with the codes and texts that grpc-go would give.
    pub async fn call<T, F>(
        &self,
        path: &str,
        timeout: Duration,
        call: impl FnOnce(Channel) -> F,
    ) -> Result<T, RpcError>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        if timeout.is_zero() {
            return Err(too_late());
        }
        let channel = self.dial(path).map_err(|errno| {
            let cause = format!("transport: Error while dialing: dial unix {path}: connect: {errno}");
            RpcError::new(Code::Unavailable, format!("connection error: desc = {cause:?}"))
        })?;
        let deadline = tokio::time::Instant::now().checked_add(timeout).map(Deadline);
        let channel = Channel::new(channel.map_request(move |mut request: http::Request<Body>| {
            if let Some(deadline) = deadline {
                request.extensions_mut().insert(deadline);
            }
            request
        }));
        Ok(time::timeout(timeout, call(channel)).await.map_err(|_| too_late())??.into_inner())
    }
}

async fn send(channel: Channel, method: Method, request: Bytes) -> Result<Response<Bytes>, Status> {
    let mut client = Grpc::new(channel);
    let Ok(()) = client.ready().await;
    client.unary(Request::new(request), PathAndQuery::from_static(method.path()), unary::Encoded).await
}

fn too_late() -> RpcError {
    RpcError::new(Code::DeadlineExceeded, "context deadline exceeded")
}
