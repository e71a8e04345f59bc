//! Who leads a partition, as brokers come and go.

use spliceway_protocol::{BrokerId, LeaderEpoch, Offset, Uuid};

use super::*;
use crate::fixtures::{register, topic_id};

struct Cluster(Image);

fn ids(ids: &[i32]) -> Vec<BrokerId> {
    ids.iter().copied().map(BrokerId).collect()
}

fn partition() -> PartitionId {
    PartitionId { topic: topic_id(1), index: 0 }
}

impl Cluster {
    /// Four brokers, and a partition on the first three.
    fn new() -> Self {
        let mut cluster = Self(Image::default());
        (1..=4).for_each(|id| cluster.restart(id, true));
        let (id, assignments) = (topic_id(1), vec![ids(&[1, 2, 3])]);
        cluster.commit(Record::CreateTopic {
            id,
            name: "t".into(),
            assignments,
            configs: [].into(),
        });
        cluster
    }

    #[track_caller]
    fn commit(&mut self, record: Record) {
        self.0.apply(&record).unwrap();
    }

    fn state(&self) -> &PartitionState {
        self.0.partition(partition()).unwrap()
    }

    fn leader(&self) -> Option<i32> {
        self.state().leader.map(|id| id.0)
    }

    fn incarnation(&self, id: i32) -> Incarnation {
        self.0.broker(BrokerId(id)).unwrap().incarnation()
    }

    fn restart(&mut self, id: i32, cleanly: bool) {
        self.commit(register(&self.0, BrokerId(id), cleanly));
    }

    fn fence(&mut self, id: i32) {
        self.commit(Record::SetBrokerState {
            broker: self.incarnation(id),
            state: BrokerState::Fenced,
        });
    }

    fn alter_isr(&mut self, joining: Vec<Incarnation>, synced: bool) {
        let (partition, partition_epoch) = (partition(), self.state().partition_epoch);
        self.commit(Record::AlterIsr {
            partition,
            partition_epoch,
            joining,
            leaving: vec![],
            synced,
        });
    }

    /// Reports a log of these epochs and their first offsets.
    fn report(&mut self, id: i32, epochs: &[(i32, i64)], end: i64) {
        let epochs = epochs.iter().map(|&(epoch, start)| (LeaderEpoch(epoch), Offset(start)));
        let log = LogReport { start: Offset(0), end: Offset(end), epochs: epochs.collect() };
        let (leader_epoch, broker) = (self.state().leader_epoch, self.incarnation(id));
        self.commit(Record::ReportLog { partition: partition(), leader_epoch, broker, log });
    }

    fn reassign(&mut self, target: Option<&[i32]>) -> Result<Outcome, Rejection> {
        self.0.apply(&Record::Reassign { partition: partition(), target: target.map(ids) })
    }
}

#[test]
fn only_those_that_leave_too_few_behind_stay_eligible() {
    let mut cluster = Cluster::new();
    (1..=3).for_each(|id| cluster.fence(id));
    assert_eq!((cluster.leader(), &cluster.state().eligible), (None, &ids(&[2, 3])));
    cluster.restart(1, true);
    cluster.restart(3, false);
    assert_eq!(cluster.leader(), None);
    cluster.restart(2, true);
    assert_eq!(cluster.leader(), Some(2));
}

#[test]
fn after_power_loss_the_longest_log_leads_once_all_have_reported() {
    let mut cluster = Cluster::new();
    (1..=3).for_each(|id| cluster.restart(id, false));
    cluster.report(3, &[(0, 0)], 7);
    cluster.report(2, &[(0, 0)], 8);
    assert_eq!(cluster.leader(), None);
    cluster.report(1, &[(0, 0)], 9);
    assert_eq!((cluster.leader(), &cluster.state().isr), (Some(1), &ids(&[1])));
}

