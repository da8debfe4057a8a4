//! Saved state.

use std::fs;
use std::path::Path;

use csilab_mockdriver::csi::*;
use csilab_mockdriver::{Code, ServeError, Server};
use serde_json::json;

use crate::rig::*;

fn start(directory: &Path, node: &str) -> Result<Server, ServeError> {
    Server::builder().state_dir(directory).node_id(node).mock(full())
}

#[tokio::test]
async fn a_new_process_carries_on_even_after_half_a_line() {
    let directory = tempfile::tempdir().unwrap();
    let (directory, file) = (directory.path(), directory.path().join("state.jsonl"));
    let first = start(directory, "node-1").unwrap().channel();
    let secrets = [("password".into(), "hunter2".into())].into();
    call(&first, CreateVolumeRequest { secrets, ..create("a") }).await.unwrap();
    let (disk, gone) = (Disk::new(&first, "a").await, Disk::new(&first, "gone").await);
    let ([staging, target], snapshot) = (disk.bring_up(directory).await, disk.snapshot("s").await.unwrap());
    gone.delete().await;
    let saved = fs::read_to_string(&file).unwrap();
    assert!(!saved.contains("hunter2"));
    fs::write(&file, saved + r#"[{"volume":["vol-"#).unwrap();

    let again = Disk::new(&start(directory, "node-1").unwrap().channel(), "a").await;
    assert_eq!((volume_ids(&again.channel).await, again.snapshot("s").await.unwrap()), (vec![disk.id], snapshot));
    assert_eq!(again.publish(&staging, &target, json!({"readonly": true})).await, Code::AlreadyExists);
    assert_eq!(
        [again.unpublish(&target).await, again.detach().await, again.delete().await],
        [Code::Ok, Code::Ok, Code::FailedPrecondition]
    );
    assert_eq!(Disk { channel: again.channel, ..gone }.unstage(&staging).await, Code::Ok);
}

#[tokio::test]
async fn processes_share_volumes_while_the_file_stays_short() {
    let directory = tempfile::tempdir().unwrap();
    let [one, two] = ["node-1", "node-2"].map(|node| start(directory.path(), node).unwrap().channel());
    let disk = Disk::new(&one, "a").await;
    let on_two = Disk { channel: two.clone(), ..disk.clone() };
    assert_eq!([disk.attach("node-2").await, on_two.stage(Path::new("/staging")).await], [Code::Ok; 2]);
    for iops in 0..1500 {
        disk.ask::<ControllerModifyVolumeRequest>(json!({"mutable_parameters": {"iops": iops}})).await.unwrap();
    }
    assert!(fs::read_to_string(directory.path().join("state.jsonl")).unwrap().lines().count() < 1000);
    assert_eq!(on_two.delete().await, Code::FailedPrecondition);
    // A forced detach frees it from a node that never unstages.
    assert_eq!([disk.detach().await, disk.delete().await], [Code::Ok; 2]);
    assert!(volume_ids(&two).await.is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn it_starts_again_on_a_full_disk() {
    sandboxed(async |directory, _| {
        let mut mount = std::process::Command::new("mount");
        assert!(mount.args(["-t", "tmpfs", "-o", "size=64k", "small"]).arg(directory).status().unwrap().success());
        let channel = start(directory, "node-1").unwrap().channel();
        let disk = Disk::new(&channel, "a").await;
        disk.bring_up(directory).await;
        fs::write(directory.join("ballast"), [0; 1 << 16]).unwrap_err();
        let mut ids = vec![disk.id];
        while let Ok(made) = call(&channel, create(&ids.len().to_string())).await {
            ids.push(made.volume.unwrap().volume_id);
        }
        ids.sort();
        assert_eq!(volume_ids(&start(directory, "node-2").unwrap().channel()).await, ids);
    });
}

#[test]
fn a_file_that_it_cannot_read_is_refused_by_name_and_left_alone() {
    for (content, wanted) in [
        ("{\"format\": 2, \"more\": 1}\nanything", "state.jsonl has state format 2"),
        ("{\"format\": 1}\n[]\nnonsense\n", "state.jsonl:3: not the mock driver's saved state"),
        ("my notes", "state.jsonl:1:"),
        ("", "it is empty"),
    ] {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("state.jsonl");
        fs::write(&file, content).unwrap();
        let error = start(directory.path(), "node-1").err().unwrap().to_string();
        assert!(error.contains(wanted), "{error}");
        assert_eq!(fs::read_to_string(file).unwrap(), content);
    }
}
