//! The one image: the machine's own shell, which waits to be told its exit status.

use std::fs::File;
use std::io;
use std::process::Command;

use serde_json::json;
use sha2::{Digest, Sha256};
use tar::{Builder, EntryType, Header};

use crate::api::{IGNORES_SIGTERM_VARIABLE, IMAGE};

pub(crate) const ARCHIVE: &str = "/run/csilab/_cluster/image.tar";
/// The pipe in the container that takes the status.
pub(super) const EXIT: &str = "exit";
const SHELL: &str = "/bin/sh";

fn add(archive: &mut Builder<impl io::Write>, path: &str, kind: EntryType, content: &[u8]) -> io::Result<()> {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(0o755);
    header.set_size(content.len() as u64);
    archive.append_data(&mut header, path.trim_start_matches('/'), content)
}

pub(crate) fn write() -> io::Result<()> {
    // It fails for a static shell, which needs nothing else.
    let ldd = Command::new(crate::install::find("ldd").ok_or(io::ErrorKind::NotFound)?).arg(SHELL).output()?;
    let libraries = String::from_utf8_lossy(&ldd.stdout);
    let libraries: Vec<&str> = libraries.split_whitespace().filter(|word| word.starts_with('/')).collect();
    let mut layer = Builder::new(Vec::new());
    for path in libraries.iter().chain([&SHELL]) {
        add(&mut layer, path, EntryType::Regular, &std::fs::read(path)?)?;
    }
    add(&mut layer, EXIT, EntryType::Fifo, b"")?;
    let layer = layer.into_inner()?;

    let digest = crate::hex(Sha256::digest(&layer));
    let directories: Vec<&str> = libraries.iter().map(|path| csilab_sim::host::parent(path)).collect();
    // The first process of a namespace gets no signal that it does not handle.
    let heed = format!("[ -n \"${IGNORES_SIGTERM_VARIABLE}\" ] || trap 'exit 0' TERM");
    let script = format!("{heed}; read status <>/{EXIT}; exit $status");
    let config = json!({
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
        "os": "linux",
        "config": {
            "Entrypoint": [SHELL, "-c", script],
            "Env": [format!("LD_LIBRARY_PATH={}", directories.join(":"))],
        },
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]);
    let mut archive = Builder::new(File::create(ARCHIVE)?);
    add(&mut archive, "layer.tar", EntryType::Regular, &layer)?;
    add(&mut archive, "config.json", EntryType::Regular, config.to_string().as_bytes())?;
    add(&mut archive, "manifest.json", EntryType::Regular, manifest.to_string().as_bytes())?;
    archive.finish()
}
