//! What happens on a node before and after the driver: its directories, `setUp`, companions and `tearDown`.

use csilab_cluster::objects::Strings;
use csilab_sim::Host;

use super::{POLL, Processes};
use crate::judge::DriverFailure;
use crate::play::Driver;
use crate::play::driver::process::describe;
use crate::play::driver::process::hints::Hints;
use crate::play::driver::process::node_disk::NodeDisk;
use crate::play::driver::process::pace::Activity;
use crate::play::driver::process::placement::Placement;

impl Processes {
    pub(super) async fn prepare(&self, host: &Host) -> Result<(), DriverFailure> {
        let (file, placement) = (&self.driver.file, Placement::of_script(&self.driver.file, host.name()));
        let share = |path: &str| {
            host.share(path).map_err(|it| DriverFailure::CannotStart(describe(host.name()), it.to_string()))
        };
        share(&placement.kubelet_root)?;
        // With a pod that is the node's own disk, and what `setUp` mounts there outlives a reboot.
        if file.pod.is_some() {
            share(&placement.state())?;
            self.state.lock().disks.insert(host.name().into(), NodeDisk::new(placement.state()));
        }
        host.guard_loop_devices().map_err(|it| DriverFailure::CannotStart(describe(host.name()), it.to_string()))?;
        self.state.lock().hosts.push(host.clone());
        self.run_to_end("setUp", file.set_up.as_ref(), host).await?;
        let mounts = file.pod.iter().flat_map(|_| host.mount_table().unwrap_or_default());
        mounts.for_each(|mount| _ = share(&mount.point));
        self.state.lock().disks.get_mut(host.name()).into_iter().for_each(NodeDisk::note_set_up);
        self.start_companions(host).await
    }

    /// Kills every process, and then runs `tearDown` on each node.
    pub(super) async fn clear_away(&self) -> Result<(), DriverFailure> {
        self.site.api().inspect(|api| self.driver.api.note_refusals(api.refusals()));
        let (hosts, trouble) = {
            let mut state = self.state.lock();
            state.running.clear();
            let collision =
                state.failure.take().and_then(|failure| Hints::collision(&self.driver.file, &failure, &self.output));
            (std::mem::take(&mut state.hosts), state.trouble.take().or(collision))
        };
        self.companions.stop(None);
        self.pace.forget_calls();
        for host in hosts {
            self.run_to_end("tearDown", self.driver.file.tear_down.as_ref(), &host).await?;
        }
        trouble.map_or(Ok(()), Err)
    }

    async fn start_companions(&self, host: &Host) -> Result<(), DriverFailure> {
        self.companions.start(&self.site, &self.driver.file, host)?;
        let _busy = self.companions.starting().map(|who| self.pace.begin(Activity::Companion(who)));
        while self.companions.starting().is_some() && self.failure().is_none() {
            tokio::time::sleep(POLL).await;
        }
        self.failure().map_or(Ok(()), Err)
    }

    /// After a power cut. Nothing may be awaited here, so the run stands still meanwhile.
    pub(super) fn restart_companions(&self, host: &Host) {
        self.companions.start(&self.site, &self.driver.file, host).unwrap_or_else(|failure| self.break_down(failure));
        let polls = self.driver.file.start_timeout().as_millis() / POLL.as_millis();
        let is_waiting = |_: &u128| self.companions.starting().is_some() && self.companions.failure().is_none();
        (0..polls).take_while(is_waiting).for_each(|_| std::thread::sleep(POLL));
    }

    async fn run_to_end(&self, key: &str, command: Option<&String>, host: &Host) -> Result<(), DriverFailure> {
        let Some(command) = command else { return Ok(()) };
        let (what, placement) =
            (format!("`{key}` on {}", host.name()), Placement::of_script(&self.driver.file, host.name()));
        let spawned = self.site.start_aide(host, &describe(host.name()), command, &Strings::new(), &placement);
        let mut process = spawned.map_err(|error| DriverFailure::CannotStart(what.clone(), error.to_string()))?;
        let _busy = self.pace.begin(Activity::Script(what.clone()));
        loop {
            match (process.exit_status(), self.failure()) {
                (Some(status), _) if status.success() => return Ok(()),
                (Some(status), _) => return Err(DriverFailure::ScriptFailed(what, status.to_string())),
                (None, Some(failure)) => return Err(failure),
                (None, None) => {}
            }
            tokio::time::sleep(POLL).await;
        }
    }
}
