//! The sidecars in a driver's workloads, and their arguments.

#[cfg(feature = "cli")]
use serde_json::Value;

use super::container::Role;
#[cfg(feature = "cli")]
use super::object::Object;
use super::workload::Workload;
#[cfg(feature = "cli")]
use crate::scenario::SidecarFlags;

/// In the order of the keys of `sidecarFlags`.
pub(super) const ROLES: [Role; 5] =
    [Role::Provisioner, Role::Attacher, Role::Resizer, Role::Snapshotter, Role::Registrar];

impl Workload<'_> {
    /// The arguments of its sidecar, without the program.
    pub(super) fn arguments_of(&self, role: Role) -> Option<Vec<String>> {
        let words = self.sidecar(role)?.arguments.iter().map(|(word, _)| word.clone());
        Some(words.skip_while(|word| !word.starts_with('-')).collect())
    }
}

/// A workload that is part of a driver, for one who does not run that driver.
#[cfg(feature = "cli")]
pub(crate) struct DriverWorkload {
    pub flags: SidecarFlags,
    /// The name of its directory under the kubelet's `plugins`.
    pub directory: Option<String>,
    text: String,
}

#[cfg(feature = "cli")]
impl DriverWorkload {
    /// Each with its index. The others may be the ConfigMaps that its arguments draw on.
    pub fn among<'a>(documents: impl Iterator<Item = &'a Value>) -> Vec<(usize, DriverWorkload)> {
        // A pod is read as if it were a workload's template.
        let object = |json: &Value| match json["kind"].as_str()? {
            "Pod" if json["spec"]["containers"][1].is_object() => Some(
                serde_json::json!({"kind": "Deployment", "metadata": json["metadata"], "spec": {"template": json}}),
            ),
            kind => (kind == "ConfigMap" || json["spec"]["template"].is_object()).then(|| json.clone()),
        };
        let (indices, objects): (Vec<_>, Vec<_>) =
            documents.enumerate().filter_map(|(index, json)| Some((index, Object::unplaced(object(json)?)))).unzip();
        let of = |object| {
            let has_sidecars = |it: &Workload<'_>| ROLES.into_iter().any(|role| it.sidecar(role).is_some());
            let workload = Workload::of(object, &objects).filter(has_sidecars)?;
            let mut flags = SidecarFlags::default();
            for (list, role) in flags.lists().into_iter().zip(ROLES) {
                *list = workload.arguments_of(role).unwrap_or_default();
            }
            let path = workload.sidecar(Role::Registrar).and_then(|it| it.flag("kubelet-registration-path"));
            let directory = path.and_then(|(path, _)| Some(path.split_once("/plugins/")?.1.split_once('/')?.0.into()));
            Some(DriverWorkload { flags, directory, text: workload.spec.value.to_string() })
        };
        indices.into_iter().zip(&objects).filter_map(|(index, object)| Some((index, of(object)?))).collect()
    }

    /// Whether the name is in its arguments, its variables or its paths.
    pub fn names(&self, driver: &str) -> bool {
        self.text.contains(driver)
    }
}
