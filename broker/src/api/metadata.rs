//! Metadata: the brokers and the leaders of partitions. Asking for a topic may create it.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use spliceway_protocol::messages::{
    AclOperation, CreatableTopic, MetadataBroker, MetadataPartition, MetadataRequest,
    MetadataRequestTopic, MetadataResponse, MetadataTopic, NodeEndpoint,
};
use spliceway_protocol::{BrokerId, ErrorCode, Uuid};
use spliceway_replication::{Image, Topic};

use super::Context;
use super::brokers::{self, to_wire};
use crate::access::Resource;
use crate::controller::topics::{self, Planner};
use crate::engine;
use crate::settings::MAX_NEW_PARTITIONS;

/// The most topics that one request creates. For the others the client is told to ask again.
const MAX_CREATED_TOPICS: usize = 1000;

/// How long a request waits for other nodes to create its topics. Its other topics may be healthy.
const CREATION_PATIENCE: Duration = Duration::from_secs(2);

pub(super) async fn handle(cx: &Context, request: MetadataRequest) -> MetadataResponse {
    let asked = request.topics.filter(|topics| cx.version > 0 || !topics.is_empty());
    let mut topics = match asked {
        None => cx
            .image()
            .topics()
            .filter(|it| cx.may_see_topic(&it.name))
            .map(|topic| describe(cx, topic))
            .collect(),
        Some(asked) if !asked.iter().all(|topic| is_well_formed(cx, topic)) => {
            return MetadataResponse {
                topics: asked.into_iter().map(malformed).collect(),
                error_code: ErrorCode::INVALID_REQUEST,
                ..Default::default()
            };
        }
        // As in Kafka, names are ignored when there are ids.
        Some(asked) if asked.iter().any(|topic| topic.topic_id != Uuid::ZERO) => by_id(cx, &asked),
        Some(asked) => by_name(cx, asked, request.allow_auto_topic_creation).await,
    };
    for topic in &mut topics {
        let name = topic
            .name
            .as_ref()
            .filter(|_| topic.error_code != ErrorCode::TOPIC_AUTHORIZATION_FAILED);
        let wanted = request.include_topic_authorized_operations;
        if let Some(name) = name {
            topic.topic_authorized_operations =
                cx.authorized_operations(wanted, Resource::Topic(name));
        }
    }

    let brokers = listed_brokers(cx, &topics);
    MetadataResponse {
        controller_id: brokers::controller_id(cx, brokers.iter().map(|broker| broker.node_id)),
        brokers,
        cluster_id: Some(cx.image().cluster_id().to_string()),
        topics,
        cluster_authorized_operations: cx.authorized_operations(
            request.include_cluster_authorized_operations,
            Resource::Cluster,
        ),
        ..Default::default()
    }
}

/// A broker that is cut off from its followers may have stale metadata. Unless it is needed as a
/// leader it leaves itself out, so that the client asks another.
fn listed_brokers(cx: &Context, topics: &[MetadataTopic]) -> Vec<MetadataBroker> {
    let (me, image) = (cx.node().id, cx.image());
    let partitions =
        || topics.iter().flat_map(|topic| topic.partitions.iter().map(|it| (topic.topic_id, it)));
    let is_cut_off = |(topic, it): (_, &MetadataPartition)| {
        it.leader_id < 0 && cx.home(topic, it.index).is_some_and(|home| home.is_cut_off())
    };
    let hides = partitions().any(is_cut_off) && partitions().all(|(_, it)| it.leader_id != me.0);
    let listed =
        image.brokers().filter(|broker| broker.is_active() && !(hides && broker.id() == me));
    let listed = listed.filter_map(|broker| brokers::endpoint(cx, broker));
    listed
        .map(|NodeEndpoint { node_id, host, port, rack }| MetadataBroker {
            node_id,
            host,
            port,
            rack,
        })
        .collect()
}

/// Versions 10 and 11 have a field for the id, but Kafka never served it.
fn is_well_formed(cx: &Context, topic: &MetadataRequestTopic) -> bool {
    cx.version >= 12 || (topic.name.is_some() && topic.topic_id == Uuid::ZERO)
}

fn malformed(topic: MetadataRequestTopic) -> MetadataTopic {
    let name = topic.name.unwrap_or_default();
    MetadataTopic { topic_id: topic.topic_id, ..failed(name, ErrorCode::INVALID_REQUEST) }
}

fn by_id(cx: &Context, asked: &[MetadataRequestTopic]) -> Vec<MetadataTopic> {
    let image = cx.image();
    let ids: BTreeSet<_> = asked.iter().map(|topic| topic.topic_id).collect();
    let answer = |topic_id| {
        let topic = image.topic_by_id(topic_id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID);
        let described = topic.and_then(|it| check_visible(cx, &it.name).map(|()| describe(cx, it)));
        described.unwrap_or_else(|error_code| MetadataTopic {
            error_code,
            topic_id,
            ..Default::default()
        })
    };
    ids.into_iter().filter(|id| *id != Uuid::ZERO).map(answer).collect()
}

