//! The APIs that this crate can encode, and at which versions.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use crate::messages::*;
use crate::wire::{Version, Wire};

/// A request body, tied to its API and its response.
pub trait Request: Wire + Debug {
    const KEY: ApiKey;
    type Response: Wire + Debug;
}

macro_rules! apis {
    ($($key:literal $name:ident $versions:expr, flexible $flexible:literal: $request:ty => $response:ty;)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum ApiKey {
            $($name = $key,)*
        }

        impl ApiKey {
            pub fn from_wire(key: i16) -> Option<Self> {
                match key {
                    $($key => Some(Self::$name),)*
                    _ => None,
                }
            }

            pub fn versions(self) -> RangeInclusive<i16> {
                match self {
                    $(Self::$name => $versions,)*
                }
            }

            /// The encoding of this API at `number`.
            pub fn version(self, number: i16) -> Version {
                let first_flexible = match self {
                    $(Self::$name => $flexible,)*
                };
                Version { number, flexible: number >= first_flexible }
            }
        }

        #[cfg(any(test, feature = "samples"))]
        impl ApiKey {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            pub fn visit<V: crate::sample::Visitor>(self, visitor: V) -> V::Output {
                match self {
                    $(Self::$name => visitor.visit::<$request>(),)*
                }
            }
        }

        $(impl Request for $request {
            const KEY: ApiKey = ApiKey::$name;
            type Response = $response;
        })*
    };
}

