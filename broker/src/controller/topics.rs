//! Plans the creation of topics and partitions.

use std::sync::Arc;

use spliceway_protocol::messages::{
    CreatableAssignment, CreatableTopic, CreatePartitionsTopic, DescribeQuorumRequest,
};
use spliceway_protocol::{BrokerId, ErrorCode, Uuid};
use spliceway_replication::{Configs, Image, Record, Topic};

use super::partitions::check_brokers;
use super::{Plan, Refusal, configs, placement};
use crate::settings::{Layers, MAX_NEW_PARTITIONS, Settings, quote};

/// Leaves room for a partition number in a directory name of 255 bytes.
const MAX_NAME_BYTES: usize = 249;

/// Kafka's tools treat it specially.
const METADATA_TOPIC: &str = DescribeQuorumRequest::METADATA_TOPIC;

type Assignments = Vec<Vec<BrokerId>>;

/// Whether the topic holds the state of coordinators.
pub fn is_internal(name: &str) -> bool {
    matches!(name, "__consumer_offsets" | "__transaction_state" | "__share_group_state")
}

pub fn check_name(name: &str) -> Result<(), Refusal> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    let rule = if matches!(name, "" | "." | "..") {
        "it may not be empty, '.' or '..'".into()
    } else if name.len() > MAX_NAME_BYTES {
        format!("it may have at most {MAX_NAME_BYTES} characters")
    } else if !name.chars().all(is_legal) {
        "it may contain only ASCII letters, digits, '.', '_' and '-'".into()
    } else {
        return Ok(());
    };
    let message = format!("Topic name '{}' is invalid: {rule}.", quote(name));
    Err(Refusal::new(ErrorCode::INVALID_TOPIC_EXCEPTION, message))
}

pub fn find<'a>(image: &'a Image, name: &str) -> Result<&'a Arc<Topic>, Refusal> {
    image.topic(name).ok_or_else(|| {
        let message = format!("Topic '{}' does not exist.", quote(name));
        Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, message)
    })
}

/// What a plan gives a new topic.
pub struct NewTopic {
    pub id: Uuid,
    pub partitions: i32,
    pub replication_factor: i16,
    pub configs: Configs,
}

/// Plans the new partitions of one request.
pub struct Planner<'a> {
    settings: &'a Settings,
    node: BrokerId,
    partitions_left: usize,
}

impl<'a> Planner<'a> {
    pub fn new(settings: &'a Settings, node: BrokerId) -> Self {
        Self { settings, node, partitions_left: MAX_NEW_PARTITIONS }
    }

    pub fn create(&mut self, image: &Image, topic: &CreatableTopic) -> Plan<NewTopic> {
        check_new_name(image, &topic.name)?;
        let configs = configs::for_new_topic(Layers::new(self.settings, image, self.node), topic)?;
        let assignments = if topic.assignments.is_empty() {
            self.by_counts(image, topic)?
        } else {
            self.by_hand(image, topic)?
        };
        let id = Uuid::random();
        let planned = NewTopic {
            id,
            partitions: assignments.len() as i32,
            replication_factor: assignments[0].len() as i16,
            configs: configs.clone(),
        };
        Ok((Record::CreateTopic { id, name: topic.name.clone(), assignments, configs }, planned))
    }

    pub fn grow(&mut self, image: &Image, request: &CreatePartitionsTopic) -> Plan<()> {
        let topic = find(image, &request.name)?;
        if is_internal(&topic.name) {
            let message = format!(
                "More partitions in {} would move every id away from its records.",
                topic.name
            );
            return Err(Refusal::new(ErrorCode::INVALID_TOPIC_EXCEPTION, message));
        }
        let (present, wanted) = (topic.partitions.len(), request.count);
        let more = usize::try_from(wanted).unwrap_or(0).saturating_sub(present);
        if more == 0 {
            let message = format!("The topic has {present} partition(s); {wanted} is no increase.");
            return Err(Refusal::new(ErrorCode::INVALID_PARTITIONS, message));
        }
        let replicas = topic.partitions[0].target().len();
        let assignments = match &request.assignments {
            None => self.place(image, more, replicas)?,
            Some(given) if given.len() == more => {
                self.adopt(image, replicas, given.iter().map(|assignment| &assignment.broker_ids))?
            }
            Some(given) => {
                let given = given.len();
                return Err(misassigned(format!(
                    "{given} assignment(s) for {more} new partition(s)."
                )));
            }
        };
        Ok((Record::AddPartitions { id: topic.id, assumed_count: present as u32, assignments }, ()))
    }

