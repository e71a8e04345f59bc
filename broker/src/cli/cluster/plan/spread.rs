//! Evens out anything that partitions place on brokers: their replicas, or their leadership.
//!
//! It is a local search. Each change lowers the sum of the squares of the brokers' totals, or keeps
//! that and lowers the same sum over each topic's counts. So it ends, and where it has ended a
//! second search finds nothing.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};

/// A broker, as an index.
pub type Node = usize;

/// What one partition has placed.
pub struct Item {
    /// Topics are numbered from 0, and the items of one are adjacent.
    pub topic: usize,
    pub holders: Vec<Node>,
    /// Where it can be at no cost.
    pub home: Vec<Node>,
}

#[derive(Clone, Copy)]
pub struct Hop {
    pub item: usize,
    pub from: Node,
    pub to: Node,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Better,
    Same,
    Worse,
}

impl Effect {
    /// Of taking one from a pile of `from` and putting it on a pile of `to`.
    pub fn of_shift(from: usize, to: usize) -> Self {
        match from.saturating_sub(to) {
            0 => Self::Worse,
            1 => Self::Same,
            _ => Self::Better,
        }
    }
}

/// Judges a hop of an item by the caller's own measure. No hop is made that it calls worse.
pub type Rule<'a> = &'a dyn Fn(&Item, Hop) -> Effect;

pub struct Spread<'a> {
    items: Vec<Item>,
    /// The nodes that give and take.
    open: &'a [Node],
    rule: Rule<'a>,
    /// The items on each node.
    held: Vec<BTreeSet<usize>>,
    /// By topic, then by node.
    counts: Vec<Vec<usize>>,
}

impl<'a> Spread<'a> {
    pub fn new(items: Vec<Item>, nodes: usize, open: &'a [Node], rule: Rule<'a>) -> Self {
        let topics = items.last().map_or(0, |item| item.topic + 1);
        let mut held = vec![BTreeSet::new(); nodes];
        let mut counts = vec![vec![0; nodes]; topics];
        for (index, item) in items.iter().enumerate() {
            for &node in &item.holders {
                held[node].insert(index);
                counts[item.topic][node] += 1;
            }
        }
        Self { items, open, rule, held, counts }
    }

    /// Makes the one of `hops` that suits the spread best, whatever the rule says.
    pub fn force(&mut self, hops: impl Iterator<Item = Hop>) {
        let crowding = |hop: &Hop| {
            let item = &self.items[hop.item];
            (!item.home.contains(&hop.to), self.counts[item.topic][hop.to], self.total(hop.to))
        };
        if let Some(hop) = hops.min_by_key(crowding) {
            self.make(hop);
        }
    }

    /// The holders of each item, once nothing can be improved.
    pub fn level(mut self) -> Vec<Vec<Node>> {
        while self.level_totals() | self.level_topics() {}
        self.items.into_iter().map(|item| item.holders).collect()
    }

    fn level_totals(&mut self) -> bool {
        let (mut givers, mut changed) = (self.open.to_vec(), false);
        while let Some(&giver) = givers.iter().max_by_key(|&&node| self.total(node)) {
            match self.chain(giver, self.total(giver).saturating_sub(1), Effect::Worse) {
                Some(chain) => {
                    chain.into_iter().for_each(|hop| self.make(hop));
                    changed = true;
                }
                None => givers.retain(|&node| node != giver),
            }
        }
        changed
    }

    fn level_topics(&mut self) -> bool {
        let mut changed = false;
        for topic in 0..self.counts.len() {
            while self.uneven_pairs(topic).into_iter().any(|pair| self.try_shift(topic, pair)) {
                changed = true;
            }
        }
        changed
    }

