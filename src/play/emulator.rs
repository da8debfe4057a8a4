//! The emulated back end: a model of the API server, the control plane and the kubelets, on virtual time.

use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::Pod;
use csilab_cluster::{ApiError, ApiServer, Client, ControlPlane, Object};
use csilab_nodeemu::{Machine, Pauses};
use csilab_proto::RpcError;
use csilab_sim::host::{HostKind, Hosts};
use csilab_sim::trace::Actor;
use csilab_sim::{Rng, RuleCount, Sim, Tasks, time};

use super::backend::{Backend, Component, Explain};
use super::deployment::Server;
use super::{DriverChoice, Player, StartError};
use crate::judge::{NodeView, StepFailure};
use crate::scenario::{ScenarioFile, SidecarFlags, Step};

pub(super) struct Emulator {
    api: ApiServer,
    client: Client,
    hosts: Hosts,
    machines: Vec<Arc<Machine>>,
    pauses: Pauses,
    /// By driver number. Only the first has the controller manager.
    control_planes: Vec<Arc<ControlPlane>>,
    /// By driver number: whether it has an attacher, and its sidecars' flags.
    sidecars: Vec<(bool, SidecarFlags)>,
    shutdown_grace_period: Duration,
    rng: Rng,
}

impl Emulator {
    fn machine(&self, node: &str) -> &Machine {
        self.machines.iter().find(|machine| machine.host().name() == node).expect("nodes and pods come from its views")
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
        if matches!(player.driver, DriverChoice::Mock) {
            hosts.assume_undisturbed();
        }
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
        let sidecars = |driver| (file.sidecars_of(driver).contains(&Actor::Attacher), file.flags_of(driver));
        Ok(Emulator {
            sidecars: (0..=file.drivers.len()).map(sidecars).collect(),
            shutdown_grace_period: file.shutdown_grace_period(),
            api,
            client,
            hosts,
            machines,
            pauses,
            control_planes: Vec::new(),
            rng: sim.rng("scenario"),
        })
    }

    async fn start_control_plane(&mut self, controller: &Server) -> Result<String, RpcError> {
        let (has_attacher, flags) = &self.sidecars[controller.driver];
        let idle = ControlPlane::idle(&self.api, &controller.host, &controller.socket, |it| flags.settings(it)).await?;
        let started = Arc::new(if controller.driver == 0 { idle } else { idle.of_a_further_driver() });
        let manager = (controller.driver == 0).then_some(Actor::Controller);
        let first = [manager, has_attacher.then_some(Actor::Attacher), Some(Actor::Provisioner)];
        first.into_iter().flatten().for_each(|actor| started.require(actor));
        let sidecars = Arc::downgrade(&started);
        controller.after_a_crash(move || sidecars.upgrade().iter().for_each(|sidecars| sidecars.lose_driver()));
        self.control_planes.push(started.clone());
        Ok(started.driver_name().into())
    }

    fn on_plugin_change(&self, plugin: &Server) -> Box<dyn Fn(bool) + Send + Sync> {
        let plane = Arc::downgrade(&self.control_planes[plugin.driver]);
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
            NodeView::new(node.host(), node.layout(), Box::new(move |uid| runtime.containers(uid)))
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
        pod.awaits_scheduler |= pod.needs_claims_provisioned(&self.client);
        pod.meta.finalizers.insert(Pod::GRACE);
        let pod = self.client.create(pod)?;
        if pod.awaits_scheduler && !pod.is_scheduled {
            self.control_planes[0].schedule(&pod.meta.name);
        }
        Ok(pod)
    }

    async fn delete_pod(&self, name: &str, force: bool) {
        self.client.delete_pod(name, force).ok();
    }

    async fn start(&self, component: Component<'_>) {
        match component {
            Component::Kubelet(node) => self.machine(node.name()).start_kubelet(),
            Component::ControllerManager => self.control_planes[0].start_process(Actor::Controller),
            Component::Sidecar(driver, actor) => self.control_planes[driver].start_process(actor),
        }
    }

    async fn kill(&self, component: Component<'_>) {
        match component {
            Component::Kubelet(node) => self.machine(node.name()).stop_kubelet(),
            Component::ControllerManager => self.control_planes[0].stop_process(Actor::Controller),
            Component::Sidecar(driver, actor) => self.control_planes[driver].stop_process(actor),
        }
    }

    async fn require(&self, driver: usize, sidecar: Actor) {
        self.control_planes[driver].require(sidecar);
    }

    fn require_workloads(&self) {
        self.control_planes[0].require_workloads();
    }

    async fn revive_control_plane(&self) {
        self.control_planes.iter().for_each(|plane| plane.start_all());
    }

    async fn power_off(&self, node: &NodeView) {
        self.machine(node.name()).power_off();
    }

    async fn prepare_for_shutdown(&self, node: &NodeView) {
        self.machine(node.name()).prepare_for_shutdown(self.shutdown_grace_period).await;
    }

    async fn exit_container(&self, pod: &Pod, container: &str, code: u8) {
        self.machine(&pod.node).exit_named_container(&pod.meta.uid, container, code);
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
        time::sleep(self.rng.latency(4480, 3000..=13_000)).await;
    }

    /// Whoever watches a real cluster notices a moment later, and by then the operation in hand has moved on.
    fn observer_lag(&mut self) -> Duration {
        self.rng.latency(50, 20..=100)
    }

    /// Their sum, 34 min, outlasts the longest chain of back-offs. Flags can add to each link of that.
    fn patience(&self) -> impl Iterator<Item = Duration> {
        let extra = self.sidecars.iter().map(|(_, flags)| flags.extra_silence()).max().filter(|extra| !extra.is_zero());
        let links = extra.into_iter().flat_map(|extra| [extra; 4]);
        (0..=10).map(|doublings| Duration::from_secs(1 << doublings)).chain(links)
    }
}
