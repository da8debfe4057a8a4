//! Lets through the requests whose `:authority` is a socket path.
//!
//! A Go client that dials a bare path sends that path, as the kubelet does to register a plugin, and h2 resets such a
//! stream before any service sees it. So this rewrites the header on the way in. Header compression keeps state for a
//! whole connection, so either every header block is rewritten or none is; the first request decides, and most
//! connections cost nothing after it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, BytesMut};
use http::uri::Authority;
use loona_hpack::Decoder;
use loona_hpack::encoder::encode_integer;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

// From RFC 9113.
const PREFACE: usize = 24;
const FRAME_HEADER: usize = 9;
const DEFAULT_FRAME_SIZE: usize = 16_384;
const DEFAULT_TABLE_SIZE: usize = 4096;
const HEADERS: u8 = 0x1;
const CONTINUATION: u8 = 0x9;
const END_STREAM: u8 = 0x1;
const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;

/// Far above what the server accepts, so it only bounds the memory used here.
const LARGEST_BLOCK: usize = 1 << 18;

pub(super) struct AnyAuthority<T> {
    io: T,
    /// None once the connection is known to need no help.
    rewriter: Option<Rewriter>,
    output: BytesMut,
}

struct Rewriter {
    input: BytesMut,
    /// Bytes that go through unread: the preface, or the rest of a frame that holds no headers.
    skip: usize,
    decoder: Decoder<'static>,
    has_rewritten: bool,
}

/// A HEADERS frame with its CONTINUATION frames.
struct Block {
    frames_length: usize,
    flags: u8,
    stream: u32,
    fields: Vec<u8>,
}

struct Malformed;

impl<T> AnyAuthority<T> {
    pub fn new(io: T) -> AnyAuthority<T> {
        let mut decoder = Decoder::new();
        decoder.set_max_allowed_table_size(DEFAULT_TABLE_SIZE);
        let rewriter = Rewriter { input: BytesMut::new(), skip: PREFACE, decoder, has_rewritten: false };
        AnyAuthority { io, rewriter: Some(rewriter), output: BytesMut::new() }
    }
}

impl Rewriter {
    /// Moves what it can from its input to `output`. Says whether it is still needed.
    fn advance(&mut self, output: &mut BytesMut) -> Result<bool, Malformed> {
        loop {
            let through = self.skip.min(self.input.len());
            output.put(self.input.split_to(through));
            self.skip -= through;
            let Some((length, kind, ..)) = frame_header(&self.input) else { return Ok(true) };
            if kind != HEADERS {
                self.skip = FRAME_HEADER + length;
                continue;
            }
            let Some(block) = read_block(&self.input)? else { return Ok(true) };
            let (fields, replaced) = self.recode(&block.fields)?;
            if !replaced && !self.has_rewritten {
                return Ok(false);
            }
            self.has_rewritten = true;
            self.input.advance(block.frames_length);
            write_block(&Block { fields, ..block }, output);
        }
    }

    /// Gives the fields as plain literals, which need no shared table, and whether the authority was replaced.
    fn recode(&mut self, fields: &[u8]) -> Result<(Vec<u8>, bool), Malformed> {
        let (mut literals, mut replaced) = (Vec::new(), false);
        let decoded = self.decoder.decode_with_cb(fields, |name, value| {
            let refused = *name == *b":authority" && Authority::try_from(&*value).is_err();
            replaced |= refused;
            if literals.len() <= LARGEST_BLOCK {
                literals.push(0);
                for text in [&*name, if refused { b"localhost" } else { &*value }] {
                    literals.extend(encode_integer(text.len(), 7));
                    literals.extend(text);
                }
            }
        });
        if decoded.is_ok() && literals.len() <= LARGEST_BLOCK { Ok((literals, replaced)) } else { Err(Malformed) }
    }
}

/// A frame's length, type, flags and stream.
fn frame_header(input: &[u8]) -> Option<(usize, u8, u8, u32)> {
    let mut header = input.get(..FRAME_HEADER)?;
    Some((header.get_uint(3) as usize, header.get_u8(), header.get_u8(), header.get_u32()))
}

/// Gives nothing while the block is incomplete.
fn read_block(input: &[u8]) -> Result<Option<Block>, Malformed> {
    let mut block = Block { frames_length: 0, flags: 0, stream: 0, fields: Vec::new() };
    while let Some((length, kind, flags, stream)) = frame_header(&input[block.frames_length..]) {
        let (is_first, start) = (block.frames_length == 0, block.frames_length + FRAME_HEADER);
        if start + length > LARGEST_BLOCK || !(is_first || (kind, stream) == (CONTINUATION, block.stream)) {
            return Err(Malformed);
        }
        let Some(mut payload) = input.get(start..start + length) else { break };
        if is_first {
            (block.flags, block.stream) = (flags, stream);
            let padding = if flags & PADDED == 0 { 0 } else { payload.try_get_u8().map_err(|_| Malformed)? };
            let end = payload.len().checked_sub(padding.into()).ok_or(Malformed)?;
            payload = payload.get(if flags & PRIORITY == 0 { 0 } else { 5 }..end).ok_or(Malformed)?;
        }
        block.fields.extend(payload);
        block.frames_length = start + length;
        if flags & END_HEADERS != 0 {
            return Ok(Some(block));
        }
    }
    Ok(None)
}

