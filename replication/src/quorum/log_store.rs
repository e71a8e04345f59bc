//! The [`Store`] as openraft's log.

use std::ops::RangeBounds;

use openraft::storage::{LogFlushed, RaftLogStorage};
use openraft::{LogState, RaftLogReader};

use super::store::Store;
use super::types::{Entry, Item, LogId, StorageResult, Types, Vote};

impl RaftLogReader<Types> for Store {
    async fn try_get_log_entries<R: RangeBounds<u64> + Send>(
        &mut self,
        range: R,
    ) -> StorageResult<Vec<Entry>> {
        Ok(self.state().entries.range(range).map(|(_, entry)| entry.clone()).collect())
    }
}

impl RaftLogStorage<Types> for Store {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> StorageResult<LogState<Types>> {
        let state = self.state();
        Ok(LogState { last_purged_log_id: state.purged, last_log_id: state.last_log_id() })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> StorageResult<()> {
        self.write(vec![Item::Vote(*vote)]).await
    }

    async fn read_vote(&mut self) -> StorageResult<Option<Vote>> {
        Ok(self.state().vote)
    }

    async fn append<I>(&mut self, entries: I, flushed: LogFlushed<Types>) -> StorageResult<()>
    where
        I: IntoIterator<Item = Entry> + Send,
    {
        let items = entries.into_iter().map(Item::Entry).collect();
        self.write(items).await?;
        flushed.log_io_completed(Ok(()));
        Ok(())
    }

    async fn truncate(&mut self, first: LogId) -> StorageResult<()> {
        self.write(vec![Item::Truncate(first.index)]).await
    }

    async fn purge(&mut self, last: LogId) -> StorageResult<()> {
        self.state().purge(last);
        self.compact().await
    }
}
