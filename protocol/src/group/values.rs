//! The values of the records in `__consumer_offsets`. Times are milliseconds since 1970.

use bytes::Bytes;

use crate::Uuid;
use crate::messages::{JoinProtocol, TopicIdPartitions};
use crate::wire::{DecodeError, Reader, Wire, Writer};

message! {
    struct StoredOffset {
        offset: i64,
        leader_epoch: i32 [3..] = -1,
        metadata: String,
        commit_timestamp: i64,
        /// Set only by old clients that choose their own retention.
        expire_timestamp: i64 [1..=1] = -1,
        topic_id: Uuid [4.., tag 0],
    }

    /// A whole classic group, at the last generation that had an assignment or no members.
    struct StoredClassicGroup {
        protocol_type: String,
        generation: i32,
        protocol: Option<String>,
        leader: Option<String>,
        current_state_timestamp: i64 [2..] = -1,
        members: Vec<StoredClassicMember>,
    }

    struct StoredClassicMember {
        member_id: String,
        group_instance_id: Option<String> [3..],
        client_id: String,
        client_host: String,
        rebalance_timeout_ms: i32 [1..] = -1,
        session_timeout_ms: i32,
        subscription: Bytes,
        assignment: Bytes,
    }

    struct StoredEpoch {
        epoch: i32,
        /// A digest of the subscribed topics.
        metadata_hash: i64 [0.., tag 0],
    }

    /// What a member of a consumer group has said of itself.
    struct StoredMember {
        instance_id: Option<String>,
        rack_id: Option<String>,
        client_id: String,
        client_host: String,
        subscribed_topic_names: Vec<String>,
        subscribed_topic_regex: Option<String> = Some(String::new()),
        rebalance_timeout_ms: i32 = -1,
        server_assignor: Option<String>,
        /// Kafka takes a missing tag for empty terms, so a null must be written out.
        classic: Option<ClassicTerms> [0.., tag 0] = Some(ClassicTerms::default()),
    }

    /// Present for a member that still uses the classic protocol.
    struct ClassicTerms {
        session_timeout_ms: i32,
        protocols: Vec<JoinProtocol>,
    }

    struct StoredTargetEpoch {
        assignment_epoch: i32,
        assignment_timestamp: i64 [0.., tag 0],
    }

    struct StoredTarget {
        topic_partitions: Vec<TopicIdPartitions>,
    }

    /// How far a member has come towards its target.
    struct StoredProgress {
        member_epoch: i32,
        previous_member_epoch: i32,
        state: i8,
        assigned: Vec<HeldPartitions>,
        pending_revocation: Vec<HeldPartitions>,
    }

    struct HeldPartitions {
        topic_id: Uuid,
        partitions: Vec<i32>,
        /// The member epoch at which each was assigned (KIP-1251).
        assignment_epochs: Option<Vec<i32>> [0.., tag 0],
    }

    /// The topics that a regular expression matched.
    struct StoredMatches {
        topics: Vec<String>,
        version: i64,
        timestamp: i64,
    }
}

/// As a tagged field, a nullable struct starts with a byte that is zero for null.
impl Wire for Option<ClassicTerms> {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        bool::decode(reader)?.then(|| ClassicTerms::decode(reader)).transpose()
    }

    fn encode(&self, writer: &mut Writer<'_>) {
        self.is_some().encode(writer);
        self.iter().for_each(|terms| terms.encode(writer));
    }
}
