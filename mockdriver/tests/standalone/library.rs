//! What a test sees of a `TestDriver`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use csilab_mockdriver::csi::*;
use csilab_mockdriver::{Code, Endpoint, Method, Server, Status, TestDriver};
use serde_json::json;

use crate::rig::*;

fn failure(check: impl FnOnce()) -> String {
    *catch_unwind(AssertUnwindSafe(check)).unwrap_err().downcast::<String>().unwrap()
}

#[tokio::test]
async fn a_closure_sees_typed_requests_and_may_answer() {
    let (driver, mut quota) = (TestDriver::start(), 1);
    driver.intercept(move |request: CreateVolumeRequest| {
        quota -= 1;
        (quota < 0).then(|| Err(Status::resource_exhausted(request.name)))
    });
    driver.intercept(|_: NodeGetInfoRequest| {
        Some(Ok(NodeGetInfoResponse { node_id: "mine".into(), ..Default::default() }))
    });
    Disk::new(&driver.channel(), "first").await;
    assert_eq!(call(&driver.channel(), create("second")).await.unwrap_err().message(), "second");
    assert_eq!(call(&driver.channel(), NodeGetInfoRequest {}).await.unwrap().node_id, "mine");
    assert_eq!(driver.requests::<CreateVolumeRequest>(), [create("first"), create("second")]);
}

#[tokio::test]
async fn an_unmet_expectation_prints_the_calls_received() {
    let driver = TestDriver::start();
    let disk = Disk::new(&driver.channel(), "data").await;
    let secrets = [("password".into(), "hunter2".into())].into();
    disk.send(DeleteVolumeRequest { secrets, ..Default::default() }, json!({})).await.unwrap();
    driver.expect(Method::CreateVolume).volume("data").matching(json!({"capacity_range": null})).at_least(1);
    driver.expect_order(&[Method::CreateVolume, Method::DeleteVolume]);

    let message = failure(|| driver.expect(Method::DeleteVolume).code(Code::NotFound).times(1));
    let lines: Vec<_> = message.lines().collect();
    assert_eq!(lines[0], "expected 1 call of DeleteVolume answered NotFound, but found 0");
    assert_eq!(
        lines[3],
        format!(r#"  #2 DeleteVolume {{"secrets":{{"password":"***"}},"volume_id":"{}"}} -> OK"#, disk.id)
    );
    assert!(failure(|| driver.expect_order(&[Method::DeleteVolume, Method::CreateVolume])).contains("#1 CreateVolume"));
}

#[tokio::test(start_paused = true)]
#[should_panic = "no call reached the gate `typo`\ncalls received: none"]
async fn waiting_in_vain_fails_the_test() {
    TestDriver::start().held("typo").await;
}

#[tokio::test]
async fn only_the_latest_calls_are_kept() {
    let driver = TestDriver::from(Server::builder().keep_calls(2).mock(full()).unwrap());
    for _ in 0..5 {
        call(&driver.channel(), ProbeRequest {}).await.unwrap();
    }
    assert_eq!(driver.calls().iter().map(|call| call.id).collect::<Vec<_>>(), [4, 5]);
    assert!(failure(|| driver.expect(Method::Probe).times(5)).contains("3 earlier calls are no longer kept"));
}

#[tokio::test]
async fn its_socket_goes_with_it() {
    let driver = TestDriver::start().on_socket().await;
    let Endpoint::Unix(socket) = driver.endpoint().clone() else { panic!("not a unix socket") };
    assert!(socket.exists());
    drop(driver);
    assert!(!socket.parent().unwrap().exists());
}
