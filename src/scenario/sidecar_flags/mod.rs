//! The sidecars' flags, spelt as they are in a chart.

mod known;
mod values;
mod words;

use std::time::Duration;

use csilab_cluster::SidecarSettings;
use csilab_sim::trace::Actor;
use serde::{Deserialize, Serialize};

use self::known::{Bearing, Program};
use self::words::Flag;
use super::validate::Mistake;
use crate::yaml::Place;

/// The arguments of each sidecar's container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SidecarFlags {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub provisioner: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attacher: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resizer: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub snapshotter: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub registrar: Vec<String>,
}

impl SidecarFlags {
    pub fn is_empty(&self) -> bool {
        *self == SidecarFlags::default()
    }

    /// Finds a flag that the real sidecar would not start with, or could do no work with. `place` is the mapping's.
    pub fn check(&self, place: &Place) -> Result<(), Mistake> {
        for (program, flag) in self.all() {
            if let Err(message) = flag.apply(program, &mut SidecarSettings::of(Actor::Provisioner)) {
                return Err(Mistake { place: place.join(program.key()).join(flag.index), message, help: None });
            }
        }
        Ok(())
    }

    /// Each flag that is unknown, or that may bear on the driver but is not modelled, after its sidecar's key.
    pub fn unmodelled(&self) -> Vec<(&'static str, String)> {
        self.having(|bearing| matches!(bearing, Bearing::Unmodelled | Bearing::Stray))
    }

    /// Likewise each flag that changes nothing that a driver sees.
    pub fn without_bearing(&self) -> Vec<(&'static str, String)> {
        self.having(|bearing| matches!(bearing, Bearing::None))
    }

    /// With `defaults` for whatever these leave open.
    pub fn or(mut self, defaults: &SidecarFlags) -> SidecarFlags {
        let lists =
            [&mut self.provisioner, &mut self.attacher, &mut self.resizer, &mut self.snapshotter, &mut self.registrar];
        for (program, own) in Program::ALL.into_iter().zip(lists) {
            // The later of two flags wins. A stray word would hide all that follow it.
            let read = defaults.of(program).into_iter().filter(|flag| !matches!(flag.bearing, Bearing::Stray));
            own.splice(..0, read.map(|flag| flag.to_string()));
        }
        self
    }

    /// Whether each node has a provisioner of its own, which calls that node's plugin.
    pub fn is_node_deployment(&self) -> bool {
        self.settings(Actor::Provisioner).on_each_node
    }

    /// What the modelled flags make of a sidecar.
    pub fn settings(&self, sidecar: Actor) -> SidecarSettings {
        let mut settings = SidecarSettings::of(sidecar);
        for program in Program::ALL.into_iter().filter(|program| program.actor() == Some(sidecar)) {
            // `check` has reported any bad value.
            self.of(program).iter().for_each(|flag| drop(flag.apply(program, &mut settings)));
        }
        settings
    }

    /// How much longer than without flags the slowest sidecar may be silent, and still try again.
    pub fn extra_silence(&self) -> Duration {
        let extra = |sidecar| {
            let (own, usual) = (self.settings(sidecar), SidecarSettings::of(sidecar));
            let bid = if own.on_each_node { own.longest_bid } else { Duration::ZERO };
            own.timeout.saturating_sub(usual.timeout) + own.longest_retry.saturating_sub(usual.longest_retry) + bid
        };
        SidecarSettings::SIDECARS.into_iter().map(extra).max().unwrap_or_default()
    }

    /// What a real sidecar is given, or without one the registrar. Its addresses and its log are the cluster's to set.
    pub fn for_real(&self, sidecar: Option<Actor>) -> Vec<String> {
        let own = self.all().filter(|(program, _)| program.actor() == sidecar).map(|(_, flag)| flag);
        let bears = |flag: &Flag| matches!(flag.bearing, Bearing::Modelled(_) | Bearing::Unmodelled);
        own.filter(bears).map(|flag| flag.to_string()).collect()
    }

