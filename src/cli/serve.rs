//! `csilab serve`: the mock driver on a socket.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::builder::TypedValueParser;
use csilab_cluster::Registrar;
use csilab_mockdriver::{Backing, Capability, DriverFlaw, Endpoint, MockBuilder, MockDriver, Role, ServerBuilder};

use super::server::ServerOptions;
use super::{CliError, one_of};
use crate::FileError;
use crate::yaml::Source;

const BACKINGS: &[(&str, &str, Backing)] = &[
    ("directory", "A bind mount of a directory", Backing::Directory),
    ("disk", "ext4 or XFS on a loop device; needs real root", Backing::Disk),
    ("fuse", "A directory served through FUSE; needs bindfs", Backing::Fuse),
];

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    server: ServerOptions,
    /// Only `kernel` mounts for real, in the caller's mount namespace
    #[arg(long, value_enum, default_value_t = Mounts::Memory)]
    mounts: Mounts,
    /// With kernel mounts, publish block volumes as loop devices; needs real root
    #[arg(long)]
    loop_devices: bool,
    /// With kernel mounts, run the programs `mount` and `umount`, as most drivers do
    #[arg(long)]
    mount_programs: bool,
    /// With kernel mounts, what a filesystem volume is [default: what a flaw needs, or else a directory]
    #[arg(long, value_name = "KIND", value_parser = one_of(BACKINGS, |it| it.0, |it| it.1).map(|it| it.2))]
    backing: Option<Backing>,
    /// Have this bug on purpose; may be repeated
    #[arg(long, value_name = "NAME", value_parser = one_of(DriverFlaw::ALL, DriverFlaw::name, DriverFlaw::summary))]
    flaw: Vec<DriverFlaw>,
    /// Keep state and data here; several processes may share it
    #[arg(long, alias = "statedir", value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Register with the kubelet that watches this directory
    #[arg(long, value_name = "DIR")]
    registration_dir: Option<PathBuf>,
    /// The CSI socket as the kubelet sees it, if that differs
    #[arg(long, value_name = "PATH", requires = "registration_dir")]
    kubelet_registration_path: Option<String>,
    /// The driver's name
    #[arg(long, aliases = ["drivername", "driver-name"], default_value = MockDriver::DEFAULT_NAME, value_parser = driver_name)]
    name: String,
    /// Switch capabilities off, such as STAGE_UNSTAGE_VOLUME
    #[arg(long, value_name = "CAPABILITY", value_delimiter = ',')]
    without: Vec<Capability>,
    /// List the health capabilities of CSI 1.13, which older clients may reject; their calls are served either way
    #[arg(long)]
    advertise_health: bool,
    /// Refuse the breaches of the life cycle that it would otherwise only report
    #[arg(long)]
    strict: bool,
    /// A YAML mapping of the secrets that requests must carry
    #[arg(long, value_name = "FILE")]
    secrets: Option<PathBuf>,
    /// The space for all volumes and snapshots, such as 100Gi
    #[arg(long, value_name = "SIZE", default_value = "1Ei", value_parser = size)]
    capacity: u64,
    /// How many volumes can be attached to one node; 0 is no limit
    #[arg(long, aliases = ["maxvolumespernode", "attach-limit"], value_name = "N", default_value_t = 0)]
    max_volumes_per_node: u32,
    /// This node's zone
    #[arg(long, default_value = MockDriver::DEFAULT_ZONE)]
    zone: String,
    /// Another node to which volumes can be attached
    #[arg(long, value_name = "ID[=ZONE]")]
    other_node: Vec<String>,
    /// Accept this mutable parameter, besides `tier` and `iops`
    #[arg(long, value_name = "KEY")]
    mutable_parameter: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Mounts {
    /// Make and remove target paths, and only remember the mounts
    Memory,
    /// The same as `memory`
    Auto,
    /// Make bind mounts
    Kernel,
}

