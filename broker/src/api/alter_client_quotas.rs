//! AlterClientQuotas (KIP-546).

use std::collections::BTreeSet;

use spliceway_protocol::messages::{
    AclOperation, AlterClientQuotasRequest, AlterClientQuotasResponse, AlteredQuotas,
};

use super::Context;
use crate::access::Resource;
use crate::controller::{Refusal, mark_repeated, quotas};

pub(super) async fn handle(
    cx: &Context,
    request: AlterClientQuotasRequest,
) -> AlterClientQuotasResponse {
    let entries = mark_repeated(request.entries, |entry| {
        let parts = entry.entity.iter().cloned();
        BTreeSet::from_iter(parts.map(|part| (part.entity_type, part.entity_name)))
    });
    let permitted = cx.permit(AclOperation::ALTER_CONFIGS, Resource::Cluster);
    let controller = &cx.node().controller;
    let results =
        controller.change_if(permitted, &entries, request.validate_only, |image, entry| {
            quotas::alter(image, entry.get()?)
        });
    let entries = results.await.into_iter().zip(entries).map(|(result, entry)| {
        let (error_code, error_message) = Refusal::to_wire(result);
        AlteredQuotas { error_code, error_message, entity: entry.item.entity }
    });
    AlterClientQuotasResponse { entries: entries.collect(), ..Default::default() }
}
