//! Carries out steps.

use std::sync::Arc;

use csilab_cluster::objects::{
    self, CsiDriver, CsiSource, PersistentVolumeClaim, Pod, PodVolume, Secret, Strings, VolumeMount, VolumeSnapshot,
};
use csilab_cluster::{ApiError, Object, names};
use csilab_mockdriver::MockDriver;
use csilab_nodeemu::{Container, ContainerMount};
use csilab_sim::trace::{Actor, Record};
use serde_json::Value;

use super::catalog::Volume;
use super::{Node, StepFailure, World, join};
use crate::scenario::{Named, PodSpec, Step, WriteFile};

impl World {
    pub async fn perform(&mut self, step: &Step) -> Result<(), StepFailure> {
        self.sim.trace().allow_events(super::EVENTS_EACH);
        self.guarded(async |world| world.carry_out(step).await).await?
    }

    async fn carry_out(&mut self, step: &Step) -> Result<(), StepFailure> {
        self.steps_begun += 1;
        let shown = self.masked(step);
        tracing::info!("step {}: {shown}", self.steps_begun);
        self.sim.trace().record(Record::Step { index: self.steps_begun, step: shown });
        let on = |node: &Option<String>, act: fn(&Node)| self.node(node.as_deref()).map(act);
        match step {
            Step::CreatePod(pod) => self.create_pod(pod)?,
            Step::DeletePod(pod) => self.delete_pod(&pod.name, pod.force.unwrap_or(false)),
            Step::WriteFile(file) => self.write_file(file)?,
            Step::RestartContainer(name) => {
                let (pod, machine) = self.pod(name)?;
                self.container(name)?;
                machine.kill_container(&pod.meta.uid);
            }
            Step::ExitContainer(exit) => {
                let (pod, machine) = self.pod(&exit.name)?;
                self.container(&exit.name)?;
                machine.exit_container(&pod.meta.uid, exit.code.unwrap_or(0));
            }
            Step::CreateSecret(secret) => self.create_secret(&secret.name, &secret.data)?,
            Step::DeleteSecret(name) => {
                self.deleted_secrets.extend(self.client.get::<Secret>(name));
                self.delete::<Secret>(name);
            }
            Step::CreateClaim(claim) => self.create_claim(claim.name(), claim)?,
            Step::DeleteClaim(name) => self.delete::<PersistentVolumeClaim>(name),
            Step::ExpandClaim(claim) => self.expand_claim(claim)?,
            Step::ModifyClaim(claim) => self.modify_claim(claim)?,
            Step::CreateAttributesClass(class) => self.create_attributes_class(&class.name, &class.parameters)?,
            Step::CreateSnapshot(snapshot) => self.create_snapshot(snapshot)?,
            Step::DeleteSnapshot(name) => self.delete::<VolumeSnapshot>(name),
            Step::CreateCsiDriver(spec) => {
                self.client.create(spec.as_ref().unwrap_or(&self.driver_spec).object(&self.driver_name))?;
            }
            Step::DeleteCsiDriver(()) => self.delete::<CsiDriver>(&self.driver_name),
            Step::StopKubelet(node) => on(node, Node::stop_kubelet)?,
            Step::StartKubelet(node) => on(node, |node| node.machine.start_kubelet())?,
            Step::RestartKubelet(node) => {
                on(node, Node::stop_kubelet).and(on(node, |node| node.machine.start_kubelet()))?
            }
            Step::StopDriver(node) => on(node, |node| node.driver.stop())?,
            Step::StartDriver(node) => on(node, |node| node.driver.start())?,
            Step::RestartDriver(node) => on(node, Node::restart_driver)?,
            Step::RegisterDriver(node) => on(node, |node| node.driver.register())?,
            Step::UnregisterDriver(node) => on(node, |node| node.driver.unregister())?,
            Step::KillRegistrar(node) => on(node, |node| node.driver.registration.kill())?,
            Step::PowerOff(node) => on(node, Node::power_off)?,
            Step::Reboot(node) => on(node, Node::power_off).and(on(node, Node::start_all))?,
            Step::MarkOutOfService(node) => self.set_out_of_service(self.node(node.as_deref())?, true),
            Step::MarkInService(node) => self.set_out_of_service(self.node(node.as_deref())?, false),
            Step::StopController(()) => self.control_plane.stop_process(Actor::Controller),
            Step::StartController(()) => self.control_plane.start_process(Actor::Controller),
            Step::RestartController(()) => self.restart(Actor::Controller),
            Step::StopSidecar(sidecar) => self.control_plane.stop_process(sidecar.actor()),
            Step::StartSidecar(sidecar) => self.control_plane.start_process(sidecar.actor()),
            Step::RestartSidecar(sidecar) => self.restart(sidecar.actor()),
            Step::Fault(fault) => self.faults.add(fault.clone()),
            Step::HostFault(fault) => self.hosts.add_fault(fault.clone()),
            Step::HelperFault(fault) => {
                self.processes
                    .as_ref()
                    .ok_or_else(|| StepFailure::because("only a real driver runs helpers"))?
                    .add_fault(fault)?;
            }
            Step::ApiFault(fault) => self.api.add_fault(fault.clone()),
            Step::CacheFault(fault) => self.api.add_cache_fault(fault.clone()),
            Step::Pause(pause) => self.pauses.add(pause.clone()),
            Step::ClearFaults(()) => self.clear_faults(),
            Step::Release(gate) => self.sim.gates().release(gate),
            Step::Tamper(tamper) => self.tamper(tamper)?,
            Step::Sleep(span) => tokio::time::sleep(span.0).await,
            Step::Await(condition) => self.await_condition(condition).await?,
            Step::Expect(condition) => self.expect(condition)?,
            Step::Never(condition) => self.never(condition).await?,
            Step::Inspect(label) => self.inspect(label)?,
        }
        Ok(())
    }

