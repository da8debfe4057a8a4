//! The abstract state of a volume, and the events that change it. Neither has a name in it, so that runs can be compared.
//!
//! One state of everything would have too many values to search. So it is seen from three sides, each of them small.

use csilab_proto::{Code, Method};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, strum::VariantArray, strum::Display)]
pub(super) enum Kind {
    #[default]
    #[strum(to_string = "filesystem")]
    Filesystem,
    #[strum(to_string = "raw block")]
    Block,
    #[strum(to_string = "inline")]
    Inline,
    #[strum(to_string = "local")]
    Local,
}

/// A program of the cluster.
#[derive(Clone, Copy, Default, PartialEq, Hash)]
pub(super) enum Life {
    #[default]
    First,
    Down,
    /// It has started again, and has not finished any work on this volume since.
    Restarted,
}

/// What a caller must conclude from the answers that it has had.
#[derive(Clone, Copy, Default, PartialEq, Hash)]
pub(super) enum Belief {
    #[default]
    Absent,
    Uncertain,
    Present,
    /// Its removal has failed.
    Stuck,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Answer {
    Ok,
    Final,
    Uncertain,
    /// The caller had stopped waiting.
    Unheard,
}

impl Answer {
    pub fn of(code: Code, is_abandoned: bool) -> Answer {
        match code {
            _ if is_abandoned => Answer::Unheard,
            Code::OK => Answer::Ok,
            _ if code.is_final() => Answer::Final,
            _ => Answer::Uncertain,
        }
    }
}

/// Something that calls make and remove: a volume in the storage, an attachment, or a mount.
#[derive(Clone, Copy, Default, PartialEq, Hash)]
pub(super) struct Part {
    pub exists: bool,
    pub belief: Belief,
}

impl Part {
    pub fn hear(&mut self, makes: bool, answer: Answer) {
        self.belief = match (makes, answer) {
            (_, Answer::Unheard) => self.belief,
            (true, Answer::Ok) => Belief::Present,
            (true, Answer::Uncertain) => Belief::Uncertain,
            (true, Answer::Final) | (false, Answer::Ok) => Belief::Absent,
            (false, _) => Belief::Stuck,
        }
    }
}

/// A call that has no answer yet, and whether its work is done.
pub(super) type Open = Option<(Method, bool)>;

/// Between a kubelet and its driver.
#[derive(Clone, Copy, Default, PartialEq, Hash)]
pub(super) struct Mounting {
    pub kind: Kind,
    pub is_for_one_pod: bool,
    /// The pods that want it here, counted as [`roughly`].
    pub wanted: u8,
    pub stage: Part,
    pub publish: Part,
    pub open: Open,
    pub kubelet: Life,
    pub has_driver: bool,
}

/// Between the attach/detach controller and a node.
#[derive(Clone, Copy, Default, PartialEq, Hash)]
pub(super) struct Attaching {
    pub is_wanted: bool,
    pub is_wanted_elsewhere: bool,
    pub is_mounted: bool,
    pub attachment: Part,
    pub open: Open,
    pub kubelet: Life,
    pub controller: Life,
    pub is_node_lost: bool,
    /// Whose cache lags, and a number for the kind of object.
    pub lag: Option<(u8, u8)>,
    /// What the CSIDriver object says of attaching, if there is one, and whether it has ever been deleted.
    pub attach_required: Option<bool>,
    pub was_redefined: bool,
}

/// Between the sidecars and the storage.
#[derive(Clone, Copy, Default, PartialEq, Hash)]
pub(super) struct Provisioning {
    pub is_claimed: bool,
    /// Whether what it is copied from is still there, if it is a copy.
    pub source: Option<bool>,
    pub is_used: bool,
    pub volume: Part,
    pub open: Open,
    pub sidecars: Life,
}

/// None, one, a few, or a crowd.
pub(super) fn roughly(count: usize) -> u8 {
    match count {
        0..=1 => count as u8,
        2..=9 => 2,
        _ => 3,
    }
}

#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) enum Event<'a> {
    /// By its key.
    Step(&'static str),
    Call(Method),
    Reply(Method, Answer),
    /// An operation of Kubernetes has failed in this phase.
    Failure(&'static str),
    /// A fault outside gRPC has had this effect.
    Fault(&'a str),
    /// Something else, such as a container's start.
    Other,
}
