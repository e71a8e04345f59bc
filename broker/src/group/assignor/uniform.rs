//! Members keep what they have, the rest goes to whoever has least, and then partitions move one at
//! a time until no move would bring two members closer.

use std::collections::BTreeSet;

use foldhash::HashMap;
use spliceway_protocol::Uuid;
use spliceway_replication::PartitionId;

use super::Subscriber;
use crate::group::topics::TopicShape;

struct Shares<'a> {
    members: &'a [Subscriber<'a>],
    /// What a member has had longest comes first, and is the last to move.
    shares: Vec<Vec<PartitionId>>,
    /// The size of each share, and whose it is.
    by_load: BTreeSet<(usize, usize)>,
}

pub(super) fn assign(topics: &[TopicShape], members: &[Subscriber<'_>]) -> Vec<Vec<PartitionId>> {
    let mut free: HashMap<Uuid, Vec<bool>> =
        topics.iter().map(|topic| (topic.id, vec![true; topic.partitions as usize])).collect();
    let mut claim = |partition: &PartitionId| {
        let topic = free.get_mut(&partition.topic);
        topic.and_then(|topic| topic.get_mut(partition.index as usize)).is_some_and(std::mem::take)
    };
    let kept = members.iter().map(|member| {
        let readable = member.previous.iter().filter(|partition| member.reads(partition.topic));
        readable.copied().filter(&mut claim).collect()
    });
    let shares: Vec<Vec<_>> = kept.collect();
    let by_load = shares.iter().map(Vec::len).zip(0..).collect();
    let mut shares = Shares { members, shares, by_load };

    for topic in topics {
        let partitions = (0..topic.partitions).map(|index| PartitionId { topic: topic.id, index });
        partitions.filter(&mut claim).for_each(|partition| shares.place(partition));
    }
    while shares.level() {}
    shares.shares
}

impl Shares<'_> {
    fn place(&mut self, partition: PartitionId) {
        let mut lightest = self.by_load.iter().map(|(_, member)| *member);
        if let Some(member) = lightest.find(|at| self.members[*at].reads(partition.topic)) {
            self.change(member, |share| share.push(partition));
        }
    }

    /// Lets the most loaded member give, until none can. True if anything moved, since that can
    /// open a way for a member that was passed over.
    fn level(&mut self) -> bool {
        let (mut donors, mut moved) = (self.by_load.clone(), false);
        while let Some((load, donor)) = donors.pop_last() {
            let Some((at, receiver)) = self.find_move(donor) else { continue };
            let partition = self.change(donor, |share| share.remove(at));
            donors.remove(&(self.shares[receiver].len(), receiver));
            self.change(receiver, |share| share.push(partition));
            donors.extend([(load - 1, donor), (self.shares[receiver].len(), receiver)]);
            moved = true;
        }
        moved
    }

    /// The place in the donor's share of a partition that a member with at least two fewer can read.
    fn find_move(&self, donor: usize) -> Option<(usize, usize)> {
        let share = &self.shares[donor];
        let mut lighter = self.by_load.iter().take_while(|(load, _)| load + 1 < share.len());
        // Members with the same subscription share its list, and one refusal stands for them all.
        let mut refused = foldhash::HashSet::default();
        lighter.find_map(|&(_, receiver)| {
            let member = &self.members[receiver];
            refused.insert(member.topics.as_ptr()).then_some(())?;
            Some((share.iter().rposition(|partition| member.reads(partition.topic))?, receiver))
        })
    }

    fn change<T>(&mut self, member: usize, change: impl FnOnce(&mut Vec<PartitionId>) -> T) -> T {
        let share = &mut self.shares[member];
        self.by_load.remove(&(share.len(), member));
        let result = change(share);
        self.by_load.insert((share.len(), member));
        result
    }
}
