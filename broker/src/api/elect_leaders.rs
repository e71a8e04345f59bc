//! ElectLeaders: back to the preferred replica, or to whichever is left (KIP-460).

use std::iter::repeat;

use spliceway_protocol::ErrorCode;
use spliceway_protocol::messages::{
    AclOperation, ElectLeadersRequest, ElectLeadersResponse, ElectedTopic, ElectionTopic,
};
use spliceway_replication::{Election, Image, PartitionState};

use super::Context;
use crate::access::Resource;
use crate::controller::{MAX_CHANGES, Refusal, partitions};

pub(super) async fn handle(cx: &Context, request: ElectLeadersRequest) -> ElectLeadersResponse {
    let election = match check(cx, request.election_type) {
        Ok(election) => election,
        Err(refusal) => {
            let error_code = refusal.code;
            let topics = answers(request.topics.unwrap_or_default(), repeat(Err(refusal)));
            return ElectLeadersResponse { error_code, topics, ..Default::default() };
        }
    };
    let is_for_all = request.topics.is_none();
    let topics = request.topics.unwrap_or_else(|| in_need(&cx.image(), election));
    let asked =
        topics.iter().flat_map(|topic| topic.partitions.iter().map(|index| (&topic.name, *index)));
    let mut results = Vec::new();
    for asked in asked.collect::<Vec<_>>().chunks(MAX_CHANGES) {
        let plan = |image: &Image, &(topic, index): &(&String, i32)| {
            partitions::elect(image, topic, index, election)
        };
        results.extend(cx.node().controller.change(asked, false, plan).await);
    }

    let mut topics = answers(topics, results.into_iter());
    // Another broker may have been quicker, and nobody asked about these by name.
    for topic in topics.iter_mut().filter(|_| is_for_all) {
        topic.partitions.retain(|it| it.error_code != ErrorCode::ELECTION_NOT_NEEDED);
    }
    ElectLeadersResponse { topics, ..Default::default() }
}

fn check(cx: &Context, election_type: i8) -> Result<Election, Refusal> {
    cx.permit(AclOperation::ALTER, Resource::Cluster)?;
    match election_type {
        ElectLeadersRequest::PREFERRED => Ok(Election::Preferred),
        ElectLeadersRequest::UNCLEAN => Ok(Election::Unclean),
        other => Err(Refusal::invalid_request(format!("Unknown election type {other}."))),
    }
}

fn answers(
    topics: Vec<ElectionTopic>,
    mut results: impl Iterator<Item = Result<(), Refusal>>,
) -> Vec<ElectedTopic> {
    let topics = topics.into_iter().map(|ElectionTopic { name, partitions }| {
        let outcomes = partitions.into_iter().zip(&mut results);
        ElectedTopic {
            name,
            partitions: outcomes.map(|(index, it)| partitions::outcome(index, it)).collect(),
        }
    });
    topics.collect()
}

fn in_need(image: &Image, election: Election) -> Vec<ElectionTopic> {
    let needs = |state: &PartitionState| match election {
        Election::Preferred => state.leader != Some(state.replicas[0]),
        Election::Unclean => state.leader.is_none(),
    };
    let topics = image.topics().map(|topic| {
        let needy = (0..).zip(&topic.partitions).filter(|(_, state)| needs(state));
        ElectionTopic {
            name: topic.name.clone(),
            partitions: needy.map(|(index, _)| index).collect(),
        }
    });
    topics.collect()
}
