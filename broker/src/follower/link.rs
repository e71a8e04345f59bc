//! The loop that fetches from one leader, for one shard.
//!
//! Each round asks for all partitions, and waits briefly for their appends. One that takes longer,
//! or has failed, sits out the next rounds, so that it holds up no other.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use spliceway_protocol::messages::{FetchRequest, FetchResponse, FetchedPartition, ReplicaState};
use spliceway_protocol::wire::Records;
use spliceway_protocol::{BrokerId, ErrorCode, LeaderEpoch, Offset};
use spliceway_replication::{Mismatch, PartitionId};
use tokio::sync::Notify;

use super::leader_of_unopened;
use super::line::{Line, dial, stalled};
use super::session::{Asked, Session};
use crate::engine::{self, Socket};
use crate::partition::{Fetched, Partition};
use crate::shard::Shard;

/// How long a round waits for its appends.
const PATIENCE: Duration = Duration::from_millis(20);

/// The pause after a failure doubles from the first of these to the second. Most failures are of a
/// leader that hears of its election a moment after its follower.
const MIN_PAUSE: Duration = Duration::from_millis(2);
const MAX_PAUSE: Duration = Duration::from_millis(500);

/// Between looks at a throttle that is used up.
const THROTTLED_PAUSE: Duration = Duration::from_millis(100);

/// Full responses that slow appends may hold in memory. At the limit nothing is asked for.
const MAX_HELD_RESPONSES: usize = 4;

#[derive(Default)]
struct Backoff {
    pause: Cell<Duration>,
    until: Cell<Option<Instant>>,
}

impl Backoff {
    fn note(&self, succeeded: bool) {
        let pause = (2 * self.pause.get()).clamp(MIN_PAUSE, MAX_PAUSE);
        self.pause.set(if succeeded { Duration::ZERO } else { pause });
        self.until.set((!succeeded).then(|| Instant::now() + pause));
    }
}

struct Track {
    partition: Rc<Partition>,
    backoff: Backoff,
}

/// One response, while its partitions take it in.
#[derive(Default)]
struct Round {
    bytes: Cell<usize>,
    unfinished: Cell<usize>,
}

pub(super) struct Link {
    shard: Rc<Shard>,
    leader: BrokerId,
    tracks: RefCell<BTreeMap<PartitionId, Rc<Track>>>,
    /// Partitions whose logs are still being opened.
    expected: RefCell<BTreeSet<PartitionId>>,
    held_bytes: Cell<usize>,
    /// There may be more to ask for than the last request did.
    has_news: Cell<bool>,
    changed: Notify,
    /// When the first partition that is pausing may ask again.
    resume: Cell<Option<Instant>>,
}

impl Link {
    pub(super) fn new(shard: Rc<Shard>, leader: BrokerId) -> Self {
        let (tracks, expected, held_bytes, has_news, changed, resume) = Default::default();
        Self { shard, leader, tracks, expected, held_bytes, has_news, changed, resume }
    }

    pub(super) fn add(&self, partition: Rc<Partition>) {
        let track = Track { partition, backoff: Backoff::default() };
        self.tracks.borrow_mut().insert(track.partition.id, Rc::new(track));
        self.announce();
    }

    pub(super) fn expect(&self, id: PartitionId) {
        self.expected.borrow_mut().insert(id);
    }

    fn announce(&self) {
        self.has_news.set(true);
        self.changed.notify_waiters();
    }

    async fn until(&self, condition: impl Fn() -> bool, limit: Option<Duration>) {
        let holds = async {
            while !condition() {
                self.changed.notified().await;
            }
        };
        tokio::select! {
            biased;
            () = holds => {}
            () = engine::sleep(limit.unwrap_or_default()), if limit.is_some() => {}
        }
    }

    /// Resolves when the last request is out of date, or after `limit`.
    async fn news(&self, limit: Option<Duration>) {
        let resume = self.resume.get().map(|at| at.saturating_duration_since(Instant::now()));
        self.until(|| self.has_news.get(), resume.into_iter().chain(limit).min()).await;
    }

    /// Drops the partitions that no longer follow this leader. False if none is left.
    fn is_needed(&self) -> bool {
        let mut tracks = self.tracks.borrow_mut();
        tracks.retain(|_, track| track.partition.following() == Some(self.leader));
        let mut expected = self.expected.borrow_mut();
        while expected
            .first()
            .is_some_and(|id| leader_of_unopened(&self.shard, *id) != Some(self.leader))
        {
            expected.pop_first();
        }
        !(self.shard.is_stopping() || (tracks.is_empty() && expected.is_empty()))
    }

    /// Returns when there is nothing more to follow.
    pub(super) async fn run(self: &Rc<Self>) {
        let backoff = Backoff::default();
        while self.is_needed() {
            let Err(error) = self.converse(&backoff).await else { continue };
            tracing::debug!("cannot fetch from broker {}: {error}", self.leader);
            backoff.note(false);
            self.has_news.set(false);
            self.until(|| self.has_news.get(), Some(backoff.pause.get())).await;
        }
    }

    async fn converse(self: &Rc<Self>, backoff: &Backoff) -> io::Result<()> {
        let (node, image) = (&self.shard.node, self.shard.catalog().image.clone());
        let epoch = node.cluster.me(&image).ok_or(io::ErrorKind::NotFound)?.epoch;
        drop(image);
        let socket = dial(&self.shard, self.leader).await?;
        let me = ReplicaState { replica_id: node.id.0, replica_epoch: epoch.0 };
        tokio::select! {
            biased;
            ended = self.fetch_rounds(&socket, me, backoff) => ended,
            () = stalled(&socket, node.cluster.timing.session) => Err(io::ErrorKind::TimedOut.into()),
        }
    }

