//! A container's mounts, each joined with its pod's volume.

use super::{Container, Mount};
use crate::scenario::driver_pod::{DriverVolume, clean, is_file_name};
use crate::scenario::manifests::object::Field;

impl<'a> Container<'a> {
    pub(super) fn add_mount(&mut self, field: Field<'a>) {
        let (name, volumes) = (field.at("name").text(), self.workload.at("spec.template.spec.volumes").items());
        let Some(source) = volumes.into_iter().find(|volume| volume.at("name").text() == name) else {
            return self.dangling.push(field.at("name"));
        };
        let part = clean(&field.at("subPath").given().unwrap_or_else(|| self.expand(&field.at("subPathExpr").text())));
        let host_path = source.at("hostPath.path").given().map(|path| clean(&format!("{path}{part}")));
        let outside = host_path.clone().unwrap_or_else(|| format!("{name}{part}")).trim_end_matches('/').to_owned();
        let mut volume = DriverVolume {
            mount_path: clean(&field.at("mountPath").text()),
            host_path,
            is_file: ["File", "FileOrCreate", "Socket"].contains(&&*source.at("hostPath.type").text()).then_some(true),
            mount_propagation: field.at("mountPropagation").parse().ok().flatten(),
            read_only: field.at("readOnly").is_true().then_some(true),
            ..DriverVolume::default()
        };
        let sources = source.at("projected.sources").items().into_iter().chain([source.clone()]);
        sources.for_each(|source| self.add_files(&source, &mut volume));
        for files in [&mut volume.files, &mut volume.secret_files] {
            let below =
                |(path, value): (String, String)| match format!("/{path}").strip_prefix(part.trim_end_matches('/'))? {
                    "" => Some((".".to_owned(), value)),
                    rest => Some((rest.strip_prefix('/').filter(|name| is_file_name(name))?.to_owned(), value)),
                };
            *files = std::mem::take(files).into_iter().filter_map(below).collect();
        }
        let known = ["name", "hostPath", "emptyDir", "configMap", "secret", "projected", "downwardAPI"];
        let other = source.value.as_object().into_iter().flatten().find(|(key, _)| !known.contains(&key.as_str()));
        self.lacks.extend(other.map(|(kind, _)| format!("the {kind} volume {name}; it gets an empty directory")));
        self.mounts.extend((volume.mount_path != "/").then_some(Mount { volume, outside, field, source }));
    }

    fn add_files(&mut self, source: &Field<'_>, volume: &mut DriverVolume) {
        for (kind, reference) in [("ConfigMap", source.at("configMap")), ("Secret", source.at("secret"))] {
            let Some(name) = ["name", "secretName"].map(|key| reference.at(key)).into_iter().find(Field::is_given)
            else {
                continue;
            };
            let (data, items) =
                (self.data(kind, &name, reference.at("optional").is_true()), reference.at("items").items());
            let chosen =
                items.iter().filter_map(|it| Some((it.at("path").text(), data.get(&it.at("key").text())?.clone())));
            let files = if kind == "Secret" { &mut volume.secret_files } else { &mut volume.files };
            files.extend(if items.is_empty() { data.clone() } else { chosen.collect() });
        }
        for item in source.at("downwardAPI.items").items() {
            volume.files.extend(self.downward(&item).map(|value| (item.at("path").text(), value)));
        }
        if source.at("serviceAccountToken").is_given() {
            self.lacks.push(format!("the projected token in {}", volume.mount_path));
        }
    }
}
