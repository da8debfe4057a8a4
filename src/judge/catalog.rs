//! The volumes and pods that a run has made, and how to recognise them in calls and paths.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use csilab_cluster::names;
use csilab_cluster::objects::{Pod, VolumeMode};
use csilab_nodeemu::Layout;
use csilab_sim::host::names_in;
use csilab_sim::lock::Mutex;

use crate::scenario::{Local, VolumeSpec};

const UID_LENGTH: usize = 36;

pub(crate) struct Volume {
    /// Unique in the run: its handle or, for a local volume, its PV's name.
    pub id: String,
    /// Its name in the scenario.
    pub name: String,
    /// What the kubelet calls it: its PV's name or, if inline, its name in the pod.
    pub spec_name: String,
    pub spec: Arc<VolumeSpec>,
    /// Its driver's [number](crate::scenario::Drivers).
    pub driver: usize,
    /// The UID of the pod in which it is inline.
    pub inline_in: Option<String>,
    /// Where its data lives, if that is known.
    pub backing: Option<String>,
}

impl Volume {
    /// A pod's entry for it: for CSI the directory that holds the target, for a raw device a link.
    pub fn pod_entry(&self, layout: &Layout, uid: &str) -> String {
        let mode = if self.spec.is_block() { VolumeMode::Block } else { VolumeMode::Filesystem };
        match self.spec.local {
            Some(_) => layout.local_volume(uid, mode, &self.spec_name),
            None => layout.csi_volume(uid, mode, &self.spec_name),
        }
    }

    /// The path that leads a pod to its data.
    pub fn pod_path(&self, layout: &Layout, uid: &str) -> String {
        self.pod_entry(layout, uid) + if self.is_csi_filesystem() { "/mount" } else { "" }
    }

    /// Where the kubelet binds a raw device for a pod.
    pub fn block_bind(&self, layout: &Layout, uid: &str) -> String {
        match self.spec.local {
            Some(_) => {
                format!("{}/plugins/kubernetes.io~local-volume/volumeDevices/{}/{uid}", layout.root(), self.spec_name)
            }
            None => format!("{}/dev/{uid}", layout.csi_block(&self.spec_name)),
        }
    }

    pub fn is_csi_filesystem(&self) -> bool {
        self.spec.local.is_none() && !self.spec.is_block()
    }
}

#[derive(Default)]
pub(crate) struct Catalog(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    drivers: Vec<Arc<str>>,
    /// The scenario's description of each claim, by name and by UID.
    specs: BTreeMap<String, Arc<VolumeSpec>>,
    /// By ID, by PV name, by the hash in its staging path and, if inline, by `uid/name`.
    volumes: BTreeMap<String, Arc<Volume>>,
    /// The names of PVs that the provisioner's flags have cut too short to hold a UID.
    short_names: BTreeSet<String>,
    /// By ID: the earlier PVs that have had the handle of the latest.
    twins: BTreeMap<String, Vec<Arc<Volume>>>,
    /// By name, oldest first.
    claims: BTreeMap<String, Vec<Arc<Volume>>>,
    has_local_directories: bool,
    pods_by_uid: BTreeMap<String, Arc<Pod>>,
    /// By name, oldest first.
    pods: BTreeMap<String, Vec<Arc<Pod>>>,
}

impl Catalog {
    /// They come in the order of their numbers.
    pub fn add_driver(&self, name: String) {
        self.0.lock().drivers.push(name.into());
    }

    /// The name that the driver with this number gave itself.
    pub fn driver(&self, number: usize) -> Arc<str> {
        self.0.lock().drivers.get(number).cloned().unwrap_or_default()
    }

    pub fn driver_number(&self, name: &str) -> usize {
        self.0.lock().drivers.iter().position(|it| **it == *name).unwrap_or(0)
    }

    /// The directory that holds a volume's staging path.
    pub fn staging(&self, layout: &Layout, volume: &Volume) -> String {
        layout.csi_staging(&self.driver(volume.driver), &volume.id)
    }

    pub fn add_spec(&self, keys: &[&str], spec: &VolumeSpec) {
        let spec = Arc::new(spec.clone());
        self.0.lock().specs.extend(keys.iter().map(|key| (key.to_string(), spec.clone())));
    }

    pub fn has_spec(&self, key: &str) -> bool {
        self.0.lock().specs.contains_key(key)
    }

    pub fn spec(&self, key: &str) -> Arc<VolumeSpec> {
        self.0.lock().specs.get(key).cloned().unwrap_or_default()
    }

    pub fn add_volume(&self, volume: Volume) {
        let (volume, mut tables) = (Arc::new(volume), self.0.lock());
        let spec_key = match &volume.inline_in {
            Some(uid) => format!("{uid}/{}", volume.spec_name),
            None => {
                tables.claims.entry(volume.name.clone()).or_default().push(volume.clone());
                tables.short_names.extend((volume.spec_name.len() < UID_LENGTH).then(|| volume.spec_name.clone()));
                volume.spec_name.clone()
            }
        };
        if let Some(earlier) = tables.volumes.get(&volume.id).cloned() {
            tables.twins.entry(volume.id.clone()).or_default().push(earlier);
        }
        tables.has_local_directories |= volume.spec.local == Some(Local::Directory);
        let keys = [spec_key, names::sha256_hex(&[&volume.id]), volume.id.clone()];
        tables.volumes.extend(keys.map(|key| (key, volume.clone())));
    }

