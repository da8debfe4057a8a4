//! The emulated back end: a model of the API server, the control plane and the kubelets, on virtual time.

use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::{PersistentVolumeClaim, Pod};
use csilab_cluster::{ApiError, ApiServer, Client, ControlPlane, Object};
use csilab_nodeemu::{Machine, Pauses};
use csilab_proto::RpcError;
use csilab_sim::host::{HostKind, Hosts};
use csilab_sim::trace::Actor;
use csilab_sim::{Rng, RuleCount, Sim, Tasks};

use super::backend::{Backend, Component, Explain};
use super::deployment::Server;
use super::{Player, StartError};
use crate::judge::{NodeView, StepFailure};
use crate::scenario::{ScenarioFile, SidecarFlags, Step};

pub(super) struct Emulator {
    api: ApiServer,
    client: Client,
    hosts: Hosts,
    machines: Vec<Arc<Machine>>,
    pauses: Pauses,
    control_plane: Option<Arc<ControlPlane>>,
    has_attacher: bool,
    flags: SidecarFlags,
    rng: Rng,
}

impl Emulator {
    fn machine(&self, node: &str) -> &Machine {
        self.machines.iter().find(|machine| machine.host().name() == node).expect("nodes and pods come from its views")
    }

    fn control_plane(&self) -> &ControlPlane {
        self.control_plane.as_ref().expect("it starts before the first step")
    }
}

impl Explain for Emulator {
    fn explain(&self, pod: &Pod) -> Vec<String> {
        self.machine(&pod.node).explain(pod)
    }
}

impl Backend for Emulator {
    const HAS_VIRTUAL_TIME: bool = true;

    fn refusal(_: &Player, _: &ScenarioFile) -> Option<String> {
        None
    }

    async fn boot(sim: &Sim, player: &Player, host: HostKind, file: &ScenarioFile) -> Result<Emulator, StartError> {
        let (hosts, api, pauses) = (Hosts::new(sim, host, &file.nodes())?, ApiServer::new(sim), Pauses::new(sim));
        let machines = hosts.nodes().map(|host| {
            let machine = Machine::new(&api, &host, &pauses).map_err(StartError::set_up)?;
            player
                .kubelet_root()
                .into_iter()
                .try_fold(machine, Machine::with_root)
                .map(Arc::new)
                .map_err(StartError::set_up)
        });
        let (machines, client) = (machines.collect::<Result<_, _>>()?, api.admin(&Tasks::default()));
        let has_attacher = file.sidecars().contains(&Actor::Attacher);
        Ok(Emulator {
            has_attacher,
            flags: file.sidecar_flags.clone(),
            api,
            client,
            hosts,
            machines,
            pauses,
            control_plane: None,
            rng: sim.rng("scenario"),
        })
    }

    async fn start_control_plane(&mut self, controller: &Server) -> Result<String, RpcError> {
        let settings = |sidecar| self.flags.settings(sidecar);
        let started = Arc::new(ControlPlane::idle(&self.api, &controller.host, &controller.socket, settings).await?);
        let first = [Some(Actor::Controller), self.has_attacher.then_some(Actor::Attacher), Some(Actor::Provisioner)];
        first.into_iter().flatten().for_each(|actor| started.require(actor));
        let sidecars = Arc::downgrade(&started);
        controller.after_a_crash(move || sidecars.upgrade().iter().for_each(|sidecars| sidecars.lose_driver()));
        Ok(self.control_plane.insert(started).driver_name().into())
    }

    fn on_plugin_change(&self, plugin: &Server) -> Box<dyn Fn(bool) + Send + Sync> {
        let plane = self.control_plane.as_ref().map(Arc::downgrade).unwrap_or_default();
        let (host, socket) = (plugin.host.clone(), plugin.socket.clone());
        Box::new(move |runs| plane.upgrade().iter().for_each(|plane| plane.follow_plugin(&host, &socket, runs)))
    }

    fn objects(&self) -> &Client {
        &self.client
    }

    fn hosts(&self) -> &Hosts {
        &self.hosts
    }

