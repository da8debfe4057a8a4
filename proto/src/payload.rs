//! An encoded message that can show itself without showing secrets.

use std::fmt;
use std::sync::LazyLock;

use bytes::Bytes;
use prost::Message;
use prost_reflect::{DescriptorPool, DeserializeOptions, DynamicMessage, SerializeOptions};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::csi::NodePublishVolumeRequest;
use crate::{FILE_DESCRIPTOR_SET, FieldError, Method};

/// Kubernetes passes these credentials in `volume_context`, which CSI does not mark as secret.
pub(crate) const TOKENS_KEY: &str = "csi.storage.k8s.io/serviceAccount.tokens";

/// The JSON form of a malformed message has only this key, with its length.
const UNDECODABLE_KEY: &str = "undecodable_bytes";

/// Zeros are no valid message. All stand-ins share these, so that a short text cannot ask for much memory.
static UNDECODABLE: LazyLock<Bytes> = LazyLock::new(|| vec![0; 16 << 20].into());

pub(crate) static POOL: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(FILE_DESCRIPTOR_SET).expect("the build script wrote valid descriptors"));

/// A request or response as it was on the wire. `Debug` and `Serialize` give its [JSON form](Payload::json).
#[derive(Clone, PartialEq, Eq)]
pub struct Payload {
    type_name: &'static str,
    bytes: Bytes,
}

impl Payload {
    pub(crate) fn new(type_name: &'static str, bytes: Bytes) -> Payload {
        Payload { type_name, bytes }
    }

    /// The encoded request of `method`.
    pub fn request(method: Method, bytes: Bytes) -> Payload {
        Payload::new(method.request_type(), bytes)
    }

    /// A request of `method` that has this [JSON form](Payload::json). Unknown fields are ignored.
    pub fn request_from_json(method: Method, json: &Value) -> Result<Payload, FieldError> {
        let message = POOL.get_message_by_name(method.request_type()).expect("every method's messages are in the pool");
        let bytes = match json[UNDECODABLE_KEY].as_u64() {
            Some(length) if length <= UNDECODABLE.len() as u64 => UNDECODABLE.slice(..length as usize),
            Some(_) => return Err(FieldError::new(message.name(), "longer than 16 MiB")),
            None => {
                let options = DeserializeOptions::new().deny_unknown_fields(false);
                let request = DynamicMessage::deserialize_with_options(message.clone(), json, &options);
                request.map_err(|error| FieldError::new(message.name(), error.to_string()))?.encode_to_vec().into()
            }
        };
        Ok(Payload::request(method, bytes))
    }

    /// The encoded response of `method`.
    pub fn response(method: Method, bytes: Bytes) -> Payload {
        Payload::new(method.response_type(), bytes)
    }

    /// The typed message, secrets included.
    pub fn decode<M: Message + Default>(&self) -> Result<M, prost::DecodeError> {
        M::decode(self.bytes.clone())
    }

    /// The encoded message, secrets included.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The service-account tokens in a `NodePublishVolume` request.
    pub fn tokens(&self) -> Vec<String> {
        let request =
            (self.type_name == Method::NodePublishVolume.request_type()).then(|| self.decode().ok()).flatten();
        let json = request.and_then(|mut it: NodePublishVolumeRequest| {
            it.volume_context.remove(TOKENS_KEY).or(it.secrets.remove(TOKENS_KEY))
        });
        let by_audience: Map<_, _> = json.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
        by_audience.values().filter_map(|token| token["token"].as_str()).map(String::from).collect()
    }

    /// Protobuf JSON with the proto's field names, sorted keys, no defaults, and `***` for each secret value.
    pub fn json(&self) -> Value {
        self.try_json(false).unwrap_or_else(|| json!({ UNDECODABLE_KEY: self.bytes.len() }))
    }

    pub(crate) fn try_json(&self, with_defaults: bool) -> Option<Value> {
        let descriptor = POOL.get_message_by_name(self.type_name)?;
        let secret = POOL.get_extension_by_name("csi.v1.csi_secret")?;
        let message = DynamicMessage::decode(descriptor.clone(), self.bytes.clone()).ok()?;
        let options = SerializeOptions::new().use_proto_field_name(true).skip_default_fields(!with_defaults);
        let mut json = message.serialize_with_options(serde_json::value::Serializer, &options).ok()?;
        for field in descriptor.fields().filter(|field| field.options().has_extension(&secret)) {
            if let Some(Value::Object(secrets)) = json.get_mut(field.name()) {
                secrets.values_mut().for_each(|value| *value = "***".into());
            }
        }
        if let Some(tokens) = json.get_mut("volume_context").and_then(|context| context.get_mut(TOKENS_KEY)) {
            *tokens = "***".into();
        }
        json.sort_all_objects();
        Some(json)
    }
}

impl fmt::Debug for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.json())
    }
}

impl Serialize for Payload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json().serialize(serializer)
    }
}
