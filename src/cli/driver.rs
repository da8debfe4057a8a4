//! The options that put a real driver in place of the mock.

use std::path::PathBuf;
use std::sync::Arc;

use csilab_sim::Span;

use super::CliError;
use super::batch::choose_mounts;
use crate::play::Player;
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
            None => Ok(Runner(player).mounts(choose_mounts(mounts)?)),
            Some(_) if mounts == Mounts::Memory => {
                Err(CliError::Usage("a real driver needs real mounts, not --mounts memory".into()))
            }
            Some(driver) => Ok(Runner(player).mounts(choose_mounts(Mounts::Kernel)?).driver(driver)),
        }
    }

    pub fn names_a_driver(&self) -> bool {
        self.driver_cmd.is_some() || self.driver.is_some()
    }

    pub fn load(&self, only_declared: bool) -> Result<Option<ExternalDriver>, CliError> {
        let mut driver = match (&self.driver_cmd, &self.driver) {
            (Some(command), _) => ExternalDriver::from_command(command)?,
            (None, Some(path)) => ExternalDriver::from_file(path)?,
            (None, None) => return Ok(None),
        };
        driver.only_declared = only_declared;
        Arc::make_mut(&mut driver.file).set_limits(self.start_timeout, self.call_timeout, self.grace);
        let limits =
            [("--start-timeout", self.start_timeout), ("--call-timeout", self.call_timeout), ("--grace", self.grace)];
        driver
            .arguments
            .extend(limits.into_iter().filter_map(|(flag, span)| Some([flag.into(), span?.to_string()])).flatten());
        Ok(Some(driver))
    }
}
