//! The processes of a real driver in one run: starts them, forwards calls to them, and notices when they fail.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use csilab_cluster::Client;
use csilab_cluster::objects::Strings;
use csilab_mockdriver::{Endpoint, When, dial};
use csilab_proto::Method;
use csilab_proto::csi::{ProbeRequest, ProbeResponse, identity_client::IdentityClient};
use csilab_sim::sandbox::Process;
use csilab_sim::sandbox::confinement::Container;
use csilab_sim::trace::{Actor, Effect};
use csilab_sim::{Channel, Host, RuleCount, Rules, Signal, Sim, Span, Tasks};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tonic::body::Body;
use tonic::codegen::http;
use tower::ServiceExt;

use super::companions::{COMPANION, Companions};
use super::helpers::{Request, Shims};
use super::hints::Hints;
use super::node_disk::NodeDisk;
use super::output::Output;
use super::pace::{Activity, Pace};
use super::placement::{CONTROLLER, Placement};
use super::site::Site;
use super::{ExternalDriver, describe};
use crate::judge::{DriverFailure, StepFailure};
use crate::play::driver::deadline;
use crate::play::{Driver, StartError};
use crate::scenario::{HelperFault, ScenarioFile};

/// The real time that a helper gets to run, once it is let go.
const HEAD_START: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_millis(2);
/// The deadline of a call that the suite is about to stall. It has to pass in real time.
const BRIEF_DEADLINE: Duration = Duration::from_secs(2);

pub(crate) struct Processes {
    sim: Sim,
    driver: ExternalDriver,
    pace: Pace,
    output: Arc<Output>,
    site: Site,
    companions: Companions,
    tasks: Tasks,
    rules: Rules<HelperFault>,
    /// The methods whose next call gets the [`BRIEF_DEADLINE`].
    to_stall: Arc<Mutex<BTreeSet<Method>>>,
    state: Mutex<State>,
    /// Notified when a process becomes ready, stops or fails.
    changes: Signal,
}

#[derive(Default)]
struct State {
    /// By role: a node's name, or [`CONTROLLER`].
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

    /// A driver that watches may act on a change with no call to prompt it.
    async fn feed_watches(this: Weak<Processes>, changes: Signal) {
        loop {
            let watch = changes.watch();
            this.upgrade().filter(|this| this.site.api().is_some_and(|api| api.is_watched())).map(|this| this.show());
            watch.changed().await;
        }
    }

    /// Brings the API server up to date, if there is one. Gives the time that the driver needs to hear of that.
    fn show(&self) -> Duration {
        self.site.api().map_or(Ok(Duration::ZERO), |api| api.show()).unwrap_or_else(|error| {
            self.break_down(DriverFailure::CannotStart("the API server".into(), error.to_string()));
            Duration::ZERO
        })
    }

    async fn start_companions(&self, host: &Host) -> Result<(), DriverFailure> {
        self.companions.start(&self.site, &self.driver.file, host)?;
        let _busy = self.companions.starting().map(|who| self.pace.begin(Activity::Companion(who)));
        while self.companions.starting().is_some() && self.failure().is_none() {
            tokio::time::sleep(POLL).await;
        }
        self.failure().map_or(Ok(()), Err)
    }

    /// After a power cut. Nothing may be awaited here, so the run stands still meanwhile.
    fn restart_companions(&self, host: &Host) {
        self.companions.start(&self.site, &self.driver.file, host).unwrap_or_else(|failure| self.break_down(failure));
        let polls = self.driver.file.start_timeout().as_millis() / POLL.as_millis();
        let is_waiting = |_: &u128| self.companions.starting().is_some() && self.companions.failure().is_none();
        (0..polls).take_while(is_waiting).for_each(|_| std::thread::sleep(POLL));
    }

