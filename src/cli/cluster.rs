//! The options that put a real Kubernetes in place of the emulator.

use std::path::PathBuf;
use std::sync::Arc;

use csilab_realcluster::{Error, Installation, Progress};
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use super::{CliError, note};
use crate::StartError;
use crate::play::RealCluster;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "A real Kubernetes")]
pub(super) struct Arguments {
    /// Play on this release, such as 1.34.3, or on the kubelet, kube-apiserver and kube-controller-manager in this
    /// directory. It needs root and containerd
    #[arg(long, value_name = "VERSION|DIR")]
    cluster: Option<String>,
    /// Run the real sidecars that are in this directory, in place of the emulated ones
    #[arg(long, value_name = "DIR", requires = "cluster")]
    sidecars: Option<PathBuf>,
    /// Keep every run's logs in this directory [default: only a failed run's, in a temporary one]
    #[arg(long, value_name = "DIR", requires = "cluster")]
    logs: Option<PathBuf>,
}

impl Arguments {
    /// Checks the machine, and fetches what is not in the cache.
    pub fn open(&self) -> Result<Option<RealCluster>, CliError> {
        let Some(release) = &self.cluster else { return Ok(None) };
        let installation = Installation::open(release, self.sidecars.as_deref(), &Downloads::default());
        let installation = Arc::new(installation.map_err(|error| match error {
            Error::NoRelease(_) | Error::TooOld(_) | Error::NotPublished { .. } | Error::NoProgram { .. } => {
                CliError::Usage(error.to_string())
            }
            _ => StartError::Cluster(error.to_string()).into(),
        })?);
        if installation.lacks_snapshot_controller() {
            note("note: csi-snapshotter needs snapshot-controller beside it, so the emulated snapshotter runs instead");
        }
        let logs = self.logs.as_ref().map(|path| {
            let made = std::fs::create_dir_all(path).and_then(|()| path.canonicalize());
            made.map_err(|error| CliError::Output(path.display().to_string(), error))
        });
        let sidecars = self.sidecars.iter().flat_map(|path| ["--sidecars".into(), path.display().to_string()]);
        let arguments = ["--cluster".into(), release.clone()].into_iter().chain(sidecars).collect();
        Ok(Some(RealCluster { installation, arguments, logs: logs.transpose()? }))
    }
}

/// Dropping a bar takes it off the terminal.
#[derive(Default)]
pub(super) struct Downloads(Mutex<Option<ProgressBar>>);

impl Progress for Downloads {
    fn begin(&self, name: &str, size: Option<u64>) {
        self.0.lock().take();
        note(format_args!("fetching {name}"));
        let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left").expect("it is valid");
        *self.0.lock() = Some(size.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style));
    }

    fn advance(&self, bytes: u64) {
        self.0.lock().iter().for_each(|bar| bar.inc(bytes));
    }
}
