//! The volume plugins, and what they do to files and mounts. They know nothing of the desired or the actual state.

pub(crate) mod csi;
mod error;
mod local;
pub(crate) mod mount_utils;
mod ownership;
mod plugin;
mod registry;
mod spec;
pub(crate) mod subpath;

pub(crate) use error::{ErrorClass, ExpandError, Result, VolumeError, Wrap};
pub(crate) use plugin::{MounterArgs, TearDown, VolumePlugin};
pub(crate) use registry::Plugins;
pub(crate) use spec::Spec;
