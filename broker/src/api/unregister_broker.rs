//! UnregisterBroker: forgets a broker that has left for good.

use spliceway_protocol::BrokerId;
use spliceway_protocol::messages::{AclOperation, MemberChangeResponse, UnregisterBrokerRequest};
use spliceway_replication::{MemberChange, Record};

use super::{Context, members};
use crate::access::Resource;

pub(super) async fn handle(cx: &Context, request: UnregisterBrokerRequest) -> MemberChangeResponse {
    let id = BrokerId(request.broker_id);
    let permitted = cx.permit(AclOperation::ALTER, Resource::Cluster);
    let unregister = cx
        .node()
        .controller
        .change_if(permitted, &[()], false, |_, ()| Ok((Record::UnregisterBroker { id }, ())));
    members::response(match unregister.await.remove(0) {
        Ok(()) => members::change(cx, None, MemberChange::Forget(id)).await,
        refused => refused,
    })
}
