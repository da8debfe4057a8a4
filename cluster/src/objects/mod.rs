//! The API objects, cut down to what volumes need. Make one with [`Object::named`](crate::Object::named).

mod claim;
mod node;
mod pod;
mod snapshot;
mod volume;

use std::collections::{BTreeMap, BTreeSet};

pub use self::claim::*;
pub use self::node::*;
pub use self::pod::*;
pub use self::snapshot::*;
pub use self::volume::*;

/// String keys and values.
pub type Strings = BTreeMap<String, String>;

/// What every object has.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Meta {
    /// Unique within its kind.
    pub name: String,
    /// Set on creation; tells an object from an earlier one of the same name.
    pub uid: String,
    /// Whether it has a deletion timestamp.
    pub deleting: bool,
    /// A deleted object stays until these are gone.
    pub finalizers: BTreeSet<&'static str>,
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
