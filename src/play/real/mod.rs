//! The real back end: Kubernetes' own programs, in real time.

mod limits;
mod quiet;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::Pod;
use csilab_cluster::{ApiError, Client, Object, Registrar};
use csilab_proto::RpcError;
use csilab_realcluster::{Cluster, Installation, Plan};
use csilab_sim::host::{HostKind, Hosts};
use csilab_sim::trace::{Actor, Record};
use csilab_sim::{Release, RuleCount, Secrets, Sim};
pub(crate) use limits::without_pauses;

use self::quiet::Quiet;
use super::backend::{Backend, Component, Explain};
use super::deployment::Server;
use super::session::Script;
use super::{Player, StartError};
use crate::judge::{Judgement, NodeView, StepFailure};
use crate::scenario::{ScenarioFile, SidecarFlags, Step};

/// The Kubernetes that the user has chosen.
#[derive(Clone)]
pub(crate) struct RealCluster {
    pub installation: Arc<Installation>,
    /// The arguments of `csilab` that select it.
    pub arguments: Vec<String>,
    /// Where the logs of every run go. Without it, only a failed run's are kept, in a temporary directory.
    pub logs: Option<PathBuf>,
}

impl RealCluster {
    pub fn nearest_release(&self) -> Release {
        Release::nearest(self.installation.kubelet.minor)
    }

    /// Plays on this sandboxed thread, and keeps the logs before the sandbox takes them along.
    pub(super) fn play(
        &self,
        player: &Player,
        judgement: Judgement,
        script: Script<'_>,
    ) -> Result<Judgement, StartError> {
        let scenario = judgement.scenario.clone();
        let played = player.with_session::<Real, _>(&scenario.file, HostKind::Kernel, async |session| {
            session.play(judgement, script).await
        });
        if self.logs.is_none() && played.as_ref().is_ok_and(Judgement::passed) {
            return played;
        }
        let mut secrets = Secrets::default();
        player.secret_data(&scenario.file).for_each(|(key, value)| secrets.add(key, value));
        match (played, self.keep_logs(scenario.name(), &secrets)) {
            (Ok(judgement), logs) => Ok(Judgement { logs: Some(logs.map_err(|error| error.to_string())), ..judgement }),
            (Err(error), Ok(logs)) => {
                Err(StartError::Cluster(format!("{}\n  logs: {}", error.to_string().trim_end(), logs.display())))
            }
            (Err(error), Err(_)) => Err(error),
        }
    }

    fn keep_logs(&self, name: &str, secrets: &Secrets) -> std::io::Result<PathBuf> {
        let (temporary, name) = (std::env::temp_dir(), name.chars().take(64).collect::<String>());
        let parent: &Path = self.logs.as_ref().unwrap_or(&temporary);
        let prefix = if self.logs.is_some() { format!("{name}-") } else { format!("csilab-{name}-") };
        let directory = tempfile::Builder::new().prefix(&prefix).tempdir_in(parent)?.keep();
        for (file, text) in csilab_realcluster::logs() {
            let lines = text.split_inclusive('\n').map(|line| secrets.mask_report(line, &[]));
            std::fs::write(directory.join(file), lines.collect::<String>())?;
        }
        Ok(directory)
    }
}

pub(super) struct Real {
    cluster: Cluster,
    /// Each driver's.
    flags: Vec<SidecarFlags>,
    kubelet_minor: u32,
    was_cut_short: Cell<bool>,
}

impl Real {
    fn sim(&self) -> &Sim {
        self.objects().sim()
    }
}

