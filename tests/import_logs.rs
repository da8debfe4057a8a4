//! `csilab import` on logs and events.
