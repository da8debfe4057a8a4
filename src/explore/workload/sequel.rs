//! Goes on from a moment of an earlier run, with a few mishaps that are aimed at what happened there.

use std::sync::Arc;
use std::time::Duration;

use csilab_mockdriver::{Fault, When};
use csilab_nodeemu::{Pause, PausePoint};
use csilab_proto::Method::{self, *};
use csilab_sim::{Rng, Span, Times};
use tonic::Code;

use super::dice::Dice;
use super::{Action, Generator, clusters, mishaps, seconds, storage};
use crate::explore::side::Side;
use crate::scenario::{Condition, DriverSpec, PodSpec, Scenario, ScenarioFile, Step, VolumeSpec};

/// Not every action fits every scenario.
const TRIES: usize = 8;
const MOST_STEPS: usize = 80;
const MOST_MOVES: u64 = 7;

/// What befalls a volume most directly on this side, with weights.
#[rustfmt::skip]
fn moves_on(side: Side) -> &'static [(Action, u64)] {
    type G = Generator;
    match side {
        Side::Mounting => &[
            (G::create_pod, 5), (G::delete_pod, 5), (G::force_delete_pod, 4), (G::recover, 6), (G::strike_next_call, 8),
            (G::stop_kubelet, 8), (G::cut_power, 3), (G::stop_driver, 2), (G::crowd, 2),
        ],
        Side::Attaching => &[
            (G::create_pod, 6), (G::delete_pod, 5), (G::force_delete_pod, 4), (G::recover, 6), (G::strike_next_call, 4),
            (G::stop_kubelet, 4), (G::stop_controller, 4), (G::stall_cache, 5), (G::redefine_driver, 4),
        ],
        Side::Provisioning => &[
            (G::create_pod, 1), (G::delete_pod, 2), (G::recover, 5), (G::strike_next_call, 5),
            (G::stop_sidecar, 4), (G::delete_any_claim, 6), (G::clone_claim, 2), (G::use_snapshots, 2),
        ],
    }
}

/// One that is listed twice is struck twice as often.
#[rustfmt::skip]
fn calls_on(side: Side) -> &'static [Method] {
    match side {
        Side::Mounting => &[
            NodeStageVolume, NodeStageVolume, NodePublishVolume, NodePublishVolume, NodeUnpublishVolume,
            NodeUnstageVolume, NodeGetCapabilities,
        ],
        Side::Attaching => &[ControllerPublishVolume, ControllerUnpublishVolume],
        Side::Provisioning => &[CreateVolume, CreateVolume, DeleteVolume],
    }
}

/// A point in a run: just before a call, or just after anything else.
#[derive(Clone)]
pub(in crate::explore) struct Moment {
    /// The steps that are over, and how far the next has got.
    pub step: usize,
    pub offset: Duration,
    pub call: Option<Method>,
    /// Where the volume came into a new state.
    pub side: Side,
    /// What it is about: a claim, unless the volume is inline, and a node's number.
    pub claim: Option<Arc<str>>,
    pub node: usize,
}

#[derive(Clone)]
pub(crate) struct Place {
    pub(in crate::explore) workload: Arc<ScenarioFile>,
    pub(in crate::explore) moment: Moment,
}

/// A workload that does as `place`'s until its moment. It may go on as `donor`'s did after its own.
pub(in crate::explore) fn go_on(seed: u64, place: &Place, donor: &Place) -> ScenarioFile {
    let tries = (0..TRIES).map(|number| sequel(Dice(Rng::new(seed, &format!("sequel {number}"))), place, donor));
    let mut sound = tries
        .filter(|file| file.steps.len() <= MOST_STEPS.max(place.workload.steps.len() + 20) && Scenario::is_valid(file));
    sound.next().unwrap_or_else(|| super::generate(seed))
}

