//! Some fields of a message, written as JSON: a pattern to match, or a patch to apply.

use bytes::Bytes;
use prost::Message;
use prost_reflect::{
    DynamicMessage, FieldDescriptor, Kind, MapKey, MessageDescriptor, ReflectMessage, SerializeOptions,
};
use serde_json::{Map, Value, json};

use crate::payload::{POOL, TOKENS_KEY};
use crate::{Method, Payload};

/// Part of a request or response, checked against the message's definition.
///
/// ```
/// use csilab_proto::{Fields, Method, Payload, csi::CreateVolumeRequest};
///
/// let gold = Fields::of_request(Method::CreateVolume, &serde_json::json!({"parameters": {"tier": "gold"}}))?;
/// let request = CreateVolumeRequest { parameters: [("tier".into(), "gold".into())].into(), ..Default::default() };
/// assert!(gold.are_in(&Payload::request(Method::CreateVolume, prost::Message::encode_to_vec(&request).into())));
/// # Ok::<(), csilab_proto::FieldError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Fields {
    message: MessageDescriptor,
    values: Value,
}

/// A field that the message does not have, or a value that does not fit it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{path}: {problem}")]
pub struct FieldError {
    path: String,
    problem: String,
}

impl FieldError {
    pub(crate) fn new(path: &str, problem: impl Into<String>) -> FieldError {
        FieldError { path: path.into(), problem: problem.into() }
    }
}

type Checked = Result<Value, FieldError>;

impl Fields {
    /// Fields of `method`'s request.
    pub fn of_request(method: Method, values: &Value) -> Result<Fields, FieldError> {
        Fields::new(method.request_type(), values)
    }

    /// Fields of `method`'s response.
    pub fn of_response(method: Method, values: &Value) -> Result<Fields, FieldError> {
        Fields::new(method.response_type(), values)
    }

    fn new(type_name: &str, values: &Value) -> Result<Fields, FieldError> {
        let message = POOL.get_message_by_name(type_name).expect("every method's messages are in the pool");
        Ok(Fields { values: check_message(&message, values, message.name())?, message })
    }

    /// Whether the message has these values. A list must hold each listed element, and `null` stands for unset.
    pub fn are_in(&self, payload: &Payload) -> bool {
        payload.try_json(true).is_some_and(|actual| contains(&actual, &self.values))
    }

    /// The encoded message with these values set, and its other fields, known or not, as they were.
    ///
    /// Messages and maps are merged, lists are replaced, and `null` clears. Gives nothing if `encoded` is malformed.
    pub fn apply_to(&self, encoded: Bytes) -> Option<Bytes> {
        let mut message = DynamicMessage::decode(self.message.clone(), encoded).ok()?;
        patch(&mut message, &self.values)?;
        Some(message.encode_to_vec().into())
    }
}

fn refuse(path: &str, problem: impl Into<String>) -> Checked {
    Err(FieldError::new(path, problem))
}

/// The message type of a field, unless JSON writes it as a scalar.
fn nested(field: &FieldDescriptor) -> Option<MessageDescriptor> {
    field.kind().as_message().filter(|message| message.package_name() != "google.protobuf").cloned()
}

/// Gives the values as the JSON form would spell them, so that they can be compared with it.
fn check_message(message: &MessageDescriptor, values: &Value, path: &str) -> Checked {
    let Value::Object(values) = values else { return refuse(path, "expected a mapping of field names to values") };
    let mut checked = Map::new();
    for (name, value) in values {
        let Some(field) = message.get_field_by_name(name).or_else(|| message.get_field_by_json_name(name)) else {
            let known: Vec<_> = message.fields().map(|field| field.name().to_owned()).collect();
            let known = if known.is_empty() { "none".into() } else { known.join(", ") };
            return refuse(path, format!("no field `{name}`; it has {known}"));
        };
        let path = format!("{path}.{name}");
        let value = match value {
            Value::Null => Value::Null,
            _ if field.is_map() => check_map(&field, value, &path)?,
            Value::Array(items) if field.is_list() => {
                items.iter().map(|item| check_one(&field, item, &path)).collect::<Checked>()?
            }
            _ if field.is_list() => return refuse(&path, "expected a list"),
            _ => check_one(&field, value, &path)?,
        };
        checked.insert(field.name().into(), value);
    }
    for choice in message.oneofs() {
        if choice.fields().filter(|field| checked.get(field.name()).is_some_and(|value| !value.is_null())).count() > 1 {
            return refuse(path, format!("only one field of `{}` can be set", choice.name()));
        }
    }
    Ok(checked.into())
}

/// Every map in CSI is from strings to strings.
fn check_map(field: &FieldDescriptor, entries: &Value, path: &str) -> Checked {
    let Value::Object(entries) = entries else { return refuse(path, "expected a mapping") };
    let check = |(key, value): (&String, &Value)| {
        let path = format!("{path}.{key}");
        let value = match value {
            Value::Null => Ok(Value::Null),
            // Rules are listed and traced, so they must not hold a secret's value.
            _ if (field.name() == "secrets" || key == TOKENS_KEY) && value != "***" => {
                refuse(&path, "a secret's value cannot be given; write \"***\" for any value")
            }
            _ => check_text(value, &path),
        };
        Ok((key.clone(), value?))
    };
    entries.iter().map(check).collect()
}

