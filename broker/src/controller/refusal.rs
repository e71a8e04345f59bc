//! Why an admin request was not carried out.

use std::collections::HashSet;
use std::hash::Hash;

use spliceway_protocol::ErrorCode;
use spliceway_replication::{MemberError, ProposeError, Rejection};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    pub code: ErrorCode,
    pub message: String,
}

impl Refusal {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INVALID_REQUEST, message)
    }

    /// The error code and message of a response.
    pub fn to_wire<T>(result: Result<T, Self>) -> (ErrorCode, Option<String>) {
        result.err().map_or((ErrorCode::NONE, None), |error| (error.code, Some(error.message)))
    }
}

impl From<Rejection> for Refusal {
    fn from(rejection: Rejection) -> Self {
        let code = match rejection {
            Rejection::TopicExists => ErrorCode::TOPIC_ALREADY_EXISTS,
            Rejection::NameCollision { .. } => ErrorCode::INVALID_TOPIC_EXCEPTION,
            Rejection::UnknownTopic | Rejection::UnknownPartition => {
                ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            }
            // Admin clients answer this by sending the request again.
            Rejection::Stale => ErrorCode::NOT_CONTROLLER,
            Rejection::TooManyPartitions => ErrorCode::POLICY_VIOLATION,
            Rejection::InvalidAssignment | Rejection::WouldLoseRecords => {
                ErrorCode::INVALID_REPLICA_ASSIGNMENT
            }
            Rejection::UnknownBroker(_) => ErrorCode::BROKER_ID_NOT_REGISTERED,
            Rejection::BrokerIsActive(_) => ErrorCode::INVALID_REQUEST,
            Rejection::NoActiveReplica => ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE,
            Rejection::ElectionNotNeeded => ErrorCode::ELECTION_NOT_NEEDED,
            Rejection::PreferredLeaderNotInSync => ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE,
            Rejection::NoReassignment => ErrorCode::NO_REASSIGNMENT_IN_PROGRESS,
        };
        Self::new(code, rejection.to_string())
    }
}

impl From<ProposeError> for Refusal {
    fn from(error: ProposeError) -> Self {
        let code = match error {
            ProposeError::DiskFull => ErrorCode::KAFKA_STORAGE_ERROR,
            ProposeError::TooLarge => ErrorCode::POLICY_VIOLATION,
            // The one code that leaves open whether the change was made.
            ProposeError::Stopped | ProposeError::NoLeader | ProposeError::Undecided => {
                ErrorCode::REQUEST_TIMED_OUT
            }
        };
        Self::new(code, error.to_string())
    }
}

impl From<MemberError> for Refusal {
    fn from(error: MemberError) -> Self {
        let code = match error {
            MemberError::NotAVoter => ErrorCode::VOTER_NOT_FOUND,
            MemberError::AlreadyAVoter => ErrorCode::DUPLICATE_VOTER,
            MemberError::NotAMember | MemberError::LastVoter | MemberError::IdInUse(_) => {
                ErrorCode::INVALID_REQUEST
            }
        };
        Self::new(code, error.to_string())
    }
}

/// Keeps the first of the items that share a key, and marks it. Kafka answers such items once, and
/// carries out none of them.
pub fn mark_repeated<T, K: Hash + Eq>(items: Vec<T>, key: impl Fn(&T) -> K) -> Vec<Once<T>> {
    let (mut seen, mut repeated) = (HashSet::new(), HashSet::new());
    let is_first = |item: &T| {
        let is_first = seen.insert(key(item));
        if !is_first {
            repeated.insert(key(item));
        }
        is_first
    };
    let firsts: Vec<_> = items.into_iter().filter(is_first).collect();
    firsts.into_iter().map(|item| Once { repeated: repeated.contains(&key(&item)), item }).collect()
}

/// Something that a request may name only once.
pub struct Once<T> {
    pub item: T,
    repeated: bool,
}

impl<T> Once<T> {
    pub fn get(&self) -> Result<&T, Refusal> {
        if self.repeated {
            return Err(Refusal::invalid_request("The request names this more than once."));
        }
        Ok(&self.item)
    }
}
