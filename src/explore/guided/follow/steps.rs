//! What a scenario's steps do to the abstract state.

use super::{Follower, Goal};
use crate::explore::guided::reach::Kill;
use crate::explore::guided::state::{Event, Life};
use crate::explore::side::Side;
use crate::scenario::Step;

impl Follower<'_> {
    pub(super) fn read_step(&mut self, step: &Step) {
        use Step::*;
        let event = Event::Step(step.key());
        let life = |is_stop| if is_stop { Life::Down } else { Life::Restarted };
        if let Some(kill) = Kill::of(step) {
            let open = self.volumes.iter().flat_map(|volume| {
                let on_nodes = volume.nodes.iter().flat_map(|node| [node.mounting.open, node.attaching.open]);
                on_nodes.chain([volume.storage.open]).flatten()
            });
            self.coverage.goals.extend(open.map(|(method, _)| Goal::Kill(kill, method)));
        }
        match step {
            DeletePod(pod) if pod.force == Some(true) => self.remove_pod(&pod.name, Event::Step("force")),
            DeletePod(pod) => self.remove_pod(&pod.name, event),
            CreateClaim(claim) => {
                let Some(volume) = self.add_claim(claim.name(), claim) else { return };
                self.happen((Some(volume), Some(0)), Side::Provisioning, event, |_| {});
            }
            DeleteClaim(name) | DeleteSnapshot(name) => {
                for number in 0..self.volumes.len() {
                    let (volume, scope) = (&self.volumes[number], (Some(number), Some(0)));
                    if volume.source.as_ref() == Some(name) {
                        self.happen(scope, Side::Provisioning, event, |(it, _)| it.source = Some(false));
                    } else if volume.claim.as_deref() == Some(name) {
                        self.happen(scope, Side::Provisioning, event, |(it, _)| it.is_claimed = false);
                    }
                }
            }
            StopKubelet(node) | StartKubelet(node) | RestartKubelet(node) => {
                self.change_nodes(self.node(node.as_deref()), Side::Mounting, event, |node| {
                    node.set_kubelet(life(matches!(step, StopKubelet(_))));
                });
            }
            PowerOff(cut) | Reboot(cut) => {
                let node = self.node(cut.as_ref().and_then(|cut| cut.node.as_deref()));
                self.change_nodes(node, Side::Mounting, event, |node| node.cut_power(matches!(step, Reboot(_))));
            }
            ShutDown(node) => {
                self.change_nodes(self.node(node.as_deref()), Side::Mounting, event, |it| it.cut_power(false))
            }
            StopDriver(it) | UnregisterDriver(it) | StartDriver(it) | RestartDriver(it) | RegisterDriver(it) => {
                self.change_nodes(
                    self.node(it.as_ref().and_then(|it| it.node.as_deref())),
                    Side::Mounting,
                    event,
                    |node| {
                        node.mounting.has_driver = !matches!(step, StopDriver(_) | UnregisterDriver(_));
                    },
                );
            }
            StopController(()) | StartController(()) | RestartController(()) => {
                let life = life(matches!(step, StopController(())));
                self.change_nodes(None, Side::Attaching, event, |node| node.attaching.controller = life);
            }
            StopSidecar(it) | StartSidecar(it) | RestartSidecar(it) => {
                let (side, life) = (Side::of_actor(it.name.actor()), life(matches!(step, StopSidecar(_))));
                self.happen((None, None), side, event, |(storage, _)| {
                    storage.sidecars = if side == Side::Provisioning { life } else { storage.sidecars };
                });
            }
            MarkOutOfService(node) | DeleteNode(node) | MarkInService(node) => {
                self.change_nodes(self.node(node.as_deref()), Side::Attaching, event, |node| {
                    node.attaching.is_node_lost = !matches!(step, MarkInService(_));
                });
            }
            DeleteCsiDriver(_) | CreateCsiDriver(_) => {
                let given = if let CreateCsiDriver(spec) = step { Some(spec.clone()) } else { None };
                let spec = given.map(|spec| spec.unwrap_or_else(|| Box::new(self.file.driver_spec(0))));
                self.change_nodes(None, Side::Attaching, event, |node| {
                    node.attaching.attach_required = spec.as_ref().map(|spec| spec.attach_required != Some(false));
                    node.attaching.was_redefined = true;
                });
            }
            ClearFaults(()) => self.change_nodes(None, Side::Attaching, Event::Other, |node| node.attaching.lag = None),
            Tamper(_) | DeleteSecret(_) | RestartContainer(_) | ExitContainer(_) | Drain(_) => {
                self.happen((None, None), Side::Mounting, event, |_| {})
            }
            _ => {}
        }
        // A call that is held makes no record while it waits.
        let follows_a_hold = |(index, _): (usize, _)| {
            index
                .checked_sub(1)
                .and_then(|before| self.file.steps[before].condition())
                .is_some_and(|it| it.held.is_some())
        };
        if self.step.is_some_and(follows_a_hold) && matches!(step, Sleep(_)) {
            Side::ALL.into_iter().for_each(|side| self.happen((None, None), side, Event::Other, |_| {}));
        }
    }
}
