//! What a run asks of, and looks for in, a driver that is not the mock.

use csilab_proto::csi::{NodeGetCapabilitiesRequest, NodePublishVolumeRequest, node_client::NodeClient};
use csilab_proto::{Method, RpcError};
use csilab_sim::trace::Record;

use super::World;
use crate::Invariant;

/// A shorter value could turn up in a driver's output by chance.
pub(super) const SHORTEST_SOUGHT_SECRET: usize = 8;

fn tokens_in(request: NodePublishVolumeRequest) -> Vec<String> {
    let json = request.volume_context.get("csi.storage.k8s.io/serviceAccount.tokens");
    let by_audience: serde_json::Map<_, _> = json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    by_audience
        .values()
        .filter_map(|token| token["token"].as_str())
        .filter(|token| token.len() >= SHORTEST_SOUGHT_SECRET)
        .map(String::from)
        .collect()
}

impl World {
    /// Puts the node plugin's capabilities in the trace. The kubelet asks for them only when it mounts.
    pub async fn ask_node_capabilities(&self) -> Result<(), RpcError> {
        let (node, limit) = (&self.nodes[0], std::time::Duration::from_secs(120));
        let ask = async |channel| NodeClient::new(channel).node_get_capabilities(NodeGetCapabilitiesRequest {}).await;
        node.machine.host().sockets().call(node.driver.socket(), limit, ask).await.map(drop)
    }

    /// Looks for secrets in the driver's output and responses, and returns those that it finds.
    pub fn find_leaked_secrets(&self) -> Vec<String> {
        if self.mock.is_some() {
            return Vec::new();
        }
        let mut secrets = self.secrets.clone();
        let outputs = self.processes.iter().flat_map(|processes| processes.output());
        let mut texts: Vec<(String, String)> =
            outputs.map(|(who, text)| (format!("the output of {who}"), text)).collect();
        for entry in self.sim.trace().entries(0) {
            if let Record::Call(call) = &entry.record
                && call.method == Method::NodePublishVolume
            {
                secrets.extend(tokens_in(call.request.decode().unwrap_or_default()));
            }
            // These two go into API objects that are no secrets.
            if let Record::Work(work) = &entry.record
                && matches!(work.call.method, Method::CreateVolume | Method::ControllerPublishVolume)
                && let Some(response) = &work.response
            {
                texts.push((format!("the response to {}", work.call.method), response.json().to_string()));
            }
        }
        let mut leaked = Vec::new();
        for secret in &secrets {
            let found =
                texts.iter().find_map(|(place, text)| Some((place, text.lines().find(|line| line.contains(secret))?)));
            if let Some((place, line)) = found {
                let line: String = self.sim.trace().mask(line).chars().take(300).collect();
                self.blame_driver(Invariant::NoSecretLeak, format!("{place} shows a secret's value: {line}"));
                leaked.push(secret.clone());
            }
        }
        leaked
    }

    pub(super) fn find_leaked_helpers(&self) {
        let leaked = self.processes.as_ref().map(|processes| processes.leaked_helpers()).unwrap_or_default();
        if !leaked.is_empty() {
            let commands = self.sim.trace().mask(&leaked.join("`, `"));
            self.blame_driver(
                Invariant::NoLeakedProcesses,
                format!("after every volume was deleted, the driver still runs `{commands}`"),
            );
        }
    }

    fn blame_driver(&self, invariant: Invariant, message: String) {
        if let Some(judge) = &self.judge {
            judge.blame_driver(invariant, message);
        }
    }
}
