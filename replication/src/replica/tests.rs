//! Decisions of one replica that the simulator does not judge.

use std::time::Duration;

use spliceway_protocol::Uuid;

use super::*;
use crate::BrokerEpoch;

const END: Offset = Offset(10);

/// The leader of two replicas that are too few to commit, once its follower has come to `copied`.
fn stalled_leader(copied: Offset) -> Replica {
    let [me, follower] =
        [1, 2].map(|id| Incarnation { id: BrokerId(id), epoch: BrokerEpoch::default() });
    let second = Duration::from_secs(1);
    let timing = Timing { heartbeat: second, session: 4 * second, max_lag: 30 * second };
    let state = PartitionState {
        leader: Some(me.id),
        replicas: [1, 2, 3].map(BrokerId).into(),
        isr: vec![me.id, follower.id],
        min_isr: 3,
        ..PartitionState::default()
    };
    let (now, start) = (Moment::default(), Offset(0));
    let mut replica = Replica::new(PartitionId { topic: Uuid::ZERO, index: 0 }, timing, start);
    replica.on_state(now, me, &state);
    replica.settle(now, LogView { start, end: END, synced: END, epochs: &[] });
    let fetch = FollowerFetch { follower, is_active: true, offset: copied, log_start: start };
    replica.on_follower_fetch(now, fetch);
    replica
}

#[test]
fn uncommitted_damage_is_left_only_to_a_follower_that_has_not_copied_it() {
    for (copied, resigns) in [(END + -1, true), (END, false)] {
        let mut leader = stalled_leader(copied);
        assert_eq!(leader.abdicate(END, |_| true), None);
        assert_eq!(leader.resignation().is_some(), resigns, "copied up to {copied}");
    }
}
