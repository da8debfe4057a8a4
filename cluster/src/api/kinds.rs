//! Ties each type of object to its kind and its table.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use csilab_sim::lock::Mutex;
use serde::{Deserialize, Serialize};

use super::informer::Cache;
use crate::objects::*;

/// The objects of one kind, and the caches that follow them. All share the names.
#[derive(Default)]
pub struct Table<T> {
    pub(super) items: Mutex<BTreeMap<Arc<str>, Arc<T>>>,
    pub(super) caches: Mutex<Vec<Weak<Cache<T>>>>,
}

/// Something that the API server stores.
pub trait Object: Clone + Default + PartialEq + Send + Sync + 'static {
    /// Its kind.
    const KIND: Kind;

    /// Its name and life cycle.
    fn meta(&self) -> &Meta;

    /// The same, to change.
    fn meta_mut(&mut self) -> &mut Meta;

    /// An object of this name, with defaults for all else.
    fn named(name: &str) -> Self {
        let mut object = Self::default();
        object.meta_mut().name = name.into();
        object
    }

    #[doc(hidden)]
    fn table(tables: &Tables) -> &Table<Self>;
}

macro_rules! kinds {
    ($($object:ident, $field:ident, $kind:literal, $resource:literal;)*) => {
        /// A kind of API object, as Kubernetes spells it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[non_exhaustive]
        pub enum Kind {
            $(#[doc = concat!("`", $kind, "`")] #[serde(rename = $kind)] $object,)*
        }

        impl Kind {
            #[doc(hidden)]
            pub const ALL: &[Kind] = &[$(Kind::$object,)*];

            /// The plural that the API server's errors use.
            #[doc(hidden)]
            pub fn resource(self) -> &'static str {
                match self { $(Kind::$object => $resource,)* }
            }
        }

        #[derive(Default)]
        pub struct Tables {
            $($field: Table<$object>,)*
        }

        $(impl Object for $object {
            const KIND: Kind = Kind::$object;

            fn meta(&self) -> &Meta { &self.meta }

            fn meta_mut(&mut self) -> &mut Meta { &mut self.meta }

            fn table(tables: &Tables) -> &Table<Self> { &tables.$field }
        })*
    };
}

kinds! {
    Pod, pods, "Pod", "pods";
    PersistentVolumeClaim, claims, "PersistentVolumeClaim", "persistentvolumeclaims";
    PersistentVolume, volumes, "PersistentVolume", "persistentvolumes";
    Secret, secrets, "Secret", "secrets";
    Node, nodes, "Node", "nodes";
    CsiDriver, csi_drivers, "CSIDriver", "csidrivers.storage.k8s.io";
    CsiNode, csi_nodes, "CSINode", "csinodes.storage.k8s.io";
    VolumeAttachment, attachments, "VolumeAttachment", "volumeattachments.storage.k8s.io";
    VolumeAttributesClass, attributes_classes, "VolumeAttributesClass", "volumeattributesclasses.storage.k8s.io";
    VolumeSnapshot, snapshots, "VolumeSnapshot", "volumesnapshots.snapshot.storage.k8s.io";
    Lease, leases, "Lease", "leases.coordination.k8s.io";
    StatefulSet, stateful_sets, "StatefulSet", "statefulsets.apps";
    Deployment, deployments, "Deployment", "deployments.apps";
}
