//! `csilab proxy`: fault rules, a call log and the control API in front of any driver.

use std::path::PathBuf;

use csilab_mockdriver::Endpoint;

use super::CliError;
use super::server::ServerOptions;

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// The driver's own endpoint
    #[arg(long, value_name = "ADDRESS")]
    to: Endpoint,
    #[command(flatten)]
    server: ServerOptions,
}

impl Arguments {
    pub(super) fn run(self) -> Result<(), CliError> {
        if self.server.sockets().iter().any(|(endpoint, _)| resolved(endpoint) == resolved(&self.to)) {
            return Err(CliError::Usage(format!("--to {} is the proxy's own endpoint", self.to)));
        }
        self.server.run(|builder| Ok(builder.proxy(self.to.clone())), async |_| Ok(None))
    }
}

/// The same for every spelling of a socket's directory.
fn resolved(endpoint: &Endpoint) -> Endpoint {
    let real = |path: &PathBuf| {
        let path = std::path::absolute(path).ok()?;
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    match endpoint {
        Endpoint::Unix(path) => Endpoint::Unix(real(path).unwrap_or_else(|| path.clone())),
        other => other.clone(),
    }
}
