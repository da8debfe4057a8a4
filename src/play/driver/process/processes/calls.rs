//! Forwards calls to a process, once it is ready and its API server shows what they rest on.

use std::sync::{Arc, Weak};
use std::time::Duration;

use csilab_proto::Method;
use csilab_sim::{Channel, Host, Signal};
use http_body_util::BodyExt;
use tonic::body::Body;
use tonic::codegen::http;
use tower::ServiceExt;

use super::{Processes, Running};
use crate::judge::DriverFailure;
use crate::play::driver::deadline;
use crate::play::driver::process::describe;

/// The deadline of a call that the suite is about to stall. It has to pass in real time.
const BRIEF_DEADLINE: Duration = Duration::from_secs(2);

impl Processes {
    pub(super) fn start_as(self: &Arc<Self>, host: &Host, role: &str, command: &str) -> Channel {
        let is_running = self.state.lock().running.contains_key(role);
        if !is_running && let Err(error) = self.spawn(host, role, command) {
            self.fail(DriverFailure::CannotStart(describe(role), error.to_string()));
        }
        let (this, role) = (Arc::downgrade(self), role.to_owned());
        Channel::new(tower::service_fn(move |request| {
            let (this, role) = (this.upgrade(), role.clone());
            async move {
                let channel = match this {
                    Some(this) => this.when_ready(&role).await,
                    None => None,
                };
                match channel {
                    Some(channel) => channel.oneshot(request).await,
                    None => Ok(tonic::Status::unavailable("the scenario has stopped the driver").into_http()),
                }
            }
        }))
    }

    async fn when_ready(&self, role: &str) -> Option<Channel> {
        self.changes
            .until(|| self.state.lock().running.get(role).is_none_or(|running| running.own_processes.is_some()))
            .await;
        self.state.lock().running.get(role).map(|running| running.channel.clone())
    }

    /// Sends a deadline, and holds time back from the request until the last byte of the response.
    pub(super) fn paced(self: &Arc<Self>, channel: Channel) -> Channel {
        let (pace, to_stall, longest) = (self.pace.clone(), self.to_stall.clone(), self.driver.file.longest_deadline());
        let (output, this) = (self.output.clone(), Arc::downgrade(self));
        Channel::new(tower::service_fn(move |mut request: http::Request<Body>| {
            output.mark();
            let method = Method::from_path(request.uri().path());
            let lead = this.upgrade().map_or(Duration::ZERO, |this| this.show());
            let busy = method.map(|method| {
                let (left, brief) =
                    (deadline::time_left(&request), to_stall.lock().remove(&method).then_some(BRIEF_DEADLINE));
                let timeout = left.into_iter().chain(brief).fold(longest, Duration::min);
                // A real caller has sent its own.
                if brief.is_some() || !deadline::is_announced(&request) {
                    deadline::announce(&mut request, timeout);
                }
                pace.begin_call(method, timeout, left)
            });
            let (channel, this) = (channel.clone(), this.clone());
            async move {
                if !lead.is_zero() {
                    tokio::time::sleep(lead).await;
                }
                let response = channel.oneshot(request).await?;
                let mounts = matches!(method, Some(Method::NodeStageVolume | Method::NodePublishVolume));
                this.upgrade()
                    .filter(|_| mounts)
                    .inspect(|it| it.state.lock().running.values().for_each(Running::show_remounts));
                Ok(response.map(|body| Body::new(body.map_frame(move |frame| (&busy, frame).1))))
            }
        }))
    }

    /// A driver that watches may act on a change with no call to prompt it.
    pub(super) async fn feed_watches(this: Weak<Processes>, changes: Signal) {
        loop {
            let watch = changes.watch();
            this.upgrade().filter(|this| this.site.api().is_some_and(|api| api.is_watched())).map(|this| this.show());
            watch.changed().await;
        }
    }

    /// Brings the API server up to date, if there is one. Gives the time that the driver needs to hear of that.
    fn show(&self) -> Duration {
        self.site.api().map_or(Ok(Duration::ZERO), |api| api.show()).unwrap_or_else(|error| {
            self.break_down(DriverFailure::CannotStart("the API server".into(), error.to_string()));
            Duration::ZERO
        })
    }
}
