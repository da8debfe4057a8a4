//! Carries out steps.

use csilab_cluster::ApiError;
use csilab_cluster::objects::{CsiDriver, Node, PersistentVolumeClaim, RestartPolicy, Secret, VolumeSnapshot};
use csilab_sim::trace::{Actor, Record};
use csilab_sim::{RuleCount, time};
use serde_json::Value;

use super::backend::Backend;
use super::backend::Component::{self, ControllerManager, Kubelet};
use super::conditions::Probe;
use super::deployment::Deployment;
use super::inspect;
use super::lookout::join;
use super::maker::Maker;
use super::session::Session;
use crate::judge::StepFailure;
use crate::scenario::{DriverSpec, NodeName, PluginName, PowerCut, Shorthand, SidecarOf, Step, WriteFile};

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
        let (backend, maker, lookout) = (&self.backend, &self.maker, self.lookout());
        let on = |node: &NodeName| &**lookout.node(node.as_deref());
        let plugin = |name: &PluginName| {
            let (node, driver) = name.as_ref().map_or((None, None), |it| (it.node.as_deref(), it.driver.as_deref()));
            lookout.deployment(driver).on(node)
        };
        let sidecar = |it: &SidecarOf| Component::Sidecar(self.drivers.number(it.driver.as_deref()), it.name.actor());
        let cut = |it: &Option<Shorthand<PowerCut>>| it.as_deref().cloned().unwrap_or_default();
        maker.expect(backend, step);
        let probe = |condition| Probe::new(self.lookout(), &self.changes, &self.tallies, condition);
        match step {
            Step::CreatePod(pod) => maker.create_pod(backend, pod, on(&pod.node).name()).await?,
            Step::DeletePod(pod) => backend.delete_pod(&pod.name, pod.force.unwrap_or(false)).await,
            Step::WriteFile(file) => self.write_file(file)?,
            Step::RestartContainer(it) => self.exit_container(&it.name, &it.container, KILLED).await?,
            Step::ExitContainer(exit) => {
                self.exit_container(&exit.name, &exit.container, exit.code.unwrap_or(0)).await?
            }
            Step::CreateStatefulSet(set) => _ = backend.create(maker.stateful_set(set)).await?,
            Step::CreateDeployment(deployment) => _ = backend.create(maker.deployment(deployment)).await?,
            Step::Scale(it) => {
                maker.change_workload(backend, &it.name, |replicas| replicas.count = it.replicas).await?
            }
            Step::RollOut(name) => maker.change_workload(backend, name, |it| it.template.revision += 1).await?,
            Step::DeleteWorkload(name) => maker.delete_workload(backend, name).await,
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
            Step::CreateCsiDriver(spec) => {
                let deployment = lookout.deployment(spec.as_ref().and_then(|spec| spec.name.as_deref()));
                self.create_csi_driver(deployment, spec.as_deref().filter(|spec| !spec.is_only_a_name())).await?
            }
            Step::DeleteCsiDriver(name) => {
                backend.delete::<CsiDriver>(&self.view.catalog.driver(self.drivers.number(name.as_deref()))).await
            }
            Step::StopKubelet(node) => self.kill(Kubelet(on(node))).await,
            Step::StartKubelet(node) => backend.start(Kubelet(on(node))).await,
            Step::RestartKubelet(node) => self.restart(Kubelet(on(node))).await,
            Step::StopDriver(it) => plugin(it).stop(),
            Step::StartDriver(it) => plugin(it).start(),
            Step::RestartDriver(it) => plugin(it).restart(),
            Step::RegisterDriver(it) => plugin(it).register(),
            Step::UnregisterDriver(it) => plugin(it).unregister(),
            Step::KillRegistrar(it) => plugin(it).registration.kill(),
            Step::PowerOff(it) => self.power_off(&cut(it)).await,
            Step::Reboot(it) => self.reboot(&cut(it)).await,
            Step::ShutDown(node) => self.shut_down(on(node)).await,
            Step::Cordon(node) => self.change_node(on(node), |node| node.unschedulable = true).await,
            Step::Uncordon(node) => self.change_node(on(node), |node| node.unschedulable = false).await,
            Step::Drain(node) => self.drain(on(node)).await,
            Step::DeleteNode(node) => backend.delete::<Node>(on(node).name()).await,
            Step::MarkOutOfService(node) => self.change_node(on(node), |node| node.out_of_service = true).await,
            Step::MarkInService(node) => self.change_node(on(node), |node| node.out_of_service = false).await,
            Step::StopController(()) => self.kill(ControllerManager).await,
            Step::StartController(()) => backend.start(ControllerManager).await,
            Step::RestartController(()) => self.restart(ControllerManager).await,
            Step::StopSidecar(it) => self.kill(sidecar(it)).await,
            Step::StartSidecar(it) => {
                backend.require(self.drivers.number(it.driver.as_deref()), it.name.actor()).await;
                backend.start(sidecar(it)).await;
            }
            Step::RestartSidecar(it) => self.restart(sidecar(it)).await,
            Step::Fault(fault) => {
                let mut fault = (**fault).clone();
                // Calls know two claims with one handle by that alone.
                fault.volume = fault.volume.map(|name| {
                    self.view
                        .catalog
                        .spec(&name)
                        .handle
                        .clone()
                        .filter(|id| self.sim.name_of(id) != name)
                        .unwrap_or(name)
                });
                self.first().faults.add_counted(fault, count)
            }
            Step::HelperFault(fault) => self.first().driver.add_helper_fault(fault, count)?,
            Step::ClearFaults(()) => self.clear_faults().await,
            Step::Release(gate) => self.sim.gates().release(gate),
            Step::Tamper(tamper) => self.tamper(tamper)?,
            Step::Sleep(span) => time::sleep(span.0).await,
            Step::Await(condition) => {
                let outcome = tokio::select! {
                    biased;
                    reason = self.obstacle_to(condition) => Err(reason),
                    waited = probe(condition)?.wait() => Ok(waited?),
                };
                match outcome {
                    Ok(true) => time::sleep(self.backend.observer_lag()).await,
                    Ok(false) => {}
                    Err(reason) => self.cut_short = Some(reason.into()),
                }
            }
            Step::Expect(condition) => probe(condition)?.expect()?,
            Step::Never(condition) => probe(condition)?.never().await?,
            Step::Inspect(label) => inspect::record(&self.view, label)?,
            // Boxed, or every step's future would be as large as these.
            Step::CallDriver(call) => Box::pin(self.call_driver(call)).await?,
            Step::UseDeletedVolume(name) => Box::pin(self.use_deleted_volume(name)).await?,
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
    pub async fn create_csi_driver(&self, of: &Deployment, spec: Option<&DriverSpec>) -> Result<(), ApiError> {
        let object = spec.unwrap_or(&of.spec).object(&self.view.catalog.driver(of.number));
        if object.attach_required {
            self.backend.require(of.number, Actor::Attacher).await;
        }
        self.backend.create(object).await.map(drop)
    }

    pub async fn clear_faults(&self) {
        self.first().faults.clear();
        self.backend.clear_faults().await;
        self.first().driver.clear_helper_faults();
    }

    async fn exit_container(&self, name: &str, container: &Option<String>, code: u8) -> Result<(), StepFailure> {
        let pod = self.lookout().pod(name)?;
        let container = container.clone().unwrap_or_else(|| pod.app_containers()[0].name.clone());
        self.lookout().containers(name, Some(&container))?;
        let is_final = match pod.restart_policy {
            RestartPolicy::Never => true,
            policy => policy == RestartPolicy::OnFailure && code == 0,
        };
        self.judge.iter().filter(|_| is_final).for_each(|judge| judge.with(|it| it.note_finished(&pod, &container)));
        self.backend.exit_container(&pod, &container, code).await;
        Ok(())
    }

    fn write_file(&self, file: &WriteFile) -> Result<(), StepFailure> {
        self.lookout().with_mount((&file.pod, file.container.as_deref()), &file.volume, |mount| {
            let (pod, path) = (self.lookout().pod(&file.pod)?, join("", &file.path));
            mount.view.write(&path, file.content.as_bytes())?;
            let volume = self.view.catalog.volume_of(Some(&pod.meta.uid), &mount.volume);
            if let Some((judge, volume)) = self.judge.as_ref().zip(volume) {
                let path = join(mount.sub_path.as_deref().unwrap_or_default(), &path);
                judge.with(|checker| checker.note_write(&volume, &pod, path, file.content.clone()));
            }
            Ok(())
        })
    }
}
