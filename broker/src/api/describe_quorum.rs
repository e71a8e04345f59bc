//! DescribeQuorum: the members of the metadata quorum, as its leader sees them.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    AclOperation, DescribeQuorumRequest, DescribeQuorumResponse, DescribedQuorum,
    DescribedQuorumTopic, QuorumListener, QuorumNode, QuorumPartition, QuorumReplica, QuorumTopic,
};
use spliceway_replication::{Description, MemberStatus};

use super::Context;
use crate::access::Resource;
use crate::controller::Refusal;
use crate::settings::Address;

pub(super) async fn handle(cx: &Context, request: DescribeQuorumRequest) -> DescribeQuorumResponse {
    if let Err(refusal) = cx.permit(AclOperation::DESCRIBE, Resource::Cluster) {
        return refused(refusal);
    }
    if request != DescribeQuorumRequest::of_metadata() {
        let topics = request.topics.into_iter().map(unknown).collect();
        return DescribeQuorumResponse { topics, ..Default::default() };
    }
    match cx.node().cluster.quorum.describe().await.map_err(Refusal::from) {
        Ok(quorum) => DescribeQuorumResponse {
            topics: vec![DescribedQuorumTopic {
                topic_name: DescribeQuorumRequest::METADATA_TOPIC.into(),
                partitions: vec![describe(&quorum)],
            }],
            nodes: quorum
                .members
                .iter()
                .filter(|member| member.is_voter)
                .map(|it| node(cx, it))
                .collect(),
            ..Default::default()
        },
        Err(refusal) => refused(refusal),
    }
}

fn refused(Refusal { code, message }: Refusal) -> DescribeQuorumResponse {
    DescribeQuorumResponse { error_code: code, error_message: Some(message), ..Default::default() }
}

fn unknown(QuorumTopic { topic_name, partitions }: QuorumTopic) -> DescribedQuorumTopic {
    let refused = |QuorumPartition { index }| DescribedQuorum {
        index,
        error_code: ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        error_message: Some("Ask for the metadata's partition 0, and nothing else.".into()),
        ..Default::default()
    };
    DescribedQuorumTopic { topic_name, partitions: partitions.into_iter().map(refused).collect() }
}

fn describe(quorum: &Description) -> DescribedQuorum {
    let replica = |member: &MemberStatus| QuorumReplica {
        replica_id: member.id.node.0,
        replica_directory_id: member.id.directory,
        log_end_offset: member.entries.map_or(-1, |entries| entries as i64),
        last_fetch_timestamp: member.answered_ms.unwrap_or(-1),
        last_caught_up_timestamp: member
            .answered_ms
            .filter(|_| member.entries >= Some(quorum.applied))
            .unwrap_or(-1),
    };
    let members =
        |votes| quorum.members.iter().filter(|it| it.is_voter == votes).map(replica).collect();
    DescribedQuorum {
        leader_id: quorum.leader.0,
        leader_epoch: quorum.term as i32,
        high_watermark: quorum.applied as i64,
        current_voters: members(true),
        observers: members(false),
        ..Default::default()
    }
}

fn node(cx: &Context, member: &MemberStatus) -> QuorumNode {
    let name = cx.node().settings.controller_listener_names.first().cloned().unwrap_or_default();
    let listener = |Address { host, port }| QuorumListener { name, host, port };
    QuorumNode {
        node_id: member.id.node.0,
        listeners: Address::parse(&member.address).map(listener).into_iter().collect(),
    }
}
