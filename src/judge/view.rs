//! All that the judge may look at: API objects, and each node's files, mounts and containers. None can be changed here.

use std::sync::Arc;

use csilab_cluster::objects::{Pod, PodContainer};
use csilab_cluster::{ApiError, Client, Object};
use csilab_nodeemu::{Container, Layout};
use csilab_sim::host::{Filesystem, MountInfo, Ownership, PathError, Stat, is_within, parent};
use csilab_sim::{Host, Sim};

use super::Catalog;

pub(crate) struct ClusterView {
    api: Client,
    /// In the scenario's order.
    pub nodes: Vec<Arc<NodeView>>,
    pub catalog: Catalog,
}

impl ClusterView {
    pub fn new(api: &Client, nodes: Vec<Arc<NodeView>>) -> ClusterView {
        ClusterView { api: api.clone(), nodes, catalog: Catalog::default() }
    }

    pub fn sim(&self) -> &Sim {
        self.api.sim()
    }

    pub fn get<T: Object>(&self, name: &str) -> Result<Arc<T>, ApiError> {
        self.api.get(name)
    }

    pub fn list<T: Object>(&self) -> Vec<Arc<T>> {
        self.api.list().unwrap_or_default()
    }

    pub fn node(&self, name: &str) -> Option<&Arc<NodeView>> {
        self.nodes.iter().find(|node| node.name() == name)
    }

    /// The pod's running containers, init containers first.
    pub fn containers(&self, pod: &Pod) -> Vec<Arc<Container>> {
        self.node(&pod.node).map(|node| (node.containers)(&pod.meta.uid)).unwrap_or_default()
    }

    /// Whether all its containers run, apart from its init containers.
    pub fn runs(&self, pod: &Pod) -> bool {
        let running = self.containers(pod);
        let runs = |wanted: &PodContainer| running.iter().any(|container| container.name == wanted.name);
        running.iter().any(|it| pod.containers.is_empty() && it.name == "main")
            || (!pod.containers.is_empty() && pod.containers.iter().all(runs))
    }
}

/// Asks a node's container runtime for the running containers of the pod with this UID.
type Containers = Box<dyn Fn(&str) -> Vec<Arc<Container>> + Send + Sync>;

pub(crate) struct NodeView {
    host: Host,
    pub layout: Layout,
    containers: Containers,
}

impl NodeView {
    pub fn new(host: &Host, layout: &Layout, containers: Containers) -> Arc<NodeView> {
        Arc::new(NodeView { host: host.clone(), layout: layout.clone(), containers })
    }

    /// That of the top mount at `path`.
    pub fn filesystem_at(&self, path: &str) -> Option<Filesystem> {
        self.filesystems().into_iter().rfind(|it| it.point == path)
    }

    /// The nearest mount point above `path`, within the kubelet's root.
    pub fn mount_above<'a>(&self, path: &'a str) -> Option<&'a str> {
        let ancestors = std::iter::successors(Some(parent(path)), |path| Some(parent(path)));
        let mut ancestors = ancestors.take_while(|path| is_within(parent(path), self.layout.root()));
        ancestors.find(|path| self.lstat(path).is_ok_and(|stat| stat.is_mount_point))
    }

    /// The run's FUSE mounts, oldest first.
    pub fn fuse_mounts(&self) -> Vec<Filesystem> {
        let all = self.has_foreign_mounts().then(|| self.filesystems()).into_iter().flatten();
        all.filter(|it| it.is_the_runs && it.is_fuse()).collect()
    }

    pub fn serves_fuse(&self) -> bool {
        self.fuse_mounts().iter().any(|it| !self.is_dead_mount(&it.point))
    }

    delegate::delegate! {
        to self.host {
            pub fn name(&self) -> &str;
            pub fn has_foreign_mounts(&self) -> bool;
            pub fn stat(&self, path: &str) -> Result<Stat, PathError>;
            pub fn lstat(&self, path: &str) -> Result<Stat, PathError>;
            pub fn children(&self, path: &str) -> Result<Vec<String>, PathError>;
            pub fn read(&self, path: &str) -> Result<Vec<u8>, PathError>;
            pub fn read_link(&self, path: &str) -> Result<String, PathError>;
            pub fn mount_table(&self) -> Result<Vec<MountInfo>, PathError>;
            pub fn filesystems(&self) -> Vec<Filesystem>;
            pub fn is_dead_mount(&self, path: &str) -> bool;
            pub fn mount_depth(&self, path: &str) -> Result<usize, PathError>;
            pub fn is_read_only(&self, path: &str) -> Result<bool, PathError>;
            pub fn ownership(&self, path: &str) -> Result<Ownership, PathError>;
            pub fn real_ownership(&self, path: &str) -> Result<Ownership, PathError>;
            pub fn filesystem_size(&self, path: &str) -> Result<u64, PathError>;
            pub fn filesystem_on(&self, device: &str) -> Result<String, PathError>;
        }
    }
}
