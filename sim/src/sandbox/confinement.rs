//! What sets a driver's process apart from its node. It is no part of the stable API.

use std::sync::Arc;

use super::Network;

/// Every node and every container has the machine's own.
pub const KERNEL_DIRECTORIES: [&str; 3] = ["/dev", "/proc", "/sys"];

/// With nothing set, a process shares its node's files and the machine's network.
#[derive(Clone, Debug, Default)]
pub struct Confinement {
    /// The network that it gets in place of the machine's.
    pub network: Option<Arc<Network>>,
    /// The files that it gets in place of the node's.
    pub container: Option<Container>,
    /// Without a container these stay on the node, so they must be given only once.
    pub covers: Vec<Cover>,
}

/// A mount namespace whose image is the machine's own files. What is written to them goes to a layer above.
#[derive(Clone, Debug, Default)]
pub struct Container {
    /// A new directory of the run, for that layer.
    pub layer: String,
    /// What `hostname` says inside.
    pub hostname: String,
    /// Whether only its volumes can be written to.
    pub is_read_only: bool,
    /// All that it sees of the node.
    pub volumes: Vec<Volume>,
}

/// A file or a directory of the node, with the mounts below it.
#[derive(Clone, Debug)]
pub struct Volume {
    /// Its path on the node.
    pub source: String,
    /// Its path in the container.
    pub target: String,
    /// Whether it refuses writes. The mounts below it need not.
    pub is_read_only: bool,
    /// Whether it is the machine's own, so that they refuse writes too.
    pub is_protected: bool,
    /// Whether the node's later mounts show in the container.
    pub receives: bool,
    /// Whether the container's show on the node too.
    pub sends: bool,
}

/// Something that is mounted in place of a file, a link or a directory.
#[derive(Clone, Debug)]
pub struct Cover {
    /// What is hidden. If it is missing, it must be directly in `/run`, and is made as a directory.
    pub path: String,
    /// What is seen instead.
    pub by: String,
    /// A directory above `path`, and a new one in `/run` that shows it as it was.
    pub keeping: Option<(String, String)>,
}

impl Container {
    /// The paths of the files that were written outside its volumes, and are not empty.
    pub fn written(&self, files_below: impl Fn(&str) -> Vec<String>) -> Vec<String> {
        [ROOT, UPPER].into_iter().flat_map(|part| files_below(&format!("{}/{part}", self.layer))).collect()
    }
}

/// The parts of a layer: the root directory, and the upper directories of the overlays in it.
pub(super) const ROOT: &str = "root";
pub(super) const UPPER: &str = "upper";
