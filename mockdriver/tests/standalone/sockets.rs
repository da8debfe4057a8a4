//! Real sockets, and the ways in which Rust's gRPC libraries differ from Go's.

use std::time::Duration;

use csilab_mockdriver::csi::identity_client::IdentityClient;
use csilab_mockdriver::csi::*;
use csilab_mockdriver::{Channel, Code, Endpoint, Fault, Listener, Method, Role, Server, TestDriver, dial};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::mpsc;

use crate::rig::*;

async fn tonic_client(endpoint: &Endpoint) -> IdentityClient<tonic::transport::Channel> {
    IdentityClient::new(tonic::transport::Endpoint::try_from(endpoint.to_string()).unwrap().connect().await.unwrap())
}

#[tokio::test]
async fn it_replaces_a_dead_socket_and_refuses_a_live_one_or_another_file() {
    let (server, directory) = (Server::builder().mock(full()).unwrap(), tempfile::tempdir().unwrap());
    let (socket, file) = (directory.path().join("csi.sock"), directory.path().join("file"));
    drop(std::os::unix::net::UnixListener::bind(&socket).unwrap());
    std::fs::write(&file, "precious").unwrap();

    let listener = server.listen(&Endpoint::Unix(socket.clone()), Role::All).await.unwrap();
    for (path, wanted) in [(&socket, "in use"), (&file, "not a socket")] {
        let error = server.listen(&Endpoint::Unix(path.clone()), Role::All).await.err().unwrap().to_string();
        assert!(error.contains(wanted) && error.contains(path.to_str().unwrap()), "{error}");
    }
    call(&dial(listener.endpoint().clone()), ProbeRequest {}).await.unwrap();
    listener.stop().await;
    assert!(!socket.exists() && file.exists());
}

#[test]
fn of_servers_that_start_at_once_one_gets_the_socket() {
    let (directory, gun) = (tempfile::tempdir().unwrap(), std::sync::Barrier::new(4));
    let race = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let round = |round: usize| {
            runtime.block_on(async {
                let server = Server::builder().mock(full()).unwrap();
                gun.wait();
                let listener =
                    server.listen(&Endpoint::Unix(directory.path().join(round.to_string())), Role::All).await;
                gun.wait();
                usize::from(listener.is_ok())
            })
        };
        (0..200).map(round).sum::<usize>()
    };
    let wins = std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(race)).map(|racer| racer.join().unwrap()));
    assert_eq!(wins.iter().sum::<usize>(), 200);
}

#[tokio::test]
async fn a_request_may_have_up_to_16_mib() {
    let driver = TestDriver::start().on_socket().await;
    for (mebibytes, wanted) in [(15, Code::Ok), (17, Code::ResourceExhausted)] {
        let request = DeleteVolumeRequest { volume_id: "x".repeat(mebibytes << 20), ..Default::default() };
        assert_eq!(code(call(&driver.channel(), request).await), wanted);
    }
}

#[tokio::test]
async fn each_role_serves_identity_and_its_own_services() {
    let server = Server::builder().mock(full()).unwrap();
    let (yes, no) = (Code::Ok, Code::Unimplemented);
    for (role, wanted) in [(Role::Controller, [yes, yes, no]), (Role::Node, [yes, no, yes])] {
        let listener = server.listen(&"tcp://127.0.0.1:0".parse().unwrap(), role).await.unwrap();
        let channel = dial(listener.endpoint().clone());
        let (identity, controller) = (call(&channel, ProbeRequest {}).await, call(&channel, create("a")).await);
        assert_eq!([code(identity), code(controller), code(call(&channel, NodeGetInfoRequest {}).await)], wanted);
    }
}

