//! A pod's containers and their mounts.

use std::collections::BTreeMap;

use csilab_cluster::objects::{RestartPolicy, Strings};
use k8s_openapi::api::core::v1::{Container, EnvVar, VolumeMount};

use super::account::Remark;
use super::pods::Template;
use super::redact::is_sensitive;
use super::typed::{given, word};
use super::{Importer, names};
use crate::scenario::{ContainerSpec, MountSpec, Shorthand};

const LONGEST_PATH: usize = 1024;

/// One of a pod's volumes that is played.
pub(super) struct Mountable {
    /// Its name in the scenario's pod.
    pub name: String,
    pub is_block: bool,
    /// Whether nothing can put a directory on it.
    pub stays_empty: bool,
}

impl Importer<'_> {
    /// `volumes` are by their names in the manifest. The error says why the container would never start.
    pub(super) fn container(
        &mut self,
        container: &Container,
        volumes: &BTreeMap<&str, Mountable>,
        template: Template<'_>,
    ) -> Result<ContainerSpec, String> {
        let mut spec =
            ContainerSpec { name: names::label(&container.name, names::LONGEST), ..ContainerSpec::default() };
        spec.restart_policy = word(container.restart_policy.as_ref()).filter(|it| *it == RestartPolicy::Always);
        for mount in container.volume_mounts.iter().flatten() {
            let Some(volume) = volumes.get(mount.name.as_str()) else { continue };
            if volume.is_block {
                return Err(format!("its volume {} is a block device, but is among the `volumeMounts`", mount.name));
            }
            let fields = [
                ("mountPropagation", given(&mount.mount_propagation).is_some_and(|it| it != "None")),
                ("recursiveReadOnly", given(&mount.recursive_read_only).is_some_and(|it| it != "Disabled")),
                ("bindMountOptions", mount.bind_mount_options.is_some()),
            ];
            self.account.name_fields(template.subject.source, &fields);
            let mut sub_path = self.sub_path(mount, container, template)?;
            if let Some(path) = sub_path.take_if(|_| volume.stays_empty) {
                let text = format!("the subPath {path} of {}, which is read-only, and empty with the mock", mount.name);
                self.account.say(Remark::Unplayed, template.subject.source, text);
            }
            let read_only = mount.read_only.filter(|is_set| *is_set);
            spec.mounts.push(Shorthand(MountSpec { name: volume.name.clone(), sub_path, read_only }));
        }
        for device in container.volume_devices.iter().flatten() {
            let Some(volume) = volumes.get(device.name.as_str()) else { continue };
            if !volume.is_block {
                return Err(format!("its volume {} is a filesystem, but is among the `volumeDevices`", device.name));
            }
            spec.mounts.push(Shorthand(MountSpec { name: volume.name.clone(), ..MountSpec::default() }));
        }
        Ok(spec)
    }

    fn sub_path(
        &mut self,
        mount: &VolumeMount,
        container: &Container,
        template: Template<'_>,
    ) -> Result<Option<String>, String> {
        let path = match (given(&mount.sub_path_expr), given(&mount.sub_path)) {
            (Some(expression), _) => {
                let (path, is_exact) = self.expand(expression, container, template);
                if !is_exact {
                    let text = format!("its subPathExpr {expression} is {path}, since a scenario's subPath is fixed");
                    self.account.say(Remark::Assumed, template.subject.source, text);
                }
                path
            }
            (None, Some(path)) => path.clone(),
            (None, None) => return Ok(None),
        };
        let is_inside = !path.starts_with('/') && !path.split('/').any(|name| name == "..");
        let is_valid = is_inside && !path.contains('\0') && path.len() <= LONGEST_PATH;
        is_valid
            .then_some(Some(path))
            .ok_or(format!("the subPath of its volume {} must be relative, and without `..`", mount.name))
    }

    /// Fills in each `$(NAME)`, and says whether every pod would get just that. An unknown value is its name.
    fn expand(&self, expression: &str, container: &Container, template: Template<'_>) -> (String, bool) {
        let mut values = BTreeMap::<&str, (String, bool)>::new();
        let fill = |mut rest: &str, values: &BTreeMap<&str, (String, bool)>| {
            let (mut text, mut is_exact) = (String::new(), true);
            while let Some((before, (name, after))) =
                rest.split_once("$(").and_then(|(a, b)| Some((a, b.split_once(')')?)))
            {
                let (value, is_known) =
                    values.get(name).cloned().unwrap_or((names::label(name, names::LONGEST), false));
                text.extend([before, &value[..value.floor_char_boundary(LONGEST_PATH.saturating_sub(text.len()))]]);
                (rest, is_exact) = (after, is_exact && is_known);
            }
            (text + rest, is_exact)
        };
        for EnvVar { name, value, value_from } in container.env.iter().flatten() {
            let field = value_from.as_ref().and_then(|source| source.field_ref.as_ref());
            let is_open = |text: &&String| !is_sensitive(name) && self.objects.redactor.text(text) == **text;
            let value = match field {
                Some(field) => downward(&field.field_path, template),
                None => value.as_ref().filter(is_open).map(|text| fill(text, &values)),
            };
            values.extend(value.map(|value| (name.as_str(), value)));
        }
        fill(expression, &values)
    }
}

/// What the downward API says, and whether it says so in every pod of the template.
fn downward(path: &str, template: Template<'_>) -> Option<(String, bool)> {
    let keyed = |map: &Option<Strings>, key: &str| map.as_ref()?.get(key.trim_matches(['\'', '"', ']'])).cloned();
    let (field, key) = path.split_once('[').unwrap_or((path, ""));
    let value = match field {
        "metadata.name" => {
            let first = template.pods.first().map_or(template.subject.name, String::as_str);
            return Some((names::bare(first).into(), template.pods.len() == 1));
        }
        "metadata.namespace" => names::split(template.subject.name).0.into(),
        "metadata.labels" => keyed(&template.meta?.labels, key)?,
        "metadata.annotations" => keyed(&template.meta?.annotations, key)?,
        "spec.nodeName" => template.spec.node_name.clone()?,
        "spec.serviceAccountName" => template.spec.service_account_name.clone().unwrap_or("default".into()),
        _ => return None,
    };
    Some((value, true))
}
