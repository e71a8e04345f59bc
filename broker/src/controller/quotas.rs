//! Plans changes to the quotas of clients.

use std::collections::BTreeMap;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{QuotaAlteration, QuotaEdit, QuotaEntityPart};
use spliceway_replication::{Flow, Image, QuotaEntity, QuotaName, Record};

use super::{Plan, Refusal};
use crate::settings::quote;

/// The most users and client ids that have quotas.
const MAX_ENTITIES: usize = 1_000_000;

pub fn key(flow: Flow) -> &'static str {
    match flow {
        Flow::Produce => "producer_byte_rate",
        Flow::Consume => "consumer_byte_rate",
    }
}

pub fn alter(image: &Image, asked: &QuotaAlteration) -> Plan<()> {
    let (entity, mut rates) = (entity(&asked.entity)?, BTreeMap::new());
    for edit in &asked.ops {
        let flow = [Flow::Produce, Flow::Consume].into_iter().find(|flow| key(*flow) == edit.key);
        let flow = match flow {
            Some(flow) => flow,
            // It is not set, so there is nothing to refuse.
            None if edit.remove => continue,
            None => return Err(not_enforced(&edit.key)),
        };
        if rates.insert(flow, rate(edit)?).is_some() {
            return Err(Refusal::invalid_request(format!("{} is named twice.", key(flow))));
        }
    }
    if image.quotas().iter().len() >= MAX_ENTITIES && rates.values().any(Option::is_some) {
        let message = format!("A cluster holds at most {MAX_ENTITIES} quotas.");
        return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, message));
    }
    Ok((Record::SetQuotas { entity, rates }, ()))
}

pub fn to_wire(entity: &QuotaEntity) -> Vec<QuotaEntityPart> {
    let parts =
        [(QuotaEntityPart::USER, &entity.user), (QuotaEntityPart::CLIENT_ID, &entity.client_id)];
    let part = |(entity_type, name): (&str, &Option<QuotaName>)| {
        let entity_name = match name.as_ref()? {
            QuotaName::Default => None,
            QuotaName::Named(name) => Some(name.clone()),
        };
        Some(QuotaEntityPart { entity_type: entity_type.into(), entity_name })
    };
    parts.into_iter().filter_map(part).collect()
}

/// What the broker's log says about a change.
pub(super) fn event(entity: &QuotaEntity, rates: &BTreeMap<Flow, Option<u64>>) -> String {
    let whom = to_wire(entity).into_iter().map(|part| match part.entity_name {
        Some(name) => format!("{} {name:?}", part.entity_type),
        None => format!("the default {}", part.entity_type),
    });
    let what = rates.iter().map(|(flow, rate)| match rate {
        Some(rate) => format!(" {}={rate}", key(*flow)),
        None => format!(" {}=none", key(*flow)),
    });
    format!("set quotas for {}:{}", Vec::from_iter(whom).join(" with "), String::from_iter(what))
}

fn entity(parts: &[QuotaEntityPart]) -> Result<QuotaEntity, Refusal> {
    let mut entity = QuotaEntity::default();
    let misnamed = || {
        Refusal::invalid_request(
            "A quota is for a user, a client-id or one of each, and no name is empty.",
        )
    };
    for QuotaEntityPart { entity_type, entity_name } in parts {
        let part = match entity_type.as_str() {
            _ if entity_name.as_deref() == Some("") => return Err(misnamed()),
            QuotaEntityPart::USER => &mut entity.user,
            QuotaEntityPart::CLIENT_ID => &mut entity.client_id,
            other => return Err(not_enforced(other)),
        };
        if part.replace(entity_name.clone().map_or(QuotaName::Default, QuotaName::Named)).is_some()
        {
            return Err(misnamed());
        }
    }
    if parts.is_empty() { Err(misnamed()) } else { Ok(entity) }
}

fn rate(edit: &QuotaEdit) -> Result<Option<u64>, Refusal> {
    match edit.value {
        _ if edit.remove => Ok(None),
        rate if (1.0..=i64::MAX as f64).contains(&rate) && rate.fract() == 0.0 => {
            Ok(Some(rate as u64))
        }
        _ => Err(Refusal::invalid_request(format!(
            "{} is a whole number of bytes a second, at least 1.",
            edit.key
        ))),
    }
}

fn not_enforced(what: &str) -> Refusal {
    Refusal::invalid_request(format!(
        "Spliceway enforces no '{}' quota, only producer_byte_rate and consumer_byte_rate for \
         users and client ids.",
        quote(what)
    ))
}
