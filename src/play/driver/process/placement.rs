//! Where a real driver's processes live.

use csilab_sim::host::BASE;

use crate::scenario::{DriverFile, DriverPod, PLACEHOLDERS};

/// The role of the process that serves only Controller. No node can have this name.
pub(super) const CONTROLLER: &str = "_controller";

/// The directories and names of one of the driver's processes.
#[derive(Clone)]
pub(super) struct Placement {
    pub node: String,
    pub role: String,
    /// Holds its socket and its helpers' shims.
    pub home: String,
    /// The file that it prints to.
    pub log: String,
    pub kubelet_root: String,
    pub pod: Option<DriverPod>,
    /// Whether it belongs to no node.
    pub is_shared: bool,
    /// Holds what it needs to reach the API server, if there is one.
    credentials: Option<String>,
}

impl Placement {
    /// `role` is the node's name, or something that cannot be one.
    pub fn new(file: &DriverFile, node: &str, role: &str) -> Placement {
        let kubelet_root = file.kubelet_root.clone().unwrap_or_else(|| kubelet_directory(node));
        let home = format!("{BASE}/_driver/{role}");
        let pod = match role {
            CONTROLLER => file.controller_pod.clone().or(file.pod.as_ref().map(|_| DriverPod::default())),
            _ => file.pod.clone(),
        };
        let (log, credentials) = (format!("{home}/output"), file.has_api_server().then(|| home.clone()));
        Placement { node: node.into(), role: role.into(), home, log, kubelet_root, pod, is_shared: false, credentials }
    }

    /// That of a node's `setUp` and `tearDown`. They have no pod, and may do anything in the API server.
    pub fn of_script(file: &DriverFile, node: &str) -> Placement {
        let credentials = file.has_api_server().then(|| format!("{BASE}/_credentials/{node}"));
        Placement { pod: None, credentials, ..Placement::new(file, node, node) }
    }

    pub fn of_companion(file: &DriverFile, node: &str, name: &str, is_shared: bool) -> Placement {
        let script = Placement::of_script(file, node);
        let credentials =
            script.credentials.clone().map(|own| if is_shared { format!("{BASE}/_credentials") } else { own });
        Placement { log: format!("{}/output-of-{name}", script.home), is_shared, credentials, ..script }
    }

    /// Where csilab dials. With a pod that names its own socket, it is a link to that.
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

    /// The kubelet's root, by the path that it has on every node.
    pub fn kubelet_directory(&self) -> String {
        kubelet_directory(&self.node)
    }

    pub fn kubeconfig(&self) -> String {
        format!("{}/kubeconfig", self.credentials.as_ref().unwrap_or(&self.home))
    }

    /// What stands for `/run/secrets`.
    pub fn secrets(&self) -> String {
        format!("{}/secrets", self.credentials.as_ref().unwrap_or(&self.home))
    }

    pub fn expand(&self, text: &str) -> String {
        let socket = self.pod.as_ref().and_then(|pod| pod.socket.clone()).unwrap_or_else(|| self.socket());
        let (endpoint, node, root) = (format!("unix://{socket}"), self.node.clone(), self.kubelet_root.clone());
        let values = PLACEHOLDERS.into_iter().zip([endpoint, socket, node, self.state(), self.shared(), root]);
        let values = values.chain(self.credentials.as_ref().map(|_| ("kubeconfig", self.kubeconfig())));
        let text = values.fold(text.to_owned(), |text, (name, value)| text.replace(&format!("{{{name}}}"), &value));
        let secrets = self.pod.iter().flat_map(|pod| &pod.secret_values);
        secrets.fold(text, |text, (name, value)| text.replace(&format!("$({name})"), value))
    }
}

fn kubelet_directory(node: &str) -> String {
    format!("{BASE}/{node}/kubelet")
}
