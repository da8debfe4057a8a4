//! The directory that stands for a node's own disk, where a pod's host paths lie.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use csilab_sim::Host;
use walkdir::WalkDir;

pub(super) struct NodeDisk {
    /// A real node has this in memory.
    run: String,
    /// What `setUp` has put there. The node's own services would make it again.
    lasting: BTreeSet<PathBuf>,
    has_lost_power: bool,
}

impl NodeDisk {
    pub fn new(root: String) -> NodeDisk {
        let run = format!("{root}/run");
        let made = fs::create_dir_all(&run).and_then(|()| fs::create_dir_all(format!("{root}/var")));
        made.and_then(|()| std::os::unix::fs::symlink("../run", format!("{root}/var/run"))).ok();
        NodeDisk { run, lasting: BTreeSet::new(), has_lost_power: false }
    }

    /// A directory comes after what is in it.
    fn in_memory(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let walk = WalkDir::new(&self.run).min_depth(1).same_file_system(true).contents_first(true);
        walk.into_iter().flatten().map(walkdir::DirEntry::into_path)
    }

    pub fn note_set_up(&mut self) {
        self.lasting = self.in_memory().collect();
    }

    pub fn lose_power(&mut self) {
        self.has_lost_power = true;
    }

    /// Empties `/run` after a power cut. Any sooner, a mount there could lead this into a volume.
    pub fn boot(&mut self, host: &Host) {
        // The look at the path takes this thread to the node.
        if std::mem::take(&mut self.has_lost_power) && host.stat(&self.run).is_ok() {
            for path in self.in_memory().filter(|path| !self.lasting.contains(path)) {
                fs::remove_file(&path).or_else(|_| fs::remove_dir(&path)).ok();
            }
        }
    }
}
