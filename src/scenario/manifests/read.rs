//! Finds the objects in files, in folders and on standard input.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use csilab_cluster::names::NAMESPACE;
use itertools::Itertools;
use serde_json::Value;
use walkdir::WalkDir;

use super::object::{Object, Spot};
use super::workload::Workload;
use crate::yaml::{FileError, Place, Source, suggest};

/// Folders that hold something other than the deployment.
const ASIDES: [&str; 11] = [
    "vendor",
    "node_modules",
    "example",
    "examples",
    "samples",
    "test",
    "tests",
    "overlays",
    "components",
    "templates",
    "patches",
];
/// All those of the two groups that say how a driver runs. A misspelt one must not pass for something to ignore.
const BUILT_IN_KINDS: [&str; 11] = [
    "DaemonSet",
    "Deployment",
    "StatefulSet",
    "ReplicaSet",
    "ControllerRevision",
    "CSIDriver",
    "CSINode",
    "CSIStorageCapacity",
    "StorageClass",
    "VolumeAttachment",
    "VolumeAttributesClass",
];
const MOST_OBJECTS: usize = 2000;
const DEEPEST_FOLDER: usize = 8;
pub(super) const STDIN: &str = "<stdin>";

/// In the order given. Of two objects with one name the later stands, as after `kubectl apply`.
pub(super) fn objects(paths: &[PathBuf], ignored: &mut Vec<String>) -> Result<Vec<Object>, FileError> {
    let mut all = Vec::new();
    for path in paths {
        let found = match path.to_str() {
            Some("-") => of_source(Source::from_reader(STDIN.into(), Ok(std::io::stdin().lock()))?)?,
            _ if path.is_dir() => of_folder(path, 0, false, ignored)?,
            _ => of_source(Source::read(path)?)?,
        };
        if found.is_empty() {
            return Err(FileError::about(origin(path), "it holds no Kubernetes object, with `apiVersion` and `kind`"));
        }
        all.extend(found);
        if all.len() > MOST_OBJECTS {
            let help = Some("name only the driver's own files".into());
            return Err(FileError::about(
                origin(path),
                format!("there are more than the limit of {MOST_OBJECTS} objects"),
            )
            .with_help(help));
        }
    }
    let mut seen = BTreeSet::new();
    all.reverse();
    all.retain(|object| seen.insert([object.kind(), object.namespace(), object.name()].map(String::from)));
    all.reverse();
    Ok(all)
}

pub(super) fn origin(path: &Path) -> String {
    if path == Path::new("-") { STDIN.into() } else { path.display().to_string() }
}

/// A chart may leave the namespace to `helm install`. Its bindings still name it, and so do its other objects.
pub(super) fn fill_in_namespaces(objects: &mut [Object]) {
    let lacks_one = |object: &Object| object.at("metadata.namespace").given().is_none();
    let is_open =
        |name: &str| objects.iter().any(|it| it.kind() == "ServiceAccount" && it.name() == name && lacks_one(it));
    let mut subjects = objects.iter().flat_map(|object| object.at("subjects").items());
    let bound = subjects.find_map(|it| it.at("namespace").given().filter(|_| is_open(&it.at("name").text())));
    let of_plugin = || objects.iter().find(|it| is_plugin(it)).and_then(|it| it.at("metadata.namespace").given());
    let namespace = bound.or_else(of_plugin).unwrap_or(NAMESPACE.into());
    for object in objects {
        let (is_open, json) = (lacks_one(object), Arc::make_mut(&mut object.json));
        let subjects = json.get_mut("subjects").and_then(Value::as_array_mut).into_iter().flatten();
        for subject in subjects.filter(|it| it["kind"] == "ServiceAccount" && it["namespace"].is_null()) {
            subject["namespace"] = namespace.clone().into();
        }
        if let Some(metadata) = json.get_mut("metadata").and_then(Value::as_object_mut).filter(|_| is_open) {
            metadata.insert("namespace".into(), namespace.clone().into());
        }
    }
}

