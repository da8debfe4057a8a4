//! Takes a driver's settings from its CSIDriver, and its volumes' from its classes and examples.

use csilab_cluster::objects::{VolumeBindingMode, VolumeLifecycleMode};
use serde_json::Value;

use super::Manifests;
use super::object::{Field, Object};
use crate::scenario::driver_file::{Existing, Inline};
use crate::scenario::{DriverFile, DriverSpec};
use crate::text::flow;
use crate::yaml::FileError;

const FS_TYPE: &str = "csi.storage.k8s.io/fstype";
const SETTINGS: [&str; 8] = [
    "attachRequired",
    "podInfoOnMount",
    "requiresRepublish",
    "fsGroupPolicy",
    "volumeLifecycleModes",
    "tokenRequests",
    "serviceAccountTokenInSecrets",
    "nodeAllocatableUpdatePeriodSeconds",
];

impl Manifests {
    /// Gives the objects that it has used.
    pub(super) fn take_storage<'a>(
        &mut self,
        objects: &'a [Object],
        node: &Object,
        file: &mut DriverFile,
    ) -> Result<Vec<&'a Object>, FileError> {
        let of_kind = |kind| objects.iter().filter(move |object| object.kind() == kind);
        // Of several, ours is the one that the node plugin names, in its arguments or its socket's path.
        let text = node.json.to_string();
        let has_class = |name: &str| of_kind("StorageClass").any(|class| class.json["provisioner"] == name);
        let driver = of_kind("CSIDriver").min_by_key(|it| (!text.contains(it.name()), !has_class(it.name())));
        driver.map(|driver| self.take_settings(driver, file)).transpose()?;
        let name = driver.map(Object::name);
        // A class for another driver may be a mistake, but not if there is one for this driver too.
        let choose = |kind, key| {
            let named = of_kind(kind).map(|class| (class.at(key).text(), class));
            let of_csi = named.filter(|(theirs, _)| !theirs.starts_with("kubernetes.io/"));
            of_csi.min_by_key(|(theirs, _)| (Some(&**theirs) != name, !text.contains(theirs))).map(|(_, class)| class)
        };
        let (class, snapshot_class) = (choose("StorageClass", "provisioner"), choose("VolumeSnapshotClass", "driver"));
        class.map(|class| self.take_class(class, file)).transpose()?;
        if let Some(class) = snapshot_class {
            self.names.push((class.at("driver").text(), class.at("driver").spot));
            file.snapshot_parameters =
                class.at("parameters").strings().into_iter().chain(file.snapshot_parameters.clone()).collect();
            self.taken.push(("snapshots", format!("{} ({})", class.title(), class.spot.show())));
        }

        let is_ours = |csi: &Field<'_>| csi.is_given() && name.is_none_or(|name| csi.at("driver").text() == name);
        let volumes: Vec<_> =
            of_kind("PersistentVolume").filter(|it| file.volumes.is_empty() && is_ours(&it.at("spec.csi"))).collect();
        let names: Vec<_> = volumes.iter().map(|volume| volume.name()).collect();
        self.taken
            .extend(volumes.first().map(|first| ("volumes", format!("{} ({})", names.join(", "), first.spot.show()))));
        for volume in &volumes {
            let (handle, attributes) =
                (volume.at("spec.csi.volumeHandle").text(), volume.at("spec.csi.volumeAttributes").strings());
            file.fs_type = file.fs_type.take().or(volume.at("spec.csi.fsType").given());
            let is_new = !handle.is_empty() && file.volumes.iter().all(|other| other.handle != handle);
            file.volumes.extend(is_new.then_some(Existing { handle, attributes }));
        }
        let mut inline = objects.iter().flat_map(|object| {
            let volumes = [object.at("spec.volumes"), object.at("spec.template.spec.volumes")].map(|it| it.items());
            volumes.into_iter().flatten().map(move |volume| (object, volume.at("csi")))
        });
        let example = inline.find(|(_, csi)| file.inline.is_none() && is_ours(csi));
        self.take_inline(example.as_ref().map(|(_, csi)| csi), file);
        Ok([driver, class, snapshot_class, example.map(|(object, _)| object)]
            .into_iter()
            .flatten()
            .chain(volumes)
            .collect())
    }

    fn take_settings(&mut self, driver: &Object, file: &mut DriverFile) -> Result<(), FileError> {
        let (spec, own) = (driver.at("spec"), &mut file.csi_driver);
        fn fill<T: serde::de::DeserializeOwned>(own: &mut Option<T>, field: Field<'_>) -> Result<(), FileError> {
            field.parse().map(|given| *own = own.take().or(given))
        }
        fill(&mut own.attach_required, spec.at("attachRequired"))?;
        fill(&mut own.pod_info_on_mount, spec.at("podInfoOnMount"))?;
        fill(&mut own.requires_republish, spec.at("requiresRepublish"))?;
        fill(&mut own.fs_group_policy, spec.at("fsGroupPolicy"))?;
        fill(&mut own.volume_lifecycle_modes, spec.at("volumeLifecycleModes"))?;
        fill(&mut own.token_requests, spec.at("tokenRequests"))?;
        fill(&mut own.service_account_token_in_secrets, spec.at("serviceAccountTokenInSecrets"))?;
        fill(&mut own.node_allocatable_update_period_seconds, spec.at("nodeAllocatableUpdatePeriodSeconds"))?;
        // The API server's defaults, where a driver file's follow the capabilities.
        own.attach_required.get_or_insert(true);
        own.pod_info_on_mount.get_or_insert(false);
        own.volume_lifecycle_modes.get_or_insert(vec![VolumeLifecycleMode::Persistent]);
        own.check_is_object(&spec.spot.place).map_err(|mistake| mistake.located(&spec.spot.source))?;

        self.names.push((driver.name().into(), driver.at("metadata.name").spot));
        self.taken.push(("CSIDriver", format!("{} ({}): {}", driver.name(), driver.spot.show(), settings(own))));
        let others = spec.value.as_object().into_iter().flatten().filter(|(key, _)| !SETTINGS.contains(&key.as_str()));
        self.ignored
            .extend(others.filter(|(_, value)| **value != false).map(|(key, _)| format!("the CSIDriver's `{key}`")));
        Ok(())
    }

    fn take_class(&mut self, class: &Object, file: &mut DriverFile) -> Result<(), FileError> {
        self.names.push((class.at("provisioner").text(), class.at("provisioner").spot));
        let mut parameters = class.at("parameters").strings();
        file.fs_type = file.fs_type.take().or(parameters.remove(FS_TYPE));
        file.parameters = parameters.into_iter().chain(file.parameters.clone()).collect();
        let options: Vec<String> = class.at("mountOptions").items().iter().map(Field::text).collect();
        file.mount_options = file.mount_options.take().or(Some(options).filter(|options| !options.is_empty()));
        let mode = class.at("volumeBindingMode").parse()?.filter(|mode| *mode != VolumeBindingMode::Immediate);
        file.volume_binding_mode = file.volume_binding_mode.or(mode);
        let keys =
            Vec::from_iter(class.at("parameters").strings().into_keys().filter(|key| !key.ends_with("-namespace")));
        let keys = if keys.is_empty() { "no parameters".into() } else { keys.join(", ") };
        self.taken.push(("class", format!("{} ({}): {keys}", class.name(), class.spot.show())));
        self.ignored.extend(class.at("allowedTopologies").is_given().then(|| "the class's `allowedTopologies`".into()));
        Ok(())
    }

    /// A driver whose class needs parameters needs attributes inline too, and only an example can show those.
    fn take_inline(&mut self, example: Option<&Field<'_>>, file: &mut DriverFile) {
        let modes = file.csi_driver.volume_lifecycle_modes.clone().unwrap_or_default();
        if let Some(csi) = example {
            file.inline = Some(Inline {
                attributes: csi.at("volumeAttributes").strings(),
                read_only: csi.at("readOnly").is_true(),
                files: Vec::new(),
            });
            self.taken.push(("inline", format!("the volume at {}", csi.spot.show())));
        } else if file.inline.is_none() && modes.contains(&VolumeLifecycleMode::Ephemeral) {
            match file.parameters.is_empty() && file.volumes.is_empty() {
                true => file.inline = Some(Inline::default()),
                false => self
                    .ignored
                    .push("inline volumes: add a pod that has one, or give `inline` in a driver file".into()),
            }
        }
    }
}

fn settings(spec: &DriverSpec) -> String {
    let json: Value = crate::scenario::without_nulls(serde_json::to_value(spec).unwrap_or_default());
    flow(&json, true)
}
