//! Networks in which there is only a loopback device.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};

use super::linux::{open_proc, unshare};

/// The kernel gives the loopback device this index in every namespace.
const LOOPBACK: [u8; 4] = 1_u32.to_ne_bytes();

/// A network namespace. Like any descriptor, it is of use only in the sandbox that opened it.
#[doc(hidden)]
#[derive(Debug)]
pub struct Network(OwnedFd);

impl Network {
    /// A new one. The calling thread stays where it is, since without root there is no way back.
    pub fn new() -> io::Result<Network> {
        on_another_thread(|| {
            unshare(UnshareFlags::NEWNET)?;
            raise_loopback()?;
            open_proc("thread-self/ns/net").map(Network)
        })
    }

    /// That of the process with this ID.
    pub fn of(process: u32) -> io::Result<Network> {
        open_proc(&format!("{process}/ns/net")).map(Network)
    }

    /// Runs `work` inside. The sockets that it opens stay there, whoever uses them.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        on_another_thread(|| self.join().and_then(|()| work()))
    }

    pub(super) fn join(&self) -> io::Result<()> {
        Ok(move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network))?)
    }
}

pub(super) fn on_another_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Moves this thread, and all that it starts, to new network, UTS and IPC namespaces. Loopback gets `address` too.
#[cfg(feature = "realcluster")]
pub fn leave_the_network(address: std::net::Ipv4Addr) -> io::Result<()> {
    unshare(UnshareFlags::NEWNET | UnshareFlags::NEWUTS | UnshareFlags::NEWIPC)?;
    raise_loopback()?;
    // An `ifaddrmsg` for a /32, and its one attribute.
    let attribute = [8_u16.to_ne_bytes(), libc::IFA_LOCAL.to_ne_bytes()].concat();
    let message = [&[libc::AF_INET as u8, 32, 0, 0], &LOOPBACK, &attribute[..], &address.octets()].concat();
    request(libc::RTM_NEWADDR, libc::NLM_F_CREATE, &message)
}

fn raise_loopback() -> io::Result<()> {
    let up = (libc::IFF_UP as u32).to_ne_bytes();
    // An `ifinfomsg`: the family and type, the index, the flags, and which of them to change.
    request(libc::RTM_NEWLINK, 0, &[[0; 4], LOOPBACK, up, up].concat())
}

/// Sends one rtnetlink request, and waits for its acknowledgement.
fn request(kind: u16, flags: i32, body: &[u8]) -> io::Result<()> {
    const HEADER: usize = 16;
    let socket = rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    let (length, flags) = ((HEADER + body.len()) as u32, (flags | libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16);
    let message = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], body].concat();
    rustix::net::send(&socket, &message, SendFlags::empty())?;
    let mut answer = [0; HEADER + 4];
    rustix::net::recv(&socket, &mut answer[..], RecvFlags::empty())?;
    match answer.last_chunk().map_or(0, |code| i32::from_ne_bytes(*code)) {
        0 => Ok(()),
        negated => Err(io::Error::from_raw_os_error(-negated)),
    }
}
