//! The processes as a run's [`Driver`].

use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::Strings;
use csilab_mockdriver::dial;
use csilab_sim::{Host, Listener, RuleCount};

use super::{Processes, Running};
use crate::judge::{DriverFailure, StepFailure};
use crate::play::driver::process::companions::COMPANION;
use crate::play::driver::process::node_disk::NodeDisk;
use crate::play::driver::process::placement::CONTROLLER;
use crate::play::{Driver, StartError};
use crate::scenario::HelperFault;

#[tonic::async_trait]
impl Driver for Processes {
    async fn set_up(&self, host: &Host) -> Result<(), DriverFailure> {
        self.prepare(host).await
    }

    async fn tear_down(&self) -> Result<(), DriverFailure> {
        self.clear_away().await
    }

    async fn ready(&self) {
        self.changes.until(|| self.state.lock().running.values().all(|running| running.own_processes.is_some())).await;
    }

    /// Starts the node's process, unless it runs. Calls on the channel wait until it is ready.
    fn node(self: Arc<Self>, host: &Host) -> Listener {
        self.state.lock().disks.get_mut(host.name()).into_iter().for_each(|disk| disk.boot(host));
        self.restart_companions(host);
        self.start_as(host, host.name(), &self.driver.file.command).into()
    }

    /// The Controller service: a process of its own, one that runs already, or else the first node's.
    fn controller(self: Arc<Self>, first: &Host) -> Listener {
        let file = &self.driver.file;
        match (&file.controller_command, file.controller_endpoint.as_ref().and_then(|endpoint| endpoint.parse().ok())) {
            (Some(command), _) => self.start_as(first, CONTROLLER, command).into(),
            (None, Some(endpoint)) => self.paced(dial(endpoint)).into(),
            (None, None) => self.node(first),
        }
    }

    /// Kills the node's process and all that it has started.
    fn stop(&self, node: &str) {
        let stopped = self.state.lock().running.remove(node);
        let container = stopped.and_then(|mut stopped| (stopped.show_remounts(), stopped.container.take()).1);
        container.inspect(|container| self.state.lock().hints.note_lost_files(container));
        self.state.lock().hosts.iter().filter(|host| host.name() == node).for_each(|it| _ = it.outwait_fuse_caches());
        self.changes.notify();
    }

    fn has_pod(&self) -> bool {
        self.driver.file.pod.is_some()
    }

    fn power_off(&self, node: &str) {
        self.state.lock().disks.get_mut(node).into_iter().for_each(NodeDisk::lose_power);
        self.companions.stop(Some(node));
    }

    fn add_helper_fault(&self, fault: &HelperFault, count: RuleCount) -> Result<(), StepFailure> {
        self.rules.add_counted(fault.clone(), fault.skip, fault.times, count);
        let mut state = self.state.lock();
        state.programs.insert(fault.program.clone());
        Ok(state.running.values().try_for_each(|running| running.shims.add(&fault.program))?)
    }

    fn clear_helper_faults(&self) {
        self.rules.clear();
    }

    fn give_grace(&self) {
        std::thread::sleep(self.driver.file.grace());
    }

    fn leaked_helpers(&self) -> Vec<String> {
        let leaked = || {
            let state = self.state.lock();
            let is_own =
                |running: &Running, id: &u32| running.own_processes.as_ref().is_none_or(|own| own.contains(id));
            let of = |running: &Running| {
                running.process.members().into_iter().filter(|(id, _)| !is_own(running, id)).collect::<Vec<_>>()
            };
            state.running.values().flat_map(of).map(|(_, command)| command).collect::<Vec<_>>()
        };
        for _ in 0..10 {
            if leaked().is_empty() {
                break;
            }
            std::thread::sleep(self.driver.file.grace() / 10);
        }
        leaked()
    }

    fn output(&self) -> Option<Strings> {
        Some(self.output.whole().into_iter().filter(|(who, _)| !who.starts_with(COMPANION)).collect())
    }

    fn output_at(&self, moment: Option<Duration>) -> String {
        self.hints() + &self.output.excerpt(moment)
    }

    fn start_error(&self, cause: String) -> StartError {
        StartError::Driver(format!("{}\n{}", self.sim.trace().mask(&cause), self.output_at(None).trim_end()))
    }

    fn overtime(&self, limit: Duration) -> Option<Duration> {
        self.pace.overtime(limit)
    }

    fn failure(&self) -> Option<DriverFailure> {
        self.state.lock().failure.clone()
    }

    async fn failed(&self) -> DriverFailure {
        self.changes.until(|| self.failure().is_some()).await;
        self.failure().expect("only the tear-down forgets it")
    }
}
