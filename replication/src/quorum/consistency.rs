//! What openraft takes for granted in a log. Without it a start would panic or wait for ever.

use super::codec::Malformed;
use super::store::State;
use super::types::{Entry, Membership, Payload, Snapshot};

/// No term or index ever comes near this, and none below it can be counted up to an overflow.
const MAX_COUNT: u64 = 1 << 62;

pub(super) fn check(state: &State) -> Result<(), Malformed> {
    let (vote, last) = (state.vote.unwrap_or_default(), state.last_log_id().unwrap_or_default());
    require(vote.leader_id.term.max(last.index) < MAX_COUNT, "a term or an index is too large")?;
    require(last.leader_id <= vote.leader_id, "an entry is from a later term than the vote")?;
    state.snapshot.iter().try_for_each(check_snapshot)?;

    let (mut previous, mut has_members) = (state.purged, state.snapshot.is_some());
    for Entry { log_id, payload } in state.entries.values() {
        require(log_id.index == previous.map_or(0, |id| id.index + 1), "an entry is missing")?;
        require(previous < Some(*log_id), "an entry is from an earlier term than the one before")?;
        match payload {
            Payload::Membership(members) => check_members(members)?,
            _ => require(has_members, "the first entry names no members")?,
        }
        (previous, has_members) = (Some(*log_id), true);
    }
    // A node that knows no cluster may found one, over what it has.
    require(state.entries.len() <= 1 || state.cluster_id().is_some(), "it names no cluster")
}

fn check_snapshot(
    Snapshot { last_applied, membership, image }: &Snapshot,
) -> Result<(), Malformed> {
    let (last, joined) = (last_applied.unwrap_or_default(), membership.log_id());
    let has_members = joined.is_some_and(|id| id.index <= last.index) && joined <= last_applied;
    require(has_members, "the snapshot's members are not from an entry that it covers")?;
    require(image.version() == last.index, "the snapshot's image is not that of its last entry")?;
    check_members(membership.membership())
}

fn check_members(members: &Membership) -> Result<(), Malformed> {
    let sets = members.get_joint_config();
    require(!sets.is_empty() && sets.iter().all(|it| !it.is_empty()), "the quorum has no voters")
}

fn require(holds: bool, otherwise: Malformed) -> Result<(), Malformed> {
    if holds { Ok(()) } else { Err(otherwise) }
}
