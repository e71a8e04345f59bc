//! Plays the owner of one log, and runs each job as soon as it is made.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use spliceway_protocol::batch::{Batch, Decompressor};
use spliceway_protocol::{LeaderEpoch, Offset, Uuid};
use spliceway_storage::disk::Patience;
use spliceway_storage::{
    Admission, Append, AppendError, Appended, Copies, CopyError, CopyStep, CutPoint, DataDir,
    Expiry, Flush, Handles, Log, LogConfig, PartitionName, Read, Region, Result,
};

use super::SimDisk;

pub const DATA_DIR: &str = "/data";

/// Few, so that files are closed and opened again all the time.
const MAX_OPEN_FILES: usize = 3;

pub struct Owner {
    pub disk: SimDisk,
    pub dir: Arc<DataDir>,
    pub log: Log,
    pub now_ms: i64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredRecord {
    pub offset: Offset,
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
}

/// The records of a batch, whose CRC must be right.
pub fn records_of(batch: &Batch) -> Vec<StoredRecord> {
    assert_eq!(batch.header.crc, batch.header.checksum(&batch.body));
    let mut decompressor = Decompressor::new(1 << 30);
    let records = decompressor.records(&batch.header, &batch.body).unwrap().map(Result::unwrap);
    records
        .map(|record| StoredRecord {
            offset: record.offset,
            timestamp: record.timestamp_in(&batch.header),
            key: record.key.map(Vec::from),
            value: record.value.map(Vec::from),
        })
        .collect()
}

impl Owner {
    pub const TOPIC: Uuid = Uuid([7; 16]);

    pub fn partition() -> PartitionName {
        PartitionName { topic: "events".into(), index: 0 }
    }

    /// The path of a file of the partition.
    pub fn path(name: &str) -> PathBuf {
        Path::new(DATA_DIR).join(Self::partition().to_string()).join(name)
    }

    /// An empty log on a new disk, at time 0.
    pub fn new(config: LogConfig) -> Self {
        Self::open(&SimDisk::default(), config, 0).unwrap()
    }

    pub fn open_dir(disk: &SimDisk) -> Result<Arc<DataDir>> {
        DataDir::open(disk.folder(DATA_DIR), Handles::new(MAX_OPEN_FILES))
    }

    pub fn open(disk: &SimDisk, config: LogConfig, now_ms: i64) -> Result<Self> {
        let dir = Self::open_dir(disk)?;
        let log = dir.open_log(&Self::partition(), Self::TOPIC, Arc::new(config), now_ms)?;
        Ok(Self { disk: disk.clone(), dir, log, now_ms })
    }

    /// Kills the process, and recovers what is on the disk now.
    pub fn reopen(&mut self) -> Result<()> {
        self.disk.restart();
        *self = Self::open(&self.disk, self.log.config().clone(), self.now_ms)?;
        Ok(())
    }

    pub fn advance(&mut self, ms: i64) {
        self.now_ms += ms;
        self.disk.set_time(self.now_ms);
    }

    pub fn end(&self) -> Offset {
        self.log.end()
    }

    /// The partition's files whose names end with `suffix`, in order.
    pub fn files(&self, suffix: &str) -> Vec<PathBuf> {
        let names = self.disk.names(&Self::path(""));
        names.iter().filter(|name| name.ends_with(suffix)).map(|name| Self::path(name)).collect()
    }

    /// The base offsets of the segment files.
    pub fn segment_bases(&self) -> Vec<Offset> {
        let base = |path: PathBuf| path.file_stem()?.to_str()?.parse().ok().map(Offset);
        self.files(".log").into_iter().filter_map(base).collect()
    }

    /// The timestamp and offset of the first record at or after `timestamp`.
    pub fn find_timestamp(&self, timestamp: i64) -> Result<Option<(i64, Offset)>> {
        let found = self.log.find_timestamp(timestamp).run(1 << 20)?;
        Ok(found.map(|found| (found.timestamp, found.offset)))
    }

    /// Appends a batch that the log must not refuse.
    pub fn append(&mut self, batch: Batch) -> Result<Appended> {
        Ok(self.append_all([batch])?[0].unwrap())
    }

