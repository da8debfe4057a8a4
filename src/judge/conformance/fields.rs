//! The rules that a message can break by itself.

use std::sync::Arc;

use csilab_cluster::objects::Strings;
use csilab_proto::csi::node_service_capability::rpc::Type as NodeCan;
use csilab_proto::csi::{self, volume_usage::Unit};
use csilab_sim::trace::Call;
use itertools::Itertools;

use super::Harm::{self, Tolerated};
use super::identity::Identity;
use super::{Lapse, Rule};

const LONGEST_STRING: usize = 128;
const LARGEST_MAP: usize = 4 << 10;
const LONGEST_LABEL: usize = 63;
/// Kubernetes takes a longer prefix than CSI does.
const LONGEST_LABEL_PREFIX: usize = 253;

/// What is wrong with the answer to one call.
pub(super) struct Findings<'a> {
    pub call: &'a Arc<Call>,
    pub all: Vec<Finding>,
}

pub(super) struct Finding {
    pub lapse: Lapse,
    pub found: String,
    pub wanted: String,
    /// The ID of a call that this answer contradicts.
    pub earlier: Option<u64>,
}

impl Finding {
    pub fn found(&mut self, value: impl ToString) -> &mut Finding {
        self.found = value.to_string();
        self
    }

    pub fn wanted(&mut self, value: impl ToString) -> &mut Finding {
        self.wanted = value.to_string();
        self
    }

    pub fn after(&mut self, call: &Call) -> &mut Finding {
        self.earlier = Some(call.id);
        self
    }
}

pub(super) fn size_of_map(map: &Strings) -> usize {
    map.iter().map(|(key, value)| key.len() + value.len()).sum()
}

fn is_word(text: &str, is_plain: fn(char) -> bool, between: &str) -> bool {
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.chars().all(|c| is_plain(c) || between.contains(c))
}