/// Sends a `Probe` as a Go client that has dialled a bare path does. Gives the type of the first frame on its stream.
async fn probe_with_a_path_as_authority(mut io: impl AsyncRead + AsyncWrite + Unpin) -> u8 {
    let frame = |kind: u8, flags: u8, stream: u8, payload: &[u8]| {
        [&[0, 0, payload.len() as u8, kind, flags, 0, 0, 0, stream], payload].concat()
    };
    let fields = [
        (":method", "POST"),
        (":scheme", "http"),
        (":path", "/csi.v1.Identity/Probe"),
        (":authority", "/var/lib/kubelet/plugins_registry/mock-reg.sock"),
        ("content-type", "application/grpc"),
    ];
    let block = loona_hpack::Encoder::new().encode(fields.map(|(name, value)| (name.as_bytes(), value.as_bytes())));
    let frames = [frame(4, 0, 0, &[]), frame(1, 4, 1, &block), frame(0, 1, 1, &[0; 5])].concat();
    io.write_all(&[b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", &frames[..]].concat()).await.unwrap();
    loop {
        let mut header = [0; 9];
        io.read_exact(&mut header).await.unwrap();
        io.read_exact(&mut vec![0; usize::from(u16::from_be_bytes([header[1], header[2]]))]).await.unwrap();
        if header[8] == 1 {
            return header[3];
        }
    }
}

#[tokio::test]
async fn h2_refuses_a_path_as_authority_but_our_listener_does_not() {
    const HEADERS: u8 = 1;
    const RST_STREAM: u8 = 3;
    let driver = TestDriver::start().on_socket().await;
    let (near, far) = tokio::io::duplex(4096);
    let service = tower::ServiceExt::map_request(driver.channel(), |r: http::Request<_>| r.map(tonic::body::Body::new));
    let plain = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
    tokio::spawn(plain.serve_connection(TokioIo::new(far), hyper_util::service::TowerToHyperService::new(service)));
    assert_eq!(probe_with_a_path_as_authority(near).await, RST_STREAM);

    let Endpoint::Unix(path) = driver.endpoint() else { panic!("not a unix socket") };
    assert_eq!(probe_with_a_path_as_authority(UnixStream::connect(path).await.unwrap()).await, HEADERS);
    driver.expect(Method::Probe).code(Code::Ok).times(1);
}

#[tokio::test]
async fn hyper_drops_a_handler_whose_caller_has_left_but_the_layer_does_not() {
    // The handler hands out a channel that stays open for as long as it lives.
    let (started, mut handlers) = mpsc::unbounded_channel();
    let bare = Channel::new(tower::service_fn(move |_| {
        let (alive, watcher) = mpsc::channel::<()>(1);
        started.send(watcher).unwrap();
        async move {
            let _alive = alive;
            std::future::pending().await
        }
    }));
    let listener = Listener::grpc(&"tcp://127.0.0.1:0".parse().unwrap(), bare).await.unwrap();
    let channel = dial(listener.endpoint().clone());
    let caller = tokio::spawn(async move { call(&channel, ProbeRequest {}).await });
    let mut handler = handlers.recv().await.unwrap();
    caller.abort();
    assert_eq!(handler.recv().await, None);

    let driver = TestDriver::start().on_socket().await;
    driver.inject(Fault::on(Method::CreateVolume).hold("gate"));
    let channel = driver.channel();
    let caller = tokio::spawn(async move { call(&channel, create("a")).await });
    driver.held("gate").await;
    caller.abort();
    assert!(caller.await.is_err() && volume_ids(&driver.channel()).await.is_empty());
    driver.release("gate");
    driver.expect(Method::CreateVolume).code(Code::Ok).wait_for(1).await;
}

#[tokio::test]
async fn tonic_calls_a_time_out_cancelled_and_a_broken_connection_unknown() {
    let driver = TestDriver::start().on_socket().await;
    driver.inject(Fault::on(Method::GetPluginInfo).hold("never"));
    let mut request = tonic::Request::new(GetPluginInfoRequest {});
    request.set_timeout(Duration::from_millis(1));
    assert_eq!(code(tonic_client(driver.endpoint()).await.get_plugin_info(request).await), Code::Cancelled);

    driver.inject(Fault::on(Method::Probe).disconnect().times(2));
    assert_eq!(code(tonic_client(driver.endpoint()).await.probe(ProbeRequest {}).await), Code::Unknown);
    assert_eq!(code(call(&driver.channel(), ProbeRequest {}).await), Code::Unavailable);
}
