//! Fetch: ask the owners for regions of files, wait if there is too little, and answer.

mod read;
mod session;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::frame::RequestHeader;
use spliceway_protocol::messages::{
    AbortedTransaction, AclOperation, DivergingEpoch, FetchRequest, FetchResponse,
    FetchedPartition, FetchedTopic,
};
use spliceway_protocol::wire::Records;
use spliceway_replication::{BrokerEpoch, Flow, Incarnation, Mismatch};
use spliceway_storage::{Aborted, Region};

use read::{Allowance, Client, Detour, Found, Reader};
pub(super) use session::Sessions;
use session::{Session, TopicRef};

use super::{Context, Reply, brokers};
use crate::access::Resource;
use crate::connection::Output;
use crate::engine;
use crate::follower::BORROWER;
use crate::partition::{Partition, Visible, Watch};

/// The most partitions with records in one response, since each holds a file open until it is sent.
/// The others are served first by the session's next fetch.
const MAX_FILES: usize = 256;

const FIRST_VERSION_WITH_STORAGE_ERROR: i16 = 6;
const FIRST_VERSION_WITH_RACKS: i16 = 11;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;
const FIRST_VERSION_WITH_HINTS: i16 = 16;

/// A response, and the regions that are its records.
#[derive(Default)]
pub(super) struct Fetched {
    response: FetchResponse,
    regions: Vec<Region>,
}

impl Reply for Fetched {
    fn write(self, to: RequestHeader, output: &mut Output) {
        output.push_with_regions(to, &self.response, self.regions);
    }
}

pub(super) async fn handle(cx: &Context, request: FetchRequest) -> Fetched {
    let settings = &cx.node().settings;
    let (client, uses_ids) = (client(cx, &request), cx.version >= FIRST_VERSION_WITH_TOPIC_IDS);
    let is_follower = matches!(client, Client::Follower { .. } | Client::Borrower);
    let max_sessions =
        if is_follower { usize::MAX } else { settings.max_incremental_fetch_session_cache_slots };
    let begun = cx.fetch_sessions.borrow_mut().begin(&request, uses_ids, max_sessions);
    let mut session = match begun {
        Ok(session) => session,
        Err(error_code) => {
            return Fetched {
                response: FetchResponse { error_code, ..Default::default() },
                regions: Vec::new(),
            };
        }
    };
    let quota = cx.throttle.fetch_limit();
    let bytes =
        (request.max_bytes.max(0) as usize).min(settings.fetch_max_bytes).min(quota.unwrap_or(0));
    // Readers that stall keep their files open, so the others make do with fewer.
    let taken = if is_follower { 0 } else { cx.shard.regions_in_flight.get() };
    let files = cx.shard.spare_files().saturating_sub(taken).clamp(1, MAX_FILES);
    let allowance = Allowance { bytes, files, is_untouched: quota.is_some() };
    let visible =
        if is_follower { Visible::Written } else { Visible::at_isolation(request.isolation_level) };
    let reader = Reader { client, visible, allowance, throttled_bytes: None, watch: None };

    let min_bytes = request.min_bytes.clamp(0, settings.fetch_max_bytes as i32);
    let may_wait =
        request.max_wait_ms > 0 && quota.is_some() && !(is_follower && cx.has_next_request);
    let watch = may_wait.then(|| Watch::new(min_bytes));
    let mut answers = read(cx, &session, Reader { watch: watch.clone(), ..reader.clone() }).await;
    let claims_to_follow = request.replica_id.max(request.replica_state.replica_id) >= 0;
    if claims_to_follow && !is_follower {
        let is_denied = cx.check(AclOperation::CLUSTER_ACTION, Resource::Cluster).is_err();
        for answer in &mut answers {
            match answer {
                _ if is_denied => *answer = Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED),
                Ok(_) => *answer = Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
                Err(_) => {}
            }
        }
    }
    // The watch cannot tell: an append may have ended it since these answers were made.
    let available = answers.iter().flatten().map(|found| found.available);
    let is_short = available.reduce(u64::saturating_add).is_some_and(|sum| sum < min_bytes as u64);
    if let Some(watch) = watch.filter(|_| is_short) {
        drop(answers);
        tokio::select! {
            biased;
            () = watch.ended() => {}
            () = cx.peer.leaving() => {}
            () = engine::sleep(Duration::from_millis(request.max_wait_ms as u64)) => {}
        }
        watch.end();
        answers = read(cx, &session, reader).await;
    }

    let mut fetched = respond(cx, visible, &mut session, allowance, answers);
    if cx.version >= FIRST_VERSION_WITH_HINTS {
        add_hints(cx, claims_to_follow, &mut fetched.response);
    }
    let sent = fetched.regions.iter().map(|region| region.len).sum();
    fetched.response.throttle_time_ms = cx.throttle.spend(Flow::Consume, sent);
    cx.fetch_sessions.borrow_mut().keep(session);
    fetched
}