    pub fn add_pod(&self, pod: &Arc<Pod>) {
        let mut tables = self.0.lock();
        tables.pods_by_uid.insert(pod.meta.uid.clone(), pod.clone());
        tables.pods.entry(pod.meta.name.clone()).or_default().push(pod.clone());
    }

    /// By ID or by PV name.
    pub fn volume(&self, key: &str) -> Option<Arc<Volume>> {
        self.0.lock().volumes.get(key).cloned()
    }

    /// Whether the volume with this ID is known, and every claim that has had it passes the test. A call may be for any.
    pub fn all_claims_of(&self, id: &str, test: impl Fn(&VolumeSpec) -> bool) -> bool {
        let tables = self.0.lock();
        tables.volumes.get(id).is_some_and(|volume| test(&volume.spec))
            && tables.twins.get(id).into_iter().flatten().all(|twin| test(&twin.spec))
    }

    /// Whether several PVs have had this handle.
    pub fn has_twins(&self, id: &str) -> bool {
        self.0.lock().twins.contains_key(id)
    }

    pub fn has_local_directories(&self) -> bool {
        self.0.lock().has_local_directories
    }

    pub fn volumes(&self) -> Vec<Arc<Volume>> {
        let tables = self.0.lock();
        tables.volumes.iter().filter(|(key, volume)| **key == volume.id).map(|(_, volume)| volume.clone()).collect()
    }

    /// The latest of that name.
    pub fn claim(&self, name: &str) -> Option<Arc<Volume>> {
        self.0.lock().claims.get(name)?.last().cloned()
    }

    /// The volume that a pod, or its kubelet, calls by this name.
    pub fn volume_of(&self, uid: Option<&str>, name: &str) -> Option<Arc<Volume>> {
        let inline = uid.and_then(|uid| self.volume(&[uid, name].join("/")));
        let claim = || self.claim(uid.and_then(|uid| self.pod_by_uid(uid))?.claim_of(name)?);
        inline.or_else(claim).or_else(|| self.claim(name)).or_else(|| self.volume(name))
    }

    pub fn volumes_of(&self, pod: &Pod) -> Vec<Arc<Volume>> {
        self.volumes_named(pod, pod.volumes.keys())
    }

    /// With those that had its claims' names before: an old pod may have had one of them.
    pub fn volumes_ever_of(&self, pod: &Pod) -> Vec<Arc<Volume>> {
        let (mut volumes, tables) = (self.volumes_of(pod), self.0.lock());
        let earlier = pod.claims().filter_map(|claim| Some(tables.claims.get(claim)?.split_last()?.1));
        volumes.extend(earlier.flatten().cloned());
        volumes
    }

    /// Those of a pod's volumes that a container mounts. The kubelet sets no other up.
    pub fn volumes_in_use(&self, pod: &Pod) -> Vec<Arc<Volume>> {
        self.volumes_named(pod, pod.volumes.keys().filter(|name| pod.uses(name)))
    }

    fn volumes_named<'a>(&self, pod: &Pod, names: impl Iterator<Item = &'a String>) -> Vec<Arc<Volume>> {
        let find = |name: &String| match pod.claim_of(name) {
            Some(claim) => self.claim(claim),
            None => self.volume(&format!("{}/{name}", pod.meta.uid)),
        };
        names.filter_map(find).collect()
    }

    /// Every pod that has had this name, oldest first.
    pub fn pods_named(&self, name: &str) -> Vec<Arc<Pod>> {
        self.0.lock().pods.get(name).cloned().unwrap_or_default()
    }

    pub fn pod_by_uid(&self, uid: &str) -> Option<Arc<Pod>> {
        self.0.lock().pods_by_uid.get(uid).cloned()
    }

    pub fn pods(&self) -> Vec<Arc<Pod>> {
        self.0.lock().pods_by_uid.values().cloned().collect()
    }

    /// The pod that a path under a kubelet's root belongs to.
    pub fn pod_at(&self, path: &str) -> Option<Arc<Pod>> {
        let tables = self.0.lock();
        generated_names(path).find_map(|name| tables.pods_by_uid.get(name)).cloned()
    }

    /// The volume and the pod that a path under a kubelet's root belongs to.
    pub fn owners_of(&self, path: &str) -> (Option<Arc<Volume>>, Option<Arc<Pod>>) {
        let (pod, tables) = (self.pod_at(path), self.0.lock());
        let inline = || {
            let uid = &pod.as_ref().filter(|pod| pod.volumes.values().any(|volume| volume.inline.is_some()))?.meta.uid;
            names_in(path).skip(5).find_map(|name| tables.volumes.get(&format!("{uid}/{name}")))
        };
        let mut names = names_in(path).filter(|name| name.len() >= UID_LENGTH || tables.short_names.contains(*name));
        (names.find_map(|name| tables.volumes.get(name)).or_else(inline).cloned(), pod)
    }
}

/// The names in a path that are long enough to hold a UID.
fn generated_names(path: &str) -> impl Iterator<Item = &str> {
    names_in(path).filter(|name| name.len() >= UID_LENGTH)
}
