//! Fetching from each leader in turn.

use anyhow::Context;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::batch::{Batch, BatchHeader, Decompressor, Record};
use spliceway_protocol::client::Aborts;
use spliceway_protocol::messages::*;
use spliceway_protocol::wire::Records;

use crate::cli::client::{Admin, Isolation, Offsets, Position, Topic, check, warn};

const PARTITION_BYTES: i32 = 1 << 20;
const RESPONSE_BYTES: i32 = 16 << 20;
const MAX_DECOMPRESSED_BYTES: usize = 1 << 30;

/// How long all leaders together may wait for records, which bounds how late one is printed.
const WAIT_MS: i32 = 250;

pub struct Fetched<'a> {
    pub partition: i32,
    pub batch: &'a BatchHeader,
    pub record: Record<'a>,
}

pub struct Reader {
    isolation: Isolation,
    positions: Offsets,
    /// Where to stop, unless it follows.
    ends: Option<Offsets>,
    records_left: u64,
    /// Whether the last poll brought nothing, so that the next may wait.
    is_idle: bool,
    decompressor: Decompressor,
}

impl Reader {
    pub fn new(
        isolation: Isolation,
        positions: Offsets,
        ends: Option<Offsets>,
        limit: u64,
    ) -> Self {
        let decompressor = Decompressor::new(MAX_DECOMPRESSED_BYTES);
        Self { isolation, positions, ends, records_left: limit, is_idle: false, decompressor }
    }

    pub fn positions(&self) -> &Offsets {
        &self.positions
    }

    pub fn is_done(&self) -> bool {
        self.records_left == 0 || self.unfinished().next().is_none()
    }

    fn end(&self, partition: i32) -> i64 {
        self.ends.as_ref().map_or(i64::MAX, |ends| ends[&partition])
    }

    fn unfinished(&self) -> impl Iterator<Item = i32> {
        self.positions.keys().copied().filter(|index| self.positions[index] < self.end(*index))
    }

    /// Fetches once from each leader.
    pub fn poll(
        &mut self,
        admin: &mut Admin,
        topic: &mut Topic,
        mut take: impl FnMut(Fetched<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let before = self.positions.clone();
        for mut answer in admin.with_leaders(topic, |admin, topic| self.fetch(admin, topic))? {
            let index = answer.index;
            if answer.error_code == ErrorCode::OFFSET_OUT_OF_RANGE {
                self.move_into_range(admin, topic, index)?;
                continue;
            }
            let mut aborts = Aborts::new(answer.aborted_transactions.take().unwrap_or_default());
            let mut bytes = answer.records.map(Records::into_bytes).unwrap_or_default();
            let mut take_all = || {
                while let Some(batch) = Batch::split_from(&mut bytes)? {
                    self.take_batch(index, &batch, aborts.admits(&batch.header), &mut take)?;
                }
                anyhow::Ok(())
            };
            take_all().with_context(|| format!("cannot go on in {}-{index}", topic.name))?;
        }
        self.is_idle = self.positions == before;
        Ok(())
    }

    fn fetch(&self, admin: &mut Admin, topic: &Topic) -> anyhow::Result<Vec<FetchedPartition>> {
        let leaders = topic.by_leader(self.unfinished());
        let max_wait_ms = if self.is_idle { WAIT_MS / leaders.len().max(1) as i32 } else { 0 };
        let mut answers = Vec::new();
        for (leader, mut led) in leaders {
            let leader = leader.ok_or_else(|| topic.leaderless(&led))?;
            let response = admin.call_at(&leader, &self.request(topic, &mut led, max_wait_ms))?;
            check(response.error_code, &None)?;
            let partitions = response.topics.into_iter().flat_map(|topic| topic.partitions);
            answers.extend(partitions.filter(|answer| led.contains(&answer.index)));
        }
        for answer in answers.iter().filter(|it| it.error_code != ErrorCode::OFFSET_OUT_OF_RANGE) {
            check(answer.error_code, &None)
                .with_context(|| format!("cannot read {}-{}", topic.name, answer.index))?;
        }
        answers.sort_by_key(|answer| answer.index);
        Ok(answers)
    }

    fn request(&self, topic: &Topic, partitions: &mut [i32], max_wait_ms: i32) -> FetchRequest {
        // Only the first is sure to get a batch that is over the limits.
        partitions.rotate_left(fastrand::usize(..partitions.len()));
        let partition = |&index: &i32| FetchPartition {
            index,
            fetch_offset: self.positions[&index],
            partition_max_bytes: PARTITION_BYTES,
            ..Default::default()
        };
        let partitions = partitions.iter().map(partition).collect();
        FetchRequest {
            max_wait_ms,
            min_bytes: 1,
            max_bytes: RESPONSE_BYTES,
            isolation_level: self.isolation as i8,
            topics: vec![FetchTopic { name: topic.name.clone(), topic_id: topic.id, partitions }],
            ..Default::default()
        }
    }

    fn move_into_range(
        &mut self,
        admin: &mut Admin,
        topic: &mut Topic,
        index: i32,
    ) -> anyhow::Result<()> {
        let lost = self.positions[&index];
        let found = Position::Offset(lost).resolve(admin, topic, &[index], self.isolation)?[&index];
        warn(format!("{}-{index} has no offset {lost}, so reading goes on at {found}", topic.name));
        self.positions.insert(index, found);
        Ok(())
    }

    fn take_batch(
        &mut self,
        partition: i32,
        Batch { header, body }: &Batch,
        is_visible: bool,
        take: &mut impl FnMut(Fetched<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let end = self.end(partition);
        let position = self.positions.get_mut(&partition).expect("it was asked for");
        if self.records_left == 0 || *position >= end {
            return Ok(());
        }
        let is_whole = header.crc == header.checksum(body);
        anyhow::ensure!(is_whole, "the batch at offset {} has a wrong CRC", header.base_offset);
        let records = is_visible.then(|| self.decompressor.records(header, body)).transpose()?;
        for record in records.into_iter().flatten() {
            let record = record?;
            if (*position..end).contains(&record.offset.0) {
                take(Fetched { partition, batch: header, record })?;
                (*position, self.records_left) = (record.offset.0 + 1, self.records_left - 1);
            }
            if self.records_left == 0 {
                return Ok(());
            }
        }
        *position = header.next_offset().0.clamp(*position, end);
        Ok(())
    }
}
