//! Real mounts and real data, inside a private mount namespace.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use csilab_mockdriver::csi::*;
use csilab_mockdriver::{Code, Server};
use serde_json::json;

use crate::rig::*;

fn start(base: &Path) -> Server {
    Server::builder().kernel_mounts(true).state_dir(base.join("state")).mock(full()).unwrap()
}

#[test]
fn half_a_clone_that_a_kill_has_left_is_in_no_new_volume() {
    sandboxed(async |base, _| {
        let id = Disk::new(&start(&base.join("elsewhere")).channel(), "a").await.id;
        let left = base.join("state/volumes").join(&id);
        fs::create_dir_all(left.join("copied")).unwrap();
        let disk = Disk::new(&start(base).channel(), "a").await;
        let [_, target] = disk.bring_up(base).await;
        assert_eq!((disk.id, left.exists(), target.join("copied").exists()), (id, true, false));
    });
}

#[test]
fn snapshots_and_clones_carry_the_data_of_their_moment() {
    sandboxed(async |base, _| {
        let channel = start(base).channel();
        let disk = Disk::new(&channel, "a").await;
        let [_, target] = disk.bring_up(base).await;
        fs::create_dir(target.join("deep")).unwrap();
        fs::write(target.join("deep/file"), "old").unwrap();
        std::os::unix::fs::symlink("deep/file", target.join("link")).unwrap();
        let snapshot = disk.snapshot("s").await.unwrap();
        fs::write(target.join("deep/file"), "newer").unwrap();

        let sources = [
            (json!({"snapshot": {"snapshot_id": snapshot}}), "old"),
            (json!({"volume": {"volume_id": disk.id}}), "newer"),
        ];
        for (source, content) in sources {
            let copy = Disk::of(&channel, content, false, json!({ "volume_content_source": source })).await;
            let [_, copied] = copy.bring_up(base).await;
            assert_eq!(fs::read_to_string(copied.join("link")).unwrap(), content);
            let stats = copy.ask::<NodeGetVolumeStatsRequest>(json!({ "volume_path": copied })).await.unwrap();
            assert_eq!(stats.usage.iter().map(|usage| usage.used).collect::<Vec<_>>(), [content.len() as i64, 4]);
            fs::write(copied.join("link"), "changed").unwrap();
        }
        assert_eq!(fs::read_to_string(target.join("link")).unwrap(), "newer");
    });
}

#[test]
fn snapshot_metadata_names_the_blocks_that_were_written() {
    sandboxed(async |base, _| {
        let channel = start(base).channel();
        let disk = Disk::of(&channel, "a", true, json!({"capacity_range": {"required_bytes": 1_i64 << 40}})).await;
        let device = fs::File::options().write(true).open(&disk.bring_up(base).await[1]).unwrap();
        let mut snapshots = Vec::new();
        for offsets in [[10, 1 << 20], [(1 << 20) + 1, 1 << 39]] {
            offsets.into_iter().for_each(|offset| device.write_all_at(b"x", offset).unwrap());
            snapshots.push(disk.snapshot(&offsets[0].to_string()).await.unwrap());
        }
        assert!(
            fs::metadata(base.join("state/volumes").join(&snapshots[1])).unwrap().blocks() < 100,
            "holes stay holes"
        );

        let offsets = |blocks: &[BlockMetadata]| blocks.iter().map(|block| block.byte_offset).collect::<Vec<_>>();
        let allocated = async |from: i64| {
            let fields = json!({"snapshot_id": snapshots[1], "max_results": 2, "starting_offset": from});
            let messages = stream(&channel, with(GetMetadataAllocatedRequest::default(), fields)).await?;
            Ok(messages.iter().map(|message| offsets(&message.block_metadata)).collect::<Vec<_>>())
        };
        assert_eq!(allocated(4095).await.unwrap(), [vec![0, 1 << 20], vec![1 << 39]]);
        assert_eq!(allocated(4096).await.unwrap(), [vec![1 << 20, 1 << 39]]);
        assert_eq!([code(allocated(-1).await), code(allocated((1 << 40) + 1).await)], [Code::OutOfRange; 2]);
        let pair = json!({"base_snapshot_id": snapshots[0], "target_snapshot_id": snapshots[1]});
        assert_eq!(
            offsets(&ask::<GetMetadataDeltaRequest>(&channel, pair).await.unwrap().block_metadata),
            [1 << 20, 1 << 39]
        );
    });
}

