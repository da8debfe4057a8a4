//! Faults below the driver: shims ask us before they run the real helper program.
//!
//! One is first on the driver's `PATH`. Others are mounted over the program, for a driver that gives its full path.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use csilab_sim::sandbox::confinement::Cover;
use itertools::Itertools;

/// It writes `<its ID> <its name>` to the pipe `requests`, and reads one word from a pipe of its own: `run`, `watch`
/// to run the program and ask again, `done` to pass its status on, or a status to fail with.
///
/// `name`, `helpers` and `real` are set above it; `real` only if it covers the program. One run passes through several
/// shims, and only the first asks.
const SHIM: &str = r#"
answers="$helpers/$$" path=":$PATH:" word=run
[ -z "$real" ] && own="${0%/*}" || own="$helpers/bin"
# The driver may have put other directories before ours.
while case $path in *":$own:"*) ;; *) false ;; esac; do path="${path%%":$own:"*}:${path#*":$own:"}"; done
path="${path#:}" && path="${path%:}"
ask() { echo "$$ $name" >"$helpers/requests" && read -r word <"$answers"; }
if [ "$CSILAB_INSIDE" != "$name" ]; then
  export CSILAB_INSIDE="$name"
  # Called through a link, the program goes by that link's name.
  [ -z "$real" ] || [ ! -e "${real%/*}/${0##*/}" ] || real="${real%/*}/${0##*/}"
  [ -n "$helpers" ] && PATH="$path" mkfifo "$answers" && ask || word=run
fi
case $word in
  run) PATH="$path" exec "${real:-$name}" "$@" ;;
  watch) PATH="$path" "${real:-$name}" "$@"; status=$?; ask; [ "$word" != done ] || exit $status ;;
esac
echo "$name: injected fault" >&2
exit "$word"
"#;
/// Where a program may be, though it is not on the `PATH`.
const USUAL_PLACES: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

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

fn write_shim(path: &str, program: &str, helpers: &str, real: &str) -> io::Result<()> {
    let [name, real] = [program, real].map(|word| shlex::try_quote(word).unwrap_or_default());
    fs::write(path, format!("#!/bin/sh\nname={name} real={real} helpers=\"${{CSILAB_HELPERS-{helpers}}}\"{SHIM}"))?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o755))
}

impl Shims {
    pub fn new(home: &str, life: u32) -> io::Result<Shims> {
        let (directory, latest) = (format!("{home}/helpers-{life}"), format!("{home}/helpers"));
        fs::create_dir_all(format!("{directory}/bin"))?;
        fs::remove_file(&latest).ok();
        std::os::unix::fs::symlink(&directory, latest)?;
        let pipe = format!("{directory}/requests");
        #[cfg(target_os = "linux")]
        rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::from(0o600))?;
        Ok(Shims { requests: open_pipe(&pipe)?, directory, unread: String::new() })
    }

    pub fn add(&self, program: &str) -> io::Result<()> {
        let path = format!("{}/bin/{program}", self.directory);
        if program.contains('/') || fs::exists(&path)? {
            Ok(())
        } else {
            write_shim(&path, program, &self.directory, "")
        }
    }

    /// For each place where one of `programs` is. The real ones stay in reach below `copies`.
    ///
    /// A helper whose caller has cleared its environment is taken for one of the process at `home`.
    pub fn covers(&self, programs: &BTreeSet<String>, path: &str, copies: &str, home: &str) -> io::Result<Vec<Cover>> {
        let directories = path.split(':').chain(USUAL_PLACES.split(':')).filter(|it| it.starts_with('/'));
        let places = |program: &String| {
            let paths = directories.clone().map(|directory| Path::new(directory).join(program));
            let plain = |path: PathBuf| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
            paths.filter_map(plain).filter(|path| path.is_file()).sorted().dedup().collect::<Vec<_>>()
        };
        // A shim itself needs these.
        let needed: Vec<_> = places(&"sh".into()).into_iter().chain(places(&"mkfifo".into())).collect();
        let is_needed =
            |path: &PathBuf| needed.iter().any(|it| it == path || it.canonicalize().is_ok_and(|it| it == *path));
        let (mut covers, mut kept) = (Vec::new(), Vec::<PathBuf>::new());
        for (program, place) in programs.iter().flat_map(|it| places(it).into_iter().map(move |place| (it, place))) {
            // A program may look for its own files beside its directory.
            let above = place.ancestors().skip(1).take(2).filter(|it| it.parent().is_some()).last();
            let Some(above) = above.filter(|_| !is_needed(&place)) else { continue };
            let known = kept.iter().position(|it| it == above);
            let copy = format!("{copies}/{}", known.unwrap_or(kept.len()));
            kept.extend(known.is_none().then(|| above.to_owned()));
            let real = Path::new(&copy).join(place.strip_prefix(above).unwrap_or(&place));
            let by = format!("{}/cover-{}", self.directory, covers.len());
            write_shim(&by, program, &format!("{home}/helpers"), &real.to_string_lossy())?;
            let keeping = known.is_none().then(|| (above.to_string_lossy().into(), copy));
            covers.push(Cover { path: place.to_string_lossy().into(), by, keeping });
        }
        Ok(covers)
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
