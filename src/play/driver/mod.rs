//! What answers a run's CSI calls: the mock, a caller's own services, or a real driver's processes.

mod deadline;
mod mock;
mod process;

use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::Client;
use csilab_cluster::objects::Strings;
use csilab_sim::host::Hosts;
use csilab_sim::{Channel, Host, Listener, RuleCount, Signal, time};
pub use process::ExternalDriver;
#[cfg(feature = "cli")]
pub(crate) use process::Origin;
#[cfg(real_cluster)]
pub(crate) use process::fetch_api_server;
pub(super) use process::{Profile, adapt};
use tower::ServiceExt;

use super::StartError;
use crate::judge::{DriverFailure, StepFailure};
use crate::scenario::{DriverSpec, HelperFault, ScenarioFile, VolumeSpec};

/// A driver that fails and recovers by turns must not prolong a wait for ever.
const MOST_OVERTIMES: usize = 100;

/// A driver in one run. The defaults are those of one that lives in this process.
#[tonic::async_trait]
pub(super) trait Driver: Send + Sync {
    /// Starts a node's plugin, and gives its services.
    fn node(self: Arc<Self>, host: &Host) -> Listener;

    fn controller(self: Arc<Self>, first: &Host) -> Listener {
        self.node(first)
    }

    /// Whether it is the mock, which does just what a scenario says of it.
    fn is_scripted(&self) -> bool {
        false
    }

    /// Whether it sees of its node only what its pod mounts, and has its own socket among that.
    fn has_pod(&self) -> bool {
        false
    }

    /// Kills a node's plugin.
    fn stop(&self, _node: &str) {}

    /// Kills all else that it has on a node.
    fn power_off(&self, _node: &str) {}

    /// Prepares a node, before anything starts there.
    async fn set_up(&self, _: &Host) -> Result<(), DriverFailure> {
        Ok(())
    }

    async fn tear_down(&self) -> Result<(), DriverFailure> {
        Ok(())
    }

    /// Waits until all that has been started can serve.
    async fn ready(&self) {}

    /// How much longer to wait when a wait of `limit` has run out, if it is at work in real time.
    fn overtime(&self, _limit: Duration) -> Option<Duration> {
        None
    }

    /// How it has exited or hung, if it has.
    fn failure(&self) -> Option<DriverFailure> {
        None
    }

    /// Waits for that.
    async fn failed(&self) -> DriverFailure {
        std::future::pending().await
    }

    /// Where a volume's data lives, if that is known.
    fn backing_path(&self, _id: &str) -> Option<String> {
        None
    }

    /// Makes a volume that a scenario says exists already, if it can be told to.
    fn add_volume(&self, _handle: &str, _: &VolumeSpec) -> Result<(), StepFailure> {
        Ok(())
    }

    fn add_helper_fault(&self, _: &HelperFault, _: RuleCount) -> Result<(), StepFailure> {
        Err(StepFailure::because("only a real driver runs helpers"))
    }

    fn clear_helper_faults(&self) {}

    /// Gives it real time to finish what it does in the background.
    fn give_grace(&self) {}

    /// The commands that it has started since it was ready, and that outlast a grace period.
    fn leaked_helpers(&self) -> Vec<String> {
        Vec::new()
    }

    /// Each process's description and what it has printed; none for a driver that is not searched for secrets.
    fn output(&self) -> Option<Strings> {
        Some(Strings::new())
    }

    /// What it printed up to the end of the work that it had at a moment, or else last: indented, with secrets masked.
    fn output_at(&self, _moment: Option<Duration>) -> String {
        String::new()
    }

    fn start_error(&self, cause: String) -> StartError {
        StartError::SetUp(cause)
    }
}

impl dyn Driver {
    /// Goes on with a wait of `limit` that has run out, while the driver works in the background.
    pub async fn holds_in_overtime(&self, limit: Duration, changes: &Signal, mut holds: impl FnMut() -> bool) -> bool {
        for time in std::iter::from_fn(|| self.overtime(limit)).take(MOST_OVERTIMES) {
            if time::timeout(time, changes.until(&mut holds)).await.is_ok() {
                return true;
            }
        }
        false
    }

    /// Ends `work` early if the driver exits or hangs.
    pub async fn watch<T>(&self, work: impl Future<Output = T>) -> Result<T, DriverFailure> {
        tokio::select! {
            biased;
            failure = self.failed() => Err(failure),
            done = work => Ok(done),
        }
    }
}

/// Makes a caller's own services for a node.
#[derive(Clone)]
pub(crate) struct Services(pub Arc<dyn Fn(&Host) -> Channel + Send + Sync>);

impl Driver for Services {
    fn node(self: Arc<Self>, host: &Host) -> Listener {
        Listener::from(Channel::new(self.0(host).map_request(|mut request| {
            deadline::time_left(&request).inspect(|left| deadline::announce(&mut request, *left));
            request
        })))
    }
}

#[derive(Clone, Default)]
pub(crate) enum DriverChoice {
    #[default]
    Mock,
    Services(Services),
    Process(ExternalDriver),
}

impl DriverChoice {
    pub fn process(&self) -> Option<&ExternalDriver> {
        if let DriverChoice::Process(driver) = self { Some(driver) } else { None }
    }

    /// A scenario's further driver.
    pub(super) fn launch_mock(spec: &DriverSpec, objects: &Client, hosts: &Hosts) -> Arc<dyn Driver> {
        Arc::new(mock::build(spec, objects.sim(), hosts))
    }

    pub(super) fn launch(
        &self,
        objects: &Client,
        hosts: &Hosts,
        file: &ScenarioFile,
        has_virtual_time: bool,
    ) -> Arc<dyn Driver> {
        match self {
            DriverChoice::Mock => Arc::new(mock::build(&file.driver.clone().unwrap_or_default(), objects.sim(), hosts)),
            DriverChoice::Services(services) => Arc::new(services.clone()),
            DriverChoice::Process(driver) => process::Processes::new(objects, driver, file, has_virtual_time),
        }
    }
}
