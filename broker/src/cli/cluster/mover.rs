//! Carries out a plan, a few moves at a time.

use std::collections::{BTreeSet, VecDeque};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use spliceway_protocol::messages::*;
use spliceway_protocol::{BrokerId, ErrorCode};

use super::console::{Console, Progress};
use super::plan::Move;
use super::throttle::Throttle;
use super::view::{self, Partition, View, by_topic};
use crate::cli::client::{self, Admin, REQUEST_TIMEOUT_MS};
use crate::cli::text::{ids, numbers, some_of};

/// Small moves end at once, and the pause between looks doubles while none does.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// How long one broker is believed when it says that no move has ended.
const TRUST: Duration = Duration::from_secs(10);
/// How long the brokers may take to hear of a move, before it counts as cancelled.
const HEARSAY: Duration = Duration::from_secs(5);
/// How long to wait for a broker or a leader to return, once nothing else is left to do.
const BLOCKED_PATIENCE: Duration = Duration::from_secs(10);
/// Partitions in one request, for the changes that copy nothing.
const MAX_AT_ONCE: usize = 1000;

/// Every move that is left needs a broker that is down.
#[derive(Debug, thiserror::Error)]
#[error("cannot move {partitions}, because {causes}")]
pub struct Blocked {
    partitions: String,
    causes: String,
}

struct Running<'a> {
    planned: &'a Move,
    /// When a broker last agreed that it is under way.
    confirmed: Instant,
}

pub struct Mover<'a> {
    admin: &'a mut Admin,
    throttle: &'a Throttle,
    max_moves: usize,
    progress: Progress,
    waiting: VecDeque<&'a Move>,
    running: Vec<Running<'a>>,
}

impl<'a> Mover<'a> {
    pub fn new(
        admin: &'a mut Admin,
        throttle: &'a Throttle,
        console: Console,
        moves: &'a [Move],
        max_moves: usize,
    ) -> Self {
        let bytes = moves.iter().map(Move::bytes).fold(0, u64::saturating_add);
        let progress = Progress::new(console, moves.len(), bytes);
        let (waiting, running) = (moves.iter().collect(), Vec::new());
        Self { admin, throttle, max_moves, progress, waiting, running }
    }

    pub fn run(mut self, mut view: View) -> anyhow::Result<()> {
        let (mut pause, mut trusted_since) = (SHORTEST_PAUSE, Instant::now());
        let mut blocked_since = None;
        while self.left().next().is_some() {
            self.start_more(&view)?;
            thread::sleep(pause);
            let topics = self.running.iter().map(|it| it.planned.partition.topic.as_str());
            view = View::read_topics(self.admin, Some(topics.collect()))?;
            if self.end_finished(&view)? {
                (pause, trusted_since) = (SHORTEST_PAUSE, Instant::now());
            } else {
                pause = LONGEST_PAUSE.min(2 * pause);
                if trusted_since.elapsed() > TRUST {
                    self.admin.turn_to_another();
                    trusted_since = Instant::now();
                }
            }
            let copied = self.copied_bytes();
            self.progress.update(self.running.len(), copied);
            self.check_blocked(&view, &mut blocked_since)?;
        }
        Ok(())
    }

    fn left(&self) -> impl Iterator<Item = &'a Move> {
        self.running.iter().map(|running| running.planned).chain(self.waiting.iter().copied())
    }

    /// A blocked move takes no place, so the loss of a broker holds up only the moves that need it.
    fn start_more(&mut self, view: &View) -> anyhow::Result<()> {
        let copies = |planned: &Move| planned.added().next().is_some();
        let is_free = |planned: &Move| blocker(view, planned).is_none();
        let busy = self.running.iter().filter(|it| copies(it.planned) && is_free(it.planned));
        let mut places = self.max_moves.saturating_sub(busy.count());
        let mut starting = Vec::new();
        self.waiting.retain(|&planned| {
            let may_start = is_free(planned) && (places > 0 || !copies(planned));
            let starts = planned.is_under_way || (may_start && starting.len() < MAX_AT_ONCE);
            if starts {
                places = places.saturating_sub(copies(planned).into());
                starting.push(planned);
            }
            !starts
        });
        if starting.is_empty() {
            return Ok(());
        }
        let running = self.running.iter().map(|running| running.planned);
        self.throttle.cover(self.admin, running.chain(starting.iter().copied()))?;
        reassign(self.admin, &starting)?;
        let confirmed = Instant::now();
        self.running.extend(starting.into_iter().map(|planned| Running { planned, confirmed }));
        Ok(())
    }

    /// Returns whether any has ended.
    fn end_finished(&mut self, view: &View) -> anyhow::Result<bool> {
        let before = self.running.len();
        for Running { planned, confirmed } in std::mem::take(&mut self.running) {
            let Move { partition: name, to, .. } = planned;
            match view.partition(name) {
                Some(now) if now.target == *to && now.is_moving() => {
                    self.running.push(Running { planned, confirmed: Instant::now() });
                }
                Some(now) if now.target == *to => {
                    self.progress.end_move(planned.bytes(), format!("{name} is on {}", ids(to)));
                }
                _ if confirmed.elapsed() < HEARSAY => {
                    self.running.push(Running { planned, confirmed })
                }
                None => self.progress.end_move(planned.bytes(), format!("{name} was deleted")),
                Some(_) => {
                    self.admin.turn_to_another();
                    let second = View::read_topics(self.admin, Some([name.topic.as_str()].into()))?;
                    if second.partition(name).is_some_and(|now| now.target != *to) {
                        bail!("someone else has cancelled or changed the move of {name}");
                    }
                    self.running.push(Running { planned, confirmed });
                }
            }
        }
        Ok(self.running.len() < before)
    }

    /// Only for show, so a broker that does not answer counts as having nothing.
    fn copied_bytes(&mut self) -> u64 {
        let moves = self.running.iter().map(|running| running.planned);
        let mut copied = 0_u64;
        for broker in moves.clone().flat_map(Move::added).collect::<BTreeSet<_>>() {
            let arriving = moves.clone().filter(|planned| planned.added().any(|b| b == broker));
            let names = arriving.clone().map(|planned| &planned.partition).collect();
            let sizes = view::replica_sizes(self.admin, broker, Some(names)).unwrap_or_default();
            let parts = arriving.filter_map(|it| Some(it.size.min(*sizes.get(&it.partition)?)));
            copied = parts.fold(copied, u64::saturating_add);
        }
        copied
    }

    fn check_blocked(&mut self, view: &View, since: &mut Option<Instant>) -> anyhow::Result<()> {
        let causes: Option<BTreeSet<_>> = self.left().map(|it| blocker(view, it)).collect();
        let Some(causes) = causes.filter(|causes| !causes.is_empty()).map(some_of) else {
            *since = None;
            return Ok(());
        };
        match since {
            None => {
                let seconds = BLOCKED_PATIENCE.as_secs();
                self.progress.say(format!("Waiting up to {seconds} s, because {causes}."));
                *since = Some(Instant::now());
            }
            Some(since) if since.elapsed() > BLOCKED_PATIENCE => {
                let partitions = some_of(self.left().map(|planned| &planned.partition));
                bail!(Blocked { partitions, causes });
            }
            Some(_) => {}
        }
        Ok(())
    }
}

