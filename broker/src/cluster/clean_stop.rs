//! The proof that a broker still has all that it had when it stopped (KIP-966).
//!
//! It is a file in `metadata.log.dir`: the header, the id of the process, and a line with the topic
//! id, index and end of each replicated log. It counts only for the process that the cluster knows
//! as the broker's last, so it is never removed. Losing it is safe, so it is never synced.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, bail};
use spliceway_protocol::{Offset, Uuid};
use spliceway_replication::{Image, PartitionId, Position};

use super::registration::survey_logs;
use crate::node::Node;

const FILE_NAME: &str = "clean-stop";
const HEADER: &str = "version=";
const VERSION: u32 = 1;

fn file(node: &Node) -> PathBuf {
    node.settings.metadata_dir().join(FILE_NAME)
}

/// For after the last write and the last sync.
pub async fn note_clean_stop(node: &Node) {
    let mut text = format!("{HEADER}{VERSION}\n{}\n", node.cluster.quorum.process_id());
    for (PartitionId { topic, index }, (end, synced)) in survey_logs(node).await {
        if synced >= end.offset {
            writeln!(text, "{topic} {index} {}", end.offset)
                .expect("writing to a string cannot fail");
        }
    }
    if let Err(error) = fs::write(file(node), text) {
        tracing::warn!("cannot write {}: {error}", file(node).display());
    }
}

/// Whether every log that the cluster takes for complete is here, and as long as it was.
pub(super) fn is_intact(
    node: &Node,
    image: &Image,
    logs: &BTreeMap<PartitionId, (Position, Offset)>,
) -> Result<bool> {
    let text = fs::read_to_string(file(node)).unwrap_or_default();
    let version = text.lines().next().and_then(|line| line.strip_prefix(HEADER)?.parse().ok());
    if version > Some(VERSION) {
        bail!("{} is from a newer release of Spliceway", file(node).display());
    }
    let Some((process, ends)) = parse(&text) else { return Ok(false) };
    let mut relied_on = image.partitions().filter(|(_, state)| {
        state.replicas.len() > 1
            && (state.isr.contains(&node.id) || state.eligible.contains(&node.id))
    });
    let is_whole =
        |id| logs.get(&id).zip(ends.get(&id)).is_some_and(|(log, end)| log.0.offset >= *end);
    Ok(image.broker(node.id).is_some_and(|last| last.registration.process == process)
        && relied_on.all(|(id, _)| is_whole(id)))
}

fn parse(text: &str) -> Option<(Uuid, BTreeMap<PartitionId, Offset>)> {
    let mut lines = text.strip_suffix('\n')?.lines().skip(1);
    let process = lines.next()?.parse().ok()?;
    let ends = lines.map(|line| {
        let mut fields = line.split(' ');
        let id = PartitionId {
            topic: fields.next()?.parse().ok()?,
            index: fields.next()?.parse().ok()?,
        };
        Some((id, Offset(fields.next()?.parse().ok()?)))
    });
    Some((process, ends.collect::<Option<_>>()?))
}
