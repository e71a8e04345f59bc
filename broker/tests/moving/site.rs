//! A cluster, what its topics should hold, and the commands that act on it.

use std::fmt::Display;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, iter};

use bytes::Bytes;
use serde_json::Value;
use spliceway_protocol::ErrorCode;
use spliceway_protocol::batch::Batch;
use spliceway_protocol::messages::*;
use tempfile::TempDir;

use crate::harness::records::{self, Stored};
use crate::harness::*;

pub const LEADER_RATE: &str = "leader.replication.throttled.rate";
pub const FOLLOWER_RATE: &str = "follower.replication.throttled.rate";
pub const FOLLOWER_LIST: &str = "follower.replication.throttled.replicas";

/// More than a throttle lets through in its first fetches, so that it can hold a move back.
pub const HELD_KIB: usize = 4096;
const MAX_BATCH_KIB: usize = 128;

/// A topic, and the records that each of its partitions must have.
#[derive(Clone)]
pub struct Contents {
    pub topic: Topic,
    pub records: Vec<Vec<Stored>>,
}

/// Dereferences to its [`Cluster`]. Commands get the address of the first broker that runs.
pub struct Site {
    cluster: Cluster,
    scratch: TempDir,
}

impl Deref for Site {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl DerefMut for Site {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.cluster
    }
}

pub fn spliceway_cluster(words: &str, bootstrap: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_spliceway"));
    command.arg("cluster").args(words.split(' ')).args(["--bootstrap-server", bootstrap]);
    command
}

impl Site {
    pub fn start(size: i32) -> Self {
        Self::with(size, &[])
    }

    pub fn with(size: i32, settings: &[(&str, &str)]) -> Self {
        Self::build(size, |_, broker| {
            settings.iter().fold(broker, |b, (key, value)| b.set(key, value))
        })
    }

    pub fn in_racks(racks: &[&str]) -> Self {
        Self::build(racks.len() as i32, |id, broker| {
            broker.set("broker.rack", racks[id as usize - 1])
        })
    }

    fn build(size: i32, change: impl Fn(i32, BrokerBuilder) -> BrokerBuilder) -> Self {
        let scratch = TempDir::with_prefix("spliceway-").unwrap();
        let cluster = Cluster::start_with(size, |id, broker| {
            change(id, broker.data_dir(scratch.path().join(id.to_string())))
        });
        Self { cluster, scratch }
    }

    pub fn data_dir(&self, id: i32) -> PathBuf {
        self.scratch.path().join(id.to_string())
    }

    /// Returns once the others have noticed, for which they need a quorum.
    pub fn kill(&mut self, id: i32) {
        self.broker(id).kill();
        for other in self.running() {
            eventually("the broker is missed", || {
                let live = self.connect(other).ask(&requests::metadata(&[])).brokers;
                live.iter().all(|broker| broker.node_id != id)
            });
        }
    }

    fn first_address(&self) -> String {
        self.address(self.running()[0]).to_string()
    }

    fn command(&self, words: &str) -> Command {
        let mut command = spliceway_cluster(words, &self.first_address());
        command.env("XDG_STATE_HOME", self.scratch.path());
        command
    }

    /// Runs `spliceway cluster` with `words`, split at spaces.
    pub fn cluster_command(&self, words: &str) -> Result<String, String> {
        try_run(&mut self.command(words), b"")
    }

