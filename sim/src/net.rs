//! Unix sockets without the kernel: a client's request goes straight into the listener's tower service.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::OnceLock;
use std::time::Duration;

use csilab_proto::RpcError;
use parking_lot::Mutex;
use tonic::body::Body;
use tonic::{Code, Response, Status};
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

use crate::Signal;
use crate::host::Errno;

/// A connection to a gRPC server in this process. Give it to any generated tonic client.
pub type Channel = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Infallible>;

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
    listener: Option<Channel>,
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
        self.tell(path, || SocketState::Served(listener.clone()));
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
        self.table.lock().sockets.get(path).ok_or(Errno::ENOENT)?.listener.clone().ok_or(Errno::ECONNREFUSED)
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
        let too_late = || RpcError::new(Code::DeadlineExceeded, "context deadline exceeded");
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
        Ok(tokio::time::timeout(timeout, call(channel)).await.map_err(|_| too_late())??.into_inner())
    }
}
