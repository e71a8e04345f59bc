//! DescribeCluster: the cluster's id and its brokers.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    DescribeClusterRequest, DescribeClusterResponse, DescribedBroker, NodeEndpoint,
};

use super::{Context, brokers};
use crate::access::Resource;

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
    let image = cx.image();
    let listed = image.brokers().filter(|it| it.is_active() || request.include_fenced_brokers);
    let described = listed.filter_map(|broker| {
        let NodeEndpoint { node_id, host, port, rack } = brokers::endpoint(cx, broker)?;
        Some(DescribedBroker {
            broker_id: node_id,
            host,
            port,
            rack,
            is_fenced: !broker.is_active(),
        })
    });
    let active = image.brokers().filter(|broker| broker.is_active()).map(|broker| broker.id().0);
    DescribeClusterResponse {
        cluster_id: image.cluster_id().to_string(),
        controller_id: brokers::controller_id(cx, active),
        brokers: described.collect(),
        cluster_authorized_operations: cx.authorized_operations(
            request.include_cluster_authorized_operations,
            Resource::Cluster,
        ),
        ..Default::default()
    }
}
