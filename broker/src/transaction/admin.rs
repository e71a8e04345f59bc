//! Listing and describing transactions.

use foldhash::HashSet;
use regex::bytes::Regex;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    DescribedTransaction, ListTransactionsRequest, ListedTransaction,
};

use super::Coordinator;
use super::coordinator::Slot;
use super::entry::State;
use crate::group::compile_regex;

/// Kafka knows these too, though no transaction is ever seen in them.
const PASSING_STATES: [&str; 2] = ["Dead", "PrepareEpochFence"];

/// A set that is empty lets everything through.
pub struct Filter {
    states: HashSet<String>,
    producer_ids: HashSet<i64>,
    started_before_ms: Option<i64>,
    pattern: Option<Regex>,
}

impl Filter {
    pub fn new(request: ListTransactionsRequest, now_ms: i64) -> Result<Self, ErrorCode> {
        let pattern = request.transactional_id_pattern.filter(|pattern| !pattern.is_empty());
        let pattern = pattern.as_deref().map(compile_regex).transpose();
        Ok(Self {
            states: request.state_filters.into_iter().collect(),
            producer_ids: request.producer_id_filters.into_iter().collect(),
            started_before_ms: (request.duration_filter >= 0)
                .then(|| now_ms - request.duration_filter),
            pattern: pattern.map_err(|_| ErrorCode::INVALID_REGULAR_EXPRESSION)?,
        })
    }

    pub fn unknown_states(&self) -> Vec<String> {
        let known = State::ALL.iter().map(|(_, name)| *name).chain(PASSING_STATES);
        let mut unknown = Vec::from_iter(
            self.states.iter().filter(|it| !known.clone().any(|name| name == *it)).cloned(),
        );
        unknown.sort_unstable();
        unknown
    }

    fn allows(&self, Slot { id, entry, .. }: &Slot) -> bool {
        (self.states.is_empty() || self.states.contains(entry.state.name()))
            && (self.producer_ids.is_empty() || self.producer_ids.contains(&entry.producer.id.0))
            && self.started_before_ms.is_none_or(|limit| entry.started_ms < limit)
            && self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(id.as_bytes()))
    }
}

impl Coordinator {
    pub fn list(&self, filter: &Filter) -> Vec<ListedTransaction> {
        let listed = |Slot { id, entry, .. }: &Slot| ListedTransaction {
            transactional_id: id.to_string(),
            producer_id: entry.producer.id.0,
            transaction_state: entry.state.name().into(),
        };
        self.slots.values().filter(|slot| filter.allows(slot)).map(listed).collect()
    }

    pub(super) fn describe(&self, id: &str) -> Result<DescribedTransaction, ErrorCode> {
        let entry = &self.slots.get(id).ok_or(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND)?.entry;
        Ok(DescribedTransaction {
            error_code: ErrorCode::NONE,
            transactional_id: id.into(),
            transaction_state: entry.state.name().into(),
            transaction_timeout_ms: entry.timeout_ms,
            transaction_start_time_ms: entry.started_ms,
            producer_id: entry.producer.id.0,
            producer_epoch: entry.producer.epoch,
            topics: entry.topics.clone(),
        })
    }
}