fn sequel(dice: Dice, Place { workload, moment }: &Place, donor: &Place) -> ScenarioFile {
    let mut generator = Generator::after(workload, moment, dice);
    let mut file = ScenarioFile::clone(workload);
    if generator.dice.chance(75) {
        generator.calls = calls_on(moment.side).into();
    }
    generator.vary_set_up(&mut file, moment);
    if let Some(call) = moment.call.filter(|_| generator.dice.chance(90)) {
        generator.strike(call);
    }
    if generator.dice.chance(10) {
        let length = generator.dice.pick(&[2, 4, 8]);
        donor.workload.steps.iter().skip(donor.moment.step).take(length).for_each(|step| generator.imitate(step));
    } else {
        for _ in 0..generator.dice.0.pick(u64::from(moment.call.is_none()) + 1..=MOST_MOVES) {
            generator.make_a_move(moment.side);
        }
    }
    if generator.dice.chance(10) {
        generator.steps.extend(workload.steps.iter().skip(moment.step).cloned());
    } else if generator.dice.chance(50) {
        generator.pause_briefly();
        generator.recover();
    }
    // Settling lifts every fault, so what was done must have its effect before that.
    generator.steps.push(Step::Sleep(seconds(generator.dice.pick(&[3, 3, 12, 12, 25]))));
    ScenarioFile { steps: generator.steps, ..file }
}

impl Generator {
    fn make_a_move(&mut self, side: Side) {
        let far = || {
            let rare = storage::ACTIONS
                .iter()
                .map(|(action, _)| action)
                .chain(clusters::ACTIONS.iter().map(|(action, _)| action));
            Vec::from_iter(
                super::OPTIONAL.iter().chain(mishaps::ALL).chain(rare).copied().chain([Generator::wait as Action]),
            )
        };
        let action = if self.dice.chance(85) { self.dice.weighted(moves_on(side)) } else { self.dice.pick(&far()) };
        action(self);
        if self.dice.chance(45) {
            self.pause_briefly();
        }
    }

    fn pause_briefly(&mut self) {
        self.steps.push(Step::Sleep(Span(Duration::from_millis(self.dice.pick(&[100, 500, 1000, 3000, 12_000])))));
    }

    /// The same steps in another cluster: under another schedule, or with another driver or claim.
    fn vary_set_up(&mut self, file: &mut ScenarioFile, moment: &Moment) {
        if !self.dice.chance(20) {
            return;
        }
        let mut other = Generator::new(self.dice.0.pick(1..=u64::from(u32::MAX)));
        other.has_secret = self.has_secret;
        let claim = moment.claim.as_deref().and_then(|name| file.volumes.get_mut(name));
        match (self.dice.0.pick(1..=4), claim) {
            (1, _) => {
                file.driver = Some(DriverSpec {
                    name: file.driver.take().and_then(|it| it.name),
                    registered: None,
                    ..other.driver_spec()
                })
            }
            (2, Some(claim)) => *claim = other.claim().map(|(_, spec): (_, VolumeSpec)| spec),
            (3, _) if file.nodes.is_none() => {
                self.nodes.push("node-2".into());
                file.nodes = Some(self.nodes.clone());
            }
            _ => file.seed = Some(other.dice.0.pick(0..=9999)),
        }
    }

    /// Fails, delays or holds the next such call, or something around it, and waits until it has.
    fn strike(&mut self, call: Method) {
        let arrival = self.aim_at(call);
        self.steps.extend(arrival);
    }

    /// Adds the rule, and returns the wait.
    fn aim_at(&mut self, call: Method) -> Option<Step> {
        let mut fault = Fault::on(call);
        fault.when = self.dice.maybe(50, &[When::After]);
        let wait = |condition| Step::Await(Box::new(Condition { within: Some(seconds(15)), ..condition }));
        let held = |gate| wait(Condition { held: Some(gate), ..Condition::default() });
        let code = self.dice.pick(&[Code::Internal, Code::DeadlineExceeded]);
        match (self.dice.0.pick(1..=20), self.dice.maybe(100, points_around(call))) {
            (1..=7, _) => {
                fault.times = self.dice.maybe(50, &[Times::Count(2), Times::Always, Times::Always]);
                let recovery = Vec::from_iter((fault.times == Some(Times::Always)).then_some(Step::ClearFaults(())));
                self.disturb(Step::Fault(Box::new(fault.error(code))), recovery);
                Some(Step::Sleep(Span(Duration::from_millis(self.dice.pick(&[50, 50, 1000])))))
            }
            (8, _) => {
                self.steps.push(Step::Fault(Box::new(fault.delay(Duration::from_secs(self.dice.pick(&[20, 150]))))));
                Some(Step::Sleep(seconds(self.dice.pick(&[1, 16, 125]))))
            }
            (9..=10, Some(_)) => {
                self.fail_system_call();
                Some(Step::Sleep(Span(Duration::from_millis(50))))
            }
            (11..=13, Some(point)) => {
                let gate = self.name("gate");
                self.disturb(Step::Pause(Pause::new(point, &gate)), vec![Step::Release(gate.clone())]);
                Some(held(gate))
            }
            _ => {
                let gate = self.name("gate");
                fault.error = self.dice.maybe(25, &[code.into()]);
                self.disturb(Step::Fault(Box::new(fault.hold(&gate))), vec![Step::Release(gate.clone())]);
                Some(held(gate))
            }
        }
    }

