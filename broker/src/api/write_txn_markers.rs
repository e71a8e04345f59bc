//! WriteTxnMarkers: from a coordinator on another broker, or from an operator who aborts by hand.

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    AclOperation, TxnMarker, TxnMarkerResult, WriteTxnMarkersRequest, WriteTxnMarkersResponse,
};

use super::Context;
use super::transactions::results;
use crate::access::Resource;
use crate::transaction::Ending;

pub(super) async fn handle(
    cx: &Context,
    request: WriteTxnMarkersRequest,
) -> WriteTxnMarkersResponse {
    let start = |marker| {
        check(cx, marker).map(|()| cx.shard.write_markers(Ending::of(marker), &marker.topics))
    };
    let started = Vec::from_iter(request.markers.iter().map(start));
    let mut markers = Vec::with_capacity(started.len());
    for (marker, started) in request.markers.iter().zip(started) {
        let topics = match started {
            Ok(writing) => {
                let mut codes = writing.await;
                results(&marker.topics, |_, _| codes.next().expect("each partition has answered"))
            }
            Err(error) => results(&marker.topics, |_, _| error),
        };
        markers.push(TxnMarkerResult { producer_id: marker.producer_id, topics });
    }
    WriteTxnMarkersResponse { markers }
}

fn check(cx: &Context, marker: &TxnMarker) -> Result<(), ErrorCode> {
    if !cx.may(AclOperation::ALTER, Resource::Cluster) {
        cx.check(AclOperation::CLUSTER_ACTION, Resource::Cluster)?;
    }
    let has_producer = marker.producer_id >= 0 && marker.producer_epoch >= 0;
    has_producer.then_some(()).ok_or(ErrorCode::INVALID_REQUEST)
}
