//! Fills in the Secrets that a driver file only refers to.

use std::collections::BTreeMap;

use base64::Engine;
use csilab_cluster::names::NAMESPACE;
use csilab_cluster::objects::Strings;

use super::object::{Object, find};
use crate::scenario::{DriverFile, Secrets};

const PREFIX: &str = "csi.storage.k8s.io/";

pub(super) fn resolve(objects: &[Object], file: &mut DriverFile, ignored: &mut Vec<String>) {
    for pod in file.pod.iter_mut().chain(&mut file.controller_pod) {
        let namespace = pod.namespace().to_owned();
        let mut value = |(name, reference): (&String, &String)| {
            let found =
                reference.split_once('/').and_then(|(secret, key)| data(objects, &namespace, secret)?.remove(key));
            ignored.extend(
                found.is_none().then(|| format!("`{name}`: the Secret's key {reference} is not among the objects")),
            );
            Some((name.clone(), found?))
        };
        pod.secret_values = as_text(pod.secret_env.iter().filter_map(&mut value).collect());
        pod.volumes
            .iter_mut()
            .for_each(|it| it.secret_values = it.secret_files.iter().filter_map(&mut value).collect());
    }
    if objects.is_empty() {
        return;
    }
    let Secrets {
        provisioner,
        controller_publish,
        node_stage,
        node_publish,
        controller_expand,
        node_expand,
        snapshotter,
    } = &mut file.secrets;
    let (class, snapshot_class) =
        (take_references(&mut file.parameters), take_references(&mut file.snapshot_parameters));
    let uses = [
        ("provisioner", "provisioner", &class, provisioner),
        ("controller-publish", "controllerPublish", &class, controller_publish),
        ("node-stage", "nodeStage", &class, node_stage),
        ("node-publish", "nodePublish", &class, node_publish),
        ("controller-expand", "controllerExpand", &class, controller_expand),
        ("node-expand", "nodeExpand", &class, node_expand),
        ("snapshotter", "snapshotter", &snapshot_class, snapshotter),
    ];
    for (usage, key, references, own) in uses.into_iter().filter(|(.., own)| own.is_empty()) {
        let part = |part| {
            [format!("{usage}-secret-{part}"), format!("secret-{part}")].iter().find_map(|it| references.get(it))
        };
        let Some(name) = part("name") else { continue };
        let namespace = part("namespace").filter(|it| !it.contains("${")).map_or(NAMESPACE, String::as_str);
        match data(objects, namespace, name) {
            Some(data) => *own = as_text(data),
            None => {
                ignored.push(format!("the Secret {name}, which is not among the objects; give it as `secrets.{key}`"))
            }
        }
    }
}

/// The suite makes Secrets of its own, which these would overrule.
fn take_references(parameters: &mut Strings) -> Strings {
    let references = parameters.extract_if(.., |key, _| key.starts_with(PREFIX) && key.contains("secret-name"));
    references.map(|(key, value)| (key[PREFIX.len()..].to_owned(), value)).collect()
}

fn data(objects: &[Object], namespace: &str, name: &str) -> Option<BTreeMap<String, Vec<u8>>> {
    let secret = find(objects, "Secret", namespace, name)?;
    let decode = |text: String| base64::engine::general_purpose::STANDARD.decode(text.replace(['\r', '\n'], "")).ok();
    let encoded = secret.at("data").strings().into_iter().filter_map(|(key, text)| Some((key, decode(text)?)));
    Some(encoded.chain(secret.at("stringData").strings().into_iter().map(|(key, text)| (key, text.into()))).collect())
}

fn as_text(data: BTreeMap<String, Vec<u8>>) -> Strings {
    data.into_iter().map(|(key, bytes)| (key, String::from_utf8_lossy(&bytes).into_owned())).collect()
}
