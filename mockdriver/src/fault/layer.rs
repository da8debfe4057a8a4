//! Records each call and applies the rule that matches it.

use std::convert::Infallible;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use bytes::Bytes;
use csilab_proto::{Method, Payload, csi};
use csilab_sim::lock::Mutex;
use csilab_sim::trace::{Call, Record, Reply, Work};
use csilab_sim::{Channel, Listener, Shortcut, Sim, Tasks, time};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use prost::Message;
use tokio::sync::oneshot;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::BoxFuture;
use tower::{Layer, Service, ServiceExt};

use super::locks::Locks;
use super::wire::{self, Answer};
use super::{Ending, Faults, Rule, When};

type OnCrash = Arc<dyn Fn(&FaultLayer) + Send + Sync>;

/// One driver process: it owns the tasks in which its calls run. Clones are handles to the same process.
///
/// A Go driver keeps working on a call whose caller has left, which is why the kubelet has an uncertain state. hyper
/// would drop the handler instead, so each call runs in a task of its own.
#[derive(Clone)]
pub struct FaultLayer(Arc<Process>);

struct Process {
    faults: Faults,
    driver: Option<Arc<str>>,
    node: String,
    /// What a crash takes away.
    memory: Mutex<(Tasks, Locks)>,
    on_crash: Mutex<Option<OnCrash>>,
}

/// A service behind a [`FaultLayer`].
#[derive(Clone)]
pub struct FaultService<S> {
    layer: FaultLayer,
    inner: S,
}

impl FaultLayer {
    pub(super) fn new(faults: Faults, driver: Option<Arc<str>>, node: &str) -> FaultLayer {
        let (memory, on_crash) = Default::default();
        FaultLayer(Arc::new(Process { faults, driver, node: node.into(), memory, on_crash }))
    }

    /// Kills the process: its calls stop where they stand, and their callers lose the connection.
    pub fn crash(&self) {
        let tasks = self.0.memory.lock().0.clone();
        tasks.kill();
    }

    /// Kills the process if it lives, and starts it again with no calls and no locks.
    pub fn restart(&self) {
        let (tasks, _) = std::mem::take(&mut *self.0.memory.lock());
        tasks.kill();
    }

    /// Calls `notify` at the instant at which a rule has crashed the process. It replaces any earlier one.
    pub fn on_crash(&self, notify: impl Fn(&FaultLayer) + Send + Sync + 'static) {
        *self.0.on_crash.lock() = Some(Arc::new(notify));
    }

    /// Puts it in front of both ways into a server.
    #[doc(hidden)]
    pub fn in_front_of(&self, Listener { channel, shortcut }: Listener) -> Listener {
        let shortcut = shortcut.map(|inner| -> Shortcut {
            let layer = self.clone();
            Arc::new(move |method, request| Box::pin(layer.clone().ask(inner.clone(), method, request)))
        });
        Listener { channel: Channel::new(self.layer(channel)), shortcut }
    }

    async fn ask(self, inner: Shortcut, method: Method, request: Bytes) -> Result<Bytes, Status> {
        let ((caller, answer), (tasks, arrival, _presence)) = (oneshot::channel(), self.admit());
        tasks.spawn(async move {
            if let Err(status) = wire::check_length(&request) {
                return drop(caller.send(Err(status)));
            }
            let message = request.clone();
            let work = |_| async move { Answer::of(inner(method, request).await) };
            caller.send(arrival.serve(method, message, work).await.into_result()).ok();
        });
        drop(tasks);
        answer.await.unwrap_or_else(|_| Answer::lost().into_result())
    }

    /// The tasks among which a new call runs, the call, and what its caller holds for as long as it waits.
    fn admit(&self) -> (Tasks, Arrival, Arc<()>) {
        let ((tasks, locks), presence) = (self.0.memory.lock().clone(), Arc::new(()));
        let arrival = Arrival {
            process: Arc::downgrade(&self.0),
            faults: self.0.faults.clone(),
            locks,
            driver: self.0.driver.clone(),
            node: self.0.node.clone(),
            is_present: Arc::downgrade(&presence),
        };
        (tasks, arrival, presence)
    }
}

impl<S> Layer<S> for FaultLayer {
    type Service = FaultService<S>;

    fn layer(&self, inner: S) -> FaultService<S> {
        FaultService { layer: self.clone(), inner }
    }
}

