//! What a scenario is played on: the emulator, or anything else that is a Kubernetes cluster.
//!
//! A back end is acted on as a cluster's owner would: through its API, and by starting and killing its programs. It is
//! seen through its objects, files and mounts, and what it puts in the trace. Anything may take real time.

use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::Pod;
use csilab_cluster::{ApiError, Client, Object, Registrar};
use csilab_proto::RpcError;
use csilab_sim::host::{HostKind, Hosts};
use csilab_sim::trace::Actor;
use csilab_sim::{RuleCount, Sim};

use super::deployment::Server;
use super::{Player, StartError};
use crate::judge::{NodeView, StepFailure};
use crate::scenario::{ScenarioFile, Step};

/// A program of Kubernetes.
#[derive(Clone, Copy)]
pub(super) enum Component<'a> {
    Kubelet(&'a NodeView),
    ControllerManager,
    /// Of the driver with this number.
    Sidecar(usize, Actor),
}

pub(super) trait Explain {
    /// Why a pod waits, a line for each cause. It is for people to read: no verdict rests on it.
    fn explain(&self, pod: &Pod) -> Vec<String>;
}

pub(super) trait Backend: Explain + Sized {
    /// Whether the clock may jump ahead when everything waits.
    const HAS_VIRTUAL_TIME: bool;
    /// How long after a failure its event may come.
    const EVENT_LAG: Duration = Duration::ZERO;

    /// Why it cannot play a scenario, if it cannot. This is asked before anything starts.
    fn refusal(player: &Player, file: &ScenarioFile) -> Option<String>;
    /// Makes the API server, and the nodes with their kubelets stopped.
    async fn boot(sim: &Sim, player: &Player, host: HostKind, file: &ScenarioFile) -> Result<Self, StartError>;
    /// Waits until the cluster itself fails, after which no verdict would mean anything.
    fn breakdown(&self) -> impl Future<Output = StartError> + use<Self> {
        std::future::pending()
    }
    /// Starts a driver's sidecars and, with the first driver's, the controllers. Returns the name that it gave itself.
    async fn start_control_plane(&mut self, controller: &Server) -> Result<String, RpcError>;
    /// What to call when a node's plugin starts or stops, since sidecars may share its pod.
    fn on_plugin_change(&self, plugin: &Server) -> Box<dyn Fn(bool) + Send + Sync>;
    /// What stands for the first driver's registrar on a node, if that is the real program.
    fn real_registrar(&self, _node: &str, _ours: &Registrar) -> Option<Registrar> {
        None
    }

    /// The API's objects, to read and to watch. A remote cluster mirrors them here.
    fn objects(&self) -> &Client;
    /// The nodes' files, mounts and sockets, for the driver and for `tamper`.
    fn hosts(&self) -> &Hosts;
    /// The same nodes as the judge and the conditions see them.
    fn views(&self) -> Vec<Arc<NodeView>>;

    async fn create<T: Object>(&self, object: T) -> Result<Arc<T>, ApiError>;
    async fn update<T: Object>(&self, name: &str, change: impl FnOnce(&mut T)) -> Result<(), ApiError>;
    /// Deleting what has gone already is no failure.
    async fn delete<T: Object>(&self, name: &str);
    /// One that [is scheduled](Pod::is_scheduled) has no node yet.
    async fn create_pod(&self, pod: Pod) -> Result<Arc<Pod>, ApiError>;
    async fn delete_pod(&self, name: &str, force: bool);

    /// Starts a component, unless it runs.
    async fn start(&self, component: Component<'_>);
    async fn kill(&self, component: Component<'_>);
    /// Says that a sidecar has work, for a back end that starts some only on demand.
    async fn require(&self, driver: usize, sidecar: Actor);
    /// Likewise for the scheduler, and the controllers of workloads and generic ephemeral volumes.
    fn require_workloads(&self) {}
    /// Starts whatever a step has killed of the control plane.
    async fn revive_control_plane(&self);
    /// Kills the node's kubelet and containers, and takes its mounts away.
    async fn power_off(&self, node: &NodeView);
    /// Tells the node's kubelet that the power is about to go, and waits until it lets it.
    async fn prepare_for_shutdown(&self, node: &NodeView);
    async fn exit_container(&self, pod: &Pod, container: &str, code: u8);

    /// Arms the rule of a step whose fault strikes Kubernetes rather than the driver.
    async fn inject(&self, rule: &Step, count: RuleCount) -> Result<(), StepFailure>;
    async fn clear_faults(&self);

    /// Lets the cluster run until it is ready for step 1.
    async fn warm_up(&mut self);
    /// How late a wait notices that its condition holds.
    fn observer_lag(&mut self) -> Duration;
    /// The waits between settling's looks at the cluster. When they run out, nothing more will happen.
    fn patience(&self) -> impl Iterator<Item = Duration>;
    /// Whether they have ever run out while things still happened.
    fn was_cut_short(&self) -> bool {
        false
    }
}
