//! The storage of a driver that mounts nothing: no volume can get any data, so there is none to keep.

use csilab_sim::host::PathError;
use tonic::Status;

use super::{Storage, file_name};

pub(in crate::mock) struct NoStorage;

impl Storage for NoStorage {
    fn path(&self, id: &str) -> String {
        file_name(id).into()
    }

    fn create(&self, _: &str, _: bool) -> Result<(), PathError> {
        Ok(())
    }

    fn prepare(&self, _: &str, _: bool, _: i64) -> Result<(), Status> {
        Ok(())
    }

    fn resize(&self, _: &str, _: i64) -> Result<(), Status> {
        Ok(())
    }

    fn copy(&self, _: &str, _: &str, _: bool) -> Result<(), Status> {
        Ok(())
    }

    fn remove(&self, _: &str) -> Result<(), Status> {
        Ok(())
    }

    fn entries(&self, _: &str) -> Result<Vec<(String, u64)>, Status> {
        Ok(Vec::new())
    }

    fn read_blocks(&self, _: &str, _: &mut dyn FnMut(u64, &[u8])) -> Result<(), Status> {
        Ok(())
    }
}