impl<S> Service<Request<Body>> for FaultService<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send> + Clone + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Response<Body>, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let inner = self.inner.clone();
        let Some(method) = Method::from_path(request.uri().path()) else { return Box::pin(inner.oneshot(request)) };
        let ((caller, answer), (tasks, arrival, presence)) = (oneshot::channel(), self.layer.admit());
        tasks.spawn(async move {
            let (mut head, body) = request.into_parts();
            let frames = match wire::read_request(body).await {
                Ok(frames) => frames,
                Err(status) => return drop(caller.send(status.into_http())),
            };
            let (message, clock) = (wire::first_message(&frames).unwrap_or_default(), arrival.faults.0.sim.clock());
            let (start, mut caller) = (clock.now(), Some(caller));
            let hand_over = |start| _ = caller.take().map(|caller| caller.send(start));
            let work = |turn: Turn| async move {
                if turn.has_waited {
                    wire::shorten_timeout(&mut head.headers, clock.now() - start);
                }
                let Ok(response) = inner.oneshot(Request::from_parts(head, Body::new(Full::new(frames)))).await;
                match is_stream(method) && turn.is_last {
                    true => Box::pin(Answer::relay(response, hand_over)).await,
                    false => Answer::read(response).await,
                }
            };
            let answer = arrival.serve(method, message, work).await;
            match caller {
                Some(caller) => drop(caller.send(answer.into_http())),
                None => answer.end().await,
            }
        });
        let process = self.layer.clone();
        Box::pin(async move {
            let (_alive_while_awaited, presence) = (process, presence);
            let response = answer.await.unwrap_or_else(|_| Answer::lost().into_http());
            // A stream's caller is there until it drops the body.
            Ok(match is_stream(method) {
                true => response.map(|body| Body::new(body.map_frame(move |frame| (&presence, frame).1))),
                false => response,
            })
        })
    }
}

fn is_stream(method: Method) -> bool {
    matches!(method, Method::GetMetadataAllocated | Method::GetMetadataDelta)
}

fn receive(sim: &Sim, driver: Option<Arc<str>>, node: String, method: Method, message: Bytes) -> Arc<Call> {
    let node_id = match method {
        Method::ControllerPublishVolume => {
            csi::ControllerPublishVolumeRequest::decode(&*message).map(|r| r.node_id).ok()
        }
        Method::ControllerUnpublishVolume => {
            csi::ControllerUnpublishVolumeRequest::decode(&*message).map(|r| r.node_id).ok()
        }
        _ => None,
    };
    let node = node_id.map_or(node, |id| sim.name_of(&id));
    let mut call = Call::new(sim.trace().next_call_id(), node, method, message);
    call.driver = driver;
    let call = Arc::new(call);
    tracing::debug!(id = call.id, node = call.node, request = ?call.request, "{method}");
    sim.trace().record(Record::Call(call.clone()));
    call
}

/// Who chose an answer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Driver,
    Injected,
    Crash,
}

/// A call that has reached a process.
struct Arrival {
    /// Weak, or a held call would keep alive the process that owns it.
    process: Weak<Process>,
    faults: Faults,
    locks: Locks,
    driver: Option<Arc<str>>,
    node: String,
    /// Alive while the caller waits.
    is_present: Weak<()>,
}

/// Where the driver's own work stands among the rules.
#[derive(Clone, Copy)]
struct Turn {
    /// Whether a rule has had the call first.
    has_waited: bool,
    /// Whether no rule will hold its answer back, or change it.
    is_last: bool,
}

impl Arrival {
    async fn serve<F>(self, method: Method, message: Bytes, work: impl FnOnce(Turn) -> F) -> Answer
    where
        F: Future<Output = Answer>,
    {
        let Arrival { process, faults, locks, driver, node, is_present } = self;
        let call = receive(&faults.0.sim, driver, node, method, message);
        faults.0.callers.lock().insert(call.id, is_present.clone());
        let serving = Serving { faults: &faults, locks, call, is_present };
        let (mut answer, source) = serving.decide(work).await;
        serving.record_reply(&mut answer, source);
        if source == Source::Crash
            && let Some(layer) = process.upgrade().map(FaultLayer)
        {
            layer.crash();
            let notify = layer.0.on_crash.lock().clone();
            notify.inspect(|notify| notify(&layer));
        }
        answer
    }
}

