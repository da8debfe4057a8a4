use csilab_cluster::objects::{Node, VolumeMode};
use csilab_cluster::{ApiFault, Kind};
use csilab_sim::Bug;
use csilab_sim::host::BASE;
use csilab_sim::trace::{Cause, Phase};
use serde_json::json;

use super::Reconstruction;
use crate::volume_manager::actual::MountState::{self, Mounted, NotMounted, Uncertain};
use crate::volume_manager::fixtures::{DRIVER, NODE, Parts, spec, to_mount, unique};

/// What an earlier kubelet left on the node.
impl Parts {
    fn leave_file(&self, directory: &str, text: &str) {
        self.process.host.mkdir_all(directory).unwrap();
        self.process.host.write(&format!("{directory}/vol_data.json"), text.as_bytes()).unwrap();
    }

    /// Returns the pod's directory for it.
    fn leave_csi_volume(&self, uid: &str, name: &str, text: &str) -> String {
        let directory = self.process.layout.csi_volume(uid, VolumeMode::Filesystem, name);
        self.leave_file(&directory, text);
        directory
    }

    fn leave_mount(&self, target: &str) {
        let (host, source) = (&self.process.host, format!("{BASE}/disk"));
        host.mkdir_all(&source).and(host.mkdir_all(target)).and(host.bind(&source, target, false)).unwrap();
    }
}

fn vol_data(name: &str, mode: &str) -> String {
    json!({"driverName": DRIVER, "volumeHandle": name, "specVolID": name, "volumeLifecycleMode": mode}).to_string()
}

async fn reconstruct(parts: &Parts) -> Reconstruction {
    let mut reconstruction = Reconstruction::new(&parts.process, &parts.plugins, &parts.state, &parts.generator);
    match reconstruction.is_legacy() {
        true => reconstruction.run_legacy().await,
        false => reconstruction.run().await,
    }
    reconstruction
}

/// The state of the volume's device, and of the pod's mount.
fn states(parts: &Parts, uid: &str, volume: &str) -> Option<(MountState, MountState)> {
    let actual = &parts.state.lock().actual;
    Some((actual.volume(volume)?.device, actual.mount(uid, volume)?.state))
}

