//! Tests conditions, and says what was wanted and what was there.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::names;
use csilab_cluster::objects::{Node, PersistentVolume, PersistentVolumeClaim, VolumeAttachment, VolumeSnapshot};
use csilab_proto::{Code, Method};
use csilab_sim::host::Errno;
use csilab_sim::{Signal, Span, time};
use itertools::Itertools;

use super::lookout::{Lookout, join};
use super::states;
use super::tally::{self, Tallies, Tally, counts_mount};
use crate::judge::{NodeView, StepFailure};
use crate::scenario::{Check, Condition, Quantity, State};

pub(super) const DEFAULT_WAIT: Span = Span(Duration::from_secs(600));

/// A condition that is being tested.
pub(super) struct Probe<'a> {
    lookout: Lookout<'a>,
    changes: &'a Signal,
    condition: &'a Condition,
    check: Check<'a>,
    tallies: &'a RefCell<Tallies>,
    key: OnceCell<String>,
    /// Whether to say what is there. That can cost much more than the test itself.
    explains: bool,
}

impl<'a> Probe<'a> {
    pub fn new(
        lookout: Lookout<'a>,
        changes: &'a Signal,
        tallies: &'a RefCell<Tallies>,
        condition: &'a Condition,
    ) -> Result<Self, StepFailure> {
        let check = condition.check().map_err(StepFailure::because)?;
        Ok(Probe { lookout, changes, condition, check, tallies, key: OnceCell::new(), explains: false })
    }

    pub fn expect(mut self) -> Result<(), StepFailure> {
        if self.holds() { Ok(()) } else { Err(self.failure("", "")) }
    }

    /// Returns whether it had to wait.
    pub async fn wait(mut self) -> Result<bool, StepFailure> {
        let (limit, must_wait) = (self.condition.within.unwrap_or(DEFAULT_WAIT), !self.holds());
        let (driver, changes) = (&self.lookout.deployment(None).driver, self.changes);
        if must_wait
            && !self.holds_within(limit).await
            && (self.condition.is_a_guess || !driver.holds_in_overtime(limit.0, changes, || self.holds()).await)
        {
            Err(self.failure("", &format!(" within {limit}")))
        } else {
            Ok(must_wait)
        }
    }

    pub async fn never(mut self) -> Result<(), StepFailure> {
        let (limit, clock) = (self.condition.during.unwrap_or_default(), self.lookout.view.sim().clock());
        let start = clock.now();
        if !self.holds_within(limit).await {
            return Ok(());
        }
        let failure = self.failure(&format!("for {limit}, this not to hold: "), "");
        Err(StepFailure { found: format!("it held after {}: {}", Span(clock.now() - start), failure.found), ..failure })
    }

    async fn holds_within(&mut self, limit: Span) -> bool {
        time::timeout(limit.0, self.changes.until(|| self.holds())).await.is_ok()
    }

    fn holds(&mut self) -> bool {
        self.observe().is_ok_and(|(holds, _)| holds)
    }

    fn failure(&mut self, prefix: &str, suffix: &str) -> StepFailure {
        self.explains = true;
        let found = self.observe().map_or_else(|failure| failure.found, |(_, found)| found);
        let Condition { pod, claim, snapshot, .. } = self.condition;
        let mut causes = self.lookout.causes(pod.as_deref());
        causes.extend(claim.iter().chain(snapshot).filter_map(|name| self.lookout.last_event(name)));
        StepFailure { wanted: Some(format!("{prefix}{}{suffix}", self.wanted())), found, causes }
    }

