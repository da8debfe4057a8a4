//! gRPC codes and errors as Go spells them, which is how Kubernetes shows them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Indexed by the code's number.
const NAMES: [&str; 17] = [
    "OK",
    "Canceled",
    "Unknown",
    "InvalidArgument",
    "DeadlineExceeded",
    "NotFound",
    "AlreadyExists",
    "PermissionDenied",
    "ResourceExhausted",
    "FailedPrecondition",
    "Aborted",
    "OutOfRange",
    "Unimplemented",
    "Internal",
    "Unavailable",
    "DataLoss",
    "Unauthenticated",
];

/// A gRPC status code that prints as Go does, and parses from any common spelling.
///
/// ```
/// # use csilab_proto::Code;
/// for spelling in ["Canceled", "Cancelled", "CANCELLED", "1"] {
///     assert_eq!(spelling.parse::<Code>().unwrap().to_string(), "Canceled");
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Code(pub tonic::Code);

impl Code {
    /// Success.
    pub const OK: Code = Code(tonic::Code::Ok);

    /// The name that Go prints.
    pub fn name(self) -> &'static str {
        NAMES[self.0 as usize]
    }

    /// Whether Kubernetes takes this code to mean that the driver has stopped working on the call.
    pub fn is_final(self) -> bool {
        use tonic::Code::*;
        !matches!(self.0, Cancelled | DeadlineExceeded | Unavailable | ResourceExhausted | Aborted)
    }
}

impl From<tonic::Code> for Code {
    fn from(code: tonic::Code) -> Code {
        Code(code)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The text is no gRPC code.
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a gRPC code")]
pub struct UnknownCode(String);

impl FromStr for Code {
    type Err = UnknownCode;

    fn from_str(text: &str) -> Result<Code, UnknownCode> {
        let plain = text.replace('_', "").to_ascii_lowercase().replace("cancelled", "canceled");
        (0..)
            .zip(NAMES)
            .find(|(number, name)| name.eq_ignore_ascii_case(&plain) || text.parse() == Ok(*number))
            .map(|(number, _)| Code(tonic::Code::from_i32(number)))
            .ok_or_else(|| UnknownCode(text.into()))
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Code {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Code, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = Code;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a gRPC code, such as Internal")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Code, E> {
                text.parse().map_err(|_| E::unknown_variant(text, &NAMES))
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Code, E> {
                self.visit_str(&number.to_string())
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

/// A failed call. It prints as grpc-go's error does, which is the text in a pod's events.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("rpc error: code = {code} desc = {message}")]
pub struct RpcError {
    /// The status code.
    pub code: Code,
    /// The status message.
    pub message: String,
}

impl RpcError {
    /// An error with this code and message.
    pub fn new(code: impl Into<Code>, message: impl Into<String>) -> RpcError {
        RpcError { code: code.into(), message: message.into() }
    }

    /// Splits a text where it first quotes such an error: what stands before, and the code if it is one.
    #[doc(hidden)]
    pub fn find_in(text: &str) -> (&str, Option<Code>) {
        let (before, quoted) = text.split_once("rpc error: code = ").unwrap_or((text, ""));
        (before, quoted.split(' ').next().and_then(|name| name.parse().ok()))
    }
}

impl From<tonic::Status> for RpcError {
    fn from(status: tonic::Status) -> RpcError {
        RpcError::new(status.code(), status.message())
    }
}

impl From<RpcError> for tonic::Status {
    fn from(error: RpcError) -> tonic::Status {
        tonic::Status::new(error.code.0, error.message)
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for Code {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Code".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        // Editors offer the names. Any other spelling is left to the parser.
        schemars::json_schema!({"anyOf": [{"enum": NAMES}, {"type": "string", "pattern": "^[A-Za-z_0-9]+$"}, {"type": "integer", "minimum": 0, "maximum": 16}]})
    }
}
