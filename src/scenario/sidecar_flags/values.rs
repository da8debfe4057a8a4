//! Flags' values, as Go reads them. Each error says what is wanted.

use std::time::Duration;

use csilab_cluster::names;

pub(super) type Read<T> = Result<T, &'static str>;

pub(super) fn boolean(text: &str) -> Read<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err("`true` or `false`"),
    }
}

/// The setting in `Name=true`.
pub(super) fn gate(text: &str) -> Read<bool> {
    let setting = text.split_once('=').and_then(|(_, setting)| boolean(setting.trim()).ok());
    setting.ok_or("`Name=true` or `Name=false` for each gate")
}

pub(super) fn duration(text: &str) -> Read<Duration> {
    const WANTED: &str = "a time with its unit, such as `90s` or `1m30s`";
    let is_digit = |c: char| c.is_ascii_digit() || c == '.';
    let (mut rest, mut nanos) = (text.strip_prefix('+').unwrap_or(text), 0.0);
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !is_digit(c)).ok_or(WANTED)?);
        let (unit, after) = after.split_at(after.find(is_digit).unwrap_or(after.len()));
        let scale = match unit {
            "ns" => 1.0,
            "us" | "µs" | "μs" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return Err(WANTED),
        };
        nanos += number.parse::<f64>().or(Err(WANTED))? * scale;
        if after.is_empty() {
            break;
        }
        rest = after;
    }
    // Settling has to wait several times as long.
    (nanos <= 24.0 * 3600e9).then(|| Duration::from_nanos(nanos.round() as u64)).ok_or("at most 24h")
}

pub(super) fn timeout(text: &str) -> Read<Duration> {
    Some(duration(text)?).filter(|timeout| !timeout.is_zero()).ok_or("a time above zero")
}

fn count(text: &str) -> Option<usize> {
    let bases = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let (digits, base) = bases.into_iter().find_map(|(prefix, base)| Some((text.strip_prefix(prefix)?, base)))?;
    usize::from_str_radix(digits, base).ok()
}

pub(super) fn workers(text: &str) -> Read<usize> {
    count(text).filter(|count| (1..=1_000_000).contains(count)).ok_or("a number from 1 to 1000000")
}

/// A UID has 32 digits, and the real one panics if it is to take more.
pub(super) fn uid_digits(text: &str) -> Read<Option<usize>> {
    let digits = count(text).filter(|count| (1..=32).contains(count));
    if text == "-1" || digits.is_some() { Ok(digits) } else { Err("a number from 1 to 32, or -1") }
}

/// The API server would refuse every PV with any other.
pub(super) fn volume_prefix(text: &str) -> Read<String> {
    let is_valid = text.len() <= 216 && names::is_valid(&format!("{text}-0"));
    is_valid.then(|| text.into()).ok_or("the start of a PV's name: up to 216 lower-case letters, digits, `-` and `.`")
}
