//! The tasks of one emulated process.

use std::pin::Pin;
use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::task::JoinSet;

/// Tasks that die together, as the threads of a killed process do. Clones are handles to the same group.
#[derive(Clone, Debug)]
pub struct Tasks(Arc<Mutex<Option<JoinSet<()>>>>);

impl Default for Tasks {
    fn default() -> Tasks {
        Tasks(Arc::new(Mutex::new(Some(JoinSet::new()))))
    }
}

impl Tasks {
    /// Starts a task, unless the group has been killed.
    ///
    /// # Panics
    ///
    /// Passes on the panic of an earlier task, which would otherwise go unseen.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        // The runtime copies a task several times, and is compiled anew for each type of one.
        self.spawn_boxed(Box::pin(task));
    }

    fn spawn_boxed(&self, task: Pin<Box<dyn Future<Output = ()> + Send>>) {
        // Each frees those that ended before it, or a burst of tasks would hold its memory until the next one starts.
        let group = Arc::downgrade(&self.0);
        let task = task.map(move |()| _ = group.upgrade().and_then(|group| group.lock().as_mut().map(reap)));
        if let Some(set) = &mut *self.0.lock() {
            reap(set);
            set.spawn(task);
        }
    }

    /// Stops every task where it stands: none of them runs again.
    ///
    /// # Panics
    ///
    /// As [`Tasks::spawn`] does.
    pub fn kill(&self) {
        let set = self.0.lock().take();
        if let Some(mut set) = set {
            reap(&mut set);
        }
    }
}

fn reap(set: &mut JoinSet<()>) {
    while let Some(finished) = set.try_join_next() {
        if let Err(Ok(panic)) = finished.map_err(|error| error.try_into_panic())
            && !std::thread::panicking()
        {
            std::panic::resume_unwind(panic);
        }
    }
}
