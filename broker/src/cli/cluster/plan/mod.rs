//! Decides where replicas go. Nothing here does I/O.

mod spread;
#[cfg(test)]
mod tests;

use spliceway_protocol::BrokerId;

use super::view::{Partition, PartitionName, View};
use spread::{Effect, Hop, Item, Node, Spread};

/// A change to the replicas of one partition, or only to their order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Move {
    pub partition: PartitionName,
    pub from: Vec<BrokerId>,
    pub to: Vec<BrokerId>,
    /// The size of one replica.
    pub size: u64,
    /// The partition is moving already, though perhaps to other brokers.
    pub is_under_way: bool,
}

impl Move {
    /// The brokers that need a copy.
    pub fn added(&self) -> impl Iterator<Item = BrokerId> {
        self.to.iter().copied().filter(|broker| !self.from.contains(broker))
    }

    pub fn bytes(&self) -> u64 {
        self.size.saturating_mul(self.added().count() as u64)
    }
}

/// Why a replica cannot leave its broker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    /// Every other live broker has a replica of the partition.
    NoRoom,
    /// There is no leader to copy from.
    Offline,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// Those that are under way come first.
    pub moves: Vec<Move>,
    pub stranded: Vec<(Obstacle, PartitionName)>,
    /// Partitions that end up spread worse over racks, for want of another place.
    pub crowded: Vec<PartitionName>,
}

/// Evens out replicas and preferred leaders over the live brokers. What a dead broker has stays
/// there, since it may only be restarting.
pub fn rebalance(view: &View) -> Plan {
    let layout = Layout::new(view, None);
    let can_move = |item: usize| view.partitions[item].leader.is_some();
    let rule = |item: &Item, hop: Hop| match can_move(hop.item) {
        true => layout.for_racks(&item.holders, hop),
        false => Effect::Worse,
    };
    let replicas = layout.replicas(&rule).level();
    let moves = layout.moves(replicas, can_move, Partition::is_moving);
    Plan { moves, ..Plan::default() }
}

/// Moves the replicas of `broker`, which the view must know, and no others, to live brokers.
pub fn drain(view: &View, broker: BrokerId) -> Plan {
    let layout = Layout::new(view, Some(broker));
    let drained = layout.node(broker);
    let rule = |item: &Item, hop: Hop| {
        let stays = view.partitions[hop.item].target.contains(&layout.brokers[hop.from]);
        if stays { Effect::Worse } else { layout.for_racks(&item.holders, hop) }
    };
    let (mut spread, mut plan) = (layout.replicas(&rule), Plan::default());
    let all = view.partitions.iter().enumerate();
    for (item, partition) in all.filter(|(_, partition)| partition.target.contains(&broker)) {
        let holders = layout.nodes(&partition.target);
        let exits = layout.exits(item, &holders, drained);
        match exits.first() {
            None => plan.stranded.push((Obstacle::NoRoom, partition.name.clone())),
            Some(_) if partition.leader.is_none() => {
                plan.stranded.push((Obstacle::Offline, partition.name.clone()));
            }
            Some(&exit) => {
                if layout.for_racks(&holders, exit) == Effect::Worse {
                    plan.crowded.push(partition.name.clone());
                }
                spread.force(exits.into_iter());
            }
        }
    }
    let replicas = spread.level();
    let lost_its_leader: Vec<_> = (view.partitions.iter().zip(&replicas))
        .map(|(partition, new)| partition.target[0] == broker && !new.contains(&drained))
        .collect();
    let is_leaving = |p: &Partition| p.replicas.contains(&broker) && !p.target.contains(&broker);
    plan.moves = layout.moves(replicas, |item| lost_its_leader[item], is_leaving);
    plan
}

/// A view, with its brokers numbered for the search.
struct Layout<'a> {
    view: &'a View,
    /// Sorted. Partitions may name brokers that are no longer registered.
    brokers: Vec<BrokerId>,
    /// A number for each broker's rack. Brokers without one count as one rack, as in Kafka.
    racks: Vec<usize>,
    open: Vec<Node>,
}

impl<'a> Layout<'a> {
    fn new(view: &'a View, closed: Option<BrokerId>) -> Self {
        let brokers = Vec::from_iter(view.all_brokers());
        let rack = |id| view.brokers.get(id).and_then(|broker| broker.rack.as_ref());
        let racks = brokers.iter().map(|id| brokers.iter().take_while(|b| rack(b) != rack(id)));
        let is_open = |&node: &Node| view.is_live(brokers[node]) && Some(brokers[node]) != closed;
        let open = (0..brokers.len()).filter(is_open).collect();
        Self { view, racks: racks.map(Iterator::count).collect(), open, brokers }
    }