    async fn fetch_rounds(
        self: &Rc<Self>,
        socket: &Socket,
        me: ReplicaState,
        backoff: &Backoff,
    ) -> io::Result<()> {
        let settings = &self.shard.node.settings;
        let (max_bytes, max_wait) =
            (settings.replica_fetch_response_max_bytes, settings.replica_fetch_wait_max);
        let (mut line, mut session) = (Line::new(socket, 2 * max_bytes), Session::default());
        while self.is_needed() {
            let request = FetchRequest {
                max_wait_ms: max_wait.as_millis() as i32,
                min_bytes: 1,
                max_bytes: max_bytes as i32,
                replica_state: me.clone(),
                ..self.questions(&mut session)
            };
            let response = line.fetch(&request, self.news(None)).await?;
            if response.error_code.is_error() {
                return Err(io::Error::other(response.error_code));
            }
            backoff.note(true);
            session.answered(&response);
            let round = self.take_in(&session, response);
            self.until(|| round.unfinished.get() == 0, Some(PATIENCE)).await;
            if session.is_empty() {
                // Even a fetch of nothing tells the leader that this broker is alive.
                self.news(Some(max_wait)).await;
            }
        }
        Ok(())
    }

    fn questions(&self, session: &mut Session) -> FetchRequest {
        self.has_news.set(false);
        self.resume.set(None);
        let limit = MAX_HELD_RESPONSES * self.shard.node.settings.replica_fetch_response_max_bytes;
        let (tracks, now) = (self.tracks.borrow(), Instant::now());
        let asking = tracks.iter().filter(|_| self.held_bytes.get() < limit);
        session.request(asking.filter_map(|(id, track)| Some((*id, self.question(track, now)?))))
    }

    fn question(&self, track: &Track, now: Instant) -> Option<Asked> {
        let node = &self.shard.node;
        let mut max_bytes = node.settings.replica_fetch_max_bytes;
        if is_throttled(&track.partition) {
            max_bytes = max_bytes.min(node.cluster.follower_throttle.allowance(node.cluster.now()));
        }
        let throttled = (max_bytes == 0).then(|| now + THROTTLED_PAUSE);
        if let Some(until) = track.backoff.until.get().filter(|until| *until > now).or(throttled) {
            self.resume.update(|first| Some(first.map_or(until, |first| first.min(until))));
            return None;
        }
        let (question, log_start) = track.partition.question()?;
        Some(Asked { question, log_start, max_bytes })
    }

    fn take_in(self: &Rc<Self>, session: &Session, response: FetchResponse) -> Rc<Round> {
        let round = Rc::<Round>::default();
        for topic in response.topics {
            for partition in topic.partitions {
                let id = PartitionId { topic: topic.topic_id, index: partition.index };
                let track = self.tracks.borrow().get(&id).cloned();
                if let Some((track, asked)) = track.zip(session.asked(id)) {
                    self.take_answer(&round, track, asked, partition);
                }
            }
        }
        round
    }

    fn take_answer(
        self: &Rc<Self>,
        round: &Rc<Round>,
        track: Rc<Track>,
        asked: Asked,
        sent: FetchedPartition,
    ) {
        let bytes = match answer(sent) {
            None => return track.backoff.note(false),
            Some(Ok(fetched)) if fetched.records.is_empty() => {
                track.backoff.note(true);
                return track.partition.note_answer(asked.question, &fetched);
            }
            Some(answer) => {
                let bytes = answer.as_ref().map_or(0, |fetched| fetched.records.len());
                if is_throttled(&track.partition) {
                    let cluster = &self.shard.node.cluster;
                    cluster.follower_throttle.spend(cluster.now(), bytes);
                }
                let taking = track.partition.take_answer(asked.question, answer);
                let (link, round) = (self.clone(), round.clone());
                engine::spawn(async move {
                    track.backoff.note(taking.await.is_ok());
                    link.finish(&round);
                });
                bytes
            }
        };
        round.unfinished.update(|count| count + 1);
        round.bytes.update(|all| all + bytes);
        self.held_bytes.update(|all| all + bytes);
    }

    /// Any slice of a response keeps all of it in memory.
    fn finish(&self, round: &Round) {
        round.unfinished.update(|count| count - 1);
        if round.unfinished.get() == 0 {
            self.held_bytes.update(|all| all - round.bytes.get());
        }
        self.announce();
    }
}

fn is_throttled(partition: &Partition) -> bool {
    partition.throttled().as_follower && !partition.replica().is_in_sync()
}

/// `None` for an error, which passes or ends with a new leader.
fn answer(sent: FetchedPartition) -> Option<Result<Fetched, Mismatch>> {
    let log_start = Offset::from_wire(sent.log_start_offset)?;
    let diverging = &sent.diverging_epoch;
    match (sent.error_code, LeaderEpoch::from_wire(diverging.epoch)) {
        (ErrorCode::OFFSET_OUT_OF_RANGE, _) => Some(Err(Mismatch::OutOfRange { start: log_start })),
        (ErrorCode::NONE, Some(epoch)) => {
            Some(Err(Mismatch::Diverges { epoch, end: Offset::from_wire(diverging.end_offset)? }))
        }
        (ErrorCode::NONE, None) => Some(Ok(Fetched {
            records: sent.records.map(Records::into_bytes).unwrap_or_default(),
            high_watermark: Offset(sent.high_watermark),
            log_start,
        })),
        _ => None,
    }
}