async fn by_name(
    cx: &Context,
    asked: Vec<MetadataRequestTopic>,
    may_create: bool,
) -> Vec<MetadataTopic> {
    let mut seen = BTreeSet::new();
    let names = asked.iter().map(|topic| topic.name.as_deref().unwrap_or_default());
    let names: Vec<_> = names.filter(|name| seen.insert(*name)).collect();
    let created = if may_create && cx.node().settings.auto_create_topics_enable {
        create_missing(cx, &names).await
    } else {
        HashMap::new()
    };
    let image = cx.image();
    let answer = |name: &str| match check_visible(cx, name).map(|()| image.topic(name)) {
        Err(error_code) => MetadataTopic { is_internal: false, ..failed(name.into(), error_code) },
        Ok(Some(topic)) => describe(cx, topic),
        Ok(None) => failed(name.into(), created.get(name).copied().unwrap_or(why_missing(name))),
    };
    names.into_iter().map(answer).collect()
}

fn check_visible(cx: &Context, name: &str) -> Result<(), ErrorCode> {
    cx.check(AclOperation::DESCRIBE, Resource::Topic(name))
}

/// Creates the topics before the answer, where Kafka reports them unknown and creates them after:
/// some clients give up on that error. Returns what to say of those that are still missing.
async fn create_missing<'a>(cx: &Context, names: &[&'a str]) -> HashMap<&'a str, ErrorCode> {
    let (node, image) = (cx.node(), cx.image());
    let (mut missing, mut errors) = (Vec::new(), HashMap::new());
    for &name in names.iter().filter(|name| image.topic(name).is_none() && cx.may_see_topic(name)) {
        if let Err(refusal) = cx.permit_on_topic_or_cluster(AclOperation::CREATE, name) {
            errors.insert(name, refusal.code);
        } else if topics::check_name(name).is_ok() && !topics::is_internal(name) {
            errors.insert(name, ErrorCode::LEADER_NOT_AVAILABLE);
            missing.push(name);
        }
    }
    if missing.is_empty() {
        return errors;
    }

    let partitions = node.settings.num_partitions as usize;
    missing.truncate(MAX_CREATED_TOPICS.min(MAX_NEW_PARTITIONS / partitions));
    let mut planner = Planner::new(&node.settings, node.id);
    let plan = |image: &Image, name: &&str| {
        planner.create(image, &CreatableTopic { name: (*name).into(), ..Default::default() })
    };
    let results = tokio::select! {
        results = node.controller.change(&missing, false, plan) => results,
        () = engine::sleep(CREATION_PATIENCE), if !node.cluster.quorum.is_alone() => Vec::new(),
    };
    for (name, result) in missing.iter().zip(results) {
        let lasting = [
            ErrorCode::INVALID_TOPIC_EXCEPTION,
            ErrorCode::INVALID_REPLICATION_FACTOR,
            ErrorCode::INVALID_REQUEST,
            ErrorCode::POLICY_VIOLATION,
        ];
        if let Some(refusal) = result.err().filter(|refusal| lasting.contains(&refusal.code)) {
            errors.insert(name, refusal.code);
        }
    }
    errors
}

/// The error for a topic that is not in the image.
pub(super) fn why_missing(name: &str) -> ErrorCode {
    topics::check_name(name).map_or_else(|bad| bad.code, |()| ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
}

fn failed(name: String, error_code: ErrorCode) -> MetadataTopic {
    let is_internal = topics::is_internal(&name);
    MetadataTopic { error_code, name: Some(name), is_internal, ..Default::default() }
}

fn describe(cx: &Context, topic: &Topic) -> MetadataTopic {
    MetadataTopic {
        name: Some(topic.name.clone()),
        topic_id: topic.id,
        is_internal: topics::is_internal(&topic.name),
        partitions: (0..topic.partitions.len()).map(|index| partition(cx, topic, index)).collect(),
        ..Default::default()
    }
}

pub(super) fn partition(cx: &Context, topic: &Topic, index: usize) -> MetadataPartition {
    let (state, index) = (&topic.partitions[index], index as i32);
    let (me, home, catalog) = (cx.node().id, cx.home(topic.id, index), cx.shard.catalog());
    let (is_offline, is_cut_off) =
        home.map_or((false, false), |it| (it.is_offline(), it.is_cut_off()));
    let leader = state.leader.filter(|leader| *leader != me || !(is_offline || is_cut_off));
    let offline = state.replicas.iter().filter(|id| {
        !catalog.image.is_active(**id) || state.offline.contains(id) || (**id == me && is_offline)
    });
    let (leader, error_code) = match leader {
        Some(id) if !brokers::is_out_of_reach(cx, &catalog.image, id) => (leader, ErrorCode::NONE),
        Some(_) if cx.version >= 6 => (None, ErrorCode::LISTENER_NOT_FOUND),
        _ => (None, ErrorCode::LEADER_NOT_AVAILABLE),
    };
    MetadataPartition {
        error_code,
        index,
        leader_id: BrokerId::to_wire(leader),
        leader_epoch: state.leader_epoch.0,
        replica_nodes: to_wire(&state.replicas),
        isr_nodes: to_wire(&state.isr),
        offline_replicas: offline.map(|id| id.0).collect(),
    }
}