    fn wanted(&self) -> String {
        let Condition { volume, node, pod, code, contains, content, group, .. } = self.condition;
        let clause =
            |words: &str, value: Option<String>| value.map(|value| format!(" {words} {value}")).unwrap_or_default();
        let object =
            clause("of claim", self.condition.claim.clone()) + &clause("of snapshot", self.condition.snapshot.clone());
        let place = clause("for volume", volume.clone())
            + &clause("of pod", pod.clone())
            + &object
            + &clause("to", self.condition.driver.clone())
            + &clause("on", node.clone());
        let (count, quoted) =
            (self.condition.count(), |text: &Option<String>| text.as_ref().map(|text| format!("{text:?}")));
        match self.check {
            Check::Call(method) => {
                format!("{count} {method} call(s){place}{}", clause("answered", code.map(|code| code.to_string())))
            }
            Check::Calls(calls) => format!("the calls {}{place}", list(calls.iter().map(|call| call.to_string()))),
            Check::Event(reason) => {
                format!("{count} {reason} event(s){place}{}", clause("containing", quoted(contains)))
            }
            Check::Logged(text) => format!("{count} failed kubelet operation(s){place} containing {text:?}"),
            Check::Held(gate) => format!("something to be held at the gate {gate}"),
            Check::Registered(node) => {
                format!("{} to be registered on {node}", self.condition.driver.as_deref().unwrap_or("the driver"))
            }
            Check::File(path, ..) => {
                let group = clause("with group", group.map(|id| id.to_string()));
                format!("the file {path}{place}{}{group}", clause("holding", quoted(content)))
            }
            Check::Path(path, state) => format!("the path {path}{place} to be {state:?}"),
            Check::Mounts(count) => format!("{count} mount(s){place}"),
            Check::Claim(name, state) => format!("claim {name} to be {state:?}"),
            Check::ClaimStatus(name) => {
                let Condition { size, volume_size, resize, attributes_class, .. } = self.condition;
                let or_more = if self.condition.admits_larger { " or more" } else { "" };
                let parts = [
                    size.map(|size| format!("the size {size}{or_more}")),
                    volume_size.map(|size| format!("a volume of the size {size}{or_more}")),
                    resize.map(|status| format!("the status {status:?}")),
                    attributes_class.as_ref().map(|class| format!("the attributes class {class}")),
                ];
                format!("claim {name} to have {}", parts.iter().flatten().join(" and "))
            }
            Check::Snapshot(name, state) => format!("snapshot {name} to be {state:?}"),
            Check::Node(name, state) => format!("node {name} to be {state:?}"),
            Check::Pod(name, state) => format!("pod {name} to be {state:?}{}", clause("on", node.clone())),
            Check::Container(pod, name, state) => format!("container {name} of pod {pod} to be {state:?}"),
            Check::Workload(name, state) => format!("workload {name} to be {state:?}"),
            Check::ReadyPods(name, count) => format!("workload {name} to have {count} ready pod(s)"),
            Check::Attachment(claim, state) => {
                format!("the attachment of claim {claim}{place} to be {state:?}{}", clause("with", quoted(contains)))
            }
            Check::PersistentVolume(claim, state) => format!("the PersistentVolume of claim {claim} to be {state:?}"),
        }
    }

