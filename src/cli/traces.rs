//! Reads trace files.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde_json::Value;

use super::output::is_dash;
use crate::FileError;
use crate::yaml::Version;

/// A browser would not cope with more.
const LARGEST_TRACE: u64 = 256 << 20;

/// The name and the records of each run. A `scenario` record begins each run of a trace that holds several.
pub(super) fn read(path: &Path) -> Result<Vec<(String, Vec<Value>)>, FileError> {
    let refuse = |message: String| FileError::about(path.display().to_string(), message);
    let unreadable = |error| refuse(format!("cannot be read: {error}"));
    let file: Box<dyn Read> =
        if is_dash(path) { Box::new(std::io::stdin()) } else { Box::new(File::open(path).map_err(unreadable)?) };
    let mut reader = BufReader::new(file).take(LARGEST_TRACE);
    let mut runs = vec![(path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), Vec::new())];
    let lines: Vec<_> = reader.by_ref().split(b'\n').collect::<Result<_, _>>().map_err(unreadable)?;
    if reader.limit() == 0 {
        return Err(refuse("the file is larger than the limit of 256 MiB".into()));
    }
    for (line, number) in lines.iter().zip(1..).filter(|(line, _)| !line.trim_ascii().is_empty()) {
        let record: Value = serde_json::from_slice(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line))
            .map_err(|error| refuse(format!("line {number} is not JSON (column {})", error.column())))?;
        record["version"].as_u64().map(Version::try_from).transpose().map_err(refuse)?;
        match (record["t"].is_number(), record["type"].as_str()) {
            (true, Some("scenario")) => runs.push((record["name"].as_str().unwrap_or_default().into(), Vec::new())),
            (true, Some(_)) => runs.last_mut().expect("it starts with one run").1.push(record),
            _ => return Err(refuse(format!("line {number} is no trace record: it needs a number `t` and a `type`"))),
        }
    }
    runs.retain(|(_, records)| !records.is_empty());
    if runs.is_empty() {
        return Err(refuse("the file holds no trace record".into()));
    }
    Ok(runs)
}
