//! The shards' counts: by core, by API and by topic.

use std::collections::BTreeMap;
use std::time::Duration;

use spliceway_protocol::{ApiKey, ErrorCode};
use spliceway_replication::Image;

use super::histogram::Histogram;
use super::page::Page;
use super::report::Report;
use super::table::*;
use super::{Source, Traffic};
use crate::shard::ShardId;

const PRODUCE: (ApiKey, Source) = (ApiKey::Produce, Source::Client);

pub(super) fn write_core(id: ShardId, report: &Report, page: &mut Page) {
    let (labels, load) = ([&*id.0.to_string()], report.load);
    page.put(SHARD_CORE, &labels, report.core);
    page.put(SHARD_BUSY, &labels, load.busy.as_secs_f64());
    page.put(SHARD_STALLS, &labels, load.stalls);
    page.put(SHARD_STALLED, &labels, load.stalled.as_secs_f64());
    page.put(SHARD_SPLICED, &labels, report.spliced_bytes);
    page.put(SHARD_COPIED, &labels, report.copied_bytes);
    page.put(SHARD_CONNECTIONS, &labels, report.connections);
    page.put(SHARD_REPLICAS, &labels, report.logs.count);
    page.put(SHARD_MOVES, &labels, report.moves);
    page.put(SHARD_WRITTEN, &labels, report.written_bytes);
    let requests: u64 = report.durations.iter().map(|(_, histogram)| histogram.count()).sum();
    page.put(SHARD_REQUESTS, &labels, requests);
    let produces = report.durations.iter().find(|(key, _)| *key == PRODUCE);
    page.put_histogram(
        SHARD_PRODUCE_DURATION,
        &labels,
        &produces.map(|it| it.1).unwrap_or_default(),
    );
}

pub(super) fn write_requests(reports: &[&Report], page: &mut Page) {
    let (mut durations, mut errors) = (BTreeMap::<_, Histogram>::new(), BTreeMap::<_, u64>::new());
    for report in reports {
        for (key, histogram) in &report.durations {
            *durations.entry(*key).or_default() += histogram;
        }
        for ((api, source, error), count) in &report.errors {
            *errors.entry((*api, *source, error.0)).or_default() += count;
        }
    }
    for ((api, source), histogram) in &durations {
        page.put_histogram(REQUEST_DURATION, &[&format!("{api:?}"), source.label()], histogram);
    }
    for ((api, source, error), count) in errors {
        let labels = [&format!("{api:?}"), source.label(), &ErrorCode(error).to_string()];
        page.put(REQUEST_ERRORS, &labels, count);
    }
}

/// Only the topics of which this node has, or has had, a replica.
pub(super) fn write_topics(reports: &[&Report], image: &Image, page: &mut Page) {
    for topic in image.topics() {
        let parts: Vec<_> = reports.iter().filter_map(|it| it.traffic.get(&topic.id)).collect();
        if parts.is_empty() {
            continue;
        }
        let labels = [topic.name.as_str()];
        let sum = |count: fn(&Traffic) -> u64| parts.iter().map(|it| count(it)).sum::<u64>();
        page.put(PRODUCED_BYTES, &labels, sum(|it| it.produced_bytes.get()));
        page.put(PRODUCED_RECORDS, &labels, sum(|it| it.produced_records.get()));
        page.put(FETCHED_BYTES, &labels, sum(|it| it.fetched_bytes.get()));
        page.put(REPLICATION_IN, &labels, sum(|it| it.replication_in_bytes.get()));
        page.put(REPLICATION_OUT, &labels, sum(|it| it.replication_out_bytes.get()));
        let time: Duration = parts.iter().map(|it| it.append_time.get()).sum();
        page.put_summary(APPEND_DURATION, &labels, time.as_secs_f64(), sum(|it| it.appends.get()));
        let size: u64 = reports.iter().filter_map(|it| it.logs.sizes.get(&topic.id)).sum();
        page.put(TOPIC_SIZE, &labels, size);
        let unstable = reports.iter().filter_map(|it| it.logs.unstable_records.get(&topic.id));
        page.put(UNSTABLE_RECORDS, &labels, unstable.sum::<i64>());
    }
}
