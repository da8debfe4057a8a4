//! Stops a program at its system calls, with seccomp: to fail them by a [`HostFault`](crate::host::HostFault), or to
//! make a mount stale or hang.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;

use rustix::event::{PollFd, PollFlags, Timespec};

use super::linux::{open_proc, read_proc_link};
use crate::Signal;
use crate::host::{Errno, HostOp};

const CHANGES: [libc::c_long; 6] = [
    libc::SYS_mount,
    libc::SYS_move_mount,
    libc::SYS_umount2,
    libc::SYS_mkdirat,
    libc::SYS_unlinkat,
    libc::SYS_symlinkat,
];
/// The kubelet and the runtime open nothing in a volume without one of these first. To trap each open would be slow.
const LOOKS: [libc::c_long; 4] = [libc::SYS_newfstatat, libc::SYS_statx, libc::SYS_faccessat, libc::SYS_faccessat2];

/// Where a program and its children wait, before each call in its [`Scope`].
#[derive(Debug)]
pub struct Trap(OwnedFd);

/// Which calls a [`Trap`] stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Those that change a file or a mount.
    Changes,
    /// Those that describe a file.
    Looks,
    /// Both kinds.
    Both,
}

/// A system call that waits in a trap.
#[derive(Debug)]
pub struct TrappedCall {
    /// What it changes, if anything.
    pub op: Option<HostOp>,
    /// Its path, made absolute.
    pub path: String,
    /// Whether it needs an answer about that file itself, and not only its entry in its directory.
    pub asks_the_file: bool,
}

/// What becomes of a trapped call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The kernel makes it.
    Proceed,
    /// It fails with this.
    Fail(Errno),
    /// It stays in the trap, where only SIGKILL reaches it.
    Wait,
}

impl Trap {
    /// Traps this thread, and whatever it starts from now on.
    pub(super) fn set(scope: Scope) -> io::Result<Trap> {
        let program = filter(scope);
        let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
        let install = |flags: libc::c_ulong| {
            // SAFETY: `program` points to a live array of that length, which the kernel only copies.
            let fd = unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) };
            if fd < 0 { Err(io::Error::last_os_error()) } else { Ok(fd as RawFd) }
        };
        // Before Linux 5.19 any signal restarts a call that waits, and Go sends itself many.
        let listen = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        let fd = install(listen | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(listen))?;
        // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
        Ok(Trap(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    /// Has `decide` judge each call, until the program has ended. One that waits is judged anew at each `review`.
    pub async fn serve(self, decide: impl Fn(&TrappedCall) -> Verdict, review: &Signal) -> io::Result<()> {
        // SAFETY: an `OwnedFd` stays open, and the same, for as long as it is owned.
        let watched = unsafe { tokio::io::unix::AsyncFd::register(self.0.try_clone()?) }?;
        let (mut waiting, mut watch) = (Vec::new(), review.watch());
        loop {
            tokio::select! {
                biased;
                () = watch.changed() => {
                    watch = review.watch();
                    waiting.retain(|(id, call)| !self.answer(*id, decide(call)));
                }
                ready = watched.readable() => {
                    let mut ready = ready?;
                    if ready.ready().is_read_closed() {
                        return Ok(());
                    }
                    ready.clear_ready();
                    waiting.extend(self.answer_callers(&decide));
                }
            }
        }
    }

    /// Returns the calls that are to wait, with their IDs.
    fn answer_callers(&self, decide: impl Fn(&TrappedCall) -> Verdict) -> Vec<(u64, TrappedCall)> {
        let mut waiting = Vec::new();
        while self.has_caller() {
            // SAFETY: it holds only integers, and the kernel wants it zeroed.
            let mut notice: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: this request fills in one `seccomp_notif`.
            if unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice) } < 0 {
                continue;
            }
            let call = describe(&notice);
            if !self.answer(notice.id, call.as_ref().map_or(Verdict::Proceed, &decide)) {
                waiting.extend(call.map(|call| (notice.id, call)));
            }
        }
        waiting
    }

    /// Returns whether the call has left the trap.
    fn answer(&self, id: u64, verdict: Verdict) -> bool {
        let (error, flags) = match verdict {
            Verdict::Wait => return false,
            Verdict::Fail(errno) => (-errno.to_os(), 0),
            Verdict::Proceed => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        };
        let mut answer = libc::seccomp_notif_resp { id, val: 0, error, flags };
        // SAFETY: this request reads one `seccomp_notif_resp`. It fails only if the caller has been killed.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer) };
        true
    }

    fn has_caller(&self) -> bool {
        let mut polled = [PollFd::new(&self.0, PollFlags::IN)];
        rustix::event::poll(&mut polled, Some(&Timespec::default())).is_ok()
            && polled[0].revents().contains(PollFlags::IN)
    }
}

