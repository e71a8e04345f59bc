//! Offsets in transactions, where the order of events or a failover decides.

use spliceway_protocol::batch::{Batch, Marker, RecordIter};
use spliceway_protocol::{ErrorCode, Producer};

use super::requests::GROUP;
use super::stage::{RETENTION, RETENTION_CHECK, Stage};
use crate::coordinator::Machine;
use crate::group::Unverified;
use crate::group::transactions::Guard;
use crate::transaction::Ending;

const A: Producer = Producer::new(1, 0);
const B: Producer = Producer::new(2, 0);
const NO_MEMBER: (&str, i32) = ("", -1);

impl Stage {
    fn try_transact(
        &mut self,
        producer: Producer,
        guard: Option<Guard>,
        offset: i64,
    ) -> Result<(), Guard> {
        let commit = self.new_commit(NO_MEMBER, "orders", 0, offset);
        match self
            .coordinator
            .commit_in_transaction(self.now(), GROUP, (producer, guard), commit)
            .unwrap()
        {
            Ok(errors) => assert_eq!(errors, [ErrorCode::NONE]),
            Err(Unverified(guard)) => return Err(guard),
        }
        Ok(())
    }

    fn transact(&mut self, producer: Producer, offset: i64) {
        let guard = self.try_transact(producer, None, offset).unwrap_err();
        self.try_transact(producer, Some(guard), offset).unwrap();
    }

    fn end(&mut self, producer: Producer, committed: bool) {
        let ending = Ending {
            producer,
            marker: Marker { committed, coordinator_epoch: 0 },
            raises_epoch: false,
        };
        self.coordinator.end_transaction(self.now(), ending, None).unwrap();
    }

    /// Replaces the coordinator by one that has replayed all that it wrote, markers too.
    fn replay_batches(&mut self) {
        let batches = self.coordinator.take_batches();
        self.reload();
        for (Batch { header, body }, _) in batches {
            if let Some(marker) = Marker::parse(&header, &body) {
                self.coordinator.replay_marker(header.transactor().unwrap(), marker);
                continue;
            }
            for record in RecordIter::new(&header, &body).map(Result::unwrap) {
                let [key, value] =
                    [record.key, record.value].map(|it| it.map(|it| body.slice_ref(it)));
                self.coordinator
                    .replay(header.transactor(), &key.unwrap(), value.as_ref())
                    .unwrap();
            }
        }
    }
}

#[test]
fn a_marker_during_the_verification_voids_it_and_so_does_a_failover() {
    let mut stage = Stage::new();
    let guard = stage.try_transact(A, None, 5).unwrap_err();
    stage.end(A, false);
    let guard = stage.try_transact(A, Some(guard), 5).unwrap_err();
    stage.replay_batches();
    let guard = stage.try_transact(A, Some(guard), 5).unwrap_err();
    assert_eq!(stage.try_transact(A, Some(guard), 5), Ok(()));
    assert_eq!(stage.try_transact(A, None, 6), Ok(()));
}

#[test]
fn the_offset_that_was_written_last_wins_whichever_marker_comes_last() {
    for (first, second) in [(A, B), (B, A)] {
        let mut stage = Stage::new();
        stage.transact(A, 1);
        stage.transact(B, 2);
        stage.end(first, true);
        stage.replay_batches();
        stage.end(second, true);
        assert_eq!(stage.offsets(), [2]);
    }
    let mut stage = Stage::new();
    stage.transact(A, 1);
    stage.commit(NO_MEMBER, "orders", 0, 2);
    stage.transact(B, 3);
    stage.end(A, true);
    stage.end(B, false);
    assert_eq!(stage.offsets(), [2]);
    stage.replay_batches();
    assert_eq!(stage.offsets(), [2]);
}

#[test]
fn an_open_transaction_keeps_its_partition_from_expiring() {
    let mut stage = Stage::new();
    stage.commit(NO_MEMBER, "orders", 0, 1);
    stage.transact(A, 2);
    stage.advance(2 * RETENTION);
    assert_eq!(stage.offsets(), [1]);
    stage.end(A, false);
    stage.advance(RETENTION_CHECK);
    assert_eq!((stage.state(), stage.config.budget.used()), ("none".into(), 0));
}

#[test]
fn an_offset_of_a_topic_that_is_removed_meanwhile_never_counts() {
    let mut stage = Stage::new();
    stage.transact(A, 2);
    stage.remove_topic("orders");
    stage.set_topic("orders", 1);
    stage.end(A, true);
    assert_eq!(stage.offsets(), [0; 0]);
    stage.replay_batches();
    assert_eq!(stage.offsets(), [0; 0]);
}
