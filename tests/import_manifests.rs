//! `csilab import` on manifests.
