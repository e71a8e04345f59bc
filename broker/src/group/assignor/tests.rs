use std::collections::BTreeSet;

use fastrand::Rng;
use spliceway_protocol::Uuid;
use spliceway_replication::PartitionId;

use super::{Assignor, Subscriber};
use crate::group::topics::TopicShape;

type Share = BTreeSet<PartitionId>;

fn topics(sizes: impl IntoIterator<Item = i32>) -> Vec<TopicShape> {
    let shape = |(partitions, id)| TopicShape { id: Uuid([id; 16]), partitions };
    sizes.into_iter().zip(1..).map(shape).collect()
}

fn ids(topics: &[TopicShape]) -> Vec<Uuid> {
    topics.iter().map(|topic| topic.id).collect()
}

fn assign(assignor: Assignor, topics: &[TopicShape], members: &[(Vec<Uuid>, Share)]) -> Vec<Share> {
    let members: Vec<_> = members
        .iter()
        .map(|(topics, previous)| Subscriber { topics: topics.as_slice().into(), previous })
        .collect();
    assignor.assign(topics, &members).into_iter().map(Share::from_iter).collect()
}

#[test]
fn range_gives_runs_that_line_up_across_topics() {
    let topics = topics([5, 5]);
    let shares = assign(Assignor::Range, &topics, &vec![(ids(&topics), Share::new()); 3]);
    let indexes = |share: &Share| share.iter().map(|partition| partition.index).collect();
    let indexes: Vec<Vec<_>> = shares.iter().map(indexes).collect();
    assert_eq!(indexes, [vec![0, 1, 0, 1], vec![2, 3, 2, 3], vec![4, 4]]);
}

#[test]
fn uniform_moves_only_what_a_new_member_needs_and_what_an_old_one_leaves() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let topics = topics((0..rng.u8(1..5)).map(|_| rng.i32(1..30)));
        let mut members: Vec<(_, Share)> = Vec::new();
        for _ in 0..20 {
            let joins = members.len() < 2 || rng.u8(..3) > 0;
            if joins {
                members.push((ids(&topics), Share::new()));
            } else {
                members.remove(rng.usize(..members.len()));
            }
            let shares = assign(Assignor::Uniform, &topics, &members);
            let loads: BTreeSet<_> = shares.iter().map(Share::len).collect();
            assert!(loads.last().unwrap() - loads.first().unwrap() <= 1, "seed {seed}");
            let lost = members.iter().zip(&shares).map(|(old, new)| old.1.difference(new).count());
            let needed = if joins && members.len() > 1 { *loads.first().unwrap() } else { 0 };
            assert_eq!(lost.sum::<usize>(), needed, "seed {seed}");
            members.iter_mut().zip(shares).for_each(|(member, share)| member.1 = share);
        }
    }
}

#[test]
fn every_partition_goes_to_one_of_its_readers_whatever_they_read() {
    for (seed, assignor) in (0..400).zip([Assignor::Uniform, Assignor::Range].into_iter().cycle()) {
        let mut rng = Rng::with_seed(seed);
        let mut members = vec![(Vec::new(), Share::new()); rng.usize(1..8)];
        for _ in 0..5 {
            let topics = topics((0..4).map(|_| rng.i32(1..12)));
            for member in &mut members {
                member.0 = ids(&topics).into_iter().filter(|_| rng.bool()).collect();
            }
            let shares = assign(assignor, &topics, &members);
            for topic in &topics {
                let readers: Vec<_> =
                    (0..members.len()).filter(|at| members[*at].0.contains(&topic.id)).collect();
                for index in 0..=topic.partitions {
                    let partition = PartitionId { topic: topic.id, index };
                    let owners: Vec<_> =
                        (0..members.len()).filter(|at| shares[*at].contains(&partition)).collect();
                    let is_read = index < topic.partitions && !readers.is_empty();
                    assert_eq!(owners.len(), usize::from(is_read), "seed {seed}");
                    for owner in owners {
                        assert!(readers.contains(&owner), "seed {seed}");
                        let is_level = |at: &usize| shares[*at].len() + 1 >= shares[owner].len();
                        let must_level = assignor == Assignor::Uniform;
                        assert!(!must_level || readers.iter().all(is_level), "seed {seed}");
                    }
                }
            }
            members.iter_mut().zip(shares).for_each(|(member, share)| member.1 = share);
        }
    }
}
