//! A driver for one test.

mod expect;

use std::fmt::Write;
use std::time::Duration;

use csilab_proto::csi::controller_client::ControllerClient;
use csilab_proto::csi::identity_client::IdentityClient;
use csilab_proto::csi::node_client::NodeClient;
use csilab_proto::{Method, Rpc};
use csilab_sim::Channel;
pub use expect::Expectation;
use tempfile::TempDir;
use tonic::Status;

use crate::{Endpoint, Fault, Listener, MockBuilder, MockDriver, RecordedCall, Role, Server, dial};

/// How long a wait lasts before it fails the test. With a paused clock, it fails once nothing else can happen.
const PATIENCE: Duration = Duration::from_secs(30);

/// The mock driver with every capability, for one `#[tokio::test]`. It needs no root, and leaves nothing behind.
///
/// Its methods panic where a test should fail, and the message lists the calls received.
///
/// ```
/// use csilab_mockdriver::{Code, Fault, Method, TestDriver, csi::NodeGetInfoRequest};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let driver = TestDriver::start();
/// driver.inject(Fault::on(Method::NodeGetInfo).hold("slow").error(Code::Unavailable));
///
/// let mut node = driver.node();
/// let call = tokio::spawn(async move { node.node_get_info(NodeGetInfoRequest {}).await });
/// driver.held("slow").await;
/// driver.release("slow");
///
/// assert_eq!(call.await.unwrap().unwrap_err().code(), Code::Unavailable);
/// driver.expect(Method::NodeGetInfo).code(Code::Unavailable).times(1);
/// # }
/// ```
pub struct TestDriver {
    server: Server,
    channel: Channel,
    socket: Option<(Listener, TempDir)>,
}

impl From<Server> for TestDriver {
    fn from(server: Server) -> TestDriver {
        TestDriver { channel: server.channel(), server, socket: None }
    }
}

impl TestDriver {
    /// Starts a driver in this process.
    #[track_caller]
    pub fn start() -> TestDriver {
        TestDriver::with(MockDriver::builder().all_capabilities())
    }

    /// Starts a driver with these settings. For a seed, saved state or a proxy, make one [from](From) a [`Server`].
    #[track_caller]
    pub fn with(settings: MockBuilder) -> TestDriver {
        match Server::builder().mock(settings) {
            Ok(server) => server.into(),
            Err(error) => panic!("cannot start the mock driver: {error}"),
        }
    }

    /// Puts it on a temporary unix socket, which its own clients then use too.
    ///
    /// The test's runtime serves the socket, so wait for a client process with `tokio::process`, not by blocking. Do
    /// not pause the clock: tokio would skip ahead while bytes are on their way.
    pub async fn on_socket(self) -> TestDriver {
        let directory = TempDir::with_prefix("csilab-").expect("cannot make a temporary directory");
        let endpoint = Endpoint::Unix(directory.path().join("csi.sock"));
        let listener = self.server.listen(&endpoint, Role::All).await.unwrap_or_else(|error| panic!("{error}"));
        TestDriver { server: self.server, channel: dial(endpoint), socket: Some((listener, directory)) }
    }

    /// The socket that [`on_socket`](Self::on_socket) made. It prints as `unix:///…`.
    #[track_caller]
    pub fn endpoint(&self) -> &Endpoint {
        self.socket.as_ref().expect("this driver has no socket; call `on_socket` first").0.endpoint()
    }

    /// A connection for any generated tonic client, yours included.
    pub fn channel(&self) -> Channel {
        self.channel.clone()
    }

    /// A client of the Identity service.
    pub fn identity(&self) -> IdentityClient<Channel> {
        IdentityClient::new(self.channel())
    }

    /// A client of the Controller service.
    pub fn controller(&self) -> ControllerClient<Channel> {
        ControllerClient::new(self.channel())
    }

    /// A client of the Node service. The node's ID is [`Server::DEFAULT_NODE`].
    pub fn node(&self) -> NodeClient<Channel> {
        NodeClient::new(self.channel())
    }

    /// The server itself, to list or remove rules, read breaches, or reset.
    pub fn server(&self) -> &Server {
        &self.server
    }

    /// Appends a fault rule.
    #[track_caller]
    pub fn inject(&self, fault: Fault) {
        self.server.faults().add(fault);
    }

    /// Shows each request of type `R` to `answer`, ahead of the rules. `None` lets the call go on.
    ///
    /// ```
    /// # use csilab_mockdriver::{Status, TestDriver, csi::CreateVolumeRequest};
    /// # let driver = TestDriver::start();
    /// driver.intercept(|request: CreateVolumeRequest| {
    ///     request.name.ends_with("-big").then(|| Err(Status::resource_exhausted("over quota")))
    /// });
    /// ```
    pub fn intercept<R: Rpc>(&self, answer: impl FnMut(R) -> Option<Result<R::Response, Status>> + Send + 'static) {
        self.server.faults().intercept(answer);
    }

    /// Waits until a call has reached the gate, for 30 seconds at most.
    pub async fn held(&self, gate: &str) {
        if tokio::time::timeout(PATIENCE, self.server.held(gate)).await.is_err() {
            self.fail(&format!("no call reached the gate `{gate}`"));
        }
    }

    /// Opens a gate for good.
    pub fn release(&self, gate: &str) {
        self.server.release(gate);
    }

    /// The calls received, oldest first.
    pub fn calls(&self) -> Vec<RecordedCall> {
        self.server.calls()
    }

    /// The requests of type `R`, oldest first, with their secrets.
    pub fn requests<R: Rpc>(&self) -> Vec<R> {
        let calls = self.server.calls_of(R::METHOD).into_iter();
        calls.filter_map(|call| call.request.decode().ok()).collect()
    }

    /// Begins an assertion about the calls of `method`.
    pub fn expect(&self, method: Method) -> Expectation<'_> {
        Expectation::new(self, method)
    }

    /// Asserts that the calls of the methods named here were exactly these, in this order.
    #[track_caller]
    pub fn expect_order(&self, methods: &[Method]) {
        let received = self.calls().into_iter().map(|call| call.method).filter(|method| methods.contains(method));
        if !received.eq(methods.iter().copied()) {
            self.fail(&format!("expected the order {methods:?}"));
        }
    }

    /// Asserts that no call has broken the CSI life cycle.
    #[track_caller]
    pub fn expect_no_breaches(&self) {
        let breaches: Vec<_> = self.server.breaches().into_iter().map(|breach| breach.message).collect();
        if !breaches.is_empty() {
            self.fail(&format!("the CSI life cycle was broken: {}", breaches.join("; ")));
        }
    }

    #[track_caller]
    fn fail(&self, problem: &str) -> ! {
        let mut received = String::new();
        if let dropped @ 1.. = self.server.dropped_calls() {
            let _ = write!(received, "\n  ({dropped} earlier calls are no longer kept, and were not counted)");
        }
        self.calls().iter().for_each(|call| _ = write!(received, "\n  {call}"));
        panic!("{problem}\ncalls received:{}", if received.is_empty() { " none" } else { &received });
    }
}
