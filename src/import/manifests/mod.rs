//! Turns Kubernetes manifests into a scenario that runs.
//!
//! [`objects`] reads them. Pods and workloads then draw in their claims, and those their volumes, classes, sources and
//! secrets; [`rest`] adds what nothing has asked for. Last come the [`nodes`], the [`order`] and the [`steps`].

mod account;
mod binding;
mod claim_templates;
mod claims;
mod classes;
mod containers;
mod drivers;
mod known;
mod names;
mod nodes;
mod objects;
mod order;
mod owners;
mod placement;
mod pods;
mod reach;
mod redact;
mod rest;
mod roster;
mod secrets;
mod settings;
mod shelf;
mod snapshot_classes;
mod snapshot_types;
mod snapshots;
mod sources;
mod steps;
mod typed;
mod unit;
mod volumes;
mod workloads;

use std::collections::BTreeMap;

use self::account::Account;
use self::binding::Binder;
pub(super) use self::known::ClaimIdentity;
use self::objects::Objects;
use self::placement::Placement;
use super::{Document, Draft, Selection};
use crate::yaml::FileError;

/// What is looked for.
pub(super) const KINDS: &str = "CSIDriver, StorageClass, VolumeAttributesClass, PersistentVolume, PersistentVolumeClaim, \
    VolumeSnapshot, VolumeSnapshotClass, VolumeSnapshotContent, and Pod, StatefulSet, Deployment or Job with such a volume";

pub(super) struct Imported {
    /// It has no steps and no volumes if nothing bears on volumes.
    pub draft: Draft,
    pub claims: Vec<ClaimIdentity>,
    units: Vec<unit::Unit>,
}

/// What has been translated so far. Each map is by the name in the scenario.
struct Importer<'a> {
    objects: &'a Objects,
    selection: &'a Selection,
    account: Account,
    draft: Draft,
    binder: Binder<'a>,
    /// The first is the scenario's own `driver`.
    driver_names: Vec<String>,
    drivers: BTreeMap<String, drivers::Driver>,
    classes: BTreeMap<String, classes::Class>,
    claims: BTreeMap<String, claims::Claim>,
    /// Why each claim that is not among those cannot be played.
    unplayable: BTreeMap<String, String>,
    /// The name that a StatefulSet has for a claim of the manifests.
    adopted: BTreeMap<String, String>,
    /// The claims that are being translated, each for the sake of the one before.
    chain: Vec<String>,
    /// The driver and the handle, in the manifests, that each handle stands for.
    handles: BTreeMap<String, (String, String)>,
    snapshots: BTreeMap<String, snapshots::Snapshot>,
}

pub(super) fn import(documents: &[Document], selection: &Selection) -> Result<Imported, FileError> {
    let mut account = Account::default();
    let (objects, workloads) = (&Objects::read(documents, &mut account)?, drivers::workloads(documents));
    let mut importer = Importer {
        objects,
        selection,
        account,
        draft: Draft::default(),
        binder: Binder::new(objects),
        driver_names: drivers::named(objects, &workloads),
        drivers: BTreeMap::new(),
        classes: BTreeMap::new(),
        claims: BTreeMap::new(),
        unplayable: BTreeMap::new(),
        adopted: BTreeMap::new(),
        chain: Vec::new(),
        handles: BTreeMap::new(),
        snapshots: BTreeMap::new(),
    };
    importer.take_sidecars(&workloads);
    let mut units = importer.units(&workloads.iter().map(|(document, _)| objects::source(document)).collect());
    importer.take_the_rest();
    if units.is_empty() {
        units = importer.trials();
    }
    if let Some(first) = importer.driver_names.first().cloned().filter(|_| !importer.drivers.is_empty()) {
        importer.driver(&first, "the scenario");
    }
    // Pods that end make way for the others, and those whose node is fixed have the fewest choices.
    units.sort_by_key(|unit| (!unit.ends(), unit.pod.node.is_none(), unit.was_pending));
    let (claims, known) = (importer.identities(), units.clone());
    let nodes = importer.lay_out(&mut units);
    let mut placement = Placement::new(nodes, &units, &importer);
    let actions = importer.order(units, &mut placement);
    importer.write_steps(&actions);
    importer.write_drivers();
    importer.count_secrets();
    importer.draft.notes = importer.account.notes();
    Ok(Imported { draft: importer.draft, claims, units: known })
}
