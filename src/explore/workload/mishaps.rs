//! The actions of a workload that do harm.

use csilab_cluster::Kind::{
    self, CsiDriver, CsiNode, Node, PersistentVolume, PersistentVolumeClaim, Pod, Secret, VolumeAttachment,
};
use csilab_cluster::{ApiFault, CacheFault, Verb};
use csilab_mockdriver::{Fault, When};
use csilab_nodeemu::{Pause, PausePoint};
use csilab_proto::Method::{self, *};
use csilab_sim::Times;
use csilab_sim::host::{Errno, HostFault, HostOp};
use csilab_sim::trace::Actor::{self, Attacher, Controller, Driver, Kubelet, Provisioner};
use tonic::Code::{self, Aborted, DeadlineExceeded, Internal, NotFound, Unavailable};

use super::{Action, Generator, SECRET, seconds, secret_data};
use crate::scenario::{Condition, Plugin, PowerCut, SecretSpec, Step, Tamper, TamperAction};

/// Half of them final, and half not.
const CODES: &[Code] = &[Internal, Internal, NotFound, DeadlineExceeded, Unavailable, Aborted];
const KINDS: &[Kind] =
    &[Pod, PersistentVolumeClaim, PersistentVolume, Secret, Node, CsiDriver, CsiNode, VolumeAttachment];

/// One that is listed twice is in more workloads.
#[rustfmt::skip]
pub(super) const ALL: &[Action] = &[
    Generator::lose_secret, Generator::fail_call, Generator::fail_call, Generator::delay_call, Generator::hold_call,
    Generator::pause_kubelet, Generator::stop_kubelet, Generator::stop_kubelet, Generator::stop_driver,
    Generator::unregister_driver, Generator::cut_power, Generator::fail_system_call, Generator::fail_api_request,
    Generator::stall_cache, Generator::tamper,
];

impl Generator {
    fn lose_secret(&mut self) {
        if self.has_secret {
            let secret = SecretSpec { name: SECRET.into(), data: secret_data() };
            self.disturb(Step::DeleteSecret(SECRET.into()), vec![Step::CreateSecret(secret)]);
        }
    }

    /// Does what leads to a call, so that a rule on it does not wait in vain.
    pub(super) fn provoke(&mut self, call: Method) {
        match call {
            CreateVolume => self.create_claim(),
            ControllerExpandVolume | NodeExpandVolume => self.expand_claim(),
            ControllerModifyVolume => self.modify_claim(),
            CreateSnapshot | DeleteSnapshot => self.use_snapshots(),
            DeleteVolume => self.delete_claim(),
            GetInfo | NodeGetInfo | NotifyRegistrationStatus => self.steps.push(Step::RestartDriver(None)),
            NodeUnpublishVolume | NodeUnstageVolume | ControllerUnpublishVolume => self.delete_pod(),
            _ => self.create_pod(),
        }
    }

    /// Adds a rule of any kind, with a random `skip` and `times`.
    fn add_rule(&mut self, rule: impl FnOnce(Option<u32>, Option<Times>) -> Step) {
        let (skip, times) =
            (self.dice.maybe(15, &[1, 2]), self.dice.maybe(50, &[Times::Count(2), Times::Count(4), Times::Always]));
        self.disturb(
            rule(skip, times),
            Vec::from_iter((times == Some(Times::Always)).then_some(Step::ClearFaults(()))),
        );
    }

    /// A rule with no effect yet, which strikes after the driver's work this often in a hundred.
    fn fault(&mut self, odds: u64) -> Fault {
        let mut fault = Fault::on(self.dice.pick(&self.calls));
        (fault.when, fault.driver) = (self.dice.maybe(odds, &[When::After]), self.driver());
        fault
    }

    fn fail_call(&mut self) {
        let mut fault = self.fault(40).error(self.dice.pick(CODES));
        let call = fault.call;
        self.add_rule(|skip, times| {
            (fault.skip, fault.times) = (skip, times);
            Step::Fault(Box::new(fault))
        });
        if self.dice.chance(50) {
            self.provoke(call);
        }
    }

    /// The longest delay outlasts the kubelet's deadline, and the one before it the attacher's.
    fn delay_call(&mut self) {
        let (delay, fault) = (seconds(self.dice.pick(&[1, 5, 20, 150])), self.fault(40));
        self.steps.push(Step::Fault(Box::new(fault.delay(delay.0))));
    }

    fn hold_call(&mut self) {
        let mut fault = self.fault(50);
        fault.error = self.dice.maybe(25, CODES).map(Into::into);
        let call = fault.call;
        self.hold(|gate| Step::Fault(Box::new(fault.hold(gate))), |generator| generator.provoke(call));
    }

    fn pause_kubelet(&mut self) {
        use PausePoint::*;
        let point = self.dice.pick(PausePoint::ALL);
        let provoke = |generator: &mut Generator| match point {
            DuringRegistration | DuringReconstruction => generator.steps.push(Step::RestartKubelet(None)),
            BeforeUnpublish | AfterUnpublish | BeforeUnstage | AfterUnstage => generator.delete_pod(),
            _ => generator.create_pod(),
        };
        self.hold(|gate| Step::Pause(Pause::new(point, gate)), provoke);
    }

