//! Incremental fetch sessions (KIP-227).

use spliceway_protocol::messages::{FetchRequest, ForgottenTopic};

use super::fetch::park;
use super::{batch, unknown_topic, with};
use crate::harness::Topic;
use crate::harness::requests::{self, fetch};
use crate::session::Session;

scenarios![
    by_name,
    by_id,
    waiting,
    wrong_epochs,
    fairness,
    failing_partitions,
    another_connection,
    mixed_versions
];

const NEWEST: i16 = 18;

/// The client's side of a session.
struct Fetcher {
    version: i16,
    id: i32,
    epoch: i32,
}

impl Fetcher {
    fn open(s: &mut Session<'_>, version: i16, request: FetchRequest) -> Self {
        let answer = s.ask_at(version, "opening", &FetchRequest { session_epoch: 0, ..request });
        Self { version, id: answer.expect("an answer").session_id, epoch: 0 }
    }

    fn next(&mut self, request: FetchRequest) -> FetchRequest {
        self.epoch += 1;
        FetchRequest { session_id: self.id, session_epoch: self.epoch, ..request }
    }

    fn ask(&mut self, s: &mut Session<'_>, step: &str, request: FetchRequest) {
        s.ask_at(self.version, step, &self.next(request));
    }

    fn ask_unchanged(&mut self, s: &mut Session<'_>, step: &str) {
        self.ask(s, step, FetchRequest::default());
    }
}

fn forgetting(topic: &Topic, partitions: &[i32]) -> FetchRequest {
    let (name, partitions) = (topic.name.clone(), partitions.into());
    let forgotten_topics = vec![ForgottenTopic { name, topic_id: topic.id, partitions }];
    FetchRequest { forgotten_topics, ..Default::default() }
}

fn by_name(s: &mut Session<'_>) {
    life(s, 7);
}

fn by_id(s: &mut Session<'_>) {
    life(s, NEWEST);
}

fn life(s: &mut Session<'_>, version: i16) {
    let topic = s.topic("t", 3, &[]);
    s.fill(&topic, 0, [batch(2)]);
    let mut fetcher = Fetcher::open(s, version, fetch(&topic, &[(0, 0), (1, 0)]));
    fetcher.ask_unchanged(s, "the same position again");
    fetcher.ask(s, "moving to the end", fetch(&topic, &[(0, 2)]));
    s.fill(&topic, 1, [batch(1)]);
    fetcher.ask_unchanged(s, "a write to an unlisted partition");
    fetcher.ask(s, "adding a partition", fetch(&topic, &[(1, 1), (2, 0)]));
    s.connection.ask(&requests::delete_records(&topic, 0, 1));
    fetcher.ask_unchanged(s, "a new log start");
    fetcher.ask_unchanged(s, "nothing new");
    s.fill(&topic, 1, [batch(1)]);
    fetcher.ask(s, "only a new high watermark", fetch(&topic, &[(1, 2)]));
    s.fill(&topic, 1, [batch(1)]);
    fetcher.ask(s, "forgetting a partition with data", forgetting(&topic, &[1, 9]));
    fetcher.ask(s, "forgetting the rest", forgetting(&topic, &[0, 2]));
    fetcher.ask_unchanged(s, "after the last partition");
}

fn waiting(s: &mut Session<'_>) {
    let topic = s.topic("t", 3, &[]);
    s.fill(&topic, 0, [batch(1)]);
    let mut fetcher = Fetcher::open(s, NEWEST, fetch(&topic, &[(0, 1), (1, 0), (2, 0)]));
    let parked = park(s, "listing nothing", fetcher.next(FetchRequest::default()), 1);
    s.connect().produce(&topic, 1, &batch(1));
    parked.finish(s, "listing nothing");
}

fn wrong_epochs(s: &mut Session<'_>) {
    let topic = s.topic("t", 1, &[]);
    let at = |session_id, session_epoch| FetchRequest {
        session_id,
        session_epoch,
        ..fetch(&topic, &[(0, 0)])
    };
    let id = Fetcher::open(s, NEWEST, at(0, 0)).id;
    s.ask("an epoch ahead", &at(id, 2));
    s.ask("the right epoch", &at(id, 1));
    s.ask("the same epoch again", &at(id, 1));
    s.ask("an epoch below -1", &at(id, -2));
    s.ask("an unknown session", &at(id ^ 0x5555, 1));
    s.ask("an epoch without a session", &at(0, 1));
    s.ask("closing an unknown session", &at(id ^ 0x5555, -1));
    let new_id = s.ask("starting again", &at(id, 0)).expect("an answer").session_id;
    s.ask("the replaced session", &at(id, 2));
    s.ask("closing", &at(new_id, -1));
    s.ask("the closed session", &at(new_id, 1));
    s.ask("opening with no partitions", &with(at(0, 0), |r| r.topics.clear()));
}

fn fairness(s: &mut Session<'_>) {
    let topic = s.topic("t", 3, &[]);
    for partition in 0..3 {
        s.fill(&topic, partition, [batch(1)]);
    }
    let mut fetcher = Fetcher::open(s, NEWEST, fetch(&topic, &[(0, 0), (1, 0), (2, 0)]));
    for turn in 0..4 {
        let one_batch = FetchRequest { max_bytes: 1, ..Default::default() };
        fetcher.ask(s, &format!("turn {turn}"), one_batch);
    }
}

fn failing_partitions(s: &mut Session<'_>) {
    let (topic, doomed) = (s.topic("t", 1, &[]), s.topic("doomed", 1, &[]));
    let mut request = fetch(&topic, &[(0, 5), (1, 0)]);
    request
        .topics
        .extend([&doomed, &unknown_topic()].map(|t| fetch(t, &[(0, 0)]).topics.remove(0)));
    let mut fetcher = Fetcher::open(s, NEWEST, request);
    fetcher.ask_unchanged(s, "errors are repeated");
    fetcher.ask(s, "the end of an error is reported", fetch(&topic, &[(0, 0)]));
    fetcher.ask(s, "forgetting an unknown topic", forgetting(&unknown_topic(), &[0]));
    s.connection.delete_topic(&doomed);
    s.settle();
    fetcher.ask_unchanged(s, "a deleted topic");
    s.topic("doomed", 1, &[]);
    fetcher.ask_unchanged(s, "a topic that took its name");
}

fn another_connection(s: &mut Session<'_>) {
    let topic = s.topic("t", 1, &[]);
    let mut fetcher = Fetcher::open(s, NEWEST, fetch(&topic, &[(0, 0)]));
    s.connection = s.connect();
    fetcher.ask_unchanged(s, "continuing");
}

fn mixed_versions(s: &mut Session<'_>) {
    let topic = s.topic("t", 1, &[]);
    for (opened, continued) in [(12, 13), (13, 12), (13, NEWEST)] {
        let fetcher = Fetcher::open(s, opened, fetch(&topic, &[(0, 0)]));
        let step = format!("from v{opened} to v{continued}");
        Fetcher { version: continued, ..fetcher }.ask_unchanged(s, &step);
    }
}