    async fn run_to_end(&self, key: &str, command: Option<&String>, host: &Host) -> Result<(), DriverFailure> {
        let Some(command) = command else { return Ok(()) };
        let (what, placement) =
            (format!("`{key}` on {}", host.name()), Placement::of_script(&self.driver.file, host.name()));
        let spawned = self.site.start_aide(host, &describe(host.name()), command, &Strings::new(), &placement);
        let mut process = spawned.map_err(|error| DriverFailure::CannotStart(what.clone(), error.to_string()))?;
        let _busy = self.pace.begin(Activity::Script(what.clone()));
        loop {
            match (process.exit_status(), self.failure()) {
                (Some(status), _) if status.success() => return Ok(()),
                (Some(status), _) => return Err(DriverFailure::ScriptFailed(what, status.to_string())),
                (None, Some(failure)) => return Err(failure),
                (None, None) => {}
            }
            tokio::time::sleep(POLL).await;
        }
    }

    fn start_as(self: &Arc<Self>, host: &Host, role: &str, command: &str) -> Channel {
        let is_running = self.state.lock().running.contains_key(role);
        if !is_running && let Err(error) = self.spawn(host, role, command) {
            self.fail(DriverFailure::CannotStart(describe(role), error.to_string()));
        }
        let (this, role) = (Arc::downgrade(self), role.to_owned());
        Channel::new(tower::service_fn(move |request| {
            let (this, role) = (this.upgrade(), role.clone());
            async move {
                let channel = match this {
                    Some(this) => this.when_ready(&role).await,
                    None => None,
                };
                match channel {
                    Some(channel) => channel.oneshot(request).await,
                    None => Ok(tonic::Status::unavailable("the scenario has stopped the driver").into_http()),
                }
            }
        }))
    }

    async fn when_ready(&self, role: &str) -> Option<Channel> {
        self.changes
            .until(|| self.state.lock().running.get(role).is_none_or(|running| running.own_processes.is_some()))
            .await;
        self.state.lock().running.get(role).map(|running| running.channel.clone())
    }

