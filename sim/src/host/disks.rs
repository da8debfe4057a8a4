//! A real driver's loop devices and filesystems. Only the kernel host has any.

use std::time::Duration;

use csilab_proto::Method;
use tonic::body::Body;
use tower::ServiceExt;

use super::{BASE, Errno, Filesystem, Host, Result};
use crate::Channel;

/// How long the kernel may go on describing a dead FUSE mount from its cache, in polls.
const CACHE_POLLS: u32 = 250;
const POLL: Duration = Duration::from_millis(20);

/// A call that may attach a loop device, until it is dropped.
struct Attaching(Host, Option<usize>);

impl Attaching {
    fn begin(host: &Host, method: Method) -> Option<Attaching> {
        let party = match method {
            Method::NodeStageVolume | Method::NodePublishVolume => Some(host.index),
            Method::CreateVolume | Method::ControllerPublishVolume => None,
            _ => return None,
        };
        host.machine.backend.lock().note_attaching(party, true);
        Some(Attaching(host.clone(), party))
    }
}

impl Drop for Attaching {
    fn drop(&mut self) {
        self.0.machine.backend.lock().note_attaching(self.1, false);
    }
}

impl Host {
    /// Sees to it that the loop devices whose files are in [`BASE`] go with the run, even if this process is killed.
    pub fn guard_loop_devices(&self) -> Result<()> {
        self.look("fork", BASE, |backend| backend.guard_loop_devices(self.index))
    }

    /// Wraps a driver's channel, so that the guarded devices which it attaches in a stage or a publish are this node's.
    pub fn claiming_loop_devices(&self, driver: Channel) -> Channel {
        let host = self.clone();
        Channel::new(tower::service_fn(move |request: http::Request<Body>| {
            let attaching = Method::from_path(request.uri().path()).and_then(|method| Attaching::begin(&host, method));
            let call = driver.clone().oneshot(request);
            async move { (call.await, attaching).0 }
        }))
    }

    /// Detaches this node's loop devices, as a power cut does, and undoes what a crashed filesystem has written since.
    pub fn lose_loop_devices(&self) {
        self.machine.backend.lock().lose_loop_devices(self.index);
    }

    /// All that is mounted on this node, the machine's own included, oldest first. In memory there is nothing.
    pub fn filesystems(&self) -> Vec<Filesystem> {
        self.machine.backend.lock().filesystems(self.index).unwrap_or_default()
    }

    /// Whether the top mount at `path` has lost its server. Unlike `stat`, this is never answered from a cache.
    pub fn is_dead_mount(&self, path: &str) -> bool {
        self.filesystem_size(path).is_err_and(|error| error.errno == Errno::ENOTCONN)
    }

    /// Waits in real time until `stat` fails on each dead FUSE mount of the run. Returns whether it does.
    ///
    /// A run skips the time in which the kernel's cache would expire, and a driver has no better way to tell.
    pub fn outwait_fuse_caches(&self) -> bool {
        let mut dead = self.filesystems();
        dead.retain(|it| it.is_the_runs && it.is_fuse() && self.is_dead_mount(&it.point));
        for _ in 0..CACHE_POLLS {
            dead.retain(|it| self.stat(&it.point).is_ok());
            if dead.is_empty() {
                return true;
            }
            std::thread::sleep(POLL);
        }
        false
    }

    /// Ends the filesystem at `path` with no chance to write: FUSE loses its daemon, and ext4 or XFS its power.
    ///
    /// Returns false, having done nothing, for any other, and for one that may not be the run's own.
    pub fn crash_filesystem(&self, path: &str) -> Result<bool> {
        let all = self.filesystems();
        let Some(top) = all.iter().rfind(|it| it.point == path) else { return Ok(false) };
        let is_borrowed = all.iter().any(|it| it.device == top.device && !it.is_the_runs);
        let crashed = self.look("crash", path, |backend| match top.kind.as_str() {
            _ if is_borrowed => Ok(false),
            _ if top.is_fuse() => backend.abort_fuse(self.index, path).map(|()| true),
            "ext4" | "xfs" => backend.shut_down(self.index, path),
            _ => Ok(false),
        });
        self.changes().notify();
        crashed
    }
}
