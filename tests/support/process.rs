//! Child processes. Every wait for one has a limit, so that a hang fails its test.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

/// Far longer than anything takes, even in a debug build on a busy machine.
pub const LIMIT: Duration = Duration::from_secs(300);

/// A program with no input, and with every signal at its default: a shell's background job would ignore SIGINT.
pub fn program(name: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("env");
    command.arg("--default-signal").arg(name).env_remove("RUST_LOG").stdin(Stdio::null());
    command
}

pub fn csilab() -> Command {
    program(env!("CARGO_BIN_EXE_csilab"))
}

/// Starts `work`, which may block for ever, on a thread of its own.
fn in_background<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Receiver<T> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(work()).ok());
    receiver
}

/// A child process, which is killed when this is dropped.
pub struct Running {
    child: Child,
    command: String,
}

impl Running {
    pub fn start(command: &mut Command) -> Running {
        Running { child: command.spawn().unwrap(), command: format!("{command:?}") }
    }

    /// Starts `csilab serve` or `csilab proxy`, and returns once every socket listens.
    pub fn server(command: &mut Command) -> Running {
        let mut server = Running::start(command.stderr(Stdio::piped()));
        let line = server.stderr().next().unwrap_or_default();
        assert!(line.starts_with("serving "), "{}: {line}", server.command);
        server
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn stdout(&mut self) -> Lines {
        let pipe = self.child.stdout.take().expect("stdout is piped");
        Lines::of(|| Ok(pipe))
    }

    pub fn stderr(&mut self) -> Lines {
        let pipe = self.child.stderr.take().expect("stderr is piped");
        Lines::of(|| Ok(pipe))
    }

    /// Sends a signal, and waits for the end.
    #[track_caller]
    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        kill_process(self.pid(), signal).unwrap();
        self.wait()
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        let Some(status) = self.status_within_limit() else { panic!("{} still runs after {LIMIT:?}", self.command) };
        status
    }

    fn status_within_limit(&mut self) -> Option<ExitStatus> {
        // The other thread leaves the reaping to this one, so that the ID stays ours to kill.
        let (pid, options) = (self.pid(), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        let ended = in_background(move || rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), options)).is_ok());
        ended.recv_timeout(LIMIT).ok().and_then(|_| self.child.try_wait().ok()?)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) && self.child.kill().is_ok() {
            self.status_within_limit();
        }
    }
}

/// The lines that a child writes to a pipe. They are read only on demand, so a child that writes much has to wait.
#[allow(clippy::disallowed_types, reason = "children live in real time")]
pub struct Lines {
    lines: Receiver<io::Result<String>>,
    opened: std::time::Instant,
}

impl Lines {
    /// `open` may block, as opening a named pipe does.
    #[allow(clippy::disallowed_types, reason = "children live in real time")]
    pub fn of<R: Read>(open: impl FnOnce() -> io::Result<R> + Send + 'static) -> Lines {
        let (sender, lines) = mpsc::sync_channel(0);
        thread::spawn(move || match open() {
            Ok(pipe) => BufReader::new(pipe).lines().try_for_each(|line| sender.send(line)),
            Err(error) => sender.send(Err(error)),
        });
        Lines { lines, opened: std::time::Instant::now() }
    }
}

impl Iterator for Lines {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        match LIMIT.checked_sub(self.opened.elapsed()).map(|left| self.lines.recv_timeout(left)) {
            Some(Ok(line)) => Some(line.unwrap()),
            Some(Err(RecvTimeoutError::Disconnected)) => None,
            _ => panic!("the pipe has not ended after {LIMIT:?}"),
        }
    }
}

/// A finished command: its exit status, and all that it printed.
pub struct Finished {
    pub status: Option<i32>,
    /// Standard output, and then standard error.
    pub text: String,
    pub stdout: String,
}

impl Finished {
    #[track_caller]
    pub fn of(command: &mut Command) -> Finished {
        Finished::writing_to(Stdio::piped(), command)
    }

    #[track_caller]
    pub fn writing_to(stdout: impl Into<Stdio>, command: &mut Command) -> Finished {
        fn collect(pipe: Option<impl Read + Send + 'static>) -> Receiver<String> {
            in_background(|| {
                let mut bytes = Vec::new();
                if let Some(mut pipe) = pipe {
                    pipe.read_to_end(&mut bytes).unwrap();
                }
                String::from_utf8_lossy(&bytes).into_owned()
            })
        }
        let mut running = Running::start(command.stdout(stdout).stderr(Stdio::piped()));
        let pipes = [collect(running.child.stdout.take()), collect(running.child.stderr.take())];
        let status = running.wait().code();
        let [stdout, stderr] = pipes.map(|pipe| pipe.recv_timeout(LIMIT).expect("nothing keeps its output open"));
        Finished { status, text: format!("{stdout}{stderr}"), stdout }
    }

    #[track_caller]
    pub fn assert(&self, status: i32, parts: &[&str]) {
        assert_eq!(self.status, Some(status), "{}", self.text);
        for part in parts {
            assert!(self.text.contains(part), "`{part}` is not in:\n{}", self.text);
        }
    }
}