    /// Sends a deadline, and holds time back from the request until the last byte of the response.
    fn paced(self: &Arc<Self>, channel: Channel) -> Channel {
        let (pace, to_stall, longest) = (self.pace.clone(), self.to_stall.clone(), self.driver.file.longest_deadline());
        let (output, this) = (self.output.clone(), Arc::downgrade(self));
        Channel::new(tower::service_fn(move |mut request: http::Request<Body>| {
            output.mark();
            let method = Method::from_path(request.uri().path());
            let lead = this.upgrade().map_or(Duration::ZERO, |this| this.show());
            let busy = method.map(|method| {
                let (left, brief) =
                    (deadline::time_left(&request), to_stall.lock().remove(&method).then_some(BRIEF_DEADLINE));
                let timeout = left.into_iter().chain(brief).fold(longest, Duration::min);
                // A real caller has sent its own.
                if brief.is_some() || !deadline::is_announced(&request) {
                    deadline::announce(&mut request, timeout);
                }
                pace.begin_call(method, timeout, left)
            });
            let (channel, this) = (channel.clone(), this.clone());
            async move {
                if !lead.is_zero() {
                    tokio::time::sleep(lead).await;
                }
                let response = channel.oneshot(request).await?;
                let mounts = matches!(method, Some(Method::NodeStageVolume | Method::NodePublishVolume));
                this.upgrade()
                    .filter(|_| mounts)
                    .inspect(|it| it.state.lock().running.values().for_each(Running::show_remounts));
                Ok(response.map(|body| Body::new(body.map_frame(move |frame| (&busy, frame).1))))
            }
        }))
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

    /// Returns the node, the program and the effect of a rule that strikes.
    fn serve_helper(&self, running: &mut Running, request: Request) -> Option<(String, String, Effect)> {
        let applies = |rule: &HelperFault| {
            rule.program == request.program
                && rule.node.as_ref().is_none_or(|node| node == running.host.name())
                && rule.call.is_none_or(|method| self.pace.is_serving(method))
        };
        let (rule, unharmed) =
            match running.helpers.insert(request.id, (request.clone(), None)).and_then(|(_, rule)| rule) {
                Some(rule) => (Some(rule), "done"),
                None => (self.rules.take(applies), "run"),
            };
        let Some(rule) = rule else {
            request.answer("run");
            return None;
        };
        if rule.when == Some(When::After) && unharmed == "run" {
            request.answer("watch");
            running.helpers.insert(request.id, (request, Some(rule)));
            return None;
        }
        let record = (
            running.host.name().to_owned(),
            rule.program.clone(),
            rule.exit.map_or(Effect::HelperStalls, Effect::HelperExits),
        );
        let (sim, pace, held) = (self.sim.clone(), self.pace.clone(), self.pace.begin(Activity::HeldHelper));
        running.tasks.spawn(async move {
            tokio::time::sleep(rule.delay.unwrap_or_default().0).await;
            if let Some(gate) = &rule.hold {
                sim.gates().pass(gate).await;
            }
            request.answer(rule.exit.map_or(unharmed.into(), |status| status.to_string()));
            drop(held);
            // Its call may be over, and then nothing else keeps the next step from overtaking it.
            let _running = pace.begin(Activity::HeldHelper);
            tokio::time::sleep(if rule.hold.is_some() { HEAD_START } else { Duration::ZERO }).await;
        });
        Some(record)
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

#[tonic::async_trait]
impl Driver for Processes {
    async fn set_up(&self, host: &Host) -> Result<(), DriverFailure> {
        let (file, placement) = (&self.driver.file, Placement::of_script(&self.driver.file, host.name()));
        let share = |path: &str| {
            host.share(path).map_err(|it| DriverFailure::CannotStart(describe(host.name()), it.to_string()))
        };
        share(&placement.kubelet_root)?;
        // With a pod that is the node's own disk, and what `setUp` mounts there outlives a reboot.
        if file.pod.is_some() {
            share(&placement.state())?;
            self.state.lock().disks.insert(host.name().into(), NodeDisk::new(placement.state()));
        }
        host.guard_loop_devices().map_err(|it| DriverFailure::CannotStart(describe(host.name()), it.to_string()))?;
        self.state.lock().hosts.push(host.clone());
        self.run_to_end("setUp", file.set_up.as_ref(), host).await?;
        let mounts = file.pod.iter().flat_map(|_| host.mount_table().unwrap_or_default());
        mounts.for_each(|mount| _ = share(&mount.point));
        self.state.lock().disks.get_mut(host.name()).into_iter().for_each(NodeDisk::note_set_up);
        self.start_companions(host).await
    }

    /// Kills every process, and then runs `tearDown` on each node.
    async fn tear_down(&self) -> Result<(), DriverFailure> {
        self.site.api().inspect(|api| self.driver.api.note_refusals(api.refusals()));
        let (hosts, trouble) = {
            let mut state = self.state.lock();
            state.running.clear();
            let collision =
                state.failure.take().and_then(|failure| Hints::collision(&self.driver.file, &failure, &self.output));
            (std::mem::take(&mut state.hosts), state.trouble.take().or(collision))
        };
        self.companions.stop(None);
        self.pace.forget_calls();
        for host in hosts {
            self.run_to_end("tearDown", self.driver.file.tear_down.as_ref(), &host).await?;
        }
        trouble.map_or(Ok(()), Err)
    }

    async fn ready(&self) {
        self.changes.until(|| self.state.lock().running.values().all(|running| running.own_processes.is_some())).await;
    }

    /// Starts the node's process, unless it runs. Calls on the channel wait until it is ready.
    fn node(self: Arc<Self>, host: &Host) -> Channel {
        self.state.lock().disks.get_mut(host.name()).into_iter().for_each(|disk| disk.boot(host));
        self.restart_companions(host);
        self.start_as(host, host.name(), &self.driver.file.command)
    }

    /// The Controller service: a process of its own, one that runs already, or else the first node's.
    fn controller(self: Arc<Self>, first: &Host) -> Channel {
        let file = &self.driver.file;
        match (&file.controller_command, file.controller_endpoint.as_ref().and_then(|endpoint| endpoint.parse().ok())) {
            (Some(command), _) => self.start_as(first, CONTROLLER, command),
            (None, Some(endpoint)) => self.paced(dial(endpoint)),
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

impl Drop for Processes {
    fn drop(&mut self) {
        self.tasks.kill();
    }
}
