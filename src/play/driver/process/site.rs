//! What a real driver's processes find around them in one run: their variables, files, network and API server.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

use csilab_cluster::Client;
use csilab_cluster::objects::Strings;
use csilab_sim::host::BASE;
use csilab_sim::sandbox::confinement::{Confinement, Cover};
use csilab_sim::sandbox::{Network, Process};
use csilab_sim::trace::Actor;
use csilab_sim::{Host, Tasks};
use parking_lot::Mutex;

use super::ExternalDriver;
use super::api::Api;
use super::forward::Forward;
use super::helpers::Shims;
use super::output::Output;
use super::placement::{CONTROLLER, Placement};
use super::pod::{Pod, plain};
use crate::scenario::NetworkMode;

/// Where a pod finds its service account, through the link `/var/run`.
const SECRETS: &str = "/run/secrets";

pub(super) struct Site {
    driver: ExternalDriver,
    store: Client,
    nodes: Vec<String>,
    output: Arc<Output>,
    tasks: Tasks,
    api: OnceLock<Api>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By the role of a pod. All other processes share the one without a name.
    networks: BTreeMap<String, Arc<Network>>,
    forwards: Vec<Forward>,
    /// The API server's, by a process's home.
    ports: BTreeMap<String, u16>,
    /// The nodes whose own files have been covered.
    covered: BTreeSet<String>,
    /// Those that have the in-cluster files.
    with_credentials: BTreeSet<String>,
    lives: u32,
}

impl Site {
    pub fn new(
        driver: &ExternalDriver,
        store: &Client,
        nodes: Vec<String>,
        output: &Arc<Output>,
        tasks: &Tasks,
    ) -> Site {
        let (api, state) = Default::default();
        Site {
            driver: driver.clone(),
            store: store.clone(),
            nodes,
            output: output.clone(),
            tasks: tasks.clone(),
            api,
            state,
        }
    }

    pub fn api(&self) -> Option<&Api> {
        self.api.get()
    }

    /// That of the pod of `role`, or of all that has no pod. None if it is the machine's.
    pub fn network(&self, role: Option<&str>) -> io::Result<Option<Arc<Network>>> {
        let (file, key) = (&self.driver.file, role.filter(|_| self.driver.file.pod.is_some()).unwrap_or_default());
        if file.network != Some(NetworkMode::None) {
            return Ok(None);
        } else if let Some(known) = self.state.lock().networks.get(key) {
            return Ok(Some(known.clone()));
        }
        let network = Arc::new(Network::new()?);
        if let Some(common) = (!key.is_empty()).then(|| self.network(None)).transpose()?.flatten() {
            let ports = file.companions.values().filter(|it| it.shared).filter_map(|it| it.port);
            let forwards = ports.map(|port| Forward::new(port, &network, &common)).collect::<io::Result<Vec<_>>>()?;
            self.state.lock().forwards.extend(forwards);
        }
        Ok(Some(self.state.lock().networks.entry(key.into()).or_insert(network).clone()))
    }

    /// Starts a `setUp`, a `tearDown` or a companion, on the node itself. It prints as `who`.
    pub fn start_aide(
        &self,
        host: &Host,
        who: &str,
        line: &str,
        env: &Strings,
        placement: &Placement,
    ) -> io::Result<Process> {
        let network = self.network(Some(&*placement.node).filter(|_| !placement.is_shared))?;
        let mut command = self.command(line, placement, who, network.as_deref(), Actor::Scenario)?;
        // No `helperFault` is meant for it.
        command.env("CSILAB_HELPERS", "").envs(env.iter().map(|(name, value)| (name, placement.expand(value))));
        host.spawn_confined(
            command,
            Confinement { network, covers: self.credentials_on(host, placement), container: None },
        )
    }

    /// The in-cluster files for all that runs on a node without a pod, unless the node has them.
    fn credentials_on(&self, host: &Host, placement: &Placement) -> Vec<Cover> {
        let is_first = self.api().is_some() && self.state.lock().with_credentials.insert(host.name().into());
        Vec::from_iter(is_first.then(|| Cover { path: SECRETS.into(), by: placement.secrets(), keeping: None }))
    }