fn phases(parts: &Parts) -> Vec<Phase> {
    parts.failures().iter().map(|failed| failed.kind.unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_csi_volume_comes_back_uncertain_whether_or_not_it_is_mounted() {
    let (parts, volume) = (Parts::new(&[]), unique("data"));
    parts.leave_mount(&(parts.leave_csi_volume("a", "data", &vol_data("data", "Persistent")) + "/mount"));
    parts.leave_csi_volume("b", "data", &vol_data("data", "Persistent"));
    reconstruct(&parts).await;
    assert_eq!(["a", "b"].map(|uid| states(&parts, uid, &volume)), [Some((Uncertain, Uncertain)); 2]);
    let actual = &parts.state.lock().actual;
    assert!(actual.volume(&volume).unwrap().reconstructed && actual.mount("a", &volume).unwrap().reconstructed);
}

#[tokio::test(start_paused = true)]
async fn an_inline_volume_is_its_pods_own_and_has_no_device() {
    let parts = Parts::new(&[]);
    parts.leave_csi_volume("a", "scratch", &vol_data("scratch", "Ephemeral"));
    reconstruct(&parts).await;
    assert_eq!(states(&parts, "a", "kubernetes.io/csi/a-scratch"), Some((NotMounted, Uncertain)));
}

#[tokio::test(start_paused = true)]
async fn a_raw_device_is_rebuilt_from_the_plugins_file() {
    let parts = Parts::new(&[]);
    let layout = &parts.process.layout;
    parts.process.host.mkdir_all(&layout.csi_volume("a", VolumeMode::Block, "data")).unwrap();
    parts.leave_file(&(layout.csi_block("data") + "/data"), &vol_data("data", ""));
    reconstruct(&parts).await;
    assert_eq!(states(&parts, "a", &unique("data")), Some((Uncertain, Uncertain)));
    assert!(parts.state.lock().actual.volume(&unique("data")).unwrap().spec.is_block());
}

#[tokio::test(start_paused = true)]
async fn a_staged_volume_without_a_pod_directory_is_not_found() {
    let parts = Parts::new(&[]);
    let staging = parts.process.layout.csi_staging(DRIVER, "data");
    parts.leave_file(&staging, &vol_data("data", ""));
    parts.leave_mount(&(staging + "/globalmount"));
    assert!(!reconstruct(&parts).await.awaits_node());
    assert!(parts.state.lock().actual.volume(&unique("data")).is_none());
}

#[tokio::test(start_paused = true)]
async fn the_node_is_read_until_it_says_which_volumes_are_attachable() {
    let parts = Parts::new(&[]);
    for name in ["listed", "unlisted"] {
        parts.leave_csi_volume("a", name, &vol_data(name, "Persistent"));
    }
    parts.process.client.update(NODE, |node: &mut Node| node.volumes_attached = [unique("listed")].into()).unwrap();
    let mut reconstruction = reconstruct(&parts).await;
    parts.api.add_fault(ApiFault::new(Kind::Node));
    assert!(reconstruction.read_node().is_err() && reconstruction.awaits_node());
    assert!(reconstruction.read_node().is_ok() && !reconstruction.awaits_node());
    assert_eq!(Vec::from_iter(parts.state.lock().actual.attachable_volumes()), [&unique("listed").into()]);
}

#[tokio::test(start_paused = true)]
async fn unusable_metadata_defeats_the_one_forced_unmount_too() {
    for text in [None, Some(""), Some("{\"driverName\":")] {
        let parts = Parts::new(&[]);
        let directory = parts.process.layout.csi_volume("a", VolumeMode::Filesystem, "data");
        parts.leave_mount(&format!("{directory}/mount"));
        text.inspect(|text| parts.leave_file(&directory, text));
        let mut reconstruction = reconstruct(&parts).await;
        reconstruction.clean_failed();
        assert!(reconstruction.failed.is_empty());
        assert_eq!(phases(&parts), [Phase::Reconstruct, Phase::NewUnmounter], "{text:?}");
        assert!(parts.failures().iter().all(|failed| failed.cause == Some(Cause::UnusableMetadata)));
        assert_eq!(parts.process.host.mount_depth(&format!("{directory}/mount")), Ok(1));
        assert_eq!(parts.state.lock().actual.mounts().count(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_local_directory_always_fails_and_is_unmounted_unless_its_pod_wants_it() {
    let parts = Parts::new(&[]);
    let targets = ["gone", "stays"].map(|uid| parts.process.layout.local_volume(uid, VolumeMode::Filesystem, "data"));
    targets.iter().for_each(|target| parts.leave_mount(target));
    let mut reconstruction = reconstruct(&parts).await;
    parts.state.lock().desired.add(to_mount("stays", spec("data")), false);
    reconstruction.clean_failed();
    assert!(parts.executor.is_pending("data", Some("gone")), "it is keyed by the bare name");
    parts.idle("data").await;
    assert_eq!(phases(&parts), [Phase::Reconstruct; 2]);
    assert_eq!(targets.map(|target| parts.process.host.mount_depth(&target).unwrap()), [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn an_unknown_plugins_directory_is_reported_and_left_alone() {
    let parts = Parts::new(&[]);
    let target = parts.process.layout.pod_volume("a", VolumeMode::Filesystem, "kubernetes.io/nfs", "data");
    parts.leave_mount(&target);
    reconstruct(&parts).await.clean_failed();
    parts.idle("data").await;
    assert_eq!((phases(&parts), parts.process.host.mount_depth(&target)), (vec![Phase::Reconstruct], Ok(1)));
}

#[tokio::test(start_paused = true)]
async fn the_legacy_flow_checks_the_mount_and_skips_what_is_desired() {
    let parts = Parts::new(&[Bug::ReconstructWrongPath]);
    for name in ["unwanted", "wanted"] {
        parts.leave_mount(&(parts.leave_csi_volume("a", name, &vol_data(name, "Persistent")) + "/mount"));
    }
    // Only a mount at the wrong path passes this bug's check.
    let misplaced = parts.process.layout.csi_volume("a", VolumeMode::Filesystem, "misplaced");
    parts.leave_mount(&misplaced);
    parts.leave_file(&misplaced, &vol_data("misplaced", "Persistent"));
    parts.state.lock().desired.add(to_mount("a", spec("wanted")), true);
    reconstruct(&parts).await;
    let found = ["misplaced", "unwanted", "wanted"].map(|name| states(&parts, "a", &unique(name)));
    assert_eq!(found, [Some((Mounted, Mounted)), None, None]);
    assert_eq!(Vec::from_iter(parts.failures().into_iter().map(|failed| failed.volume)), ["unwanted"]);
    assert!(parts.state.lock().desired.volume(&unique("wanted")).unwrap().reported_in_use);
}
