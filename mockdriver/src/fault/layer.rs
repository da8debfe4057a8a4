//! Records each call and applies the rule that matches it.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use csilab_proto::{Method, Payload, csi};
use csilab_sim::Tasks;
use csilab_sim::trace::{Call, Record, Reply, Work};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use prost::Message;
use tokio::sync::oneshot;
use tonic::body::Body;
use tonic::codegen::BoxFuture;
use tonic::{Code, Status};
use tower::{Layer, Service, ServiceExt};

use super::{Fault, Faults, When};

/// A gRPC message begins with a compression flag and a four-byte length.
const FRAME_HEADER: usize = 5;

/// One driver process: it owns the tasks in which its calls run.
///
/// A Go driver keeps working on a call whose caller has left, which is why the kubelet has an uncertain state. hyper
/// would drop the handler instead, so each call runs in a task of its own.
#[derive(Clone)]
pub struct FaultLayer {
    faults: Faults,
    node: Arc<str>,
    tasks: Tasks,
}

/// A service behind a [`FaultLayer`].
#[derive(Clone)]
pub struct FaultService<S> {
    layer: FaultLayer,
    inner: S,
}

impl FaultLayer {
    pub(super) fn new(faults: Faults, node: &str) -> FaultLayer {
        FaultLayer { faults, node: node.into(), tasks: Tasks::default() }
    }

    /// Kills the process: its calls stop where they stand, and their callers lose the connection.
    pub fn crash(&self) {
        self.tasks.kill();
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
        let (caller, answer) = oneshot::channel();
        let (faults, node) = (self.layer.faults.clone(), self.layer.node.clone());
        self.layer.tasks.spawn(async move {
            let response = match receive(&faults, &node, method, request).await {
                Ok((call, request)) => serve(&faults, call, inner.oneshot(request), &caller).await,
                Err(status) => status.into_http(),
            };
            let _ = caller.send(response);
        });
        // The text depends on the server's gRPC library; this is the one in the recordings.
        let lost = |_| Status::unavailable("Cancelling all calls").into_http();
        Box::pin(async move { Ok(answer.await.unwrap_or_else(lost)) })
    }
}

/// Reads and records a request, and gives it back whole.
async fn receive(
    faults: &Faults,
    node: &str,
    method: Method,
    request: Request<Body>,
) -> Result<(Arc<Call>, Request<Body>), Status> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let message = first_message(&body).unwrap_or_default();
    let node_id = match method {
        Method::ControllerPublishVolume => {
            csi::ControllerPublishVolumeRequest::decode(&*message).map(|r| r.node_id).ok()
        }
        Method::ControllerUnpublishVolume => {
            csi::ControllerUnpublishVolumeRequest::decode(&*message).map(|r| r.node_id).ok()
        }
        _ => None,
    };
    let node = node_id.map_or_else(|| node.into(), |id| faults.sim.name_of(&id));
    let call = Arc::new(Call::new(faults.sim.trace().next_call_id(), node, method, message));
    tracing::debug!(id = call.id, node = call.node, request = ?call.request, "{method}");
    faults.sim.trace().record(Record::Call(call.clone()));
    Ok((call, Request::from_parts(head, Body::new(Full::new(body)))))
}

async fn serve(
    faults: &Faults,
    call: Arc<Call>,
    work: impl Future<Output = Result<Response<Body>, Infallible>>,
    caller: &oneshot::Sender<Response<Body>>,
) -> Response<Body> {
    let (trace, rule) = (faults.sim.trace(), faults.take(&call));
    let reply = |status: &Status, injected| {
        let mut reply = Reply::new(call.clone(), status.code().into(), status.message().into());
        (reply.injected, reply.abandoned) = (injected, caller.is_closed());
        tracing::debug!(id = call.id, code = %reply.code, injected, "{} answered", call.method);
        trace.record(Record::Reply(reply));
    };
    let refuse = |status: Status| {
        reply(&status, true);
        status.into_http()
    };

    if let Err(status) = strike(faults, rule.as_ref(), When::Before).await {
        return refuse(status);
    }
    let Ok(response) = work.await;
    let (status, message, response) = buffer(response).await;
    let message = message.map(|bytes| Payload::response(call.method, bytes));
    trace.record(Record::Work(Work::new(call.clone(), status.code().into(), message, caller.is_closed())));
    if status.code() == Code::Ok
        && let Err(status) = strike(faults, rule.as_ref(), When::After).await
    {
        return refuse(status);
    }
    reply(&status, false);
    response
}

async fn strike(faults: &Faults, rule: Option<&Fault>, now: When) -> Result<(), Status> {
    let Some(rule) = rule.filter(|rule| rule.when.unwrap_or_default() == now) else { return Ok(()) };
    if let Some(delay) = rule.delay {
        tokio::time::sleep(delay.0).await;
    }
    if let Some(gate) = &rule.hold {
        faults.sim.gates().pass(gate).await;
    }
    match rule.error {
        Some(code) if code.0 != Code::Ok => {
            Err(Status::new(code.0, rule.message.as_deref().unwrap_or("injected fault")))
        }
        _ => Ok(()),
    }
}

/// Reads a response to its end. Gives its status, its first message, and an equal response.
async fn buffer(response: Response<Body>) -> (Status, Option<Bytes>, Response<Body>) {
    let (head, body) = response.into_parts();
    if let Some(status) = Status::from_header_map(&head.headers) {
        return (status, None, Response::from_parts(head, body));
    }
    let body = match body.collect().await {
        Ok(body) => body,
        Err(status) => return (status.clone(), None, status.into_http()),
    };
    let (trailers, bytes) = (body.trailers().cloned(), body.to_bytes());
    let status = trailers.as_ref().and_then(Status::from_header_map);
    let status = status.unwrap_or_else(|| Status::internal("server closed the stream without sending trailers"));
    let message = first_message(&bytes);
    (status, message, Response::from_parts(head, Body::new(Full::new(bytes).with_trailers(ready(trailers.map(Ok))))))
}

fn first_message(frames: &Bytes) -> Option<Bytes> {
    let [_compressed, length @ ..] = *frames.first_chunk::<FRAME_HEADER>()?;
    let end = FRAME_HEADER.checked_add(u32::from_be_bytes(length) as usize)?;
    (end <= frames.len()).then(|| frames.slice(FRAME_HEADER..end))
}