fn is_plugin(object: &Object) -> bool {
    Workload::of(object, &[]).is_some_and(|workload| workload.is_node_plugin())
}

/// Repositories keep older releases and variants in folders below the deployment. Each has a node plugin of its own.
fn of_folder(
    folder: &Path,
    depth: usize,
    has_plugin: bool,
    ignored: &mut Vec<String>,
) -> Result<Vec<Object>, FileError> {
    let (mut objects, mut folders) = (Vec::new(), Vec::new());
    for entry in WalkDir::new(folder).min_depth(1).max_depth(1).sort_by_file_name() {
        let unlisted = |error| FileError::about(folder.display().to_string(), format!("cannot be listed: {error}"));
        let path = entry.map_err(unlisted)?.into_path();
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        match () {
            () if name.starts_with('.') => {}
            () if path.is_dir() => folders.push((path, name)),
            () if name == "chart.yaml" => {
                let cure = format!("render it: helm template {} | csilab check --manifests - …", folder.display());
                return Err(FileError::about(path.display().to_string(), "this is a Helm chart").with_help(Some(cure)));
            }
            () if [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end)) => {
                objects.extend(of_source(Source::read(&path)?)?)
            }
            () => {}
        }
    }
    let (has_own, mut left) = (objects.iter().any(is_plugin), Vec::new());
    if has_own && has_plugin {
        return Ok(objects);
    }
    let (has_plugin, mut with_plugin, mut first_error) = (has_plugin || has_own, None, None);
    for (path, name) in folders.into_iter().filter(|_| depth < DEEPEST_FOLDER) {
        match (!ASIDES.contains(&&*name)).then(|| of_folder(&path, depth + 1, has_plugin, ignored)) {
            Some(Ok(found)) if !found.iter().any(is_plugin) => objects.extend(found),
            Some(Ok(found)) if !has_plugin => match with_plugin.replace(name) {
                None => objects.extend(found),
                Some(other) => {
                    let message = format!("this folder has a node plugin, and so has {other} beside it");
                    return Err(FileError::about(origin(&path), message).with_help(Some("name one of them".into())));
                }
            },
            // It may be a chart, or an old release.
            Some(Err(error)) => {
                ignored.extend(error.to_string().lines().next().map(|it| format!("the folder of {it}")));
                first_error.get_or_insert(error);
            }
            _ => left.push(name),
        }
    }
    if let Some(error) = first_error.filter(|_| !has_plugin && with_plugin.is_none()) {
        return Err(error);
    }
    if !left.is_empty() {
        let more = Some(left.len().saturating_sub(3)).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
        let names = left.iter().take(3).join(", ") + &more.unwrap_or_default();
        ignored.push(format!("examples and other versions, in {}: {names}", folder.display()));
    }
    Ok(objects)
}

fn of_source(source: Source) -> Result<Vec<Object>, FileError> {
    let mut objects = Vec::new();
    for document in source.manifests() {
        let json: Value = document.parse().map_err(|error| document.unrendered().unwrap_or(error))?;
        let spot = Spot { source: Arc::new(document), place: Place::default() };
        match json["items"].as_array().filter(|_| json["kind"].as_str().is_some_and(|kind| kind.ends_with("List"))) {
            Some(items) => objects.extend(items.iter().enumerate().map(|(index, item)| {
                let spot = Spot { place: spot.place.join("items").join(index), ..spot.clone() };
                Object { json: Arc::new(item.clone()), spot }
            })),
            None => objects.push(Object { json: Arc::new(json), spot }),
        }
    }
    objects.retain(|object| !object.kind().is_empty() && object.json["apiVersion"].is_string());
    for object in &objects {
        let is_built_in =
            ["apps/", "storage.k8s.io/"].iter().any(|group| object.at("apiVersion").text().starts_with(group));
        if is_built_in && !BUILT_IN_KINDS.contains(&object.kind()) {
            let message = format!("{} has no kind `{}`", object.at("apiVersion").text(), object.kind());
            return Err(object.at("kind").spot.error(message, suggest(object.kind(), BUILT_IN_KINDS)));
        }
    }
    Ok(objects)
}
