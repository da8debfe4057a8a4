//! Calls that a step makes itself, through the fault layer but behind Kubernetes' back.

use std::time::Duration;

use csilab_proto::{Code, Method, Rpc, RpcError};
use csilab_sim::Channel;
use csilab_sim::trace::Record;
use tonic::{Response, Status};

use super::deployment::Server;
use super::{Backend, Session};

/// The kubelet's, which is the longest that a driver gets.
const TIMEOUT: Duration = Duration::from_secs(120);

impl<B: Backend> Session<B> {
    /// `volume` is the ID that the request names.
    pub(super) async fn call_directly<T, F: Future<Output = Result<Response<T>, Status>>>(
        &self,
        server: &Server,
        (method, volume): (Method, Option<&str>),
        call: impl FnOnce(Channel) -> F,
    ) -> Result<T, RpcError> {
        let announce = |call| self.judge.as_ref().map(|judge| judge.with(|it| it.conformance.awaited = call));
        announce(Some((method, volume.map(String::from))));
        let answer = server.host.sockets().call(&server.socket, TIMEOUT, call).await;
        announce(None);
        answer
    }

    /// The latest request of its type that `is_wanted` and was answered OK, with its node.
    pub(super) fn last_request<R: Rpc>(&self, is_wanted: impl Fn(&R) -> bool) -> Option<(String, R)> {
        self.sim.trace().entries(0).iter().rev().find_map(|entry| match &entry.record {
            Record::Reply(reply) if reply.call.method == R::METHOD && reply.code == Code::OK => {
                Some((reply.call.node.clone(), reply.call.request.decode().ok().filter(&is_wanted)?))
            }
            _ => None,
        })
    }
}
