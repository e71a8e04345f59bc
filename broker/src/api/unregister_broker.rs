//! UnregisterBroker: forgets a broker that has left for good.

use spliceway_protocol::BrokerId;
use spliceway_protocol::messages::{MemberChangeResponse, UnregisterBrokerRequest};
use spliceway_replication::{MemberChange, Record};

use super::{Context, members};

pub(super) async fn handle(cx: &Context, request: UnregisterBrokerRequest) -> MemberChangeResponse {
    let id = BrokerId(request.broker_id);
    let unregister = cx
        .node()
        .controller
        .change(&[()], false, |_, ()| Ok((Record::UnregisterBroker { id }, ())));
    members::response(match unregister.await.remove(0) {
        Ok(()) => members::change(cx, None, MemberChange::Forget(id)).await,
        refused => refused,
    })
}
