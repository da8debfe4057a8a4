//! The processes of a real driver in one run: starts them, forwards calls to them, and notices when they fail.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use csilab_mockdriver::{Endpoint, When, dial};
use csilab_proto::Method;
use csilab_proto::csi::{ProbeRequest, identity_client::IdentityClient};
use csilab_sim::sandbox::Process;
use csilab_sim::trace::{Actor, Record};
use csilab_sim::{Channel, Host, Rules, Signal, Sim, Span, Tasks};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tonic::body::Body;
use tonic::codegen::http;
use tower::ServiceExt;

use super::file::Placement;
use super::helpers::{Request, Shims};
use super::pace::{Activity, Pace};
use super::{ExternalDriver, HelperFault};

const CONTROLLER: &str = "_controller";
const POLL: Duration = Duration::from_millis(2);

pub(crate) struct Processes {
    pub(super) sim: Sim,
    driver: ExternalDriver,
    pace: Pace,
    tasks: Tasks,
    rules: Rules<HelperFault>,
    state: Mutex<State>,
    /// Notified when a process becomes ready, stops or fails.
    changes: Signal,
}

#[derive(Default)]
struct State {
    /// By role: a node's name, or [`CONTROLLER`].
    running: BTreeMap<String, Running>,
    /// The directory of every role that has ever run.
    homes: BTreeMap<String, String>,
    /// The helpers that get a shim.
    programs: BTreeSet<String>,
    /// The nodes on which `setUp` has run.
    hosts: Vec<Host>,
    lives: u32,
    failure: Option<String>,
}

struct Running {
    process: Process,
    node: String,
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

fn describe(role: &str) -> String {
    if role == CONTROLLER { "the controller".into() } else { format!("the driver on {role}") }
}

impl Processes {
    /// `programs` get their shims from the start, for drivers that look a helper up only once.
    pub fn new(sim: &Sim, driver: &ExternalDriver, programs: BTreeSet<String>) -> Arc<Processes> {
        let this = Arc::new(Processes {
            sim: sim.clone(),
            driver: driver.clone(),
            pace: Pace::new(sim),
            tasks: Tasks::default(),
            rules: Rules::default(),
            state: Mutex::new(State { programs, ..State::default() }),
            changes: Signal::default(),
        });
        let watched = Arc::downgrade(&this);
        this.tasks.spawn(
            this.pace
                .clone()
                .run(sim.clone(), driver.file.grace(), move || watched.upgrade().iter().for_each(Processes::look)),
        );
        this
    }

    /// The kubelet's root, if the driver needs it in a certain place.
    pub fn kubelet_root(&self) -> Option<&str> {
        self.driver.file.kubelet_root.as_deref()
    }

    /// Runs `setUp` on a node.
    pub async fn set_up(&self, host: &Host) -> Result<(), String> {
        self.state.lock().hosts.push(host.clone());
        self.run_to_end("setUp", self.driver.file.set_up.as_ref(), host).await
    }

    /// Kills every process, and then runs `tearDown` on each node.
    pub async fn tear_down(&self) -> Result<(), String> {
        let hosts = {
            let mut state = self.state.lock();
            state.running.clear();
            state.failure = None;
            std::mem::take(&mut state.hosts)
        };
        self.pace.forget_calls();
        for host in hosts {
            self.run_to_end("tearDown", self.driver.file.tear_down.as_ref(), &host).await?;
        }
        Ok(())
    }

    /// Waits until every process that has been started is ready.
    pub async fn ready(&self) {
        self.changes.until(|| self.state.lock().running.values().all(|running| running.own_processes.is_some())).await;
    }

    pub fn has_failed(&self) -> bool {
        self.state.lock().failure.is_some()
    }

