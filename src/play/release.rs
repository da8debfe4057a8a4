//! What a scenario needs of a release of Kubernetes.

use csilab_cluster::objects::ResizeStatus::{ControllerResizeInProgress, NodeResizePending};
use csilab_sim::{Behaviour, Behaviours};

use crate::scenario::{ScenarioFile, Step};

/// What the scenario uses that a Kubernetes with these behaviours does not have.
pub(super) fn lack(behaviours: Behaviours, file: &ScenarioFile) -> Option<String> {
    let is_about_classes = |step: &Step| matches!(step, Step::ModifyClaim(_) | Step::CreateAttributesClass(_));
    let uses_classes = !file.attributes_classes.is_empty()
        || file.claims().any(|claim| claim.attributes_class.is_some())
        || file.steps.iter().any(is_about_classes);
    if uses_classes && !behaviours.has(Behaviour::AttributesClasses) {
        return Some("attributes classes".into());
    }
    // A claim's conditions tell the other two.
    let mut statuses = file.steps.iter().filter_map(|step| step.condition()?.resize);
    let status = statuses.find(|status| !matches!(status, ControllerResizeInProgress | NodeResizePending));
    status.filter(|_| !behaviours.has(Behaviour::ExpansionRecovery)).map(|status| format!("resize status {status:?}"))
}