#[test]
fn of_logs_that_conflict_the_one_that_was_in_sync_for_longer_leads() {
    // A deposed leader's writes lose, whether they are more or of a later epoch.
    for (deposed, kept) in
        [((&[(0, 0)][..], 20), &[(0, 0), (1, 5)][..]), ((&[(0, 0), (1, 5)], 7), &[(0, 0)])]
    {
        let mut cluster = Cluster::new();
        (1..=3).for_each(|id| cluster.restart(id, false));
        cluster.report(1, deposed.0, deposed.1);
        cluster.report(2, kept, 9);
        cluster.report(3, kept, 8);
        assert_eq!(cluster.leader(), Some(2));
    }
}

#[test]
fn a_recovery_waits_for_a_former_member_until_a_leader_has_synced() {
    for (synced, wiped, leader) in
        [(false, false, None), (true, false, Some(3)), (true, true, None)]
    {
        let mut cluster = Cluster::new();
        cluster.fence(1);
        cluster.alter_isr(vec![], synced);
        let mut start = register(&cluster.0, BrokerId(2), false);
        if let (Record::RegisterBroker { registration, .. }, true) = (&mut start, wiped) {
            registration.directory = Uuid([1; 16]);
        }
        cluster.commit(start);
        cluster.restart(3, false);
        cluster.report(2, &[], 0);
        cluster.report(3, &[(0, 0)], 5);
        assert_eq!(cluster.leader(), leader);
    }
}

#[test]
fn an_election_that_may_lose_records_takes_a_command_or_a_setting() {
    let policy = Policy { unclean_elections: true, ..Policy::default() };
    let command = Record::ElectLeader { partition: partition(), election: Election::Unclean };
    for permission in [command, Record::SetPolicy { policy }] {
        let mut cluster = Cluster::new();
        (1..=3).for_each(|id| cluster.fence(id));
        cluster.restart(1, true);
        cluster.report(1, &[(0, 0)], 5);
        assert_eq!(cluster.leader(), None);
        cluster.commit(permission);
        assert_eq!(cluster.leader(), Some(1));
    }
}

#[test]
fn an_earlier_run_of_a_follower_does_not_join_and_the_leader_learns_that() {
    let mut cluster = Cluster::new();
    let earlier = cluster.incarnation(3);
    cluster.restart(3, false);
    let before = cluster.state().partition_epoch;
    cluster.alter_isr(vec![earlier], false);
    assert_eq!(
        (&cluster.state().isr, cluster.state().partition_epoch),
        (&ids(&[1, 2]), before + 1)
    );
}

#[test]
fn a_move_ends_when_the_new_replicas_are_in_sync() {
    let mut cluster = Cluster::new();
    cluster.reassign(Some(&[4, 3])).unwrap();
    assert_eq!((cluster.leader(), &cluster.state().replicas), (Some(1), &ids(&[4, 3, 1, 2])));
    cluster.alter_isr(vec![cluster.incarnation(4)], false);
    assert_eq!((cluster.leader(), &cluster.state().replicas), (Some(4), &ids(&[4, 3])));
    assert_eq!(cluster.reassign(None), Err(Rejection::NoReassignment));
}

#[test]
fn a_move_is_not_cancelled_while_only_a_new_replica_is_complete() {
    let mut cluster = Cluster::new();
    cluster.commit(Record::SetPolicy { policy: Policy { min_isr: Some(1), ..Policy::default() } });
    cluster.reassign(Some(&[4, 5])).unwrap();
    cluster.alter_isr(vec![cluster.incarnation(4)], false);
    (1..=3).for_each(|id| cluster.fence(id));
    assert_eq!(cluster.reassign(None), Err(Rejection::WouldLoseRecords));
    cluster.restart(1, true);
    cluster.alter_isr(vec![cluster.incarnation(1)], false);
    cluster.reassign(None).unwrap();
    assert_eq!((cluster.leader(), &cluster.state().replicas), (Some(1), &ids(&[1, 2, 3])));
}
