//! Lets a pod with a network of its own reach a companion's port.

use std::io;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use csilab_sim::sandbox::Network;

/// It has threads of its own, since the run's may be waiting for a FUSE daemon that is waiting for the companion.
pub(super) struct Forward(Arc<TcpListener>);

impl Forward {
    pub fn new(port: u16, from: &Network, to: &Arc<Network>) -> io::Result<Forward> {
        let (listener, to) = (Arc::new(from.run(|| TcpListener::bind((Ipv4Addr::LOCALHOST, port)))?), to.clone());
        let forward = Forward(listener.clone());
        thread::Builder::new().spawn(move || {
            while let Ok((near, _)) = listener.accept() {
                let Ok(far) = to.run(|| TcpStream::connect((Ipv4Addr::LOCALHOST, port))) else { continue };
                let (near, far) = (Arc::new(near), Arc::new(far));
                [(near.clone(), far.clone()), (far, near)].into_iter().for_each(pump);
            }
        })?;
        Ok(forward)
    }
}

/// It ends when the process at either end does.
fn pump((from, to): (Arc<TcpStream>, Arc<TcpStream>)) {
    to.set_nodelay(true).ok();
    _ = thread::Builder::new().spawn(move || (io::copy(&mut &*from, &mut &*to), to.shutdown(Shutdown::Write)));
}

impl Drop for Forward {
    fn drop(&mut self) {
        // On Linux this ends the `accept`.
        rustix::net::shutdown(&*self.0, rustix::net::Shutdown::Both).ok();
    }
}