    pub fn cluster_process(&self, words: &str) -> Process {
        Process::spawn(&[], &self.command(words), Stdio::null())
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.cluster_command("status --json").unwrap()).unwrap()
    }

    /// How many partitions each broker has, and how many it leads.
    pub fn loads(&self) -> Vec<(u64, u64)> {
        let load = |it: &Value| (it["replicas"].as_u64().unwrap(), it["leaders"].as_u64().unwrap());
        self.status()["brokers"].as_array().unwrap().iter().map(load).collect()
    }

    /// Runs a stock tool. The address follows its name, or for `kafka-cluster` its subcommand.
    pub fn try_tool(&self, command: &str) -> Result<String, String> {
        let address = self.first_address();
        let mut words: Vec<_> = command.split(' ').collect();
        let position = if words[0] == "cluster" { 2 } else { 1 };
        words.splice(position..position, ["--bootstrap-server", &address]);
        try_run(&mut kafka_script(words), b"")
    }

    #[track_caller]
    pub fn tool(&self, command: &str) -> String {
        self.try_tool(command).unwrap_or_else(|output| panic!("kafka-{command} failed:\n{output}"))
    }

    /// Returns the file's path.
    pub fn file(&self, name: &str, text: impl Display) -> String {
        let path = self.scratch.path().join(name);
        fs::write(&path, text.to_string()).unwrap();
        path.display().to_string()
    }

    #[track_caller]
    pub fn topic(&self, name: &str, replicas: &[&[i32]], configs: &[(&str, &str)]) -> Contents {
        let topic = self.create_on(name, replicas, configs);
        Contents { topic, records: vec![Vec::new(); replicas.len()] }
    }

    pub fn assignment(&self, Contents { topic, records }: &Contents) -> Vec<Vec<i32>> {
        let replicas =
            |index| self.await_partition(topic, index, "all agree", |_| true).replica_nodes;
        (0..records.len() as i32).map(replicas).collect()
    }

    /// Only an idempotent batch may meet a change of leader, since the write is then repeated.
    #[track_caller]
    pub fn write(&self, contents: &mut Contents, partition: i32, mut batch: Batch) {
        batch.header.base_offset.0 = self.produce(&contents.topic, partition, &batch);
        contents.records[partition as usize].extend(records::records_of(&batch));
    }

    /// Adds `kib` records of a kibibyte to each partition.
    #[track_caller]
    pub fn fill(&self, contents: &mut Contents, kib: usize) {
        for partition in 0..contents.records.len() as i32 {
            for some in Vec::from_iter(0..kib).chunks(MAX_BATCH_KIB) {
                let values = some.iter().map(|_| records::noise(fastrand::u64(..), 1024));
                self.write(contents, partition, records::batch(values));
            }
        }
    }

    /// Waits until every running replica has exactly `contents` on its disk, the leaders serve it,
    /// and no other broker has kept a copy.
    #[track_caller]
    pub fn check(&self, contents: &Contents) {
        let topic = &contents.topic;
        for (index, expected) in (0..).zip(&contents.records) {
            let (name, start) = (format!("{}-{index}", topic.name), expected[0].offset);
            eventually_ok(&format!("{name} is whole, and only in its place"), || {
                let replicas = self.connect_any().partition(topic, index).unwrap().replica_nodes;
                self.running().into_iter().try_for_each(|id| {
                    let stored = stored(&self.data_dir(id).join(&name), start);
                    let is_right = stored.as_ref() == replicas.contains(&id).then_some(expected);
                    let counts = (stored.map(|records| records.len()), expected.len());
                    is_right.then_some(()).ok_or(format!("{counts:?} on {id} of {replicas:?}"))
                })
            });
            eventually(&format!("{name} is served whole"), || {
                self.served(topic, index, start).as_ref() == Ok(expected)
            });
        }
    }

    fn served(&self, topic: &Topic, partition: i32, start: i64) -> Result<Vec<Stored>, ErrorCode> {
        let (mut leader, mut next) = (self.connect_leader(topic, partition), start);
        let mut served = Vec::new();
        loop {
            let batches = leader.fetch(topic, partition, next)?;
            let Some(last) = batches.last() else { return Ok(served) };
            next = last.header.next_offset().0;
            served
                .extend(batches.iter().flat_map(records::records_of).filter(|r| r.offset >= start));
        }
    }

    /// The throttle settings of the running brokers and of `orders`, as `OWNER KEY=VALUE`.
    pub fn throttles(&self) -> Vec<String> {
        let brokers =
            self.running().into_iter().map(|id| (id, ResourceType::BROKER, id.to_string()));
        let mut found = Vec::new();
        for (id, resource_type, owner) in
            brokers.chain([(self.running()[0], ResourceType::TOPIC, "orders".into())])
        {
            let resource_name = owner.clone();
            let resource =
                DescribeConfigsResource { resource_type, resource_name, configuration_keys: None };
            let request =
                DescribeConfigsRequest { resources: vec![resource], ..Default::default() };
            let configs = self.connect(id).ask(&request).results.remove(0).configs.into_iter();
            let set = configs
                .filter(|it| it.name.contains("throttled") && it.source <= ConfigSource::CLUSTER);
            found.extend(set.map(|it| format!("{owner} {}={}", it.name, it.value.unwrap())));
        }
        found
    }

    #[track_caller]
    pub fn await_throttles(&self, expected: &[String]) {
        eventually_ok(&format!("the throttles are {expected:?}"), || {
            Some(self.throttles()).filter(|found| found != expected).map_or(Ok(()), Err)
        });
    }
}

/// The records in a partition's files from `start` on, or `None` if there is no such directory.
fn stored(dir: &Path, start: i64) -> Option<Vec<Stored>> {
    let files = fs::read_dir(dir).ok()?.flatten();
    let mut segments: Vec<_> = files.map(|file| file.path()).collect();
    segments.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
    segments.sort();
    // A file that is being cut reads as zeros at its end.
    let whole = |mut bytes: Bytes| iter::from_fn(move || Batch::split_from(&mut bytes).ok()?);
    let batches = segments.iter().flat_map(fs::read).flat_map(|bytes| whole(bytes.into()));
    let records = batches.flat_map(|batch| records::try_records_of(&batch).unwrap_or_default());
    Some(records.filter(|record| record.offset >= start).collect())
}