    /// The step as the trace shows it.
    fn masked(&self, step: &Step) -> Value {
        let mut json = step.to_json();
        let Some(Value::Object(argument)) = json.get_mut(step.key()) else { return json };
        for (key, value) in argument {
            match (key.as_str(), value) {
                ("data", Value::Object(secrets)) => secrets.values_mut().for_each(|value| *value = "***".into()),
                ("message" | "content" | "contains" | "logged", Value::String(text)) => {
                    *text = self.sim.trace().mask(text)
                }
                _ => {}
            }
        }
        json
    }

    fn restart(&self, actor: Actor) {
        self.control_plane.stop_process(actor);
        self.control_plane.start_process(actor);
    }

    pub(super) fn set_out_of_service(&self, node: &Node, tainted: bool) {
        self.client.update(node.machine.host().name(), |node: &mut objects::Node| node.out_of_service = tainted).ok();
    }

    pub(super) fn clear_faults(&self) {
        self.faults.clear();
        self.hosts.clear_faults();
        self.api.clear_faults();
        self.pauses.clear();
        self.processes.iter().for_each(|processes| processes.clear_faults());
    }

    pub(super) fn create_secret(&self, name: &str, data: &Strings) -> Result<(), ApiError> {
        data.values().for_each(|value| self.sim.trace().add_secret(value));
        if let Some(judge) = self.judge.as_ref().filter(|_| data.is_empty()) {
            judge.note_empty_secret(name);
        }
        let mut secret = Secret::named(name);
        secret.data = data.clone();
        self.client.create(secret).map(drop)
    }

    /// Deleting what has gone already is no failure.
    pub(super) fn delete<T: Object>(&self, name: &str) {
        self.client.delete::<T>(name).ok();
    }

    pub(super) fn delete_pod(&self, name: &str, force: bool) {
        // The API server gives no grace to a pod that has nothing left to stop.
        let is_idle = |pod: Arc<Pod>| !pod.meta.deleting && (pod.has_ended() || pod.awaits_scheduler);
        let force = force || self.client.get(name).is_ok_and(is_idle);
        self.delete::<Pod>(name);
        if force {
            self.client.finalize::<Pod>(name, Pod::GRACE).ok();
        }
    }

