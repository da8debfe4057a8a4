//! Fits a scenario to what a real driver can do, or says why it cannot be played.

use std::collections::BTreeMap;

use csilab_cluster::names;
use csilab_cluster::objects::{Strings, VolumeBindingMode};

use super::ExternalDriver;
use super::placement::Placement;
use super::profile::{Profile, check_calls, check_declared, check_features, check_settings};
use crate::scenario::{DriverFile, DriverSpec, PodSpec, ScenarioFile, Secrets, State, Step};

/// The error is the reason to skip the scenario.
pub(crate) fn adapt(given: &ScenarioFile, driver: &ExternalDriver, profile: &Profile) -> Result<ScenarioFile, String> {
    let (file, mut scenario) = (&*driver.file, given.clone().led_by(&profile.name));
    let calls_the_first = |step: &Step| matches!(step, Step::CallDriver(_) | Step::UseDeletedVolume(_));
    if given.drivers.contains_key(&profile.name) && given.steps.iter().any(calls_the_first) {
        return Err(format!("its steps call the first driver, and {} is a further one", profile.name));
    }
    if driver.only_declared {
        check_declared(&scenario, file)?;
    }
    let republishes = scenario.driver.as_ref().is_some_and(|own| own.requires_republish == Some(true));
    if driver.only_declared
        && republishes
        && file.csi_driver.requires_republish != Some(true)
        && driver.manifests.has_csi_driver()
    {
        return Err("it needs `requiresRepublish` in the CSIDriver".into());
    }
    if scenario.check.as_ref().is_some_and(|check| check.tokens) {
        fit_tokens(&mut scenario, driver)?;
    }
    let goes_inline = !profile.provisions() && file.volumes.is_empty() && scenario.csi_claims().next().is_some();
    let settings = settings(scenario.driver.take().unwrap_or_default(), file, profile)?;
    check_calls(&scenario, profile, settings.attach_required == Some(true), goes_inline)?;
    check_features(&mut scenario, profile)?;
    scenario.driver = Some(settings);
    scenario.sidecar_flags = scenario.sidecar_flags.or(&file.sidecar_flags);
    scenario.selects_nodes = file.volume_binding_mode == Some(VolumeBindingMode::WaitForFirstConsumer);
    if driver.only_declared || scenario.check.is_some() && !file.mutable_parameters.is_empty() {
        scenario.attributes_classes.values_mut().for_each(|class| *class = file.mutable_parameters.clone());
    }
    if let Some(size) = file.size.filter(|_| scenario.check.is_some()) {
        scenario.scale_sizes(size);
    }

    let placement = Placement::new(file, &scenario.nodes()[0], "");
    let under = |own: &Strings, defaults: &Strings| -> Strings {
        defaults.iter().map(|(key, value)| (key.clone(), placement.expand(value))).chain(own.clone()).collect()
    };
    if goes_inline {
        make_inline(&mut scenario, file)?;
    }
    let (mut credentials, mut existing) = (Credentials::default(), file.volumes.iter());
    for claim in scenario.csi_claims() {
        let mut defaults = &file.parameters;
        if claim.handle.is_some() || !profile.provisions() {
            let volume = existing.next().ok_or("it needs more existing volumes than the driver file lists")?;
            (claim.handle, defaults) = (Some(volume.handle.clone()), &volume.attributes);
        }
        claim.parameters = Some(under(&claim.parameters.take().unwrap_or_default(), defaults));
        claim.size = claim.size.or(file.size);
        claim.fs_type = claim.fs_type.take().or(file.fs_type.clone());
        claim.mount_options = claim.mount_options.take().or(file.mount_options.clone());
        let Secrets {
            provisioner, controller_publish, node_stage, node_publish, controller_expand, node_expand, ..
        } = &file.secrets;
        let data = [provisioner, controller_publish, node_stage, node_publish, controller_expand, node_expand];
        for ((role, reference), data) in claim.secrets().into_iter().zip(data) {
            credentials.give(reference, role, data);
        }
    }
    let (drivers, volumes) = (scenario.drivers(), scenario.volumes.clone());
    let is_further =
        |claim: &String| volumes.get(claim).and_then(Option::as_ref).is_some_and(|it| drivers.of_claim(it) > 0);
    for step in &mut scenario.steps {
        if let Step::CreateSnapshot(snapshot) = step
            && !is_further(&snapshot.volume)
        {
            snapshot.parameters =
                Some(under(&snapshot.parameters.take().unwrap_or_default(), &file.snapshot_parameters));
            credentials.give(&mut snapshot.secret, "snapshotter", &file.secrets.snapshotter);
        }
    }
    let inline = file.inline.clone().unwrap_or_default();
    // A writable target is one finding, and should not fail the whole suite.
    let asks_read_only = scenario.volume_uses().any(|usage| usage.read_only == Some(true));
    scenario.overlooks_read_only = scenario.check.is_some() && !asks_read_only;
    (scenario.overlooks_bare_targets, scenario.inline_files) = (driver.leaves_targets, inline.files.clone());
    for usage in scenario.volume_uses().filter(|usage| usage.inline.is_some()) {
        usage.inline = usage.inline.as_ref().map(|own| under(own, &inline.attributes));
        usage.read_only = inline.read_only.then_some(true).or(usage.read_only);
        credentials.give(&mut usage.node_publish_secret, "node-publish", &file.secrets.node_publish);
    }
    let mut secrets = credentials.put_into(&mut scenario);
    // An inline volume's secret must be in its pod's namespace.
    let owners = scenario.steps.iter().filter_map(|step| step.workload().or(step.pod().map(|pod| &*pod.name)));
    for name in owners.map(|owner| names::beside(owner, "driver-node-publish")) {
        secrets.extend(secrets.get("driver-node-publish").cloned().map(|data| (name, data)));
    }
    Ok(ScenarioFile { secrets, ..scenario })
}

