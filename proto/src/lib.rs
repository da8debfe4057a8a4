//! CSI 1.13 and kubelet plugin registration: messages, tonic clients and servers, and a JSON form that hides secrets.
//!
//! ```
//! use csilab_proto::{Method, Payload, csi::NodeStageVolumeRequest};
//!
//! let secrets = [("password".into(), "hunter2".into())].into();
//! let request = NodeStageVolumeRequest { volume_id: "vol-1".into(), secrets, ..Default::default() };
//! let payload = Payload::request(Method::NodeStageVolume, prost::Message::encode_to_vec(&request).into());
//! assert_eq!(payload.json().to_string(), r#"{"secrets":{"password":"***"},"volume_id":"vol-1"}"#);
//! assert!(!format!("{request:?}").contains("hunter2"));
//! ```

mod capabilities;
mod code;
mod codec;
mod fields;
mod method;
mod payload;
#[doc(hidden)]
pub mod unary;

pub use code::{Code, RpcError, UnknownCode};
pub use fields::{FieldError, Fields};
pub use method::{Method, Rpc};
pub use payload::Payload;

/// The encoded `FileDescriptorSet` of both packages, for gRPC reflection.
pub const FILE_DESCRIPTOR_SET: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The name and the text of each `.proto` file, for generating clients in other languages.
pub const PROTO_FILES: &[(&str, &str)] = &[
    ("csi.proto", include_str!("../proto/csi.proto")),
    ("pluginregistration.proto", include_str!("../proto/pluginregistration.proto")),
];

/// The package `csi.v1`. The `Debug` form of a request hides its secrets.
///
/// So that code which builds them keeps compiling, the messages and enums that CSI 1.12 had are as it had them. They
/// lack a snapshot's topology and the [newer capabilities](crate::newer), and keep `VolumeCondition`.
#[allow(missing_docs, reason = "generated; the CSI specification documents each field")]
pub mod csi {
    macro_rules! redacted_debug {
        ($message:ident, $type_name:literal) => {
            impl std::fmt::Debug for $message {
                fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    let payload = crate::Payload::new($type_name, prost::Message::encode_to_vec(self).into());
                    write!(f, "{} {payload:?}", stringify!($message))
                }
            }
        };
    }

    tonic::include_proto!("csi.v1");
    include!(concat!(env!("OUT_DIR"), "/debug.rs"));
}

/// The numbers of the capabilities that CSI 1.13 added, for the field `type` of their messages.
pub mod newer {
    /// The plugin's `SNAPSHOT_ACCESSIBILITY_CONSTRAINTS`.
    pub const SNAPSHOT_ACCESSIBILITY_CONSTRAINTS: i32 = 5;
    /// The controller's `GET_VOLUME_HEALTH`.
    pub const CONTROLLER_GET_VOLUME_HEALTH: i32 = 16;
    /// The controller's `LIST_VOLUME_HEALTH`.
    pub const CONTROLLER_LIST_VOLUME_HEALTH: i32 = 17;
    /// The node's `GET_VOLUME_HEALTH`.
    pub const NODE_GET_VOLUME_HEALTH: i32 = 7;
    /// The node's `GET_STORAGE_HEALTH`.
    pub const NODE_GET_STORAGE_HEALTH: i32 = 8;
}

/// The package `pluginregistration`, by which a kubelet learns of a driver.
#[allow(missing_docs, reason = "generated")]
pub mod registration {
    tonic::include_proto!("pluginregistration");
}

/// Whether a driver may have this name: at most 63 letters and digits, with `-` and `.` between them.
pub fn is_driver_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    name.len() <= 63
        && name.starts_with(is_plain)
        && name.ends_with(is_plain)
        && name.chars().all(|c| is_plain(c) || c == '-' || c == '.')
}
