//! The processes of a real driver in one run: starts them, and notices when they fail.

mod calls;
mod driver;
mod nodes;
mod strikes;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::Client;
use csilab_mockdriver::{Endpoint, dial};
use csilab_proto::Method;
use csilab_proto::csi::{ProbeRequest, ProbeResponse, identity_client::IdentityClient};
use csilab_sim::sandbox::Process;
use csilab_sim::sandbox::confinement::Container;
use csilab_sim::trace::Actor;
use csilab_sim::{Channel, Host, Rules, Signal, Sim, Span, Tasks};
use parking_lot::Mutex;

use super::companions::Companions;
use super::helpers::{Request, Shims};
use super::hints::Hints;
use super::node_disk::NodeDisk;
use super::output::Output;
use super::pace::{Activity, Pace};
use super::placement::Placement;
use super::site::Site;
use super::{ExternalDriver, describe};
use crate::judge::DriverFailure;
use crate::scenario::{HelperFault, ScenarioFile};

const POLL: Duration = Duration::from_millis(2);

pub(crate) struct Processes {
    sim: Sim,
    driver: ExternalDriver,
    pace: Pace,
    output: Arc<Output>,
    site: Site,
    companions: Companions,
    tasks: Tasks,
    rules: Rules<HelperFault>,
    /// The methods whose next call gets a brief deadline.
    to_stall: Arc<Mutex<BTreeSet<Method>>>,
    state: Mutex<State>,
    /// Notified when a process becomes ready, stops or fails.
    changes: Signal,
}

#[derive(Default)]
struct State {
    /// By role: a node's name, or the controller's.
    running: BTreeMap<String, Running>,
    /// The helpers that get a shim.
    programs: BTreeSet<String>,
    /// The nodes on which `setUp` has run.
    hosts: Vec<Host>,
    /// By node, for a driver with a pod.
    disks: BTreeMap<String, NodeDisk>,
    hints: Hints,
    /// A failure of what the driver stands on, which is no verdict on it.
    trouble: Option<DriverFailure>,
    failure: Option<DriverFailure>,
}

struct Running {
    process: Process,
    host: Host,
    container: Option<Container>,
    channel: Channel,
    /// Its processes when it became ready; none until then.
    own_processes: Option<BTreeSet<u32>>,
    shims: Shims,
    /// Each helper that has asked, with the rule that waits for the real program to end.
    helpers: BTreeMap<u32, (Request, Option<HelperFault>)>,
    tasks: Tasks,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.tasks.kill();
    }
}

impl Running {
    /// A remount does not leave its container. In a cluster the runtime makes up for that, so it is no driver's fault.
    fn show_remounts(&self) {
        #[cfg(target_os = "linux")]
        if self.container.is_some() {
            self.host.follow_remounts(&self.process, &mut self.host.mount_table().unwrap_or_default());
        }
    }
}

impl Processes {
    /// The scenario's helpers get their shims from the start, for drivers that look a helper up only once.
    pub fn new(store: &Client, driver: &ExternalDriver, file: &ScenarioFile, has_virtual_time: bool) -> Arc<Processes> {
        let sim = store.sim();
        let programs = file.helper_faults().map(|fault| fault.program.clone()).collect();
        let (state, (tasks, rules, changes)) = (Mutex::new(State { programs, ..State::default() }), Default::default());
        let stalls = file.helper_faults().filter(|fault| fault.hold.is_some() && file.check.is_some());
        let to_stall = Arc::new(Mutex::new(stalls.filter_map(|fault| fault.call).collect()));
        let (driver, pace, output) =
            (driver.clone(), Pace::new(sim, driver.file.grace(), has_virtual_time), Output::new(sim));
        driver.file.pod_secrets().for_each(|(key, value)| output.hide(key, value));
        driver.file.ordinary_secrets().for_each(|(key, value)| output.hide(key, value));
        let (site, companions) = (Site::new(&driver, store, file.nodes(), &output, &tasks), Companions::default());
        let this = Processes {
            sim: sim.clone(),
            driver,
            pace,
            output,
            site,
            companions,
            tasks,
            rules,
            to_stall,
            state,
            changes,
        };
        let this = Arc::new(this);
        let watched = Arc::downgrade(&this);
        let look = move || watched.upgrade().iter().for_each(Processes::look);
        this.tasks.spawn(this.pace.clone().run(look));
        if this.driver.file.has_api_server() {
            this.tasks.spawn(Processes::feed_watches(Arc::downgrade(&this), store.changes().clone()));
        }
        this
    }

