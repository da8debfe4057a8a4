//! Takes a line out of its wrapping: journald's and a container runtime's, and then klog's text or JSON.

use serde_json::{Map, Value};

use crate::import::time::{self, MILLISECOND, Time};

/// How far into a line its own header can be.
const LONGEST_PREFIX: usize = 400;

#[derive(Clone, Copy)]
pub(super) enum Stamp {
    /// The month and the day, and the time of that day.
    Local((u8, u8), Time),
    Epoch(Time),
}

#[derive(Default)]
pub(super) struct Line {
    /// None if the line is not in one of the kubelet's formats.
    pub stamp: Option<Stamp>,
    pub process: Option<u32>,
    pub host: Option<String>,
    pub boot: Option<String>,
    pub message: String,
    fields: Fields,
}

enum Fields {
    /// What follows the message.
    Text(String),
    Json(Map<String, Value>),
}

impl Default for Fields {
    fn default() -> Fields {
        Fields::Text(String::new())
    }
}

impl Line {
    pub fn of(text: &str) -> Line {
        let header = header(text);
        let brace = text.find("{\"").filter(|at| *at < header.as_ref().map_or(LONGEST_PREFIX, |(start, _)| *start));
        if let Some(line) = brace.and_then(|at| Line::of_json(&text[at..]).map(|line| line.after(&text[..at]))) {
            return line;
        } else if let Some(message) = text.trim_start().strip_prefix("\"MESSAGE\" : ") {
            // `journalctl -o json-pretty`.
            return Line::of(&unquote(message).0);
        }
        let Some((start, (line, rest))) = header else { return Line { message: text.into(), ..Line::default() } };
        let (message, fields) = if rest.starts_with('"') { unquote(rest) } else { (rest.into(), "") };
        Line { message, fields: Fields::Text(fields.into()), ..line }.after(&text[..start])
    }

    fn of_json(text: &str) -> Option<Line> {
        let parse = |text: &str| serde_json::Deserializer::from_str(text).into_iter::<Map<_, _>>().next()?.ok();
        // A huge line has been cut short, most likely in a string.
        let map: Map<String, Value> = parse(text).or_else(|| parse(&format!("{}\"}}", text.trim_end_matches('\\'))))?;
        let string = |key: &str| Some(map.get(key)?.as_str()?.to_owned());
        if let Some((stamp, message)) = map.get("ts").zip(string("msg")) {
            // Milliseconds, or seconds in other builds.
            let number =
                stamp.as_f64().filter(|it| (0.0..1e14).contains(it)).map(|it| if it < 1e11 { it * 1e3 } else { it });
            let time =
                number.map(|it| (it * MILLISECOND as f64) as Time).or_else(|| Some(time::dated(stamp.as_str()?)?.0))?;
            return Some(Line {
                stamp: Some(Stamp::Epoch(time)),
                message,
                fields: Fields::Json(map),
                ..Line::default()
            });
        }
        let inner = Line::of(["MESSAGE", "log", "message"].into_iter().find_map(string)?.trim_end());
        let process = inner.process.or_else(|| string("_PID")?.parse().ok());
        Some(Line { host: string("_HOSTNAME").or(inner.host), boot: string("_BOOT_ID"), process, ..inner })
    }

    /// journald's prefixes end in `HOST kubelet[PID]: `.
    fn after(mut self, prefix: &str) -> Line {
        let mut words = prefix.trim_end().rsplit(' ');
        if let Some((_, process)) = words.next().and_then(|unit| unit.strip_suffix("]:")?.rsplit_once('[')) {
            self.process = self.process.or(process.parse().ok());
            let is_host =
                |word: &&str| word.contains(char::is_alphabetic) && !word.contains([':', ']']) && *word != "UTC";
            self.host = words.next().filter(is_host).map(String::from);
        }
        self
    }

    /// A value of a structured line. An object's is `namespace/name`.
    pub fn field(&self, key: &str) -> Option<String> {
        match &self.fields {
            Fields::Json(map) => map.get(key).map(reference),
            Fields::Text(text) => Some(match text.split_once(&format!(" {key}="))?.1 {
                quoted if quoted.starts_with('"') => unquote(quoted).0,
                bare => bare.split(' ').next()?.into(),
            }),
        }
    }

    pub fn list(&self, key: &str) -> Vec<String> {
        match &self.fields {
            Fields::Json(map) => map.get(key).and_then(Value::as_array).into_iter().flatten().map(reference).collect(),
            Fields::Text(text) => {
                let list = text.split_once(&format!(" {key}=")).and_then(|(_, rest)| rest.split(']').next());
                list.unwrap_or_default()
                    .split(['[', '"', ',', ' '])
                    .filter(|it| !it.is_empty())
                    .map(String::from)
                    .collect()
            }
        }
    }
}

fn reference(value: &Value) -> String {
    match (value.as_str().or(value["gitVersion"].as_str()).or(value["name"].as_str()), value["namespace"].as_str()) {
        (Some(name), Some(namespace)) => format!("{namespace}/{name}"),
        (name, _) => name.unwrap_or_default().into(),
    }
}

/// Finds `E0102 15:04:05.000000  1234 file.go:56] `: where it begins, what it says, and what follows it.
fn header(text: &str) -> Option<(usize, (Line, &str))> {
    let is_start =
        |bytes: &[u8]| b"IWEF".contains(&bytes[0]) && bytes[1..5].iter().all(u8::is_ascii_digit) && bytes[5] == b' ';
    let starts = text.as_bytes().windows(6).take(LONGEST_PREFIX).enumerate().filter(|(_, bytes)| is_start(bytes));
    starts.map(|(start, _)| start).find_map(|start| {
        let (header, rest) = text[start..].split_once("] ")?;
        let (date, mut words) =
            ((header[1..3].parse().ok()?, header[3..5].parse().ok()?), header.get(6..)?.split_whitespace());
        let stamp = Stamp::Local(date, time::of_day(words.next()?)?);
        let line = Line { stamp: Some(stamp), process: words.next()?.parse().ok(), ..Line::default() };
        ((1..=12).contains(&date.0) && (1..=31).contains(&date.1)).then_some((start, (line, rest)))
    })
}

/// Reads a string that Go has quoted, or as much as there is of it, and gives what follows it too.
pub(super) fn unquote(text: &str) -> (String, &str) {
    let (mut plain, mut rest) = (String::new(), text.strip_prefix('"').unwrap_or(text));
    while let Some(at) = rest.find(['"', '\\']) {
        plain += &rest[..at];
        let mut after = rest[at + 1..].chars();
        if rest[at..].starts_with('"') {
            return (plain, after.as_str());
        }
        match after.next() {
            Some('n') => plain.push('\n'),
            Some('t' | 'r') => plain.push(' '),
            Some(c @ ('"' | '\\')) => plain.push(c),
            other => plain.extend(['\\'].into_iter().chain(other)),
        }
        rest = after.as_str();
    }
    (plain + rest, "")
}
