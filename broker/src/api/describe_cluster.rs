//! DescribeCluster: the cluster's id and its brokers.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    DescribeClusterRequest, DescribeClusterResponse, DescribedBroker,
};

use super::{Context, operations};

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub(super) async fn handle(
    cx: &Context,
    request: DescribeClusterRequest,
) -> DescribeClusterResponse {
    if request.endpoint_type != BROKERS {
        let error_code = match request.endpoint_type {
            CONTROLLERS => ErrorCode::MISMATCHED_ENDPOINT_TYPE,
            _ => ErrorCode::UNSUPPORTED_ENDPOINT_TYPE,
        };
        let error_message = Some("This endpoint describes only brokers.".into());
        return DescribeClusterResponse { error_code, error_message, ..Default::default() };
    }
    let node = cx.node();
    let (host, port) = cx.advertised();
    let rack = node.settings.broker_rack.clone();
    DescribeClusterResponse {
        cluster_id: cx.image().cluster_id().to_string(),
        controller_id: node.id.0,
        brokers: vec![DescribedBroker { broker_id: node.id.0, host, port, rack, is_fenced: false }],
        cluster_authorized_operations: operations::if_wanted(
            request.include_cluster_authorized_operations,
            operations::ON_CLUSTER,
        ),
        ..Default::default()
    }
}