    fn spawn(self: &Arc<Self>, host: &Host, role: &str, line: &str) -> io::Result<()> {
        let (programs, socket) =
            (self.state.lock().programs.clone(), Placement::new(&self.driver.file, host.name(), role).socket());
        let (process, shims, confinement) = self.site.start_driver(host, role, line, &programs)?;
        let (channel, tasks) = (dial(Endpoint::Unix(socket.into())), Tasks::default());
        let (this, role, busy) =
            (Arc::downgrade(self), role.to_owned(), self.pace.begin(Activity::Starting(describe(role))));
        let (mut identity, key) = (IdentityClient::new(channel.clone()), role.clone());
        tasks.spawn(async move {
            // A driver that lacks `Probe` is found out by the sidecars, with a better message.
            let is_ready = |answer: Result<tonic::Response<ProbeResponse>, tonic::Status>| match answer {
                Ok(reply) => reply.get_ref().ready != Some(false),
                Err(status) => status.code() == tonic::Code::Unimplemented,
            };
            while !is_ready(identity.probe(ProbeRequest {}).await) {
                tokio::time::sleep(POLL).await;
            }
            let Some(this) = this.upgrade() else { return };
            if let Some(running) = this.state.lock().running.get_mut(&role) {
                running.own_processes = Some(running.process.members().into_keys().collect());
            }
            this.changes.notify();
            drop(busy);
        });
        let (channel, helpers) = (self.paced(host.claiming_loop_devices(channel)), BTreeMap::new());
        let (host, container) = (host.clone(), confinement.container);
        self.state
            .lock()
            .running
            .insert(key, Running { process, host, container, channel, own_processes: None, shims, helpers, tasks });
        Ok(())
    }

    /// Serves the shims, and notices a process that has exited or hangs.
    fn look(self: &Arc<Self>) {
        let (file, mut failure, mut struck) = (&self.driver.file, None, Vec::new());
        for (role, running) in &mut self.state.lock().running {
            for request in running.shims.take_requests() {
                struck.extend(self.serve_helper(running, request));
            }
            if let Some(status) = running.process.exit_status() {
                let exited =
                    if running.own_processes.is_some() { DriverFailure::Exited } else { DriverFailure::ExitedEarly };
                failure = Some(exited(describe(role), status.to_string()));
            }
        }
        for (node, program, effect) in struck {
            self.sim.trace().record_fault(Some(node), Actor::Driver, program, effect);
        }
        let (start, call) = (file.start_timeout(), file.call_timeout());
        let hang = self.pace.overdue(|activity| if let Activity::Call(_) = activity { call } else { start });
        let hang = hang.and_then(|activity| match activity {
            Activity::Call(method) => Some(DriverFailure::Hangs(method, Span(call))),
            Activity::Script(what) => Some(DriverFailure::ScriptHangs(what, Span(start))),
            Activity::Starting(what) => Some(DriverFailure::NeverReady(what, Span(start))),
            Activity::Companion(what) => Some(DriverFailure::CannotStart(
                what,
                format!("it did not listen within {} (--start-timeout)", Span(start)),
            )),
            Activity::HeldHelper => None,
        });
        self.companions.failure().into_iter().for_each(|failure| self.break_down(failure));
        failure.or(hang).into_iter().for_each(|failure| self.fail(failure));
    }

    fn break_down(&self, failure: DriverFailure) {
        self.state.lock().trouble.get_or_insert(failure.clone());
        self.fail(failure);
    }

    fn hints(&self) -> String {
        let refusals = self.site.api().map(|api| api.refusals()).unwrap_or_default();
        self.state.lock().hints.words(&refusals)
    }

    fn fail(&self, failure: DriverFailure) {
        self.state.lock().failure.get_or_insert(failure);
        self.changes.notify();
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        self.tasks.kill();
    }
}
