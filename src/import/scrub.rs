//! Takes what may be a secret out of a driver's words. Drivers echo mount options, addresses and whole requests.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Document;

const MASK: &str = "***";
const LONGEST: usize = 400;
/// A value is masked if its key has one of these.
const SENSITIVE: [&str; 10] =
    ["pass", "pwd", "secret", "token", "key", "credential", "authorization", "signature", "bearer", "cookie"];
/// Or is one of these.
const SENSITIVE_WORDS: [&str; 6] = ["sig", "sas", "auth", "psk", "creds", "pw"];
/// The whole word is masked if it begins so.
const TOKEN_STARTS: [&str; 8] = ["eyJ", "AKIA", "ASIA", "AIza", "ghp_", "hvs.", "ya29.", "glpat-"];

#[derive(Default)]
pub(super) struct Scrubber {
    /// The values of the Secrets in the input, the longest first.
    known: Vec<String>,
}

impl Scrubber {
    pub fn new(documents: &[Document]) -> Scrubber {
        let mut known = Vec::new();
        for secret in documents.iter().map(|it| &it.value).filter(|it| it["kind"] == "Secret") {
            let values = ["data", "stringData"].into_iter().filter_map(|key| secret[key].as_object()).flatten();
            for value in values.filter_map(|(_, value)| value.as_str()) {
                let decoded = STANDARD.decode(value.trim()).ok().and_then(|bytes| String::from_utf8(bytes).ok());
                known.extend(
                    decoded
                        .iter()
                        .map(String::as_str)
                        .chain([value])
                        .flat_map(str::lines)
                        .map(|it| it.trim().to_owned()),
                );
            }
        }
        known.retain(|value| value.len() >= 4);
        known.sort_by_key(|value| std::cmp::Reverse(value.len()));
        Scrubber { known }
    }

    /// Its first line, masked and of a moderate length.
    pub fn scrub(&self, text: &str) -> String {
        let line = text.lines().next().unwrap_or_default();
        let line = self.known.iter().fold(line.to_owned(), |line, value| line.replace(value, MASK));
        let line = line.split_once("-----BEGIN").map_or_else(|| line.clone(), |(before, _)| format!("{before}{MASK}"));
        let masked = mask_tokens(&mask_values(&mask_addresses(&line[..line.floor_char_boundary(8 * LONGEST)])));
        match masked.trim() {
            long if long.len() > LONGEST => format!("{}…", &long[..long.floor_char_boundary(LONGEST)]),
            short => short.into(),
        }
    }
}

/// `scheme://user:password@host`.
fn mask_addresses(text: &str) -> String {
    let masked = text.split_inclusive("//").enumerate().map(|(index, part)| {
        let word = part.split([' ', '"']).next().unwrap_or_default();
        match word.rfind('@').and_then(|at| Some((word[..at].find(':')?, at))) {
            Some((colon, at)) if index > 0 => format!("{}:{MASK}{}", &part[..colon], &part[at..]),
            _ => part.into(),
        }
    });
    masked.collect()
}

fn is_in_key(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.".contains(c)
}

/// `key=value`, `"key": "value"`, `key:map[…]`, `--key value`, `password 'value'` and `Bearer value`.
fn mask_values(text: &str) -> String {
    let (mut masked, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(is_in_key) {
        let end = rest[start..].find(|c| !is_in_key(c)).map_or(rest.len(), |length| start + length);
        let key = rest[start..end].to_ascii_lowercase();
        masked += &rest[..end];
        rest = &rest[end..];
        let is_sensitive =
            SENSITIVE.iter().any(|part| key.contains(part)) || SENSITIVE_WORDS.contains(&key.trim_start_matches('-'));
        if let Some((start, length)) = is_sensitive.then(|| value_after(&key, rest)).flatten() {
            masked += &rest[..start];
            masked += MASK;
            rest = &rest[start + length..];
        }
    }
    masked + rest
}

/// Where the key's value begins in `rest`, and its length.
fn value_after(key: &str, rest: &str) -> Option<(usize, usize)> {
    let after_key = rest.trim_start_matches(['\\', '"', '\'']);
    let assigned = after_key.trim_start().strip_prefix(['=', ':']);
    let mut value = assigned.or_else(|| rest.strip_prefix(' '))?.trim_start();
    value = ["Bearer ", "Basic ", "is "].iter().find_map(|word| value.strip_prefix(word)).unwrap_or(value);
    let inside = value
        .trim_start_matches('\\')
        .strip_prefix("map")
        .filter(|it| it.starts_with('['))
        .unwrap_or(value.trim_start_matches('\\'));
    let closer = [('"', '"'), ('\'', '\''), ('[', ']'), ('{', '}'), ('<', '>')]
        .into_iter()
        .find(|(opener, _)| inside.starts_with(*opener));
    let (value, length) = match closer {
        Some((_, closer)) => (&inside[1..], closing(&inside[1..], closer, value.starts_with('\\'))),
        None => (value, value.find([' ', ',', '"', '\t']).unwrap_or(value.len())),
    };
    // In a sentence the next word is a value only if it is no word. The name of a Secret is none either.
    let is_a_word =
        value[..length].trim_end_matches([':', '.']).chars().all(|c| c.is_ascii_alphabetic()) && closer.is_none();
    let is_name =
        key.ends_with("secretref") || (assigned.is_none() && ["secret", "secrets"].contains(&key) && closer.is_some());
    let is_value = assigned.is_some() || key.starts_with('-') || key == "bearer" || !is_a_word;
    (is_value && !is_name && length > 0 && !value.starts_with("rpc error"))
        .then_some((rest.len() - value.len(), length))
}

fn closing(text: &str, closer: char, is_escaped: bool) -> usize {
    let ends = |(at, _): &(usize, &str)| is_escaped || !text[..*at].ends_with('\\');
    text.match_indices(closer).find(ends).map_or(text.len(), |(at, _)| text[..at].trim_end_matches('\\').len())
}

/// Words that have a token's shape, whatever stands before them.
fn mask_tokens(text: &str) -> String {
    let is_in_token = |c: char| c.is_ascii_alphanumeric() || "+/_-.".contains(c);
    let mask = |part: &str| {
        let word = part.trim_end_matches(|c| !is_in_token(c));
        let has = |test: fn(&u8) -> bool| word.as_bytes().iter().filter(|byte| test(byte)).count() >= word.len() / 8;
        let is_random = word.len() >= 24
            && has(u8::is_ascii_uppercase)
            && has(u8::is_ascii_lowercase)
            && word.contains(|c: char| c.is_ascii_digit());
        let is_token = word.len() >= 16 && TOKEN_STARTS.iter().any(|start| word.starts_with(start));
        if is_random || is_token { format!("{MASK}{}", &part[word.len()..]) } else { part.into() }
    };
    text.split_inclusive(|c| !is_in_token(c)).map(mask).collect()
}
