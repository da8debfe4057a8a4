//! The options that put a real driver in place of the mock.

use std::path::PathBuf;

use csilab_sim::Span;

use super::batch::choose_mounts;
use super::{CliError, manifests, note};
use crate::play::{Origin, Player};
use crate::scenario::NetworkMode;
use crate::{ExternalDriver, Mounts, Runner};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "A real driver")]
pub(super) struct Arguments {
    /// The command that starts it on a node, with {endpoint}, {node}, {state} and {shared} filled in
    #[arg(long, value_name = "CMD", group = "real_driver")]
    driver_cmd: Option<String>,
    /// A driver file, for what a command cannot say
    #[arg(long, value_name = "FILE", group = "real_driver")]
    driver: Option<PathBuf>,
    /// Its Kubernetes manifests: a file, a folder or `-`; may be repeated. The command is then only its program
    #[arg(long, value_name = "PATH")]
    manifests: Vec<PathBuf>,
    /// What it can reach. With `host`, a cloud driver finds this machine's credentials [default: host]
    #[arg(long, value_enum, value_name = "WHAT", requires = "real_driver")]
    network: Option<NetworkMode>,
    /// Give it a real API server
    #[arg(long, requires = "real_driver")]
    api_server: bool,
    /// How long it may take to start [default: 15s]
    #[arg(long, value_name = "TIME", requires = "real_driver")]
    start_timeout: Option<Span>,
    /// How long a call may take before the driver counts as hung; it also sets the longest deadline [default: 2m]
    #[arg(long, value_name = "TIME", requires = "real_driver")]
    call_timeout: Option<Span>,
    /// The real time that it gets to finish background work after an error of its own [default: 2s]
    #[arg(long, value_name = "TIME", requires = "real_driver")]
    grace: Option<Span>,
}

impl Arguments {
    /// Gives a runner its driver and its mounts. It may enter a user namespace, so no thread must have been started.
    ///
    /// What the user names is played whatever a driver file declares, so `only_declared` is for what we choose.
    pub fn equip(&self, player: Player, mounts: Mounts, only_declared: bool) -> Result<Runner, CliError> {
        match self.load(only_declared)? {
            None if !self.manifests.is_empty() => Err(manifests::needs_a_program()),
            None => Ok(Runner(player).mounts(choose_mounts(mounts)?)),
            Some(_) if mounts == Mounts::Memory => {
                Err(CliError::Usage("a real driver needs real mounts, not --mounts memory".into()))
            }
            Some(driver) => {
                manifests::reminders(&driver).iter().for_each(|line| note(format_args!("note: {line}")));
                with_driver(player, driver)
            }
        }
    }

    pub fn manifests(&self) -> &[PathBuf] {
        &self.manifests
    }

    /// For commands that make many runs.
    pub fn quickest_mounts(&self) -> Mounts {
        if self.driver_cmd.is_some() || self.driver.is_some() { Mounts::Kernel } else { Mounts::Memory }
    }

    pub fn load(&self, only_declared: bool) -> Result<Option<ExternalDriver>, CliError> {
        let mut origin = match (&self.driver_cmd, &self.driver) {
            (Some(command), _) => Origin::of_command(command)?,
            (None, Some(path)) => Origin::of_file(path)?,
            (None, None) => return Ok(None),
        };
        let Origin { file, arguments, .. } = &mut origin;
        file.set_limits(self.start_timeout, self.call_timeout, self.grace);
        (file.network, file.api_server) =
            (self.network.or(file.network), self.api_server.then_some(true).or(file.api_server));
        arguments.extend(self.manifests.iter().flat_map(|path| ["--manifests".into(), path.display().to_string()]));
        let network = self.network.and_then(|mode| clap::ValueEnum::to_possible_value(&mode));
        arguments.extend(network.into_iter().flat_map(|mode| ["--network".into(), mode.get_name().into()]));
        arguments.extend(self.api_server.then(|| "--api-server".into()));
        let mut driver = origin.complete(&self.manifests)?;
        driver.only_declared = only_declared;
        let limits =
            [("--start-timeout", self.start_timeout), ("--call-timeout", self.call_timeout), ("--grace", self.grace)];
        driver
            .arguments
            .extend(limits.into_iter().filter_map(|(flag, span)| Some([flag.into(), span?.to_string()])).flatten());
        Ok(Some(driver))
    }
}

/// It may enter a user namespace, so no thread must have been started.
pub(super) fn with_driver(player: Player, driver: ExternalDriver) -> Result<Runner, CliError> {
    let mounts = choose_mounts(Mounts::Kernel)?;
    #[cfg(real_cluster)]
    if driver.file.has_api_server() {
        crate::play::fetch_api_server(player.api_release(), &super::cluster::Downloads::default())?;
    }
    Ok(Runner(player).mounts(mounts).driver(driver))
}
