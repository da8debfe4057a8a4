//! A server in front of another driver.

use std::future::ready;
use std::time::Duration;

use bytes::Bytes;
use csilab_mockdriver::csi::*;
use csilab_mockdriver::{Channel, Code, Endpoint, Fault, Listener, Method, Role, Server, Status, TestDriver, When};
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use serde_json::json;
use tonic::body::Body;
use tower::ServiceExt;

use crate::rig::*;

#[tokio::test]
async fn it_passes_on_methods_fields_and_metadata_that_it_does_not_know() {
    let echo = Channel::new(tower::service_fn(async |request: Request<Body>| {
        let (head, body) = request.into_parts();
        let mut trailers = HeaderMap::new();
        trailers.insert("grpc-status", 0.into());
        trailers.insert("grpc-status-details-bin", "not base64!".parse().unwrap());
        trailers.insert("x-echo", head.headers["x-mine"].clone());
        Ok(Response::new(Body::new(body.with_trailers(ready(Some(Ok(trailers)))))))
    }));
    let driver = Listener::grpc(&"tcp://127.0.0.1:0".parse().unwrap(), echo).await.unwrap();
    let proxy = TestDriver::from(Server::builder().proxy(driver.endpoint().clone())).on_socket().await;
    let field_31 = Bytes::from_static(&[0, 0, 0, 0, 3, 0xf8, 0x01, 0x2a]);
    for path in ["/csi.v1.Identity/Probe", "/csi.v1.Node/NodeFutureCall", "/vendor.Extras/Ping"] {
        let request = Request::post(path).header("x-mine", "7").body(Body::new(Full::new(field_31.clone()))).unwrap();
        let body = proxy.channel().oneshot(request).await.unwrap().into_body().collect().await.unwrap();
        assert_eq!(body.trailers().unwrap()["x-echo"], "7", "{path}");
        assert_eq!(body.to_bytes(), field_31, "{path}");
    }
    proxy.expect(Method::Probe).code(Code::Ok).times(1);
}

#[tokio::test]
async fn it_passes_a_stream_on_before_its_end() {
    let endless = Channel::new(tower::service_fn(async |_| {
        let message = Full::new(Bytes::from_static(&[0, 0, 0, 0, 2, 0x10, 5]));
        Ok(Response::new(Body::new(message.with_trailers(std::future::pending()))))
    }));
    let driver = Listener::grpc(&"tcp://127.0.0.1:0".parse().unwrap(), endless).await.unwrap();
    let proxy = TestDriver::from(Server::builder().proxy(driver.endpoint().clone())).on_socket().await;
    let mut client = snapshot_metadata_client::SnapshotMetadataClient::new(proxy.channel());
    let first = async {
        client.get_metadata_allocated(GetMetadataAllocatedRequest::default()).await?.into_inner().message().await
    };
    let first = tokio::time::timeout(Duration::from_secs(60), first).await.expect("it comes");
    assert_eq!(first.unwrap().unwrap().volume_capacity_bytes, 5);
}

#[tokio::test]
async fn it_takes_a_delay_off_the_deadline() {
    let tells_its_time = Channel::new(tower::service_fn(async |request: Request<Body>| {
        Ok(Status::internal(request.headers()["grpc-timeout"].to_str().unwrap()).into_http())
    }));
    let driver = Listener::grpc(&"tcp://127.0.0.1:0".parse().unwrap(), tells_its_time).await.unwrap();
    let proxy = TestDriver::from(Server::builder().proxy(driver.endpoint().clone()));
    proxy.inject(Fault::on(Method::Probe).delay(Duration::from_millis(5)));
    let mut request = tonic::Request::new(ProbeRequest {});
    request.set_timeout(Duration::from_secs(90));
    let told = proxy.identity().probe(request).await.unwrap_err();
    assert!(told.message().strip_suffix('u').unwrap().parse::<u64>().unwrap() <= 89_995_000, "{told}");
}

#[tokio::test]
async fn it_is_unavailable_only_while_the_driver_is_down() {
    let (driver, directory) = (Server::builder().mock(full()).unwrap(), tempfile::tempdir().unwrap());
    let socket = Endpoint::Unix(directory.path().join("csi.sock"));
    let proxy = Server::builder().proxy(socket.clone());
    for _ in 0..2 {
        assert_eq!(code(call(&proxy.channel(), ProbeRequest {}).await), Code::Unavailable);
        let listener = driver.listen(&socket, Role::All).await.unwrap();
        assert_eq!(code(call(&proxy.channel(), ProbeRequest {}).await), Code::Ok);
        listener.stop().await;
    }
}

#[tokio::test]
async fn rules_decide_whether_the_driver_sees_a_call() {
    let driver = TestDriver::start().on_socket().await;
    let proxy = TestDriver::from(Server::builder().proxy(driver.endpoint().clone()));
    for (when, seen) in [(When::Before, 0), (When::During, 0), (When::After, 1)] {
        proxy.inject(Fault::on(Method::CreateVolume).when(when).error(Code::DataLoss));
        assert_eq!(code(call(&proxy.channel(), create("a")).await), Code::DataLoss);
        driver.expect(Method::CreateVolume).times(seen);
    }
    let snapshot = Disk::new(&proxy.channel(), "a").await.snapshot("s").await.unwrap();
    proxy.inject(Fault::on(Method::GetMetadataAllocated).rewrite(json!({"volume_capacity_bytes": 5})));
    let request = GetMetadataAllocatedRequest { snapshot_id: snapshot, ..Default::default() };
    assert_eq!(stream(&proxy.channel(), request).await.unwrap()[0].volume_capacity_bytes, 5);
}

#[tokio::test]
async fn a_secret_that_the_driver_repeats_is_kept_out_of_the_log() {
    let (driver, log) = (TestDriver::start().on_socket().await, tempfile::NamedTempFile::new().unwrap());
    driver.intercept(|request: DeleteVolumeRequest| Some(Err(Status::internal(format!("{:?}", request.secrets)))));
    driver.intercept(|_: GetPluginInfoRequest| {
        Some(Ok(GetPluginInfoResponse { name: "x hunter2".into(), ..Default::default() }))
    });
    let proxy = Server::builder().call_log(log.reopen().unwrap()).proxy(driver.endpoint().clone());

    let request = DeleteVolumeRequest { secrets: [("password".into(), "hunter2".into())].into(), ..Default::default() };
    assert!(call(&proxy.channel(), request).await.unwrap_err().message().contains("hunter2"));
    call(&proxy.channel(), GetPluginInfoRequest {}).await.unwrap();
    for text in [std::fs::read_to_string(log.path()).unwrap(), json!(proxy.calls()).to_string()] {
        assert_eq!((text.matches("hunter2").count(), text.matches("***").count()), (0, 3), "{text}");
    }
}