fn is_label(text: &str) -> bool {
    text.len() <= LONGEST_LABEL && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_domain(text: &str) -> bool {
    text.split('.').all(|part| is_word(part, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-"))
}

impl<'a> Findings<'a> {
    pub fn of(call: &'a Arc<Call>) -> Findings<'a> {
        Findings { call, all: Vec::new() }
    }

    pub fn add(&mut self, rule: Rule, field: &'static str, harm: Harm) -> &mut Finding {
        let lapse = Lapse { method: self.call.method, rule, field, harm };
        self.all.push_mut(Finding { lapse, found: String::new(), wanted: String::new(), earlier: None })
    }

    pub fn unless(&mut self, holds: bool, rule: Rule, field: &'static str, harm: Harm) {
        if !holds {
            self.add(rule, field, harm);
        }
    }

    /// An answer must agree with that to an `earlier` call.
    pub fn stable(&mut self, field: &'static str, is_same: bool, earlier: &Call) {
        if !is_same {
            self.add(Rule::Stable, field, Tolerated).after(earlier);
        }
    }

    pub fn present<T>(&mut self, field: &'static str, value: Option<T>, harm: Harm) -> Option<T> {
        self.unless(value.is_some(), Rule::Required, field, harm);
        value
    }

    pub fn not_negative(&mut self, field: &'static str, value: i64, harm: Harm) {
        if value < 0 {
            self.add(Rule::NotNegative, field, harm).found(value);
        }
    }

    pub fn limited(&mut self, field: &'static str, size: usize, limit: usize, harm: Harm) {
        if size > limit {
            self.add(Rule::Limited, field, harm).found(size).wanted(limit);
        }
    }

    pub fn text(&mut self, field: &'static str, value: &str) {
        self.limited(field, value.len(), LONGEST_STRING, Tolerated);
    }

    /// `harm` is that of its absence.
    pub fn required_text(&mut self, field: &'static str, value: &str, harm: Harm) {
        self.unless(!value.is_empty(), Rule::Required, field, harm);
        self.text(field, value);
    }

    pub fn map(&mut self, field: &'static str, map: &Strings) {
        self.limited(field, size_of_map(map), LARGEST_MAP, Tolerated);
    }

    /// `harm` is that of a segment which cannot be a label in Kubernetes.
    pub fn topology(&mut self, field: &'static str, segments: &Strings, identity: &Identity, harm: Harm) {
        if segments.is_empty() || identity.has_dictated_topology {
            return;
        }
        self.unless(identity.may_have_topology(), Rule::DeclaredTopology, field, Tolerated);
        self.map(field, segments);
        let are_distinct = segments.keys().map(|key| key.to_lowercase()).all_unique();
        for (key, value) in segments {
            let (prefix, name) = key.split_once('/').map_or((None, &**key), |(prefix, name)| (Some(prefix), name));
            let suits_kubernetes = prefix
                .is_none_or(|prefix| is_domain(prefix) && prefix.len() <= LONGEST_LABEL_PREFIX)
                && is_label(name)
                && (value.is_empty() || is_label(value));
            let suits_csi = are_distinct && !value.is_empty() && prefix.is_none_or(|it| it.len() <= LONGEST_LABEL);
            if !(suits_kubernetes && suits_csi) {
                let harm = if suits_kubernetes { Tolerated } else { harm };
                self.add(Rule::WellFormedTopology, field, harm).found(format_args!("{key}={value}"));
            }
        }
    }

    /// `harm` is that of a volume which cannot become a PV.
    pub fn volume(&mut self, volume: &csi::Volume, identity: &Identity, harm: Harm) {
        self.required_text("volume.volume_id", &volume.volume_id, harm);
        self.not_negative("volume.capacity_bytes", volume.capacity_bytes, harm);
        self.map("volume.volume_context", &volume.volume_context);
        for topology in &volume.accessible_topology {
            self.topology("volume.accessible_topology", &topology.segments, identity, Tolerated);
        }
    }

    /// `harm` is that of a snapshot without an ID.
    pub fn snapshot(&mut self, snapshot: &csi::Snapshot, harm: Harm) {
        self.required_text("snapshot.snapshot_id", &snapshot.snapshot_id, harm);
        self.required_text("snapshot.source_volume_id", &snapshot.source_volume_id, Tolerated);
        self.present("snapshot.creation_time", snapshot.creation_time, Tolerated);
        self.not_negative("snapshot.size_bytes", snapshot.size_bytes, Tolerated);
        self.text("snapshot.group_snapshot_id", &snapshot.group_snapshot_id);
    }

    pub fn condition(&mut self, condition: Option<&csi::VolumeCondition>, is_promised: bool) {
        match condition {
            Some(condition) => self.required_text("volume_condition.message", &condition.message, Tolerated),
            None => self.unless(!is_promised, Rule::Promised, "volume_condition", Tolerated),
        }
    }

    pub fn stats(&mut self, stats: &csi::NodeGetVolumeStatsResponse, identity: &Identity) {
        for usage in &stats.usage {
            self.not_negative("usage.total", usage.total, Tolerated);
            self.not_negative("usage.used", usage.used, Tolerated);
            self.not_negative("usage.available", usage.available, Tolerated);
            self.unless(usage.unit != Unit::Unknown as i32, Rule::Required, "usage.unit", Tolerated);
        }
        self.condition(stats.volume_condition.as_ref(), identity.node_can(NodeCan::VolumeCondition));
    }

    pub fn capacity(&mut self, capacity: &csi::GetCapacityResponse) {
        self.not_negative("available_capacity", capacity.available_capacity, Harm::Unschedulable);
        self.not_negative("maximum_volume_size", capacity.maximum_volume_size.unwrap_or(0), Harm::Unschedulable);
        self.not_negative("minimum_volume_size", capacity.minimum_volume_size.unwrap_or(0), Tolerated);
    }
}
