//! The processes that a driver file names beside the driver: a provider, a mount service, a backend.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use csilab_sim::Host;
use csilab_sim::sandbox::{Network, Process};
use parking_lot::Mutex;

use super::placement::Placement;
use super::site::Site;
use crate::judge::DriverFailure;
use crate::scenario::DriverFile;

/// How the description of each begins.
pub(super) const COMPANION: &str = "the companion";

/// By their descriptions.
#[derive(Default)]
pub(super) struct Companions(Mutex<BTreeMap<String, Running>>);

struct Running {
    process: Process,
    /// None for one that the cluster shares.
    node: Option<String>,
    host: Host,
    network: Option<Arc<Network>>,
    /// Where it will listen, until it does.
    socket: Option<String>,
    port: Option<u16>,
}

impl Companions {
    /// Starts those of a node that do not run, and the shared ones if they do not.
    pub fn start(&self, site: &Site, file: &DriverFile, host: &Host) -> Result<(), DriverFailure> {
        for (name, companion) in &file.companions {
            let node = Some(host.name().to_owned()).filter(|_| !companion.shared);
            let who =
                format!("{COMPANION} {name}{}", node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default());
            if self.0.lock().contains_key(&who) {
                continue;
            }
            let placement = Placement::of_companion(file, host.name(), name, companion.shared);
            let socket = companion.socket.as_ref().map(|path| placement.expand(path));
            let start = || {
                // A power cut leaves it behind, and few programs expect that.
                socket.iter().for_each(|path| _ = std::fs::remove_file(path));
                socket.iter().try_for_each(|path| std::fs::create_dir_all(csilab_sim::host::parent(path)))?;
                let process = site.start_aide(host, &who, &companion.command, &companion.env, &placement)?;
                io::Result::Ok((process, site.network(node.as_deref())?))
            };
            let (process, network) =
                start().map_err(|error| DriverFailure::CannotStart(who.clone(), error.to_string()))?;
            self.0
                .lock()
                .insert(who, Running { process, node, host: host.clone(), network, socket, port: companion.port });
        }
        Ok(())
    }

    /// The description of one that does not listen yet.
    pub fn starting(&self) -> Option<String> {
        self.0.lock().iter_mut().find_map(|(who, it)| {
            // The look at the path takes this thread to the node.
            it.socket.take_if(|path| it.host.stat(path).is_ok() && UnixStream::connect(&*path).is_ok());
            it.port.take_if(|port| {
                let connect = || TcpStream::connect((Ipv4Addr::LOCALHOST, *port));
                it.network.as_ref().map_or_else(connect, |network| network.run(connect)).is_ok()
            });
            (it.socket.is_some() || it.port.is_some()).then(|| who.clone())
        })
    }

    pub fn failure(&self) -> Option<DriverFailure> {
        let mut all = self.0.lock();
        all.iter_mut()
            .find_map(|(who, it)| Some(DriverFailure::Exited(who.clone(), it.process.exit_status()?.to_string())))
    }

    /// Kills those of a node, or all.
    pub fn stop(&self, node: Option<&str>) {
        self.0.lock().retain(|_, running| node.is_some() && running.node.as_deref() != node);
    }
}
