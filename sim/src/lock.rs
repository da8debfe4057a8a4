//! The lock for the state of one run.
//!
//! A run is one thread, so nothing waits for it. It takes half the atomic instructions of a lock that can sleep.
//! It is safe across threads, but a waiter burns CPU: where one may have to wait for long, use `parking_lot`.

use spin::Yield;
use spin::mutex::{SpinMutex, SpinMutexGuard};

/// A lock whose waiters yield until it is free.
pub type Mutex<T> = SpinMutex<T, Yield>;
/// Holds a [`Mutex`].
pub type MutexGuard<'a, T> = SpinMutexGuard<'a, T, Yield>;
