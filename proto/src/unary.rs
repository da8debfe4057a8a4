//! Unary calls as bare protobuf: for callers that share one path for all methods, and for servers in their process.

use bytes::{Buf, BufMut, Bytes};
use prost::Message;
use tonic::codec::{BufferSettings, Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::{Request, Response, Status};

use crate::{Method, Rpc};

/// Decodes a message, and fails as tonic would.
pub fn decode<M: Message + Default>(bytes: Bytes) -> Result<M, Status> {
    M::decode(bytes).map_err(|error| Status::internal(error.to_string()))
}

async fn answer<R: Rpc, F>(request: Bytes, handler: impl FnOnce(Request<R>) -> F) -> Result<Bytes, Status>
where
    F: Future<Output = Result<Response<R::Response>, Status>>,
{
    let answer = handler(Request::new(decode(request)?));
    Ok(answer.await?.get_ref().encode_to_vec().into())
}

macro_rules! services {
    ($($function:ident($service:path) { $($method:ident => $handler:ident,)* })*) => {
        $(#[doc = concat!("Has a [`", stringify!($service), "`] answer an encoded request.")]
        pub async fn $function(service: &impl $service, method: Method, request: Bytes) -> Result<Bytes, Status> {
            match method {
                $(Method::$method => answer(request, |request| service.$handler(request)).await,)*
                _ => Err(Status::unimplemented("")),
            }
        })*
    };
}

include!(concat!(env!("OUT_DIR"), "/services.rs"));

/// The codec for messages that are encoded already.
pub struct Encoded;

impl Codec for Encoded {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Encoded;
    type Decoder = Encoded;

    fn encoder(&mut self) -> Encoded {
        Encoded
    }

    fn decoder(&mut self) -> Encoded {
        Encoded
    }
}

impl Encoder for Encoded {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put(message);
        Ok(())
    }

    fn buffer_settings(&self) -> BufferSettings {
        crate::codec::buffers()
    }
}

impl Decoder for Encoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }

    fn buffer_settings(&self) -> BufferSettings {
        crate::codec::buffers()
    }
}
