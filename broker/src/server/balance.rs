//! Evening out the work of the shards, by moving busy partitions from one to another.

use std::cmp::Reverse;
use std::time::Duration;

use spliceway_replication::PartitionId;
use tokio::sync::{mpsc, oneshot};

use crate::catalog::Route;
use crate::node::Node;
use crate::shard::{Shard, ShardId};

/// The least time between two looks, each of which visits every partition.
const PAUSE: Duration = Duration::from_secs(1);

const MAX_MOVES: usize = 64;

/// A shard keeps its partitions while it is within this share of the average.
const TOLERATED_EXCESS: f64 = 0.2;

/// A partition with a smaller share of its shard's work is not worth a move.
const LEAST_SHARE: f64 = 0.002;

#[derive(Debug, Clone, Copy)]
pub struct Move {
    pub partition: PartitionId,
    pub from: Route,
    pub to: ShardId,
}

/// Moves for the steward, who drops the sender when they have ended.
pub type Plan = (Vec<Move>, oneshot::Sender<()>);

#[derive(Default)]
struct Load {
    work: f64,
    movable: Vec<(f64, PartitionId, Route)>,
}

/// Looks whenever a shard has done `shard.balance.bytes` of work, so an idle broker never does.
pub async fn keep_balance(node: &Node, steward: mpsc::Sender<Plan>) -> ! {
    loop {
        node.work_done.notified().await;
        let asked = node.mailboxes.iter().map(|it| it.call(async |shard| Load::of(&shard)));
        let mut loads = Vec::new();
        for load in asked.collect::<Vec<_>>() {
            loads.push(load.await);
        }
        let (moves, (moving, moved)) = (plan(loads), oneshot::channel());
        if !moves.is_empty() && steward.send((moves, moving)).await.is_ok() {
            let _dropped = moved.await;
        }
        tokio::time::sleep(PAUSE).await;
    }
}

impl Load {
    fn of(shard: &Shard) -> Self {
        let mut load = Self::default();
        for partition in shard.partitions() {
            let work = partition.weigh() as f64;
            load.work += work;
            if work > 0.0 && partition.is_movable() {
                load.movable.push((work, partition.id, partition.home.route));
            }
        }
        load.movable.retain(|(work, ..)| *work >= load.work * LEAST_SHARE);
        load
    }

    /// The place of the partition that best halves `gap`. One that is nearly as large as the gap
    /// would only take it along, and chance would then move it back and forth.
    fn best_for(&self, gap: f64) -> Option<usize> {
        let misses = self.movable.iter().map(|(work, ..)| (work - gap / 2.0).abs());
        let fitting = misses.enumerate().filter(|(at, _)| self.movable[*at].0 <= 0.75 * gap);
        fitting.min_by(|(_, a), (_, b)| a.total_cmp(b)).map(|(at, _)| at)
    }
}

/// Each move is from the busiest shard that can spare something to the idlest.
fn plan(mut loads: Vec<Load>) -> Vec<Move> {
    let average = loads.iter().map(|load| load.work).sum::<f64>() / loads.len() as f64;
    let mut shards = Vec::from_iter(0..loads.len());
    let next = || {
        shards.sort_by_key(|&shard| Reverse(loads[shard].work as u64));
        let to = *shards.last()?;
        let mut overloaded =
            shards.iter().take_while(|&&it| loads[it].work > average * (1.0 + TOLERATED_EXCESS));
        let (shard, at) = overloaded
            .find_map(|&it| Some((it, loads[it].best_for(loads[it].work - loads[to].work)?)))?;
        let (work, partition, from) = loads[shard].movable.swap_remove(at);
        loads[shard].work -= work;
        loads[to].work += work;
        Some(Move { partition, from, to: ShardId(to) })
    };
    std::iter::from_fn(next).take(MAX_MOVES).collect()
}

#[cfg(test)]
mod tests {
    use spliceway_protocol::Uuid;

    use super::*;
    use crate::catalog::PartitionKey;

    /// Plans for shards whose partitions have this work, and gives each shard's sum afterwards.
    fn balanced(shards: &[&[u64]]) -> (usize, Vec<u64>) {
        let load = |(shard, works): (usize, &&[u64])| {
            let partition = PartitionId { topic: Uuid::ZERO, index: 0 };
            let route = |work| Route { shard: ShardId(shard), key: PartitionKey(work) };
            let movable = works.iter().map(|&work| (work as f64, partition, route(work))).collect();
            Load { work: works.iter().sum::<u64>() as f64, movable }
        };
        let moves = plan(shards.iter().enumerate().map(load).collect());
        let mut sums: Vec<u64> = shards.iter().map(|works| works.iter().sum()).collect();
        for Move { from, to, .. } in &moves {
            sums[from.shard.0] -= from.key.0;
            sums[to.0] += from.key.0;
        }
        sums.sort();
        (moves.len(), sums)
    }

    #[test]
    fn busy_partitions_of_one_shard_spread_over_all() {
        assert_eq!(balanced(&[&[100; 4], &[], &[], &[]]), (3, vec![100; 4]));
        assert_eq!(balanced(&[&[100; 8], &[1]]), (4, vec![400, 401]));
    }

    #[test]
    fn nothing_moves_where_that_would_not_help() {
        assert_eq!(balanced(&[&[1000], &[1]]).0, 0);
        assert_eq!(balanced(&[&[100, 105], &[95]]).0, 0);
        assert_eq!(balanced(&[&[10; 23], &[10; 20]]).0, 0);
        assert_eq!(balanced(&[&[], &[]]).0, 0);
    }

    #[test]
    fn a_partition_that_fills_a_shard_gets_it_to_itself() {
        assert_eq!(balanced(&[&[1000, 50, 50], &[50]]), (2, vec![150, 1000]));
    }

    #[test]
    fn a_shard_that_can_spare_nothing_does_not_stop_the_others() {
        assert_eq!(balanced(&[&[900], &[300, 300], &[], &[]]), (1, vec![0, 300, 300, 900]));
    }
}
