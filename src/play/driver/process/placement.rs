//! Where a real driver's processes live.

use csilab_sim::host::BASE;

use crate::scenario::{DriverFile, PLACEHOLDERS};

/// The directories and names of one of the driver's processes.
#[derive(Clone)]
pub(super) struct Placement {
    pub node: String,
    /// Holds its socket, its output and its state.
    pub home: String,
    pub kubelet_root: String,
}

impl Placement {
    /// `role` is the node's name, or something that cannot be one.
    pub fn new(file: &DriverFile, node: &str, role: &str) -> Placement {
        let kubelet_root = file.kubelet_root.clone().unwrap_or_else(|| format!("{BASE}/{node}/kubelet"));
        Placement { node: node.into(), home: format!("{BASE}/_driver/{role}"), kubelet_root }
    }

    pub fn socket(&self) -> String {
        format!("{}/csi.sock", self.home)
    }

    /// The controller has the first node's.
    pub fn state(&self) -> String {
        format!("{BASE}/_state/{}", self.node)
    }

    pub fn shared(&self) -> String {
        format!("{BASE}/_shared")
    }

    pub fn expand(&self, text: &str) -> String {
        let (endpoint, node, root) =
            (format!("unix://{}", self.socket()), self.node.clone(), self.kubelet_root.clone());
        let values = [endpoint, self.socket(), node, self.state(), self.shared(), root];
        let pairs = PLACEHOLDERS.iter().zip(values);
        pairs.fold(text.into(), |text, (name, value)| text.replace(&format!("{{{name}}}"), &value))
    }
}