/// In any scope it traps an `openat` that may create its file.
fn filter(scope: Scope) -> Vec<libc::sock_filter> {
    let trapped = match scope {
        Scope::Changes => CHANGES.to_vec(),
        Scope::Looks => LOOKS.to_vec(),
        Scope::Both => [&CHANGES[..], &LOOKS].concat(),
    };
    let instruction =
        |code: u32, k: u32, jt: usize, jf: u8| libc::sock_filter { code: code as u16, jt: jt as u8, jf, k };
    let load = |offset: usize| instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0, 0);
    let low_half = if cfg!(target_endian = "big") { 4 } else { 0 };
    let tail = [
        instruction(libc::BPF_JMP | libc::BPF_JEQ, libc::SYS_openat as u32, 0, 2),
        load(std::mem::offset_of!(libc::seccomp_data, args) + 2 * 8 + low_half),
        instruction(libc::BPF_JMP | libc::BPF_JSET, libc::O_CREAT as u32, 1, 0),
        instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
        instruction(libc::BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0, 0),
    ];
    let jumps = trapped
        .iter()
        .zip((0..trapped.len()).rev())
        .map(|(call, later)| instruction(libc::BPF_JMP | libc::BPF_JEQ, *call as u32, later + tail.len() - 1, 0));
    [load(std::mem::offset_of!(libc::seccomp_data, nr))].into_iter().chain(jumps).chain(tail).collect()
}

fn describe(call: &libc::seccomp_notif) -> Option<TrappedCall> {
    let (arguments, here) = (call.data.args, libc::AT_FDCWD as u64);
    let has = |flag: i32| arguments[2] as i32 & flag != 0;
    let (op, asks_the_file, directory, path) = match call.data.nr.into() {
        // A read-only bind takes two calls, and counts as one.
        libc::SYS_mount if arguments[3] & libc::MS_REMOUNT != 0 => return None,
        libc::SYS_mount => (Some(HostOp::Mount), false, here, arguments[1]),
        libc::SYS_move_mount => (Some(HostOp::Mount), false, arguments[2], arguments[3]),
        libc::SYS_umount2 => (Some(HostOp::Unmount), true, here, arguments[0]),
        libc::SYS_mkdirat => (Some(HostOp::Mkdir), false, arguments[0], arguments[1]),
        libc::SYS_unlinkat if has(libc::AT_REMOVEDIR) => (Some(HostOp::Rmdir), false, arguments[0], arguments[1]),
        libc::SYS_unlinkat => (Some(HostOp::Unlink), false, arguments[0], arguments[1]),
        libc::SYS_symlinkat => (Some(HostOp::Write), false, arguments[1], arguments[2]),
        libc::SYS_openat => (Some(HostOp::Write), true, arguments[0], arguments[1]),
        libc::SYS_statx => (None, !has(libc::AT_STATX_DONT_SYNC), arguments[0], arguments[1]),
        _ => (None, true, arguments[0], arguments[1]),
    };
    let mut bytes = [0; libc::PATH_MAX as usize];
    File::from(open_proc(&format!("{}/mem", call.pid)).ok()?).read_at(&mut bytes, path).ok()?;
    let path = std::ffi::CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok().filter(|path| !path.is_empty())?;
    let base = match directory as i32 {
        _ if path.starts_with('/') => return Some(TrappedCall { op, path: path.into(), asks_the_file }),
        libc::AT_FDCWD => "cwd".into(),
        fd => format!("fd/{fd}"),
    };
    let path = format!("{}/{path}", read_proc_link(&format!("{}/{base}", call.pid)).ok()?);
    Some(TrappedCall { op, path, asks_the_file })
}