apis! {
    0 Produce 3..=13, flexible 9: ProduceRequest => ProduceResponse;
    1 Fetch 4..=18, flexible 12: FetchRequest => FetchResponse;
    2 ListOffsets 1..=11, flexible 6: ListOffsetsRequest => ListOffsetsResponse;
    3 Metadata 0..=13, flexible 9: MetadataRequest => MetadataResponse;
    8 OffsetCommit 2..=10, flexible 8: OffsetCommitRequest => OffsetCommitResponse;
    9 OffsetFetch 1..=10, flexible 6: OffsetFetchRequest => OffsetFetchResponse;
    10 FindCoordinator 0..=6, flexible 3: FindCoordinatorRequest => FindCoordinatorResponse;
    11 JoinGroup 0..=9, flexible 6: JoinGroupRequest => JoinGroupResponse;
    12 Heartbeat 0..=4, flexible 4: HeartbeatRequest => HeartbeatResponse;
    13 LeaveGroup 0..=5, flexible 4: LeaveGroupRequest => LeaveGroupResponse;
    14 SyncGroup 0..=5, flexible 4: SyncGroupRequest => SyncGroupResponse;
    15 DescribeGroups 0..=6, flexible 5: DescribeGroupsRequest => DescribeGroupsResponse;
    16 ListGroups 0..=5, flexible 3: ListGroupsRequest => ListGroupsResponse;
    17 SaslHandshake 0..=1, flexible 2: SaslHandshakeRequest => SaslHandshakeResponse;
    18 ApiVersions 0..=5, flexible 3: ApiVersionsRequest => ApiVersionsResponse;
    19 CreateTopics 2..=7, flexible 5: CreateTopicsRequest => CreateTopicsResponse;
    20 DeleteTopics 1..=6, flexible 4: DeleteTopicsRequest => DeleteTopicsResponse;
    21 DeleteRecords 0..=2, flexible 2: DeleteRecordsRequest => DeleteRecordsResponse;
    22 InitProducerId 0..=5, flexible 2: InitProducerIdRequest => InitProducerIdResponse;
    23 OffsetForLeaderEpoch 2..=4, flexible 4: OffsetForLeaderEpochRequest => OffsetForLeaderEpochResponse;
    24 AddPartitionsToTxn 0..=5, flexible 3: AddPartitionsToTxnRequest => AddPartitionsToTxnResponse;
    25 AddOffsetsToTxn 0..=4, flexible 3: AddOffsetsToTxnRequest => AddOffsetsToTxnResponse;
    26 EndTxn 0..=5, flexible 3: EndTxnRequest => EndTxnResponse;
    27 WriteTxnMarkers 1..=2, flexible 1: WriteTxnMarkersRequest => WriteTxnMarkersResponse;
    28 TxnOffsetCommit 0..=5, flexible 3: TxnOffsetCommitRequest => TxnOffsetCommitResponse;
    29 DescribeAcls 1..=3, flexible 2: DescribeAclsRequest => DescribeAclsResponse;
    30 CreateAcls 1..=3, flexible 2: CreateAclsRequest => CreateAclsResponse;
    31 DeleteAcls 1..=3, flexible 2: DeleteAclsRequest => DeleteAclsResponse;
    32 DescribeConfigs 1..=4, flexible 4: DescribeConfigsRequest => DescribeConfigsResponse;
    33 AlterConfigs 0..=2, flexible 2: AlterConfigsRequest => AlterConfigsResponse;
    35 DescribeLogDirs 1..=5, flexible 2: DescribeLogDirsRequest => DescribeLogDirsResponse;
    36 SaslAuthenticate 0..=2, flexible 2: SaslAuthenticateRequest => SaslAuthenticateResponse;
    37 CreatePartitions 0..=3, flexible 2: CreatePartitionsRequest => CreatePartitionsResponse;
    42 DeleteGroups 0..=3, flexible 2: DeleteGroupsRequest => DeleteGroupsResponse;
    43 ElectLeaders 0..=2, flexible 2: ElectLeadersRequest => ElectLeadersResponse;
    44 IncrementalAlterConfigs 0..=1, flexible 1: IncrementalAlterConfigsRequest => IncrementalAlterConfigsResponse;
    45 AlterPartitionReassignments 0..=1, flexible 0: AlterPartitionReassignmentsRequest => AlterPartitionReassignmentsResponse;
    46 ListPartitionReassignments 0..=0, flexible 0: ListPartitionReassignmentsRequest => ListPartitionReassignmentsResponse;
    47 OffsetDelete 0..=0, flexible 1: OffsetDeleteRequest => OffsetDeleteResponse;
    48 DescribeClientQuotas 0..=1, flexible 1: DescribeClientQuotasRequest => DescribeClientQuotasResponse;
    49 AlterClientQuotas 0..=1, flexible 1: AlterClientQuotasRequest => AlterClientQuotasResponse;
    50 DescribeUserScramCredentials 0..=0, flexible 0: DescribeUserScramCredentialsRequest => DescribeUserScramCredentialsResponse;
    51 AlterUserScramCredentials 0..=0, flexible 0: AlterUserScramCredentialsRequest => AlterUserScramCredentialsResponse;
    55 DescribeQuorum 0..=2, flexible 0: DescribeQuorumRequest => DescribeQuorumResponse;
    60 DescribeCluster 0..=2, flexible 0: DescribeClusterRequest => DescribeClusterResponse;
    61 DescribeProducers 0..=0, flexible 0: DescribeProducersRequest => DescribeProducersResponse;
    64 UnregisterBroker 0..=0, flexible 0: UnregisterBrokerRequest => MemberChangeResponse;
    65 DescribeTransactions 0..=0, flexible 0: DescribeTransactionsRequest => DescribeTransactionsResponse;
    66 ListTransactions 0..=2, flexible 0: ListTransactionsRequest => ListTransactionsResponse;
    68 ConsumerGroupHeartbeat 0..=1, flexible 0: ConsumerGroupHeartbeatRequest => ConsumerGroupHeartbeatResponse;
    69 ConsumerGroupDescribe 0..=1, flexible 0: ConsumerGroupDescribeRequest => ConsumerGroupDescribeResponse;
    74 ListConfigResources 0..=1, flexible 0: ListConfigResourcesRequest => ListConfigResourcesResponse;
    75 DescribeTopicPartitions 0..=0, flexible 0: DescribeTopicPartitionsRequest => DescribeTopicPartitionsResponse;
    80 AddRaftVoter 0..=1, flexible 0: AddRaftVoterRequest => MemberChangeResponse;
    81 RemoveRaftVoter 0..=0, flexible 0: RemoveRaftVoterRequest => MemberChangeResponse;
}