    fn views(&self) -> Vec<Arc<NodeView>> {
        let view = |(node, runtime): (&Arc<Machine>, Arc<Machine>)| {
            NodeView::new(node.host(), node.layout(), Box::new(move |uid| runtime.container(uid)))
        };
        self.machines.iter().zip(self.machines.clone()).map(view).collect()
    }

    async fn create<T: Object>(&self, object: T) -> Result<Arc<T>, ApiError> {
        self.client.create(object)
    }

    async fn update<T: Object>(&self, name: &str, change: impl FnOnce(&mut T)) -> Result<(), ApiError> {
        self.client.update(name, change)
    }

    async fn delete<T: Object>(&self, name: &str) {
        self.client.delete::<T>(name).ok();
    }

    async fn create_pod(&self, mut pod: Pod) -> Result<Arc<Pod>, ApiError> {
        let waits =
            |name: &String| self.client.get(name).is_ok_and(|it| PersistentVolumeClaim::waits_for_consumer(&it));
        let awaits_scheduler = pod.claims().any(waits);
        pod.awaits_scheduler = awaits_scheduler;
        pod.meta.finalizers.insert(Pod::GRACE);
        let pod = self.client.create(pod)?;
        if awaits_scheduler {
            self.control_plane().schedule(&pod.meta.name);
        }
        Ok(pod)
    }

    async fn delete_pod(&self, name: &str, force: bool) {
        // The API server gives no grace to a pod that has nothing left to stop.
        let is_idle = |pod: Arc<Pod>| !pod.meta.deleting && (pod.has_ended() || pod.awaits_scheduler);
        let force = force || self.client.get(name).is_ok_and(is_idle);
        self.client.delete::<Pod>(name).ok();
        if force {
            self.client.finalize::<Pod>(name, Pod::GRACE).ok();
        }
    }

    async fn start(&self, component: Component<'_>) {
        match component {
            Component::Kubelet(node) => self.machine(node.name()).start_kubelet(),
            Component::ControlPlane(actor) => self.control_plane().start_process(actor),
        }
    }

    async fn kill(&self, component: Component<'_>) {
        match component {
            Component::Kubelet(node) => self.machine(node.name()).stop_kubelet(),
            Component::ControlPlane(actor) => self.control_plane().stop_process(actor),
        }
    }

    async fn require(&self, sidecar: Actor) {
        self.control_plane().require(sidecar);
    }

    async fn revive_control_plane(&self) {
        self.control_plane().start_all();
    }

    async fn power_off(&self, node: &NodeView) {
        self.machine(node.name()).power_off();
    }

    async fn exit_container(&self, pod: &Pod, code: u8) {
        self.machine(&pod.node).exit_container(&pod.meta.uid, code);
    }

    async fn inject(&self, rule: &Step, count: RuleCount) -> Result<(), StepFailure> {
        match rule.clone() {
            Step::HostFault(fault) => self.hosts.add_counted_fault(fault, count),
            Step::ApiFault(fault) => self.api.add_counted_fault(fault, count),
            Step::CacheFault(fault) => self.api.add_counted_cache_fault(fault, count),
            Step::Pause(pause) => self.pauses.add_counted(pause, count),
            _ => return Err(StepFailure::because(format!("the emulator cannot play `{}`", rule.key()))),
        }
        Ok(())
    }

    async fn clear_faults(&self) {
        self.hosts.clear_faults();
        self.api.clear_faults();
        self.pauses.clear();
    }

    /// The kubelets' loops get their phases from this wait.
    async fn warm_up(&mut self) {
        tokio::time::sleep(self.rng.latency(4480, 3000..=13_000)).await;
    }

    /// Whoever watches a real cluster notices a moment later, and by then the operation in hand has moved on.
    fn observer_lag(&mut self) -> Duration {
        self.rng.latency(50, 20..=100)
    }

    /// Their sum, 34 min, outlasts the longest chain of back-offs. Flags can add to each link of that.
    fn patience(&self) -> impl Iterator<Item = Duration> {
        let extra = Some(self.flags.extra_silence()).filter(|extra| !extra.is_zero());
        let links = extra.into_iter().flat_map(|extra| [extra; 4]);
        (0..=10).map(|doublings| Duration::from_secs(1 << doublings)).chain(links)
    }
}
