//! What a power cut does to a run's loop devices.
//!
//! One that a node's stage or publish has attached is that node's. Any other stands for a disk, and stays.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;

use super::image::Image;
use crate::sandbox::{Attachment, LoopDevices};

/// The index of a node, or none for the storage system.
pub(super) type Party = Option<usize>;

pub(super) struct Loops {
    devices: LoopDevices,
    /// One for each call under way that may attach a device.
    at_work: Vec<Party>,
    owners: BTreeMap<Attachment, Party>,
    /// Each filesystem that has been shut down, as its disk had it then, with its node.
    crashed: Vec<(usize, Image)>,
}

impl Loops {
    pub fn new(devices: LoopDevices) -> Loops {
        Loops { devices, at_work: Vec::new(), owners: BTreeMap::new(), crashed: Vec::new() }
    }

    /// Gives each new device to the party at work. If several are, it is left to the storage.
    fn review(&mut self) {
        let first = self.at_work.first().copied().flatten();
        let party = first.filter(|_| self.at_work.iter().all(|party| *party == first));
        let owned = |device| (device, self.owners.get(&device).copied().unwrap_or(party));
        self.owners = self.devices.list().into_iter().map(owned).collect();
    }

    pub fn note_call(&mut self, party: Party, begins: bool) {
        self.review();
        // The call may have mounted one anew, and what is written from then on must stay.
        self.crashed.clear();
        if begins {
            self.at_work.push(party);
        } else if let Some(place) = self.at_work.iter().position(|other| *other == party) {
            self.at_work.swap_remove(place);
        }
    }

    /// Returns whether the directory's filesystem is on one of the devices.
    pub fn shut_down(&mut self, node: usize, directory: OwnedFd) -> rustix::io::Result<bool> {
        let device = self.devices.shut_down(directory)?;
        self.crashed.extend(device.and_then(|device| Image::take(device.inode).ok()).map(|image| (node, image)));
        Ok(device.is_some())
    }

    /// Call it when the node's mounts have gone.
    pub fn lose_power(&mut self, node: usize) {
        for (_, image) in self.crashed.extract_if(.., |(own, _)| *own == node) {
            image.restore().unwrap_or_else(|error| tracing::warn!("cannot put a crashed disk back: {error}"));
        }
        self.review();
        self.devices.detach(|device| self.owners.get(&device) == Some(&Some(node)));
    }
}