#[test]
fn mounts_outlive_the_process_and_the_next_one_trusts_only_the_kernel() {
    sandboxed(async |base, mounts| {
        let disk = Disk::new(&start(base).channel(), "a").await;
        let ([staging, target], read_only) = (disk.bring_up(base).await, base.join("read-only"));
        // As a kill between the bind and the remount would leave it.
        fs::create_dir(&read_only).unwrap();
        rustix::mount::mount_bind(&staging, &read_only).unwrap();

        let server = start(base);
        let disk = Disk { channel: server.channel(), ..disk };
        disk.bring_up(base).await;
        assert_eq!(disk.publish(&staging, &read_only, json!({"readonly": true})).await, Code::Ok);
        assert_eq!(fs::write(read_only.join("file"), "").unwrap_err().kind(), std::io::ErrorKind::ReadOnlyFilesystem);
        assert_eq!(mounts().len(), 3);

        rustix::mount::unmount(&target, rustix::mount::UnmountFlags::empty()).unwrap();
        let stats = disk.ask::<NodeGetVolumeStatsRequest>(json!({ "volume_path": target })).await.unwrap();
        assert!(stats.volume_condition.unwrap().abnormal);
        disk.bring_up(base).await;

        let (other, busy) = (Disk::new(&disk.channel, "other").await, fs::File::open(&target).unwrap());
        assert_eq!([other.unpublish(&target).await, disk.unpublish(&target).await], [Code::Ok, Code::Internal]);
        assert_eq!(mounts().len(), 3);
        drop(busy);
        server.reset().unwrap();
        assert!(mounts().is_empty() && !target.exists());
    });
}

#[test]
fn without_saved_state_its_mounts_go_with_it() {
    sandboxed(async |base, mounts| {
        let server = Server::builder().kernel_mounts(true).mock(full()).unwrap();
        Disk::new(&server.channel(), "a").await.bring_up(base).await;
        assert_eq!(mounts().len(), 2);
        drop(server);
        assert!(mounts().is_empty());
    });
}

#[test]
fn a_block_volume_has_stats_where_the_kubelet_binds_it_again() {
    sandboxed(async |base, _| {
        let (disk, map) = (Disk::of(&start(base).channel(), "a", true, json!({})).await, base.join("map"));
        let stats = async || disk.ask::<NodeGetVolumeStatsRequest>(json!({ "volume_path": map })).await;
        let [_, target] = disk.bring_up(base).await;
        fs::write(&map, "").unwrap();
        assert_eq!(code(stats().await), Code::NotFound);
        rustix::mount::mount_bind(target, &map).unwrap();
        assert_eq!(stats().await.unwrap().usage[0].total, 1 << 30);
    });
}

#[test]
fn an_inline_volume_that_a_kill_kept_from_being_saved_still_goes_with_its_unpublish() {
    sandboxed(async |base, mounts| {
        let disk = Disk { channel: start(base).channel(), id: format!("csi-{:064}", 0), block: false };
        let (file, target) = (base.join("state/state.jsonl"), base.join("target"));
        let before = fs::read(&file).unwrap();
        assert_eq!(disk.publish(Path::new(""), &target, json!({})).await, Code::Ok);
        fs::write(file, before).unwrap();

        let disk = Disk { channel: start(base).channel(), ..disk };
        assert_eq!(disk.unpublish(&target).await, Code::Ok);
        assert!(mounts().is_empty() && !target.exists() && !base.join("state/volumes").join(&disk.id).exists());
    });
}
