//! Takes out of a generated workload what its driver or its release cannot do.

use csilab_cluster::objects::AccessMode;
use csilab_sim::{Behaviour, Release};

use crate::scenario::{DriverFile, DriverSpec, ScenarioFile, Step};

/// A real driver's capabilities and CSIDriver settings are its own, and so are its filesystems. Doing it twice changes nothing.
pub(super) fn to_driver(file: &mut ScenarioFile, driver: &DriverFile) {
    // It registers before step 1, since it may need its nodes' topology to provision.
    let DriverSpec { requires_republish, registrar_restarts, .. } = file.driver.take().unwrap_or_default();
    file.driver = Some(DriverSpec { requires_republish, registrar_restarts, ..DriverSpec::default() });
    // Only its own parameters mean anything to it, and its credentials must not give way to a class's.
    file.classes.values_mut().flatten().for_each(|class| class.parameters = None);
    file.attributes_classes.values_mut().for_each(|class| *class = driver.mutable_parameters.clone());
    if driver.mutable_parameters.is_empty() {
        drop_attributes_classes(file);
    }
    file.steps.retain(|step| !matches!(step, Step::DeleteCsiDriver(_) | Step::CreateCsiDriver(_)));
    let later = file
        .steps
        .iter_mut()
        .filter_map(|step| if let Step::CreateClaim(claim) = step { Some(&mut claim.0) } else { None });
    for claim in file.volumes.values_mut().flatten().chain(later) {
        (claim.fs_type, claim.mount_options) = (None, None);
        claim.access_mode.take_if(|mode| !driver.multi_node && AccessMode::allows_multi_attach(*mode));
    }
}

pub(super) fn to_release(file: &mut ScenarioFile, release: Release) {
    if !release.has(Behaviour::AttributesClasses) {
        drop_attributes_classes(file);
    }
}

fn drop_attributes_classes(file: &mut ScenarioFile) {
    file.attributes_classes.clear();
    file.steps.retain(|step| !matches!(step, Step::ModifyClaim(_)));
}
