//! Fetch: ask the owners for regions of files, wait if there is too little, and answer.

mod leader;
mod read;
mod session;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::frame::RequestHeader;
use spliceway_protocol::messages::{
    DivergingEpoch, FetchRequest, FetchResponse, FetchedPartition, FetchedTopic,
};
use spliceway_protocol::wire::Records;
use spliceway_storage::Region;

use read::{Allowance, Found, Reader};
pub(super) use session::Sessions;
use session::{Session, TopicRef};

use super::{Context, Reply};
use crate::connection::Output;
use crate::engine;
use crate::partition::{Partition, Watch};

/// The most partitions with records in one response, since each holds a file open until it is sent.
/// The others are served first by the session's next fetch.
const MAX_FILES: usize = 256;

const FIRST_VERSION_WITH_STORAGE_ERROR: i16 = 6;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;
const READ_COMMITTED: i8 = 1;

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
    let (uses_ids, max_sessions) = (
        cx.version >= FIRST_VERSION_WITH_TOPIC_IDS,
        settings.max_incremental_fetch_session_cache_slots,
    );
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
    let bytes = (request.max_bytes.max(0) as usize).min(settings.fetch_max_bytes);
    // Readers that stall keep their files open, so the others make do with fewer.
    let spare_files = cx.node().max_open_files / cx.node().mailboxes.len();
    let files = spare_files.saturating_sub(cx.shard.regions_in_flight.get()).clamp(1, MAX_FILES);
    let allowance = Allowance { bytes, files, is_untouched: true };

    let min_bytes = request.min_bytes.clamp(0, settings.fetch_max_bytes as i32);
    let watch = (request.max_wait_ms > 0).then(|| Watch::new(min_bytes));
    let mut answers = read(cx, &session, allowance, watch.clone()).await;
    let is_follower = request.replica_id.max(request.replica_state.replica_id) >= 0;
    if is_follower {
        // No partition has a follower, so this one has the wrong leader.
        answers.iter_mut().filter(|answer| answer.is_ok()).for_each(|answer| {
            *answer = Err(ErrorCode::NOT_LEADER_OR_FOLLOWER);
        });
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
        answers = read(cx, &session, allowance, None).await;
    }

    let mut fetched = respond(cx.version, &request, &mut session, allowance, answers);
    leader::add_hints(cx, is_follower, &mut fetched.response);
    cx.fetch_sessions.borrow_mut().keep(session);
    fetched
}

async fn read(
    cx: &Context,
    session: &Session,
    allowance: Allowance,
    watch: Option<Arc<Watch>>,
) -> Vec<Result<Found, ErrorCode>> {
    let catalog = cx.shard.catalog().clone();
    let questions = session.partitions.iter().map(|((topic, index), entry)| {
        let topic = match topic {
            TopicRef::Name(name) => catalog.by_name(name),
            TopicRef::Id(id) => catalog.by_id(*id),
        };
        Ok((topic?.route(*index)?, entry.wanted))
    });
    // Together the owners open no more files than the response may hold.
    let files = (allowance.files / cx.node().mailboxes.len()).max(16);
    let mut reader = Reader { allowance: Allowance { files, ..allowance }, watch };
    let read = async move |partition: Rc<Partition>, wanted| reader.read(&partition, wanted).await;
    cx.shard.ask_owners(questions, read).await
}

fn respond(
    version: i16,
    request: &FetchRequest,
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
        let state = answer.as_ref().ok().filter(|found| found.diverges_at.is_none());
        let state = state.map(|found| (found.high_watermark, found.log_start));
        let is_news = std::mem::replace(&mut entry.reported, state) != state
            || state.is_none()
            || region.is_some();
        if session.is_incremental && !is_news {
            continue;
        }
        if last_topic.replace(topic) != Some(topic) {
            fetched.response.topics.push(fetched_topic(topic));
        }
        let mut partition = fetched_partition(version, request, *index, &answer);
        if let Some(region) = region {
            partition.records = Some(Records::External(region.len));
            fetched.regions.push(region);
            served.push(at);
        }
        fetched.response.topics.last_mut().expect("the topic was added").partitions.push(partition);
    }
    session.send_to_back(&served);
    fetched
}

fn fetched_topic(topic: &TopicRef) -> FetchedTopic {
    match topic {
        TopicRef::Name(name) => FetchedTopic { name: name.to_string(), ..Default::default() },
        TopicRef::Id(id) => FetchedTopic { topic_id: *id, ..Default::default() },
    }
}

fn fetched_partition(
    version: i16,
    request: &FetchRequest,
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
        Ok(Found { high_watermark, log_start, diverges_at, .. }) => FetchedPartition {
            high_watermark: high_watermark.0,
            last_stable_offset: high_watermark.0,
            log_start_offset: log_start.0,
            aborted_transactions: (request.isolation_level == READ_COMMITTED
                && diverges_at.is_none())
            .then(Vec::new),
            diverging_epoch: diverges_at
                .map(|(epoch, end)| DivergingEpoch { epoch: epoch.0, end_offset: end.0 })
                .unwrap_or_default(),
            ..empty
        },
    }
}
