//! Lengths of time as people write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
const LONGEST_MS: f64 = 365.0 * 86_400_000.0;

/// A length of time in whole milliseconds, written as in Go: `250ms`, `1.5s`, `1m30s`, and also `2d`.
///
/// ```
/// let span: csilab_sim::Span = "90.5s".parse()?;
/// assert_eq!(span.to_string(), "1m30.5s");
/// # Ok::<(), csilab_sim::SpanError>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

/// Why a text is no [`Span`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SpanError {
    /// It is not a series of numbers with units.
    #[error("`{0}` is not a duration; write a number with a unit (ms, s, m, h or d), such as 10s or 1m30s")]
    Malformed(String),
    /// It is beyond the limit.
    #[error("`{0}` is longer than the limit of 365d")]
    TooLong(String),
}

impl FromStr for Span {
    type Err = SpanError;

    fn from_str(text: &str) -> Result<Span, SpanError> {
        let malformed = || SpanError::Malformed(text.into());
        let numeric = |c: char| c.is_ascii_digit() || c == '.';
        let (mut rest, mut total_ms) = (if text == "0" { "0s" } else { text.trim() }, 0.0);
        loop {
            let (number, tail) = rest.split_at(rest.find(|c| !numeric(c)).ok_or_else(malformed)?);
            let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
            let (_, unit_ms) = UNITS.iter().find(|(name, _)| *name == unit.trim()).ok_or_else(malformed)?;
            total_ms += number.parse::<f64>().map_err(|_| malformed())? * *unit_ms as f64;
            rest = tail;
            if total_ms > LONGEST_MS {
                return Err(SpanError::TooLong(text.into()));
            } else if rest.is_empty() {
                return Ok(Span(Duration::from_millis(total_ms.round() as u64)));
            }
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ms = self.0.as_millis();
        if (1..1000).contains(&ms) {
            return f.pad(&format!("{ms}ms"));
        }
        let parts =
            [((ms / 3_600_000) as f64, "h"), ((ms / 60_000 % 60) as f64, "m"), ((ms % 60_000) as f64 / 1e3, "s")];
        let text: String = parts.iter().filter(|(n, _)| *n > 0.0).map(|(n, unit)| format!("{n}{unit}")).collect();
        f.pad(if text.is_empty() { "0s" } else { &text })
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Span, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = Span;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a duration with a unit, such as 10s or 1m30s")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Span, E> {
                text.parse().map_err(E::custom)
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Span, E> {
                self.visit_str(&number.to_string())
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for Span {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let pattern = r"^(0|( *[0-9.]+ *(ms|s|m|h|d) *)+)$";
        schemars::json_schema!({"description": "Such as 250ms, 10s or 1m30s.", "anyOf": [{"type": "string", "pattern": pattern}, {"const": 0}]})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_what_it_prints() {
        for (text, ms) in [("0s", 0), ("250ms", 250), ("1.5s", 1500), ("1m30s", 90_000), ("25h", 90_000_000)] {
            assert_eq!(text.parse::<Span>().unwrap(), Span(Duration::from_millis(ms)));
            assert_eq!(Span(Duration::from_millis(ms)).to_string(), text);
        }
    }

    #[test]
    fn refuses_what_is_ambiguous_or_absurd() {
        for text in ["", "10", "s", "-1s", "1x", "1m30", "1..5s", "366d", "1e9s"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }
}
