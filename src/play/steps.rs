//! Carries out steps.

use csilab_cluster::ApiError;
use csilab_cluster::objects::{CsiDriver, Node, PersistentVolumeClaim, Secret, VolumeSnapshot};
use csilab_sim::RuleCount;
use csilab_sim::trace::{Actor, Record};
use serde_json::Value;

use super::backend::Component::ControlPlane;
use super::backend::{Backend, Component};
use super::conditions::Probe;
use super::deployment::NodePlugin;
use super::inspect;
use super::lookout::{first_mount, join};
use super::objects::Maker;
use super::session::Session;
use crate::judge::StepFailure;
use crate::scenario::{DriverSpec, Step, WriteFile};

const KILLED: u8 = 137;

impl<B: Backend> Session<B> {
    pub async fn perform(&mut self, index: usize, step: &Step) -> Result<(), StepFailure> {
        if self.cut_short.is_some() {
            return Ok(());
        }
        let shown = self.masked(step);
        tracing::info!("step {}: {shown}", index + 1);
        self.sim.trace().record(Record::Step { index: index + 1, step: shown });
        let count = RuleCount::default();
        self.rules.extend(step.is_rule().then(|| (index, step.clone(), count.clone())));
        let (backend, maker, on) =
            (&self.backend, &self.maker, |node: &Option<String>| self.deployment.on(node.as_deref()));
        let probe = |condition| Probe::new(self.lookout(), &self.changes, &self.tallies, condition);
        match step {
            Step::CreatePod(pod) => maker.create_pod(backend, pod, on(&pod.node).node.name()).await?,
            Step::DeletePod(pod) => backend.delete_pod(&pod.name, pod.force.unwrap_or(false)).await,
            Step::WriteFile(file) => self.write_file(file)?,
            Step::RestartContainer(pod) => self.exit_container(pod, KILLED).await?,
            Step::ExitContainer(exit) => self.exit_container(&exit.name, exit.code.unwrap_or(0)).await?,
            Step::CreateSecret(secret) => _ = backend.create(maker.secret(&secret.name, &secret.data)).await?,
            Step::DeleteSecret(name) => {
                self.deleted_secrets.extend(self.view.get::<Secret>(name));
                backend.delete::<Secret>(name).await;
            }
            Step::CreateClaim(claim) => maker.create_claim(backend, claim.name(), claim).await?,
            Step::DeleteClaim(name) => backend.delete::<PersistentVolumeClaim>(name).await,
            Step::ExpandClaim(claim) => maker.expand_claim(backend, claim).await?,
            Step::ModifyClaim(claim) => maker.modify_claim(backend, claim).await?,
            Step::CreateAttributesClass(it) => {
                _ = backend.create(Maker::attributes_class(&it.name, &it.parameters)).await?
            }
            Step::CreateSnapshot(snapshot) => maker.create_snapshot(backend, snapshot).await?,
            Step::DeleteSnapshot(name) => backend.delete::<VolumeSnapshot>(name).await,
            Step::CreateCsiDriver(spec) => self.create_csi_driver(spec.as_ref()).await?,
            Step::DeleteCsiDriver(()) => backend.delete::<CsiDriver>(&self.view.catalog.driver()).await,
            Step::StopKubelet(node) => self.kill(on(node).kubelet()).await,
            Step::StartKubelet(node) => backend.start(on(node).kubelet()).await,
            Step::RestartKubelet(node) => self.restart(on(node).kubelet()).await,
            Step::StopDriver(node) => on(node).stop(),
            Step::StartDriver(node) => on(node).start(),
            Step::RestartDriver(node) => on(node).restart(),
            Step::RegisterDriver(node) => on(node).register(),
            Step::UnregisterDriver(node) => on(node).unregister(),
            Step::KillRegistrar(node) => on(node).registration.kill(),
            Step::PowerOff(node) => self.power_off(on(node)).await,
            Step::Reboot(node) => {
                self.power_off(on(node)).await;
                self.start_all(on(node)).await;
            }
            Step::MarkOutOfService(node) => self.set_out_of_service(on(node), true).await,
            Step::MarkInService(node) => self.set_out_of_service(on(node), false).await,
            Step::StopController(()) => self.kill(ControlPlane(Actor::Controller)).await,
            Step::StartController(()) => backend.start(ControlPlane(Actor::Controller)).await,
            Step::RestartController(()) => self.restart(ControlPlane(Actor::Controller)).await,
            Step::StopSidecar(sidecar) => self.kill(ControlPlane(sidecar.actor())).await,
            Step::StartSidecar(sidecar) => {
                backend.require(sidecar.actor()).await;
                backend.start(ControlPlane(sidecar.actor())).await;
            }
            Step::RestartSidecar(sidecar) => self.restart(ControlPlane(sidecar.actor())).await,
            Step::Fault(fault) => self.deployment.faults.add_counted(fault.clone(), count),
            Step::HelperFault(fault) => self.deployment.driver.add_helper_fault(fault, count)?,
            Step::ClearFaults(()) => self.clear_faults().await,
            Step::Release(gate) => self.sim.gates().release(gate),
            Step::Tamper(tamper) => self.tamper(tamper)?,
            Step::Sleep(span) => tokio::time::sleep(span.0).await,
            Step::Await(condition) => {
                let outcome = tokio::select! {
                    biased;
                    reason = self.obstacle_to(condition) => Err(reason),
                    waited = probe(condition)?.wait() => Ok(waited?),
                };
                match outcome {
                    Ok(true) => tokio::time::sleep(self.backend.observer_lag()).await,
                    Ok(false) => {}
                    Err(reason) => self.cut_short = Some(reason.into()),
                }
            }
            Step::Expect(condition) => probe(condition)?.expect()?,
            Step::Never(condition) => probe(condition)?.never().await?,
            Step::Inspect(label) => inspect::record(&self.view, label)?,
            Step::CallDriver(call) => self.call_driver(call).await?,
            Step::UseDeletedVolume(name) => self.use_deleted_volume(name).await?,
            Step::AllowRefusal(refusal) => self.allow_refusal(refusal).await?,
            Step::SkipUnless(requirement) => self.skip_unless(requirement).await?,
            Step::CrashFilesystem(volume) => self.crash_filesystem(volume)?,
            rule => backend.inject(rule, count).await?,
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

    /// With the scenario's settings, unless others are given.
    pub async fn create_csi_driver(&self, spec: Option<&DriverSpec>) -> Result<(), ApiError> {
        let object = spec.unwrap_or(&self.deployment.spec).object(&self.view.catalog.driver());
        if object.attach_required {
            self.backend.require(Actor::Attacher).await;
        }
        self.backend.create(object).await.map(drop)
    }

    async fn kill(&self, component: Component<'_>) {
        self.backend.kill(component).await;
        if let Component::Kubelet(node) = component {
            self.deployment.on(Some(node.name())).registrar.forget();
        }
    }

    async fn restart(&self, component: Component<'_>) {
        self.kill(component).await;
        self.backend.start(component).await;
    }

    async fn power_off(&self, plugin: &NodePlugin) {
        plugin.stop();
        self.deployment.driver.power_off(plugin.node.name());
        self.backend.power_off(&plugin.node).await;
        plugin.server.host.lose_loop_devices();
        plugin.unregister();
    }

    /// Starts whatever is stopped on a node, and registers a driver that is not registered.
    pub async fn start_all(&self, plugin: &NodePlugin) {
        self.backend.start(plugin.kubelet()).await;
        plugin.start();
        if !plugin.registrar.is_registered() || !plugin.registration.is_running() {
            plugin.register();
        }
    }

    pub async fn set_out_of_service(&self, plugin: &NodePlugin, tainted: bool) {
        self.backend.update(plugin.node.name(), |node: &mut Node| node.out_of_service = tainted).await.ok();
    }

    pub async fn clear_faults(&self) {
        self.deployment.faults.clear();
        self.backend.clear_faults().await;
        self.deployment.driver.clear_helper_faults();
    }

    async fn exit_container(&self, pod: &str, code: u8) -> Result<(), StepFailure> {
        self.lookout().container(pod)?;
        self.backend.exit_container(&*self.lookout().pod(pod)?, code).await;
        Ok(())
    }

    fn write_file(&self, file: &WriteFile) -> Result<(), StepFailure> {
        let (container, path) = (self.lookout().container(&file.pod)?, join("", &file.path));
        let mount = first_mount(&container, &file.volume)?;
        mount.view.write(&path, file.content.as_bytes())?;
        let pod = self.lookout().pod(&file.pod)?;
        let volume = self.view.catalog.volume_of(Some(&pod.meta.uid), &file.volume);
        if let Some((judge, volume)) = self.judge.as_ref().zip(volume) {
            let path = join(mount.sub_path.as_deref().unwrap_or_default(), &path);
            judge.with(|checker| checker.note_write(&volume, &pod, path, file.content.clone()));
        }
        Ok(())
    }
}