    fn of(&self, program: Program) -> Vec<Flag> {
        let words = match program {
            Program::Provisioner => &self.provisioner,
            Program::Attacher => &self.attacher,
            Program::Resizer => &self.resizer,
            Program::Snapshotter => &self.snapshotter,
            Program::Registrar => &self.registrar,
        };
        words::read(program, words)
    }

    fn all(&self) -> impl Iterator<Item = (Program, Flag)> {
        Program::ALL.into_iter().flat_map(|program| self.of(program).into_iter().map(move |flag| (program, flag)))
    }

    fn having(&self, wanted: fn(Bearing) -> bool) -> Vec<(&'static str, String)> {
        let flags = self.all().filter(|(_, flag)| wanted(flag.bearing));
        flags.map(|(program, flag)| (program.key(), flag.to_string())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(provisioner: &str, attacher: &str) -> SidecarFlags {
        let words = |line: &str| line.split_whitespace().map(String::from).collect();
        SidecarFlags { provisioner: words(provisioner), attacher: words(attacher), ..SidecarFlags::default() }
    }

    fn texts(named: Vec<(&str, String)>) -> Vec<String> {
        named.into_iter().map(|(sidecar, flag)| format!("{sidecar} {flag}")).collect()
    }

    #[test]
    fn flags_are_sorted_by_their_bearing() {
        let gates = "--feature-gates=Topology=true,HonorPVReclaimPolicy=true,New=true";
        let flags = flags(&format!("-v5 --csi-address /csi.sock --enable-capacity --novel 3 {gates}"), "-v 2");
        let unmodelled = ["--enable-capacity", "--novel=3", "--feature-gates=New=true"];
        assert_eq!(texts(flags.unmodelled()), unmodelled.map(|flag| format!("provisioner {flag}")));
        let idle = texts(flags.without_bearing());
        assert_eq!(idle[..2], ["provisioner --v=5", "provisioner --csi-address=/csi.sock"]);
        assert_eq!(idle[2..], ["provisioner --feature-gates=HonorPVReclaimPolicy=true", "attacher --v=2"]);
    }

    #[test]
    fn a_stray_word_hides_later_flags_from_all_but_the_provisioner() {
        let flags = flags("--strict-topology false --timeout 1m30s", "-timeout 2s -leader-election true --timeout=9s");
        assert!(flags.settings(Actor::Provisioner).strict_topology);
        assert_eq!(flags.settings(Actor::Provisioner).timeout, Duration::from_secs(90));
        assert_eq!(flags.settings(Actor::Attacher).timeout, Duration::from_secs(2));
        assert_eq!(texts(flags.unmodelled()), ["provisioner false", "attacher true", "attacher --timeout=9s"]);
    }

    #[test]
    fn own_flags_win_over_the_defaults() {
        let defaults = flags("--node-deployment --timeout=5s", "--timeout 5s stray");
        let merged = flags("--node-deployment=false", "--timeout=7s").or(&defaults);
        assert!(defaults.is_node_deployment() && !merged.is_node_deployment());
        assert_eq!([Actor::Provisioner, Actor::Attacher].map(|it| merged.settings(it).timeout.as_secs()), [5, 7]);
    }

    #[test]
    fn what_the_real_one_refuses_is_a_mistake() {
        let refused = [
            "--timeout=60",
            "--timeout",
            "--timeout=-1s",
            "--timeout=9999999999999h",
            "-timeout=1s",
            "--strict-topology=yes",
            "--volume-name-prefix=",
            "--volume-name-prefix=My_",
            "--volume-name-uuid-length=33",
            "--worker-threads=0",
            "--feature-gates=Topology",
        ];
        for flag in refused {
            let mistake = flags(flag, "").check(&Place::default()).err();
            assert!(mistake.is_some_and(|it| it.message.contains(flag.split('=').next().unwrap())), "{flag}");
        }
    }
}
