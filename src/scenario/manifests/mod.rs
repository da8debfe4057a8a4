//! A driver's Kubernetes manifests: what they say of how it runs, and what in them cannot work.

mod container;
mod lint;
mod object;
mod rbac;
mod read;
mod script;
mod secrets;
mod sidecars;
mod storage;
mod take;
mod workload;

use std::path::{Path, PathBuf};

pub(crate) use lint::{Finding, FindingKind};
pub(crate) use object::{Object, Spot};
#[cfg(feature = "cli")]
pub(crate) use sidecars::DriverWorkload;

use super::DriverFile;
use crate::yaml::FileError;

/// What a driver's `manifests` and `objects` hold, beyond what has gone into its file.
#[derive(Clone, Default)]
pub(crate) struct Manifests {
    pub objects: Vec<Object>,
    /// A label and a line for each thing that was taken.
    pub taken: Vec<(&'static str, String)>,
    pub ignored: Vec<String>,
    pub findings: Vec<Finding>,
    /// Each place that names the driver, with the name.
    names: Vec<(String, Spot)>,
    /// The node plugin's mounts, if staging paths are not among those that it shares.
    unshared_staging: Option<Spot>,
    /// Where each service account of the driver is named, by `namespace/name`.
    accounts: Vec<(String, Spot)>,
    /// Whether its container names a port, which two copies cannot both have.
    pub has_ports: bool,
}

impl Manifests {
    /// Completes `file` from the manifests that it names. Its paths count from `directory`, and `more` from here.
    pub fn apply(file: &mut DriverFile, directory: &Path, more: &[PathBuf]) -> Result<Manifests, FileError> {
        let from_file = |paths: &[PathBuf]| Vec::from_iter(paths.iter().map(|path| beside(directory, path)));
        let (paths, mut this) = ([from_file(&file.manifests), more.to_vec()].concat(), Manifests::default());
        let mut others = read::objects(&from_file(&file.objects), &mut this.ignored)?;
        let mut shipped = read::objects(&paths, &mut this.ignored)?;
        [&mut shipped, &mut others].into_iter().for_each(|objects| read::fill_in_namespaces(objects));
        let all = [shipped.clone(), others].concat();
        if !paths.is_empty() {
            take::take(&mut this, &paths[0], &shipped, &all, file)?;
        }
        // Only now, since the file's pods may merely amend those of the manifests.
        for (key, pod) in [("pod", &file.pod), ("controllerPod", &file.controller_pod)] {
            if let Some(socket) =
                pod.as_ref().and_then(|pod| pod.socket.as_ref().filter(|it| pod.volume_of(it).is_none()))
            {
                return Err(FileError::about(
                    format!("{key}.socket"),
                    format!("{socket} lies in none of the pod's volumes"),
                ));
            }
        }
        let is_idle = file.controller_pod.is_some() && file.controller_command.is_none();
        this.ignored.extend(is_idle.then(|| "`controllerPod`, since there is no `controllerCommand`".into()));
        this.objects = all;
        Ok(this)
    }

    /// Whether they say which settings the driver has in a cluster.
    pub fn has_csi_driver(&self) -> bool {
        self.objects.iter().any(|object| object.kind() == "CSIDriver")
    }

    /// Those that came on standard input, as a file. Secrets are left out, so that no copy of them lies around.
    pub fn piped_objects(&mut self) -> String {
        let piped = self.objects.iter().filter(|object| object.spot.source.origin == read::STDIN);
        let (secrets, others): (Vec<_>, Vec<_>) = piped.partition(|object| object.kind() == "Secret");
        self.ignored.extend(
            secrets.iter().map(|it| format!("{}: it is not written out, so add its file to `objects`", it.title())),
        );
        others.iter().map(|object| format!("---\n{:#}\n", object.json)).collect()
    }

    /// Gives `file` the values of the Secrets that it refers to. After this it must not be written out.
    pub fn resolve_secrets(&mut self, file: &mut DriverFile) {
        secrets::resolve(&self.objects, file, &mut self.ignored);
    }
}

fn beside(directory: &Path, path: &Path) -> PathBuf {
    if directory == Path::new(".") || path == Path::new("-") { path.into() } else { directory.join(path) }
}
