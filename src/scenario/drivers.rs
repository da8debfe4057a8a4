//! A scenario's drivers. They are numbered: 0 is `driver`, which may be real, and those under `drivers` follow by name.

use std::collections::{BTreeMap, BTreeSet};

use csilab_sim::trace::Actor;

use super::{DriverSpec, Plugin, ScenarioFile, Shorthand, SidecarFlags, Step, VolumeSpec};

/// Tells which driver a part of a scenario means.
#[derive(Clone, Default)]
pub(crate) struct Drivers {
    further: Vec<String>,
    /// The classes that name a driver.
    classes: BTreeMap<String, String>,
}

impl Drivers {
    /// Any name but a further driver's is the first's: a real one calls itself what it likes.
    pub fn number(&self, name: Option<&str>) -> usize {
        name.and_then(|name| self.further.iter().position(|it| it == name)).map_or(0, |index| index + 1)
    }

    pub fn of_claim(&self, claim: &VolumeSpec) -> usize {
        let of_class = || self.classes.get(claim.class.as_ref()?);
        self.number(claim.driver.as_ref().or_else(of_class).map(String::as_str))
    }
}

impl ScenarioFile {
    pub fn drivers(&self) -> Drivers {
        let named = |(name, class): (&String, &Option<super::ClassSpec>)| {
            class.as_ref()?.driver.clone().map(|driver| (name.clone(), driver))
        };
        Drivers {
            further: self.drivers.keys().cloned().collect(),
            classes: self.classes.iter().filter_map(named).collect(),
        }
    }

    /// A driver's settings. A further one's have its name.
    pub fn driver_spec(&self, number: usize) -> DriverSpec {
        match number.checked_sub(1).and_then(|index| self.drivers.iter().nth(index)) {
            Some((name, spec)) => DriverSpec { name: Some(name.clone()), ..spec.clone().unwrap_or_default() },
            None => self.driver.clone().unwrap_or_default(),
        }
    }

    /// False only for a claim under `volumes` that has a further driver.
    pub fn is_first_drivers(&self, claim: &str) -> bool {
        self.volumes.get(claim).and_then(Option::as_ref).is_none_or(|claim| self.drivers().of_claim(claim) == 0)
    }

    /// The same scenario, with the further driver of this name in first place.
    pub fn led_by(mut self, name: &str) -> ScenarioFile {
        let Some(lead) = self.drivers.remove(name) else { return self };
        let (mut lead, mut old) = (lead.unwrap_or_default(), self.driver.take().unwrap_or_default());
        let old_name = old.name.take().unwrap_or_else(|| DriverSpec::default().name().into());
        let spell_out = |driver: &mut Option<String>| _ = driver.get_or_insert_with(|| old_name.clone());
        self.classes.values_mut().for_each(|class| spell_out(&mut class.get_or_insert_default().driver));
        self.snapshot_classes.values_mut().for_each(|class| spell_out(&mut class.get_or_insert_default().driver));
        let first = self.volumes.values_mut().map(Option::get_or_insert_default);
        let claims = first.chain(self.steps.iter_mut().flat_map(Step::claims_mut));
        claims.filter(|it| it.class.is_none() && it.local.is_none()).for_each(|claim| spell_out(&mut claim.driver));
        self.steps.iter_mut().flat_map(Step::implied_drivers).for_each(spell_out);
        let flags = std::mem::replace(&mut self.sidecar_flags, *lead.sidecar_flags.take().unwrap_or_default());
        self.drivers.insert(old_name, Some(DriverSpec { sidecar_flags: Some(Box::new(flags)), ..old }));
        ScenarioFile { driver: Some(DriverSpec { name: Some(name.into()), ..lead }), ..self }
    }

    pub fn flags_of(&self, driver: usize) -> SidecarFlags {
        match driver {
            0 => self.sidecar_flags.clone(),
            _ => *self.driver_spec(driver).sidecar_flags.unwrap_or_default(),
        }
    }

    pub(super) fn unmodelled_flags(&self) -> Vec<(&'static str, String)> {
        (0..=self.drivers.len()).flat_map(|driver| self.flags_of(driver).unmodelled()).collect()
    }

    /// A driver's sidecars that may have work, or that a step names. One that needs no attach has no attacher.
    pub fn sidecars_of(&self, driver: usize) -> BTreeSet<Actor> {
        let drivers = self.drivers();
        let is_meant = |name: &Option<String>| drivers.number(name.as_deref()) == driver;
        let attacher = |spec: &DriverSpec| spec.attach_required.unwrap_or(true).then_some(Actor::Attacher);
        let needed = self.steps.iter().filter_map(|step| match step {
            Step::ExpandClaim(_) | Step::ModifyClaim(_) => Some(Actor::Resizer),
            Step::CreateSnapshot(_) => Some(Actor::Snapshotter),
            Step::CreateCsiDriver(Some(spec)) if is_meant(&spec.name) && !spec.is_only_a_name() => attacher(spec),
            Step::StopSidecar(it) | Step::StartSidecar(it) | Step::RestartSidecar(it) if is_meant(&it.driver) => {
                Some(it.name.actor())
            }
            _ => None,
        });
        needed.chain(attacher(&self.driver_spec(driver))).chain([Actor::Provisioner]).collect()
    }
}

impl Step {
    /// The keys in which no name stands for the first driver, but for those of claims.
    fn implied_drivers(&mut self) -> Vec<&mut Option<String>> {
        use Step::*;
        match self {
            StopDriver(it) | StartDriver(it) | RestartDriver(it) | RegisterDriver(it) | UnregisterDriver(it)
            | KillRegistrar(it) => {
                vec![&mut it.get_or_insert(Shorthand(Plugin::default())).0.driver]
            }
            StopSidecar(it) | StartSidecar(it) | RestartSidecar(it) => vec![&mut it.0.driver],
            CreateCsiDriver(spec) => vec![&mut spec.get_or_insert_default().name],
            DeleteCsiDriver(name) => vec![name],
            Await(it) | Expect(it) | Never(it) => Vec::from_iter(it.registered.is_some().then_some(&mut it.driver)),
            other => {
                let uses = other.pod_mut().into_iter().flat_map(|pod| &mut pod.volumes);
                uses.filter(|usage| usage.inline.is_some()).map(|usage| &mut usage.0.driver).collect()
            }
        }
    }
}

impl DriverSpec {
    /// In `createCSIDriver` that stands for the driver's own settings.
    pub fn is_only_a_name(&self) -> bool {
        self.name.is_some() && *self == DriverSpec { name: self.name.clone(), ..DriverSpec::default() }
    }
}