fn write_block(block: &Block, output: &mut BytesMut) {
    let (mut rest, mut kind, mut flags) = (&block.fields[..], HEADERS, block.flags & END_STREAM);
    loop {
        let part;
        (part, rest) = rest.split_at(rest.len().min(DEFAULT_FRAME_SIZE));
        output.put_uint(part.len() as u64, 3);
        output.put_slice(&[kind, if rest.is_empty() { flags | END_HEADERS } else { flags }]);
        output.put_u32(block.stream);
        output.put_slice(part);
        if rest.is_empty() {
            return;
        }
        (kind, flags) = (CONTINUATION, 0);
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for AnyAuthority<T> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        while this.output.is_empty() {
            let Some(rewriter) = &mut this.rewriter else { return Pin::new(&mut this.io).poll_read(context, buffer) };
            let mut space = [0; 4096];
            let mut read = ReadBuf::new(&mut space);
            ready!(Pin::new(&mut this.io).poll_read(context, &mut read))?;
            if read.filled().is_empty() {
                return Poll::Ready(Ok(()));
            }
            rewriter.input.put_slice(read.filled());
            match rewriter.advance(&mut this.output) {
                Ok(true) => {}
                Err(Malformed) if rewriter.has_rewritten => {
                    return Poll::Ready(Err(io::Error::new(io::ErrorKind::InvalidData, "malformed HTTP/2 headers")));
                }
                // The server can make its own answer to bad headers.
                Ok(false) | Err(Malformed) => {
                    this.output.put_slice(&rewriter.input);
                    this.rewriter = None;
                }
            }
        }
        buffer.put_slice(&this.output.split_to(this.output.len().min(buffer.remaining())));
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for AnyAuthority<T> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(context, data)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(context, data)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn request(encoder: &mut loona_hpack::Encoder, stream: u32, authority: &str, filler: &[u8]) -> BytesMut {
        let fields = encoder.encode([(&b":authority"[..], authority.as_bytes()), (b"filler", filler)]);
        let mut frames = BytesMut::new();
        write_block(&Block { frames_length: 0, flags: 0, stream, fields }, &mut frames);
        frames
    }

    /// Feeds the bytes in pieces. Gives the output, unless the rewriter gave up.
    fn rewrite(input: &[u8], piece: usize) -> Option<BytesMut> {
        let (mut rewriter, mut output) = (AnyAuthority::new(()).rewriter?, BytesMut::new());
        for piece in [&[0; PREFACE], input].concat().chunks(piece) {
            rewriter.input.put_slice(piece);
            rewriter.advance(&mut output).ok().filter(|needed| *needed)?;
        }
        Some(output.split_off(PREFACE))
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn changes_only_the_authority_however_the_bytes_arrive(piece in 1..5000_usize, filler in 0..40_000_usize) {
            let (mut encoder, filler) = (loona_hpack::Encoder::new(), vec![b'x'; filler]);
            let data = [0, 0, 2, 0, END_STREAM, 0, 0, 0, 1, HEADERS, HEADERS];
            let (first, second) = (request(&mut encoder, 1, "/a.sock", &filler), request(&mut encoder, 3, "/a.sock", &filler));
            let mut output = rewrite(&[&first[..], &data, &second].concat(), piece).unwrap();
            for (stream, then) in [(1, &data[..]), (3, &[])] {
                let block = read_block(&output).ok().flatten().unwrap();
                let wanted = [(b":authority".to_vec(), b"localhost".to_vec()), (b"filler".to_vec(), filler.clone())];
                prop_assert_eq!((block.stream, Decoder::new().decode(&block.fields).unwrap()), (stream, wanted.into()));
                output.advance(block.frames_length);
                prop_assert_eq!(&output.split_to(then.len())[..], then);
            }
        }

        #[test]
        fn garbage_gives_a_whole_block_or_nothing(flags: u8, payload in prop::collection::vec(any::<u8>(), 0..40)) {
            let first = request(&mut loona_hpack::Encoder::new(), 1, "/a.sock", b"");
            let header = [0, 0, payload.len() as u8, HEADERS, flags | END_HEADERS, 0, 0, 0, 3];
            if let Some(mut output) = rewrite(&[&first[..], &header, &payload].concat(), 7) {
                for _ in 0..2 {
                    output.advance(read_block(&output).ok().flatten().unwrap().frames_length);
                }
                prop_assert!(output.is_empty());
            }
        }
    }

    #[test]
    fn steps_aside_for_an_ordinary_authority() {
        assert_eq!(rewrite(&request(&mut loona_hpack::Encoder::new(), 1, "localhost", b""), 100), None);
    }
}
