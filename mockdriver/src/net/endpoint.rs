//! Addresses as `CSI_ENDPOINT` gives them.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;

/// A unix socket, or a TCP port on this machine.
///
/// ```
/// use csilab_mockdriver::Endpoint;
///
/// assert_eq!("unix:///run/csi.sock".parse::<Endpoint>()?, "/run/csi.sock".parse()?);
/// assert_eq!("tcp://localhost:10000".parse::<Endpoint>()?.to_string(), "tcp://127.0.0.1:10000");
/// assert!("tcp://0.0.0.0:10000".parse::<Endpoint>().is_err());
/// # Ok::<(), csilab_mockdriver::EndpointError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Endpoint {
    /// A socket file.
    Unix(PathBuf),
    /// A loopback address. To a listener, port 0 means any free port.
    Tcp(SocketAddr),
}

/// Why a text is no [`Endpoint`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EndpointError {
    /// It has another form.
    #[error("`{0}` is not an endpoint; write unix:///PATH or tcp://127.0.0.1:PORT")]
    Malformed(String),
    /// Other machines could reach it.
    #[error("`{0}` is not a loopback address; CSI has no encryption and no authentication of its own")]
    NotLoopback(String),
}

impl FromStr for Endpoint {
    type Err = EndpointError;

    fn from_str(text: &str) -> Result<Endpoint, EndpointError> {
        let path = text.strip_prefix("unix://").or(text.strip_prefix("unix:"));
        if let Some(path) = path.or((text.contains('/') && !text.contains("://")).then_some(text))
            && !path.is_empty()
        {
            return Ok(Endpoint::Unix(path.into()));
        }
        let address = text.strip_prefix("tcp://").unwrap_or(text).replacen("localhost:", "127.0.0.1:", 1);
        match address.parse::<SocketAddr>() {
            Ok(address) if address.ip().is_loopback() => Ok(Endpoint::Tcp(address)),
            Ok(_) => Err(EndpointError::NotLoopback(text.into())),
            Err(_) => Err(EndpointError::Malformed(text.into())),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Endpoint::Unix(path) if path.is_absolute() => write!(f, "unix://{}", path.display()),
            Endpoint::Unix(path) => write!(f, "unix:{}", path.display()),
            Endpoint::Tcp(address) => write!(f, "tcp://{address}"),
        }
    }
}
