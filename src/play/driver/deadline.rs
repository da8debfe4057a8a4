//! Tells a driver how long its caller will wait.

use std::time::Duration;

use csilab_sim::Deadline;
use tonic::body::Body;
use tonic::codegen::http::Request;

const HEADER: &str = "grpc-timeout";
/// gRPC allows eight digits.
const MOST_MILLISECONDS: u128 = 99_999_999;

/// In virtual time. None for a call that a fault has held until its caller left: the trace still wants its answer.
pub(super) fn time_left(request: &Request<Body>) -> Option<Duration> {
    let Deadline(moment) = request.extensions().get()?;
    Some(moment.saturating_duration_since(tokio::time::Instant::now())).filter(|left| !left.is_zero())
}

pub(super) fn is_announced(request: &Request<Body>) -> bool {
    request.headers().contains_key(HEADER)
}

pub(super) fn announce(request: &mut Request<Body>, timeout: Duration) {
    if let Ok(value) = format!("{}m", timeout.as_millis().clamp(1, MOST_MILLISECONDS)).parse() {
        request.headers_mut().insert(HEADER, value);
    }
}