    fn node(&self, broker: BrokerId) -> Node {
        self.brokers.binary_search(&broker).expect("every broker is numbered")
    }

    fn nodes(&self, brokers: &[BrokerId]) -> Vec<Node> {
        brokers.iter().map(|&broker| self.node(broker)).collect()
    }

    fn in_rack_of(&self, node: Node, holders: &[Node]) -> usize {
        holders.iter().filter(|&&holder| self.racks[holder] == self.racks[node]).count()
    }

    fn for_racks(&self, holders: &[Node], Hop { from, to, .. }: Hop) -> Effect {
        if self.racks[from] == self.racks[to] {
            return Effect::Same;
        }
        Effect::of_shift(self.in_rack_of(from, holders), self.in_rack_of(to, holders))
    }

    /// The ways off `from` that lead to the racks with the fewest of the other `holders`.
    fn exits(&self, item: usize, holders: &[Node], from: Node) -> Vec<Hop> {
        let others: Vec<_> = holders.iter().copied().filter(|&holder| holder != from).collect();
        let free = self.open.iter().copied().filter(|node| !holders.contains(node));
        let fewest = free.clone().map(|node| self.in_rack_of(node, &others)).min();
        let best = free.filter(|&node| Some(self.in_rack_of(node, &others)) == fewest);
        best.map(|to| Hop { item, from, to }).collect()
    }

    /// A search over what `place` gives as the holders and the home of each partition.
    fn spread<'s>(
        &'s self,
        rule: spread::Rule<'s>,
        place: impl Fn(usize, &Partition) -> (Vec<Node>, Vec<Node>),
    ) -> Spread<'s> {
        let topics = self.view.partitions.chunk_by(|a, b| a.name.topic == b.name.topic);
        let partitions = topics.enumerate().flat_map(|(n, all)| all.iter().map(move |p| (n, p)));
        let items = partitions.enumerate().map(|(item, (topic, partition))| {
            let (holders, home) = place(item, partition);
            Item { topic, holders, home }
        });
        Spread::new(items.collect(), self.brokers.len(), &self.open, rule)
    }

    /// Starts from where the moves under way will end, so that a second run continues the first.
    fn replicas<'s>(&'s self, rule: spread::Rule<'s>) -> Spread<'s> {
        self.spread(rule, |_, p| (self.nodes(&p.target), self.nodes(&p.replicas)))
    }

    /// A preferred leader for each partition, from among its new `replicas`.
    fn leaders(&self, replicas: &[Vec<Node>], can_change: impl Fn(usize) -> bool) -> Vec<Node> {
        let rule = |_: &Item, Hop { item, to, .. }| {
            if can_change(item) && replicas[item].contains(&to) {
                Effect::Same
            } else {
                Effect::Worse
            }
        };
        let spread = self.spread(&rule, |item, partition| {
            let (old, new) = (self.node(partition.target[0]), &replicas[item]);
            (vec![if new.contains(&old) { old } else { new[0] }], vec![old])
        });
        spread.level().into_iter().flatten().collect()
    }

    /// The moves that give each partition its new `replicas`, and those under way that `adopt` picks.
    fn moves(
        &self,
        replicas: Vec<Vec<Node>>,
        can_change_leader: impl Fn(usize) -> bool,
        adopt: impl Fn(&Partition) -> bool,
    ) -> Vec<Move> {
        let leaders = self.leaders(&replicas, can_change_leader);
        let mut moves = Vec::new();
        for ((partition, mut nodes), leader) in
            self.view.partitions.iter().zip(replicas).zip(leaders)
        {
            let old_place = |node| partition.target.iter().position(|&b| b == self.brokers[node]);
            nodes.sort_by_key(|&node| (node != leader, old_place(node).unwrap_or(usize::MAX)));
            let to: Vec<_> = nodes.into_iter().map(|node| self.brokers[node]).collect();
            if to != partition.target || adopt(partition) {
                moves.push(Move {
                    partition: partition.name.clone(),
                    from: partition.settled(),
                    to,
                    size: partition.size,
                    is_under_way: partition.is_moving(),
                });
            }
        }
        moves.sort_by_key(|planned| !planned.is_under_way);
        moves
    }
}
