//! The API objects, cut down to what volumes need. Make one with [`Object::named`].

mod claim;
mod node;
mod pod;
mod snapshot;
mod volume;
mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use self::claim::*;
pub use self::node::*;
pub use self::pod::*;
pub use self::snapshot::*;
pub use self::volume::*;
pub use self::workload::*;
use crate::{Kind, Object};

/// String keys and values.
pub type Strings = BTreeMap<String, String>;

/// What every object has.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Meta {
    /// Unique within its kind. Outside the default namespace it is `namespace/name`.
    pub name: String,
    /// Set on creation; tells an object from an earlier one of the same name.
    pub uid: String,
    /// Whether it has a deletion timestamp.
    pub deleting: bool,
    /// A deleted object stays until these are gone.
    pub finalizers: BTreeSet<&'static str>,
    /// It is deleted when this has gone.
    pub owner: Option<Arc<Owner>>,
}

/// An owner reference. That of a Deployment's pod names the Deployment, and no ReplicaSet.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Owner {
    /// The owner's kind.
    pub kind: Kind,
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
}

impl Owner {
    /// A reference to an object.
    pub fn of<T: Object>(owner: &T) -> Arc<Owner> {
        Owner::new(T::KIND, &owner.meta().name, &owner.meta().uid)
    }

    /// The same, for one that may have gone.
    pub fn new(kind: Kind, name: &str, uid: &str) -> Arc<Owner> {
        Arc::new(Owner { kind, name: name.into(), uid: uid.into() })
    }
}

impl Meta {
    /// Whether that very object owns this one.
    pub fn is_owned_by(&self, owner: &Meta) -> bool {
        self.owner.as_ref().is_some_and(|own| own.uid == owner.uid)
    }
}

/// Credentials, named `namespace/name` outside the default namespace. It has no `Debug`, so that its values cannot be logged by accident.
#[derive(Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Secret {
    /// Name and life cycle.
    pub meta: Meta,
    /// The values.
    pub data: Strings,
}
