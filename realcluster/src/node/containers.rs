//! Finds the running containers, in containerd's own directory.

use std::collections::BTreeMap;
use std::sync::Arc;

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
    /// Its first process's directory in `/proc`.
    process: View,
    root: View,
}

impl Running {
    fn record(&self, running: bool) -> Record {
        let (node, pod, uid) = (self.pod.node.clone(), self.pod.meta.name.clone(), self.pod.meta.uid.clone());
        Record::Container { node, pod, uid, running }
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
    fn running(&self, uid: &str) -> Option<&Running> {
        self.tasks.values().flatten().find(|running| running.pod.meta.uid == uid)
    }

    pub fn get(&self, uid: &str) -> Option<Arc<Container>> {
        self.running(uid).map(|running| running.container.clone())
    }

    /// False if it is not yet listening.
    pub fn tell_to_exit(&self, uid: &str, code: u8) -> bool {
        self.running(uid).is_none_or(|running| running.root.write(EXIT, format!("{code}\n").as_bytes()).is_ok())
    }

    /// The records of those that have stopped since the last call.
    pub fn take_stopped(&mut self) -> Vec<Record> {
        let stopped = self.tasks.values_mut().filter_map(|task| task.take_if(|running| !is_running(&running.process)));
        stopped.map(|running| running.record(false)).collect()
    }

    /// The records of those that have started.
    pub fn take_started(&mut self, runtime: &Runtime<'_>) -> Vec<Record> {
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
        for (index, mount) in pod.mounts.iter().enumerate() {
            let given = config["mounts"].as_array()?.iter().find(|it| it["destination"] == format!("/v{index}"))?;
            let (source, view) = (text(&given["source"]).into(), inside(&format!("/root/v{index}"))?);
            mounts.push(ContainerMount::new(mount.volume.clone(), mount.sub_path.clone(), source, view));
        }
        // The runtime makes a node of its own for each device, so the one on the node stands for it.
        for volume in &pod.devices {
            let Some(pv) = store.get::<PersistentVolumeClaim>(volume).ok().and_then(|it| it.volume.clone()) else {
                continue;
            };
            let links =
                [Layout::csi_volume, Layout::local_volume].map(|link| link(layout, uid, VolumeMode::Block, &pv));
            let found = links.into_iter().find_map(|link| Some((host.view(&link, false).ok()?, link)));
            mounts.extend(found.map(|(view, link)| ContainerMount::new(volume.clone(), None, link, view)));
        }
        Some(Some(Running { pod, container: Arc::new(Container::new(mounts)), process, root: inside("/root")? }))
    }
}
