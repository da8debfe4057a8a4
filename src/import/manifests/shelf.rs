//! The objects of one kind. A folder of examples defines the same name many times, and each means its own.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::path::Path;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use super::account::{Account, Remark};
use super::names;

pub(super) struct Found<T> {
    pub object: T,
    pub meta: ObjectMeta,
    /// Its name in the manifests, with its namespace.
    pub given: String,
    /// Its name in the scenario.
    pub name: String,
    /// `FILE:LINE`.
    pub origin: String,
    /// That, its kind and its name.
    pub source: String,
    /// Where it is defined again, in the same words.
    pub copies: Vec<String>,
}

/// The object that is being translated, of whatever kind. Its fields are those of [`Found`].
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub name: &'a str,
    pub given: &'a str,
    pub origin: &'a str,
    pub source: &'a str,
}

impl<T> Deref for Found<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.object
    }
}

impl<T> Found<T> {
    pub fn annotation(&self, key: &str) -> Option<&String> {
        self.meta.annotations.as_ref()?.get(key)
    }

    pub fn owner(&self) -> Option<&OwnerReference> {
        let owners = self.meta.owner_references.as_deref().unwrap_or_default();
        owners.iter().find(|owner| owner.controller == Some(true)).or(owners.first())
    }

    pub fn label(&self, key: &str) -> Option<&String> {
        self.meta.labels.as_ref()?.get(key)
    }

    pub fn subject(&self) -> Subject<'_> {
        Subject { name: &self.name, given: &self.given, origin: &self.origin, source: &self.source }
    }

    /// Whether a cluster has held it.
    pub fn is_live(&self) -> bool {
        self.meta.uid.is_some()
    }

    pub fn closeness(&self, origin: &str) -> usize {
        self.copies.iter().chain([&self.origin]).map(|own| closeness(own, origin)).max().unwrap_or_default()
    }
}

fn file(origin: &str) -> &Path {
    Path::new(origin.rsplit_once(':').map_or(origin, |(file, _)| file))
}

/// How much of their paths two places share.
pub(super) fn closeness(one: &str, other: &str) -> usize {
    file(one).iter().zip(file(other)).take_while(|(one, other)| one == other).count()
}

/// What becomes of two definitions of a name in different files.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Twins {
    /// The name is all that others know of it, so the later stands.
    Replace,
    /// They are one if they say the same.
    Merge,
    /// Even if they do, since what they refer to may differ from folder to folder.
    Keep,
}

pub(super) struct Shelf<T> {
    entries: Vec<Found<T>>,
    by_name: BTreeMap<String, Vec<usize>>,
}

impl<T> Default for Shelf<T> {
    fn default() -> Shelf<T> {
        Shelf { entries: Vec::new(), by_name: BTreeMap::new() }
    }
}

impl<T: PartialEq> Shelf<T> {
    pub fn add(&mut self, found: Found<T>, twins: Twins, account: &mut Account) {
        let indices = self.by_name.entry(found.given.clone()).or_default();
        for index in indices.iter() {
            let old = &mut self.entries[*index];
            let (here, there) = (file(&found.origin), file(&old.origin));
            if old.object == found.object && (twins != Twins::Keep || here.parent() == there.parent()) {
                return old.copies.push(found.origin);
            }
            // A manifest and what a cluster has made of it are one object, of which the cluster knows more.
            if old.is_live() && !found.is_live() {
                return account.say(
                    Remark::Changed,
                    &found.source,
                    format!("the cluster's, at {}, stands", old.origin),
                );
            }
            if found.is_live() || here == there || twins == Twins::Replace {
                account.say(
                    Remark::Changed,
                    &old.source,
                    format!("it is defined again at {}, which stands", found.origin),
                );
                return *old = found;
            }
        }
        indices.push(self.entries.len());
        self.entries.push(found);
    }
}

impl<T> Shelf<T> {
    /// Gives each a valid name of its own. The first to have a name keeps it.
    pub fn settle_names(&mut self, account: &mut Account) {
        let mut taken: BTreeSet<String> = self.by_name.keys().cloned().collect();
        for (index, found) in self.entries.iter_mut().enumerate() {
            let is_first = self.by_name[&found.given][0] == index;
            if !is_first || names::fitted(&found.given) != found.given {
                found.name = names::fresh(&found.given, |name| taken.contains(name));
                taken.insert(found.name.clone());
                let cause = if is_first { "a scenario cannot have its name" } else { "another file has its name" };
                account.say(Remark::Changed, &found.source, format!("it is called {}, since {cause}", found.name));
            }
        }
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Found<T>> {
        self.entries.iter()
    }

    pub fn has(&self, given: &str) -> bool {
        self.by_name.contains_key(given)
    }

    /// What an object at `origin` means by that name.
    pub fn nearest(&self, given: &str, origin: &str) -> Option<&Found<T>> {
        nearest(self.by_name.get(given)?.iter().map(|index| &self.entries[*index]), origin)
    }
}

/// Among equals, the first.
pub(super) fn nearest<'a, T>(all: impl Iterator<Item = &'a Found<T>>, origin: &str) -> Option<&'a Found<T>> {
    all.min_by_key(|found| std::cmp::Reverse(found.closeness(origin)))
}