/// A driver that never asks for tokens never gets any. A bare command cannot ask, so naming the scenario does.
fn fit_tokens(scenario: &mut ScenarioFile, driver: &ExternalDriver) -> Result<(), String> {
    match &driver.file.csi_driver.token_requests {
        Some(own) if !own.is_empty() => scenario.driver.get_or_insert_default().token_requests = Some(own.clone()),
        _ if driver.only_declared || driver.has_file() => {
            return Err("it needs `tokenRequests` under `csiDriver` in a driver file".into());
        }
        _ => {}
    }
    Ok(())
}

/// The scenario's own settings win, then the driver file's, then what the capabilities imply.
fn settings(own: DriverSpec, file: &DriverFile, profile: &Profile) -> Result<DriverSpec, String> {
    check_settings(&own, profile)?;
    let theirs = file.csi_driver.clone();
    Ok(DriverSpec {
        attach_required: own.attach_required.or(theirs.attach_required).or(Some(profile.attaches())),
        // A driver learns from the pod's details that a volume is inline.
        pod_info_on_mount: own.pod_info_on_mount.or(theirs.pod_info_on_mount).or(Some(file.inline.is_some())),
        requires_republish: own.requires_republish.or(theirs.requires_republish),
        fs_group_policy: own.fs_group_policy.or(theirs.fs_group_policy),
        volume_lifecycle_modes: own.volume_lifecycle_modes.clone().or(theirs.volume_lifecycle_modes),
        token_requests: own.token_requests.clone().or(theirs.token_requests),
        service_account_token_in_secrets: own
            .service_account_token_in_secrets
            .or(theirs.service_account_token_in_secrets),
        node_allocatable_update_period_seconds: own
            .node_allocatable_update_period_seconds
            .or(theirs.node_allocatable_update_period_seconds),
        stage: Some(profile.stages()),
        ..own
    })
}

