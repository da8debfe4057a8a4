//! Checks the driver, the classes and the claims.

use std::collections::{BTreeMap, BTreeSet};

use csilab_cluster::names;
use csilab_cluster::objects::Strings;

use super::{Checked, Names, member, namespaced_name, object_name, require};
use crate::scenario::{DriverSpec, Local, ScenarioFile, Step, VolumeSpec};
use crate::yaml::Place;

pub(super) fn attributes_class(name: &str, parameters: &Strings, place: &Place) -> Checked {
    object_name(name, place).and(require(!parameters.is_empty(), place, "an attributes class needs a parameter"))
}

impl Names<'_> {
    pub(super) fn storage(&self, file: &ScenarioFile, root: &Place) -> Checked {
        if let Some(driver) = &file.driver {
            let at = root.join("driver");
            object_name(&driver.name().to_lowercase(), &at.join("name"))?;
            let rule = "the first driver's `sidecarFlags` are at the top level";
            require(driver.sidecar_flags.is_none(), &at.join("sidecarFlags"), rule)?;
            self.driver_spec(driver, &at)?;
        }
        for (name, driver) in &file.drivers {
            let (at, driver) = (root.join("drivers").join(name), driver.clone().unwrap_or_default());
            object_name(&name.to_lowercase(), &at)?;
            require(name != file.driver_spec(0).name(), &at, "this is the first driver, whose key is `driver`")?;
            require(driver.name.is_none(), &at.join("name"), "under `drivers` the key is the name")?;
            driver.sidecar_flags.iter().try_for_each(|flags| flags.check(&at.join("sidecarFlags")))?;
            self.driver_spec(&driver, &at)?;
        }
        for (name, class) in &file.classes {
            let (at, driver) = (root.join("classes").join(name), class.as_ref().and_then(|it| it.driver.as_ref()));
            object_name(name, &at).and(self.driver(driver, &at.join("driver")))?;
        }
        for (name, class) in &file.snapshot_classes {
            let (at, driver) =
                (root.join("snapshotClasses").join(name), class.as_ref().and_then(|it| it.driver.as_ref()));
            object_name(name, &at).and(self.driver(driver, &at.join("driver")))?;
        }
        for (name, parameters) in &file.attributes_classes {
            attributes_class(name, parameters, &root.join("attributesClasses").join(name))?;
        }
        for (name, volume) in &file.volumes {
            let (place, volume) = (root.join("volumes").join(name), volume.clone().unwrap_or_default());
            require(volume.name.is_none(), &place.join("name"), "under `volumes` the key is the name")?;
            let too_early = "no snapshot exists before the first step; restore one with `createClaim`";
            require(volume.from_snapshot.is_none(), &place.join("fromSnapshot"), too_early)?;
            self.volume(name, &volume, &place)?;
        }
        self.handles(file, root)
    }

    fn driver_spec(&self, driver: &DriverSpec, at: &Place) -> Checked {
        driver.check_object_values(at)?;
        let mut nodes = driver.zones.iter().flat_map(Strings::keys);
        nodes.try_for_each(|node| member("node", Some(node), &self.nodes, &at.join("zones").join(node)))
    }

    /// Two PVs may have one handle, if they agree on what it is.
    fn handles(&self, file: &ScenarioFile, root: &Place) -> Checked {
        let first = file.volumes.iter().filter_map(|(name, claim)| {
            Some((claim.as_ref().filter(|it| it.handle.is_some())?, root.join("volumes").join(name)))
        });
        let later = file.steps.iter().enumerate().filter_map(|(index, step)| match step {
            Step::CreateClaim(claim) if claim.handle.is_some() => {
                Some((&claim.0, root.join("steps").join(index).join(step.key())))
            }
            _ => None,
        });
        let mut known = BTreeMap::new();
        for (claim, at) in first.chain(later) {
            let own = (self.drivers.of_claim(claim), &claim.share);
            let rule = "another volume has this handle, with another driver or share";
            require(*known.entry(&claim.handle).or_insert(own) == own, &at.join("handle"), rule)?;
        }
        Ok(())
    }

    pub(super) fn volume(&self, name: &str, volume: &VolumeSpec, at: &Place) -> Checked {
        namespaced_name(name, at)?;
        require(volume.clone_of.as_deref() != Some(name), &at.join("cloneOf"), "a claim cannot be its own clone")?;
        self.claim_spec(name, volume, at)
    }

    /// `name` gives its namespace.
    pub(super) fn claim_spec(&self, name: &str, volume: &VolumeSpec, at: &Place) -> Checked {
        let VolumeSpec { handle, class, from_snapshot, clone_of, attributes_class, local, .. } = volume;
        for (key, is_given) in [("share", volume.share.is_some()), ("nodeAffinity", volume.node_affinity.is_some())] {
            require(!is_given || handle.is_some(), &at.join(key), format_args!("`{key}` goes with `handle`"))?;
        }
        volume.share.iter().try_for_each(|share| object_name(share, &at.join("share")))?;
        require(volume.share.is_none() || !volume.is_block(), &at.join("share"), "a share is a filesystem")?;
        self.driver(volume.driver.as_ref(), &at.join("driver"))?;
        require(volume.driver.is_none() || local.is_none(), &at.join("driver"), "a local volume has no driver")?;
        let (driver, of_class) =
            (self.drivers.of_claim(volume), VolumeSpec { class: class.clone(), ..Default::default() });
        let agrees = class.is_none() || driver == self.drivers.of_claim(&of_class);
        require(agrees, &at.join("driver"), "its class has another driver")?;
        for (key, source) in [("fromSnapshot", from_snapshot), ("cloneOf", clone_of)] {
            let is_beside = source.as_ref().is_none_or(|source| names::split(source).0 == names::split(name).0);
            require(is_beside, &at.join(key), "a claim is in the namespace of its source")?;
        }
        let rule = "a clone has the driver of its source";
        require(clone_of.as_ref().is_none_or(|source| self.driver_of(source) == driver), &at.join("cloneOf"), rule)?;
        require(handle.as_deref() != Some(""), &at.join("handle"), "a handle cannot be empty")?;
        let is_block_directory = volume.is_block() && *local == Some(Local::Directory);
        require(!is_block_directory, &at.join("local"), "a directory cannot be a Block volume")?;
        let has_secret = volume.clone().secrets().iter().any(|(_, secret)| secret.is_some());
        let rule = "a local volume has no driver, so it takes no handle, parameters or secrets";
        require(
            local.is_none() || !(handle.is_some() || has_secret || volume.parameters.is_some()),
            &at.join("local"),
            rule,
        )?;
        let keys = [("class", class), ("fromSnapshot", from_snapshot), ("cloneOf", clone_of)];
        for (key, value) in keys.into_iter().chain([("attributesClass", attributes_class)]) {
            let rule = "this is for a volume that is provisioned, not for one with `handle` or `local`";
            require(value.is_none() || (local.is_none() && handle.is_none()), &at.join(key), rule)?;
        }
        let has_one_source = from_snapshot.is_none() || clone_of.is_none();
        require(has_one_source, &at.join("cloneOf"), "give `fromSnapshot` or `cloneOf`, not both")?;
        member("class", class.as_ref(), &self.classes, &at.join("class"))?;
        member("snapshot", from_snapshot.as_ref(), &self.snapshots, &at.join("fromSnapshot"))?;
        clone_of.iter().try_for_each(|source| self.csi_claim(source, &at.join("cloneOf")))?;
        self.attributes_class(attributes_class.as_ref(), at)
    }

    pub(super) fn attributes_class(&self, name: Option<&String>, at: &Place) -> Checked {
        member("attributes class", name, &self.attributes_classes, &at.join("attributesClass"))
    }

    pub(super) fn csi_claim(&self, name: &String, place: &Place) -> Checked {
        self.claim(Some(name), place)?;
        let is_local = self.spec(name).is_some_and(|claim| claim.local.is_some());
        require(!is_local, place, format_args!("`{name}` is a local volume, and has no driver to do this"))
    }

    pub(super) fn first_drivers_claim(&self, name: &String, place: &Place) -> Checked {
        self.csi_claim(name, place)?;
        require(
            self.driver_of(name) == 0,
            place,
            format_args!("this step calls the first driver, and `{name}` has another"),
        )
    }

    pub(super) fn driver_of(&self, claim: &str) -> usize {
        self.spec(claim).map_or(0, |claim| self.drivers.of_claim(claim))
    }
}

