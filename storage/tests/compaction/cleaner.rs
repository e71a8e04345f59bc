//! Plays the cleaner of an [`Owner`]'s log.

use spliceway_protocol::batch::{Batch, BatchBuilder, Codec};
use spliceway_storage::{
    Abort, Cleaning, CleaningError, CleaningLimits, CleaningStep, Filth, LogConfig, Replacement,
};

use crate::support::{Owner, batch};

pub const ROOMY: CleaningLimits = CleaningLimits {
    table_bytes: 1 << 20,
    bytes_per_second: u64::MAX,
    max_decompressed_bytes: 1 << 20,
};

pub const DELETE_RETENTION_MS: i64 = 1000;

/// Cleans whatever is dirty.
pub fn eager() -> LogConfig {
    LogConfig {
        compact: true,
        delete: false,
        min_cleanable_dirty_ratio: 0.0,
        delete_retention_ms: DELETE_RETENTION_MS,
        ..LogConfig::default()
    }
}

/// One batch with a record for each letter. A capital is the tombstone of its small letter.
pub fn batch_of(keys: &str, timestamp: i64, codec: Codec) -> Batch {
    let mut builder = BatchBuilder::default();
    for key in keys.bytes() {
        let value = key.is_ascii_lowercase().then_some(&b"value"[..]);
        builder.add(timestamp, Some(&[key.to_ascii_lowercase()]), value);
    }
    builder.finish(codec)
}

impl Owner {
    /// Ends the active segment, and makes it durable.
    pub fn seal(&mut self) {
        self.roll().and_then(|()| self.flush()).unwrap();
    }

    /// Writes a closed segment with a batch for each word of `batches`, as [`batch_of`] reads it.
    pub fn segment(&mut self, batches: &str) {
        for keys in batches.split(' ') {
            self.append(batch_of(keys, self.now_ms, Codec::None)).unwrap();
        }
        self.seal();
    }

    /// The records of the log, each as its letter and its offset.
    pub fn summary(&self) -> String {
        let words = self.records().unwrap().into_iter().map(|record| {
            let key = String::from_utf8(record.key.unwrap_or(b"?".into())).unwrap();
            let key = if record.value.is_some() { key } else { key.to_uppercase() };
            format!("{key}{}", record.offset)
        });
        words.collect::<Vec<_>>().join(" ")
    }

    pub fn bases(&self) -> Vec<i64> {
        self.segment_bases().iter().map(|base| base.0).collect()
    }

    pub fn assert_no_leftovers(&self) {
        let leftovers = [".cleaned", ".swap", ".deleted"].map(|suffix| self.files(suffix)).concat();
        assert!(leftovers.is_empty(), "{leftovers:?}");
    }

    pub fn filth(&self) -> Option<Filth> {
        self.log.filth(self.end(), self.now_ms)
    }

    pub fn begin_pass(&self, limits: CleaningLimits) -> Option<Cleaning> {
        self.log.begin_cleaning(self.end(), self.now_ms, limits, Abort::default())
    }

    pub fn install(&mut self, replacement: Replacement) -> Result<(), CleaningError> {
        if let Some(installed) = self.log.begin_install(replacement).run()? {
            self.log.finish_install(installed);
        }
        Ok(())
    }

    pub fn finish_pass(&mut self, mut cleaning: Cleaning) -> Result<(), CleaningError> {
        loop {
            match cleaning.run()? {
                CleaningStep::Replace(replacement) => self.install(replacement)?,
                CleaningStep::Done(cleaned) => {
                    self.log.finish_cleaning(cleaned);
                    return Ok(());
                }
            }
        }
    }

    /// Runs passes until the log asks for none, and counts them.
    pub fn clean_within(&mut self, limits: CleaningLimits) -> Result<usize, CleaningError> {
        let mut passes = 0;
        while let Some(cleaning) = self.begin_pass(limits) {
            self.finish_pass(cleaning)?;
            passes += 1;
            assert!(passes < 1000, "the passes make no progress");
        }
        Ok(passes)
    }

    pub fn clean(&mut self) -> usize {
        self.clean_within(ROOMY).unwrap()
    }

    /// Writes a record that stays in the active segment.
    pub fn put(&mut self, key: &str) {
        self.append(batch(self.now_ms, key, Some("value"))).unwrap();
    }
}

pub fn next_replacement(cleaning: &mut Cleaning) -> Replacement {
    match cleaning.run().unwrap() {
        CleaningStep::Replace(replacement) => replacement,
        CleaningStep::Done(_) => panic!("the pass had nothing to replace"),
    }
}
