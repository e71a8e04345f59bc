//! OffsetCommit: answered when the offsets are committed to `__consumer_offsets`.

use std::rc::Rc;

use bytes::Bytes;
use spliceway_protocol::frame::RequestHeader;
use spliceway_protocol::messages::{
    AclOperation, CommittedPartition, CommittedTopic, OffsetCommitRequest, OffsetCommitResponse,
    OffsetCommitTopic,
};
use spliceway_protocol::{ApiKey, ErrorCode};
use spliceway_replication::Image;

use super::{Context, Promised, groups};
use crate::access::Resource;
use crate::connection::Peer;
use crate::group::{Commit, Committer, NewOffset};
use crate::shard::Shard;

const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 10;

/// A commit that starts outside its connection's task.
pub struct ExpressCommit(RequestHeader, OffsetCommitRequest);

impl ExpressCommit {
    /// `None` for any other request, and for one that must close its connection.
    pub fn decode(frame: &[u8]) -> Option<Self> {
        let api = ApiKey::from_wire(i16::from_be_bytes(*frame.first_chunk()?));
        let frame = (api == Some(ApiKey::OffsetCommit)).then(|| Bytes::copy_from_slice(frame))?;
        let header = RequestHeader::peek(&frame).ok()?;
        Some(Self(header, super::request(header, &frame).ok()?))
    }

    pub fn start(self, shard: Rc<Shard>, peer: Rc<Peer>) {
        let (Self(header, request), mut cx) = (self, Context::new(shard, peer));
        (cx.version, cx.correlation_id) = (header.version, header.correlation_id);
        start(&cx, request);
    }
}

pub(super) async fn handle(cx: &Context, request: OffsetCommitRequest) -> Promised {
    start(cx, request);
    Promised
}

fn start(cx: &Context, request: OffsetCommitRequest) {
    let (image, mut offsets) = (cx.image(), Vec::new());
    let permitted = cx.check(AclOperation::READ, Resource::Group(&request.group_id));
    let topics = request.topics.into_iter();
    let topics = topics.map(|topic| sort_out(cx, &image, permitted, topic, &mut offsets)).collect();
    let to = RequestHeader::new::<OffsetCommitRequest>(cx.version, cx.correlation_id);
    let promise =
        cx.shard.promise(&cx.peer, to, &OffsetCommitResponse { topics, ..<_>::default() });
    if offsets.is_empty() {
        return cx.shard.keep_promise(promise);
    }
    let committer = Committer {
        version: cx.version,
        member_id: request.member_id,
        instance_id: request.group_instance_id,
        generation: request.generation_id_or_member_epoch,
    };
    let retention_ms = Some(request.retention_time_ms).filter(|ms| *ms != -1);
    let commit = Commit { committer, retention_ms, offsets };
    cx.shard.tell_coordinator(
        request.group_id,
        |groups, now, id| {
            let codes = groups.commit(now, id, commit)?;
            Ok(codes.iter().any(|code| code.is_error()).then_some(codes))
        },
        |shard, refusals| match refusals.transpose() {
            None => shard.keep_promise(promise),
            Some(codes) => shard.amend_promise::<OffsetCommitRequest>(promise, |response| {
                groups::fill_in(&mut response.topics, codes)
            }),
        },
    );
}

/// Answers for the partitions that are refused or do not exist, and adds the others to `offsets`.
fn sort_out(
    cx: &Context,
    image: &Image,
    permitted: Result<(), ErrorCode>,
    asked: OffsetCommitTopic,
    offsets: &mut Vec<NewOffset>,
) -> CommittedTopic {
    let OffsetCommitTopic { name, topic_id, partitions } = asked;
    let topic = match cx.version {
        ..FIRST_VERSION_WITH_TOPIC_IDS => {
            image.topic(&name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
        }
        _ => image.topic_by_id(topic_id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID),
    };
    let topic = permitted
        .and_then(|()| cx.check_topic(AclOperation::READ, &name, topic.map(|it| &*it.name)))
        .and(topic);
    let partitions = partitions.into_iter().map(|it| {
        let place = (it.committed_offset, it.committed_leader_epoch);
        let offset = topic
            .and_then(|topic| groups::new_offset(topic, it.index, place, it.committed_metadata));
        CommittedPartition {
            index: it.index,
            error_code: offset.map(|it| offsets.push(it)).err().unwrap_or_default(),
        }
    });
    CommittedTopic { partitions: partitions.collect(), name, topic_id }
}
