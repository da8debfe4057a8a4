//! Causes of a failure that lie in how the driver is deployed, and that no call shows.

use std::collections::BTreeSet;

use csilab_sim::sandbox::confinement::Container;
use itertools::Itertools;

use super::output::Output;
use super::pod::written_by;
use crate::judge::DriverFailure;
use crate::scenario::{DriverFile, NetworkMode};
use crate::text::brief;

const MOST_FILES_NAMED: usize = 3;

#[derive(Default)]
pub(super) struct Hints {
    /// What containers had written outside their volumes when they were replaced.
    lost_files: BTreeSet<String>,
}

impl Hints {
    pub fn note_lost_files(&mut self, container: &Container) {
        self.lost_files.extend(written_by(container));
    }

    /// Indented lines. `refusals` are accounts, each with a request that it may not make.
    pub fn words(&self, refusals: &BTreeSet<(String, String)>) -> String {
        let more = if self.lost_files.len() > MOST_FILES_NAMED { ", …" } else { "" };
        let files = self.lost_files.iter().take(MOST_FILES_NAMED).join(", ");
        let lost = (!files.is_empty())
            .then(|| format!("a restart lost what the driver wrote outside its pod's volumes: {files}{more}"));
        let refused = refusals
            .iter()
            .map(|(account, request)| format!("RBAC forbids the service account {account} to {request}"));
        lost.into_iter().chain(refused).map(|line| format!("  note:   {}\n", brief(&line))).collect()
    }

    /// In a cluster each pod has its own ports, so a driver that loses one to another copy here is not to blame.
    pub fn collision(file: &DriverFile, failure: &DriverFailure, output: &Output) -> Option<DriverFailure> {
        let (DriverFailure::Exited(who, _) | DriverFailure::ExitedEarly(who, _)) = failure else { return None };
        let is_about_a_port = |line: &str| {
            let line = line.to_lowercase();
            line.contains("address already in use") && !line.contains("unix") && !line.contains(".sock")
        };
        let shares_ports = file.pod.is_some() && file.network != Some(NetworkMode::None);
        let cause = "a port of this machine is taken; with `--network none` each pod has its own";
        (shares_ports && output.whole().get(who)?.lines().any(is_about_a_port))
            .then(|| DriverFailure::CannotStart(who.clone(), cause.into()))
    }
}
