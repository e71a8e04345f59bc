//! Rates and latencies, from two samples of each node.

use std::collections::BTreeMap;

use serde::Serialize;

use super::sample::Sample;
use crate::metrics::table::*;

/// Rates are for each second.
#[derive(Debug, Default, Serialize)]
pub(super) struct Figures {
    pub nodes: usize,
    /// Why a node is left out.
    pub problems: Vec<String>,
    pub error_rate: f64,
    pub under_replicated_partitions: u64,
    pub offline_partitions: u64,
    pub cores: Vec<Core>,
    /// The busiest first.
    pub topics: Vec<Topic>,
    /// The furthest behind first.
    pub groups: Vec<Group>,
}

#[derive(Debug, Serialize)]
pub(super) struct Core {
    pub node: u64,
    pub shard: u64,
    pub core: u64,
    pub responsive: bool,
    pub load: f64,
    pub request_rate: f64,
    pub produce_p50_seconds: Option<f64>,
    pub produce_p99_seconds: Option<f64>,
    pub stalls: u64,
    pub spliced_byte_rate: f64,
    pub copied_byte_rate: f64,
    pub connections: u64,
}

#[derive(Debug, Default, Serialize)]
pub(super) struct Topic {
    pub topic: String,
    pub produced_byte_rate: f64,
    pub produced_record_rate: f64,
    pub fetched_byte_rate: f64,
    pub append_rate: f64,
    pub mean_append_seconds: Option<f64>,
    pub size_bytes: u64,
    /// That of the group which is furthest behind.
    pub lag: Option<u64>,
}

#[derive(Debug, Serialize)]
pub(super) struct Group {
    pub group: String,
    pub topic: String,
    pub members: u64,
    pub record_rate: f64,
    pub lag: Option<u64>,
    pub unmeasured_partitions: u64,
    /// How long the lag takes to read at this rate.
    pub lag_seconds: Option<f64>,
}

/// What happened on one node between two samples.
pub(super) struct Interval<'a> {
    /// For the rates of groups, which commit only every few seconds.
    pub long_before: &'a Sample,
    pub before: &'a Sample,
    pub after: &'a Sample,
}

impl Interval<'_> {
    fn level(&self, metric: &Metric, labels: &[String]) -> u64 {
        self.after.get(metric.name, labels).unwrap_or(0.0) as u64
    }

    /// A counter that is new, or whose process has restarted, began at zero.
    fn increase(&self, name: &str, labels: &[String]) -> f64 {
        let after = self.after.get(name, labels).unwrap_or(0.0);
        after - self.before.get(name, labels).filter(|before| *before <= after).unwrap_or(0.0)
    }

    fn rate(&self, name: &str, labels: &[String]) -> f64 {
        self.increase(name, labels) / self.seconds_since(self.before)
    }

    fn seconds_since(&self, earlier: &Sample) -> f64 {
        (self.after.at - earlier.at).as_secs_f64().max(f64::EPSILON)
    }

    /// Interpolates within a bucket, as Prometheus does.
    fn quantile(&self, histogram: &Metric, shard: &str, share: f64) -> Option<f64> {
        let name = format!("{}_bucket", histogram.name);
        let buckets = self.after.all(&name).filter_map(|(labels, _)| match labels {
            [of, bound] if of == shard => Some((bound.parse().ok()?, self.increase(&name, labels))),
            _ => None,
        });
        let mut buckets: Vec<(f64, f64)> = buckets.chain([(0.0, 0.0)]).collect();
        buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
        let rank = share * buckets.last().filter(|(_, all)| *all > 0.0)?.1;
        let pair = buckets.windows(2).find(|pair| pair[1].1 >= rank)?;
        let ((low, below), (high, up_to)) = (pair[0], pair[1]);
        let within =
            if high.is_finite() { (high - low) * (rank - below) / (up_to - below) } else { 0.0 };
        Some(low + within)
    }

    fn cores(&self) -> impl Iterator<Item = Core> {
        let node =
            self.after.all(NODE_INFO.name).find_map(|(labels, _)| labels.first()?.parse().ok());
        self.after.all(SHARD_RESPONSIVE.name).filter_map(move |(labels, responsive)| {
            let shard = labels.first()?;
            Some(Core {
                node: node?,
                shard: shard.parse().ok()?,
                core: self.level(SHARD_CORE, labels),
                responsive: responsive > 0.0,
                load: self.rate(SHARD_BUSY.name, labels).min(1.0),
                request_rate: self.rate(SHARD_REQUESTS.name, labels),
                produce_p50_seconds: self.quantile(SHARD_PRODUCE_DURATION, shard, 0.5),
                produce_p99_seconds: self.quantile(SHARD_PRODUCE_DURATION, shard, 0.99),
                stalls: self.increase(SHARD_STALLS.name, labels) as u64,
                spliced_byte_rate: self.rate(SHARD_SPLICED.name, labels),
                copied_byte_rate: self.rate(SHARD_COPIED.name, labels),
                connections: self.level(SHARD_CONNECTIONS, labels),
            })
        })
    }

    fn groups(&self) -> impl Iterator<Item = Group> {
        self.after.all(GROUP_POSITION.name).filter_map(|(labels, position)| {
            let [group, topic] = labels else { return None };
            // A group that has just come to this coordinator did not start from zero.
            let rate = [self.long_before, self.before].into_iter().find_map(|earlier| {
                let progress = position - earlier.get(GROUP_POSITION.name, labels)?;
                Some(progress.max(0.0) / self.seconds_since(earlier))
            });
            let record_rate = rate.unwrap_or(0.0);
            let lag = self.after.get(GROUP_LAG.name, labels);
            Some(Group {
                group: group.clone(),
                topic: topic.clone(),
                members: self.level(GROUP_MEMBERS, &labels[..1]),
                record_rate,
                lag: lag.map(|lag| lag as u64),
                unmeasured_partitions: self.level(GROUP_UNMEASURED, labels),
                lag_seconds: lag.filter(|_| record_rate > 0.0).map(|lag| lag / record_rate),
            })
        })
    }
}

