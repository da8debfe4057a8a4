//! Loop devices. They belong to no namespace, so the kernel does not free them with the rest of a run.
//!
//! A device is a run's own if its file is on the run's tmpfs, or if it rests on another of the run's devices. A number
//! is given out again as soon as it is free, so a device is held open from the moment that it is asked about its file.

#![allow(unsafe_code)]

use std::io::{self, PipeReader, PipeWriter};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use rustix::fs::{self, Mode, OFlags};
use rustix::process::{Pid, Signal, WaitOptions};
use rustix::thread::Timespec;

use super::BASE;

const LOOP_CLR_FD: u32 = 0x4C01;
const LOOP_GET_STATUS64: u32 = 0x4C05;
/// ext4 and XFS share this request, and its flag for writing nothing more, not even the journal.
const SHUT_DOWN: libc::Ioctl = libc::_IOR::<u32>(b'X' as u32, 125);
const WITHOUT_FLUSHING: u32 = 2;

/// The reaper's pauses, in milliseconds. A driver that dies with its run may still be attaching a device.
const PAUSES: [i64; 3] = [100, 300, 900];

/// Tells one attachment of a device from the next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Attachment {
    pub device: u64,
    /// That of its file.
    pub inode: u64,
}

/// A device that has a file. It keeps that file for as long as it is open.
struct Device {
    open: OwnedFd,
    attachment: Attachment,
    /// The filesystem that holds its file and, if that file is a device, its number.
    rests_on: [u64; 2],
}

/// Neither allocates nor locks, like all that the reaper calls.
fn each_device(visit: &mut dyn FnMut(Device)) {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC;
    let Ok(directory) = fs::open(c"/dev", flags, Mode::empty()) else { return };
    let mut buffer = [MaybeUninit::uninit(); 2048];
    let mut entries = fs::RawDir::new(&directory, &mut buffer);
    while let Some(Ok(entry)) = entries.next() {
        let number = entry.file_name().to_bytes().strip_prefix(b"loop");
        if number.is_some_and(|number| number.iter().all(u8::is_ascii_digit))
            && let Ok(open) = fs::openat(&directory, entry.file_name(), flags, Mode::empty())
            && let Some(device) = Device::describe(open)
        {
            visit(device);
        }
    }
}

impl Device {
    fn describe(open: OwnedFd) -> Option<Device> {
        let mut status = [0_u64; 29];
        // SAFETY: the request fills in a `loop_info64`, which has the size and the alignment of this array.
        let has_file = unsafe { libc::ioctl(open.as_raw_fd(), LOOP_GET_STATUS64 as _, status.as_mut_ptr()) } == 0;
        let ([filesystem, inode, below, ..], device) = (status, fs::fstat(&open).ok()?.st_rdev);
        has_file.then_some(Device { open, attachment: Attachment { device, inode }, rests_on: [filesystem, below] })
    }

    /// With all that rests on it. A device that is in use goes when its last user does.
    fn detach(self) {
        detach_all_on(self.attachment.device);
        // SAFETY: the request takes no argument.
        unsafe { libc::ioctl(self.open.as_raw_fd(), LOOP_CLR_FD as _, 0) };
    }
}

/// The caller keeps `base` from getting another meaning.
fn detach_all_on(base: u64) {
    each_device(&mut |device| {
        if device.rests_on.contains(&base) {
            device.detach();
        }
    });
}

/// The loop devices of one run. They are detached when this is dropped, or soon after this process has died.
pub(crate) struct LoopDevices {
    /// While it is open, the tmpfs keeps its number.
    _base: OwnedFd,
    filesystem: u64,
    reaper: Pid,
    _lifeline: PipeWriter,
}

impl LoopDevices {
    /// For the run whose tmpfs this thread sees. None if this process can have no loop devices.
    pub fn new() -> io::Result<Option<LoopDevices>> {
        if fs::open(c"/dev/loop-control", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty()).is_err() {
            return Ok(None);
        }
        let base = fs::open(BASE, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let (filesystem, (end, lifeline)) = (fs::fstat(&base)?.st_dev, io::pipe()?);
        // A library has no program of its own to start, so the reaper is a copy of this process.
        // SAFETY: the child makes only async-signal-safe calls, and never returns.
        let reaper = match unsafe { libc::fork() } {
            -1 => return Err(io::Error::last_os_error()),
            id => Pid::from_raw(id),
        };
        match reaper {
            Some(reaper) => Ok(Some(LoopDevices { _base: base, filesystem, reaper, _lifeline: lifeline })),
            None => {
                drop(lifeline);
                reap(end, base, filesystem)
            }
        }
    }

    fn each(&self, mut visit: impl FnMut(Device)) {
        each_device(&mut |device| {
            if device.rests_on[0] == self.filesystem {
                visit(device);
            }
        });
    }

    /// Those whose files are on the run's tmpfs.
    pub fn list(&self) -> Vec<Attachment> {
        let mut all = Vec::new();
        self.each(|device| all.push(device.attachment));
        all
    }

    pub fn detach(&self, is_meant: impl Fn(Attachment) -> bool) {
        self.each(|device| {
            if is_meant(device.attachment) {
                device.detach();
            }
        });
    }

    /// Stops the filesystem of an open directory, which loses what it has not written to its device.
    ///
    /// Gives that device. If it is not one of the run's, nothing is done.
    pub fn shut_down(&self, directory: impl AsFd) -> rustix::io::Result<Option<Attachment>> {
        let device = fs::fstat(&directory)?.st_dev;
        let Some(own) = self.list().into_iter().find(|own| own.device == device) else { return Ok(None) };
        // SAFETY: the request reads one `u32`.
        match unsafe { libc::ioctl(directory.as_fd().as_raw_fd(), SHUT_DOWN, &WITHOUT_FLUSHING) } {
            0 => Ok(Some(own)),
            _ => Err(rustix::io::Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(rustix::io::Errno::IO)),
        }
    }
}

impl Drop for LoopDevices {
    fn drop(&mut self) {
        detach_all_on(self.filesystem);
        if rustix::process::kill_process(self.reaper, Signal::KILL).is_ok() {
            _ = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(self.reaper), WaitOptions::empty()));
        }
    }
}

/// Waits until nobody holds the other end of the pipe, and then detaches the run's devices.
fn reap(end: PipeReader, base: OwnedFd, filesystem: u64) -> ! {
    // What ends csilab by its terminal, its process group or its name must not end this too.
    _ = rustix::process::setsid();
    _ = rustix::thread::set_name(c"loop-reaper");
    let (low, high) = (end.as_raw_fd().min(base.as_raw_fd()), end.as_raw_fd().max(base.as_raw_fd()));
    // SAFETY: the set is filled in before it is read, and the descriptors that are closed are never used again.
    unsafe {
        let mut all = MaybeUninit::uninit();
        libc::sigfillset(all.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, all.as_ptr(), std::ptr::null_mut());
        // Whoever reads csilab's output would wait for these. Before Linux 5.9 they stay open, and it does.
        for (first, last) in [(0, low - 1), (low + 1, high - 1), (high + 1, i32::MAX)] {
            if first <= last {
                libc::syscall(libc::SYS_close_range, first, last, 0);
            }
        }
    }
    if rustix::io::retry_on_intr(|| rustix::io::read(&end, &mut [0])) == Ok(0) {
        for milliseconds in PAUSES {
            _ = rustix::thread::nanosleep(&Timespec { tv_sec: 0, tv_nsec: milliseconds * 1_000_000 });
            detach_all_on(filesystem);
        }
    }
    // SAFETY: it runs none of the parent's handlers.
    unsafe { libc::_exit(0) }
}