    /// Starts a process of the driver, with shims for `programs`. Gives what sets it apart from its node, too.
    pub fn start_driver(
        &self,
        host: &Host,
        role: &str,
        line: &str,
        programs: &BTreeSet<String>,
    ) -> io::Result<(Process, Shims, Confinement)> {
        let (placement, network) = (Placement::new(&self.driver.file, host.name(), role), self.network(Some(role))?);
        let mut command = self.command(line, &placement, &super::describe(role), network.as_deref(), Actor::Driver)?;
        fs::remove_file(placement.socket()).ok();
        let life = {
            let mut state = self.state.lock();
            state.lives += 1;
            state.lives
        };
        let (shims, path) = (Shims::new(&placement.home, life)?, self.search_path(&placement));
        programs.iter().try_for_each(|program| shims.add(program))?;
        command.env("PATH", format!("{}/bin:{path}", shims.directory)).env("CSILAB_HELPERS", &shims.directory);

        let mut confinement = Confinement { network, ..Confinement::default() };
        if let Some(spec) = &placement.pod {
            let pod = Pod { spec, placement: &placement, host, directory: format!("{BASE}/_pods/{life}") };
            let (here, first) = (&self.driver.directory, command.get_args().nth(3).map(Path::new));
            let places = Vec::from_iter(path.split(':').map(Path::new).filter(|it| it.is_absolute()).chain([&**here]));
            let program = places.iter().find_map(|place| place.join(first?).canonicalize().ok());
            let needed =
                Vec::from_iter(places.iter().copied().chain(program.iter().flat_map(|it| it.ancestors().take(2))));
            let container = confinement.container.insert(pod.container(&needed)?);
            container.volumes.extend(self.api().map(|_| {
                let inside = |directory: &str| format!("{directory}/kubernetes.io/serviceaccount");
                plain(&inside(&placement.secrets()), &inside(SECRETS), true)
            }));
            confinement.covers =
                shims.covers(programs, &path, &format!("{}/real", shims.directory), &placement.home)?;
        } else if self.state.lock().covered.insert(host.name().into()) {
            // The controller shares the first node's files, and may start before its plugin.
            let plugin = Placement::new(&self.driver.file, host.name(), host.name());
            confinement.covers = shims.covers(programs, &path, &format!("{BASE}-real"), &plugin.home)?;
            confinement.covers.extend(self.credentials_on(host, &placement));
        }
        Ok((host.spawn_confined(command, confinement.clone())?, shims, confinement))
    }

    /// A pod's own `PATH` is its image's, so the user's program is sought on ours too.
    fn search_path(&self, placement: &Placement) -> String {
        let ours = std::env::var("PATH").unwrap_or_else(|_| "/usr/bin:/bin".into());
        let of_pod = |pod: &crate::scenario::DriverPod| {
            let image = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
            pod.env.get("PATH").map_or(format!("{ours}:{image}"), |own| format!("{own}:{ours}"))
        };
        placement
            .expand(&self.driver.file.env.get("PATH").cloned().or(placement.pod.as_ref().map(of_pod)).unwrap_or(ours))
    }

    fn command(
        &self,
        line: &str,
        placement: &Placement,
        who: &str,
        network: Option<&Network>,
        actor: Actor,
    ) -> io::Result<Command> {
        [&placement.home, &placement.state(), &placement.shared()].into_iter().try_for_each(fs::create_dir_all)?;
        let output = self.output.open(who.into(), placement.log.clone())?;
        let mut words: Vec<String> =
            shlex::split(line).unwrap_or_default().iter().map(|word| placement.expand(word)).collect();
        let elsewhere = placement.pod.as_ref().and_then(|pod| pod.working_dir.as_deref()).map(Path::new);
        if let Some(program) = words.first_mut().filter(|word| elsewhere.is_some() && word.contains('/')) {
            *program = self.driver.directory.join(&program).to_string_lossy().into_owned();
        }
        let mut command = Process::command(&words);
        // The image's directory may not be the machine's.
        command.current_dir(elsewhere.filter(|it| it.is_dir()).unwrap_or(&self.driver.directory));
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        if let Some(pod) = &placement.pod {
            command
                .env_clear()
                .env("HOSTNAME", &placement.node)
                .envs(std::env::var_os("HOME").map(|home| ("HOME", home)));
            command.envs(pod.socket.is_none().then(|| ("CSI_ENDPOINT", placement.expand("{endpoint}"))));
            command.envs(pod.env.iter().map(|(name, value)| (name, placement.expand(value)))).envs(&pod.secret_values);
        } else {
            command.env("CSI_ENDPOINT", placement.expand("{endpoint}"));
        }
        // Python would otherwise lose its last output when it is killed.
        command.env("PYTHONUNBUFFERED", "1");
        // blkid trusts its cache for two seconds, in which another run may have had the same loop device.
        command.env("BLKID_FILE", "/dev/null");
        if self.driver.file.has_api_server() {
            let port = self.api_port(placement, network, actor)?.to_string();
            command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1").env("KUBECONFIG", placement.kubeconfig());
            command.env("KUBERNETES_SERVICE_PORT", &port).env("KUBERNETES_SERVICE_PORT_HTTPS", port);
        }
        command.envs(self.driver.file.env.iter().map(|(name, value)| (name, placement.expand(value))));
        Ok(command)
    }

    /// Each process has a port of its own, by which the rules know it. It keeps that over restarts.
    fn api_port(&self, placement: &Placement, network: Option<&Network>, actor: Actor) -> io::Result<u16> {
        let begun =
            self.api().is_none().then(|| Api::begin(&self.driver.api.server, &self.store, &self.nodes)).transpose()?;
        let (api, key) = (self.api.get_or_init(|| begun.expect("there was none")), placement.kubeconfig());
        let known = self.state.lock().ports.get(&key).copied();
        let port = match known {
            Some(port) => port,
            None => {
                let listen = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
                let listener = network.map_or_else(listen, |network| network.run(listen))?;
                let (port, node) =
                    (listener.local_addr()?.port(), Some(&*placement.node).filter(|_| placement.role != CONTROLLER));
                self.output.hide("", api.admit(placement, listener, self.store.acting_as(actor, node, &self.tasks))?);
                *self.state.lock().ports.entry(key).or_insert(port)
            }
        };
        api.show().map(|_| port)
    }
}