    fn by_counts(&mut self, image: &Image, topic: &CreatableTopic) -> Result<Assignments, Refusal> {
        let count = |given: i32, default: i32, what: &str, code| match given {
            -1 => Ok(default as usize),
            1.. => Ok(given as usize),
            _ => Err(Refusal::new(
                code,
                format!("{what} must be at least 1, or -1 for the default."),
            )),
        };
        let replicas = count(
            topic.replication_factor.into(),
            self.settings.default_replication_factor.into(),
            "The replication factor",
            ErrorCode::INVALID_REPLICATION_FACTOR,
        )?;
        let partitions = count(
            topic.num_partitions,
            self.settings.num_partitions,
            "The number of partitions",
            ErrorCode::INVALID_PARTITIONS,
        )?;
        self.place(image, partitions, replicas)
    }

    fn by_hand(&mut self, image: &Image, topic: &CreatableTopic) -> Result<Assignments, Refusal> {
        if topic.num_partitions != -1 || topic.replication_factor != -1 {
            return Err(Refusal::invalid_request(
                "With assignments, the number of partitions and the replication factor must be -1.",
            ));
        }
        let mut given: Vec<&CreatableAssignment> = topic.assignments.iter().collect();
        given.sort_by_key(|assignment| assignment.index);
        if !given.iter().zip(0..).all(|(assignment, index)| assignment.index == index) {
            return Err(misassigned("Assignments must number the partitions 0, 1, 2 and so on."));
        }
        self.adopt(
            image,
            given[0].broker_ids.len(),
            given.iter().map(|assignment| &assignment.broker_ids),
        )
    }

    fn place(
        &mut self,
        image: &Image,
        partitions: usize,
        replicas: usize,
    ) -> Result<Assignments, Refusal> {
        let brokers = image.brokers().count();
        let too_few = || {
            let message = format!(
                "A replication factor of {replicas} needs more than the {brokers} broker(s)."
            );
            Refusal::new(ErrorCode::INVALID_REPLICATION_FACTOR, message)
        };
        if replicas <= brokers {
            self.spend(partitions)?;
        }
        placement::place(image, partitions, replicas).ok_or_else(too_few)
    }

    /// Checks assignments that the client chose.
    fn adopt<'b>(
        &mut self,
        image: &Image,
        replicas: usize,
        given: impl ExactSizeIterator<Item = &'b Vec<i32>>,
    ) -> Result<Assignments, Refusal> {
        self.spend(given.len())?;
        let check = |ids: &Vec<i32>| match check_brokers(image, ids)? {
            ids if ids.len() != replicas => {
                Err(misassigned(format!("Each partition needs {replicas} replica(s).")))
            }
            ids if !ids.iter().any(|id| image.is_active(*id)) => {
                Err(misassigned("A partition needs a broker that is running."))
            }
            ids => Ok(ids),
        };
        given.map(check).collect()
    }

    fn spend(&mut self, partitions: usize) -> Result<(), Refusal> {
        self.partitions_left = self.partitions_left.checked_sub(partitions).ok_or_else(|| {
            let message =
                format!("One request may create at most {MAX_NEW_PARTITIONS} partitions.");
            Refusal::new(ErrorCode::POLICY_VIOLATION, message)
        })?;
        Ok(())
    }
}

fn check_new_name(image: &Image, name: &str) -> Result<(), Refusal> {
    if name == METADATA_TOPIC {
        return Err(Refusal::invalid_request(format!("The name {METADATA_TOPIC} is reserved.")));
    }
    check_name(name)?;
    if image.topic(name).is_some() {
        // Scripts look for these very words in the output of kafka-topics.
        let message = format!("Topic '{name}' already exists.");
        return Err(Refusal::new(ErrorCode::TOPIC_ALREADY_EXISTS, message));
    }
    Ok(())
}

pub(super) fn misassigned(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, message)
}