/// Only a connection to the cluster's port can be a follower's.
fn client(cx: &Context, request: &FetchRequest) -> Client {
    let settings = &cx.node().settings;
    let Some(follower) = &cx.peer.follower else {
        let is_far =
            |rack: &&str| !rack.is_empty() && settings.broker_rack.as_deref() != Some(rack);
        let rack =
            Some(&*request.rack_id).filter(is_far).filter(|_| settings.serves_from_followers());
        let rack = rack.filter(|rack| brokers::reaches_rack(cx, rack));
        let may_use_followers = cx.version >= FIRST_VERSION_WITH_RACKS;
        return Client::Consumer { may_use_followers, rack: rack.map(Arc::from) };
    };
    if request.replica_state.replica_id == BORROWER {
        return Client::Borrower;
    }
    follower.contact.note(cx.node().cluster.now());
    let broker =
        Incarnation { id: follower.id, epoch: BrokerEpoch(request.replica_state.replica_epoch) };
    let is_active = cx.shard.catalog().image.incarnation(broker).is_some_and(|it| it.is_active());
    Client::Follower { broker, is_active }
}

fn add_hints(cx: &Context, is_follower: bool, response: &mut FetchResponse) {
    for topic in &mut response.topics {
        for partition in topic.partitions.iter_mut().filter(|it| it.error_code.is_error()) {
            let (image, endpoints) = (cx.image(), &mut response.node_endpoints);
            let known = image.topic_by_id(topic.topic_id).map(Arc::as_ref);
            let hint = brokers::hint(cx, partition.error_code, known, partition.index, endpoints);
            partition.current_leader = hint.unwrap_or_default();
        }
    }
    // It knows every broker's address.
    if is_follower {
        response.node_endpoints.clear();
    }
}

async fn read(cx: &Context, session: &Session, reader: Reader) -> Vec<Result<Found, ErrorCode>> {
    let is_beyond = |answer: &Result<Found, _>| {
        matches!(answer, Ok(Found { detour: Some(Detour::Beyond), .. }))
    };
    let mut answers = ask_owners(cx, session, reader.clone()).await;
    if answers.iter().any(is_beyond) {
        let mut code = ErrorCode::NOT_LEADER_OR_FOLLOWER;
        if Box::pin(cx.catch_up()).await {
            (answers, code) =
                (ask_owners(cx, session, reader).await, ErrorCode::OFFSET_OUT_OF_RANGE);
        }
        answers.iter_mut().filter(|it| is_beyond(it)).for_each(|it| *it = Err(code));
    }
    answers
}

async fn ask_owners(
    cx: &Context,
    session: &Session,
    mut reader: Reader,
) -> Vec<Result<Found, ErrorCode>> {
    let catalog = cx.shard.catalog().clone();
    let questions = session.partitions.iter().map(|((topic, index), entry)| {
        // A session keeps no rights, and a long poll comes here again when it ends.
        let may_read = |name| cx.check(AclOperation::READ, Resource::Topic(name));
        let topic = match topic {
            TopicRef::Name(name) => may_read(name).and_then(|()| catalog.by_name(name)),
            TopicRef::Id(id) => {
                catalog.by_id(*id).and_then(|it| may_read(&it.topic.name).map(|()| it))
            }
        };
        Ok((topic?.route(*index)?, entry.wanted))
    });
    // Together the owners open no more files than the response may hold.
    reader.allowance.files = (reader.allowance.files / cx.node().mailboxes.len()).max(16);
    let read = async move |partition: Rc<Partition>, wanted| reader.read(&partition, wanted).await;
    cx.shard.ask_owners(questions, read).await
}

