//! Descriptions of the cluster and of all its topics.

use spliceway_protocol::Uuid;
use spliceway_protocol::messages::*;

use super::{batch, unknown_topic, with};
use crate::harness::requests;
use crate::session::Session;

scenarios![listings, metadata, describe_cluster, pages, log_dirs];

fn listings(s: &mut Session<'_>) {
    s.ask("no topics yet", &MetadataRequest::default());
    let topic = s.topic("a", 2, &[]);
    s.topic("b", 1, &[("retention.ms", "86400000")]);
    s.fill(&topic, 1, [batch(3)]);
    for version in 1..=13 {
        s.ask_at(version, format!("all topics v{version}"), &MetadataRequest::default());
    }
    s.ask_at_every_version("an empty list", &requests::metadata(&[]));
    s.ask("all partitions", &DescribeTopicPartitionsRequest::default());
    s.ask_at_every_version("all directories", &DescribeLogDirsRequest::default());
    s.ask_at_every_version("all resources", &ListConfigResourcesRequest::default());
    for kind in [2, 4, 8, 16, 32, 0, 99] {
        let request = ListConfigResourcesRequest { resource_types: vec![ResourceType(kind)] };
        s.ask(format!("resources of type {kind}"), &request);
    }
}

fn metadata(s: &mut Session<'_>) {
    let topic = s.topic("t", 3, &[]);
    let known = requests::metadata(&[&topic.name]);
    s.ask_at_every_version("by name", &known);
    let with_operations = with(known, |r| {
        r.include_cluster_authorized_operations = true;
        r.include_topic_authorized_operations = true;
    });
    s.ask_at_every_version("with operations", &with_operations);
    s.ask("twice", &requests::metadata(&[&topic.name, &topic.name]));
    let odd = requests::metadata(&["unknown", "not valid", "", "__consumer_offsets"]);
    s.ask("missing", &odd);
    s.ask("missing, with operations", &with(odd, |r| r.include_topic_authorized_operations = true));

    let ask_for = |topics: &[(Uuid, Option<&str>)]| {
        let topic = |&(topic_id, name): &(_, Option<&str>)| MetadataRequestTopic {
            topic_id,
            name: name.map(String::from),
        };
        with(requests::metadata(&[]), |r| r.topics = Some(topics.iter().map(topic).collect()))
    };
    for version in 10..=13 {
        s.ask_at(version, format!("by id v{version}"), &ask_for(&[(topic.id, None)]));
    }
    s.ask("by an unknown id", &ask_for(&[(unknown_topic().id, None)]));
    s.ask("by id with another name", &ask_for(&[(topic.id, Some("unknown"))]));
    s.ask("by id and by name", &ask_for(&[(topic.id, None), (Uuid::ZERO, Some("unknown"))]));
}

fn describe_cluster(s: &mut Session<'_>) {
    let plain = DescribeClusterRequest::default;
    s.ask_at_every_version("plain", &plain());
    s.ask("with operations", &with(plain(), |r| r.include_cluster_authorized_operations = true));
    s.ask("with fenced brokers", &with(plain(), |r| r.include_fenced_brokers = true));
    for kind in [0, 2, 9] {
        s.ask(format!("endpoint type {kind}"), &with(plain(), |r| r.endpoint_type = kind));
    }
}

fn pages(s: &mut Session<'_>) {
    let [a, b, c] = [("a", 3), ("b", 2), ("c", 1)].map(|(name, n)| s.topic(name, n, &[]).name);
    let page =
        |names: &[&str], limit, cursor: Option<(&str, i32)>| DescribeTopicPartitionsRequest {
            topics: names.iter().map(|&name| DescribableTopic { name: name.into() }).collect(),
            response_partition_limit: limit,
            cursor: cursor.map(|(name, partition_index)| PartitionCursor {
                topic_name: name.into(),
                partition_index,
            }),
        };
    let names = [c.as_str(), &a, &b];
    for limit in [-1, 0, 1, 3, 4, 5, 6, 7] {
        s.ask(format!("at most {limit}"), &page(&names, limit, None));
    }
    for index in [-1, 0, 1, 2, 9] {
        s.ask(format!("from partition {index}"), &page(&names, 2, Some((&b, index))));
    }
    s.ask("from a topic that is not asked for", &page(&[&a], 9, Some((&b, 0))));
    s.ask("all topics, from a cursor", &page(&[], 2, Some((&b, 1))));
    s.ask("missing and repeated", &page(&["unknown", "not valid", &c, &c], 9, None));
}

fn log_dirs(s: &mut Session<'_>) {
    let topic = s.topic("t", 2, &[]);
    s.fill(&topic, 0, [batch(1), batch(5)]);
    let describe = |topic: &str, partitions: &[i32]| DescribeLogDirsRequest {
        topics: Some(vec![DescribableLogDirTopic {
            topic: topic.into(),
            partitions: partitions.into(),
        }]),
    };
    s.ask("some partitions", &describe(&topic.name, &[0, 0, 9, -1]));
    s.ask("no partitions", &describe(&topic.name, &[]));
    s.ask("an unknown topic", &describe("unknown", &[0]));
    s.ask("no topics", &DescribeLogDirsRequest { topics: Some(Vec::new()) });
}
