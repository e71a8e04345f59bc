//! Clients, a lossy network and a log that commits late, around the real coordinator.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fastrand::Rng;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::batch::Batch;
use spliceway_replication::PartitionId;

use super::client::{Client, Request, Response};
use crate::coordinator::{Machine, Position};
use crate::group::membership::Membership;
use crate::group::tests::requests::caller;
use crate::group::tests::stage::Stage;
use crate::group::topics::Topics;
use crate::group::{Reply, Ticket};

pub const GROUPS: [&str; 2] = ["billing", "shipping"];
const TICK: Duration = Duration::from_millis(100);

/// A place for one process after another.
pub struct Seat {
    pub client: Client,
    pub is_running: bool,
    pub awaits: Option<Ticket>,
    /// Which life of its group its generation belongs to.
    life: u32,
}

impl Seat {
    pub fn new(client: Client) -> Self {
        Self { client, is_running: false, awaits: None, life: 0 }
    }
}

enum Outcome {
    Answer { to: Ticket, response: Response },
    Committed { group: &'static str, partition: PartitionId, offset: i64 },
}

pub struct World {
    pub stage: Stage,
    pub rng: Rng,
    pub seats: Vec<Seat>,
    /// The chance in a hundred that a request is lost, and likewise an answer.
    pub loss: u8,
    pub acknowledged: BTreeMap<(&'static str, PartitionId), i64>,
    uncommitted: VecDeque<(Batch, Position)>,
    committed: Position,
    /// Each with the life of its group at the time.
    held: Vec<(Position, u32, Outcome)>,
    /// Generations start afresh when a group is deleted or changes its kind, which begins a life.
    lives: BTreeMap<&'static str, (bool, bool, u32)>,
    next_offset: i64,
}

impl World {
    pub fn new(stage: Stage, rng: Rng, seats: Vec<Seat>) -> Self {
        Self {
            stage,
            rng,
            seats,
            loss: 0,
            acknowledged: BTreeMap::new(),
            uncommitted: VecDeque::new(),
            committed: Position::default(),
            held: Vec::new(),
            lives: BTreeMap::new(),
            next_offset: 0,
        }
    }

    pub fn tick(&mut self) {
        self.stage.advance(TICK);
        self.collect();
        let mut order: Vec<_> = (0..self.seats.len()).collect();
        self.rng.shuffle(&mut order);
        for at in order {
            let seat = &self.seats[at];
            if seat.is_running && seat.awaits.is_none() && seat.client.due <= self.stage.elapsed {
                // It commits before it looks at the clock, as a client does after a long pause.
                self.commit(at);
                self.send(at);
                self.collect();
            }
        }
        let count = self.rng.usize(..=self.uncommitted.len());
        self.commit_batches(count);
        self.release();
        self.check_owners();
    }

    fn is_lost(&mut self) -> bool {
        self.rng.u8(..100) < self.loss
    }

    fn send(&mut self, at: usize) {
        let (to, is_lost) = (self.stage.ticket(), self.is_lost());
        let (now, seat) = (self.stage.now(), &mut self.seats[at]);
        let (group, coordinator) = (seat.client.group, &mut self.stage.coordinator);
        seat.awaits = Some(to);
        let response = match seat.client.request(self.stage.elapsed, &self.stage.topics) {
            _ if is_lost => Response::Lost,
            Request::Join(request) => {
                return coordinator.join(now, &caller(self.rng.i16(3..=9)), request, to);
            }
            Request::Sync(request) => return coordinator.sync(now, request, to),
            Request::Heartbeat(request) => {
                Response::Heartbeat(coordinator.heartbeat(now, &request).err().unwrap_or_default())
            }
            Request::Beat(request) => {
                let response = coordinator.consumer_heartbeat(now, &caller(1), request);
                Response::Beat(response.map_err(|refusal| refusal.code))
            }
        };
        self.hold(group, Outcome::Answer { to, response });
    }

    fn commit(&mut self, at: usize) {
        let client = &self.seats[at].client;
        let Some(&partition) = self.rng.choice(&client.owned) else { return };
        let Some(topic) = self.stage.topics.name(partition.topic) else { return };
        self.next_offset += 1;
        let (group, offset) = (client.group, self.next_offset);
        let commit = self.stage.new_commit(
            (&client.member_id, client.generation),
            topic,
            partition.index,
            offset,
        );
        if self.stage.coordinator.commit(self.stage.now(), group, commit)
            == Ok(vec![ErrorCode::NONE])
        {
            for (_, other) in self.live_clients().filter(|(other, _)| *other != at) {
                let is_theirs = other.group == group && other.owned.contains(&partition);
                assert!(!is_theirs, "{client:?} committed to {partition:?} of {other:?}");
            }
            self.hold(group, Outcome::Committed { group, partition, offset });
        }
    }

