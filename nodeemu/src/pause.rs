//! Named places inside the kubelet at which a scenario can hold it, so that a kill can land anywhere.

use std::sync::Arc;

use csilab_sim::trace::{Actor, Effect};
use csilab_sim::{RuleCount, Rules, Sim, Span, Times, time};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumMessage, IntoStaticStr, VariantArray};

/// A place inside the kubelet at which a [`Pause`] can hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumMessage, IntoStaticStr, VariantArray)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum PausePoint {
    /// The driver is usable, but NodeGetInfo has not been sent.
    DuringRegistration,
    /// A starting kubelet has listed the pod directories, but not read them.
    DuringReconstruction,
    /// A filesystem volume's vol_data.json is truncated, but not written.
    DuringMetadataWrite,
    /// The staging directory is ready, but NodeStageVolume has not been sent.
    BeforeStage,
    /// The volume is staged, but the pod has no directory for it.
    AfterStage,
    /// The pod's files are written, but NodePublishVolume has not been sent.
    BeforePublish,
    /// The volume is published, but not yet marked as mounted.
    AfterPublish,
    /// The subPaths are bound, but the container has not started.
    BeforeContainerStart,
    /// The subPaths are gone, but NodeUnpublishVolume has not been sent.
    BeforeUnpublish,
    /// The volume is unpublished, but the pod's vol_data.json is still there.
    AfterUnpublish,
    /// No pod has the volume, but NodeUnstageVolume has not been sent.
    BeforeUnstage,
    /// The volume is unstaged, but its staging directory is still there.
    AfterUnstage,
}

impl PausePoint {
    /// Every point, in the order of a volume's life.
    pub const ALL: &[PausePoint] = PausePoint::VARIANTS;

    /// The name in scenario files.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// What has and has not happened there.
    pub fn summary(self) -> &'static str {
        self.get_documentation().unwrap_or_default()
    }

    /// Whether the kubelet is working on one volume there.
    pub fn concerns_a_volume(self) -> bool {
        !matches!(
            self,
            PausePoint::DuringRegistration | PausePoint::DuringReconstruction | PausePoint::BeforeContainerStart
        )
    }
}

/// Makes the kubelet wait `delay`, and then at the gate `hold`, when it reaches a point. Its other work goes on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Pause {
    /// The point.
    pub at: PausePoint,
    /// Only while it works on this volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume: Option<String>,
    /// Only on this node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// How many arrivals to let through first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip: Option<u32>,
    /// How many arrivals it applies to; one by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub times: Option<Times>,
    /// How long to wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay: Option<Span>,
    /// The gate to wait at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<String>,
}

impl Pause {
    /// Holds the next arrival at `point` at a gate.
    pub fn new(point: PausePoint, gate: impl Into<String>) -> Pause {
        Pause { at: point, volume: None, node: None, skip: None, times: None, delay: None, hold: Some(gate.into()) }
    }
}

/// The pause rules of a run. They are shared by its kubelets, and outlive them.
#[derive(Clone)]
pub struct Pauses {
    sim: Sim,
    rules: Arc<Rules<Pause>>,
}

impl Pauses {
    /// No rules yet.
    pub fn new(sim: &Sim) -> Pauses {
        Pauses { sim: sim.clone(), rules: Arc::default() }
    }

    /// Appends a rule.
    pub fn add(&self, pause: Pause) {
        self.add_counted(pause, RuleCount::default());
    }

    /// The same, and keeps `count` up to date.
    pub fn add_counted(&self, pause: Pause, count: RuleCount) {
        self.rules.add_counted(pause.clone(), pause.skip, pause.times, count);
    }

    /// Removes every rule. A kubelet that is already held stays held.
    pub fn clear(&self) {
        self.rules.clear();
    }

    /// The wait that a rule asks for here, if one does.
    pub(crate) fn take(
        &self,
        point: PausePoint,
        node: &str,
        volume: Option<&str>,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let sim = self.sim.clone();
        let rule = self.rules.take(|rule| {
            rule.at == point
                && sim.admits(rule.node.as_deref(), Some(node))
                && sim.admits(rule.volume.as_deref(), volume)
        })?;
        let (node, subject) = (Some(node.into()), volume.unwrap_or_default().into());
        Some(async move {
            sim.trace().record_fault(node, Actor::Kubelet, subject, Effect::Pause(point.name()));
            if let Some(delay) = rule.delay {
                time::sleep(delay.0).await;
            }
            if let Some(gate) = &rule.hold {
                sim.gates().pass(gate).await;
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_point_has_one_name_and_a_summary_of_one_line() {
        for point in PausePoint::ALL {
            assert_eq!(serde_json::json!(point), point.name());
            assert_eq!(format!("{point:30}"), format!("{:30}", point.name()));
            let summary = point.summary();
            assert!(summary.starts_with(char::is_uppercase) && summary.ends_with('.'), "{summary:?}");
        }
    }
}
