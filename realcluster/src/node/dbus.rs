//! As much of D-Bus's wire format as a stand-in for logind needs. All of it is little-endian.

const HEADER: usize = 16;
const METHOD_RETURN: u8 = 2;
const ERROR: u8 = 3;
const SIGNAL: u8 = 4;

const PATH: u8 = 1;
const INTERFACE: u8 = 2;
const MEMBER: u8 = 3;
const ERROR_NAME: u8 = 4;
const REPLY_SERIAL: u8 = 5;
const SIGNATURE: u8 = 8;
const UNIX_FDS: u8 = 9;

/// A method call that has arrived.
pub(super) struct Call {
    serial: u32,
    pub member: String,
}

fn number_at(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

impl Call {
    /// Takes the first message off `received`, once it is all there.
    pub fn take(received: &mut Vec<u8>) -> Option<Call> {
        let fields_end = HEADER + number_at(received, 12)?;
        let end = fields_end.next_multiple_of(8) + number_at(received, 4)?;
        let header = received.get(..end)?.get(..fields_end)?;
        let call = Call { serial: number_at(header, 8)? as u32, member: member_in(header).unwrap_or_default() };
        received.drain(..end);
        Some(call)
    }

    pub fn reply(&self, body: Body) -> Vec<u8> {
        let descriptors = matches!(body, Body::Descriptor).then_some((UNIX_FDS, Body::Number(1)));
        message(METHOD_RETURN, [(REPLY_SERIAL, Body::Number(self.serial))].into_iter().chain(descriptors), body)
    }

    pub fn refuse(&self) -> Vec<u8> {
        let name = Body::Text("org.freedesktop.DBus.Error.UnknownMethod");
        message(ERROR, [(REPLY_SERIAL, Body::Number(self.serial)), (ERROR_NAME, name)], Body::Nothing)
    }
}

/// Each field is a code, the signature of one basic type, and a value.
fn member_in(header: &[u8]) -> Option<String> {
    let mut at = HEADER;
    loop {
        let (code, kind, value) = (*header.get(at)?, *header.get(at + 2)?, at + 4);
        let end = match kind {
            b's' | b'o' => value + 4 + number_at(header, value)? + 1,
            b'g' => value + 1 + usize::from(*header.get(value)?) + 1,
            _ => value + 4,
        };
        if code == MEMBER {
            return String::from_utf8(header.get(value + 4..end - 1)?.to_vec()).ok();
        }
        at = end.next_multiple_of(8);
    }
}

pub(super) fn signal(path: &'static str, interface: &'static str, member: &'static str, body: Body) -> Vec<u8> {
    message(SIGNAL, [(PATH, Body::Path(path)), (INTERFACE, Body::Text(interface)), (MEMBER, Body::Text(member))], body)
}

/// One value, or none.
#[derive(Clone, Copy)]
pub(super) enum Body {
    Nothing,
    True,
    Number(u32),
    Text(&'static str),
    Path(&'static str),
    Signature(&'static str),
    /// A variant that holds a 64-bit number.
    Property(u64),
    /// The one descriptor that is sent with the message.
    Descriptor,
}

impl Body {
    fn signature(self) -> &'static str {
        match self {
            Body::Nothing => "",
            Body::True => "b",
            Body::Number(_) => "u",
            Body::Text(_) => "s",
            Body::Path(_) => "o",
            Body::Signature(_) => "g",
            Body::Property(_) => "v",
            Body::Descriptor => "h",
        }
    }

    /// For a place that is aligned to four bytes, or to eight for a property.
    fn bytes(self) -> Vec<u8> {
        match self {
            Body::Nothing => Vec::new(),
            Body::True => Body::Number(1).bytes(),
            Body::Descriptor => Body::Number(0).bytes(),
            Body::Number(number) => number.to_le_bytes().into(),
            Body::Text(text) | Body::Path(text) => [&(text.len() as u32).to_le_bytes(), text.as_bytes(), &[0]].concat(),
            Body::Signature(text) => [&[text.len() as u8], text.as_bytes(), &[0]].concat(),
            Body::Property(number) => [[1, b't', 0, 0, 0, 0, 0, 0], number.to_le_bytes()].concat(),
        }
    }
}

/// Nothing that is sent is ever answered, so one serial number does for all.
fn message(kind: u8, fields: impl IntoIterator<Item = (u8, Body)>, body: Body) -> Vec<u8> {
    let pad = |bytes: &mut Vec<u8>| bytes.resize(bytes.len().next_multiple_of(8), 0);
    let (mut header, content) = (Vec::new(), body.bytes());
    let signature = (!content.is_empty()).then_some((SIGNATURE, Body::Signature(body.signature())));
    for (code, value) in fields.into_iter().chain(signature) {
        pad(&mut header);
        header.push(code);
        header.extend(Body::Signature(value.signature()).bytes().into_iter().chain(value.bytes()));
    }
    let numbers = [content.len() as u32, 1, header.len() as u32].map(u32::to_le_bytes);
    pad(&mut header);
    [&[b'l', kind, 0, 1][..], numbers.as_flattened(), &header, &content].concat()
}
