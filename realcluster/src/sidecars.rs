//! The real programs that a step can stop and start: the controller manager and the sidecars.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use csilab_cluster::crash_loop;
use csilab_sim::sandbox::Process;
use csilab_sim::trace::{Actor, Record};
use csilab_sim::{Host, Sim, Tasks};
use parking_lot::Mutex;

use crate::Error;
use crate::api::Proxy;
use crate::program::{Launcher, POLL, path_of};

/// One program, with its own way to the API server.
pub(crate) struct Component {
    pub actor: Actor,
    pub program: &'static str,
    /// What its log is called.
    pub name: String,
    pub host: Host,
    pub environment: Vec<String>,
    pub arguments: Vec<String>,
    pub proxy: Proxy,
    /// Whether its starts and stops are the actor's. A sidecar's second program only follows.
    pub speaks_for_actor: bool,
    pub life: Mutex<Option<Life>>,
    /// Whether a step has stopped it.
    pub is_stopped: AtomicBool,
    /// For one in the pod of a node's plugin: whether that runs.
    pub has_plugin: Option<AtomicBool>,
}

/// From a start to the next stop by a step.
pub(crate) struct Life {
    process: Arc<Mutex<Option<Process>>>,
    tasks: Tasks,
}

impl Drop for Life {
    fn drop(&mut self) {
        self.tasks.kill();
        self.process.lock().take();
    }
}

impl Component {
    fn spawn(&self, launcher: &Launcher) -> Result<Process, Error> {
        let common = [format!("--kubeconfig={}", self.proxy.kubeconfig), "-v=4".into()];
        let env = Vec::from_iter((!self.environment.is_empty()).then(|| "env".to_owned()));
        let words = [&env[..], &self.environment, &[path_of(self.program)], &self.arguments, &common].concat();
        launcher.start(&self.host, &self.name, &[self.program], &words)
    }

    fn record(&self, sim: &Sim, running: bool) {
        if self.speaks_for_actor {
            sim.trace().record(Record::Component { name: self.actor, running });
        }
    }

    /// Starts it, unless it runs. Its first start is no news.
    pub fn start(self: &Arc<Self>, launcher: &Arc<Launcher>, sim: &Sim, is_news: bool) -> Result<(), Error> {
        self.is_stopped.store(false, Relaxed);
        if self.life.lock().is_some() || self.has_plugin.as_ref().is_some_and(|runs| !runs.load(Relaxed)) {
            return Ok(());
        }
        let life = Life { process: Arc::new(Mutex::new(Some(self.spawn(launcher)?))), tasks: Tasks::default() };
        life.tasks.spawn(self.clone().supervise(life.process.clone(), launcher.clone(), sim.clone()));
        *self.life.lock() = Some(life);
        if is_news {
            self.record(sim, true);
        }
        Ok(())
    }

    pub fn has_exited(&self) -> bool {
        let life = self.life.lock();
        life.as_ref().is_some_and(|life| life.process.lock().as_mut().and_then(Process::exit_status).is_some())
    }

    /// Starts or ends it with the plugin whose pod it shares.
    pub fn follow_plugin(self: &Arc<Self>, launcher: &Arc<Launcher>, sim: &Sim, runs: bool, is_news: bool) {
        self.has_plugin.iter().for_each(|has_plugin| has_plugin.store(runs, Relaxed));
        if !runs {
            self.end(sim);
        } else if !self.is_stopped.load(Relaxed) {
            self.start(launcher, sim, is_news).unwrap_or_else(|error| launcher.fail(error));
        }
    }

    pub fn kill(&self, sim: &Sim) {
        self.is_stopped.store(true, Relaxed);
        self.end(sim);
    }

    fn end(&self, sim: &Sim) {
        let life = self.life.lock().take();
        if life.map(drop).is_some() {
            self.record(sim, false);
        }
    }

    /// A sidecar exits for many reasons, and is started again as its container would be.
    async fn supervise(self: Arc<Self>, process: Arc<Mutex<Option<Process>>>, launcher: Arc<Launcher>, sim: Sim) {
        let exit_status = || process.lock().as_mut().and_then(Process::exit_status);
        for wait in crash_loop() {
            while exit_status().is_none() {
                tokio::time::sleep(POLL).await;
            }
            if self.actor == Actor::Controller {
                return launcher.fail_if_exited(self.program, exit_status());
            }
            self.record(&sim, false);
            tokio::time::sleep(wait).await;
            match self.spawn(&launcher) {
                Ok(next) => *process.lock() = Some(next),
                Err(error) => return launcher.fail(error),
            }
            self.record(&sim, true);
        }
    }
}
