//! `csilab serve` against a tonic server that does nothing, each in a process of its own.

use std::convert::Infallible;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use csilab::csi::controller_client::ControllerClient;
use csilab::csi::volume_capability::{AccessMode, AccessType, MountVolume, access_mode::Mode};
use csilab::csi::{CreateVolumeRequest, CreateVolumeResponse, Volume, VolumeCapability};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::runtime::Runtime;
use tonic::transport::Channel;
use tonic::{Request, Response, Status};

use crate::figure::Target::{AtLeast, AtMost};
use crate::figure::{Figure, report};
use crate::process::{csilab, peak_megabytes};

/// The argument that makes this program the empty server.
pub const EMPTY_SERVER: &str = "empty-server";
const CALLERS: usize = 8;
const BATCH: usize = 1000;
const ROUNDS: usize = 45;

fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

pub fn empty_server(socket: &str) {
    let create = tower::service_fn(async |request: Request<CreateVolumeRequest>| {
        let volume = Volume { volume_id: request.into_inner().name, ..Volume::default() };
        Ok::<_, Status>(Response::new(CreateVolumeResponse { volume: Some(volume) }))
    });
    let service = hyper::service::service_fn(move |request| async move {
        Ok::<_, Infallible>(tonic::server::Grpc::new(tonic_prost::ProstCodec::default()).unary(create, request).await)
    });
    runtime().block_on(async {
        let listener = tokio::net::UnixListener::bind(socket).unwrap();
        while let Ok((stream, _)) = listener.accept().await {
            let http2 = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
            tokio::spawn(http2.serve_connection(TokioIo::new(stream), service));
        }
    });
}

struct Server {
    process: Child,
    callers: Vec<ControllerClient<Channel>>,
    made: usize,
}

impl Server {
    async fn start(command: &mut Command, socket: &Path) -> Server {
        let mut server =
            Server { process: command.stderr(Stdio::null()).spawn().unwrap(), callers: Vec::new(), made: 0 };
        while server.callers.len() < CALLERS {
            assert!(server.process.try_wait().unwrap().is_none(), "{command:?} has exited");
            match Channel::from_shared("http://localhost").unwrap().connect_with_connector(connector(socket)).await {
                Ok(channel) => server.callers.push(ControllerClient::new(channel)),
                Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
        server
    }

    /// Returns the calls in a second. If `repeats`, they are for volumes that exist.
    async fn create(&mut self, count: usize, repeats: bool) -> f64 {
        let (first, start, mut callers) =
            (if repeats { 0 } else { self.made }, Instant::now(), tokio::task::JoinSet::new());
        for (index, mut caller) in self.callers.iter().cloned().enumerate() {
            callers.spawn(async move {
                for number in (first + index..first + count).step_by(CALLERS) {
                    caller.create_volume(request(number)).await.unwrap();
                }
            });
        }
        callers.join_all().await;
        self.made = self.made.max(first + count);
        count as f64 / start.elapsed().as_secs_f64()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

fn connector(
    socket: &Path,
) -> impl tower::Service<hyper::Uri, Response = TokioIo<tokio::net::UnixStream>, Error = std::io::Error, Future: Send> + use<>
{
    let socket = socket.to_owned();
    tower::service_fn(move |_| {
        let socket = socket.clone();
        async move { tokio::net::UnixStream::connect(socket).await.map(TokioIo::new) }
    })
}

fn request(number: usize) -> CreateVolumeRequest {
    let access_mode = Some(AccessMode { mode: Mode::SingleNodeWriter.into() });
    let capability = VolumeCapability { access_mode, access_type: Some(AccessType::Mount(MountVolume::default())) };
    CreateVolumeRequest {
        name: format!("pvc-{number:036}"),
        volume_capabilities: vec![capability],
        ..Default::default()
    }
}

pub fn serve(scratch: &Path) {
    let mock = async |name: &str| {
        let socket = scratch.join(name);
        Server::start(csilab("serve --endpoint").arg(format!("unix://{}", socket.display())), &socket).await
    };
    runtime().block_on(async {
        let (socket, mut own) = (scratch.join("empty"), Command::new(std::env::current_exe().unwrap()));
        let (mut empty, mut full) =
            (Server::start(own.arg(EMPTY_SERVER).arg(&socket), &socket).await, mock("full").await);
        full.create(100_000, false).await;
        // They take turns, so that a busy machine slows each alike.
        let (mut shares, mut growth, mut rates) = (Vec::new(), Vec::new(), Vec::new());
        for round in 0..ROUNDS {
            let mut new = mock(&format!("new-{round}")).await;
            new.create(1000, false).await;
            let (nothing, few, many) =
                (empty.create(BATCH, false).await, new.create(BATCH, false).await, full.create(BATCH, false).await);
            shares.push(100.0 * few / nothing);
            growth.push(100.0 * many / few);
            rates.push(few);
        }
        let [shares, growth, rates] = [shares, growth, rates].map(Figure::from_iter);
        report("serve: percent of an empty tonic server", &shares, AtLeast(80.0), &format!("{rates} calls a second"));
        report("serve: percent at 100,000 volumes of that at 1,000", &growth, AtLeast(90.0), "");
        let mut peaks = vec![peak_megabytes(full.process.id()).unwrap()];
        for _ in 0..3 {
            full.create(100_000, true).await;
            peaks.extend(peak_megabytes(full.process.id()));
        }
        let grown = Figure::from_iter(peaks.windows(2).map(|pair| pair[1] - pair[0]));
        report(
            "serve: megabytes more after 100,000 repeated calls",
            &grown,
            AtMost(5.0),
            &format!("from {:.0} MB", peaks[0]),
        );
    });
}