    /// Waits until something is held at a gate, so that the next steps land inside that window.
    fn hold(&mut self, rule: impl FnOnce(String) -> Step, provoke: impl FnOnce(&mut Generator)) {
        let gate = self.name("gate");
        self.disturb(rule(gate.clone()), vec![Step::Release(gate.clone())]);
        let provocation = self.steps.len() + 1;
        provoke(self);
        self.steps.truncate(provocation);
        self.steps.push(Step::Await(Box::new(Condition {
            held: Some(gate),
            within: Some(seconds(30)),
            ..Default::default()
        })));
    }

    pub(super) fn stop_kubelet(&mut self) {
        match (self.node(), self.dice.chance(30)) {
            (node, true) => self.steps.push(Step::RestartKubelet(node)),
            (node, false) => self.disturb(Step::StopKubelet(node.clone()), vec![Step::StartKubelet(node)]),
        }
    }

    pub(super) fn stop_driver(&mut self) {
        match (self.plugin(), self.dice.chance(30)) {
            (node, true) => self.steps.push(Step::RestartDriver(node)),
            (node, false) => self.disturb(Step::StopDriver(node.clone()), vec![Step::StartDriver(node)]),
        }
    }

    fn unregister_driver(&mut self) {
        let (node, how) =
            (self.plugin(), self.dice.pick(&[Step::UnregisterDriver, Step::UnregisterDriver, Step::KillRegistrar]));
        self.disturb(how(node.clone()), vec![Step::RegisterDriver(node)]);
    }

    pub(super) fn cut_power(&mut self) {
        let node = self.node();
        if self.dice.chance(30) {
            return self.steps.push(Step::Reboot(PowerCut::of(node, None)));
        }
        self.disturb(Step::PowerOff(PowerCut::of(node.clone(), None)), vec![Step::StartKubelet(node.clone())]);
        let plugin = Plugin::named(node, None);
        self.recoveries.push(vec![Step::StartDriver(plugin.clone()), Step::RegisterDriver(plugin)]);
    }

    pub(super) fn fail_system_call(&mut self) {
        use {Errno::*, HostOp::*};
        let ops = [Mount, Unmount, Mkdir, Rmdir, Write, Unlink, ReadMountTable];
        let calls = Vec::from_iter(ops.into_iter().zip([EIO, EBUSY, ENOSPC, EBUSY, ENOSPC, EIO, EIO]));
        let ((op, errno), by) = (self.dice.pick(&calls), self.dice.pick(&[Kubelet, Kubelet, Driver]));
        self.add_rule(|skip, times| {
            let mut fault = HostFault::new(op, errno);
            (fault.by, fault.skip, fault.times) = (Some(by), skip, times);
            Step::HostFault(fault)
        });
    }

    fn component(&mut self) -> Option<Actor> {
        self.dice.maybe(70, &[Kubelet, Kubelet, Kubelet, Controller, Attacher, Provisioner])
    }

    fn fail_api_request(&mut self) {
        let mut fault = ApiFault::new(self.dice.pick(KINDS));
        (fault.verb, fault.by) = (self.dice.maybe(50, &[Verb::Read, Verb::Write]), self.component());
        self.add_rule(|skip, times| {
            (fault.skip, fault.times) = (skip, times);
            Step::ApiFault(fault)
        });
    }

    pub(super) fn stall_cache(&mut self) {
        let mut fault =
            CacheFault::new(self.dice.pick(&[Pod, Node, CsiDriver, VolumeAttachment, PersistentVolumeClaim]));
        (fault.by, fault.delay) = (self.component(), Some(seconds(self.dice.pick(&[1, 5, 20]))));
        self.disturb(Step::CacheFault(fault), vec![Step::ClearFaults(())]);
        // Only a cache that starts meanwhile is empty, and not merely behind.
        self.steps.extend(self.dice.chance(30).then_some(Step::RestartKubelet(None)));
    }

    fn tamper(&mut self) {
        use TamperAction::*;
        // Damage excuses most of what follows on its volume, so it is rare.
        let Some((pod, volume)) = self.pod_with_files().filter(|_| self.dice.chance(25)) else { return };
        let (pod, mount) = if self.dice.chance(50) { (Some(pod), "mount") } else { (None, "globalmount") };
        let (action, path, undo) = self.dice.pick(&[
            (Write, "vol_data.json", None),
            (Write, "stray", Some(Remove)),
            (Remove, "vol_data.json", None),
            (Unmount, mount, None),
            (AddReference, mount, Some(DropReference)),
            (Open, mount, Some(Close)),
            (Open, mount, Some(Close)),
        ]);
        let step =
            |action| Step::Tamper(Tamper { volume: volume.clone(), pod: pod.clone(), ..Tamper::of(action, path) });
        self.disturb(step(action), undo.map(step).into_iter().collect());
    }
}
