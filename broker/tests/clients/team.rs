//! The members of one group, the topic that they read, and a check of all that they have read.

use std::collections::{BTreeSet, VecDeque};
use std::net::SocketAddr;

use crate::harness::records::batch;
use crate::harness::{Connection, Group, Membership, Topic, eventually_ok};
use crate::member::{Delivery, Member};
use crate::programs::Program;

const PARTITIONS: i32 = 6;

/// What each partition gets in one round.
const ROUND: [&str; 2] = ["first", "second"];

pub struct Team {
    pub topic: Topic,
    /// The topic's name, or a pattern that starts with `^`.
    pub subscription: String,
    address: SocketAddr,
    group: Group,
    /// The oldest first.
    members: VecDeque<Member>,
    read_by_the_departed: Vec<Delivery>,
    /// The end of every partition.
    end: i64,
}

impl Team {
    pub fn new(address: SocketAddr, name: &str) -> Self {
        Self {
            topic: Connection::open(address).create_topic(name, PARTITIONS, &[]),
            subscription: name.into(),
            address,
            group: Group::new(name, [address]),
            members: VecDeque::new(),
            read_by_the_departed: Vec::new(),
            end: 0,
        }
    }

    pub fn join(&mut self, program: Program, settings: &[&str]) {
        let (group, topic) = (&self.group.id, &self.subscription);
        self.members.push_back(program.join(self.address, group, topic, settings));
    }

    /// Stops the oldest member.
    #[track_caller]
    pub fn leave(&mut self) {
        let mut member = self.members.pop_front().expect("a member");
        member.stop();
        self.read_by_the_departed.extend(member.deliveries());
    }

    /// Gives every partition more records.
    pub fn write(&mut self) {
        Connection::open(self.address)
            .produce_to_each(&self.topic, 0..PARTITIONS, |_| batch(ROUND));
        self.end += ROUND.len() as i64;
    }

    /// Waits until the group is stable, and sees each member read new records from its own share.
    #[track_caller]
    pub fn work(&mut self) -> Membership {
        let membership = self.group.await_stable(self.members.len(), PARTITIONS as usize);
        let start = self.end;
        self.write();
        self.catch_up();
        let read_from = |member: &Member| {
            let new = member.deliveries().into_iter().filter(|record| record.offset >= start);
            new.map(|record| record.partition).collect()
        };
        let read: BTreeSet<BTreeSet<_>> = self.members.iter().map(read_from).collect();
        let assigned = membership.members.iter().map(|share| share.partitions.clone());
        assert_eq!(read, assigned.collect(), "the partitions that each member read");
        membership
    }

    /// Waits until every record has been read, which must be once.
    #[track_caller]
    pub fn catch_up(&self) {
        let written = (0..PARTITIONS).flat_map(|p| (0..self.end).map(move |offset| (p, offset)));
        let written: Vec<_> = written.collect();
        let read = eventually_ok(&format!("{} has read every record", self.group.id), || {
            let present = self.members.iter().flat_map(Member::deliveries);
            let all = present.chain(self.read_by_the_departed.iter().cloned());
            let mut read: Vec<_> = all.map(|record| (record.partition, record.offset)).collect();
            read.sort_unstable();
            if read.len() < written.len() { Err(read) } else { Ok(read) }
        });
        assert_eq!(read, written, "the partitions and offsets that {} read", self.group.id);
    }

    /// Stops every member. Between them they must have read and committed everything, once.
    #[track_caller]
    pub fn disband(&mut self) {
        while !self.members.is_empty() {
            self.leave();
        }
        self.catch_up();
        assert_eq!(self.group.offsets(), [self.end; PARTITIONS as usize], "{}", self.group.id);
    }
}