fn respond(
    cx: &Context,
    visible: Visible,
    session: &mut Session,
    mut allowance: Allowance,
    answers: Vec<Result<Found, ErrorCode>>,
) -> Fetched {
    let mut fetched = Fetched::default();
    fetched.response.session_id = session.id();
    let mut served = Vec::new();
    let mut last_topic = None;
    for (at, (((topic, index), entry), mut answer)) in
        session.partitions.iter_mut().zip(answers).enumerate()
    {
        let region = answer
            .as_mut()
            .ok()
            .and_then(|found| allowance.take(found.region.take()?, entry.wanted.max_bytes));
        let state = answer.as_ref().ok().filter(|found| found.detour.is_none());
        let state = state.map(|found| (found.high_watermark, found.last_stable, found.log_start));
        let is_news = std::mem::replace(&mut entry.reported, state) != state
            || state.is_none()
            || region.is_some();
        if session.is_incremental && !is_news {
            continue;
        }
        if last_topic.replace(topic) != Some(topic) {
            fetched.response.topics.push(fetched_topic(topic));
        }
        let mut partition = fetched_partition(cx.version, visible, *index, &answer);
        if let Some(region) = region {
            if answer.is_ok_and(|found| found.is_throttled) {
                let cluster = &cx.node().cluster;
                cluster.leader_throttle.spend(cluster.now(), region.len);
            }
            count_fetched(cx, topic, region.len);
            if let Some(listed) = &mut partition.aborted_transactions {
                listed.extend(region.aborted.iter().map(aborted_transaction));
            }
            partition.records = Some(Records::External(region.len));
            fetched.regions.push(region);
            served.push(at);
        }
        fetched.response.topics.last_mut().expect("the topic was added").partitions.push(partition);
    }
    session.send_to_back(&served);
    fetched
}

fn count_fetched(cx: &Context, topic: &TopicRef, bytes: usize) {
    let catalog = cx.shard.catalog();
    let id = match topic {
        TopicRef::Name(name) => catalog.by_name(name).map(|local| local.topic.id),
        TopicRef::Id(id) => Ok(*id),
    };
    if let Ok(id) = id {
        cx.shard.meters.traffic(id, &catalog).note_fetched(bytes, cx.peer.source());
    }
}

fn aborted_transaction(aborted: &Aborted) -> AbortedTransaction {
    AbortedTransaction { producer_id: aborted.producer.0, first_offset: aborted.first.0 }
}

fn fetched_topic(topic: &TopicRef) -> FetchedTopic {
    match topic {
        TopicRef::Name(name) => FetchedTopic { name: name.to_string(), ..Default::default() },
        TopicRef::Id(id) => FetchedTopic { topic_id: *id, ..Default::default() },
    }
}

fn fetched_partition(
    version: i16,
    visible: Visible,
    index: i32,
    answer: &Result<Found, ErrorCode>,
) -> FetchedPartition {
    let empty = FetchedPartition { index, ..Default::default() };
    match *answer {
        // Older clients do not know that they may retry it.
        Err(ErrorCode::KAFKA_STORAGE_ERROR) if version < FIRST_VERSION_WITH_STORAGE_ERROR => {
            FetchedPartition { error_code: ErrorCode::NOT_LEADER_OR_FOLLOWER, ..empty }
        }
        Err(error_code) => FetchedPartition { error_code, ..empty },
        Ok(Found { high_watermark, last_stable, log_start, detour, .. }) => {
            let mut partition = FetchedPartition {
                high_watermark: high_watermark.0,
                last_stable_offset: last_stable.0,
                log_start_offset: log_start.0,
                ..empty
            };
            match detour {
                None if visible == Visible::Stable => {
                    partition.aborted_transactions = Some(Vec::new());
                }
                None => {}
                Some(Detour::Nearer(broker)) => partition.preferred_read_replica = broker.0,
                Some(Detour::Mismatch(Mismatch::Diverges { epoch, end })) => {
                    partition.diverging_epoch =
                        DivergingEpoch { epoch: epoch.0, end_offset: end.0 };
                }
                Some(Detour::Beyond | Detour::Mismatch(Mismatch::OutOfRange { .. })) => {
                    partition.error_code = ErrorCode::OFFSET_OUT_OF_RANGE;
                }
            }
            partition
        }
    }
}
