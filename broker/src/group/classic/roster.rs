//! The members of a classic group, and the totals that each join or departure asks for.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use foldhash::HashMap;

use super::member::{Member, protocol_names};
use crate::group::counts::{Counts, Sign};

/// A member's place in the order of arrival. A static member keeps it under a new id.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seat(u64);

/// Indexing is for a member's deadlines and its sync. Its profile, its assignment and its join
/// are in the totals, and change only through [`Self::change`] or [`Self::change_all`].
#[derive(Default)]
pub struct Roster {
    /// Boxed, because most groups are far smaller than a node of the tree.
    members: BTreeMap<Seat, Box<(String, Member)>>,
    seats: HashMap<String, Seat>,
    next_seat: Seat,
    totals: Totals,
}

#[derive(Default)]
struct Totals {
    instances: Counts<(String, Seat)>,
    protocols: Counts<String>,
    joined: usize,
    bytes: usize,
}

impl Totals {
    fn count(&mut self, sign: Sign, seat: Seat, (id, member): &(String, Member)) {
        if let Some(instance) = &member.profile.instance_id {
            self.instances.count(sign, &(instance.clone(), seat));
        }
        protocol_names(&member.profile.protocols).for_each(|name| self.protocols.count(sign, name));
        sign.apply(&mut self.joined, member.has_joined().into());
        sign.apply(&mut self.bytes, id.len() + member.bytes());
    }

    fn recount<T>(
        &mut self,
        seat: Seat,
        entry: &mut (String, Member),
        change: impl FnOnce(&mut (String, Member)) -> T,
    ) -> T {
        self.count(Sign::Minus, seat, entry);
        let result = change(entry);
        self.count(Sign::Plus, seat, entry);
        result
    }
}

impl Roster {
    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// In the order in which they came.
    pub fn iter(&self) -> impl Iterator<Item = (&String, &Member)> + Clone {
        self.members.values().map(|entry| (&entry.0, &entry.1))
    }

    pub fn values(&self) -> impl Iterator<Item = &Member> {
        self.iter().map(|(_, member)| member)
    }

    pub(super) fn seat_of(&self, id: &str) -> Option<Seat> {
        self.seats.get(id).copied()
    }

    pub(super) fn id(&self, seat: Seat) -> &String {
        &self.members[&seat].0
    }

    pub(super) fn holder_of(&self, instance: &str) -> Option<Seat> {
        let next = self.totals.instances.keys_from((instance.into(), Seat::default())).next();
        next.filter(|(held, _)| held == instance).map(|(_, seat)| *seat)
    }

    pub(super) fn all_offer(&self, protocol: &str) -> bool {
        self.totals.protocols.of(protocol) == self.len()
    }

    /// How many wait for the answer to a join.
    pub(super) fn joined(&self) -> usize {
        self.totals.joined
    }

    pub(super) fn bytes(&self) -> usize {
        self.totals.bytes
    }

    pub(super) fn add(&mut self, id: String, member: Member) -> Seat {
        self.remove(&id);
        let (seat, entry) = (self.next_seat, Box::new((id.clone(), member)));
        self.next_seat.0 += 1;
        self.totals.count(Sign::Plus, seat, &entry);
        self.members.insert(seat, entry);
        self.seats.insert(id, seat);
        seat
    }

    pub(super) fn remove(&mut self, id: &str) -> Option<Member> {
        let seat = self.seats.remove(id)?;
        let entry = self.members.remove(&seat).expect("an id has a seat");
        self.totals.count(Sign::Minus, seat, &entry);
        self.seats.shrink_to(4 * self.seats.len());
        Some(entry.1)
    }

    /// Returns the old id, unless the new one is taken.
    pub(super) fn rename(&mut self, seat: Seat, id: String) -> Option<String> {
        self.seat_of(&id).is_none().then_some(())?;
        self.seats.insert(id.clone(), seat);
        let entry = self.members.get_mut(&seat).expect("the seat is taken");
        let old_id = self.totals.recount(seat, entry, |(old, _)| std::mem::replace(old, id));
        self.seats.remove(&old_id);
        Some(old_id)
    }

    pub(super) fn change(&mut self, seat: Seat, change: impl FnOnce(&String, &mut Member)) {
        let entry = self.members.get_mut(&seat).expect("the seat is taken");
        self.totals.recount(seat, entry, |(id, member)| change(id, member));
    }

    pub(super) fn change_all(&mut self, mut change: impl FnMut(&String, &mut Member)) {
        for (seat, entry) in &mut self.members {
            self.totals.recount(*seat, entry, |(id, member)| change(id, member));
        }
    }
}

impl Index<Seat> for Roster {
    type Output = Member;

    fn index(&self, seat: Seat) -> &Member {
        &self.members[&seat].1
    }
}

impl IndexMut<Seat> for Roster {
    fn index_mut(&mut self, seat: Seat) -> &mut Member {
        &mut self.members.get_mut(&seat).expect("the seat is taken").1
    }
}

impl FromIterator<(String, Member)> for Roster {
    fn from_iter<I: IntoIterator<Item = (String, Member)>>(members: I) -> Self {
        let mut roster = Self::default();
        members.into_iter().for_each(|(id, member)| _ = roster.add(id, member));
        roster
    }
}