impl Figures {
    pub fn new(nodes: &[Interval<'_>], problems: Vec<String>) -> Self {
        let mut figures = Self { nodes: nodes.len(), problems, ..Self::default() };
        for node in nodes {
            let errors = node.after.all(REQUEST_ERRORS.name).map(|(labels, _)| labels);
            errors.for_each(|labels| figures.error_rate += node.rate(REQUEST_ERRORS.name, labels));
            figures.under_replicated_partitions += node.level(UNDER_REPLICATED, &[]);
            let offline = node.level(OFFLINE_PARTITIONS, &[]);
            figures.offline_partitions = figures.offline_partitions.max(offline);
            figures.cores.extend(node.cores());
            figures.groups.extend(node.groups());
        }
        figures.cores.sort_by_key(|core| (core.node, core.shard));
        figures.groups.sort_by(|a, b| b.lag.cmp(&a.lag).then_with(|| a.group.cmp(&b.group)));
        figures.topics = topics(nodes, &figures.groups);
        figures
    }
}

fn topics(nodes: &[Interval<'_>], groups: &[Group]) -> Vec<Topic> {
    let [time, count] = ["sum", "count"].map(|part| format!("{}_{part}", APPEND_DURATION.name));
    // Each with the share of a second that its appends took.
    let mut topics = BTreeMap::<&str, (Topic, f64)>::new();
    for node in nodes {
        for (labels, size) in node.after.all(TOPIC_SIZE.name) {
            let [name] = labels else { continue };
            let (topic, appending) = topics.entry(name).or_default();
            topic.produced_byte_rate += node.rate(PRODUCED_BYTES.name, labels);
            topic.produced_record_rate += node.rate(PRODUCED_RECORDS.name, labels);
            topic.fetched_byte_rate += node.rate(FETCHED_BYTES.name, labels);
            topic.append_rate += node.rate(&count, labels);
            topic.size_bytes += size as u64;
            *appending += node.rate(&time, labels);
        }
    }
    for group in groups {
        let (topic, _) = topics.entry(&group.topic).or_default();
        topic.lag = topic.lag.max(group.lag);
    }
    let finished = topics.into_iter().map(|(name, (topic, appending))| Topic {
        topic: name.into(),
        mean_append_seconds: (topic.append_rate > 0.0).then(|| appending / topic.append_rate),
        ..topic
    });
    let mut topics: Vec<_> = finished.collect();
    let traffic = |topic: &Topic| topic.produced_byte_rate + topic.fetched_byte_rate;
    topics.sort_by(|a, b| traffic(b).total_cmp(&traffic(a)));
    topics
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    /// A node on which `n` of everything has happened.
    fn sample(at: Instant, n: u32) -> Sample {
        let bucket = "spliceway_shard_produce_duration_seconds_bucket";
        let page = format!(
            r#"spliceway_node_info{{node_id="7",cluster_id="c"}} 1
spliceway_shard_responsive{{shard="0"}} 1
{bucket}{{shard="0",le="0.001"}} 5
{bucket}{{shard="0",le="0.003"}} {all}
{bucket}{{shard="0",le="+Inf"}} {all}
spliceway_topic_size_bytes{{topic="t"}} 9
spliceway_topic_produced_bytes_total{{topic="t"}} {n}
spliceway_group_committed_records{{group="g",topic="t"}} {n}
spliceway_group_lag_records{{group="g",topic="t"}} 500"#,
            all = n + 5
        );
        Sample::parse(at, &page)
    }

    fn figures(before: u32, after: u32) -> Figures {
        let start = Instant::now();
        let (before, after) =
            (&sample(start, before), &sample(start + Duration::from_secs(2), after));
        Figures::new(&[Interval { long_before: before, before, after }], Vec::new())
    }

    #[test]
    fn figures_are_of_the_interval_alone() {
        let Figures { cores, topics, groups, .. } = figures(100, 300);
        assert_eq!((cores[0].node, cores[0].produce_p50_seconds), (7, Some(0.002)));
        assert_eq!((topics[0].produced_byte_rate, topics[0].lag), (100.0, Some(500)));
        assert_eq!((groups[0].record_rate, groups[0].lag_seconds), (100.0, Some(5.0)));
        assert_eq!(figures(100, 100).cores[0].produce_p99_seconds, None);
    }

    #[test]
    fn a_restart_or_a_rewind_gives_no_negative_rate() {
        let Figures { topics, groups, .. } = figures(300, 10);
        assert_eq!((topics[0].produced_byte_rate, groups[0].record_rate), (5.0, 0.0));
    }
}
