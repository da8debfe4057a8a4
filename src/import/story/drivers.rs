//! What the facts show of each driver.

use std::collections::{BTreeMap, BTreeSet};

use csilab_proto::Method::*;
use itertools::Itertools;

use super::Story;
use crate::import::fact::{At, Kind};
use crate::import::failure::Cause;

pub(super) struct Driver {
    pub name: Option<String>,
    pub at: At,
    pub attaches: Option<bool>,
    pub stages: bool,
    pub republishes: bool,
    pub lacks_mode: Option<String>,
}

impl Story<'_> {
    pub(super) fn find_drivers(&mut self) {
        let registered = self
            .all
            .iter()
            .filter_map(|fact| if let Kind::Registered(name) = &fact.kind { Some((name, &fact.at)) } else { None });
        let registered: Vec<_> =
            registered.sorted_by_key(|(name, _)| *name).dedup_by(|one, other| one.0 == other.0).collect();
        let by_volume = self.grouped(|it| it.volume);
        let named = Vec::from_iter(by_volume.iter().map(|(volume, facts)| {
            let missed = facts.iter().find_map(|(fact, _)| {
                if let Cause::Unregistered(name) = &fact.failure()?.cause { Some(name.as_str()) } else { None }
            });
            self.cast.volumes[*volume].driver().or(missed).map(String::from)
        }));
        // Where a volume's driver is not named, it can only be told if there is just one.
        let candidates: BTreeSet<&String> =
            named.iter().flatten().chain(registered.iter().map(|(name, _)| *name)).collect();
        let only = candidates.first().filter(|_| candidates.len() == 1).map(|name| (*name).clone());
        let (mut drivers, mut driver_of, mut skips) = (Vec::<Driver>::new(), Vec::new(), BTreeMap::<usize, i64>::new());
        let new = |name, at: &At| Driver {
            name,
            at: at.clone(),
            attaches: None,
            stages: true,
            republishes: false,
            lacks_mode: None,
        };
        for (name, facts) in named.iter().map(|name| name.clone().or(only.clone())).zip(by_volume.values()) {
            let number = drivers
                .iter()
                .position(|it| it.name == name)
                .unwrap_or_else(|| (drivers.push(new(name, &facts[0].0.at)), drivers.len() - 1).1);
            let (driver, mut is_wanted) = (&mut drivers[number], false);
            for (fact, _) in facts {
                match &fact.kind {
                    Kind::Attached | Kind::AwaitsAttach => driver.attaches = Some(true),
                    Kind::Failed(failure) if failure.method == Some(ControllerPublishVolume) => {
                        driver.attaches = Some(true)
                    }
                    Kind::Failed(failure) => {
                        driver.lacks_mode = if let Cause::Mode(mode) = &failure.cause {
                            Some(mode.clone())
                        } else {
                            driver.lacks_mode.take()
                        }
                    }
                    Kind::Wanted => is_wanted = true,
                    Kind::StageSkipped => *skips.entry(number).or_default() += 2,
                    Kind::Succeeded(NodeStageVolume) => {
                        *skips.entry(number).or_default() -= 1;
                        driver.attaches = driver.attaches.or(is_wanted.then_some(false));
                    }
                    _ => {}
                }
            }
            driver_of.push(number);
        }
        // Skips can be put down to the wrong volume when two drivers work at once.
        skips.into_iter().for_each(|(driver, votes)| drivers[driver].stages = votes <= 0);
        if drivers.is_empty() {
            drivers.extend(registered.iter().take(20).map(|(name, at)| new(Some((*name).clone()), at)));
        }
        (self.drivers, self.driver_of) = (drivers, driver_of);
    }
}
