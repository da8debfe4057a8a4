//! Checks steps.

use csilab_cluster::{Kind, names};
use csilab_mockdriver::{Fault, When};
use csilab_proto::{Code, Method};
use csilab_sim::trace::Actor;

use super::{Checked, Names, key, member, namespaced_name, relative_path, require, secret};
use crate::scenario::{CallDriver, DriverSpec, Query, SnapshotSpec, Step, Tamper};
use crate::yaml::Place;

impl<'a> Names<'a> {
    pub(super) fn step(&mut self, step: &'a Step, at: &Place) -> Checked {
        use Step::*;
        let on = |node: &Option<String>| member("node", node.as_ref(), &self.nodes, at);
        match step {
            CreatePod(pod) => self.create_pod(pod, at),
            DeletePod(pod) => self.earlier_pod(&pod.name, &at.join("name")),
            RestartContainer(it) => {
                self.earlier_pod(&it.name, &at.join("name")).and(self.container(&it.name, it.container.as_ref(), at))
            }
            CreateStatefulSet(set) => self.stateful_set(set, at),
            CreateDeployment(deployment) => self.deployment(deployment, at),
            Scale(it) => {
                self.earlier_workload(&it.name, &at.join("name")).and(super::pod::replicas(Some(it.replicas), at))
            }
            RollOut(name) | DeleteWorkload(name) => self.earlier_workload(name, at),
            WriteFile(file) => {
                self.earlier_pod(&file.pod, &at.join("pod"))?;
                self.pod_file(&file.pod, &file.volume, at)?;
                self.container(&file.pod, file.container.as_ref(), at)?;
                relative_path(&file.path, &at.join("path"))
            }
            CreateSecret(spec) => secret(&spec.name, &spec.data, &at.join("name")),
            DeleteSecret(name) => member("secret", Some(name), &self.secrets, at),
            CreateClaim(spec) => {
                require(spec.name.is_some(), at, "the key `name` is missing").and(self.volume(spec.name(), spec, at))
            }
            DeleteClaim(name) => self.claim(Some(name), at),
            ExitContainer(it) => {
                self.earlier_pod(&it.name, &at.join("name")).and(self.container(&it.name, it.container.as_ref(), at))
            }
            ExpandClaim(claim) => self.csi_claim(&claim.name, &at.join("name")),
            ModifyClaim(claim) => self
                .csi_claim(&claim.name, &at.join("name"))
                .and(self.attributes_class(claim.attributes_class.as_ref(), at)),
            CreateAttributesClass(class) => super::storage::attributes_class(&class.name, &class.parameters, at),
            CreateSnapshot(snapshot) => self.snapshot(snapshot, at),
            DeleteSnapshot(name) => member("snapshot", Some(name), &self.snapshots, at),
            CreateCsiDriver(Some(spec)) => {
                self.driver(spec.name.as_ref(), &at.join("name"))?;
                DriverSpec { name: None, ..(**spec).clone() }.check_is_object(at)
            }
            DeleteCsiDriver(name) => self.driver(name.as_ref(), at),
            StopKubelet(node) | StartKubelet(node) | RestartKubelet(node) | ShutDown(node) | DeleteNode(node) => {
                on(node)
            }
            Cordon(node) | Uncordon(node) | Drain(node) | MarkOutOfService(node) | MarkInService(node) => on(node),
            PowerOff(Some(cut)) | Reboot(Some(cut)) => self.filters(None, cut.node.as_ref(), at),
            StopDriver(Some(it))
            | StartDriver(Some(it))
            | RestartDriver(Some(it))
            | RegisterDriver(Some(it))
            | UnregisterDriver(Some(it))
            | KillRegistrar(Some(it)) => {
                self.filters(None, it.node.as_ref(), at).and(self.driver(it.driver.as_ref(), &at.join("driver")))
            }
            StopSidecar(it) | StartSidecar(it) | RestartSidecar(it) => {
                self.driver(it.driver.as_ref(), &at.join("driver"))
            }
            Fault(fault) => self.fault(fault, at),
            HostFault(fault) => {
                let on_a_node = matches!(fault.by, None | Some(Actor::Kubelet | Actor::Driver));
                require(on_a_node, &at.join("by"), "only the kubelet and the driver make system calls")?;
                self.filters(None, fault.node.as_ref(), at)
            }
            HelperFault(fault) => {
                let is_word = |word: &str| {
                    !word.trim_matches('.').is_empty()
                        && word.chars().all(|c| c.is_ascii_alphanumeric() || "._-+".contains(c))
                };
                let is_name =
                    fault.program.strip_prefix('/').map_or(is_word(&fault.program), |it| it.split('/').all(is_word));
                let rule = "give the program's bare name, or its absolute path";
                require(is_name, &at.join("program"), rule)?;
                require(fault.exit != Some(0), &at.join("exit"), "0 is no failure")?;
                let has_effect = fault.exit.is_some() || fault.delay.is_some() || fault.hold.is_some();
                require(has_effect, at, "a helper fault needs `exit`, `delay` or `hold`")?;
                let rule = "a helper fault strikes `before` or `after` the program";
                require(fault.when != Some(When::During), &at.join("when"), rule)?;
                self.filters(None, fault.node.as_ref(), at)
            }
            ApiFault(fault) => api_client(fault.by, fault.kind, at).and(self.filters(None, fault.node.as_ref(), at)),
            CacheFault(fault) => {
                require(fault.delay.is_some() || fault.hold.is_some(), at, "a cache fault needs `delay` or `hold`")?;
                api_client(fault.by, fault.kind, at).and(self.filters(None, fault.node.as_ref(), at))
            }
            Pause(pause) => {
                require(pause.delay.is_some() || pause.hold.is_some(), at, "a pause needs `delay` or `hold`")?;
                let rule = format_args!("`{}` concerns no one volume, so this would never match", pause.at);
                require(pause.volume.is_none() || pause.at.concerns_a_volume(), &at.join("volume"), rule)?;
                self.filters(pause.volume.as_ref(), pause.node.as_ref(), at)
            }
            Release(gate) => member("gate", Some(gate), &self.gates, at),
            Tamper(tamper) => self.tamper(tamper, at),
            Await(condition) => self.condition(condition, Some("within"), at),
            Expect(condition) => self.condition(condition, None, at),
            Never(condition) => {
                require(condition.during.is_some(), at, "`never` needs `for`, such as `for: 30s`")?;
                self.condition(condition, Some("for"), at)
            }
            CallDriver(call) => self.call_driver(call, at),
            UseDeletedVolume(name) => self.first_drivers_claim(name, at),
            AllowRefusal(refusal) => {
                require(refusal.code != Code::OK, &at.join("code"), "OK is no refusal")?;
                method_fits(refusal.call, Some(&refusal.volume), at)?;
                self.csi_claim(&refusal.volume, &at.join("volume"))
            }
            SkipUnless(it) => {
                require(!it.filesystem.is_empty(), &at.join("filesystem"), "give at least one type, such as `ext4`")?;
                self.mounted_volume(&it.volume, &it.pod, &it.node, at)
            }
            CrashFilesystem(it) => self.mounted_volume(&it.volume, &it.pod, &it.node, at),
            _ => Ok(()),
        }
    }

