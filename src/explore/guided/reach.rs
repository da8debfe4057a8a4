//! A fixed list of things that a thorough search does, so that it can say which it never did.

use std::collections::{BTreeMap, BTreeSet};

use csilab_nodeemu::PausePoint;
use csilab_proto::Method::{self, *};
use csilab_sim::trace::{Effect, Entry, Record};
use itertools::iproduct;
use strum::VariantArray;

use super::state::{Answer, Kind};
use crate::explore::side::Side;
use crate::scenario::Step;

#[rustfmt::skip]
const CALLS: [Method; 13] = [
    CreateVolume, DeleteVolume, ControllerPublishVolume, ControllerUnpublishVolume, NodeStageVolume, NodePublishVolume,
    NodeUnpublishVolume, NodeUnstageVolume, ControllerExpandVolume, NodeExpandVolume, ControllerModifyVolume,
    CreateSnapshot, DeleteSnapshot,
];
const FAULTS: [&str; 4] = ["a failing system call", "a failing API read", "a failing API write", "a lagging cache"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, VariantArray, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Kill {
    Kubelet,
    Driver,
    Node,
    Controller,
    Sidecar,
}

impl Kill {
    pub fn of(step: &Step) -> Option<Kill> {
        use Step::*;
        Some(match step {
            StopKubelet(_) | RestartKubelet(_) => Kill::Kubelet,
            StopDriver(_) | RestartDriver(_) => Kill::Driver,
            PowerOff(_) | Reboot(_) => Kill::Node,
            StopController(()) | RestartController(()) => Kill::Controller,
            StopSidecar(_) | RestartSidecar(_) => Kill::Sidecar,
            _ => return None,
        })
    }

    /// Whether it takes away the caller of a call, the one who asked for it, or its server.
    fn bears_on(self, call: Method) -> bool {
        match (self, Side::of(call)) {
            (Kill::Kubelet | Kill::Driver | Kill::Node, side) => side == Some(Side::Mounting),
            (Kill::Controller, side) => side == Some(Side::Attaching),
            // The call of a snapshot is not followed to a volume.
            (Kill::Sidecar, side) => side != Some(Side::Mounting) && !matches!(call, CreateSnapshot | DeleteSnapshot),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Goal {
    Volume(Kind),
    Call(Method),
    Answer(Method, Answer),
    /// While that call is open.
    Kill(Kill, Method),
    Pause(&'static str),
    Fault(&'static str),
}

impl Goal {
    pub fn of_entry(entry: &Entry) -> Option<Goal> {
        match &entry.record {
            Record::Call(call) => Some(Goal::Call(call.method)),
            Record::Reply(reply) => Some(Goal::Answer(reply.call.method, Answer::of(reply.code, reply.abandoned))),
            Record::Fault { .. } => entry.effect().and_then(Goal::of_effect),
            _ => None,
        }
    }

    fn of_effect(effect: Effect) -> Option<Goal> {
        Some(match effect {
            Effect::Pause(point) => Goal::Pause(point),
            Effect::SystemCallFails(..) => Goal::Fault(FAULTS[0]),
            Effect::ApiReadFails => Goal::Fault(FAULTS[1]),
            Effect::ApiWriteFails => Goal::Fault(FAULTS[2]),
            Effect::CacheLags => Goal::Fault(FAULTS[3]),
            _ => return None,
        })
    }

    fn all() -> impl Iterator<Item = Goal> {
        let answers = iproduct!([Answer::Final, Answer::Uncertain, Answer::Unheard], CALLS);
        let kills = iproduct!(Kill::VARIANTS, CALLS).filter(|(kill, call)| kill.bears_on(*call));
        (Kind::VARIANTS.iter().copied().map(Goal::Volume))
            .chain(CALLS.map(Goal::Call))
            .chain(answers.map(|(answer, call)| Goal::Answer(call, answer)))
            .chain(kills.map(|(kill, call)| Goal::Kill(*kill, call)))
            .chain(PausePoint::ALL.iter().map(|point| Goal::Pause(point.name())))
            .chain(FAULTS.map(Goal::Fault))
    }

    /// A heading, and what to list under it.
    fn words(self) -> (String, String) {
        match self {
            Goal::Volume(kind) => ("a volume of the kind".into(), kind.to_string()),
            Goal::Call(call) => ("a call of".into(), call.to_string()),
            Goal::Answer(call, Answer::Final) => ("a final error of".into(), call.to_string()),
            Goal::Answer(call, Answer::Uncertain) => ("an uncertain error of".into(), call.to_string()),
            Goal::Answer(call, _) => ("an answer too late for its caller, of".into(), call.to_string()),
            Goal::Kill(Kill::Node, call) => ("a power cut during".into(), call.to_string()),
            Goal::Kill(kill, call) => (format!("a {kill} kill during"), call.to_string()),
            Goal::Pause(point) => ("a pause at".into(), point.into()),
            Goal::Fault(fault) => ("the fault".into(), fault.into()),
        }
    }
}

/// By heading. Of a call that was never made, nothing more is said.
pub(super) fn never_reached(reached: &BTreeSet<Goal>) -> BTreeMap<String, Vec<String>> {
    let goes_without_saying = |goal: &Goal| match goal {
        Goal::Answer(call, _) | Goal::Kill(_, call) => !reached.contains(&Goal::Call(*call)),
        _ => false,
    };
    let mut missed = BTreeMap::<_, Vec<_>>::new();
    for (heading, item) in
        Goal::all().filter(|goal| !reached.contains(goal) && !goes_without_saying(goal)).map(Goal::words)
    {
        missed.entry(heading).or_default().push(item);
    }
    missed
}
