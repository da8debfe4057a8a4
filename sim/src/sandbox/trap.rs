//! Stops a program at the system calls that a [`HostFault`](crate::host::HostFault) can fail, with seccomp.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;

use rustix::event::{PollFd, PollFlags, Timespec};

use super::linux::{open_proc, read_proc_link};
use crate::host::{Errno, HostOp};

const TRAPPED: [libc::c_long; 6] = [
    libc::SYS_mount,
    libc::SYS_move_mount,
    libc::SYS_umount2,
    libc::SYS_mkdirat,
    libc::SYS_unlinkat,
    libc::SYS_symlinkat,
];

/// Where a program and its children wait, before each call that changes a file or a mount.
#[derive(Debug)]
pub struct Trap(OwnedFd);

impl Trap {
    /// Traps this thread, and whatever it starts from now on.
    pub(super) fn set() -> io::Result<Trap> {
        let program = filter();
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

    /// Lets each call go on, or fails it with what `decide` says of its kind and path, until the program has ended.
    pub async fn serve(self, decide: impl Fn(HostOp, &str) -> Option<Errno>) -> io::Result<()> {
        // SAFETY: an `OwnedFd` stays open, and the same, for as long as it is owned.
        let watched = unsafe { tokio::io::unix::AsyncFd::register(self.0.try_clone()?) }?;
        loop {
            let mut ready = watched.readable().await?;
            if ready.ready().is_read_closed() {
                return Ok(());
            }
            ready.clear_ready();
            self.answer_callers(&decide);
        }
    }

    fn answer_callers(&self, decide: impl Fn(HostOp, &str) -> Option<Errno>) {
        while self.has_caller() {
            // SAFETY: it holds only integers, and the kernel wants it zeroed.
            let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: this request fills in one `seccomp_notif`.
            if unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) } < 0 {
                continue;
            }
            let (error, flags) = match describe(&call).and_then(|(op, path)| decide(op, &path)) {
                Some(errno) => (-errno.to_os(), 0),
                None => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            };
            let mut answer = libc::seccomp_notif_resp { id: call.id, val: 0, error, flags };
            // SAFETY: this request reads one `seccomp_notif_resp`. It fails only if the caller has been killed.
            unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer) };
        }
    }

    fn has_caller(&self) -> bool {
        let mut polled = [PollFd::new(&self.0, PollFlags::IN)];
        rustix::event::poll(&mut polled, Some(&Timespec::default())).is_ok()
            && polled[0].revents().contains(PollFlags::IN)
    }
}

/// Traps the [`TRAPPED`] calls, and an `openat` that may create its file.
fn filter() -> Vec<libc::sock_filter> {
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
    let jumps = TRAPPED
        .iter()
        .zip((0..TRAPPED.len()).rev())
        .map(|(call, later)| instruction(libc::BPF_JMP | libc::BPF_JEQ, *call as u32, later + tail.len() - 1, 0));
    [load(std::mem::offset_of!(libc::seccomp_data, nr))].into_iter().chain(jumps).chain(tail).collect()
}

fn describe(call: &libc::seccomp_notif) -> Option<(HostOp, String)> {
    let (arguments, here) = (call.data.args, libc::AT_FDCWD as u64);
    let (op, directory, path) = match call.data.nr.into() {
        // A read-only bind takes two calls, and counts as one.
        libc::SYS_mount if arguments[3] & libc::MS_REMOUNT != 0 => return None,
        libc::SYS_mount => (HostOp::Mount, here, arguments[1]),
        libc::SYS_move_mount => (HostOp::Mount, arguments[2], arguments[3]),
        libc::SYS_umount2 => (HostOp::Unmount, here, arguments[0]),
        libc::SYS_mkdirat => (HostOp::Mkdir, arguments[0], arguments[1]),
        libc::SYS_unlinkat if arguments[2] as i32 & libc::AT_REMOVEDIR != 0 => {
            (HostOp::Rmdir, arguments[0], arguments[1])
        }
        libc::SYS_unlinkat => (HostOp::Unlink, arguments[0], arguments[1]),
        libc::SYS_symlinkat => (HostOp::Write, arguments[1], arguments[2]),
        _ => (HostOp::Write, arguments[0], arguments[1]),
    };
    let mut bytes = [0; libc::PATH_MAX as usize];
    File::from(open_proc(&format!("{}/mem", call.pid)).ok()?).read_at(&mut bytes, path).ok()?;
    let path = std::ffi::CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok()?;
    let base = match directory as i32 {
        _ if path.starts_with('/') => return Some((op, path.into())),
        libc::AT_FDCWD => "cwd".into(),
        fd => format!("fd/{fd}"),
    };
    Some((op, format!("{}/{path}", read_proc_link(&format!("{}/{base}", call.pid)).ok()?)))
}