impl Arguments {
    pub(super) fn run(self) -> Result<(), CliError> {
        let needs_kernel = [
            ("--loop-devices", self.loop_devices),
            ("--mount-programs", self.mount_programs),
            ("--backing", self.backing.is_some()),
        ];
        if let Some((flag, _)) = needs_kernel.into_iter().find(|(_, given)| *given && self.mounts != Mounts::Kernel) {
            return Err(CliError::Usage(format!("{flag} needs --mounts kernel")));
        }
        let backing = self.backing.or(self.flaw.iter().find_map(|flaw| flaw.needs())).unwrap_or_default();
        if let Some(flaw) = self.flaw.iter().find(|flaw| flaw.needs().is_some_and(|needed| needed != backing)) {
            return Err(CliError::Usage(format!("--flaw {} needs another --backing", flaw.name())));
        }
        let (driver, registration) = (self.driver()?, self.registration()?);
        let make = |mut builder: ServerBuilder| {
            if let Some(directory) = &self.state_dir {
                builder = builder.state_dir(directory);
            }
            builder = builder.kernel_mounts(self.mounts == Mounts::Kernel).loop_devices(self.loop_devices);
            Ok(builder.mount_programs(self.mount_programs).backing(backing).mock(driver)?)
        };
        self.server.run(make, async |server| match registration {
            Some((socket, registrar)) => Ok(Some(server.listen_with(&socket, registrar.service()).await?)),
            None => Ok(None),
        })
    }

    fn driver(&self) -> Result<MockBuilder, CliError> {
        let mut driver = MockDriver::builder()
            .all_capabilities()
            .name(&self.name)
            .strict(self.strict)
            .advertise_health(self.advertise_health);
        driver = driver.capacity(self.capacity).max_volumes_per_node(self.max_volumes_per_node);
        for node in &self.other_node {
            let (id, zone) = node.split_once('=').unwrap_or((node, &self.zone));
            driver = driver.node(id, zone);
        }
        driver = driver.node(&self.server.node_id, &self.zone);
        driver = self.without.iter().fold(driver, |driver, capability| driver.capability(*capability, false));
        driver = self.flaw.iter().copied().fold(driver, MockBuilder::flaw);
        driver = self.mutable_parameter.iter().fold(driver, MockBuilder::mutable_parameter);
        let secrets = self.secrets.as_deref().map(read_secrets).transpose()?.unwrap_or_default();
        Ok(secrets.into_iter().fold(driver, |driver, (key, value)| driver.require_secret(key, value)))
    }

    /// The registration socket, named as node-driver-registrar names it, and what answers there.
    fn registration(&self) -> Result<Option<(Endpoint, Registrar)>, CliError> {
        let Some(directory) = &self.registration_dir else { return Ok(None) };
        let node_socket = self.server.sockets().into_iter().find_map(|socket| match socket {
            (Endpoint::Unix(path), Role::All | Role::Node) => {
                Some(std::path::absolute(path).ok()?.to_str()?.to_owned())
            }
            _ => None,
        });
        let path = self.kubelet_registration_path.clone().or(node_socket);
        let path = path.ok_or(CliError::Usage("--registration-dir needs the Node service on a unix socket".into()))?;
        let socket = Endpoint::Unix(directory.join(format!("{}-reg.sock", self.name)));
        Ok(Some((socket, Registrar::new(&self.name, &path))))
    }
}

fn read_secrets(path: &Path) -> Result<BTreeMap<String, String>, FileError> {
    // The parser's own error would quote the line.
    Source::read(path)?.parse().map_err(|error| {
        let line = error.position().map_or(1, |(line, _)| line);
        FileError::about(format!("{}:{line}", path.display()), "expected a mapping of each secret's key to its value")
    })
}

fn driver_name(name: &str) -> Result<String, &'static str> {
    let rule = "use at most 63 letters and digits, with `-` and `.` between them";
    if csilab_proto::is_driver_name(name) { Ok(name.into()) } else { Err(rule) }
}

/// A whole number of bytes, with a suffix as in Kubernetes.
fn size(text: &str) -> Result<u64, String> {
    text.parse().map(|crate::scenario::Quantity(bytes)| bytes)
}