/// One call on its way.
struct Serving<'a> {
    faults: &'a Faults,
    locks: Locks,
    call: Arc<Call>,
    is_present: Weak<()>,
}

impl Drop for Serving<'_> {
    fn drop(&mut self) {
        // After a reset, another call may have this ID.
        let mut callers = self.faults.0.callers.lock();
        if callers.get(&self.call.id).is_some_and(|caller| caller.ptr_eq(&self.is_present)) {
            callers.remove(&self.call.id);
        }
    }
}

impl Serving<'_> {
    async fn decide<F: Future<Output = Answer>>(&self, work: impl FnOnce(Turn) -> F) -> (Answer, Source) {
        if let Some(answer) = self.faults.intercepted(&self.call) {
            return (Answer::of(answer), Source::Injected);
        }
        let rule = self.faults.take(&self.call);
        let rule = rule.as_deref();
        if let Some(ended) = self.strike(rule, When::Before).await {
            return ended;
        }
        let holds_lock = rule.is_some_and(|rule| rule.fault.when == Some(When::During));
        let lock = match self.locks.enter(self.faults, &self.call, holds_lock) {
            Ok(lock) => lock,
            Err(aborted) => return (Answer::error(aborted), Source::Injected),
        };
        if let Some(ended) = self.strike(rule, When::During).await {
            return ended;
        }
        let comes_after =
            |rule: &&Rule| rule.fault.when == Some(When::After) || matches!(rule.ending, Some(Ending::Rewrite(_)));
        let mut answer = work(Turn { has_waited: rule.is_some(), is_last: rule.filter(comes_after).is_none() }).await;
        drop(lock);
        let work = Work::new(self.call.clone(), answer.code().into(), self.payload(&answer), self.is_abandoned());
        self.faults.0.sim.trace().record(Record::Work(work));

        if !answer.is_ok() {
            rule.filter(comes_after).inspect(|rule| rule.count.miss());
            return (answer, Source::Driver);
        } else if let Some(ended) = self.strike(rule, When::After).await {
            return ended;
        } else if let Some(Rule { ending: Some(Ending::Rewrite(fields)), .. }) = rule
            && answer.rewrite(|message| fields.apply_to(message)).is_some()
        {
            return (answer, Source::Injected);
        }
        (answer, Source::Driver)
    }

    /// Does what the rule says, if this is its moment. Gives the answer if that ends the call.
    async fn strike(&self, rule: Option<&Rule>, now: When) -> Option<(Answer, Source)> {
        let rule = rule.filter(|rule| rule.fault.when.unwrap_or_default() == now)?;
        if let Some(delay) = rule.fault.delay {
            time::sleep(delay.0).await;
        }
        if let Some(gate) = &rule.fault.hold {
            self.faults.0.sim.gates().pass(gate).await;
        }
        Some(match rule.ending.as_ref()? {
            Ending::Error(status) => (Answer::error(status.clone()), Source::Injected),
            Ending::Reply(fields) => (Answer::ok(fields.apply_to(Bytes::new())?), Source::Injected),
            Ending::Rewrite(_) => return None,
            Ending::Malformed => (Answer::malformed(), Source::Injected),
            Ending::Disconnect => (Answer::lost(), Source::Injected),
            Ending::Crash => (Answer::lost(), Source::Crash),
        })
    }

    fn record_reply(&self, answer: &mut Answer, source: Source) {
        let mut reply = Reply::new(self.call.clone(), answer.code().into(), answer.text().into());
        (reply.injected, reply.abandoned) = (source != Source::Driver, self.is_abandoned());
        reply.response = self.payload(answer).filter(|_| answer.is_ok());
        tracing::debug!(id = self.call.id, code = %reply.code, reply.injected, "{} answered", self.call.method);
        let trace = self.faults.0.sim.trace();
        trace.record(Record::Reply(reply));
        // Kubernetes would mangle a secret beyond recognition on its way to an event, so it never gets one.
        // Most texts are empty, and glibc is slow to compare two of those.
        if !answer.text().is_empty()
            && !answer.is_relayed()
            && let masked = trace.mask(answer.text())
            && masked != answer.text()
        {
            answer.reword(masked);
        }
    }

    fn payload(&self, answer: &Answer) -> Option<Payload> {
        answer.first_message().map(|bytes| Payload::response(self.call.method, bytes))
    }

    fn is_abandoned(&self) -> bool {
        self.is_present.strong_count() == 0
    }
}
