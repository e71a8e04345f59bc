//! Asks for reassignments, in the background: the cluster is often in no state to answer.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, ensure};
use spliceway_protocol::messages::{
    AlterPartitionReassignmentsRequest, ReassignablePartition, ReassignableTopic,
};

use super::fault::PartitionName;
use super::node::{CLIENT_PORT, address};
use crate::cluster::{Session, sole};

const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(200);

pub struct Moves {
    /// Those who ask give up when this is dropped.
    nodes: Arc<i32>,
    asking: Vec<JoinHandle<()>>,
    /// The replicas that each moved partition is to end up with.
    pub targets: BTreeMap<PartitionName, Vec<i32>>,
}

impl Moves {
    pub fn new(nodes: i32) -> Self {
        Self { nodes: Arc::new(nodes), asking: Vec::new(), targets: BTreeMap::new() }
    }

    pub fn request(&mut self, partition: &PartitionName, to: &[i32]) {
        self.targets.insert(partition.clone(), to.into());
        let change = ReassignablePartition { index: partition.index, replicas: Some(to.into()) };
        let topic = ReassignableTopic { name: partition.topic.clone(), partitions: vec![change] };
        let request = AlterPartitionReassignmentsRequest {
            timeout_ms: PATIENCE.as_millis() as i32,
            topics: vec![topic],
            ..Default::default()
        };
        let (nodes, first) = (Arc::downgrade(&self.nodes), to[0]);
        self.asking.push(thread::spawn(move || insist(&request, first, &nodes)));
    }

    pub fn are_accepted(&mut self) -> bool {
        self.asking.retain(|asking| !asking.is_finished());
        self.asking.is_empty()
    }
}

fn insist(request: &AlterPartitionReassignmentsRequest, mut node: i32, nodes: &Weak<i32>) {
    while ask(request, node).is_err() {
        let Some(nodes) = nodes.upgrade() else { return };
        node = node % *nodes + 1;
        thread::sleep(PAUSE);
    }
}

fn ask(request: &AlterPartitionReassignmentsRequest, node: i32) -> Result<()> {
    let response = Session::open_within(address(node, CLIENT_PORT), PATIENCE)?.call(request)?;
    let code = sole(sole(response.topics)?.partitions)?.error_code;
    ensure!(!code.is_error(), "the move was refused: {code}");
    Ok(())
}
