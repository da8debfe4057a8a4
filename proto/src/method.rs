//! The calls of CSI and of plugin registration, by name.

use std::fmt;

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use serde::{Deserialize, Serialize};

/// A request message, which knows its method and its response.
pub trait Rpc: prost::Message + Default + 'static {
    /// The method that takes this request.
    const METHOD: Method;
    /// What that method answers, or streams.
    type Response: prost::Message + Default;
}

macro_rules! methods {
    ($($name:ident => (
        $service:literal, $input:literal, $output:literal, $subject:expr, $secrets:expr,
        $module:ident::{$request:ident, $response:ident}
    ),)*) => {
        $(impl Rpc for crate::$module::$request {
            const METHOD: Method = Method::$name;
            type Response = crate::$module::$response;
        })*

        /// One gRPC method. Names are unique across the services, so files use the bare name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[non_exhaustive]
        pub enum Method {
            $(#[doc = concat!("`", $service, "/", stringify!($name), "`")] $name,)*
        }

        impl Method {
            /// Every method.
            pub const ALL: &[Method] = &[$(Method::$name),*];

            /// The method that an HTTP/2 `:path` asks for.
            pub fn from_path(path: &str) -> Option<Method> {
                match path {
                    $(concat!("/", $service, "/", stringify!($name)) => Some(Method::$name),)*
                    _ => None,
                }
            }

            /// The HTTP/2 `:path` that asks for it.
            pub fn path(self) -> &'static str {
                match self { $(Method::$name => concat!("/", $service, "/", stringify!($name)),)* }
            }

            /// The bare name, such as `NodeStageVolume`.
            pub fn name(self) -> &'static str {
                match self { $(Method::$name => stringify!($name),)* }
            }

            /// The service's full name, such as `csi.v1.Node`.
            pub fn service(self) -> &'static str {
                match self { $(Method::$name => $service,)* }
            }

            pub(crate) fn request_type(self) -> &'static str {
                match self { $(Method::$name => $input,)* }
            }

            pub(crate) fn response_type(self) -> &'static str {
                match self { $(Method::$name => $output,)* }
            }

            fn volume_field(self) -> Option<u32> {
                match self { $(Method::$name => $subject,)* }
            }

            fn secrets_field(self) -> Option<u32> {
                match self { $(Method::$name => $secrets,)* }
            }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/methods.rs"));

impl Method {
    /// Whether this method's requests name one volume.
    pub fn names_a_volume(self) -> bool {
        self.volume_field().is_some()
    }

    /// The volume that an encoded request is about: its ID or, for `CreateVolume`, its name.
    ///
    /// Every call passes through here, so it scans for the one field instead of decoding the message.
    pub fn volume_in(self, request: &[u8]) -> Option<&str> {
        str::from_utf8(occurrences(self.volume_field(), request).next()?).ok()
    }

    /// The staging or target path that an encoded request sets up or tears down, if this method does either.
    pub fn path_in(self, request: &[u8]) -> Option<&str> {
        let field = match self {
            Method::NodeUnstageVolume | Method::NodeUnpublishVolume => 2,
            Method::NodeStageVolume => 3,
            Method::NodePublishVolume => 4,
            _ => return None,
        };
        str::from_utf8(occurrences(Some(field), request).next().unwrap_or_default()).ok()
    }

    /// The values of the `secrets` in an encoded request.
    pub fn secrets_in(self, request: &[u8]) -> impl Iterator<Item = &str> {
        const MAP_VALUE: u32 = 2;
        let values = occurrences(self.secrets_field(), request).flat_map(|entry| occurrences(Some(MAP_VALUE), entry));
        values.filter_map(|value| str::from_utf8(value).ok())
    }
}

/// The contents of each length-delimited field of that number, as far as the message is well formed.
fn occurrences(field: Option<u32>, mut message: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let wanted = field?;
        while !message.is_empty() {
            let (number, wire_type) = decode_key(&mut message).ok()?;
            if number == wanted && wire_type == WireType::LengthDelimited {
                let length = usize::try_from(decode_varint(&mut message).ok()?).ok()?;
                return message.split_off(..length);
            }
            skip_field(wire_type, number, &mut message, DecodeContext::default()).ok()?;
        }
        None
    })
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;
    use crate::csi::{self, CreateVolumeRequest, ListSnapshotsRequest};

    #[test]
    fn finds_the_volume_behind_other_fields() {
        let list = ListSnapshotsRequest { max_entries: 7, source_volume_id: "vol-1".into(), ..Default::default() };
        assert_eq!(Method::ListSnapshots.volume_in(&list.encode_to_vec()), Some("vol-1"));
        let create = CreateVolumeRequest { name: "pvc-1".into(), ..Default::default() }.encode_to_vec();
        assert_eq!(Method::CreateVolume.volume_in(&create), Some("pvc-1"));
        assert_eq!(Method::CreateVolume.volume_in(&create[..4]), None);
    }

    #[test]
    fn finds_the_path_that_a_call_acts_on() {
        let (staging, target) = (|| "/staging".to_string(), || "/target".to_string());
        let stage = csi::NodeStageVolumeRequest { staging_target_path: staging(), ..Default::default() };
        let unstage = csi::NodeUnstageVolumeRequest { staging_target_path: staging(), ..Default::default() };
        let publish = csi::NodePublishVolumeRequest {
            staging_target_path: staging(),
            target_path: target(),
            ..Default::default()
        };
        let unpublish = csi::NodeUnpublishVolumeRequest { target_path: target(), ..Default::default() };
        assert_eq!(Method::NodeStageVolume.path_in(&stage.encode_to_vec()), Some("/staging"));
        assert_eq!(Method::NodeUnstageVolume.path_in(&unstage.encode_to_vec()), Some("/staging"));
        assert_eq!(Method::NodePublishVolume.path_in(&publish.encode_to_vec()), Some("/target"));
        assert_eq!(Method::NodeUnpublishVolume.path_in(&unpublish.encode_to_vec()), Some("/target"));
        assert_eq!(Method::DeleteVolume.path_in(&unpublish.encode_to_vec()), None);
    }

    #[test]
    fn finds_every_secret_and_nothing_else() {
        let map = |value: &str| [("a".into(), format!("{value}-a")), ("b".into(), format!("{value}-b"))].into();
        let create = CreateVolumeRequest { secrets: map("secret"), parameters: map("plain"), ..Default::default() };
        let encoded = create.encode_to_vec();
        assert_eq!(Method::CreateVolume.secrets_in(&encoded).collect::<Vec<_>>(), ["secret-a", "secret-b"]);
    }
}