    fn create_pod(&self, spec: &PodSpec) -> Result<(), StepFailure> {
        let mut pod = Pod::named(&spec.name);
        pod.meta.finalizers.insert(Pod::GRACE);
        (pod.node, pod.fs_group) = (self.node(spec.node.as_deref())?.machine.host().name().into(), spec.fs_group);
        for usage in &spec.volumes {
            let mut volume = PodVolume::default();
            volume.read_only = usage.read_only.unwrap_or(false);
            volume.inline = usage.inline.clone().map(|attributes| {
                let mut source = CsiSource::new(&self.driver_name, "");
                (source.attributes, source.node_publish_secret) = (attributes, usage.node_publish_secret.clone());
                source
            });
            if volume.inline.is_none() && self.claim_specs.get(&usage.name).is_block() {
                pod.devices.push(usage.name.clone());
            } else {
                let sub_path = usage.sub_path.as_deref().map(|path| join("", path)).filter(|path| !path.is_empty());
                pod.mounts.push(VolumeMount::new(usage.name.clone(), sub_path));
            }
            pod.volumes.insert(usage.name.clone(), volume);
        }
        pod.fs_group_change_policy = spec.fs_group_change_policy.unwrap_or_default();
        pod.restart_policy = spec.restart_policy.unwrap_or_default();
        let waits = |name: &String| {
            self.client.get::<PersistentVolumeClaim>(name).is_ok_and(|claim| claim.waits_for_consumer())
        };
        let awaits_scheduler = pod.claims().any(waits);
        pod.awaits_scheduler = awaits_scheduler;
        let pod = self.client.create(pod)?;
        if awaits_scheduler {
            self.control_plane.schedule(&spec.name);
        }
        let uid = &pod.meta.uid;
        for (name, _) in pod.volumes.iter().filter(|(_, volume)| volume.inline.is_some()) {
            let id = names::inline_handle(uid, name);
            self.sim.alias(&id, name);
            let (backing, spec) = (self.mock.as_ref().map(|_| MockDriver::backing_path(&id)), Arc::default());
            self.catalog.add_volume(Volume {
                id,
                name: name.clone(),
                spec_name: name.clone(),
                spec,
                inline_in: Some(uid.clone()),
                backing,
            });
        }
        self.catalog.add_pod(&pod);
        self.sim.trace().record(Record::Pod { name: spec.name.clone(), uid: uid.clone(), node: pod.node.clone() });
        Ok(())
    }

    pub(super) fn container(&self, name: &str) -> Result<Arc<Container>, StepFailure> {
        let (pod, machine) = self.pod(name)?;
        let missing = || StepFailure {
            causes: self.causes(Some(name)),
            ..StepFailure::because(format!("pod {name} has no running container"))
        };
        machine.container(&pod.meta.uid).ok_or_else(missing)
    }

    fn write_file(&self, file: &WriteFile) -> Result<(), StepFailure> {
        let (container, path) = (self.container(&file.pod)?, join("", &file.path));
        let mount = first_mount(&container, &file.volume)?;
        mount.view.write(&path, file.content.as_bytes())?;
        let volume = self.catalog.volume_of(Some(&self.pod(&file.pod)?.0.meta.uid), &file.volume);
        if let Some((judge, volume)) = self.judge.as_ref().zip(volume) {
            judge.note_write(&volume, join(mount.sub_path.as_deref().unwrap_or_default(), &path), file.content.clone());
        }
        Ok(())
    }
}

pub(super) fn first_mount<'a>(container: &'a Container, volume: &str) -> Result<&'a ContainerMount, StepFailure> {
    let found = container.mounts.iter().find(|mount| mount.volume == volume);
    found.ok_or_else(|| StepFailure::because(format!("the container has no volume {volume}")))
}

impl Node {
    fn stop_kubelet(&self) {
        self.machine.stop_kubelet();
        self.driver.registrar.forget();
    }

    /// As when the driver's pod is replaced: its registration socket is made anew too.
    fn restart_driver(&self) {
        self.driver.stop();
        self.driver.unregister();
        self.driver.start();
        self.driver.register();
    }

    fn power_off(&self) {
        self.driver.stop();
        self.machine.power_off();
        self.driver.unregister();
    }

    /// Starts whatever is stopped, and registers a driver that is not registered.
    pub(super) fn start_all(&self) {
        self.machine.start_kubelet();
        self.driver.start();
        if !self.driver.registrar.is_registered() || !self.driver.registration.is_running() {
            self.driver.register();
        }
    }
}
