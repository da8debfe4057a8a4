//! Sizes as Kubernetes writes them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const PREFIXES: [&str; 7] = ["", "K", "M", "G", "T", "P", "E"];

/// A number of bytes, such as `4096`, `500M`, `1.5Gi`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quantity(pub u64);

impl Quantity {
    /// As CSI counts. One that was deserialized always fits.
    pub fn bytes(self) -> i64 {
        self.0.try_into().unwrap_or(i64::MAX)
    }
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Quantity, String> {
        let (number, suffix) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let (prefix, base) = suffix
            .strip_suffix('i')
            .filter(|prefix| !prefix.is_empty())
            .map_or((suffix, 1000), |prefix| (prefix, 1024));
        let read = || {
            // To Kubernetes `m` is a thousandth.
            let power = PREFIXES.iter().position(|known| known.eq_ignore_ascii_case(prefix) && prefix != "m")?;
            let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
            let scaled =
                format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(u128::pow(base, power as u32))?;
            scaled.div_ceil(10_u128.checked_pow(fraction.len() as u32)?).try_into().ok()
        };
        read().map(Quantity).ok_or(format!("`{text}` is not a size below 16Ei, such as 4096, 500M or 100Gi"))
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let form = |base: u64, suffix: &str| {
            let power =
                (1..PREFIXES.len()).rfind(|power| self.0 > 0 && self.0.is_multiple_of(base.pow(*power as u32)))?;
            Some(format!("{}{}{suffix}", self.0 / base.pow(power as u32), PREFIXES[power]))
        };
        let shortest = [form(1024, "i"), form(1000, "")].into_iter().flatten().min_by_key(String::len);
        f.pad(&shortest.unwrap_or(self.0.to_string()))
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Quantity, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = Quantity;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a size, such as 2Gi")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                match text.parse().map_err(E::custom)? {
                    size @ Quantity(1..0x8000_0000_0000_0000) => Ok(size),
                    _ => Err(E::custom("a volume's size is at least 1 byte, and below 8Ei")),
                }
            }

            fn visit_u64<E: de::Error>(self, bytes: u64) -> Result<Quantity, E> {
                self.visit_str(&bytes.to_string())
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for Quantity {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let text = schemars::json_schema!({"type": "string", "pattern": "^[0-9.]+([kKMgGtTpPeE]i?)?$"});
        schemars::json_schema!({"description": "Such as 500M or 2Gi.", "anyOf": [text, {"type": "integer", "minimum": 1}]})
    }
}

#[cfg(test)]
mod tests {
    use super::Quantity;

    #[test]
    fn sizes_are_read_as_kubernetes_writes_them() {
        for (text, shown) in
            [("7", "7"), ("2000M", "2G"), ("3072Mi", "3Gi"), ("1Ei", "1Ei"), ("1.5Gi", "1536Mi"), ("0", "0")]
        {
            assert_eq!(text.parse::<Quantity>().unwrap().to_string(), shown);
        }
        for text in ["16Ei", "1m", "1i", "Gi", "-1", "1.2.3", ".", ""] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }
}
