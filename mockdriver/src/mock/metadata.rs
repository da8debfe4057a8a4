//! The SnapshotMetadata service, computed from the snapshots' own data.
//!
//! A block counts as allocated if it is not all zeros. A filesystem volume has no image, so its files stand in for
//! one: end to end in the order of their paths, each starting on a block.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use csilab_proto::csi::*;
use tonic::codegen::{BoxStream, tokio_stream};
use tonic::{Request, Status};

use super::machine::BLOCK;
use super::validate::{self, required};
use super::{Answer, MockDriver};

const DEFAULT_RESULTS: usize = 256;
/// Keeps each message far below gRPC's limit of 4 MiB.
const MOST_RESULTS: usize = 65_536;

#[tonic::async_trait]
impl snapshot_metadata_server::SnapshotMetadata for MockDriver {
    async fn get_metadata_allocated(
        &self,
        request: Request<GetMetadataAllocatedRequest>,
    ) -> Answer<BoxStream<GetMetadataAllocatedResponse>> {
        let GetMetadataAllocatedRequest { snapshot_id, starting_offset, max_results, secrets } = request.into_inner();
        self.authenticate(&secrets)?;
        required("snapshot_id", &snapshot_id)?;
        let (size, blocks) =
            self.transact(|store| Ok((store.snapshot(&snapshot_id)?.size, self.digests(&snapshot_id)?)))?;
        stream(blocks.into_keys(), size, starting_offset, max_results, move |block_metadata| {
            let block_metadata_type = BlockMetadataType::FixedLength.into();
            GetMetadataAllocatedResponse { block_metadata_type, volume_capacity_bytes: size, block_metadata }
        })
    }

    async fn get_metadata_delta(
        &self,
        request: Request<GetMetadataDeltaRequest>,
    ) -> Answer<BoxStream<GetMetadataDeltaResponse>> {
        let request = request.into_inner();
        self.authenticate(&request.secrets)?;
        let (base_id, target_id) = (&request.base_snapshot_id, &request.target_snapshot_id);
        required("base_snapshot_id", base_id)?;
        required("target_snapshot_id", target_id)?;
        let (size, before, after) = self.transact(|store| {
            let (base, target) = (store.snapshot(base_id)?, store.snapshot(target_id)?);
            if base.source != target.source {
                return Err(Status::invalid_argument("the snapshots are of different volumes"));
            } else if base.created > target.created {
                return Err(Status::invalid_argument("the base snapshot is newer than the target"));
            }
            Ok((target.size, self.digests(base_id)?, self.digests(target_id)?))
        })?;
        let blocks = before.keys().chain(after.keys()).copied();
        let changed: BTreeSet<u64> = blocks.filter(|block| before.get(block) != after.get(block)).collect();
        stream(changed.into_iter(), size, request.starting_offset, request.max_results, move |block_metadata| {
            let block_metadata_type = BlockMetadataType::FixedLength.into();
            GetMetadataDeltaResponse { block_metadata_type, volume_capacity_bytes: size, block_metadata }
        })
    }
}

impl MockDriver {
    /// A hash of each allocated block, by its offset.
    fn digests(&self, id: &str) -> Result<BTreeMap<u64, u64>, Status> {
        let (mut digests, mut start) = (BTreeMap::new(), 0_u64);
        for (path, length) in self.0.storage.entries(id)?.into_iter().filter(|(_, length)| *length > 0) {
            self.0.storage.read_blocks(&path, &mut |offset, block| {
                // Trailing zeros are the same as the end of the file.
                if let Some(last) = block.iter().rposition(|byte| *byte != 0) {
                    let mut hasher = DefaultHasher::new();
                    block[..=last].hash(&mut hasher);
                    digests.insert(start.saturating_add(offset), hasher.finish());
                }
            })?;
            start = start.saturating_add(length.next_multiple_of(BLOCK as u64));
        }
        Ok(digests)
    }
}

/// Sends at least one message, so that the caller learns the capacity even if no block is listed.
fn stream<T: Send + 'static>(
    offsets: impl Iterator<Item = u64>,
    size: i64,
    from: i64,
    max_results: i32,
    message: impl Fn(Vec<BlockMetadata>) -> T,
) -> Answer<BoxStream<T>> {
    let per_message = validate::limit("max_results", max_results, DEFAULT_RESULTS)?.min(MOST_RESULTS);
    if !(0..=size).contains(&from) {
        return Err(Status::out_of_range(format!("starting_offset must be from 0 to {size}")));
    }
    let blocks: Vec<_> = (offsets.filter_map(|offset| i64::try_from(offset).ok()))
        .filter(|offset| *offset < size && *offset > from - BLOCK as i64)
        .map(|byte_offset| BlockMetadata { byte_offset, size_bytes: BLOCK as i64 })
        .collect();
    let chunks = blocks.chunks(per_message).chain(blocks.is_empty().then_some(&[][..]));
    let messages: Vec<_> = chunks.map(|chunk| Ok(message(chunk.into()))).collect();
    Ok(tonic::Response::new(Box::pin(tokio_stream::iter(messages))))
}
