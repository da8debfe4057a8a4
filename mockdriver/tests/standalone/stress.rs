//! Many clients at once, with no manners.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use csilab_mockdriver::csi::*;
use csilab_mockdriver::{Channel, Code, Endpoint, Fault, Method, Role, Server, TestDriver, When, dial};
use csilab_sim::{Rng, Sim};
use serde_json::json;
use tokio::task::JoinSet;

use crate::rig::*;

const CLIENTS: u64 = 64;
const CALLS_EACH: usize = 60;
const VOLUMES: u64 = 12;

static PANICS: AtomicUsize = AtomicUsize::new(0);

/// Volumes share these, so that they collide.
fn paths(base: &Path, role: &str) -> Vec<PathBuf> {
    (0..VOLUMES).map(|index| base.join(format!("{role}-{index}"))).collect()
}

async fn random_call(channel: Channel, base: PathBuf, mut rng: Rng) {
    let index = rng.pick(0..=VOLUMES - 1) as usize;
    let (name, block) = (format!("volume-{index}"), index.is_multiple_of(3));
    let request = CreateVolumeRequest { volume_capabilities: vec![writer(block)], ..create(&name) };
    let Ok(CreateVolumeResponse { volume: Some(volume) }) = call(&channel, request).await else { return };
    let disk = Disk { channel: channel.clone(), id: volume.volume_id, block };
    let mut path =
        |role| paths(&base, role).remove(if rng.pick(0..=3) > 0 { index } else { rng.pick(0..=VOLUMES - 1) as usize });
    let (staging, target) = (path("staging"), path("target"));
    let size = json!({"capacity_range": {"required_bytes": rng.pick(0..=u64::MAX) as i64 >> rng.pick(0..=40)}});
    let _ = match rng.pick(0..=13) {
        0 => disk.attach("node-1").await,
        1 | 2 => disk.stage(&staging).await,
        3..=5 => disk.publish(&staging, &target, json!({"readonly": rng.pick(0..=1) == 1})).await,
        6 => disk.unpublish(&target).await,
        7 => disk.unstage(&staging).await,
        8 => disk.detach().await,
        9 => disk.delete().await,
        10 => code(disk.snapshot(&format!("snapshot-{}", rng.pick(0..=30))).await),
        11 => code(disk.ask::<ControllerExpandVolumeRequest>(size).await),
        12 => code(disk.ask::<NodeGetVolumeStatsRequest>(json!({ "volume_path": target })).await),
        _ => {
            let method = Method::ALL[rng.pick(0..=Method::ALL.len() as u64 - 1) as usize];
            let junk: Vec<u8> = (0..rng.pick(0..=12)).map(|_| rng.pick(0..=40) as u8).collect();
            let path = format!("/{}/{method}", method.service()).parse().unwrap();
            let codec = tonic_prost::ProstCodec::<Vec<u8>, ()>::default();
            code(tonic::client::Grpc::new(channel).unary(tonic::Request::new(junk), path, codec).await)
        }
    };
}

async fn client(server: Server, endpoint: Endpoint, base: PathBuf, number: u64) {
    let (sim, mut channel) = (Sim::new(number + 1, []), dial(endpoint.clone()));
    for turn in 0..CALLS_EACH {
        let (mut rng, gate) = (sim.rng(&format!("client {turn}")), format!("gate-{number}-{turn}"));
        let work = random_call(channel.clone(), base.clone(), sim.rng(&format!("call {turn}")));
        if rng.pick(0..=4) > 0 {
            work.await;
            continue;
        }
        // Some call, ours or another's, is kept in mid-call, and we hang up as soon as that happens.
        let methods = [Method::NodeStageVolume, Method::NodePublishVolume, Method::NodeUnpublishVolume];
        let when = [When::Before, When::During, When::After][rng.pick(0..=2) as usize];
        server.faults().add(Fault::on(methods[rng.pick(0..=2) as usize]).when(when).hold(&gate));
        tokio::select! {
            biased;
            () = server.held(&gate) => channel = dial(endpoint.clone()),
            () = work => {}
        }
        server.release(&gate);
    }
}

#[test]
fn sixty_four_rude_clients_leave_no_panic_no_lock_and_no_mount() {
    sandboxed(async |base, mounts| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            let is_in_a_task = std::thread::current().name().is_some_and(|name| name.starts_with("tokio-"));
            PANICS.fetch_add(is_in_a_task.into(), Ordering::Relaxed);
            usual(panic);
        }));
        let builder = Server::builder().kernel_mounts(true).state_dir(base.join("state")).keep_calls(usize::MAX);
        let (server, endpoint) = (builder.mock(full()).unwrap(), Endpoint::Unix(base.join("csi.sock")));
        let listener = server.listen(&endpoint, Role::All).await.unwrap();
        server
            .faults()
            .add(Fault::on(Method::NodePublishVolume).probability(0.05).always().when(When::During).disconnect());
        paths(base, "staging").iter().for_each(|path| std::fs::create_dir(path).unwrap());
        let clients = (0..CLIENTS).map(|number| client(server.clone(), endpoint.clone(), base.into(), number));
        clients.collect::<JoinSet<_>>().join_all().await;
        listener.stop().await;

        server.faults().clear();
        let driver = TestDriver::from(server);
        let calls = driver.calls();
        for &method in Method::ALL {
            let arrived = calls.iter().filter(|call| call.method == method).count();
            driver.expect(method).answered().wait_for(arrived).await;
        }
        driver.expect(Method::NodePublishVolume).code(Code::Ok).at_least(20);
        driver.expect(Method::CreateVolume).code(Code::Aborted).at_least(1);
        assert!(driver.calls().iter().any(|call| call.abandoned) && !mounts().is_empty());

        for id in volume_ids(&driver.channel()).await {
            let disk = Disk { channel: driver.channel(), id, block: false };
            for (target, staging) in paths(base, "target").iter().zip(&paths(base, "staging")) {
                assert_eq!([disk.unpublish(target).await, disk.unstage(staging).await], [Code::Ok; 2]);
            }
            assert_eq!([disk.detach().await, disk.delete().await], [Code::Ok; 2]);
        }
        assert_eq!((mounts(), PANICS.load(Ordering::Relaxed)), (vec![], 0));
        assert!(paths(base, "target").iter().all(|target| !target.exists()));
    });
}
