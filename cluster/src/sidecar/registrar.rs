//! node-driver-registrar: tells a kubelet where a driver listens.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use csilab_proto::registration::registration_client::RegistrationClient;
use csilab_proto::registration::registration_server::{Registration, RegistrationServer};
use csilab_proto::registration::{InfoRequest, PluginInfo, RegistrationStatus, RegistrationStatusResponse};
use csilab_proto::unary;
use csilab_sim::{Channel, Listener, Shortcut, Signal};
use tonic::{Request, Response, Status};

/// The service behind a driver's registration socket. Clones share the last verdict.
#[derive(Clone, Debug)]
pub struct Registrar {
    info: Arc<PluginInfo>,
    registered: Arc<AtomicBool>,
    /// Notified when it exits, if it does so after a failed registration.
    exits: Option<Signal>,
    /// The real program, if that gives the answers.
    real: Option<Channel>,
}

impl Registrar {
    /// For the driver of this name, whose socket the kubelet will find at the path `endpoint`.
    pub fn new(driver: &str, endpoint: &str) -> Registrar {
        let (name, endpoint) = (driver.into(), endpoint.into());
        let info = PluginInfo { r#type: "CSIPlugin".into(), name, endpoint, supported_versions: vec!["1.0.0".into()] };
        Registrar { info: info.into(), registered: Arc::default(), exits: None, real: None }
    }

    /// Like the real one, it never answers the news of a failed registration. It notifies `exits`, whose watcher
    /// should close its socket.
    #[must_use]
    pub fn exiting(self, exits: Signal) -> Registrar {
        Registrar { exits: Some(exits), ..self }
    }

    /// Passes each call on to the real program.
    #[doc(hidden)]
    #[must_use]
    pub fn forwarding_to(self, real: Channel) -> Registrar {
        Registrar { real: Some(real), ..self }
    }

    /// The gRPC service.
    pub fn service(&self) -> Channel {
        Channel::new(RegistrationServer::new(self.clone()))
    }

    /// The same, with a shortcut.
    #[doc(hidden)]
    pub fn listener(&self) -> Listener {
        let this = self.clone();
        let shortcut: Shortcut = Arc::new(move |method, request| {
            let this = this.clone();
            Box::pin(async move { unary::registration(&this, method, request).await })
        });
        Listener { channel: self.service(), shortcut: Some(shortcut) }
    }

    /// Whether a kubelet's last word, since [`Registrar::forget`], was that the driver is registered.
    pub fn is_registered(&self) -> bool {
        self.registered.load(Ordering::Relaxed)
    }

    /// Forgets that word, because the kubelet or the socket has gone.
    pub fn forget(&self) {
        self.registered.store(false, Ordering::Relaxed);
    }
}

#[tonic::async_trait]
impl Registration for Registrar {
    async fn get_info(&self, request: Request<InfoRequest>) -> Result<Response<PluginInfo>, Status> {
        match self.real.clone() {
            Some(real) => RegistrationClient::new(real).get_info(request.into_inner()).await,
            None => Ok(PluginInfo::clone(&self.info).into()),
        }
    }

    async fn notify_registration_status(
        &self,
        status: Request<RegistrationStatus>,
    ) -> Result<Response<RegistrationStatusResponse>, Status> {
        self.registered.store(status.get_ref().plugin_registered, Ordering::Relaxed);
        let answer = match self.real.clone() {
            Some(real) => RegistrationClient::new(real).notify_registration_status(status.get_ref().clone()).await,
            None => Ok(RegistrationStatusResponse {}.into()),
        };
        if let Some(exits) = self.exits.as_ref().filter(|_| !status.get_ref().plugin_registered) {
            exits.notify();
            std::future::pending::<()>().await;
        }
        answer
    }
}