    /// Whether the condition holds, and what is there.
    fn observe(&mut self) -> Result<(bool, String), StepFailure> {
        let (view, Condition { volume, node, pod, .. }) = (self.lookout.view, self.condition);
        let either = |holds: bool, yes: &str, no: &str| (holds, if holds { yes } else { no }.to_owned());
        Ok(match self.check {
            Check::Call(_) | Check::Event(_) | Check::Logged(_) => {
                self.tally(|tally| (self.condition.count().admits(tally.count), tally.count.to_string()))
            }
            Check::Calls(wanted) => self.tally(|tally| {
                let mut calls = tally.sequence.iter().peekable();
                let all_found = wanted.iter().all(|pattern| {
                    let fits = |(method, code): &&(Method, Code)| {
                        *method == pattern.call && pattern.code.is_none_or(|wanted| wanted == *code)
                    };
                    std::iter::from_fn(|| calls.next_if(fits)).count() > 0
                });
                let found = tally.sequence.iter().take_while(|_| self.explains);
                (all_found && calls.next().is_none(), list(found.map(|(method, code)| format!("{method} {code}"))))
            }),
            Check::Held(gate) => {
                either(view.sim().gates().was_reached(gate), "something reached it", "nothing has reached it")
            }
            Check::Registered(node) => {
                let deployment = self.lookout.deployment(self.condition.driver.as_deref());
                either(deployment.on(Some(node)).registrar.is_registered(), "it is", "it is not")
            }
            Check::File(path, pod, volume) => self.observe_file(&join("", path), pod, volume)?,
            Check::Path(path, wanted) => {
                let (node, path, _) = self.lookout.locate([volume, pod, node], path)?;
                let state = match node.lstat(&path) {
                    _ if node.mount_depth(&path)? > 0 => State::Mounted,
                    Err(error) if matches!(error.errno, Errno::ENOENT | Errno::ENOTDIR) => State::Absent,
                    other => other.map(|_| State::Present)?,
                };
                (state == wanted, format!("{path} is {state:?}"))
            }
            // Another process's mounts may not be in the trace.
            Check::Mounts(wanted) if !self.explains && !view.nodes[0].has_foreign_mounts() => {
                self.tally(|tally| (tally.count == wanted, String::new()))
            }
            Check::Mounts(wanted) => {
                let mounts = self.mounts()?;
                (mounts.len() == wanted, format!("{}: {}", mounts.len(), list(mounts.into_iter())))
            }
            Check::Claim(name, State::Detached) => match self.holder(name)? {
                Some(holder) => (false, holder),
                None => (true, "it is Detached".into()),
            },
            Check::Claim(name, wanted) => {
                let bound = view.get::<PersistentVolumeClaim>(name).map(|claim| claim.volume.is_some());
                let state = bound.map_or(State::Gone, |bound| if bound { State::Bound } else { State::Pending });
                (state == wanted, format!("it is {state:?}"))
            }
            Check::ClaimStatus(name) => self.observe_claim(name)?,
            Check::Snapshot(name, wanted) => {
                let ready = view.get::<VolumeSnapshot>(name).map(|snapshot| snapshot.ready);
                let state = ready.map_or(State::Gone, |ready| if ready { State::Ready } else { State::Pending });
                (state == wanted, format!("it is {state:?}"))
            }
            Check::Node(name, wanted) => {
                let ready = view.get::<Node>(name).map(|node| !node.not_ready);
                let state = ready.map_or(State::Gone, |ready| if ready { State::Ready } else { State::NotReady });
                (state == wanted, format!("it is {state:?}"))
            }
            Check::Pod(name, wanted) => states::pod(view, name, wanted, node.as_deref(), self.explains),
            Check::Container(pod, name, wanted) => {
                let runs =
                    self.lookout.pod(pod).is_ok_and(|pod| view.containers(&pod).iter().any(|it| it.name == name));
                let state = if runs { State::Running } else { State::Stopped };
                (state == wanted, format!("it is {state:?}"))
            }
            Check::Workload(name, wanted) => states::workload(view, name, wanted),
            Check::ReadyPods(name, wanted) => states::ready_pods(view, name, wanted),
            Check::Attachment(claim, wanted) => states::attachment(view, claim, wanted, self.condition),
            Check::PersistentVolume(claim, wanted) => states::persistent_volume(view, claim, wanted),
        })
    }