    fn call_driver(&self, step: &CallDriver, at: &Place) -> Checked {
        let (needed, optional): (&[&str], &[&str]) = match step.call {
            Query::ValidateVolumeCapabilities | Query::ControllerGetVolume => (&["volume"], &[]),
            Query::GetCapacity => (&[], &["volume"]),
            Query::ListVolumes => (&[], &["maxEntries"]),
            Query::ListSnapshots => (&[], &["volume", "snapshot", "maxEntries"]),
            Query::GetSnapshot => (&["snapshot"], &[]),
            _ => (&[], &[]),
        };
        let keys = [
            ("volume", step.volume.is_some()),
            ("snapshot", step.snapshot.is_some()),
            ("maxEntries", step.max_entries.is_some()),
        ];
        for (key, is_given) in keys {
            let (method, is_needed) = (step.call.method(), needed.contains(&key));
            require(is_given || !is_needed, at, format_args!("{method} needs `{key}`"))?;
            let fits = !is_given || is_needed || optional.contains(&key);
            require(fits, &at.join(key), format_args!("`{key}` does not go with {method}"))?;
        }
        step.volume.iter().try_for_each(|name| self.first_drivers_claim(name, &at.join("volume")))?;
        member("snapshot", step.snapshot.as_ref(), &self.snapshots, &at.join("snapshot"))
    }

