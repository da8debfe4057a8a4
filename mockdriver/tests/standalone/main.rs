//! The driver outside the emulator, through its public API.

mod control;
mod faults;
mod library;
#[cfg(target_os = "linux")]
mod mounts;
mod proxy;
mod rig;
mod sockets;
mod spec;
mod state;
#[cfg(target_os = "linux")]
mod stress;
