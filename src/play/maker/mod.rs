//! Turns what a scenario says into API objects, and enters them in the catalog.

mod claims;
mod pods;
mod watch;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, Once};

use csilab_cluster::objects::{Secret, Strings};
use csilab_cluster::{Object, SidecarSettings};
use csilab_sim::lock::Mutex;
use csilab_sim::trace::Actor;

use super::deployment::Deployment;
use super::{Backend, Driver};
use crate::judge::{ClusterView, Judge};
use crate::scenario::{ClassSpec, Drivers, ScenarioFile, SnapshotClassSpec, Step, Templates};

/// Clones are handles to the same one.
#[derive(Clone)]
pub(super) struct Maker(Arc<Parts>);

pub(super) struct Parts {
    view: Arc<ClusterView>,
    judge: Option<Judge>,
    drivers: Drivers,
    /// By driver number.
    providers: Vec<Provider>,
    classes: BTreeMap<String, Option<ClassSpec>>,
    snapshot_classes: BTreeMap<String, Option<SnapshotClassSpec>>,
    templates: Mutex<Templates>,
    /// The node of the first pod that uses each claim, if a provider selects nodes.
    first_users: BTreeMap<String, String>,
    watching_controllers: Once,
}

/// A driver, and how its sidecars make things.
struct Provider {
    driver: Arc<dyn Driver>,
    provisioner: SidecarSettings,
    snapshotter: SidecarSettings,
    /// Whether a claim without a class is provisioned for a node.
    selects_nodes: bool,
}

impl Deref for Maker {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Maker {
    pub fn new(
        view: &Arc<ClusterView>,
        deployments: &[Deployment],
        judge: &Option<Judge>,
        file: &ScenarioFile,
    ) -> Maker {
        let provider = |deployment: &Deployment| {
            let flags = file.flags_of(deployment.number);
            Provider {
                driver: deployment.driver.clone(),
                provisioner: flags.settings(Actor::Provisioner),
                snapshotter: flags.settings(Actor::Snapshotter),
                selects_nodes: (deployment.number == 0 && file.selects_nodes) || flags.is_node_deployment(),
            }
        };
        let (providers, mut first_users) = (Vec::from_iter(deployments.iter().map(provider)), BTreeMap::new());
        let (selects_nodes, mut templates) = (providers.iter().any(|it| it.selects_nodes), Templates::default());
        // A pod may come before its claim, and must know whether that will be a block volume.
        for step in file.steps.iter().rev() {
            match step {
                Step::CreateClaim(claim) => view.catalog.add_spec(&[claim.name()], claim),
                Step::CreatePod(pod) if selects_nodes => {
                    let node = pod.node.as_deref().unwrap_or(view.nodes[0].name());
                    let claims = pod.volumes.iter().filter_map(|usage| usage.claim_in(&pod.name));
                    first_users.extend(claims.map(|claim| (claim, node.to_owned())));
                }
                _ => {}
            }
            templates.add(step);
        }
        Maker(Arc::new(Parts {
            view: view.clone(),
            judge: judge.clone(),
            drivers: file.drivers(),
            providers,
            classes: file.classes.clone(),
            snapshot_classes: file.snapshot_classes.clone(),
            templates: Mutex::new(templates),
            first_users,
            watching_controllers: Once::new(),
        }))
    }

    /// Gets ready for whatever the scheduler and the controllers will do because of this step.
    pub fn expect(&self, backend: &impl Backend, step: &Step) {
        if step.needs_scheduler() || step.needs_controllers() {
            self.templates.lock().add(step);
            self.watching_controllers.call_once(|| self.watch_controllers(backend.objects()));
            backend.require_workloads();
        }
    }

    pub fn secret(&self, name: &str, data: &Strings) -> Secret {
        data.iter().for_each(|(key, value)| self.view.sim().trace().add_keyed_secret(key, value));
        self.judge
            .iter()
            .filter(|_| data.is_empty())
            .for_each(|judge| judge.with(|it| _ = it.empty_secrets.insert(name.into())));
        let mut secret = Secret::named(name);
        secret.data = data.clone();
        secret
    }
}
