//! Errors of volume plugins, and what the kubelet concludes from them.

use std::fmt::Display;

use csilab_cluster::ApiError;
use csilab_proto::RpcError;
use csilab_sim::host::PathError;
use csilab_sim::trace::Cause;

pub(crate) type Result<T, E = VolumeError> = std::result::Result<T, E>;

/// All three are retried alike. The class decides only what state is recorded and what is cleaned up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ErrorClass {
    /// Nothing is left to undo.
    Final,
    /// The driver may have done the work, or may still be doing it.
    Uncertain,
    /// The call was not sent, so nothing has changed.
    Transient,
}

/// The text is the real kubelet's, because it ends up in events.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct VolumeError {
    pub class: ErrorClass,
    pub message: String,
    pub cause: Option<Cause>,
}

impl VolumeError {
    pub fn new(class: ErrorClass, message: impl Display) -> VolumeError {
        VolumeError { class, message: message.to_string(), cause: None }
    }

    pub fn fatal(message: impl Display) -> VolumeError {
        VolumeError::new(ErrorClass::Final, message)
    }

    pub fn because(self, cause: Cause) -> VolumeError {
        VolumeError { cause: Some(cause), ..self }
    }
}

impl From<RpcError> for VolumeError {
    fn from(error: RpcError) -> VolumeError {
        VolumeError::new(if error.code.is_final() { ErrorClass::Final } else { ErrorClass::Uncertain }, error)
    }
}

impl From<PathError> for VolumeError {
    fn from(error: PathError) -> VolumeError {
        VolumeError::fatal(error)
    }
}

impl From<ApiError> for VolumeError {
    fn from(error: ApiError) -> VolumeError {
        VolumeError::fatal(error)
    }
}

/// A failed node expansion, by what the kubelet does about it.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ExpandError {
    #[error("{0}")]
    NotRegistered(String),
    #[error("NodeExpand is not supported by the CSI driver {0}")]
    NotSupported(String),
    #[error("the volume is in use")]
    InUse,
    #[error("Expander.NodeExpand failed to expand the volume {0}")]
    Infeasible(RpcError),
    #[error("{0}")]
    Other(String),
}

/// Wraps an error as Go code does, which discards its class. Its cause stays.
pub(crate) trait Wrap<T> {
    fn wrap(self, class: ErrorClass, context: impl Display) -> Result<T>;

    /// With the prefix that the CSI plugin gives most of its messages.
    fn wrap_csi(self, class: ErrorClass, context: impl Display) -> Result<T>;
}

impl<T, E: Into<VolumeError>> Wrap<T> for Result<T, E> {
    fn wrap(self, class: ErrorClass, context: impl Display) -> Result<T> {
        self.map_err(|error| {
            let VolumeError { message, cause, .. } = error.into();
            VolumeError { class, message: format!("{context}: {message}"), cause }
        })
    }

    fn wrap_csi(self, class: ErrorClass, context: impl Display) -> Result<T> {
        self.wrap(class, format_args!("kubernetes.io/csi: {context}"))
    }
}