    /// Givers and takers between which a hop would spread `topic`, the most promising first.
    fn uneven_pairs(&self, topic: usize) -> Vec<(Node, Node)> {
        let counts = &self.counts[topic];
        let all = self.open.iter().flat_map(|&from| self.open.iter().map(move |&to| (from, to)));
        let mut pairs: Vec<_> = all.filter(|&(from, to)| counts[from] > counts[to] + 1).collect();
        pairs.sort_by_key(|&(from, to)| {
            (Reverse(counts[from] - counts[to]), self.total(from) <= self.total(to))
        });
        pairs
    }

    /// Moves an item of `topic`, and others in return if the totals would suffer.
    fn try_shift(&mut self, topic: usize, (from, to): (Node, Node)) -> bool {
        let start = |topic| self.items.partition_point(|item| item.topic < topic);
        let items = self.held[from].range(start(topic)..start(topic + 1));
        let Some(hop) = self.best(items.map(|&item| Hop { item, from, to })) else { return false };
        let (giver_total, taker_total) = (self.total(from), self.total(to));
        self.make(hop);
        if giver_total > taker_total {
            return true;
        }
        let Some(chain) = self.chain(to, giver_total, Effect::Same) else {
            self.make(Hop { from: to, to: from, ..hop });
            return false;
        };
        chain.into_iter().for_each(|hop| self.make(hop));
        true
    }

    /// The fewest hops that take one item from `giver` and add one to a node that has less than
    /// `below`. The rule may forbid the direct hop, and allow a way through other nodes.
    fn chain(&self, giver: Node, below: usize, worst_for_topic: Effect) -> Option<Vec<Hop>> {
        let mut unreached: Vec<_> = self.open.iter().copied().filter(|&n| n != giver).collect();
        unreached.sort_by_key(|&node| self.total(node));
        unreached.first().filter(|&&emptiest| self.total(emptiest) < below)?;
        let mut chains = VecDeque::from([(giver, Vec::<Hop>::new())]);
        while let Some((from, chain)) = chains.pop_front() {
            for to in std::mem::take(&mut unreached) {
                // Two hops of one item could each obey the rule, and break it together.
                let items = self.held[from].iter().filter(|&&i| chain.iter().all(|h| h.item != i));
                let hops = items.map(|&item| Hop { item, from, to });
                match self.best(hops.filter(|&hop| self.for_topic(hop) <= worst_for_topic)) {
                    Some(hop) if self.total(to) < below => {
                        return Some([chain, vec![hop]].concat());
                    }
                    Some(hop) => chains.push_back((to, [&chain[..], &[hop]].concat())),
                    None => unreached.push(to),
                }
            }
        }
        None
    }

    fn best(&self, hops: impl Iterator<Item = Hop>) -> Option<Hop> {
        let rank = |hop: Hop| {
            let item = &self.items[hop.item];
            let by_rule =
                if item.holders.contains(&hop.to) { Effect::Worse } else { (self.rule)(item, hop) };
            (by_rule != Effect::Worse).then(|| {
                let is_away = |node| i8::from(!item.home.contains(&node));
                let counts = &self.counts[item.topic];
                let gap = counts[hop.to] as isize - counts[hop.from] as isize;
                ((by_rule, self.for_topic(hop), is_away(hop.to) - is_away(hop.from), gap), hop)
            })
        };
        hops.filter_map(rank).min_by_key(|(rank, _)| *rank).map(|(_, hop)| hop)
    }

    fn for_topic(&self, hop: Hop) -> Effect {
        let counts = &self.counts[self.items[hop.item].topic];
        Effect::of_shift(counts[hop.from], counts[hop.to])
    }

    fn total(&self, node: Node) -> usize {
        self.held[node].len()
    }

    fn make(&mut self, Hop { item, from, to }: Hop) {
        self.held[from].remove(&item);
        self.held[to].insert(item);
        let Item { topic, holders, .. } = &mut self.items[item];
        self.counts[*topic][from] -= 1;
        self.counts[*topic][to] += 1;
        *holders.iter_mut().find(|holder| **holder == from).expect("the giver holds it") = to;
    }
}