fn check_text(value: &Value, path: &str) -> Checked {
    match value {
        Value::String(_) => Ok(value.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string().into()),
        _ => refuse(path, "expected a string"),
    }
}

fn check_one(field: &FieldDescriptor, value: &Value, path: &str) -> Checked {
    if let Some(message) = nested(field) {
        return check_message(&message, value, path);
    } else if field.kind() == Kind::String {
        return check_text(value, path);
    }
    let options = SerializeOptions::new().use_proto_field_name(true).skip_default_fields(false);
    DynamicMessage::deserialize(field.parent_message().clone(), json!({ field.name(): value }))
        .and_then(|message| message.serialize_with_options(serde_json::value::Serializer, &options))
        .map(|message| message[field.name()].clone())
        .or_else(|error| refuse(path, error.to_string()))
}

fn contains(actual: &Value, wanted: &Value) -> bool {
    match (actual, wanted) {
        (Value::Object(_), Value::Object(wanted)) => wanted.iter().all(|(key, value)| contains(&actual[key], value)),
        (Value::Array(actual), Value::Array(wanted)) => {
            wanted.iter().all(|value| actual.iter().any(|element| contains(element, value)))
        }
        (_, Value::Null) => {
            [json!(null), json!(""), json!("0"), json!(0), json!(false), json!([]), json!({})].contains(actual)
        }
        _ => actual == wanted,
    }
}

fn patch(message: &mut DynamicMessage, values: &Value) -> Option<()> {
    for (name, value) in values.as_object()? {
        let field = message.descriptor().get_field_by_name(name)?;
        match value {
            Value::Null => message.clear_field(&field),
            Value::Object(entries) if field.is_map() => {
                let map = message.get_field_mut(&field).as_map_mut()?;
                for (key, value) in entries {
                    match value.as_str() {
                        Some(text) => {
                            map.insert(MapKey::String(key.clone()), prost_reflect::Value::String(text.into()))
                        }
                        None => map.remove(&MapKey::String(key.clone())),
                    };
                }
            }
            Value::Object(_) => patch(message.get_field_mut(&field).as_message_mut()?, value)?,
            _ => {
                let source = DynamicMessage::deserialize(message.descriptor(), json!({ name: value })).ok()?;
                message.set_field(&field, source.get_field(&field).into_owned());
            }
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::csi::*;

    #[test]
    fn matches_defaults_numbers_lists_and_absence() {
        let mount = volume_capability::MountVolume { mount_flags: vec!["a".into(), "b".into()], ..Default::default() };
        let access_type = Some(volume_capability::AccessType::Mount(mount));
        let request = CreateVolumeRequest {
            capacity_range: Some(CapacityRange { required_bytes: 5, limit_bytes: 0 }),
            volume_capabilities: vec![VolumeCapability { access_type, access_mode: None }],
            parameters: [("iops".into(), "7".into())].into(),
            secrets: [("password".into(), "hunter2".into())].into(),
            ..Default::default()
        };
        let payload = Payload::request(Method::CreateVolume, request.encode_to_vec().into());
        for (pattern, wanted) in [
            (json!({"capacityRange": {"required_bytes": 5, "limit_bytes": 0}, "parameters": {"iops": 7}}), true),
            (json!({"volume_capabilities": [{"mount": {"mount_flags": ["b"]}}], "name": ""}), true),
            (json!({"volume_content_source": null, "secrets": {"password": "***", "user": null}}), true),
            (json!({"volume_capabilities": [{"block": {}}]}), false),
            (json!({"parameters": {"iops": 8}}), false),
            (json!({"secrets": null}), false),
        ] {
            assert_eq!(
                Fields::of_request(Method::CreateVolume, &pattern).unwrap().are_in(&payload),
                wanted,
                "{pattern}"
            );
        }
    }

    #[test]
    fn names_the_field_that_is_wrong() {
        for (pattern, wanted) in [
            (json!({"capacity_range": {"bytes": 1}}), "capacity_range: no field `bytes`; it has required_bytes"),
            (json!({"capacity_range": {"limit_bytes": "many"}}), "CreateVolumeRequest.capacity_range.limit_bytes: "),
            (json!({"secrets": {"password": "hunter2"}}), "secrets.password: a secret's value cannot be given"),
            (json!({"volume_capabilities": {}}), "expected a list"),
        ] {
            let error = Fields::of_request(Method::CreateVolume, &pattern).unwrap_err().to_string();
            assert!(error.contains(wanted) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_patch_keeps_other_fields_even_unknown_ones() {
        const UNKNOWN_FIELD: [u8; 3] = [0xf8, 0x01, 0x2a];
        let volume_context = [("a".into(), "1".into()), ("b".into(), "2".into())].into();
        let volume = Volume { volume_id: "id".into(), capacity_bytes: 9, volume_context, ..Default::default() };
        let encoded = [CreateVolumeResponse { volume: Some(volume) }.encode_to_vec(), UNKNOWN_FIELD.into()].concat();
        let change = json!({"volume": {"volume_id": "", "volume_context": {"a": null, "c": 3}}});
        let patched = Fields::of_response(Method::CreateVolume, &change).unwrap().apply_to(encoded.into()).unwrap();
        assert!(patched.ends_with(&UNKNOWN_FIELD));
        let wanted = json!({"volume": {"capacity_bytes": "9", "volume_context": {"b": "2", "c": "3"}}});
        assert_eq!(Payload::response(Method::CreateVolume, patched).json(), wanted);
    }
}