/// For a driver with inline volumes only. They start empty for each pod, so nothing is written or read back.
fn make_inline(scenario: &mut ScenarioFile, file: &DriverFile) -> Result<(), String> {
    if file.inline.is_none() {
        return Err("the driver cannot provision; list `volumes` or `inline` in a driver file".into());
    }
    let mut users = BTreeMap::<String, usize>::new();
    scenario
        .volume_uses()
        .filter(|usage| usage.inline.is_none())
        .for_each(|usage| *users.entry(usage.name.clone()).or_default() += 1);
    let awaits_detach = |step: &Step| step.condition().is_some_and(|c| c.is == Some(State::Detached));
    let about_claims = |step: &Step| {
        matches!(step, Step::CreateClaim(_) | Step::DeleteClaim(_) | Step::ExpandClaim(_) | Step::CreateSnapshot(_))
            || step
                .condition()
                .is_some_and(|c| c.claim.is_some() || c.attachment.is_some() || c.persistent_volume.is_some())
                && !awaits_detach(step)
    };
    let is_plain = |step: &Step| {
        let is_direct =
            |pod: &PodSpec| !pod.name.contains('/') && pod.volumes.iter().all(|usage| usage.claim.is_none());
        !step.needs_controllers() && step.pod().is_none_or(is_direct)
    };
    let needs_persistence = !scenario.drivers.is_empty()
        || !scenario.steps.iter().all(is_plain)
        || scenario.check.as_ref().is_some_and(|check| check.persistent)
        || (users.values().any(|count| *count > 1) && !scenario.check.as_ref().is_some_and(|check| check.independent))
        || scenario.steps.iter().any(about_claims)
        || scenario.csi_claims().any(|claim| claim.is_block());
    if needs_persistence {
        return Err("it needs a persistent volume".into());
    }
    let claims: BTreeMap<_, _> =
        scenario.volumes.extract_if(.., |_, spec| spec.as_ref().is_none_or(|spec| spec.local.is_none())).collect();
    for usage in scenario.volume_uses() {
        if let Some(claim) = claims.get(&usage.name).map(|claim| claim.clone().unwrap_or_default()) {
            (usage.inline, usage.node_publish_secret) =
                (Some(claim.parameters.unwrap_or_default()), claim.node_publish_secret);
        }
    }
    // Each step keeps its place, so that a failure points at the right line.
    let write = |step: &Step| if let Step::WriteFile(write) = step { Some(write.path.clone()) } else { None };
    let written: Vec<String> = scenario.steps.iter().filter_map(write).collect();
    // Any other file is the driver's own, and can be looked for. The suite knows of none.
    let is_lost = |file: &String| scenario.check.is_some() || written.contains(file);
    let is_moot = |step: &&mut Step| {
        write(step).is_some()
            || step.condition().is_some_and(|c| c.file.as_ref().is_some_and(is_lost))
            || awaits_detach(step)
    };
    scenario.steps.iter_mut().filter(is_moot).for_each(|step| *step = Step::Sleep(Default::default()));
    Ok(())
}

/// The driver's credentials, by the name of each secret that is to hold them.
#[derive(Default)]
struct Credentials {
    in_new_secrets: BTreeMap<String, Strings>,
    in_the_scenarios: BTreeMap<String, Strings>,
}

impl Credentials {
    /// They go into the scenario's own secret, if the volume names one.
    fn give(&mut self, reference: &mut Option<String>, role: &str, data: &Strings) {
        match reference {
            _ if data.is_empty() => {}
            Some(name) => self.in_the_scenarios.entry(name.clone()).or_default().extend(data.clone()),
            None => drop(self.in_new_secrets.insert(reference.insert(format!("driver-{role}")).clone(), data.clone())),
        }
    }

    /// Returns the secrets that there are before step 1.
    fn put_into(self, scenario: &mut ScenarioFile) -> BTreeMap<String, Strings> {
        let created = scenario.steps.iter_mut().filter_map(|step| match step {
            Step::CreateSecret(secret) => Some((&secret.name, &mut secret.data)),
            _ => None,
        });
        for (name, data) in scenario.secrets.iter_mut().chain(created) {
            data.extend(self.in_the_scenarios.get(name).cloned().unwrap_or_default());
        }
        std::mem::take(&mut scenario.secrets).into_iter().chain(self.in_new_secrets).collect()
    }
}
