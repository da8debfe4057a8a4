//! The steps that act on a whole node.

use std::time::Duration;

use csilab_cluster::objects::{Node, Pod};
use csilab_sim::time;

use super::backend::{Backend, Component};
use super::deployment::NodePlugin;
use super::session::Session;
use crate::judge::NodeView;
use crate::scenario::PowerCut;

/// On a real node the drivers' pods start only once the kubelet has, so it is the first to find their old sockets.
const DRIVERS_START_AFTER: Duration = Duration::from_secs(15);

impl<B: Backend> Session<B> {
    fn plugins_on(&self, node: &NodeView) -> impl Iterator<Item = &NodePlugin> {
        self.plugins().filter(move |plugin| plugin.node.name() == node.name())
    }

    pub async fn kill(&self, component: Component<'_>) {
        self.backend.kill(component).await;
        if let Component::Kubelet(node) = component {
            self.plugins_on(node).for_each(|plugin| plugin.registrar.forget());
        }
    }

    pub async fn restart(&self, component: Component<'_>) {
        self.kill(component).await;
        self.backend.start(component).await;
    }

    pub async fn power_off(&self, cut: &PowerCut) {
        let node = self.lookout().node(cut.node.as_deref());
        self.plugins_on(node).for_each(NodePlugin::stop);
        self.first().driver.power_off(node.name());
        self.backend.power_off(node).await;
        self.first().on(Some(node.name())).server.host.lose_loop_devices();
        for plugin in self.plugins_on(node) {
            if cut.keep_sockets == Some(true) {
                plugin.registration.kill();
                plugin.registrar.forget();
            } else {
                plugin.unregister();
            }
        }
    }

    pub async fn reboot(&self, cut: &PowerCut) {
        let node = self.lookout().node(cut.node.as_deref());
        self.power_off(cut).await;
        if cut.keep_sockets == Some(true) {
            self.backend.start(Component::Kubelet(node)).await;
            time::sleep(DRIVERS_START_AFTER).await;
        }
        self.start_all(node).await;
    }

    pub async fn shut_down(&self, node: &NodeView) {
        self.backend.prepare_for_shutdown(node).await;
        self.power_off(&PowerCut { node: Some(node.name().into()), keep_sockets: None }).await;
    }

    /// Starts whatever is stopped on a node, and registers each driver that is not registered.
    pub async fn start_all(&self, node: &NodeView) {
        self.backend.start(Component::Kubelet(node)).await;
        self.plugins_on(node).for_each(NodePlugin::revive);
    }

    /// A Node that has been deleted stays as it is.
    pub async fn change_node(&self, node: &NodeView, change: impl FnOnce(&mut Node)) {
        self.backend.update(node.name(), change).await.ok();
    }

    /// As `kubectl drain --force` begins. Nothing here has a disruption budget.
    pub async fn drain(&self, node: &NodeView) {
        self.change_node(node, |node| node.unschedulable = true).await;
        for pod in self.view.list::<Pod>().iter().filter(|pod| pod.node == node.name() && !pod.awaits_scheduler) {
            self.backend.delete_pod(&pod.meta.name, false).await;
        }
    }
}
