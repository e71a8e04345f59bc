//! Readers that wait at the end of a partition.

use std::os::unix::fs::FileExt;

use anyhow::Result;
use bytes::Bytes;
use spliceway_protocol::frame::{RequestHeader, encode_response};
use spliceway_protocol::messages::*;
use spliceway_protocol::wire::Records;
use spliceway_protocol::{Offset, Uuid};

use super::control::Topics;
use super::data::fetched;
use super::log::Region;

/// What a fetch asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Position {
    topic_id: Uuid,
    partition: i32,
    offset: Offset,
    max_bytes: u64,
}

/// A fetch that is answered at the end of a turn in which there are records, however long that takes.
pub struct Waiter {
    header: RequestHeader,
    position: Position,
}

impl Waiter {
    /// `None` unless it asks for the end of one partition.
    pub fn for_fetch(
        topics: &mut Topics,
        header: RequestHeader,
        request: &FetchRequest,
    ) -> Option<Self> {
        let [FetchTopic { topic_id, partitions, .. }] = &request.topics[..] else { return None };
        let [FetchPartition { index, fetch_offset, .. }] = partitions[..] else { return None };
        let (offset, max_bytes) = (Offset(fetch_offset), request.max_bytes as u64);
        let position = Position { topic_id: *topic_id, partition: index, offset, max_bytes };
        (topics.by_id(*topic_id).ok()?.end(index).ok()? == offset)
            .then_some(Self { header, position })
    }
}

/// One read of the file serves every waiter at the same position.
#[derive(Default)]
pub struct Tail(Option<(Position, FetchResponse)>);

impl Tail {
    /// False if there is nothing yet.
    pub fn answer(
        &mut self,
        topics: &mut Topics,
        waiter: &Waiter,
        unsent: &mut Vec<u8>,
    ) -> Result<bool> {
        let position @ Position { topic_id, partition, offset, max_bytes } = waiter.position;
        if self.0.as_ref().is_none_or(|(known, _)| *known != position) {
            let log = topics.by_id(topic_id)?;
            let Region { file, place } = log.region(partition, offset, max_bytes)?;
            if place.is_empty() {
                return Ok(false);
            }
            let mut records = vec![0; (place.end - place.start) as usize];
            file.read_exact_at(&mut records, place.start)?;
            let records = Records::Bytes(Bytes::from(records));
            self.0 = Some((position, fetched(topic_id, partition, log.end(partition)?, records)));
        }
        self.0
            .iter()
            .for_each(|(_, response)| drop(encode_response(unsent, waiter.header, response)));
        Ok(true)
    }
}
