//! A stand-in for logind and its bus, on a socket of the node's own. It is how a kubelet hears of a shutdown.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use csilab_sim::Tasks;
use parking_lot::Mutex;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use tokio::net::{UnixListener, UnixStream};

use super::dbus::{self, Body, Call};

pub(super) struct Logind {
    /// For `DBUS_SYSTEM_BUS_ADDRESS`.
    pub address: String,
    /// `InhibitDelayMaxSec`. With less than it needs, a kubelet would write logind's settings on the machine.
    longest_delay: Duration,
    /// The other end of the latest inhibitor lock, which its holder releases by closing it.
    lock: Mutex<Option<UnixStream>>,
    subscriber: Mutex<Option<Arc<UnixStream>>>,
}

impl Logind {
    pub fn start(socket: &str, longest_delay: Duration, tasks: &Tasks) -> io::Result<Arc<Logind>> {
        let (listener, (lock, subscriber)) = (UnixListener::bind(socket)?, Default::default());
        let logind = Arc::new(Logind { address: format!("unix:path={socket}"), longest_delay, lock, subscriber });
        let (this, connections) = (logind.clone(), Tasks::default());
        tasks.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let this = this.clone();
                // An error is the end of a kubelet that was killed.
                connections.spawn(async move { drop(this.converse(Arc::new(stream)).await) });
            }
        });
        Ok(logind)
    }

    /// Announces a shutdown, and waits while a lock delays it.
    pub async fn prepare_for_shutdown(&self) {
        let (Some(subscriber), Some(lock)) = (self.subscriber.lock().take(), self.lock.lock().take()) else { return };
        let (path, interface) = ("/org/freedesktop/login1", "org.freedesktop.login1.Manager");
        if send(&subscriber, &dbus::signal(path, interface, "PrepareForShutdown", Body::True), None).is_ok() {
            tokio::time::timeout(self.longest_delay, receive(&lock, &mut Vec::new())).await.ok();
        }
    }

    async fn converse(&self, stream: Arc<UnixStream>) -> io::Result<()> {
        let mut received = authenticate(&stream).await?;
        loop {
            let Some(call) = Call::take(&mut received) else {
                receive(&stream, &mut received).await?;
                continue;
            };
            match call.member.as_str() {
                "Hello" => send(&stream, &call.reply(Body::Text(":1.1")), None)?,
                // The one property that a kubelet asks for.
                "Get" => send(&stream, &call.reply(Body::Property(self.longest_delay.as_micros() as u64)), None)?,
                "Inhibit" => {
                    let (ours, theirs) = UnixStream::pair()?;
                    send(&stream, &call.reply(Body::Descriptor), Some(&theirs))?;
                    *self.lock.lock() = Some(ours);
                }
                "AddMatch" => {
                    send(&stream, &call.reply(Body::Nothing), None)?;
                    *self.subscriber.lock() = Some(stream.clone());
                }
                _ => send(&stream, &call.refuse(), None)?,
            }
        }
    }
}

/// Only the cluster's programs can reach the socket, so anyone is let in. Returns what has come after the last line.
async fn authenticate(stream: &UnixStream) -> io::Result<Vec<u8>> {
    let mut received = Vec::new();
    loop {
        let Some(end) = received.iter().position(|byte| *byte == b'\n') else {
            receive(stream, &mut received).await?;
            continue;
        };
        let line = String::from_utf8_lossy(received.drain(..=end).as_slice()).into_owned();
        let answer = match line.trim_matches(['\0', '\r', '\n']) {
            "BEGIN" => return Ok(received),
            "NEGOTIATE_UNIX_FD" => "AGREE_UNIX_FD",
            line if line.starts_with("AUTH EXTERNAL") => "OK 0123456789abcdef0123456789abcdef",
            _ => "REJECTED EXTERNAL",
        };
        send(stream, format!("{answer}\r\n").as_bytes(), None)?;
    }
}

/// Appends what comes next. The end of the stream is an error.
async fn receive(stream: &UnixStream, received: &mut Vec<u8>) -> io::Result<()> {
    let mut bytes = [0; 1024];
    loop {
        stream.readable().await?;
        match stream.try_read(&mut bytes) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            count => return count.map(|count| received.extend(&bytes[..count])),
        }
    }
}

/// The messages are few and small, so the socket's buffer always has room.
fn send(stream: &UnixStream, message: &[u8], descriptor: Option<&UnixStream>) -> io::Result<()> {
    let descriptors = Vec::from_iter(descriptor.map(AsFd::as_fd));
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
    }
    Ok(rustix::net::sendmsg(stream, &[IoSlice::new(message)], &mut control, SendFlags::NOSIGNAL).map(drop)?)
}
