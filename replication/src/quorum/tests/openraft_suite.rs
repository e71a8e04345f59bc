//! openraft's own checks of a log and a state machine.

use openraft::testing::{StoreBuilder, Suite};
use spliceway_protocol::{BrokerId, Uuid};
use tempfile::TempDir;

use crate::quorum::log_file::{Directory, LogFile};
use crate::quorum::state_machine::StateMachine;
use crate::quorum::store::Store;
use crate::quorum::types::{MemberId, StorageResult, Types};

impl From<u64> for MemberId {
    fn from(node: u64) -> Self {
        Self { node: BrokerId(node as i32), directory: Uuid::ZERO }
    }
}

struct EmptyStore;

impl StoreBuilder<Types, Store, StateMachine, TempDir> for EmptyStore {
    async fn build(&self) -> StorageResult<(TempDir, Store, StateMachine)> {
        let dir = TempDir::new().unwrap();
        let file = LogFile::create(Directory::lock(dir.path()).unwrap(), 0.into(), &[]).unwrap();
        let store = Store::new(file, Vec::new());
        Ok((dir, store.clone(), StateMachine::new(store)))
    }
}

#[test]
fn the_store_passes_the_storage_suite() {
    Suite::test_all(EmptyStore).unwrap();
}