    fn life(&mut self, group: &'static str) -> u32 {
        let found = self.stage.coordinator.groups.get(group).map(|group| &group.membership);
        let kind = (found.is_some(), matches!(found, Some(Membership::Consumer(_))));
        let life = self.lives.entry(group).or_default();
        *life = (kind.0, kind.1, life.2 + u32::from(kind != (life.0, life.1)));
        life.2
    }

    fn hold(&mut self, group: &'static str, outcome: Outcome) {
        let life = self.life(group);
        self.held.push((self.stage.coordinator.written(group), life, outcome));
    }

    /// Takes what the coordinator has put out.
    pub fn collect(&mut self) {
        let lives = GROUPS.map(|group| (group, self.life(group)));
        self.uncommitted.extend(self.stage.coordinator.take_batches());
        for (position, to, reply) in self.stage.coordinator.take_replies() {
            let Some(seat) = self.seats.iter().find(|seat| seat.awaits == Some(to)) else {
                continue;
            };
            let (_, life) = lives.iter().find(|life| life.0 == seat.client.group).unwrap();
            let response = match reply {
                Reply::Join(response) => Response::Join(response),
                Reply::Sync(response) => Response::Sync(response),
            };
            self.held.push((position, *life, Outcome::Answer { to, response }));
        }
    }

    fn commit_batches(&mut self, count: usize) {
        for (batch, position) in self.uncommitted.drain(..count) {
            self.stage.append(&batch);
            self.committed = position;
        }
    }

    fn release(&mut self) {
        let ready: Vec<_> = self.held.extract_if(.., |held| held.0 <= self.committed).collect();
        for (_, life, outcome) in ready {
            match outcome {
                Outcome::Committed { group, partition, offset } => {
                    self.acknowledged.insert((group, partition), offset);
                }
                Outcome::Answer { to, response } => {
                    let response = if self.is_lost() { Response::Lost } else { response };
                    self.deliver(to, life, response);
                }
            }
        }
    }

    fn deliver(&mut self, to: Ticket, life: u32, response: Response) {
        if let Some(seat) = self.seats.iter_mut().find(|seat| seat.awaits == Some(to)) {
            if matches!(response, Response::Join(_) | Response::Beat(Ok(_))) {
                seat.life = life;
            }
            seat.awaits = None;
            seat.client.receive(self.stage.elapsed, response, &self.stage.topics, &mut self.rng);
        }
    }

    /// The coordinator dies with only some of its batches replicated. The log may have been
    /// compacted by the time that the next replays it.
    pub fn fail_over(&mut self) {
        self.collect();
        let survivors = self.rng.usize(..=self.uncommitted.len());
        let is_whole = survivors == self.uncommitted.len();
        self.commit_batches(survivors);
        let describe = |stage: &Stage| {
            GROUPS.map(|id| (stage.coordinator.describe_consumer(id).ok(), stage.offsets_of(id)))
        };
        let before = describe(&self.stage);
        self.stage.compact(self.rng.usize(..=self.stage.log.len()), self.rng.bool());
        self.stage.reload();
        assert!(
            !is_whole || describe(&self.stage) == before,
            "replay gave other groups than {before:?}"
        );

        (self.uncommitted, self.held, self.committed) = Default::default();
        for ticket in self.seats.iter().filter_map(|seat| seat.awaits).collect::<Vec<_>>() {
            self.deliver(ticket, 0, Response::Lost);
        }
        self.check_offsets();
    }

    /// The clients that may be reading their partitions now.
    fn live_clients(&self) -> impl Iterator<Item = (usize, &Client)> {
        let seats = self.seats.iter().enumerate();
        let live =
            seats.filter(|(_, seat)| seat.is_running && seat.client.lease > self.stage.elapsed);
        live.map(|(at, seat)| (at, &seat.client))
    }

    /// No partition has two owners in one generation, even if one has long been cut off, and none
    /// has two at one time in any generations.
    fn check_owners(&self) {
        let running: Vec<_> = self.seats.iter().filter(|seat| seat.is_running).collect();
        for (at, one) in running.iter().enumerate() {
            for other in running[..at].iter().filter(|other| other.client.group == one.client.group)
            {
                let (a, b) = (&one.client, &other.client);
                let same_generation = (one.life, a.generation) == (other.life, b.generation);
                if same_generation || a.lease.min(b.lease) > self.stage.elapsed {
                    assert!(a.owned.is_disjoint(&b.owned), "two owners: {a:?} and {b:?}");
                }
            }
        }
    }

    fn check_offsets(&self) {
        let stored = GROUPS.map(|group| (group, self.stage.offsets_of(group)));
        for ((group, partition), offset) in &self.acknowledged {
            let Some(topic) = self.stage.topics.name(partition.topic) else { continue };
            let mut offsets =
                stored.iter().filter(|stored| stored.0 == *group).flat_map(|stored| &stored.1);
            let is_kept =
                offsets.any(|at| at.0 == topic && at.1 == partition.index && at.2 >= *offset);
            assert!(is_kept, "{group} lost offset {offset} of {partition:?}");
        }
    }
}