/// What keeps a move from getting on.
fn blocker(view: &View, planned: &Move) -> Option<String> {
    let is_offline = view.partition(&planned.partition).is_some_and(|it| it.leader.is_none());
    let is_down = |broker: &BrokerId| !view.is_live(*broker);
    let only_the_dead = planned.to.iter().all(is_down).then(|| planned.to[0]);
    match planned.added().find(is_down).or(only_the_dead) {
        Some(broker) => Some(format!("broker {broker} is down")),
        None => is_offline.then(|| format!("{} is offline", planned.partition)),
    }
}

/// Asking for a move again changes nothing, so the request is safe to repeat.
fn reassign(admin: &mut Admin, moves: &[&Move]) -> anyhow::Result<()> {
    let entries = moves.iter().map(|Move { partition, to, .. }| {
        (partition, ReassignablePartition { index: partition.index, replicas: Some(numbers(to)) })
    });
    let request = AlterPartitionReassignmentsRequest {
        timeout_ms: REQUEST_TIMEOUT_MS,
        topics: by_topic(entries, |name, partitions| ReassignableTopic { name, partitions }),
        ..Default::default()
    };
    admin.retry(|link| {
        let response = link.call(&request)?;
        client::check(response.error_code, &response.error_message)
            .context("cannot start moves")?;
        response
            .topics
            .iter()
            .try_for_each(|topic| check_each("move", &topic.name, &topic.partitions, &[]))
    })
}

/// Hands each partition to its preferred leader if that is in sync, and returns how many it asked for.
pub fn elect_preferred(admin: &mut Admin) -> anyhow::Result<usize> {
    let is_due = |Partition { target, leader, in_sync, .. }: &&Partition| {
        leader.is_some_and(|leader| leader != target[0]) && in_sync.contains(&target[0])
    };
    let view = View::read(admin)?;
    let due: Vec<_> = view.partitions.iter().filter(is_due).map(|it| &it.name).collect();
    for some in due.chunks(MAX_AT_ONCE) {
        let entries = some.iter().map(|&name| (name, name.index));
        let request = ElectLeadersRequest {
            election_type: ElectLeadersRequest::PREFERRED,
            topics: Some(by_topic(entries, |name, partitions| ElectionTopic { name, partitions })),
            timeout_ms: REQUEST_TIMEOUT_MS,
        };
        let harmless = [ErrorCode::ELECTION_NOT_NEEDED, ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE];
        admin.retry(|link| {
            let response = link.call(&request)?;
            client::check(response.error_code, &None).context("cannot elect leaders")?;
            response.topics.iter().try_for_each(|topic| {
                check_each("elect a leader for", &topic.name, &topic.partitions, &harmless)
            })
        })?;
    }
    Ok(due.len())
}

/// A topic that was deleted meanwhile needs nothing any more.
fn check_each(
    action: &str,
    topic: &str,
    outcomes: &[PartitionOutcome],
    harmless: &[ErrorCode],
) -> anyhow::Result<()> {
    for PartitionOutcome { index, error_code: code, error_message } in outcomes {
        if *code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION && !harmless.contains(code) {
            client::check(*code, error_message)
                .with_context(|| format!("cannot {action} {topic}-{index}"))?;
        }
    }
    Ok(())
}
