//! Values that may be written as a bare name, or as a mapping with more to say.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::DeserializeOwned;
use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::without_nulls;

/// A mapping that one of its keys can stand for.
pub(crate) trait Named: DeserializeOwned {
    const KEY: &str = "name";

    fn from_name<E: de::Error>(name: &str) -> Result<Self, E> {
        serde_json::from_value(serde_json::json!({Self::KEY: name})).map_err(E::custom)
    }
}

#[derive(Clone, PartialEq)]
pub(crate) struct Shorthand<T>(pub T);

impl<T> Deref for Shorthand<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Named + Serialize> Serialize for Shorthand<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let keys = without_nulls(serde_json::to_value(&self.0).unwrap_or_default());
        keys.get(T::KEY)
            .filter(|_| keys.as_object().is_some_and(|keys| keys.len() == 1))
            .unwrap_or(&keys)
            .serialize(serializer)
    }
}

impl<'de, T: Named> Deserialize<'de> for Shorthand<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);

        impl<'de, T: Named> de::Visitor<'de> for Visitor<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a name, or a mapping")
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<T, E> {
                T::from_name(name)
            }

            fn visit_u64<E: de::Error>(self, name: u64) -> Result<T, E> {
                T::from_name(&name.to_string())
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_any(Visitor(PhantomData)).map(Shorthand)
    }
}

impl<T: schemars::JsonSchema> schemars::JsonSchema for Shorthand<T> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("NameOr{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"anyOf": [{"type": "string"}, generator.subschema_for::<T>()]})
    }
}
