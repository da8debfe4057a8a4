//! The machine's loop devices, which all tests share.

use super::{Finished, LIMIT, program};

/// The devices whose files have this in their paths.
pub fn loop_devices(named: &str) -> Vec<String> {
    let listing = Finished::of(program("losetup").args(["--list", "--output", "NAME,BACK-FILE"])).text;
    listing.lines().filter(|line| line.contains(named)).map(String::from).collect()
}

/// Waits until there are `count` of them. A detached device stays while anyone, such as another test, has it open.
#[track_caller]
#[allow(clippy::disallowed_types, reason = "devices live in real time")]
pub fn await_loop_devices(named: &str, count: usize) {
    let start = std::time::Instant::now();
    loop {
        let devices = loop_devices(named);
        if devices.len() == count {
            return;
        }
        assert!(start.elapsed() < LIMIT, "expected {count} loop devices, and found {devices:#?}");
    }
}
