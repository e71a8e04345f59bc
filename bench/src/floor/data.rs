//! Produce and Fetch, with only the unavoidable work.

use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};
use rustix::net::{SendFlags, send};
use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, pipe, splice};
use spliceway_protocol::batch::{Batch, Decompressor};
use spliceway_protocol::frame::{RequestHeader, encode_response};
use spliceway_protocol::messages::*;
use spliceway_protocol::wire::Records;
use spliceway_protocol::{Offset, Uuid};

use super::control::Topics;
use super::log::Region;
use crate::cluster::sole;
use crate::units::MIB;

/// Checks each batch's CRC and decompresses it, but looks at no record and no sequence.
pub fn produce(
    topics: &mut Topics,
    decompressor: &mut Decompressor,
    request: ProduceRequest,
) -> Result<ProduceResponse> {
    let ProduceTopic { topic_id, partitions, .. } = sole(request.topics)?;
    let log = topics.by_id(topic_id)?;
    let mut answers = Vec::with_capacity(partitions.len());
    for ProducePartition { index, records } in partitions {
        let bytes = records.context("no records")?.into_bytes();
        let Batch { header, body } = Batch::split_from(&mut bytes.clone())?.context("no batch")?;
        ensure!(header.checksum(&body) == header.crc, "a batch has a wrong CRC");
        decompressor.decompress(header.codec().context("unknown codec")?, &body)?;
        let base_offset = log.append(index, &header, bytes)?.0;
        answers.push(ProducedPartition { index, base_offset, ..Default::default() });
    }
    let topic = ProducedTopic { topic_id, partitions: answers, ..Default::default() };
    Ok(ProduceResponse { topics: vec![topic], ..Default::default() })
}

pub fn fetched(topic_id: Uuid, index: i32, end: Offset, records: Records) -> FetchResponse {
    let partition = FetchedPartition {
        index,
        high_watermark: end.0,
        records: Some(records),
        ..Default::default()
    };
    let topic = FetchedTopic { topic_id, partitions: vec![partition], ..Default::default() };
    FetchResponse { topics: vec![topic], ..Default::default() }
}

pub struct Splicer {
    reader: OwnedFd,
    writer: OwnedFd,
}

impl Splicer {
    pub fn new() -> Result<Self> {
        let (reader, writer) = pipe()?;
        fcntl_setpipe_size(&writer, MIB).context("cannot get a pipe of 1 MiB")?;
        Ok(Self { reader, writer })
    }

    /// Answers at once, from the first partition asked for and no other. Without a `socket` to
    /// splice into, the records are read into their place in `unsent`.
    pub fn fetch(
        &mut self,
        topics: &mut Topics,
        header: RequestHeader,
        request: FetchRequest,
        socket: Option<&TcpStream>,
        unsent: &mut Vec<u8>,
    ) -> Result<()> {
        let FetchTopic { topic_id, partitions, .. } = sole(request.topics)?;
        let &FetchPartition { index, fetch_offset, .. } =
            partitions.first().context("no partition")?;
        let log = topics.by_id(topic_id)?;
        log.flush()?;
        let region = log.region(index, Offset(fetch_offset), request.max_bytes as u64)?;
        let length = (region.place.end - region.place.start) as usize;
        let response = fetched(topic_id, index, log.end(index)?, Records::External(length));
        let mut before_records = sole(encode_response(unsent, header, &response))?.at;
        let Some(socket) = socket else {
            let rest = unsent.split_off(before_records);
            unsent.resize(before_records + length, 0);
            region.file.read_exact_at(&mut unsent[before_records..], region.place.start)?;
            unsent.extend(rest);
            return Ok(());
        };
        while before_records > 0 {
            let sent = send(socket, &unsent[..before_records], SendFlags::MORE)?;
            unsent.drain(..sent);
            before_records -= sent;
        }
        self.send(region, socket).or_else(|error| {
            // The next reader must not get what this one left in the pipe.
            *self = Self::new()?;
            Err(error)
        })
    }

    fn send(&self, Region { file, mut place }: Region<'_>, socket: &TcpStream) -> Result<()> {
        while !place.is_empty() {
            let wanted = (place.end - place.start) as usize;
            let from = Some(&mut place.start);
            let mut held = splice(file, from, &self.writer, None, wanted, SpliceFlags::empty())?;
            ensure!(held > 0, "a file is shorter than what was written to it");
            while held > 0 {
                held -= splice(&self.reader, None, socket, None, held, SpliceFlags::MORE)?;
            }
        }
        Ok(())
    }
}
