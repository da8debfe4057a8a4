//! A network of the run's own, in which there is only a loopback device.

use std::io;
use std::net::Ipv4Addr;

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
use rustix::thread::UnshareFlags;

/// The kernel gives the loopback device this index in every namespace.
const LOOPBACK: u32 = 1;

/// Moves this thread, and all that it starts, to new network, UTS and IPC namespaces. Loopback gets `address` too.
pub fn leave_the_network(address: Ipv4Addr) -> io::Result<()> {
    super::linux::unshare(UnshareFlags::NEWNET | UnshareFlags::NEWUTS | UnshareFlags::NEWIPC)?;
    let (index, up) = (LOOPBACK.to_ne_bytes(), (libc::IFF_UP as u32).to_ne_bytes());
    // An `ifinfomsg`: the family and type, the index, the flags, and which of them to change.
    request(libc::RTM_NEWLINK, 0, &[[0; 4], index, up, up].concat())?;
    // An `ifaddrmsg` for a /32, and its one attribute.
    let attribute = [8_u16.to_ne_bytes(), libc::IFA_LOCAL.to_ne_bytes()].concat();
    let message = [&[libc::AF_INET as u8, 32, 0, 0], &index, &attribute[..], &address.octets()].concat();
    request(libc::RTM_NEWADDR, libc::NLM_F_CREATE, &message)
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
