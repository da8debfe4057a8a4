//! `--pod` and `--volume`.

use csilab_cluster::names;

/// The pods and volumes to keep. Where none of a sort is named, all are.
#[derive(Clone, Default)]
pub(crate) struct Selection {
    pub pods: Vec<String>,
    pub volumes: Vec<String>,
}

impl Selection {
    pub fn is_empty(&self) -> bool {
        self.pods.is_empty() && self.volumes.is_empty()
    }

    /// `name` is `namespace/name` outside the default namespace.
    pub fn wants_pod(&self, name: &str) -> bool {
        self.pods.is_empty() || self.pods.iter().any(|wanted| is_named(name, wanted))
    }

    pub fn wants_volume(&self, name: &str) -> bool {
        self.volumes.is_empty() || self.volumes.iter().any(|wanted| is_named(name, wanted))
    }
}

/// A bare name stands for that name in every namespace.
fn is_named(name: &str, wanted: &str) -> bool {
    name == wanted
        || if wanted.contains('/') {
            names::split(name) == names::split(wanted)
        } else {
            names::split(name).1 == wanted
        }
}
