//! A client's connection to a driver in another process.

use std::convert::Infallible;
use std::error::Error;
use std::sync::Arc;

use csilab_sim::Channel;
use http::{Request, Response, Uri};
use http_body_util::BodyExt;
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::sync::Mutex;
use tonic::Status;
use tonic::body::Body;

use super::{Endpoint, socket};

struct Upstream {
    endpoint: Endpoint,
    sender: Mutex<Option<SendRequest<Body>>>,
}

/// A channel to the server at `endpoint`, for any generated tonic client or as the far side of a proxy.
///
/// It connects at the first call, and again after a connection is lost. It passes bytes on without decoding them. As
/// in grpc-go, and unlike tonic's own channel, every failure to connect and every broken connection is `Unavailable`.
pub fn dial(endpoint: Endpoint) -> Channel {
    let upstream = Arc::new(Upstream { endpoint, sender: Mutex::default() });
    Channel::new(tower::service_fn(move |request| {
        let upstream = upstream.clone();
        async move { Ok::<_, Infallible>(upstream.forward(request).await.unwrap_or_else(Status::into_http)) }
    }))
}

impl Upstream {
    async fn forward(&self, mut request: Request<Body>) -> Result<Response<Body>, Status> {
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let uri = Uri::builder().scheme("http").authority("localhost").path_and_query(path).build();
        *request.uri_mut() = uri.map_err(|error| Status::internal(error.to_string()))?;
        let has_deadline = request.headers().contains_key("grpc-timeout");
        let failed = move |error| broken(&error, has_deadline);
        let response = self.sender().await?.send_request(request).await.map_err(failed)?;
        Ok(response.map(|body| Body::new(body.map_err(failed))))
    }

    async fn sender(&self) -> Result<SendRequest<Body>, Status> {
        let mut known = self.sender.lock().await;
        if let Some(sender) = known.as_ref().filter(|sender| !sender.is_closed()) {
            return Ok(sender.clone());
        }
        let io = socket::connect(&self.endpoint).await;
        let io = io.map_err(|error| Status::unavailable(format!("cannot connect to {}: {error}", self.endpoint)))?;
        let handshake = http2::handshake(TokioExecutor::new(), TokioIo::new(io)).await;
        let (sender, connection) = handshake.map_err(|error| broken(&error, false))?;
        tokio::spawn(connection);
        Ok(known.insert(sender).clone())
    }
}

fn broken(error: &hyper::Error, has_deadline: bool) -> Status {
    let cause = error.source();
    let reset = cause.and_then(|cause| cause.downcast_ref::<h2::Error>()).filter(|cause| cause.is_reset());
    match reset.and_then(h2::Error::reason) {
        // This is how a Go server ends a call whose deadline has passed.
        Some(h2::Reason::CANCEL) if has_deadline => Status::deadline_exceeded("context deadline exceeded"),
        Some(h2::Reason::CANCEL) => Status::cancelled("the server cancelled the call"),
        Some(reason) if reason != h2::Reason::REFUSED_STREAM => {
            Status::internal(format!("the server reset the stream: {reason}"))
        }
        _ => Status::unavailable(format!("the connection broke: {}", cause.unwrap_or(error))),
    }
}