impl Explain for Real {
    fn explain(&self, pod: &Pod) -> Vec<String> {
        let last_failure = self.sim().trace().entries(0).iter().rev().find_map(|entry| match &entry.record {
            Record::Operation(failed) if failed.uid.as_ref() == Some(&pod.meta.uid) => {
                Some(format!("the last failure is {}: {}", failed.phase, failed.error))
            }
            Record::Event(event) if event.pod == pod.meta.name && event.reason.starts_with("Failed") => {
                Some(format!("the last warning is {}: {}", event.reason, event.message))
            }
            _ => None,
        });
        let is_stopped = !pod.node.is_empty() && !self.cluster.has_kubelet(&pod.node);
        let stopped = is_stopped.then(|| format!("the kubelet of {} is stopped", pod.node));
        Vec::from_iter(stopped.or(last_failure))
    }
}

impl Backend for Real {
    const HAS_VIRTUAL_TIME: bool = false;
    const EVENT_LAG: Duration = Duration::from_secs(5);

    fn refusal(player: &Player, file: &ScenarioFile) -> Option<String> {
        limits::refusal(player, &player.cluster.as_ref()?.installation, file)
    }

    async fn boot(sim: &Sim, player: &Player, _: HostKind, file: &ScenarioFile) -> Result<Real, StartError> {
        let chosen = player.cluster.as_ref().expect("the player has chosen this back end");
        let drivers = 0..=file.drivers.len();
        let plan = Plan {
            nodes: &file.nodes(),
            kubelet_root: player.kubelet_root(),
            socket_name: super::deployment::socket_name(
                player.driver.process().is_some_and(|it| it.file.pod.is_some()),
            ),
            sidecars: drivers.clone().map(|driver| file.sidecars_of(driver).into_iter().collect()).collect(),
            extras: limits::extras(file),
            registrar_flags: file.sidecar_flags.for_real(None),
            needs: limits::needs(file),
            has_devices: limits::has_devices(file),
        };
        let cluster = Cluster::boot(sim, &chosen.installation, plan).await.map_err(StartError::set_up)?;
        Ok(Real {
            cluster,
            flags: drivers.map(|driver| file.flags_of(driver)).collect(),
            kubelet_minor: chosen.installation.kubelet.minor,
            was_cut_short: Cell::default(),
        })
    }

    fn breakdown(&self) -> impl Future<Output = StartError> + use<> {
        let failed = self.cluster.failed();
        async { StartError::Cluster(format!("the cluster broke down: {}", failed.await)) }
    }

    async fn start_control_plane(&mut self, controller: &Server) -> Result<String, RpcError> {
        let (Server { driver, host, socket, .. }, given) = (controller, &self.flags[controller.driver]);
        let (flags, settings) = (|it| given.for_real(Some(it)), |it| given.settings(it));
        let name = self.cluster.start_sidecars(host, socket, flags, settings).await?;
        controller.after_a_crash(self.cluster.on_controller_crash(*driver, host, socket));
        Ok(name)
    }

    fn on_plugin_change(&self, plugin: &Server) -> Box<dyn Fn(bool) + Send + Sync> {
        Box::new(self.cluster.on_plugin_change(plugin.driver, &plugin.host, &plugin.socket))
    }

    fn real_registrar(&self, node: &str, ours: &Registrar) -> Option<Registrar> {
        self.cluster.adopt_registrar(node, ours.clone())
    }

    fn objects(&self) -> &Client {
        self.cluster.objects()
    }

    fn hosts(&self) -> &Hosts {
        self.cluster.hosts()
    }

    fn views(&self) -> Vec<Arc<NodeView>> {
        let nodes = self.hosts().nodes().map(|host| (self.cluster.view(host.name()), host));
        nodes.map(|((layout, containers), host)| NodeView::new(&host, &layout, Box::new(containers))).collect()
    }

    async fn create<T: Object>(&self, object: T) -> Result<Arc<T>, ApiError> {
        let name = object.meta().name.clone();
        self.cluster.write(None, object).await?;
        self.objects().get(&name)
    }

    async fn update<T: Object>(&self, name: &str, change: impl FnOnce(&mut T)) -> Result<(), ApiError> {
        let old = self.objects().get::<T>(name)?;
        let mut new = T::clone(&old);
        change(&mut new);
        self.cluster.write(Some(&*old), new).await
    }

