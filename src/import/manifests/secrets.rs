//! The Secrets that volumes refer to. Their keys are kept, and their values replaced.

use csilab_cluster::names::is_valid;
use csilab_cluster::objects::Strings;
use k8s_openapi::api::core::v1::SecretReference;

use super::account::Remark;
use super::redact::RESERVED;
use super::typed::given;
use super::{Importer, names};

/// A run gives these objects names of its own, so no Secret can be declared for them beforehand.
const UNKNOWABLE: [&str; 2] = ["${pv.name}", "${volumesnapshotcontent.name}"];

impl Importer<'_> {
    /// Adds it to the scenario, and gives its name there.
    pub(super) fn secret(&mut self, given: &str, user: &str) -> String {
        let (name, secrets) = (names::fitted(given), &self.objects.secrets);
        if self.draft.file.secrets.contains_key(&name) {
            return name;
        }
        let found = secrets.nearest(given, "").or_else(|| secrets.iter().find(|it| names::fitted(&it.given) == name));
        let (keys, comment) = match found {
            Some(found) => {
                (found.string_data.clone().unwrap_or_default(), format!("{}, with its values replaced", found.source))
            }
            None => {
                self.account.say(Remark::Assumed, user, format!("its Secret {given} is missing, and is made up"));
                (Strings::from([("key".into(), String::new())]), format!("Assumed for {user}"))
            }
        };
        let number = self.draft.file.secrets.len() + 1;
        let data = keys.into_keys().zip(1..).map(|(key, index)| (key, format!("replaced-{number}-{index}")));
        self.draft.file.secrets.insert(name.clone(), data.collect());
        self.draft.comments.insert(("secrets", name.clone()), comment);
        name
    }

    pub(super) fn secret_at(&mut self, reference: &Option<SecretReference>, user: &str) -> Option<String> {
        let SecretReference { name, namespace } = reference.as_ref()?;
        Some(self.secret(&names::within(namespace.as_deref().unwrap_or_default(), given(name)?), user))
    }

    /// A class's parameters without secrets' values, and with such names for Secrets as a scenario can declare.
    pub(super) fn class_parameters(&mut self, parameters: &Strings, source: &str) -> Strings {
        let mut parameters = self.objects.redactor.map(parameters);
        for (key, value) in
            parameters.iter_mut().filter(|(key, _)| key.starts_with(RESERVED) && key.contains("secret-name"))
        {
            let fixed = UNKNOWABLE.iter().fold(value.clone(), |text, template| text.replace(template, "any"));
            let fixed = if fixed.contains("${") { fixed } else { names::subdomain(&fixed) };
            if fixed != *value {
                self.account.say(
                    Remark::Changed,
                    source,
                    format!("`{key}` is {fixed}, for a scenario cannot declare {value}"),
                );
                *value = fixed;
            }
        }
        parameters
    }

    /// Adds the Secrets that a class names. `values` fill its templates. The error is what a sidecar would refuse.
    pub(super) fn secrets_of(&mut self, parameters: &Strings, values: &Strings, user: &str) -> Result<(), String> {
        let fill = |text: &String| {
            values.iter().fold(text.clone(), |text, (key, it)| text.replace(&format!("${{{key}}}"), it))
        };
        let mut refusal = None;
        for key in parameters.keys().filter(|key| key.starts_with(RESERVED)) {
            let Some(role) = key.strip_suffix("secret-name").or(key.strip_suffix("secret-namespace")) else { continue };
            match ["namespace", "name"].map(|part| parameters.get(&format!("{role}secret-{part}")).map(fill)) {
                [Some(namespace), Some(name)]
                    if is_valid(&name)
                        && names::fitted(&names::within(&namespace, &name)) == names::within(&namespace, &name) =>
                {
                    self.secret(&names::within(&namespace, &name), user);
                }
                [Some(namespace), Some(name)] => {
                    refusal = Some(format!("`{key}` gives no valid name: {namespace}/{name}"))
                }
                _ => refusal = Some(format!("`{role}secret-name` and `-namespace` must go together")),
            }
        }
        refusal.map_or(Ok(()), Err)
    }
}
