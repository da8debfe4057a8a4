//! Finds the files that arguments name, and tells Kubernetes objects from logs.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;
use walkdir::WalkDir;

use super::log;
use crate::yaml::{FileError, Place, Source};

const STDIN: &str = "<stdin>";
/// What a file's kind is judged by.
const HEAD: u64 = 256 << 10;
const DEEPEST_FOLDER: usize = 16;
const ENDINGS: [&str; 7] = [".yaml", ".yml", ".json", ".jsonl", ".log", ".txt", ".gz"];
/// The first bytes of what is not plain text, with its name and the program that makes it so.
const PACKED: [(&[u8], &str, &str); 7] = [
    (b"\x1f\x8b", "compressed with gzip", "zcat"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd", "zstdcat"),
    (b"\xfd7zXZ", "compressed with xz", "xzcat"),
    (b"PK\x03\x04", "a zip archive", "unzip -p"),
    (b"LPKSHHRH", "journald's own file", "journalctl --file"),
    (b"\xff\xfe", "UTF-16 text", "iconv -f UTF-16 -t UTF-8"),
    (b"\xfe\xff", "UTF-16 text", "iconv -f UTF-16 -t UTF-8"),
];

/// A Kubernetes object. It has no `Debug`, since it may be a Secret.
pub(crate) struct Document {
    pub value: Value,
    /// `FILE:LINE`.
    pub origin: String,
    /// Whether its file was found in a folder, and not named.
    pub in_folder: bool,
}

/// A log that has not been read yet.
pub(super) struct Log {
    pub origin: String,
    /// A pipe stays open, with what was taken from it in front. A plain file is opened again.
    rest: Result<Box<dyn Read>, PathBuf>,
}

impl Log {
    pub fn open(self) -> io::Result<Box<dyn Read>> {
        self.rest.or_else(|path| Ok(Box::new(File::open(path)?)))
    }
}

#[derive(Default)]
pub(super) struct Input {
    pub documents: Vec<Document>,
    pub logs: Vec<Log>,
    pub notes: Vec<String>,
}

impl Input {
    pub fn read(paths: &[PathBuf]) -> Result<Input, FileError> {
        let mut input = Input::default();
        for (index, path) in paths.iter().enumerate() {
            match path.is_dir() {
                _ if paths[..index].contains(path) => {}
                true if path != Path::new("-") => input.add_folder(path),
                _ => input.add_file(path, false)?,
            }
        }
        Ok(input)
    }

    fn add_folder(&mut self, folder: &Path) {
        let walk = WalkDir::new(folder).max_depth(DEEPEST_FOLDER).sort_by_file_name().into_iter();
        let is_shown = |entry: &walkdir::DirEntry| entry.depth() == 0 || !name_of(entry.path()).starts_with('.');
        for entry in walk.filter_entry(is_shown) {
            let added = match entry {
                Ok(entry) if entry.path().is_file() && is_wanted(&name_of(entry.path())) => {
                    self.add_file(entry.path(), true)
                }
                Ok(_) => Ok(()),
                Err(error) => Err(FileError::about(folder.display().to_string(), format!("cannot be listed: {error}"))),
            };
            let cause = added.err().map(|error| error.to_string());
            self.notes.extend(cause.and_then(|cause| Some(format!("passed over {}", cause.lines().next()?))));
        }
    }

    fn add_file(&mut self, path: &Path, in_folder: bool) -> Result<(), FileError> {
        let is_stdin = path == Path::new("-");
        let origin = if is_stdin { STDIN.into() } else { path.display().to_string() };
        let unreadable = |error| FileError::about(&origin, format!("cannot be read: {error}"));
        let mut file: Box<dyn Read> =
            if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path).map_err(unreadable)?) };
        let mut head = Vec::new();
        file.by_ref().take(HEAD).read_to_end(&mut head).map_err(unreadable)?;
        if let Some((_, what, program)) = PACKED.iter().find(|(magic, ..)| head.starts_with(magic)) {
            let name = shlex::try_quote(if is_stdin { "FILE" } else { &origin }).unwrap_or_default();
            let help = format!("pipe it in as UTF-8 text: {program} {name} | csilab import -");
            return Err(FileError::about(&origin, format!("this is {what}")).with_help(Some(help)));
        }
        let has_objects = holds_objects(&String::from_utf8_lossy(&head));
        let whole = Box::new(Cursor::new(head).chain(file));
        if has_objects {
            return self.add_objects(&Source::from_reader(origin, Ok(whole))?, in_folder);
        }
        self.logs.push(Log { origin, rest: if path.is_file() && !is_stdin { Err(path.into()) } else { Ok(whole) } });
        Ok(())
    }

    fn add_objects(&mut self, source: &Source, in_folder: bool) -> Result<(), FileError> {
        let mut found = Vec::<Document>::new();
        for document in source.manifests() {
            let as_template = |error| {
                let help = Some("render it first: helm template CHART | csilab import -".into());
                document.unrendered().map_or(error, |error| error.with_help(help))
            };
            let mut objects = Vec::new();
            unwrap_lists(document.parse().map_err(as_template)?, Place::default(), &mut objects);
            let (places, values): (Vec<_>, Vec<_>) = objects.into_iter().unzip();
            let lines = document.starts_of(&places).map(|(line, _)| line).chain(std::iter::repeat(1));
            found.extend(values.into_iter().zip(lines).map(|(value, line)| Document {
                value,
                origin: format!("{}:{line}", source.origin),
                in_folder,
            }));
        }
        let untyped = found.extract_if(.., |document| !has_type(&document.value));
        self.notes.extend(untyped.map(|it| format!("passed over {}: it lacks `kind` or `apiVersion`", it.origin)));
        self.documents.extend(found);
        Ok(())
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Rotation puts a number or a date after a log's name.
fn is_wanted(name: &str) -> bool {
    ENDINGS.iter().any(|ending| name.ends_with(ending)) || name.contains(".log") || name.starts_with("kubelet")
}

/// An object may quote a log, but only in a value. A log may quote an object too.
fn holds_objects(head: &str) -> bool {
    let head = head.trim_start_matches(|c: char| c == '\u{feff}' || c.is_whitespace());
    let is_key = |line: &str| {
        let key = line
            .trim_start_matches([' ', '-', '{', '"'])
            .split_once(':')
            .map(|(key, _)| key.trim_end_matches(['"', ' ']));
        matches!(key, Some("apiVersion" | "kind"))
    };
    let is_compact = head.starts_with(['{', '[']) && head.contains("\"kind\":");
    let is_logged = |line: &str| !line.starts_with([' ', '\t', '#', '-']) && !is_key(line) && log::is_kubelets(line);
    let mut lines = head.split(['\n', '\r']);
    (is_compact || lines.clone().any(is_key)) && !lines.any(is_logged)
}

fn has_type(object: &Value) -> bool {
    object["kind"].as_str().is_some_and(|kind| !kind.is_empty()) && object["apiVersion"].is_string()
}

fn unwrap_lists(mut value: Value, place: Place, objects: &mut Vec<(Place, Value)>) {
    let (kind, version) = (value["kind"].as_str().unwrap_or_default().to_owned(), value["apiVersion"].clone());
    let (items, place) = match (&mut value, kind.strip_suffix("List")) {
        (Value::Array(items), _) => (std::mem::take(items), place),
        (Value::Object(list), Some(_)) if list.get("items").is_some_and(|it| it.is_array() || it.is_null()) => {
            (list["items"].as_array_mut().map(std::mem::take).unwrap_or_default(), place.join("items"))
        }
        _ => {
            let is_meant = value["metadata"].is_object() && (!kind.is_empty() || version.is_string());
            return objects.extend((is_meant || has_type(&value)).then_some((place, value)));
        }
    };
    for (index, mut item) in items.into_iter().enumerate() {
        // The API server leaves these to a typed list.
        if let Some((item, kind)) = item.as_object_mut().zip(kind.strip_suffix("List").filter(|it| !it.is_empty())) {
            item.entry("kind").or_insert(kind.into());
            item.entry("apiVersion").or_insert(version.clone());
        }
        unwrap_lists(item, place.join(index), objects);
    }
}