    /// What keeps a claim from being `Detached`. The kubelet removes its notes only when the driver has answered OK.
    fn holder(&self, name: &str) -> Result<Option<String>, StepFailure> {
        let view = self.lookout.view;
        let pv = view.get::<PersistentVolumeClaim>(name)?.volume.clone();
        let Some(volume) = pv.and_then(|pv| view.catalog.volume(&pv)) else { return Ok(Some("it is Pending".into())) };
        let driver = view.catalog.driver(volume.driver);
        let is_attached = |node: &&Arc<NodeView>| {
            view.get::<VolumeAttachment>(&names::attachment(&volume.id, &driver, node.name())).is_ok()
        };
        let attached = view.nodes.iter().find(is_attached).map(|node| format!("it is attached to {}", node.name()));
        for node in view.nodes.iter().filter(|_| self.explains || attached.is_none()) {
            let (layout, exists) = (&node.layout, |path: String| node.lstat(&path).is_ok());
            let has_it = |pod: &String| exists(volume.pod_entry(layout, pod.rsplit('/').next().unwrap_or_default()));
            let staged = match (volume.spec.local, volume.spec.is_block()) {
                (Some(_), _) => node.mount_depth(&layout.local_device_mount(&volume.spec_name))? > 0,
                (None, true) => exists(layout.csi_block(&volume.spec_name)),
                (None, false) => exists(layout.csi_staging(&driver, &volume.id) + "/vol_data.json"),
            };
            if (self.explains || !staged) && node.children(&layout.pods())?.iter().any(has_it) {
                return Ok(Some(format!("it is published on {}", node.name())));
            } else if staged {
                return Ok(Some(format!("it is staged on {}", node.name())));
            }
        }
        Ok(attached)
    }

    fn observe_claim(&self, name: &str) -> Result<(bool, String), StepFailure> {
        let (claim, wanted) = (self.lookout.view.get::<PersistentVolumeClaim>(name)?, self.condition);
        let (status, size) = (&claim.status, Quantity(claim.status.capacity.unsigned_abs()));
        let volume = claim.volume.as_ref().and_then(|name| self.lookout.view.get::<PersistentVolume>(name).ok());
        let volume_size = Quantity(volume.map_or(0, |volume| volume.capacity.unsigned_abs()));
        let fits = |given: Option<Quantity>, found: Quantity| {
            given.is_none_or(|given| given == found || wanted.admits_larger && given.0 < found.0)
        };
        let resize = status.progress();
        let holds = fits(wanted.size, size)
            && fits(wanted.volume_size, volume_size)
            && (wanted.resize.is_none() || wanted.resize == resize)
            && (wanted.attributes_class.is_none() || wanted.attributes_class == status.attributes_class);
        let details = [
            Some(format!("it has the size {size}")),
            wanted.volume_size.map(|_| format!("a volume of the size {volume_size}")),
            resize.map(|status| format!("is in {status:?}")),
            status.attributes_class.as_ref().map(|class| format!("has the attributes class {class}")),
            status.modification.as_ref().map(|(class, status)| format!("its change to {class} is {status:?}")),
        ];
        Ok((holds, details.iter().flatten().join(", ")))
    }

    fn observe_file(&self, path: &str, pod: &str, volume: &str) -> Result<(bool, String), StepFailure> {
        let Condition { container, content, group, .. } = self.condition;
        self.lookout.with_mount((pod, container.as_deref()), volume, |mount| {
            let found_group = mount.view.ownership(path)?.group;
            if group.is_some_and(|wanted| wanted != found_group) {
                return Ok((false, format!("its group is {found_group}")));
            }
            let Some(wanted) = content else { return Ok((true, "it exists".into())) };
            let text = mount.view.read(path)?;
            Ok((text == wanted.as_bytes(), format!("it holds {:?}", String::from_utf8_lossy(&text))))
        })
    }

    fn mounts(&self) -> Result<Vec<String>, StepFailure> {
        let (view, mut points) = (self.lookout.view, Vec::new());
        for node in &view.nodes {
            let all = node.mount_table()?.into_iter().map(|mount| mount.point);
            points.extend(all.filter(|point| counts_mount(view, self.condition, node.name(), point)));
        }
        Ok(points)
    }

    fn tally<T>(&self, read: impl FnOnce(&Tally) -> T) -> T {
        let key = self.key.get_or_init(|| tally::key(self.condition));
        read(self.tallies.borrow_mut().of(key, self.lookout, self.condition, self.check))
    }
}

fn list(mut items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.join(", "))
}