    fn snapshot(&self, snapshot: &SnapshotSpec, at: &Place) -> Checked {
        let SnapshotSpec { name, volume, class, .. } = snapshot;
        namespaced_name(name, &at.join("name")).and(self.csi_claim(volume, &at.join("volume")))?;
        let is_beside = names::split(name).0 == names::split(volume).0;
        require(is_beside, &at.join("volume"), "a snapshot is in the namespace of its claim")?;
        key("snapshot class", class.as_ref(), &self.snapshot_classes, &at.join("class"))?;
        let driver = class.as_ref().map(|class| self.drivers.number(self.snapshot_classes[class.as_str()]));
        let rule = format_args!("this class is for another driver than that of `{volume}`");
        require(driver.is_none_or(|driver| driver == self.driver_of(volume)), &at.join("class"), rule)
    }

    fn fault(&self, fault: &Fault, at: &Place) -> Checked {
        method_fits(fault.call, fault.volume.as_ref(), at)?;
        self.driver(fault.driver.as_ref(), &at.join("driver"))?;
        fault.check_in_scenario().or_else(|error| require(false, &at.join(error.key()), error.to_string()))?;
        self.filters(fault.volume.as_ref(), fault.node.as_ref(), at)
    }

    fn tamper(&self, tamper: &Tamper, at: &Place) -> Checked {
        let actions: Vec<_> = tamper.actions().collect();
        let keys = "write, mkdir, remove, unmount, addReference, dropReference, open, close, stale, hang and resume";
        require(actions.len() == 1, at, format_args!("`tamper` takes exactly one of {keys}"))?;
        actions.iter().try_for_each(|(key, path)| relative_path(path, &at.join(key)))?;
        let fits = tamper.content.is_none() || tamper.write.is_some();
        require(fits, &at.join("content"), "`content` goes with `write`")?;
        require(tamper.errno.is_none() || tamper.stale.is_some(), &at.join("errno"), "`errno` goes with `stale`")?;
        require(tamper.sub_paths.is_none() || tamper.pod.is_some(), &at.join("subPaths"), "`subPaths` needs `pod`")?;
        self.mounted_volume(&tamper.volume, &tamper.pod, &tamper.node, at)
    }

    fn mounted_volume(&self, volume: &String, pod: &Option<String>, node: &Option<String>, at: &Place) -> Checked {
        self.filters(Some(volume).filter(|_| pod.is_none()), node.as_ref(), at)?;
        let Some(pod) = pod else { return Ok(()) };
        self.earlier_pod(pod, &at.join("pod")).and(self.pod_volume(pod, volume, at).map(drop))
    }
}

pub(super) fn method_fits(method: Method, volume: Option<&String>, at: &Place) -> Checked {
    let fits = volume.is_none() || method.names_a_volume();
    require(fits, &at.join("volume"), format_args!("{method} names no volume, so this would never match"))
}

fn api_client(by: Option<Actor>, kind: Kind, at: &Place) -> Checked {
    let is_heartbeat = kind == Kind::Lease && by != Some(Actor::Driver);
    require(!is_heartbeat, &at.join("kind"), "a kubelet's heartbeats fail only when it stops")
}
