//! One handler for each API, and the one list from which both dispatch and ApiVersions come.

mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod add_raft_voter;
mod alter_client_quotas;
mod alter_configs;
mod alter_partition_reassignments;
mod alter_user_scram_credentials;
mod api_versions;
mod authorization;
mod brokers;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod context;
mod create_acls;
mod create_partitions;
mod create_topics;
mod delete_acls;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_acls;
mod describe_client_quotas;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_quorum;
mod describe_topic_partitions;
mod describe_transactions;
mod describe_user_scram_credentials;
mod elect_leaders;
mod end_txn;
mod fetch;
mod find_coordinator;
mod groups;
mod heartbeat;
mod incremental_alter_configs;
mod init_producer_id;
mod join_group;
mod leave_group;
mod list_config_resources;
mod list_groups;
mod list_offsets;
mod list_partition_reassignments;
mod list_transactions;
mod members;
mod metadata;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod produce;
mod quotas;
mod remove_raft_voter;
mod sasl_authenticate;
mod sasl_handshake;
mod sync_group;
mod transactions;
mod txn_offset_commit;
mod unregister_broker;
mod write_txn_markers;

use std::pin::Pin;

use bytes::Bytes;
use spliceway_protocol::frame::{RequestHeader, client_id, decode_request};
use spliceway_protocol::wire::Wire;
use spliceway_protocol::{ApiKey, Request};

pub use authorization::Guard;
pub use context::Context;
pub use offset_commit::ExpressCommit;
pub use produce::PendingProduce;
pub use sasl_authenticate::answer_token;

use crate::connection::{Closed, Output};

type Handling<'a> = Pin<Box<dyn Future<Output = ()> + 'a>>;

/// A decoded request, which no longer needs its frame.
pub type Handler = Box<dyn for<'a> FnOnce(&'a mut Context, &'a mut Output) -> Handling<'a>>;

macro_rules! serve {
    ($($api:ident => $module:ident,)*) => {
        const SERVED: &[ApiKey] = &[ApiKey::Produce, $(ApiKey::$api,)*];

        /// Decodes any request but Produce, which [`start_produce`] starts instead.
        pub fn decode(header: RequestHeader, frame: &Bytes) -> Result<Handler, Closed> {
            match header.api {
                ApiKey::ApiVersions if check_version(header).is_err() => {
                    // KIP-511: the client can read version 0, and learns from it what to ask for.
                    let header = RequestHeader { version: 0, ..header };
                    Ok(handler(header, frame, async |_| api_versions::unsupported_version()))
                }
                $(ApiKey::$api => {
                    let request = request(header, frame)?;
                    Ok(handler(header, frame, async |cx| $module::handle(cx, request).await))
                })*
                ApiKey::Produce => unreachable!("Produce requests are pipelined"),
                #[allow(unreachable_patterns, reason = "a message may be declared before it is served")]
                api => Err(Closed::Unsupported { api, version: header.version }),
            }
        }
    };
}

serve! {
    Fetch => fetch,
    ListOffsets => list_offsets,
    Metadata => metadata,
    OffsetCommit => offset_commit,
    OffsetFetch => offset_fetch,
    FindCoordinator => find_coordinator,
    JoinGroup => join_group,
    Heartbeat => heartbeat,
    LeaveGroup => leave_group,
    SyncGroup => sync_group,
    DescribeGroups => describe_groups,
    ListGroups => list_groups,
    SaslHandshake => sasl_handshake,
    ApiVersions => api_versions,
    CreateTopics => create_topics,
    DeleteTopics => delete_topics,
    DeleteRecords => delete_records,
    InitProducerId => init_producer_id,
    OffsetForLeaderEpoch => offset_for_leader_epoch,
    AddPartitionsToTxn => add_partitions_to_txn,
    AddOffsetsToTxn => add_offsets_to_txn,
    EndTxn => end_txn,
    WriteTxnMarkers => write_txn_markers,
    TxnOffsetCommit => txn_offset_commit,
    DescribeAcls => describe_acls,
    CreateAcls => create_acls,
    DeleteAcls => delete_acls,
    DescribeConfigs => describe_configs,
    AlterConfigs => alter_configs,
    DescribeLogDirs => describe_log_dirs,
    SaslAuthenticate => sasl_authenticate,
    CreatePartitions => create_partitions,
    DeleteGroups => delete_groups,
    ElectLeaders => elect_leaders,
    IncrementalAlterConfigs => incremental_alter_configs,
    AlterPartitionReassignments => alter_partition_reassignments,
    ListPartitionReassignments => list_partition_reassignments,
    OffsetDelete => offset_delete,
    DescribeClientQuotas => describe_client_quotas,
    AlterClientQuotas => alter_client_quotas,
    DescribeUserScramCredentials => describe_user_scram_credentials,
    AlterUserScramCredentials => alter_user_scram_credentials,
    DescribeQuorum => describe_quorum,
    DescribeCluster => describe_cluster,
    DescribeProducers => describe_producers,
    UnregisterBroker => unregister_broker,
    DescribeTransactions => describe_transactions,
    ListTransactions => list_transactions,
    ConsumerGroupHeartbeat => consumer_group_heartbeat,
    ConsumerGroupDescribe => consumer_group_describe,
    ListConfigResources => list_config_resources,
    DescribeTopicPartitions => describe_topic_partitions,
    AddRaftVoter => add_raft_voter,
    RemoveRaftVoter => remove_raft_voter,
}

pub fn start_produce(
    cx: &Context,
    header: RequestHeader,
    frame: &Bytes,
) -> Result<PendingProduce, Closed> {
    Ok(produce::start(cx, header, request(header, frame)?, frame.len()))
}

fn check_version(RequestHeader { api, version, .. }: RequestHeader) -> Result<(), Closed> {
    if api.versions().contains(&version) {
        Ok(())
    } else {
        Err(Closed::Unsupported { api, version })
    }
}

fn request<R: Request>(header: RequestHeader, frame: &Bytes) -> Result<R, Closed> {
    check_version(header)?;
    Ok(decode_request(frame)?)
}

fn handler<R: Reply>(
    header: RequestHeader,
    frame: &Bytes,
    handle: impl AsyncFnOnce(&Context) -> R + 'static,
) -> Handler {
    let client_id = match header.api {
        ApiKey::JoinGroup | ApiKey::ConsumerGroupHeartbeat => client_id(frame).unwrap_or_default(),
        _ => String::new(),
    };
    Box::new(move |cx, output| {
        (cx.version, cx.correlation_id) = (header.version, header.correlation_id);
        cx.client_id = client_id;
        Box::pin(async move { handle(cx).await.write(header, output) })
    })
}

/// What a handler returns: a response, or one with records to send from files.
trait Reply {
    fn write(self, to: RequestHeader, output: &mut Output);
}

impl<R: Wire> Reply for R {
    fn write(self, to: RequestHeader, output: &mut Output) {
        output.push(to, &self);
    }
}

/// The handler has made a promise instead.
struct Promised;

impl Reply for Promised {
    fn write(self, _: RequestHeader, _: &mut Output) {}
}
