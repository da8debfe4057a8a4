//! Checks the driver, the classes and the claims.

use std::collections::BTreeSet;

use csilab_cluster::objects::Strings;

use super::{Checked, Names, member, object_name, require};
use crate::scenario::{DriverSpec, Local, ScenarioFile, VolumeSpec};
use crate::yaml::Place;

pub(super) fn attributes_class(name: &str, parameters: &Strings, place: &Place) -> Checked {
    object_name(name, place).and(require(!parameters.is_empty(), place, "an attributes class needs a parameter"))
}

impl Names<'_> {
    pub(super) fn storage(&self, file: &ScenarioFile) -> Checked {
        let (root, mut handles) = (Place::default(), BTreeSet::new());
        if let Some(driver) = &file.driver {
            let at = root.join("driver");
            object_name(&driver.name().to_lowercase(), &at.join("name"))?;
            driver.check_object_values(&at)?;
            for node in driver.zones.iter().flat_map(Strings::keys) {
                member("node", Some(node), &self.nodes, &at.join("zones").join(node))?;
            }
        }
        file.classes.keys().try_for_each(|name| object_name(name, &root.join("classes").join(name)))?;
        for (name, parameters) in &file.attributes_classes {
            attributes_class(name, parameters, &root.join("attributesClasses").join(name))?;
        }
        for (name, volume) in &file.volumes {
            let (place, volume) = (root.join("volumes").join(name), volume.clone().unwrap_or_default());
            require(volume.name.is_none(), &place.join("name"), "under `volumes` the key is the name")?;
            let too_early = "no snapshot exists before the first step; restore one with `createClaim`";
            require(volume.from_snapshot.is_none(), &place.join("fromSnapshot"), too_early)?;
            self.volume(name, &volume, &place)?;
            let is_new = volume.handle.is_none_or(|handle| handles.insert(handle));
            require(is_new, &place.join("handle"), "another volume has this handle")?;
        }
        Ok(())
    }

    pub(super) fn volume(&self, name: &str, volume: &VolumeSpec, at: &Place) -> Checked {
        let VolumeSpec { handle, class, from_snapshot, clone_of, attributes_class, local, .. } = volume;
        object_name(name, at)?;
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
        require(clone_of.as_deref() != Some(name), &at.join("cloneOf"), "a claim cannot be its own clone")?;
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
        let is_local = self.claims.get(name.as_str()).copied().flatten().is_some_and(|claim| claim.local.is_some());
        require(!is_local, place, format!("`{name}` is a local volume, and has no driver to do this"))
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
        require(others == DriverSpec::default(), at, format!("a CSIDriver object has only {keys}"))?;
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
