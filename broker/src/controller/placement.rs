//! Choosing the brokers of new partitions.

use std::collections::BTreeMap;

use spliceway_protocol::BrokerId;
use spliceway_replication::{Broker, Image};

/// Assignments for `partitions` more, with `replicas` each. `None` if there are too few brokers.
///
/// Leaders take turns, across topics too. Followers go first to brokers that are running, then to
/// racks that the partition has least, then to brokers that these partitions have used least.
pub(super) fn place(
    image: &Image,
    partitions: usize,
    replicas: usize,
) -> Option<Vec<Vec<BrokerId>>> {
    let brokers = alternate_racks(image);
    let leaders: Vec<_> = (0..brokers.len()).filter(|at| brokers[*at].is_active()).collect();
    if replicas > brokers.len() || leaders.is_empty() {
        return None;
    }
    let mut follows = vec![0; brokers.len()];
    let assign = |turn: usize| {
        let leader = leaders[turn % leaders.len()];
        // Each lap starts elsewhere, so that a dead broker's partitions go to all the others.
        let mut others: Vec<_> = (leader + 1..brokers.len()).chain(0..leader).collect();
        let lap = (turn / leaders.len()).checked_rem(others.len()).unwrap_or(0);
        others.rotate_left(lap);
        let mut chosen = vec![leader];
        for _ in 1..replicas {
            let in_rack = |at: usize| {
                chosen.iter().filter(|it| rack(brokers[**it]) == rack(brokers[at])).count()
            };
            let free = others.iter().copied().filter(|at| !chosen.contains(at));
            let best = free.min_by_key(|&at| (!brokers[at].is_active(), in_rack(at), follows[at]));
            chosen.extend(best.inspect(|&at| follows[at] += 1));
        }
        let followers = others.into_iter().filter(|at| chosen.contains(at));
        [leader].into_iter().chain(followers).map(|at| brokers[at].id()).collect()
    };
    Some((image.partition_count()..).take(partitions).map(assign).collect())
}

/// `replicas` and running brokers up to `wanted`, from the racks that they have least. `None` if
/// there is none to add. The preferred leader goes by `turn`, so that it may be a new one.
pub(super) fn widen(
    image: &Image,
    replicas: &[BrokerId],
    wanted: usize,
    turn: usize,
) -> Option<Vec<BrokerId>> {
    let mut running = alternate_racks(image);
    running.retain(|broker| broker.is_active());
    let first = turn.checked_rem(running.len())?;
    running.rotate_left(first);
    let mut chosen = replicas.to_vec();
    for _ in replicas.len()..wanted {
        let in_rack = |broker: &Broker| {
            let others = chosen.iter().filter_map(|id| image.broker(*id));
            others.filter(|other| rack(other) == rack(broker)).count()
        };
        let free = running.iter().filter(|broker| !chosen.contains(&broker.id()));
        chosen.extend(free.min_by_key(|broker| in_rack(broker)).map(|broker| broker.id()));
    }
    chosen.sort_by_key(|id| running.iter().take_while(|broker| broker.id() != *id).count());
    (chosen.len() > replicas.len()).then_some(chosen)
}

/// A broker without a rack is a rack of its own.
fn rack(broker: &Broker) -> Result<&str, BrokerId> {
    broker.registration.rack.as_deref().ok_or(broker.id())
}

fn alternate_racks(image: &Image) -> Vec<&Broker> {
    let mut seen = BTreeMap::new();
    let mut ranked: Vec<_> = image
        .brokers()
        .map(|broker| {
            (*seen.entry(rack(broker)).and_modify(|count| *count += 1).or_insert(0), broker)
        })
        .collect();
    ranked.sort_by_key(|(rank, broker)| (*rank, rack(broker)));
    ranked.into_iter().map(|(_, broker)| broker).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use spliceway_replication::{BrokerState, Record, Registration};

    use super::*;

    /// A broker for each letter, which names its rack.
    fn brokers(racks: &str) -> Image {
        let mut image = Image::default();
        for (id, rack) in (0..).map(BrokerId).zip(racks.chars()) {
            let rack = rack.is_alphabetic().then(|| rack.into());
            let registration = Registration { id, rack, ..Registration::default() };
            let record =
                Record::RegisterBroker { registration, replaces: None, stopped_cleanly: false };
            image.apply(&record).unwrap();
        }
        image
    }

    fn spread(ids: impl Iterator<Item = BrokerId>) -> usize {
        let mut counts = BTreeMap::<_, usize>::new();
        ids.for_each(|id| *counts.entry(id).or_default() += 1);
        counts.values().max().unwrap() - counts.values().min().unwrap()
    }

    #[test]
    fn replicas_span_racks_and_brokers_share_the_work() {
        for racks in ["---", "-----", "aabbcc", "aaabbb", "abcabcabc"] {
            let image = brokers(racks);
            let assignments = place(&image, 4 * racks.len(), 3).unwrap();
            let all_racks = BTreeSet::from_iter(image.brokers().map(rack)).len();
            for replicas in &assignments {
                let used =
                    BTreeSet::from_iter(replicas.iter().map(|id| rack(image.broker(*id).unwrap())));
                assert_eq!(
                    (BTreeSet::from_iter(replicas).len(), used.len()),
                    (3, all_racks.min(3))
                );
            }
            assert_eq!(spread(assignments.iter().map(|replicas| replicas[0])), 0, "{racks}");
            assert!(spread(assignments.concat().into_iter()) <= 2, "{racks}: {assignments:?}");
        }
    }

    #[test]
    fn added_replicas_go_to_other_racks_and_take_turns_to_lead() {
        let (image, first) = (brokers("aabc"), [BrokerId(0)]);
        let widened: Vec<_> = (0..3).map(|turn| widen(&image, &first, 3, turn).unwrap()).collect();
        for replicas in &widened {
            assert_eq!(BTreeSet::from_iter(replicas.iter().map(|id| id.0)), [0, 2, 3].into());
        }
        assert_eq!(BTreeSet::from_iter(widened.iter().map(|replicas| replicas[0])).len(), 3);
        assert_eq!(widen(&brokers("-"), &first, 3, 0), None);
    }

    #[test]
    fn a_broker_that_is_down_is_used_last_and_never_leads() {
        let mut image = brokers("---");
        let broker = image.broker(BrokerId(0)).unwrap().incarnation();
        image.apply(&Record::SetBrokerState { broker, state: BrokerState::Fenced }).unwrap();
        assert!(!place(&image, 6, 2).unwrap().concat().contains(&broker.id));
        assert!(place(&image, 6, 3).unwrap().iter().all(|replicas| replicas[0] != broker.id));
        assert_eq!(place(&image, 1, 4), None);
    }
}
