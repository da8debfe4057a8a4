//! Splits a container's arguments into flags. The provisioner reads them with pflag, and the others with Go's `flag`.

use std::fmt;

use csilab_cluster::SidecarSettings;

use super::SidecarFlags;
use super::known::{self, Bearing, GATES, Program};

pub(super) struct Flag {
    /// Which of the words it begins at.
    pub index: usize,
    /// Without its dashes, unless it is a stray word.
    pub name: String,
    /// Each feature gate is a flag of its own.
    pub value: Option<String>,
    pub bearing: Bearing,
    /// Why the sidecar would not start, whatever the value.
    defect: Option<&'static str>,
}

impl Flag {
    /// The error says what is wrong with it.
    pub fn apply(&self, program: Program, settings: &mut SidecarSettings) -> Result<(), String> {
        let (key, name) = (program.key(), &self.name);
        match (self.defect, self.bearing) {
            (Some(defect), _) => Err(format!("the {key}'s `--{name}` {defect}")),
            (None, Bearing::Modelled(set)) => set(settings, self.value.as_deref().unwrap_or("true"))
                .map_err(|wanted| format!("the {key} cannot work with `{self}`; it takes {wanted}")),
            _ => Ok(()),
        }
    }
}

/// As one word that every sidecar reads.
impl fmt::Display for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dashes = if matches!(self.bearing, Bearing::Stray) { "" } else { "--" };
        write!(f, "{dashes}{}", self.name)?;
        self.value.iter().try_for_each(|value| write!(f, "={value}"))
    }
}

impl SidecarFlags {
    /// In the order of the keys.
    pub fn lists(&mut self) -> [&mut Vec<String>; 5] {
        [&mut self.provisioner, &mut self.attacher, &mut self.resizer, &mut self.snapshotter, &mut self.registrar]
    }

    /// Each flag that is played, after its sidecar's key.
    pub fn modelled(&self) -> Vec<(&'static str, String)> {
        self.having(|bearing| matches!(bearing, Bearing::Modelled(_)))
    }

    /// Those that may bear on the driver, each as one word. Of one that its sidecar would refuse, what is wrong with it.
    #[cfg(feature = "cli")]
    pub fn usable(&self) -> (SidecarFlags, Vec<String>) {
        let (mut usable, mut refusals) = (SidecarFlags::default(), Vec::new());
        for (program, list) in Program::ALL.into_iter().zip(usable.lists()) {
            for flag in self.of(program) {
                match flag.apply(program, &mut SidecarSettings::of(csilab_sim::trace::Actor::Provisioner)) {
                    Err(refusal) => refusals.push(refusal),
                    Ok(()) if matches!(flag.bearing, Bearing::None | Bearing::Stray) => {}
                    Ok(()) => list.push(flag.to_string()),
                }
            }
        }
        (usable, refusals)
    }
}

pub(super) fn read(program: Program, words: &[String]) -> Vec<Flag> {
    let (mut words, mut flags, mut has_ended) = (words.iter().enumerate().peekable(), Vec::new(), false);
    let is_pflag = program == Program::Provisioner;
    while let Some((index, word)) = words.next() {
        let bare = word.strip_prefix("--").or(word.strip_prefix('-')).filter(|bare| !bare.is_empty() && !has_ended);
        let Some(bare) = bare else {
            has_ended |= !is_pflag || word == "--";
            flags.push(Flag { index, name: word.clone(), value: None, bearing: Bearing::Stray, defect: None });
            continue;
        };
        // To pflag one dash begins a letter, and the provisioner's only letter is `v`.
        let is_short = is_pflag && !word.starts_with("--");
        let level = bare.strip_prefix('v').filter(|level| is_short && level.parse::<u32>().is_ok());
        let (name, value) = match (level, bare.split_once('=')) {
            (Some(level), _) => ("v", Some(level)),
            (None, Some((name, value))) => (name, Some(value)),
            (None, None) => (bare, None),
        };
        let takes_value = known::takes_value(program, name);
        let is_value = |(_, next): &(usize, &String)| takes_value.unwrap_or(!next.starts_with('-'));
        let value = value.or_else(|| words.next_if(is_value).map(|(_, next)| next.as_str()));
        let defect = match value {
            _ if is_short && name != "v" => Some("needs both of its dashes"),
            None if takes_value == Some(true) => Some("needs a value"),
            _ => None,
        };
        let flag = |value: Option<&str>| {
            let bearing = known::bearing(program, name, value);
            Flag { index, name: name.into(), value: value.map(String::from), bearing, defect }
        };
        match value.filter(|_| name == GATES) {
            Some(gates) => flags.extend(gates.split(',').filter(|gate| !gate.is_empty()).map(Some).map(flag)),
            None => flags.push(flag(value)),
        }
    }
    flags
}
