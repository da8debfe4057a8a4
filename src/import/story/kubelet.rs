//! The lives of a node's kubelet, from each start to the next.

use std::collections::BTreeSet;

use serde_json::json;

use super::plan::{Moment, Rank};
use super::{Story, Teller};
use crate::import::fact::{At, Fact, Kind, Part, Source};
use crate::import::time::{SECOND, Time};

#[derive(Clone)]
pub(super) struct Life {
    /// None for the one that was under way when the log began, which may be empty.
    pub start: Option<At>,
    pub is_boot: bool,
    /// When it began to look for drivers.
    pub plugins_from: Option<Time>,
    /// The last sign of it.
    pub last: Option<At>,
    /// Whether it is known to have ended about then.
    pub ends_there: bool,
}

impl Life {
    fn from(start: Option<At>, is_boot: bool) -> Life {
        Life { last: start.clone(), start, is_boot, plugins_from: None, ends_there: false }
    }

    pub fn began(&self) -> Time {
        self.start.as_ref().map_or(Time::MIN, |at| at.time)
    }

    pub fn ended(&self) -> Time {
        self.last.as_ref().map_or(Time::MIN, |at| at.time)
    }
}

/// What a node's log is verbose enough to have.
#[derive(Clone, Copy, Default)]
pub(super) struct Shows {
    /// From verbosity 1: that a mount has succeeded.
    pub mounts: bool,
    /// From 2: that a pod was added or deleted.
    pub pods: bool,
    /// From 4: each call.
    pub calls: bool,
}

pub(super) fn lives<'a>(facts: impl Iterator<Item = &'a Fact>) -> (Vec<Life>, Shows) {
    let (mut lives, mut life, mut shows) = (Vec::new(), Life::from(None, false), Shows::default());
    let (mut process, mut is_boot, mut parts) = (None, false, BTreeSet::new());
    for fact in facts {
        let is_new_process = fact.process.is_some()
            && std::mem::replace(&mut process, fact.process).is_some_and(|old| Some(old) != fact.process);
        let start = match fact.kind {
            Kind::Booted => {
                is_boot = true;
                continue;
            }
            Kind::KubeletStarted(_) => Some(fact.at.clone()),
            Kind::Rebooted if life.began() > fact.at.time - 120 * SECOND => None,
            Kind::Rebooted => Some(fact.at.clone()),
            Kind::StartingUp(part) if !parts.insert(part) || life.start.is_none() => Some(fact.at.clone()),
            _ if is_new_process || (is_boot && life.last.is_some()) => {
                Some(fact.at.moved_to((fact.at.time - SECOND).max(life.ended() + 1)))
            }
            _ => None,
        };
        if start.is_some() {
            parts.retain(|part| fact.kind == Kind::StartingUp(*part));
            lives.push(std::mem::replace(&mut life, Life::from(start, is_boot)));
        }
        (is_boot, life.last) = (false, Some(fact.at.clone()));
        match fact.kind {
            Kind::Rebooted => life.is_boot = true,
            Kind::StartingUp(Part::PluginManager) => life.plugins_from = Some(fact.at.time),
            Kind::Heartbeat | Kind::KubeletStopped => life.ends_there = true,
            _ if fact.source == Source::Event => {}
            Kind::PodAdded | Kind::PodDeleted | Kind::PodRemoved => (shows.mounts, shows.pods) = (true, true),
            Kind::Succeeded(csilab_proto::Method::NodePublishVolume) => shows.mounts = true,
            Kind::Called(_) => (shows.mounts, shows.calls) = (true, true),
            _ => {}
        }
    }
    lives.push(life);
    (lives, shows)
}

impl Story<'_> {
    /// The number of the life that a moment falls in.
    pub(super) fn life_at(&self, node: usize, time: Time) -> usize {
        self.nodes[node].lives.partition_point(|life| life.began() <= time).saturating_sub(1)
    }

    /// Whether anything of the story comes before this life. Otherwise the scenario simply begins in it.
    pub(super) fn is_restart(&self, node: usize, life: usize) -> bool {
        let began = self.nodes[node].lives[life].began();
        life > 1 || self.stays.iter().any(|stay| stay.node == node && stay.arrival.time < began)
    }
}

impl Teller<'_> {
    pub(super) fn tell_restarts(&mut self, node: usize) {
        let story = self.story;
        for (number, (before, life)) in story.nodes[node].lives.iter().zip(&story.nodes[node].lives[1..]).enumerate() {
            let Some(start) = life.start.as_ref().filter(|_| story.is_restart(node, number + 1)) else { continue };
            // A quiet log's last line may be long before the end, but a retry that never came shows that too.
            let missed_a_retry =
                story.tracks.iter().filter(|it| it.node == node).flat_map(|it| &it.attempts).any(|it| {
                    story.life_at(node, it.end.time) == number
                        && it.retry().is_some_and(|due| (before.ended() + 1..start.time).contains(&due))
                });
            let stop =
                before.last.as_ref().filter(|_| before.ends_there || missed_a_retry).map(|at| at.moved_to(at.time + 1));
            let left_meanwhile =
                story.stays.iter().any(|stay| stay.node == node && stay.left_while_down == Some(number + 1));
            let stop = stop
                .filter(|at| start.time - at.time > 3 * SECOND)
                .or(left_meanwhile.then(|| start.moved_to(start.time - 3)));
            let on = self.names.node_argument(node);
            let cause = match life.is_boot {
                true => "the node has rebooted; why is unknown",
                false => "the kubelet starts; why, and whether the node rebooted, is unknown",
            };
            let (down, up) = match (life.is_boot, &stop) {
                (true, _) => ("powerOff", "reboot"),
                (false, Some(_)) => ("stopKubelet", "startKubelet"),
                (false, None) => ("", "restartKubelet"),
            };
            if let Some(at) = &stop {
                let words = if at.line == start.line {
                    "the kubelet was down before this"
                } else {
                    "the last line of this kubelet"
                };
                self.moments.push(Moment::new(at, Rank::Act, json!({down: on}), words));
            }
            self.moments.push(Moment::new(start, Rank::Act, json!({up: on}), cause));
        }
    }
}
