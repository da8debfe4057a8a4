//! The ways in which programs print a value.
//!
//! Escapes vary too much to list, so they are undone in the text. Base64 and single lines are looked for as they are.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use serde_json::Value;

/// A shorter text would be found in honest text by chance.
pub(super) const SHORTEST: usize = 4;
const SHORTEST_BASE64: usize = 6;
const SHORTEST_JSON_FIELD: usize = 9;
const MOST_LINES: usize = 1000;
/// No Secret in Kubernetes is larger.
const LARGEST_ENCODED: usize = 1 << 20;
/// A JSON log of a `%q` of JSON credentials has three.
const DEEPEST_QUOTING: usize = 3;

/// A text that gives a value away, or part of it.
#[derive(Clone)]
pub(super) struct Needle {
    pub text: String,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Plain,
    Base64,
    /// A part that may well be public, such as a PEM header or a project's name. It is masked, but proves nothing.
    Doubtful,
}

pub(super) fn needles(value: &str) -> Vec<Needle> {
    let mut all = Vec::new();
    add_lines(value, &mut all);
    if let Ok(Value::Object(credentials)) = serde_json::from_str(value) {
        for field in credentials.values().filter_map(Value::as_str).take(MOST_LINES) {
            if field.trim().contains('\n') {
                add_lines(field, &mut all);
            } else if field.len() >= SHORTEST_JSON_FIELD {
                all.push(Needle { text: field.into(), kind: Kind::Doubtful });
            }
        }
    }
    let encoded = Some(value).filter(|value| (SHORTEST..=LARGEST_ENCODED).contains(&value.len()));
    for text in encoded.into_iter().flat_map(in_base64).filter(|text| text.len() >= SHORTEST_BASE64) {
        let for_urls = text.replace('+', "-").replace('/', "_");
        let both = (for_urls != text).then_some(for_urls).into_iter().chain([text]);
        all.extend(both.map(|text| Needle { text, kind: Kind::Base64 }));
    }
    all.retain(|needle| needle.text.len() >= SHORTEST);
    all
}

fn add_lines(value: &str, all: &mut Vec<Needle>) {
    all.push(Needle { text: value.into(), kind: Kind::Plain });
    for line in value.lines().take(MOST_LINES).map(str::trim).filter(|line| *line != value) {
        all.push(Needle {
            text: line.into(),
            kind: if line.starts_with("-----") { Kind::Doubtful } else { Kind::Plain },
        });
    }
}

/// By itself, and at each of the three offsets within a longer text, as in `user:password`.
fn in_base64(value: &str) -> impl Iterator<Item = String> {
    let inside = (0..3).map(|before: usize| {
        let text = STANDARD_NO_PAD.encode([&vec![0; before], value.as_bytes()].concat());
        text[(before * 4).div_ceil(3)..(before + value.len()) * 4 / 3].to_owned()
    });
    inside.chain([STANDARD.encode(value)])
}

/// The characters at a match's edges still hold bits of the value.
pub(super) fn with_base64_edges(text: &[u8], Range { start, end }: Range<usize>) -> Range<usize> {
    let is_digit = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+/-_".contains(byte);
    let before = text[..start].iter().rev().take(1).take_while(is_digit).count();
    start - before..end + text[end..].iter().take(1).take_while(is_digit).count()
}

/// A text with one layer of escapes undone.
pub(super) struct Reading {
    pub bytes: Vec<u8>,
    /// Where each escape stands here, and in the text that was read.
    escapes: Vec<(Range<usize>, Range<usize>)>,
}

/// Gives what an escape at the start of a text stands for, and its length.
type Escape = fn(&[u8]) -> Option<(Vec<u8>, usize)>;

impl Reading {
    /// Nothing if there is nothing to undo.
    fn of(text: &[u8], starts: &[u8], escape: Escape) -> Option<Reading> {
        let (mut at, mut reading) = (0, Reading { bytes: Vec::new(), escapes: Vec::new() });
        while let Some(plain) = text[at..].iter().position(|byte| starts.contains(byte)) {
            reading.bytes.extend(&text[at..at + plain]);
            at += plain;
            let (meaning, length) = escape(&text[at..]).unwrap_or_else(|| (vec![text[at]], 1));
            if meaning != text[at..at + length] {
                reading.escapes.push((reading.bytes.len()..reading.bytes.len() + meaning.len(), at..at + length));
            }
            reading.bytes.extend(meaning);
            at += length;
        }
        (!reading.escapes.is_empty()).then(|| reading.bytes.extend(&text[at..])).map(|()| reading)
    }

    /// Where a part of it stands in the text that was read.
    pub fn source_of(&self, part: Range<usize>) -> Range<usize> {
        let source = |byte: usize| match self.escapes[..self.escapes.partition_point(|it| it.0.start <= byte)].last() {
            None => byte..byte + 1,
            Some((here, there)) if byte < here.end => there.clone(),
            Some((here, there)) => there.end + byte - here.end..there.end + byte - here.end + 1,
        };
        source(part.start).start..source(part.end - 1).end
    }
}

/// Shows each way to read `text`, with the readings that led there, outermost first.
pub(super) fn each_reading(text: &[u8], mut visit: impl FnMut(&[u8], &[Reading])) {
    let mut layers: Vec<Reading> = Vec::new();
    loop {
        visit(layers.last().map_or(text, |last| &last.bytes), &layers);
        // A query spells a space as `+`, and a path does not.
        for starts in [&b"%"[..], b"%+"] {
            if let Some(reading) = Reading::of(layers.last().map_or(text, |last| &last.bytes), starts, url_escape) {
                layers.push(reading);
                visit(&layers[layers.len() - 1].bytes, &layers);
                layers.pop();
            }
        }
        match Reading::of(layers.last().map_or(text, |last| &last.bytes), b"\\", backslash_escape) {
            Some(reading) if layers.len() < DEEPEST_QUOTING => layers.push(reading),
            _ => return,
        }
    }
}

fn number(text: &[u8], digits: Range<usize>, radix: u32) -> Option<u32> {
    let digits = text.get(digits).filter(|digits| digits.iter().all(u8::is_ascii_hexdigit))?;
    u32::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

fn url_escape(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    if text[0] == b'+' { Some((vec![b' '], 1)) } else { Some((vec![number(text, 1..3, 16)? as u8], 3)) }
}

/// Those of JSON, Go, protobuf's text format, Python and Rust.
fn backslash_escape(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    let letter = |code: u32, length| Some((char::from_u32(code)?.to_string().into_bytes(), length));
    match *text.get(1)? {
        b'x' => Some((vec![number(text, 2..4, 16)? as u8], 4)),
        b'0'..=b'3' if let Some(byte) = number(text, 1..4, 8) => Some((vec![byte as u8], 4)),
        b'U' => letter(number(text, 2..10, 16)?, 10),
        b'u' if text.get(2) == Some(&b'{') => {
            let end = text.iter().take(10).position(|byte| *byte == b'}')?;
            letter(number(text, 3..end, 16)?, end + 1)
        }
        b'u' => match number(text, 2..6, 16)? {
            high @ 0xd800..0xdc00 => letter(0x10000 + ((high - 0xd800) << 10) + (number(text, 8..12, 16)? & 0x3ff), 12),
            code => letter(code, 6),
        },
        other => {
            let named = b"0abtnvfr".iter().position(|name| *name == other).map(|at| b"\0\x07\x08\t\n\x0b\x0c\r"[at]);
            Some((vec![named.or(other.is_ascii_punctuation().then_some(other))?], 2))
        }
    }
}
