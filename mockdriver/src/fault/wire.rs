//! gRPC's framing of messages and statuses in HTTP/2.

use std::future::ready;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, header};
use http_body_util::channel::{Channel, Sender};
use http_body_util::{BodyExt, Full, Limited};
use tonic::body::Body;
use tonic::{Code, Status};

/// A gRPC message begins with a compression flag and a four-byte length.
const FRAME_HEADER: usize = 5;
/// Four times what gRPC servers accept by default, so that the driver's own limit is the one that shows.
pub(crate) const LARGEST_REQUEST: usize = 16 << 20;

/// Marks a response that must not be sent: a server on a socket closes the connection instead.
#[derive(Clone, Copy)]
pub(crate) struct ConnectionLost;

/// The way to a caller that has had the start of a stream.
type Relay = Sender<Bytes, Status>;

/// A response that has been read to its end, or made up.
pub(super) struct Answer {
    /// None if it is OK.
    failure: Option<Status>,
    content: Content,
}

enum Content {
    /// The status says it all.
    Nothing,
    Message(Bytes),
    ConnectionLost,
    Http(Box<Http>),
}

/// As a service has sent it.
struct Http {
    head: http::response::Parts,
    frames: Bytes,
    trailers: Option<HeaderMap>,
    relay: Option<Relay>,
}

impl Answer {
    fn of_http(http: Http) -> Answer {
        let status = status_in(&http.head.headers).unwrap_or_else(|| status_at_end(http.trailers.as_ref()));
        Answer { failure: Some(status).filter(|it| it.code() != Code::Ok), content: Content::Http(Box::new(http)) }
    }

    pub async fn read(response: Response<Body>) -> Answer {
        let (head, body) = response.into_parts();
        if status_in(&head.headers).is_some() {
            return Answer::of_http(Http { head, frames: Bytes::new(), trailers: None, relay: None });
        }
        let (mut body, mut chunks, mut trailers) = (body, Vec::new(), None);
        while let Some(frame) = body.frame().await {
            match frame.map(|frame| frame.into_data()) {
                Ok(Ok(chunk)) => chunks.push(chunk),
                Ok(Err(other)) => trailers = other.into_trailers().ok(),
                // What a stream had sent before it broke still counts.
                Err(status) => {
                    let _ = status.add_header(trailers.insert(HeaderMap::new()));
                    break;
                }
            }
        }
        Answer::of_http(Http { head, frames: chunks.concat().into(), trailers, relay: None })
    }

    /// Reads a stream while `hand_over` passes it on. It keeps only the first message, and holds the trailers back.
    pub async fn relay(response: Response<Body>, hand_over: impl FnOnce(Response<Body>)) -> Answer {
        if status_in(response.headers()).is_some() {
            return Answer::read(response).await;
        }
        let ((head, mut body), (mut relay, outgoing)) = (response.into_parts(), Channel::new(1));
        hand_over(Response::from_parts(head.clone(), Body::new(outgoing)));
        let (mut frames, mut trailers, mut is_heard) = (Bytes::new(), None, true);
        while let Some(frame) = body.frame().await {
            match frame.map(|frame| frame.into_data()) {
                Ok(Ok(chunk)) => {
                    if first_message(&frames).is_none() && frames.len() <= LARGEST_REQUEST && frames.first() != Some(&1)
                    {
                        frames = [&frames[..], &chunk].concat().into();
                    }
                    is_heard = is_heard && relay.send_data(chunk).await.is_ok();
                }
                Ok(Err(other)) => trailers = other.into_trailers().ok(),
                Err(status) => {
                    let _ = status.add_header(trailers.insert(HeaderMap::new()));
                    break;
                }
            }
        }
        Answer::of_http(Http { head, frames, trailers, relay: Some(relay) })
    }

    pub fn is_relayed(&self) -> bool {
        matches!(&self.content, Content::Http(http) if http.relay.is_some())
    }

    /// Ends a stream that has been relayed.
    pub async fn end(self) {
        if let Content::Http(http) = self.content
            && let Some((mut relay, trailers)) = http.relay.zip(http.trailers)
        {
            relay.send_trailers(trailers).await.ok();
        }
    }

    /// Gives an error another text.
    pub fn reword(&mut self, message: String) {
        *self = Answer::error(Status::new(self.code(), message));
    }

    pub fn of(result: Result<Bytes, Status>) -> Answer {
        result.map_or_else(Answer::error, Answer::ok)
    }

    pub fn error(status: Status) -> Answer {
        Answer { failure: Some(status), content: Content::Nothing }
    }

    pub fn ok(message: Bytes) -> Answer {
        Answer { failure: None, content: Content::Message(message) }
    }

    /// An OK whose message ends in the middle of a field. Clients report that as `Internal`.
    pub fn malformed() -> Answer {
        Answer { failure: Some(Status::internal("")), ..Answer::ok(Bytes::from_static(&[0x0a, 0x7f, 0xff])) }
    }

    /// What a caller sees when its connection goes.
    pub fn lost() -> Answer {
        // The text depends on the server's gRPC library; this is the one in the recordings.
        Answer { failure: Some(Status::unavailable("Cancelling all calls")), content: Content::ConnectionLost }
    }

    pub fn code(&self) -> Code {
        self.failure.as_ref().map_or(Code::Ok, Status::code)
    }

    /// That of its status.
    pub fn text(&self) -> &str {
        self.failure.as_ref().map_or("", Status::message)
    }

