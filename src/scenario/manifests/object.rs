//! One object of a manifest, and a way through its fields that remembers where each stands.

use std::sync::Arc;

use csilab_cluster::names::NAMESPACE;
use csilab_cluster::objects::Strings;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::yaml::{FileError, Place, Source};

/// It is plain JSON, so that the manifests of any release can be read. It has no `Debug`, since it may be a Secret.
#[derive(Clone)]
pub(crate) struct Object {
    pub json: Arc<Value>,
    pub spot: Spot,
}

/// A place in a manifest.
#[derive(Clone)]
pub(crate) struct Spot {
    pub(super) source: Arc<Source>,
    pub(super) place: Place,
}

/// A value in an object. One that is missing is null, and stands where its parent does.
#[derive(Clone)]
pub(super) struct Field<'a> {
    pub value: &'a Value,
    pub spot: Spot,
}

impl Spot {
    pub fn error(&self, message: impl Into<String>, help: Option<String>) -> FileError {
        self.source.error_at(&self.place, message.into(), help)
    }

    /// `FILE:LINE`.
    pub fn show(&self) -> String {
        let line = self.source.starts_of(std::slice::from_ref(&self.place)).next().map_or(1, |(line, _)| line);
        format!("{}:{line}", self.source.origin)
    }
}

impl Object {
    /// One that no error will point into.
    #[cfg(feature = "cli")]
    pub(super) fn unplaced(json: Value) -> Object {
        let spot = Spot { source: Arc::new(Source::new("", "")), place: Place::default() };
        Object { json: Arc::new(json), spot }
    }

    pub fn kind(&self) -> &str {
        self.json["kind"].as_str().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.json["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.json["metadata"]["namespace"].as_str().filter(|name| !name.is_empty()).unwrap_or(NAMESPACE)
    }

    /// Its kind and name.
    pub fn title(&self) -> String {
        format!("{} {}", self.kind(), self.name())
    }

    /// The field at a path with dots.
    pub(super) fn at(&self, path: &str) -> Field<'_> {
        Field { value: &self.json, spot: self.spot.clone() }.at(path)
    }
}

/// The one in that namespace or, since files from several places seldom agree on it, in any.
pub(super) fn find<'a>(objects: &'a [Object], kind: &str, namespace: &str, name: &str) -> Option<&'a Object> {
    let named = || objects.iter().filter(|object| object.kind() == kind && object.name() == name);
    named().find(|object| object.namespace() == namespace).or_else(|| named().next())
}

impl<'a> Field<'a> {
    pub fn at(&self, path: &str) -> Field<'a> {
        path.split('.').fold(self.clone(), |field, key| field.child(key, &field.value[key]))
    }

    fn child(&self, step: impl ToString, value: &'a Value) -> Field<'a> {
        Field { value, spot: Spot { source: self.spot.source.clone(), place: self.spot.place.join(step) } }
    }

    pub fn items(&self) -> Vec<Field<'a>> {
        self.value.as_array().into_iter().flatten().enumerate().map(|(index, item)| self.child(index, item)).collect()
    }

    pub fn is_given(&self) -> bool {
        !self.value.is_null()
    }

    pub fn is_true(&self) -> bool {
        self.text() == "true"
    }

    /// Empty unless it is a scalar.
    pub fn text(&self) -> String {
        scalar(self.value)
    }

    pub fn given(&self) -> Option<String> {
        Some(self.text()).filter(|text| !text.is_empty())
    }

    pub fn strings(&self) -> Strings {
        self.value.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), scalar(value))).collect()
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<Option<T>, FileError> {
        serde_json::from_value(self.value.clone()).map_err(|error| self.spot.error(error.to_string(), None))
    }
}

fn scalar(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => String::new(),
    }
}
