//! A follower's side of a fetch session (KIP-227): it sends only the questions that have changed.

use foldhash::HashMap;
use spliceway_protocol::messages::{
    FetchPartition, FetchRequest, FetchResponse, FetchTopic, ForgottenTopic,
};
use spliceway_protocol::{LeaderEpoch, Offset, Uuid};
use spliceway_replication::{PartitionId, Question};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Asked {
    pub(super) question: Question,
    pub(super) log_start: Offset,
    pub(super) max_bytes: usize,
}

#[derive(Default)]
pub(super) struct Session {
    id: i32,
    epoch: i32,
    /// What the leader has been asked, each with the last round that still wanted it.
    asked: HashMap<PartitionId, (Asked, u64)>,
    round: u64,
}

impl Session {
    pub(super) fn is_empty(&self) -> bool {
        self.asked.is_empty()
    }

    pub(super) fn asked(&self, id: PartitionId) -> Option<Asked> {
        self.asked.get(&id).map(|(asked, _)| *asked)
    }

    /// The request that leaves the leader with just `questions`, which are in order of topics.
    pub(super) fn request(
        &mut self,
        questions: impl Iterator<Item = (PartitionId, Asked)>,
    ) -> FetchRequest {
        let mut request =
            FetchRequest { session_id: self.id, session_epoch: self.epoch, ..Default::default() };
        self.round += 1;
        for (id, asked) in questions {
            let before = self.asked.insert(id, (asked, self.round));
            if self.id == 0 || before.is_none_or(|(before, _)| before != asked) {
                if request.topics.last().is_none_or(|topic| topic.topic_id != id.topic) {
                    request.topics.push(FetchTopic { topic_id: id.topic, ..Default::default() });
                }
                let topic = request.topics.last_mut().expect("the topic was added");
                topic.partitions.push(partition(id.index, asked));
            }
        }
        let mut forgotten = HashMap::<Uuid, Vec<i32>>::default();
        for (id, _) in self.asked.extract_if(|_, (_, round)| *round != self.round) {
            forgotten.entry(id.topic).or_default().push(id.index);
        }
        let topic =
            |(topic_id, partitions)| ForgottenTopic { topic_id, partitions, ..Default::default() };
        request.forgotten_topics = forgotten.into_iter().map(topic).collect();
        request
    }

    /// Without a session in the response, the next request asks for a new one.
    pub(super) fn answered(&mut self, response: &FetchResponse) {
        self.id = response.session_id;
        self.epoch = if self.id == 0 { 0 } else { self.epoch.checked_add(1).unwrap_or(1) };
    }
}

fn partition(index: i32, Asked { question, log_start, max_bytes }: Asked) -> FetchPartition {
    FetchPartition {
        index,
        current_leader_epoch: question.epoch.0,
        fetch_offset: question.position.offset.0,
        last_fetched_epoch: LeaderEpoch::to_wire(question.position.last_epoch),
        log_start_offset: log_start.0,
        partition_max_bytes: max_bytes as i32,
        ..Default::default()
    }
}
