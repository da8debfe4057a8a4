//! What one line of a log, or one event, says.

use std::rc::Rc;

use csilab_proto::Method;

use super::failure::Failure;
use super::time::Time;

/// When something happened, and where that is written.
#[derive(Clone, Debug)]
pub(super) struct At {
    pub time: Time,
    pub file: Rc<str>,
    pub line: u64,
}

impl At {
    pub fn place(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }

    pub fn moved_to(&self, time: Time) -> At {
        At { time, ..self.clone() }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Fact {
    pub at: At,
    pub source: Source,
    pub node: Option<Rc<str>>,
    /// The kubelet's.
    pub process: Option<u32>,
    pub pod: PodNames,
    pub volume: VolumeNames,
    pub kind: Kind,
    /// The time of the last repeat before it that was left out.
    pub after_repeats: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    /// Its times count from the log's first day, in the node's own zone.
    Text,
    Json,
    Event,
}

/// A line has only some of the names of its pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct PodNames {
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub uid: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct VolumeNames {
    /// `DRIVER^HANDLE` or, for an inline volume, `UID-NAME`.
    pub unique: Option<String>,
    pub handle: Option<String>,
    /// The PV's name, or an inline volume's own.
    pub spec: Option<String>,
    /// What the pod calls it.
    pub outer: Option<String>,
    pub claim: Option<String>,
    pub is_block: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    /// With its version, if that is given.
    KubeletStarted(Option<String>),
    KubeletStopped,
    /// What a verbose kubelet says every two seconds.
    Heartbeat,
    LastLine,
    /// The next start of the kubelet is the first of a new boot.
    Booted,
    /// The last one was.
    Rebooted,
    /// An excerpt may have only this of a start.
    StartingUp(Part),
    Registered(String),
    Deregistered(String),
    /// With the driver's name or its socket, if the line has either.
    RegistrationFailed(Option<String>, Box<Failure>),

    /// The kubelet or the scheduler has taken the pod on.
    PodAdded,
    PodSeen,
    PodRunning,
    PodDeleted,
    /// Its object has gone.
    PodRemoved,
    /// The kubelet tears it down, and does not say why.
    PodLetGo,
    PodFailed(Box<Failure>),

    /// Only its names.
    Named,
    Wanted,
    /// It was mounted before.
    Found,
    AwaitsAttach,
    Attached,
    /// Its driver does not stage.
    StageSkipped,
    /// An operation has begun whose call this is. One for a publish stages first, if it must.
    Began(Method),
    Called(Method),
    Succeeded(Method),
    Failed(Box<Failure>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    Server,
    VolumeManager,
    PluginManager,
}

impl PodNames {
    /// From `namespace/name`.
    pub fn of(text: &str) -> PodNames {
        let (namespace, name) =
            text.split_once('/').map_or((None, text), |(namespace, name)| (Some(namespace.into()), name));
        PodNames { namespace, name: Some(name.into()), uid: None }
    }

    pub fn is_empty(&self) -> bool {
        self.name.is_none() && self.uid.is_none()
    }

    /// As a scenario writes it.
    pub fn full(&self) -> Option<String> {
        Some(qualified(self.namespace.as_deref().unwrap_or_default(), self.name.as_ref()?))
    }
}

pub(super) fn qualified(namespace: &str, name: &str) -> String {
    if ["", csilab_cluster::names::NAMESPACE].contains(&namespace) {
        name.into()
    } else {
        format!("{namespace}/{name}")
    }
}

impl VolumeNames {
    pub fn is_empty(&self) -> bool {
        self.all().next().is_none()
    }

    pub fn all(&self) -> impl Iterator<Item = &String> {
        [&self.claim, &self.outer, &self.spec, &self.handle, &self.unique].into_iter().flatten()
    }

    /// An inline volume's is not in its name.
    pub fn driver(&self) -> Option<&str> {
        Some(self.unique.as_ref()?.split_once('^')?.0)
    }

    pub fn is_inline(&self) -> bool {
        self.unique.as_ref().is_some_and(|name| !name.contains('^'))
    }
}

impl Fact {
    pub fn failure(&self) -> Option<&Failure> {
        match &self.kind {
            Kind::Failed(failure) | Kind::PodFailed(failure) | Kind::RegistrationFailed(_, failure) => Some(failure),
            _ => None,
        }
    }
}