    pub fn is_ok(&self) -> bool {
        self.code() == Code::Ok
    }

    pub fn first_message(&self) -> Option<Bytes> {
        match &self.content {
            Content::Message(message) => Some(message.clone()),
            Content::Http(http) => first_message(&http.frames),
            Content::Nothing | Content::ConnectionLost => None,
        }
    }

    /// Passes each message through `change`, unless one is compressed or `change` gives nothing for it.
    pub fn rewrite(&mut self, change: impl Fn(Bytes) -> Option<Bytes>) -> Option<()> {
        match &mut self.content {
            Content::Message(message) => *message = change(message.clone())?,
            Content::Http(http) => {
                let (mut rest, mut frames) = (http.frames.clone(), Vec::new());
                while !rest.is_empty() {
                    let message = first_message(&rest)?;
                    rest = rest.slice(FRAME_HEADER + message.len()..);
                    frames.extend(frame(&change(message)?));
                }
                http.head.headers.remove(header::CONTENT_LENGTH);
                http.frames = frames.into();
            }
            Content::Nothing | Content::ConnectionLost => {}
        }
        Some(())
    }

    /// For a caller that took the shortcut. A malformed message is passed on, for it to trip over.
    pub fn into_result(self) -> Result<Bytes, Status> {
        self.first_message().ok_or_else(|| self.failure.unwrap_or_else(|| Status::ok("")))
    }

    pub fn into_http(self) -> Response<Body> {
        let body = |frames, trailers: Option<_>| Body::new(Full::new(frames).with_trailers(ready(trailers.map(Ok))));
        let status = || self.failure.unwrap_or_else(|| Status::ok("")).into_http();
        match self.content {
            Content::Nothing => status(),
            Content::ConnectionLost => {
                let mut response = status();
                response.extensions_mut().insert(ConnectionLost);
                response
            }
            Content::Message(message) => {
                let trailers = HeaderMap::from_iter([(Status::GRPC_STATUS, HeaderValue::from_static("0"))]);
                let mut response = Response::new(body(frame(&message).into(), Some(trailers)));
                response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
                response
            }
            Content::Http(http) if http.frames.is_empty() && http.trailers.is_none() => {
                Response::from_parts(http.head, Body::empty())
            }
            Content::Http(http) => Response::from_parts(http.head, body(http.frames, http.trailers)),
        }
    }
}

fn status_at_end(trailers: Option<&HeaderMap>) -> Status {
    trailers
        .and_then(status_in)
        .unwrap_or_else(|| Status::internal("server closed the stream without sending trailers"))
}

/// Takes the time that a call has waited off its `grpc-timeout`.
pub(super) fn shorten_timeout(headers: &mut HeaderMap, waited: Duration) {
    const UNITS: [(&str, u128); 6] = [
        ("n", 1),
        ("u", 1000),
        ("m", 1_000_000),
        ("S", 1_000_000_000),
        ("M", 60_000_000_000),
        ("H", 3_600_000_000_000),
    ];
    let Some(header) = headers.get_mut("grpc-timeout") else { return };
    let nanos = |(unit, size): &(&str, u128)| {
        Some(u128::from(header.to_str().ok()?.strip_suffix(unit)?.parse::<u32>().ok()?) * size)
    };
    let Some(left) = UNITS.iter().find_map(nanos).map(|nanos| nanos.saturating_sub(waited.as_nanos()).max(1)) else {
        return;
    };
    // gRPC allows eight digits.
    let text =
        UNITS.iter().find(|(_, size)| left / size < 100_000_000).map(|(unit, size)| format!("{}{unit}", left / size));
    if let Some(shorter) = text.and_then(|text| text.parse().ok()) {
        *header = shorter;
    }
}

fn status_in(headers: &HeaderMap) -> Option<Status> {
    // tonic panics on details that are not base64, and a driver can send anything.
    let wanted = [Status::GRPC_STATUS, Status::GRPC_MESSAGE];
    match headers.get(Status::GRPC_STATUS)? {
        code if code == "0" => Some(Status::ok("")),
        _ => Status::from_header_map(
            &wanted.into_iter().filter_map(|name| Some((name.clone(), headers.get(name)?.clone()))).collect(),
        ),
    }
}

/// Reads a request's frames into memory of their own: a slice of the connection's buffer would keep all of it alive.
pub(super) async fn read_request(body: Body) -> Result<Bytes, Status> {
    match Limited::new(body, FRAME_HEADER + LARGEST_REQUEST).collect().await {
        Ok(body) => Ok(Bytes::copy_from_slice(&body.to_bytes())),
        Err(error) => Err(error.downcast::<Status>().map_or_else(|_| too_large(), |status| *status)),
    }
}

pub(super) fn check_length(request: &[u8]) -> Result<(), Status> {
    if request.len() > LARGEST_REQUEST { Err(too_large()) } else { Ok(()) }
}

fn too_large() -> Status {
    Status::resource_exhausted(format!("the request is larger than {LARGEST_REQUEST} bytes"))
}

/// Gives nothing for a message that is cut short or compressed.
pub(super) fn first_message(frames: &Bytes) -> Option<Bytes> {
    let [compressed, length @ ..] = *frames.first_chunk::<FRAME_HEADER>()?;
    let end = FRAME_HEADER.checked_add(u32::from_be_bytes(length) as usize)?;
    (compressed == 0 && end <= frames.len()).then(|| frames.slice(FRAME_HEADER..end))
}

fn frame(message: &[u8]) -> Vec<u8> {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat()
}