    /// For a call that has not been seen to come: it may need what leads to it, or the end of an outage.
    fn strike_next_call(&mut self) {
        let call = self.dice.pick(&self.calls);
        let arrival = self.aim_at(call);
        if self.dice.chance(50) {
            let provocation = self.steps.len() + 1;
            self.provoke(call);
            self.steps.truncate(provocation);
            self.steps.extend(arrival);
        }
    }

    fn delete_any_claim(&mut self) {
        let claim = self.dice.index(self.claims.len() + self.other_claims.len());
        let name = claim.map(|index| match index.checked_sub(self.claims.len()) {
            Some(other) => self.other_claims.remove(other),
            None => self.claims.remove(index).0,
        });
        self.steps.extend(name.map(Step::DeleteClaim));
    }

    /// As an upgrade of a driver does, since most of its CSIDriver object cannot be changed.
    fn redefine_driver(&mut self) {
        let other = self
            .dice
            .maybe(50, &[Some(false), Some(true)])
            .map(|attach_required| DriverSpec { attach_required, ..DriverSpec::default() });
        self.disturb(Step::DeleteCsiDriver(None), vec![Step::CreateCsiDriver(other.map(Box::new))]);
        if self.dice.chance(50) {
            self.steps.extend(self.recoveries.pop().into_iter().flatten());
        }
    }

    /// Many pods like one.
    fn crowd(&mut self) {
        let (pod, _) = self.pod_spec(String::new());
        for _ in 0..self.dice.pick(&[3, 3, 10, 30]) {
            let name = self.name("pod");
            self.steps.push(Step::CreatePod(PodSpec { name, ..pod.clone() }));
        }
    }

    /// Does here what a step of another workload did there.
    fn imitate(&mut self, step: &Step) {
        use Step::*;
        match step {
            CreatePod(_) => self.create_pod(),
            DeletePod(pod) if pod.force == Some(true) => self.force_delete_pod(),
            DeletePod(_) => self.delete_pod(),
            DeleteClaim(_) => self.delete_any_claim(),
            Release(_) => self.recover(),
            Await(_) => self.pause_briefly(),
            Fault(fault) if fault.hold.is_some() => self.strike(fault.call),
            StopKubelet(_)
            | StartKubelet(_)
            | RestartKubelet(_)
            | StopDriver(_)
            | StartDriver(_)
            | RestartDriver(_)
            | PowerOff(_)
            | Reboot(_)
            | StopController(())
            | StartController(())
            | RestartController(())
            | Sleep(_)
            | StopSidecar(_)
            | StartSidecar(_)
            | RestartSidecar(_)
            | MarkOutOfService(_)
            | ClearFaults(())
            | Fault(_)
            | HostFault(_)
            | ApiFault(_)
            | CacheFault(_)
            | DeleteCsiDriver(_)
            | CreateCsiDriver(_) => self.steps.push(step.clone()),
            _ => {}
        }
    }
}

fn points_around(call: Method) -> &'static [PausePoint] {
    use PausePoint::*;
    match call {
        NodeStageVolume => &[AfterStage, BeforePublish, DuringMetadataWrite],
        NodePublishVolume => &[AfterPublish, BeforeContainerStart],
        NodeUnpublishVolume => &[AfterUnpublish, BeforeUnstage],
        NodeUnstageVolume => &[AfterUnstage],
        _ => &[],
    }
}
