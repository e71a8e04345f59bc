//! Members that commit offsets flat out, each waiting for one answer before it commits again.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use spliceway_protocol::frame::{RequestHeader, decode_response, encode_request};
use spliceway_protocol::messages::{OffsetCommitRequest, OffsetFetchRequest};

use super::link::{Link, Poller, Token};
use super::worker::{MAX_EVENTS, STALL};
use super::{CLIENT_ID, Tally};
use crate::cluster::{Session, Topic};
use crate::member::{Member, offsets_in};

struct Committer {
    link: Link,
    header: RequestHeader,
    commit: OffsetCommitRequest,
    check: OffsetFetchRequest,
    /// The last that it sent, for all its partitions.
    offset: i64,
    asked: Instant,
}

impl Committer {
    fn ask(&mut self, buffer: &mut Vec<u8>) -> Result<()> {
        self.offset += 1;
        let partitions = self.commit.topics.iter_mut().flat_map(|topic| &mut topic.partitions);
        partitions.for_each(|partition| partition.committed_offset = self.offset);
        self.header.correlation_id = self.offset as i32;
        buffer.clear();
        encode_request(buffer, self.header, CLIENT_ID, &self.commit);
        self.asked = Instant::now();
        ensure!(self.link.send(buffer)? == buffer.len(), "an idle socket did not take a commit");
        Ok(())
    }

    /// False if the answer has not all arrived.
    fn take_answer(&mut self, tally: &mut Tally) -> Result<bool> {
        self.link.receive()?;
        let Some(frame) = self.link.next_frame() else { return Ok(false) };
        let (id, answer) = decode_response::<OffsetCommitRequest>(&frame, self.header.version)?;
        ensure!(id == self.header.correlation_id, "a response answers no request");
        for partition in answer.topics.iter().flat_map(|topic| &topic.partitions) {
            ensure!(!partition.error_code.is_error(), "a commit got {}", partition.error_code);
        }
        tally.requests += 1;
        tally.record_latency(self.asked.elapsed());
        Ok(true)
    }
}

pub struct Committers {
    poller: Poller,
    committers: Vec<Committer>,
}

impl Committers {
    pub fn new(members: Vec<Member>, topic: &Topic) -> Result<Self> {
        let poller = Poller::new()?;
        let adopt = |(index, member): (usize, Member)| {
            Ok(Committer {
                header: RequestHeader::new::<OffsetCommitRequest>(
                    member.session.version::<OffsetCommitRequest>()?,
                    0,
                ),
                commit: member.commit(topic, 0),
                check: member.offsets(topic),
                link: poller.adopt(member.session, Token::Consumer(index))?,
                offset: 0,
                asked: Instant::now(),
            })
        };
        let committers = members.into_iter().enumerate().map(adopt).collect::<Result<_>>()?;
        Ok(Self { poller, committers })
    }

    /// Ends once the commits that were sent in time have been answered.
    pub fn run(&mut self, duration: Duration) -> Result<Tally> {
        let end = Instant::now() + duration;
        let (mut tally, mut buffer) = (Tally::default(), Vec::new());
        let mut events = Vec::with_capacity(MAX_EVENTS);
        self.committers.iter_mut().try_for_each(|committer| committer.ask(&mut buffer))?;
        let mut waiting = self.committers.len();
        while waiting > 0 {
            self.poller.wait(&mut events, STALL)?;
            ensure!(Instant::now() < end + STALL, "the broker has not answered for {STALL:?}");
            let is_over = Instant::now() >= end;
            for event in &events {
                let (Token::Consumer(index) | Token::Producer(index)) = event.data.into();
                let committer = self.committers.get_mut(index).context("an unknown connection")?;
                match committer.take_answer(&mut tally)? {
                    true if is_over => waiting -= 1,
                    true => committer.ask(&mut buffer)?,
                    false => {}
                }
            }
        }
        Ok(tally)
    }

    /// Checks that the coordinator has each member's last commit.
    pub fn verify(&self, coordinator: &mut Session) -> Result<()> {
        for Committer { check, offset, .. } in &self.committers {
            let stored = offsets_in(coordinator.call(check)?)?;
            let is_kept = !stored.is_empty() && stored.iter().all(|stored| stored == offset);
            ensure!(is_kept, "offset {offset} was committed, and {stored:?} stored");
        }
        Ok(())
    }
}
