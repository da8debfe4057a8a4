//! Times a process, and watches its memory.

use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_csilab");

pub struct Measured {
    pub seconds: f64,
    /// The peak, and the mean over time.
    pub megabytes: f64,
    pub mean_megabytes: f64,
}

pub fn csilab(arguments: &str) -> Command {
    let mut command = Command::new(PROGRAM);
    command.args(arguments.split_whitespace()).env_remove("RUST_LOG");
    command
}

/// The most that a live process has had resident.
pub fn peak_megabytes(pid: u32) -> Option<f64> {
    megabytes(pid, "VmHWM:")
}

fn megabytes(pid: u32, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes: f64 = status.split_once(field)?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

/// # Panics
///
/// If the command fails: the time of a failed run says nothing.
pub fn measure(command: &mut Command) -> Measured {
    let (start, is_over) = (Instant::now(), AtomicBool::new(false));
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let pid = child.id();
    thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let (mut peak, mut samples) = (0.0, Vec::new());
            while !is_over.load(Ordering::Relaxed) {
                peak = peak_megabytes(pid).unwrap_or(peak);
                samples.extend(megabytes(pid, "VmRSS:"));
                thread::sleep(Duration::from_millis(10));
            }
            (peak, samples.iter().sum::<f64>() / samples.len() as f64)
        });
        let (output, seconds) = (child.wait_with_output().unwrap(), start.elapsed().as_secs_f64());
        is_over.store(true, Ordering::Relaxed);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
        let (megabytes, mean_megabytes) = watcher.join().unwrap();
        Measured { seconds, megabytes, mean_megabytes }
    })
}

pub fn best_of(tries: usize, command: &mut Command) -> Measured {
    (0..tries).map(|_| measure(command)).min_by(|a, b| a.seconds.total_cmp(&b.seconds)).unwrap()
}
