//! Takes out of a generated workload what only the mock can be told to be.

use csilab_cluster::objects::AccessMode;

use crate::external::DriverFile;
use crate::scenario::{DriverSpec, ScenarioFile, Step};

/// A real driver's capabilities and CSIDriver settings are its own, and so are its filesystems.
pub(super) fn to_driver(file: &mut ScenarioFile, driver: &DriverFile) {
    let DriverSpec { registered, requires_republish, .. } = file.driver.take().unwrap_or_default();
    file.driver = Some(DriverSpec { registered, requires_republish, ..DriverSpec::default() });
    let later = file
        .steps
        .iter_mut()
        .filter_map(|step| if let Step::CreateClaim(claim) = step { Some(&mut claim.0) } else { None });
    for claim in file.volumes.values_mut().flatten().chain(later) {
        (claim.fs_type, claim.mount_options) = (None, None);
        claim.access_mode.take_if(|mode| !driver.multi_node && AccessMode::allows_multi_attach(*mode));
    }
}
