//! Faults below the driver: shims on its `PATH` ask us before they run the real helper program.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::sync::Arc;

/// It writes `<its ID> <its name>` to the pipe `requests`, and reads one word from a pipe of its own: `run`, `watch`
/// to run the program and ask again, `done` to pass its status on, or a status to fail with.
const SHIM: &str = r#"#!/bin/sh
answers="$CSILAB_HELPERS/$$" name="${0##*/}" real="${PATH#"$CSILAB_HELPERS/bin:"}"
ask() { echo "$$ $name" >"$CSILAB_HELPERS/requests" && read -r word <"$answers"; }
PATH="$real" mkfifo "$answers" && ask || word=run
case $word in
  run) PATH="$real" exec "$name" "$@" ;;
  watch) PATH="$real" "$name" "$@"; status=$?; ask; [ "$word" != done ] || exit $status ;;
esac
echo "$name: injected fault" >&2
exit "$word"
"#;

/// The shims of one life of one process.
pub(super) struct Shims {
    pub directory: String,
    requests: File,
    unread: String,
}

/// One run of a helper, which waits for a word.
#[derive(Clone)]
pub(super) struct Request {
    pub id: u32,
    pub program: String,
    /// What is written to a pipe is lost unless someone keeps it open until the shim has read it.
    answers: Arc<File>,
}

fn open_pipe(path: &str) -> io::Result<File> {
    File::options().read(true).write(true).custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32).open(path)
}

impl Shims {
    pub fn new(directory: String) -> io::Result<Shims> {
        fs::create_dir_all(format!("{directory}/bin"))?;
        let pipe = format!("{directory}/requests");
        #[cfg(target_os = "linux")]
        rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::from(0o600))?;
        Ok(Shims { requests: open_pipe(&pipe)?, directory, unread: String::new() })
    }

    pub fn add(&self, program: &str) -> io::Result<()> {
        let path = format!("{}/bin/{program}", self.directory);
        if !fs::exists(&path)? {
            fs::write(&path, SHIM).and_then(|()| fs::set_permissions(&path, fs::Permissions::from_mode(0o755)))?;
        }
        Ok(())
    }

    pub fn take_requests(&mut self) -> Vec<Request> {
        let mut bytes = Vec::new();
        // It ends with "would block", having read all that is there.
        self.requests.read_to_end(&mut bytes).ok();
        self.unread += &String::from_utf8_lossy(&bytes);
        let complete: String = self.unread.drain(..self.unread.rfind('\n').map_or(0, |end| end + 1)).collect();
        let parse = |line: &str| {
            let (id, program) = line.split_once(' ')?;
            let id = id.parse().ok()?;
            let answers = Arc::new(open_pipe(&format!("{}/{id}", self.directory)).ok()?);
            Some(Request { id, program: program.into(), answers })
        };
        complete.lines().filter_map(parse).collect()
    }
}

impl Request {
    pub fn answer(&self, word: impl std::fmt::Display) {
        // The helper may have been killed meanwhile.
        (&*self.answers).write_all(format!("{word}\n").as_bytes()).ok();
    }
}
