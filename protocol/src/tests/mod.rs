//! Checks of every message at every version.

mod group;
mod hostile;
mod oracle;
mod transaction;

use bytes::Bytes;
use kafka_protocol::messages as theirs;
use kafka_protocol::protocol::Request as TheirRequest;

use crate::frame::{self, LENGTH_BYTES, RequestHeader};
use crate::sample::Sample;
use crate::{ApiKey, Request, messages};

const CORRELATION_ID: i32 = 77;
const CLIENT_ID: &str = "client";

/// A test of one API, given its request as this crate and `kafka-protocol` declare it.
trait Check {
    fn api<Ours, Theirs>(&mut self)
    where
        Ours: Request<Response: Sample> + Sample,
        Theirs: TheirRequest<Response: std::fmt::Debug + Default> + std::fmt::Debug + Default;
}

fn check_every_api(mut check: impl Check) {
    macro_rules! check {
        ($($request:ident)*) => {
            [$({
                check.api::<messages::$request, theirs::$request>();
                messages::$request::KEY
            }),*]
        };
    }
    let checked = check!(
        ProduceRequest FetchRequest ListOffsetsRequest MetadataRequest FindCoordinatorRequest
        OffsetCommitRequest OffsetFetchRequest JoinGroupRequest HeartbeatRequest LeaveGroupRequest
        SyncGroupRequest DescribeGroupsRequest ListGroupsRequest DeleteGroupsRequest
        OffsetDeleteRequest ConsumerGroupHeartbeatRequest ConsumerGroupDescribeRequest
        AddPartitionsToTxnRequest AddOffsetsToTxnRequest EndTxnRequest WriteTxnMarkersRequest
        TxnOffsetCommitRequest DescribeProducersRequest DescribeTransactionsRequest
        ListTransactionsRequest
        ApiVersionsRequest CreateTopicsRequest DeleteTopicsRequest DeleteRecordsRequest
        InitProducerIdRequest OffsetForLeaderEpochRequest DescribeConfigsRequest
        DescribeAclsRequest CreateAclsRequest DeleteAclsRequest DescribeClientQuotasRequest
        AlterClientQuotasRequest DescribeUserScramCredentialsRequest AlterUserScramCredentialsRequest
        AlterConfigsRequest DescribeLogDirsRequest CreatePartitionsRequest
        IncrementalAlterConfigsRequest DescribeClusterRequest ListConfigResourcesRequest
        DescribeTopicPartitionsRequest ElectLeadersRequest AlterPartitionReassignmentsRequest
        ListPartitionReassignmentsRequest DescribeQuorumRequest UnregisterBrokerRequest
        AddRaftVoterRequest RemoveRaftVoterRequest SaslHandshakeRequest SaslAuthenticateRequest
    );
    for api in ApiKey::ALL {
        assert!(checked.contains(api), "add {api:?} to the list above");
    }
}

fn request_frame<R: Request>(request: &R, version: i16) -> Bytes {
    let header = RequestHeader::new::<R>(version, CORRELATION_ID);
    without_length(|buffer| _ = frame::encode_request(buffer, header, CLIENT_ID, request))
}

fn response_frame<R: Request>(response: &R::Response, version: i16) -> Bytes {
    let header = RequestHeader::new::<R>(version, CORRELATION_ID);
    without_length(|buffer| _ = frame::encode_response(buffer, header, response))
}

fn without_length(encode: impl FnOnce(&mut Vec<u8>)) -> Bytes {
    let mut buffer = Vec::new();
    encode(&mut buffer);
    let frame = buffer.split_off(LENGTH_BYTES);
    assert_eq!(buffer, (frame.len() as u32).to_be_bytes());
    frame.into()
}
