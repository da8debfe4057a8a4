//! Network namespaces are a feature of Linux.

use std::io;

#[doc(hidden)]
#[derive(Debug)]
pub enum Network {}

impl Network {
    pub fn new() -> io::Result<Network> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn run<T>(&self, _: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        match *self {}
    }
}
