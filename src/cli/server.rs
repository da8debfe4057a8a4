//! What `serve` and `proxy` have in common: sockets, rules, the call log and the stop.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use clap::builder::NonEmptyStringValueParser;
use csilab_mockdriver::{Endpoint, Fault, Listener, Role, ServeError, Server, ServerBuilder, StateError};
use tokio::signal::unix::{SignalKind, signal};

use super::{CliError, note};
use crate::FileError;
use crate::yaml::{Place, Source};

#[derive(Debug, clap::Args)]
pub(super) struct ServerOptions {
    /// Where to serve: unix:///PATH or tcp://127.0.0.1:PORT
    #[arg(long, env = "CSI_ENDPOINT", value_name = "ADDRESS", required_unless_present_any = ["controller_endpoint", "node_endpoint"])]
    endpoint: Option<Endpoint>,
    /// Serve the controller's services here instead
    #[arg(long, value_name = "ADDRESS")]
    controller_endpoint: Option<Endpoint>,
    /// Serve the Node service here instead
    #[arg(long, value_name = "ADDRESS")]
    node_endpoint: Option<Endpoint>,
    /// A YAML list of fault rules
    #[arg(long, value_name = "FILE")]
    faults: Option<PathBuf>,
    /// Serve the control API on this socket, which only its owner can open
    #[arg(long, value_name = "unix:///PATH", value_parser = unix_socket)]
    control: Option<PathBuf>,
    /// Append each call and reply to this file as a JSON line; `-` is standard output
    #[arg(long, value_name = "FILE")]
    call_log: Option<PathBuf>,
    /// How many of the latest calls the control API can show
    #[arg(long, value_name = "N", default_value_t = Server::DEFAULT_KEPT_CALLS)]
    keep_calls: usize,
    /// The node's ID
    #[arg(long, alias = "nodeid", value_name = "ID", default_value = Server::DEFAULT_NODE, value_parser = NonEmptyStringValueParser::new())]
    pub node_id: String,
    /// Decides volume IDs, and which calls a rule with a probability strikes
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Let a `crash` rule end the process, instead of serving again at once
    #[arg(long)]
    exit_on_crash: bool,
    /// klog's verbosity, which drivers' manifests pass. It has no effect.
    #[arg(long = "v", hide = true)]
    _verbosity: Option<u32>,
}

impl From<ServeError> for CliError {
    fn from(error: ServeError) -> CliError {
        match error {
            ServeError::State(StateError::Newer { .. } | StateError::Damaged { .. }) => {
                CliError::Usage(error.to_string())
            }
            _ => CliError::Serve(error.to_string()),
        }
    }
}

fn unix_socket(text: &str) -> Result<PathBuf, &'static str> {
    match text.parse() {
        Ok(Endpoint::Unix(path)) => Ok(path),
        _ => Err("write unix:///PATH: only a socket file can be kept from other users"),
    }
}

fn read_rules(path: &Path) -> Result<Vec<Fault>, FileError> {
    Source::read(path)?.parse_and_check(|source, rules: &Vec<Fault>| {
        rules.iter().enumerate().try_for_each(|(index, rule)| {
            let place = |key| Place::default().join(index).join(key);
            rule.check().map_err(|error| source.error_at(&place(error.key()), error.to_string(), None))
        })
    })
}

impl ServerOptions {
    /// Each CSI socket, with what it serves.
    pub fn sockets(&self) -> Vec<(&Endpoint, Role)> {
        let (controller, node) = (self.controller_endpoint.as_ref(), self.node_endpoint.as_ref());
        match (controller.or(self.endpoint.as_ref()), node.or(self.endpoint.as_ref())) {
            // Two requests for any free port are not one socket.
            (Some(both), Some(same)) if both == same && !(is_any_port(both) && controller.or(node).is_some()) => {
                vec![(both, Role::All)]
            }
            (controller, node) => {
                [controller.zip(Some(Role::Controller)), node.zip(Some(Role::Node))].into_iter().flatten().collect()
            }
        }
    }

    /// Makes the server, adds the sockets that `more` gives, and serves until a signal comes.
    pub fn run(
        &self,
        make: impl FnOnce(ServerBuilder) -> Result<Server, CliError>,
        more: impl AsyncFnOnce(&Server) -> Result<Option<Listener>, CliError>,
    ) -> Result<(), CliError> {
        let machine =
            |action: &'static str| move |error: io::Error| CliError::Serve(format!("cannot {action}: {error}"));
        // One thread: a call's work takes microseconds, less than handing it to another would.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(machine("start"))?;
        runtime.block_on(async {
            let mut terminate = signal(SignalKind::terminate()).map_err(machine("catch SIGTERM"))?;
            let mut interrupt = signal(SignalKind::interrupt()).map_err(machine("catch SIGINT"))?;
            let rules = self.faults.as_deref().map(read_rules).transpose()?.unwrap_or_default();
            let server = make(self.builder()?)?;
            rules.into_iter().for_each(|rule| server.faults().add(rule));

            // The control socket comes first, so that it is there for whoever waits for a CSI socket.
            let mut listeners = Vec::new();
            if let Some(socket) = &self.control {
                listeners.push(("the control API", server.listen_for_control(socket).await?));
            }
            for (endpoint, role) in self.sockets() {
                let what = match role {
                    Role::Controller => "the controller",
                    Role::Node => "the node",
                    _ => "CSI",
                };
                listeners.push((what, server.listen(endpoint, role).await?));
            }
            listeners.extend(more(&server).await?.map(|listener| ("registration", listener)));
            listeners
                .iter()
                .for_each(|(what, listener)| note(format_args!("serving {what} on {}", listener.endpoint())));

            let outcome = tokio::select! {
                biased;
                _ = terminate.recv() => Ok(()),
                _ = interrupt.recv() => Ok(()),
                error = server.call_log_error() => Err(machine("write the call log")(error)),
            };
            for stopped in listeners.into_iter().rev().map(|(_, listener)| listener.stop()).collect::<Vec<_>>() {
                stopped.await;
            }
            outcome
        })
    }

    fn builder(&self) -> Result<ServerBuilder, CliError> {
        let mut builder = Server::builder().seed(self.seed).node_id(&self.node_id).keep_calls(self.keep_calls);
        if self.exit_on_crash {
            builder = builder.on_crash(|| {
                note("crashed by a fault rule");
                std::process::exit(1);
            });
        }
        Ok(match &self.call_log {
            None => builder,
            Some(path) if path.as_os_str() == "-" => builder.call_log(io::stdout()),
            Some(path) => {
                let file = File::options().append(true).create(true).open(path);
                builder.call_log(file.map_err(|error| CliError::Output(path.display().to_string(), error))?)
            }
        })
    }
}

fn is_any_port(endpoint: &Endpoint) -> bool {
    matches!(endpoint, Endpoint::Tcp(address) if address.port() == 0)
}
