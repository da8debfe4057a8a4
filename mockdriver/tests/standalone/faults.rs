//! Each kind of fault.

use csilab_mockdriver::csi::*;
use csilab_mockdriver::{Code, Fault, Method, Server, TestDriver, When};
use serde_json::json;

use crate::rig::*;

#[tokio::test]
async fn during_holds_the_lock_of_one_volume() {
    let driver = TestDriver::start();
    let (held, other) = (Disk::new(&driver.channel(), "held").await, Disk::new(&driver.channel(), "other").await);
    driver.inject(Fault::on(Method::ControllerPublishVolume).volume("held").when(When::During).hold("gate"));
    let attaching = held.clone();
    let attach = tokio::spawn(async move { attaching.attach("node-1").await });
    driver.held("gate").await;

    let again = code(call(&driver.channel(), create("held")).await);
    assert_eq!([held.delete().await, code(held.snapshot("s").await), again], [Code::Aborted; 3]);
    assert_eq!(other.delete().await, Code::Ok);

    // The lock belongs to the driver's work, not to the caller.
    attach.abort();
    assert!(attach.await.is_err());
    assert_eq!(held.detach().await, Code::Aborted);
    driver.release("gate");
    driver.expect(Method::ControllerPublishVolume).code(Code::Ok).wait_for(1).await;
    assert_eq!([held.delete().await, held.detach().await], [Code::FailedPrecondition, Code::Ok]);
}

#[tokio::test]
async fn a_rule_can_match_any_field() {
    let driver = TestDriver::start();
    driver.inject(
        Fault::on(Method::CreateVolume).matching(json!({"parameters": {"iops": 9}})).always().error(Code::Internal),
    );
    for (iops, wanted) in [("8", Code::Ok), ("9", Code::Internal)] {
        assert_eq!(
            code(call(&driver.channel(), with(create(iops), json!({"parameters": {"iops": iops}}))).await),
            wanted
        );
    }
}

#[tokio::test]
async fn the_seed_alone_decides_which_calls_a_probability_strikes() {
    let outcomes = async |seed, other_rules| {
        let server = Server::builder().seed(seed).mock(full()).unwrap();
        (0..other_rules).for_each(|_| server.faults().add(Fault::on(Method::NodeGetInfo).probability(0.5)));
        server.faults().add(Fault::not_ready().probability(0.25).always());
        let mut ready = Vec::new();
        for _ in 0..400 {
            ready.push(call(&server.channel(), ProbeRequest {}).await.unwrap().ready.unwrap());
        }
        ready
    };
    let first = outcomes(1, 0).await;
    assert_eq!(first, outcomes(1, 2).await);
    assert_ne!(first, outcomes(2, 0).await);
    assert!((70..130).contains(&first.iter().filter(|ready| !**ready).count()));
}

#[tokio::test]
async fn a_reply_can_be_forged_rewritten_or_malformed() {
    let driver = TestDriver::start().on_socket().await;
    let (channel, rule) = (driver.channel(), Fault::on(Method::CreateVolume));
    driver.inject(rule.clone().reply(json!({"volume": {"volume_id": "forged"}})));
    driver.inject(rule.clone().malformed());
    driver.inject(rule.rewrite(json!({"volume": {"capacity_bytes": -1}})));

    assert_eq!(Disk::new(&channel, "a").await.id, "forged");
    let malformed = call(&channel, create("a")).await.unwrap_err();
    assert!(malformed.code() == Code::Internal && malformed.message().contains("decode"), "{malformed}");
    assert!(volume_ids(&channel).await.is_empty());
    let rewritten = call(&channel, create("a")).await.unwrap().volume.unwrap();
    assert_eq!((vec![rewritten.volume_id], rewritten.capacity_bytes), (volume_ids(&channel).await, -1));
}

#[tokio::test]
async fn a_disconnect_ends_one_connection_and_a_crash_ends_all() {
    let rule = Fault::on(Method::CreateVolume).when(When::After);
    for (rule, bystander_gets) in [(rule.clone().disconnect(), Code::Ok), (rule.crash(), Code::Unavailable)] {
        let driver = TestDriver::start().on_socket().await;
        let bystander = Disk::new(&csilab_mockdriver::dial(driver.endpoint().clone()), "bystander").await;
        driver.inject(Fault::on(Method::DeleteVolume).when(When::During).hold("gate"));
        let deleting = bystander.clone();
        let delete = tokio::spawn(async move { deleting.delete().await });
        driver.held("gate").await;

        driver.inject(rule);
        let lost = call(&driver.channel(), create("made")).await.unwrap_err();
        assert!(lost.code() == Code::Unavailable && lost.message().contains("connection broke"), "{lost}");
        assert_eq!(volume_ids(&driver.server().channel()).await.len(), 2);
        driver.release("gate");
        assert_eq!(delete.await.unwrap(), bystander_gets);
        assert_eq!(bystander.delete().await, Code::Ok, "it serves again, and the lock is free");
    }
}

#[test]
fn a_senseless_rule_is_refused() {
    for (rule, wanted) in [
        (json!({"call": "Probe", "error": 13, "crash": true}), "`error` or `crash`, but not both"),
        (json!({"call": "Probe", "probability": 50}), "from 0 to 1, not 50"),
        (
            json!({"call": "Probe", "reply": {"redy": false}}),
            "in `reply`, ProbeResponse: no field `redy`; it has ready",
        ),
        (json!({"call": "Probe", "match": 3}), "in `match`, ProbeRequest: expected a mapping"),
        (json!({"call": "Probe", "volume": "a"}), "names no volume"),
        (json!({"call": "Probe", "error": 0}), "`OK` is no error"),
    ] {
        let error = serde_json::from_value::<Fault>(rule).unwrap().check().unwrap_err().to_string();
        assert!(error.contains(wanted), "{error}");
    }
}
