//! DescribeLogDirs: the data directories, and the size of each partition in them.

use std::collections::{BTreeMap, HashSet};

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    AclOperation, DescribeLogDirsRequest, DescribeLogDirsResponse, DescribedLogDir,
    LogDirPartition, LogDirTopic,
};

use super::Context;
use crate::access::Resource;

pub(super) async fn handle(
    cx: &Context,
    request: DescribeLogDirsRequest,
) -> DescribeLogDirsResponse {
    if let Err(error_code) = cx.check(AclOperation::DESCRIBE, Resource::Cluster) {
        return DescribeLogDirsResponse { error_code, ..Default::default() };
    }
    let asked: Option<HashSet<(&str, i32)>> = request.topics.as_ref().map(|topics| {
        let partitions = topics
            .iter()
            .flat_map(|asked| asked.partitions.iter().map(|index| (asked.topic.as_str(), *index)));
        partitions.collect()
    });

    let mut results = Vec::new();
    for dir in cx.log_dirs().await {
        let log_dir = dir.path.display().to_string();
        if !dir.online {
            let error_code = ErrorCode::KAFKA_STORAGE_ERROR;
            results.push(DescribedLogDir { error_code, log_dir, ..Default::default() });
            continue;
        }
        let partitions = dir.partitions.iter().filter(|partition| {
            asked.as_ref().is_none_or(|asked| asked.contains(&(&partition.topic, partition.index)))
        });
        results.push(DescribedLogDir {
            log_dir,
            topics: by_topic(partitions.map(|p| (p.topic.as_str(), p.index, p.size_bytes))),
            total_bytes: to_wire(dir.total_bytes),
            usable_bytes: to_wire(dir.usable_bytes),
            ..Default::default()
        });
    }
    DescribeLogDirsResponse { results, ..Default::default() }
}

fn by_topic<'a>(sizes: impl Iterator<Item = (&'a str, i32, u64)>) -> Vec<LogDirTopic> {
    let mut topics: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (topic, index, size) in sizes {
        let partition = LogDirPartition { index, size: to_wire(size), ..Default::default() };
        topics.entry(topic).or_default().push(partition);
    }
    let topic = |(name, mut partitions): (&str, Vec<LogDirPartition>)| {
        partitions.sort_by_key(|partition| partition.index);
        LogDirTopic { name: name.into(), partitions }
    };
    topics.into_iter().map(topic).collect()
}

/// Some network file systems claim to be larger than the wire can say.
fn to_wire(bytes: u64) -> i64 {
    bytes.try_into().unwrap_or(i64::MAX)
}