impl DriverSpec {
    /// Refuses the keys that describe the mock.
    pub fn check_is_object(&self, at: &Place) -> Checked {
        let others = DriverSpec {
            attach_required: None,
            pod_info_on_mount: None,
            requires_republish: None,
            fs_group_policy: None,
            volume_lifecycle_modes: None,
            token_requests: None,
            service_account_token_in_secrets: None,
            node_allocatable_update_period_seconds: None,
            ..self.clone()
        };
        let keys = "attachRequired, podInfoOnMount, requiresRepublish, fsGroupPolicy, volumeLifecycleModes, tokenRequests, \
             serviceAccountTokenInSecrets and nodeAllocatableUpdatePeriodSeconds";
        require(others == DriverSpec::default(), at, format_args!("a CSIDriver object has only {keys}"))?;
        self.check_object_values(at)
    }

    /// The API server's rules.
    fn check_object_values(&self, at: &Place) -> Checked {
        let is_slow = self.node_allocatable_update_period_seconds.is_none_or(|seconds| seconds >= 10);
        require(is_slow, &at.join("nodeAllocatableUpdatePeriodSeconds"), "the period is at least 10 seconds")?;
        let has_tokens = self.token_requests.as_ref().is_some_and(|requests| !requests.is_empty());
        let at_flag = at.join("serviceAccountTokenInSecrets");
        require(
            has_tokens || self.service_account_token_in_secrets != Some(true),
            &at_flag,
            "it needs `tokenRequests`",
        )?;
        let mut audiences = BTreeSet::new();
        self.token_requests.iter().flatten().enumerate().try_for_each(|(index, request)| {
            let at = at.join("tokenRequests").join(index);
            require(audiences.insert(&request.audience), &at.join("audience"), "this audience is listed twice")?;
            let lasts = request.expiration_seconds.is_none_or(|seconds| seconds >= 600);
            require(lasts, &at.join("expirationSeconds"), "a token lasts at least 600 seconds")
        })
    }
}