    async fn delete<T: Object>(&self, name: &str) {
        self.update(name, |object: &mut T| object.meta_mut().deleting = true).await.ok();
    }

    async fn create_pod(&self, mut pod: Pod) -> Result<Arc<Pod>, ApiError> {
        pod.awaits_scheduler |= pod.needs_claims_provisioned(self.objects());
        let needs_the_stand_in = pod.awaits_scheduler && !pod.is_scheduled;
        let pod = self.create(pod).await?;
        if needs_the_stand_in {
            self.cluster.stand_in_for_the_scheduler(&pod.meta.name);
        }
        Ok(pod)
    }

    async fn delete_pod(&self, name: &str, force: bool) {
        let delete = |pod: &mut Pod| {
            pod.meta.deleting = true;
            pod.meta.finalizers.retain(|_| !force);
        };
        self.update(name, delete).await.ok();
    }

    async fn start(&self, component: Component<'_>) {
        match component {
            Component::Kubelet(node) => self.cluster.start_kubelet(node.name()).await,
            Component::ControllerManager => self.cluster.start(0, Actor::Controller),
            Component::Sidecar(driver, actor) => self.cluster.start(driver, actor),
        }
    }

    async fn kill(&self, component: Component<'_>) {
        match component {
            Component::Kubelet(node) => self.cluster.kill_kubelet(node.name()),
            Component::ControllerManager => self.cluster.kill(0, Actor::Controller),
            Component::Sidecar(driver, actor) => self.cluster.kill(driver, actor),
        }
    }

    /// Each that a step can need has run from the start.
    async fn require(&self, _: usize, _: Actor) {}

    async fn revive_control_plane(&self) {
        self.cluster.start_all();
    }

    async fn power_off(&self, node: &NodeView) {
        self.cluster.power_off(node.name());
    }

    async fn prepare_for_shutdown(&self, node: &NodeView) {
        self.cluster.prepare_for_shutdown(node.name()).await;
    }

    async fn exit_container(&self, pod: &Pod, container: &str, code: u8) {
        self.cluster.exit_container(pod, container, code).await;
    }

    async fn inject(&self, rule: &Step, count: RuleCount) -> Result<(), StepFailure> {
        match rule.clone() {
            Step::HostFault(fault) => self.hosts().add_counted_fault(fault, count),
            Step::ApiFault(fault) => self.cluster.rules().add_counted_fault(fault, count),
            Step::CacheFault(fault) => self.cluster.rules().add_counted_cache_fault(fault, count),
            _ => return Err(StepFailure::because(format!("a real cluster cannot play `{}`", rule.key()))),
        }
        Ok(())
    }

    async fn clear_faults(&self) {
        self.hosts().clear_faults();
        self.cluster.rules().clear_faults();
    }

    /// The kubelets' loops are then about where the emulator has them at seed 0.
    async fn warm_up(&mut self) {
        self.cluster.nodes_registered().await;
        let in_phase = tokio::time::sleep(Duration::from_millis(3900));
        self.cluster.warm_up().await;
        // A program that has only just begun to watch still has its caches to fill.
        tokio::time::sleep(Duration::from_secs(1)).await;
        in_phase.await;
    }

    /// What the emulator allows at seed 0.
    fn observer_lag(&mut self) -> Duration {
        Duration::from_millis(50)
    }

    fn patience(&self) -> impl Iterator<Item = Duration> {
        let (trace, mut quiet) =
            (self.sim().trace(), Quiet::new(self.sim().trace().now(), self.kubelet_minor, &self.flags));
        std::iter::from_fn(move || {
            let is_busy = quiet.is_busy(trace);
            let is_cut_short = is_busy && quiet.has_run_out(trace.now());
            self.was_cut_short.update(|before| before || is_cut_short);
            (is_busy && !is_cut_short).then_some(Duration::from_millis(250))
        })
    }

    fn was_cut_short(&self) -> bool {
        self.was_cut_short.get()
    }
}
