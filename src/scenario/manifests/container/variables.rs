//! A container's variables: its own, those of ConfigMaps and Secrets, and the downward API's.

use csilab_cluster::Quantity;
use csilab_cluster::objects::Strings;

use super::Container;
use crate::scenario::manifests::object::{Field, find};

/// Variables that refer to each other can double at every step. No program could start with more than this.
const MOST_EXPANDED: usize = 4 << 20;
/// No pod of the driver exists anywhere but in the sandbox.
const UID: &str = "00000000-0000-4000-8000-000000000000";

impl Container<'_> {
    /// Fills in `$(NAME)`. As in Kubernetes, an unknown one stays, and `$$` is `$`.
    pub(super) fn expand(&self, mut rest: &str) -> String {
        let mut text = String::new();
        while let Some((before, after)) = rest.split_once('$').filter(|_| self.expanded.get() < MOST_EXPANDED) {
            let reference =
                after.strip_prefix('(').and_then(|it| it.split_at(it.floor_char_boundary(256)).0.split_once(')'));
            let known = reference.and_then(|(name, _)| Some((self.env.get(name)?.as_str(), &after[name.len() + 2..])));
            let (value, after) = known.unwrap_or(("$", after.strip_prefix('$').unwrap_or(after)));
            text.extend([before, value]);
            self.expanded.update(|bytes| bytes + value.len());
            rest = after;
        }
        text + rest
    }

    /// The keys of a ConfigMap or a Secret, each with its value or, for a Secret, with `SECRET/KEY`.
    pub(super) fn data(&mut self, kind: &str, name: &Field<'_>, is_optional: bool) -> Strings {
        let (name, namespace) = (name.text(), self.workload.namespace());
        let Some(object) = find(self.objects, kind, namespace, &name) else {
            self.lacks.extend((!is_optional).then(|| format!("the {kind} {name}, which is not among the manifests")));
            return Strings::new();
        };
        let data = object.at("data").strings().into_iter().chain(object.at("stringData").strings());
        data.map(|(key, value)| (key.clone(), if kind == "Secret" { format!("{name}/{key}") } else { value })).collect()
    }

    pub(super) fn add_all_variables(&mut self, source: &Field<'_>) {
        for (kind, reference) in [("ConfigMap", source.at("configMapRef")), ("Secret", source.at("secretRef"))] {
            if reference.is_given() {
                let data = self.data(kind, &reference.at("name"), reference.at("optional").is_true());
                let variables = if kind == "Secret" { &mut self.secret_env } else { &mut self.env };
                variables.extend(data.into_iter().map(|(key, value)| (source.at("prefix").text() + &key, value)));
            }
        }
    }

    pub(super) fn add_variable(&mut self, variable: &Field<'_>) {
        let (name, from) = (variable.at("name").text(), variable.at("valueFrom"));
        let is_secret = from.at("secretKeyRef").is_given();
        let (kind, reference) = if is_secret { ("Secret", "secretKeyRef") } else { ("ConfigMap", "configMapKeyRef") };
        let value = match from.at(reference) {
            it if it.is_given() => {
                self.data(kind, &it.at("name"), it.at("optional").is_true()).remove(&it.at("key").text())
            }
            _ if from.is_given() => self.downward(&from),
            _ => Some(self.expand(&variable.at("value").text())),
        };
        let Some(value) = value.filter(|_| !name.is_empty() && !name.contains(['=', '\0'])) else { return };
        let (own, other) =
            if is_secret { (&mut self.secret_env, &mut self.env) } else { (&mut self.env, &mut self.secret_env) };
        other.remove(&name);
        own.insert(name, value);
    }

    /// What the downward API says for a `fieldRef` or a `resourceFieldRef` in `source`.
    pub(super) fn downward(&mut self, source: &Field<'_>) -> Option<String> {
        if let Some(resource) = source.at("resourceFieldRef.resource").given() {
            return Some(self.amount(&resource, &source.at("resourceFieldRef.divisor").text()));
        }
        let (path, template) = (source.at("fieldRef.fieldPath").text(), self.workload.at("spec.template"));
        let account =
            ["spec.serviceAccountName", "spec.serviceAccount"].iter().find_map(|key| template.at(key).given());
        let (map, key) =
            path.split_once('[').map_or((&*path, None), |(map, key)| (map, Some(key.trim_matches(['\'', '"', ']']))));
        Some(match (map, key) {
            ("spec.nodeName", _) => "{node}".into(),
            ("spec.serviceAccountName", _) => account.unwrap_or("default".into()),
            ("metadata.name", _) => format!("{}-{{node}}", self.workload.name()),
            ("metadata.namespace", _) => self.workload.namespace().into(),
            ("metadata.uid", _) => UID.into(),
            ("status.podIP" | "status.podIPs" | "status.hostIP" | "status.hostIPs", _) => "127.0.0.1".into(),
            ("metadata.labels" | "metadata.annotations", Some(key)) => {
                template.at(map).strings().remove(key).unwrap_or_default()
            }
            ("metadata.labels" | "metadata.annotations", None) => template
                .at(map)
                .strings()
                .iter()
                .map(|(key, value)| format!("{key}={value:?}"))
                .collect::<Vec<_>>()
                .join("\n"),
            _ => {
                self.lacks.push(format!("the field `{path}`, which the downward API does not have"));
                return None;
            }
        })
    }

    /// A request or a limit, rounded up to the divisor. Without a limit, Kubernetes gives what the node has.
    fn amount(&self, resource: &str, divisor: &str) -> String {
        let number = |text: &str| match text.strip_suffix('m') {
            Some(thousandths) => thousandths.parse::<f64>().ok().map(|number| number / 1000.0),
            None => text.parse().ok().or_else(|| text.parse::<Quantity>().ok().map(|it| it.0 as f64)),
        };
        let of_node = if resource.ends_with("cpu") { 2.0 } else { (8_u64 << 30) as f64 };
        let default = if resource.starts_with("limits") { of_node } else { 0.0 };
        let amount = number(&self.field.at("resources").at(resource).text()).unwrap_or(default);
        ((amount / number(divisor).filter(|it| *it > 0.0).unwrap_or(1.0)).ceil() as u64).to_string()
    }
}