    async fn run_to_end(&self, key: &str, command: Option<&String>, host: &Host) -> Result<(), String> {
        let Some(command) = command else { return Ok(()) };
        let (what, placement) =
            (format!("`{key}` on {}", host.name()), Placement::new(&self.driver.file, host.name(), host.name()));
        let spawned = self.command(command, &placement, host.name()).and_then(|command| host.spawn(command));
        let (mut process, _busy) = (
            spawned.map_err(|error| format!("{what} cannot be started: {error}"))?,
            self.pace.begin(Activity::Starting(what.clone())),
        );
        loop {
            match (process.exit_status(), self.state.lock().failure.clone()) {
                (Some(status), _) => {
                    return if status.success() { Ok(()) } else { Err(format!("{what} failed ({status})")) };
                }
                (None, Some(failure)) => return Err(failure),
                (None, None) => {}
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Starts the node's process, unless it runs. Calls on the channel wait until it is ready.
    pub fn start(self: &Arc<Self>, host: &Host) -> Channel {
        self.start_as(host, host.name(), &self.driver.file.command)
    }

    /// The Controller service: a process of its own, one that runs already, or else the first node's.
    pub fn controller(self: &Arc<Self>, first: &Host) -> Channel {
        let file = &self.driver.file;
        match (&file.controller_command, file.controller_endpoint.as_ref().and_then(|endpoint| endpoint.parse().ok())) {
            (Some(command), _) => self.start_as(first, CONTROLLER, command),
            (None, Some(endpoint)) => self.paced(dial(endpoint)),
            (None, None) => self.start(first),
        }
    }

    /// Kills the node's process and all that it has started.
    pub fn stop(&self, node: &str) {
        let stopped = self.state.lock().running.remove(node);
        drop(stopped);
        self.changes.notify();
    }

    fn start_as(self: &Arc<Self>, host: &Host, role: &str, command: &str) -> Channel {
        let is_running = self.state.lock().running.contains_key(role);
        if !is_running && let Err(error) = self.spawn(host, role, command) {
            self.fail(format!("{} cannot be started: {error}", describe(role)));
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

    /// Holds time back from the request until the last byte of the response.
    fn paced(&self, channel: Channel) -> Channel {
        let pace = self.pace.clone();
        Channel::new(tower::service_fn(move |request: http::Request<Body>| {
            let busy = Method::from_path(request.uri().path()).map(|method| pace.begin(Activity::Call(method)));
            let call = channel.clone().oneshot(request);
            async move { Ok(call.await?.map(|body| Body::new(body.map_frame(move |frame| (&busy, frame).1)))) }
        }))
    }

    fn command(&self, line: &str, placement: &Placement, role: &str) -> io::Result<Command> {
        [&placement.home, &placement.state(), &placement.shared()].into_iter().try_for_each(fs::create_dir_all)?;
        self.state.lock().homes.insert(role.into(), placement.home.clone());
        let output = File::options().create(true).append(true).open(format!("{}/output", placement.home))?;
        let words: Vec<String> =
            shlex::split(line).unwrap_or_default().iter().map(|word| placement.expand(word)).collect();
        let mut command = Process::command(&words);
        command.current_dir(&self.driver.directory).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        // Python would otherwise lose its last output when it is killed.
        command.env("CSI_ENDPOINT", placement.expand("{endpoint}")).env("PYTHONUNBUFFERED", "1");
        command.envs(self.driver.file.env.iter().map(|(name, value)| (name, placement.expand(value))));
        Ok(command)
    }

    fn spawn(self: &Arc<Self>, host: &Host, role: &str, line: &str) -> io::Result<()> {
        let placement = Placement::new(&self.driver.file, host.name(), role);
        let mut command = self.command(line, &placement, role)?;
        fs::remove_file(placement.socket()).ok();
        let mut state = self.state.lock();
        state.lives += 1;
        let shims = Shims::new(format!("{}/helpers-{}", placement.home, state.lives))?;
        state.programs.iter().try_for_each(|program| shims.add(program))?;
        let own_path = self.driver.file.env.get("PATH").map(|path| placement.expand(path));
        let path = own_path.or_else(|| std::env::var("PATH").ok()).unwrap_or_else(|| "/usr/bin:/bin".into());
        command.env("PATH", format!("{}/bin:{path}", shims.directory)).env("CSILAB_HELPERS", &shims.directory);

        let (process, channel, tasks) =
            (host.spawn(command)?, dial(Endpoint::Unix(placement.socket().into())), Tasks::default());
        let (this, role, busy) =
            (Arc::downgrade(self), role.to_owned(), self.pace.begin(Activity::Starting(describe(role))));
        let (mut identity, key) = (IdentityClient::new(channel.clone()), role.clone());
        tasks.spawn(async move {
            // A driver that lacks `Probe` is found out by the sidecars, with a better message.
            let is_ready = |answer: Result<tonic::Response<csilab_proto::csi::ProbeResponse>, tonic::Status>| {
                answer.map_or_else(
                    |status| status.code() == tonic::Code::Unimplemented,
                    |reply| reply.get_ref().ready != Some(false),
                )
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
        let (node, channel) = (host.name().into(), self.paced(channel));
        state.running.insert(
            key,
            Running { process, node, channel, own_processes: None, shims, helpers: BTreeMap::new(), tasks },
        );
        Ok(())
    }

    /// Serves the shims, and notices a process that has exited or hangs.
    pub fn look(self: &Arc<Self>) {
        let (file, mut failure, mut struck) = (&self.driver.file, None, Vec::new());
        for (role, running) in &mut self.state.lock().running {
            for request in running.shims.take_requests() {
                struck.extend(self.serve_helper(running, request));
            }
            if let Some(status) = running.process.exit_status() {
                let moment = if running.own_processes.is_some() { "by itself" } else { "before it was ready" };
                failure = Some(format!("{} exited {moment} ({status})", describe(role)));
            }
        }
        struck.into_iter().for_each(|record| self.sim.trace().record(record));
        let limit = |activity: &Activity| {
            if let Activity::Starting(_) = activity { file.start_timeout() } else { file.call_timeout() }
        };
        let hang = self.pace.overdue(limit).map(|activity| match (&activity, Span(limit(&activity))) {
            (Activity::Call(method), limit) => {
                format!("the driver hangs: it did not answer {method} within {limit} (--call-timeout)")
            }
            (Activity::Starting(what), limit) if what.starts_with('`') => {
                format!("{what} did not end within {limit} (--start-timeout)")
            }
            (Activity::Starting(what), limit) => {
                format!(
                    "{what} did not listen on {{endpoint}} and answer Probe as ready within {limit} (--start-timeout)"
                )
            }
            (Activity::HeldHelper, _) => String::new(),
        });
        failure.or(hang).into_iter().for_each(|failure| self.fail(failure));
    }

    /// Returns the record of a rule that strikes.
    fn serve_helper(&self, running: &mut Running, request: Request) -> Option<Record> {
        let applies = |rule: &HelperFault| {
            rule.program == request.program
                && rule.node.as_ref().is_none_or(|node| *node == running.node)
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
        let effect = rule.exit.map_or("a helper stalls".into(), |status| format!("a helper exits with {status}"));
        let record = Record::Fault {
            node: Some(running.node.clone()),
            by: Actor::Driver,
            subject: rule.program.clone(),
            effect,
        };
        let (sim, held) = (self.sim.clone(), self.pace.begin(Activity::HeldHelper));
        running.tasks.spawn(async move {
            tokio::time::sleep(rule.delay.unwrap_or_default().0).await;
            if let Some(gate) = &rule.hold {
                sim.gates().pass(gate).await;
            }
            request.answer(rule.exit.map_or(unharmed.into(), |status| status.to_string()));
            drop(held);
        });
        Some(record)
    }

    pub fn add_fault(&self, fault: &HelperFault) -> io::Result<()> {
        self.rules.add(fault.clone(), fault.skip, fault.times);
        let mut state = self.state.lock();
        state.programs.insert(fault.program.clone());
        state.running.values().try_for_each(|running| running.shims.add(&fault.program))
    }

    pub fn clear_faults(&self) {
        self.rules.clear();
    }

    fn fail(&self, failure: String) {
        self.state.lock().failure.get_or_insert(failure);
        self.changes.notify();
    }

    /// Ends when the driver has exited or hangs, and says which.
    pub async fn failure(&self) -> String {
        self.changes.until(|| self.state.lock().failure.is_some()).await;
        self.state.lock().failure.clone().unwrap_or_default()
    }

    /// The commands that the driver has started since it was ready, and that outlast a grace period.
    pub fn leaked_helpers(&self) -> Vec<String> {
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

    /// What each process has printed, with its description.
    pub fn output(&self) -> Vec<(String, String)> {
        let read = |home: &String| {
            String::from_utf8_lossy(&fs::read(format!("{home}/output")).unwrap_or_default()).into_owned()
        };
        self.state.lock().homes.iter().map(|(role, home)| (describe(role), read(home))).collect()
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        self.tasks.kill();
    }
}