    /// Appends in as few writes as the log allows, and rolls when it asks.
    pub fn append_all(
        &mut self,
        batches: impl IntoIterator<Item = Batch>,
    ) -> Result<Vec<Result<Appended, AppendError>>> {
        let mut append = self.log.begin_append(1);
        let mut answers = Vec::new();
        for batch in batches {
            loop {
                match self.log.admit(&append, &batch.header, self.now_ms) {
                    Admission::Fits => break,
                    Admission::NextAppend => self.write(append)?,
                    Admission::NeedsRoll => self.roll()?,
                }
                append = self.log.begin_append(1);
            }
            let stage = if batch.header.is_control() { Log::stage_own } else { Log::stage };
            answers.push(stage(&self.log, &mut append, batch));
        }
        self.write(append).map(|()| answers)
    }

    fn write(&mut self, mut append: Append) -> Result<()> {
        if append.is_empty() {
            return Ok(());
        }
        let file = self.log.active_file()(Patience::Wait)?;
        if let Err(error) = file.write_at(&append.take_chunks().concat(), append.position()) {
            return file.cut(append.position()).and(Err(error));
        }
        self.log.commit(append, self.now_ms);
        Ok(())
    }

    /// Appends batches of another log, as they are.
    pub fn copy(&mut self, bytes: Bytes, epoch: LeaderEpoch) -> Result<Result<(), CopyError>> {
        let mut copies = Copies::new(bytes, epoch);
        loop {
            match self.log.stage_copies(&mut copies, self.now_ms) {
                Ok(CopyStep::Write(append)) => self.write(append)?,
                Ok(CopyStep::Roll(roll)) => self.log.finish_roll(roll.run()?, self.now_ms),
                outcome => return Ok(outcome.map(drop)),
            }
        }
    }

    pub fn rewind(self, point: CutPoint) -> Result<Self> {
        Ok(Self { log: self.log.rewind(point).run(self.now_ms)?, ..self })
    }

    /// Does nothing if the active segment is empty.
    pub fn roll(&mut self) -> Result<()> {
        if let Some(roll) = self.log.begin_roll() {
            self.log.finish_roll(roll.run()?, self.now_ms);
        }
        Ok(())
    }

    pub fn sync_data(&mut self) -> Result<()> {
        let sync = self.log.begin_data_sync(self.now_ms);
        sync.run().map(|()| self.log.finish_data_sync(&sync))
    }

    pub fn run_flush(&mut self, flush: Flush) -> Result<()> {
        flush.run().map(|()| self.log.finish_flush(flush))
    }

    /// A full flush, without saving the checkpoints.
    pub fn flush(&mut self) -> Result<()> {
        self.run_flush(self.log.begin_full_flush(self.now_ms))
    }

    /// All that a clean stop does.
    pub fn checkpoint(&mut self) -> Result<()> {
        self.flush().and_then(|()| self.dir.save_checkpoints())
    }

    /// Deletes what has expired.
    pub fn retain(&mut self) -> Result<()> {
        if self.log.expiry(self.end(), self.now_ms) == Expiry::Everything {
            let segment = self.log.begin_roll().unwrap().run_to_free_space()?;
            self.log.finish_roll(segment, self.now_ms);
        }
        self.log.remove_expired(self.end(), self.now_ms).map_or(Ok(()), |removal| removal.run())
    }

    /// Where a fetch from `offset` would read. `None` at the end of the log.
    pub fn locate(&self, offset: Offset) -> Result<Option<Region>> {
        match self.log.read(offset, self.log.end()) {
            Read::Lookup(lookup) => lookup.run(Patience::Wait).map(Some),
            Read::AtLimit => Ok(None),
            Read::OutOfRange => panic!("offset {offset} is out of range"),
        }
    }

    /// Every batch that a consumer gets who starts at the start of the log.
    pub fn batches(&self) -> Result<Vec<Batch>> {
        let (mut batches, mut offset) = (Vec::new(), self.log.start());
        while let Some(region) = self.locate(offset)? {
            let mut bytes = vec![0; region.len];
            region.file.read_at(&mut bytes, region.position, Patience::Wait)?;
            let mut bytes = Bytes::from(bytes);
            while !bytes.is_empty() {
                let batch = Batch::split_from(&mut bytes).unwrap().expect("a whole batch");
                assert!(batch.header.next_offset() > offset, "offsets must advance");
                offset = batch.header.next_offset();
                batches.push(batch);
            }
        }
        Ok(batches)
    }

    /// Every record from the start of the log.
    pub fn records(&self) -> Result<Vec<StoredRecord>> {
        let records = self.batches()?.into_iter().flat_map(|batch| records_of(&batch));
        Ok(records.filter(|record| record.offset >= self.log.start()).collect())
    }
}
