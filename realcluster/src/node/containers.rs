//! Finds the running containers, in containerd's own directory.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::Client;
use csilab_cluster::objects::{PersistentVolumeClaim, Pod, VolumeMode};
use csilab_nodeemu::{Container, ContainerMount, Layout};
use csilab_sim::Host;
use csilab_sim::host::View;
use csilab_sim::sandbox::Process;
use csilab_sim::trace::Record;
use serde_json::Value;

use super::image::EXIT;
use crate::api::{POD_VARIABLE, text};

/// One node's.
#[derive(Default)]
pub(super) struct Containers {
    /// Every pod that has been made for the node, by UID. A container can outlive its object.
    pub pods: BTreeMap<String, Arc<Pod>>,
    /// By the runtime's directory for each. None for a sandbox, and for one that has ended.
    tasks: BTreeMap<String, Option<Running>>,
}

struct Running {
    pod: Arc<Pod>,
    container: Arc<Container>,
    /// Its place in the pod, the init containers first.
    place: usize,
    /// When it is to be told to exit, if it runs only for a time.
    ends_at: Option<Duration>,
    /// Its first process's directory in `/proc`.
    process: View,
    root: View,
}

/// A container's name, and the record of its start or its stop.
pub(super) type News = (String, Record);

impl Running {
    /// False if it is not yet listening.
    fn tell_to_exit(&self, code: u8) -> bool {
        self.root.write(EXIT, format!("{code}\n").as_bytes()).is_ok()
    }

    fn record(&self, running: bool) -> News {
        let (node, pod, uid) = (self.pod.node.clone(), self.pod.meta.name.clone(), self.pod.meta.uid.clone());
        (self.container.name.clone(), Record::Container { node, pod, uid, running })
    }
}

/// Until the start, the process is still runc's.
fn is_running(process: &View) -> bool {
    let stat = process.read("stat").unwrap_or_default();
    String::from_utf8_lossy(&stat).split_once("(sh) ").is_some_and(|(_, state)| !state.starts_with(['Z', 'X']))
}

/// Where to look.
pub(super) struct Runtime<'a> {
    pub host: &'a Host,
    pub layout: &'a Layout,
    pub store: &'a Client,
    pub process: &'a Process,
    pub state: &'a str,
}

impl Containers {
    fn running(&self, uid: &str) -> Vec<&Running> {
        let mut running: Vec<_> = self.tasks.values().flatten().filter(|it| it.pod.meta.uid == uid).collect();
        running.sort_by_key(|it| it.place);
        running
    }

    /// The init containers come first.
    pub fn of(&self, uid: &str) -> Vec<Arc<Container>> {
        self.running(uid).into_iter().map(|running| running.container.clone()).collect()
    }

    /// False if it is not yet listening.
    pub fn tell_to_exit(&self, container: &Arc<Container>, code: u8) -> bool {
        let mut all = self.tasks.values().flatten();
        all.find(|it| Arc::ptr_eq(&it.container, container)).is_none_or(|running| running.tell_to_exit(code))
    }

    /// Ends those whose time is up. A container that ended by itself might never be seen.
    pub fn end_timed(&mut self, now: Duration) {
        for running in self.tasks.values_mut().flatten() {
            if running.ends_at.is_some_and(|end| end <= now) && running.tell_to_exit(0) {
                running.ends_at = None;
            }
        }
    }

    /// The records of those that have stopped since the last call.
    pub fn take_stopped(&mut self) -> Vec<News> {
        let stopped = self.tasks.values_mut().filter_map(|task| task.take_if(|running| !is_running(&running.process)));
        stopped.map(|running| running.record(false)).collect()
    }

    /// The records of those that have started.
    pub fn take_started(&mut self, runtime: &Runtime<'_>) -> Vec<News> {
        let tasks = runtime.host.children(&format!("{}/io.containerd.runtime.v2.task/k8s.io", runtime.state));
        let mut records = Vec::new();
        for directory in tasks.unwrap_or_default() {
            if !self.tasks.contains_key(&directory)
                && let Some(task) = self.examine(runtime, &directory)
            {
                records.extend(task.as_ref().map(|running| running.record(true)));
                self.tasks.insert(directory, task);
            }
        }
        records
    }

    /// None while it cannot be told what the task is.
    fn examine(&self, runtime: &Runtime<'_>, directory: &str) -> Option<Option<Running>> {
        let Runtime { host, layout, store, .. } = runtime;
        let pid = String::from_utf8(host.read(&format!("{directory}/init.pid")).ok()?).ok()?;
        let inside = |path: &str| host.view_inside(runtime.process, &format!("/proc/{}{path}", pid.trim())).ok();
        let process = inside("").filter(is_running)?;
        let config: Value = serde_json::from_slice(&host.read(&format!("{directory}/config.json")).ok()?).ok()?;
        let mut variables = config["process"]["env"].as_array()?.iter().filter_map(|it| text(it).split_once('='));
        let Some((_, uid)) = variables.find(|(name, _)| *name == POD_VARIABLE) else { return Some(None) };
        let (pod, mut mounts) = (self.pods.get(uid)?.clone(), Vec::new());
        let (name, apps) = (text(&config["annotations"]["io.kubernetes.cri.container-name"]), pod.app_containers());
        let (place, spec) =
            pod.init_containers.iter().chain(apps.iter()).enumerate().find(|(_, it)| it.name == name)?;
        for (index, mount) in spec.mounts.iter().enumerate() {
            let given = config["mounts"].as_array()?.iter().find(|it| it["destination"] == format!("/v{index}"))?;
            let (source, view) = (text(&given["source"]).into(), inside(&format!("/root/v{index}"))?);
            mounts.push(ContainerMount::new(mount.volume.clone(), mount.sub_path.clone(), source, view));
        }
        // The runtime makes a node of its own for each device, so the one on the node stands for it.
        for volume in &spec.devices {
            let Some(pv) = pod
                .claim_of(volume)
                .and_then(|claim| store.get::<PersistentVolumeClaim>(claim).ok())
                .and_then(|it| it.volume.clone())
            else {
                continue;
            };
            let links =
                [Layout::csi_volume, Layout::local_volume].map(|link| link(layout, uid, VolumeMode::Block, &pv));
            let found = links.into_iter().find_map(|link| Some((host.view(&link, false).ok()?, link)));
            mounts.extend(found.map(|(view, link)| ContainerMount::new(volume.clone(), None, link, view)));
        }
        let container = Arc::new(Container::new(name.into(), mounts));
        let ends_at = spec.runs_for.map(|span| store.sim().clock().now() + span);
        Some(Some(Running { pod: pod.clone(), container, place, ends_at, process, root: inside("/root")? }))
    }
}
