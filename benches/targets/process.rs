//! Times a process, and takes its peak of memory.

use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::Instant;

use wait4::Wait4;

use crate::figure::Figure;

/// `CSILAB_PROGRAM` names another build to measure, by its full path.
pub fn program() -> String {
    std::env::var("CSILAB_PROGRAM").unwrap_or_else(|_| env!("CARGO_BIN_EXE_csilab").into())
}

pub struct Measured {
    pub seconds: f64,
    pub peak_megabytes: f64,
    /// Both its streams.
    pub output: String,
}

pub fn csilab(arguments: &str) -> Command {
    command(&program(), arguments)
}

pub fn command(program: &str, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command.args(arguments.split_whitespace()).env_remove("RUST_LOG");
    command
}

/// The most that a live process has had resident.
pub fn peak_megabytes(pid: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

/// What the threads of a live process have spent on a core.
pub fn cpu_seconds(pid: u32) -> f64 {
    let spent = |thread: std::fs::DirEntry| {
        std::fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()
    };
    std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().filter_map(spent).sum::<f64>() / 1e9
}

/// # Panics
///
/// If the command ends with another status than these: the time of a run that broke off says nothing.
pub fn measure(command: &mut Command, statuses: &[i32]) -> Measured {
    let (mut file, mut output) = (tempfile::tempfile().unwrap(), String::new());
    command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file.try_clone().unwrap());
    let start = Instant::now();
    let (ended, seconds) = (command.spawn().unwrap().wait4().unwrap(), start.elapsed().as_secs_f64());
    file.rewind().and_then(|()| file.read_to_string(&mut output)).unwrap();
    assert!(ended.status.code().is_some_and(|code| statuses.contains(&code)), "{command:?}: {output}");
    Measured { seconds, peak_megabytes: ended.rusage.maxrss as f64 / 1e6, output }
}

/// Each round has one measurement of each command.
pub struct Rounds<const N: usize>(Vec<[Measured; N]>);

impl<const N: usize> Rounds<N> {
    /// The commands take turns, and turns at going first, so that a busy machine slows each alike.
    pub fn of(count: usize, mut commands: [Command; N], statuses: &[i32]) -> Rounds<N> {
        let round = |round: usize| {
            let mut measured: [_; N] = std::array::from_fn(|turn| measure(&mut commands[(round + turn) % N], statuses));
            measured.rotate_right(round % N);
            measured
        };
        Rounds((0..count).map(round).collect())
    }

    /// A ratio is taken within each round.
    pub fn figure(&self, of: impl Fn(&[Measured; N]) -> f64) -> Figure {
        self.0.iter().map(of).collect()
    }
}
