//! DescribeClientQuotas (KIP-546).

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    AclOperation, DescribeClientQuotasRequest as Request, DescribeClientQuotasResponse as Response,
    DescribedQuotas, QuotaEntityPart as Part, QuotaFilter, QuotaMatchType, QuotaValue,
};

use super::Context;
use crate::access::Resource;
use crate::controller::{Refusal, quotas};
use crate::settings::quote;

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let permitted = cx.permit(AclOperation::DESCRIBE_CONFIGS, Resource::Cluster);
    let checked = permitted.and_then(|()| check(&request.components));
    let entries = checked.is_ok().then(|| describe(cx, &request));
    let (error_code, error_message) = Refusal::to_wire(checked);
    Response { error_code, error_message, entries, ..Default::default() }
}

fn check(filters: &[QuotaFilter]) -> Result<(), Refusal> {
    for (at, QuotaFilter { entity_type, match_type, name }) in filters.iter().enumerate() {
        let clashes = |other: &QuotaFilter| {
            other.entity_type == *entity_type
                || [&other.entity_type, entity_type].iter().any(|it| *it == Part::IP)
        };
        let fault = match entity_type.as_str() {
            "" => "A filter needs the type of an entity.",
            Part::USER | Part::CLIENT_ID | Part::IP if filters[..at].iter().any(clashes) => {
                "Filter by ip alone, or by user and client-id once each."
            }
            Part::USER | Part::CLIENT_ID | Part::IP => match (*match_type, name) {
                (QuotaMatchType::EXACT, Some(_))
                | (QuotaMatchType::DEFAULT | QuotaMatchType::SPECIFIED, None) => continue,
                _ => "An exact match needs a name, and no other may have one.",
            },
            other => {
                let message = format!("No entity has the type '{}'.", quote(other));
                return Err(Refusal::new(ErrorCode::UNSUPPORTED_VERSION, message));
            }
        };
        return Err(Refusal::invalid_request(fault));
    }
    Ok(())
}

fn describe(cx: &Context, request: &Request) -> Vec<DescribedQuotas> {
    let image = cx.image();
    let described = image.quotas().iter().filter_map(|(entity, rates)| {
        let entity = Some(quotas::to_wire(entity)).filter(|parts| matches(request, parts))?;
        let values = rates
            .iter()
            .map(|(flow, rate)| QuotaValue { key: quotas::key(*flow).into(), value: *rate as f64 });
        Some(DescribedQuotas { entity, values: values.collect() })
    });
    described.collect()
}

fn matches(request: &Request, parts: &[Part]) -> bool {
    let is_met = |filter: &QuotaFilter| {
        let is_any = filter.match_type == QuotaMatchType::SPECIFIED;
        let mut of_type = parts.iter().filter(|part| part.entity_type == filter.entity_type);
        of_type.any(|part| is_any || part.entity_name == filter.name)
    };
    request.components.iter().all(is_met)
        && (!request.strict || parts.len() == request.components.len())
}
