//! The tasks of one emulated process.

use std::pin::Pin;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::task::JoinSet;

use crate::executor;
use crate::lock::Mutex;

/// Tasks that die together, as the threads of a killed process do. Clones are handles to the same group.
#[derive(Clone, Debug)]
pub struct Tasks(Group);

/// Each is none once it has been killed.
#[derive(Clone, Debug)]
enum Group {
    Own(Arc<executor::Group>),
    Tokio(Arc<Mutex<Option<JoinSet<()>>>>),
}

impl Default for Tasks {
    fn default() -> Tasks {
        Tasks(match executor::now() {
            Some(_) => Group::Own(Arc::new(Mutex::new(Some(Vec::new())))),
            None => Group::Tokio(Arc::new(Mutex::new(Some(JoinSet::new())))),
        })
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
        let set = match &self.0 {
            Group::Own(group) => return executor::spawn(group, task),
            Group::Tokio(set) => set,
        };
        // Each frees those that ended before it, or a burst of tasks would hold its memory until the next one starts.
        let group = Arc::downgrade(set);
        let task = task.map(move |()| _ = group.upgrade().and_then(|group| group.lock().as_mut().map(reap)));
        if let Some(set) = &mut *set.lock() {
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
        match &self.0 {
            Group::Own(group) => drop(take(group)),
            Group::Tokio(set) => take(set).iter_mut().for_each(reap),
        }
    }
}

/// The lock is free again before the tasks are dropped.
fn take<T>(group: &Mutex<Option<T>>) -> Option<T> {
    group.lock().take()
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
