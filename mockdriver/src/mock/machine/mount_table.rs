//! This thread's mounts, as the kernel lists them.

use tonic::Status;

use super::failed;

const PATH: &str = "/proc/thread-self/mountinfo";

pub(super) struct Row {
    /// As `major:minor`.
    pub device: String,
    /// What is mounted, as a path within its filesystem.
    pub root: String,
    pub point: String,
    pub read_only: bool,
    pub kind: String,
}

pub(super) fn rows() -> Result<Vec<Row>, Status> {
    let table = std::fs::read(PATH).map_err(failed("read", PATH))?;
    Ok(String::from_utf8_lossy(&table).lines().filter_map(parse).collect())
}

fn parse(line: &str) -> Option<Row> {
    let (mount, filesystem) = line.split_once(" - ")?;
    let mut fields = mount.split(' ').skip(2).take(4).chain(filesystem.split(' '));
    // The backslash goes last, or its result would be read again.
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    let mut next = || Some(escapes.iter().fold(fields.next()?.to_owned(), |text, (from, to)| text.replace(from, to)));
    let (device, root, point, read_only) = (next()?, next()?, next()?, next()?.starts_with("ro"));
    Some(Row { device, root, point, read_only, kind: next()? })
}
