//! The client programs, which share one interface:
//!
//! ```text
//! PROGRAM produce ADDRESS TOPIC[,SETTING=VALUE]...   writes the lines of its input to each topic
//! PROGRAM consume ADDRESS COUNT TOPIC:PARTITION...   prints COUNT records, from the start
//! PROGRAM join ADDRESS GROUP TOPIC [SETTING=VALUE]... prints what it reads as a member of the group
//! ```
//!
//! An input line is a partition, a key, a value and headers (`a=1,b=2`), separated by tabs. An
//! output line has the topic, offset and timestamp before those. `NULL` stands for null. One run
//! covers many topics, because starting a JVM costs more than the work.
//!
//! A member starts at the earliest offset where its group has none. On SIGTERM it closes its
//! consumer. A topic that starts with `^` is a pattern for the broker to match.

use std::fmt;
use std::net::SocketAddr;
use std::process::Command;

use crate::harness::languages::{self, java, node, python};
use crate::harness::{run, run_with_input};
use crate::member::Member;
use crate::{PARTITIONS, kcat};

pub const NULL: &str = "NULL";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line {
    pub partition: i32,
    pub key: String,
    pub value: String,
    pub headers: String,
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\t{}\t{}\t{}", self.partition, self.key, self.value, self.headers)
    }
}

/// A topic to write, and the one setting that differs from the client's defaults.
pub struct Job {
    pub topic: String,
    pub setting: Option<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Program {
    Java,
    Kcat,
    ConfluentKafka,
    KafkaPython,
    Aiokafka,
    FranzGo,
    Sarama,
    KafkaGo,
    KafkaJs,
}

impl Program {
    pub const ALL: [Self; 9] = [
        Self::Java,
        Self::Kcat,
        Self::ConfluentKafka,
        Self::KafkaPython,
        Self::Aiokafka,
        Self::FranzGo,
        Self::Sarama,
        Self::KafkaGo,
        Self::KafkaJs,
    ];

    /// Whether the client has the feature, without a plug-in.
    pub fn supports(self, setting: Option<&str>) -> bool {
        match (self, setting.and_then(|setting| setting.split_once('='))) {
            (Self::KafkaJs, Some(("compression.type", codec))) => codec == "gzip",
            (Self::KafkaGo, Some(("enable.idempotence", _))) => false,
            _ => true,
        }
    }

    /// Whether it has the codec that the topic was written with. franz-go's default is snappy.
    pub fn can_read(self, job: &Job) -> bool {
        let default = job.topic.starts_with("FranzGo").then_some("compression.type=snappy");
        self.supports(job.setting.filter(|it| it.starts_with("compression.type")).or(default))
    }

    /// Whether the client's own API can express the record.
    pub fn can_write(self, line: &Line) -> bool {
        match self {
            Self::Kcat => kcat::can_write(line),
            Self::KafkaJs => !line.headers.contains(NULL) && !line.headers.contains(','),
            Self::KafkaPython | Self::Aiokafka => {
                !line.headers.contains(NULL) && (line.key != NULL || line.value != NULL)
            }
            Self::Java | Self::ConfluentKafka | Self::FranzGo | Self::Sarama | Self::KafkaGo => {
                true
            }
        }
    }

    pub fn produce(self, address: SocketAddr, jobs: &[Job], lines: &[Line]) {
        let Some(mut command) = self.command() else {
            return jobs.iter().for_each(|job| kcat::produce(address, job, lines));
        };
        command.args(["produce", &address.to_string()]);
        command.args(jobs.iter().map(|Job { topic, setting }| match setting {
            Some(setting) => format!("{topic},{setting}"),
            None => topic.clone(),
        }));
        let input: String = lines.iter().map(|line| format!("{line}\n")).collect();
        run_with_input(&mut command, input.as_bytes());
    }

    /// Reads whole topics, given with their numbers of records.
    pub fn consume(self, address: SocketAddr, topics: &[(String, usize)]) -> Vec<String> {
        let Some(mut command) = self.command() else {
            let read = |(topic, count): &(String, usize)| kcat::consume(address, topic, *count);
            return topics.iter().flat_map(read).collect();
        };
        let count: usize = topics.iter().map(|(_, count)| count).sum();
        command.args(["consume", &address.to_string(), &count.to_string()]);
        for (topic, _) in topics {
            command.args((0..PARTITIONS).map(|partition| format!("{topic}:{partition}")));
        }
        run(&mut command).lines().map(String::from).collect()
    }

    pub fn join(self, address: SocketAddr, group: &str, topic: &str, settings: &[&str]) -> Member {
        let name = format!("{self:?} in {group}");
        let Some(mut command) = self.command() else {
            return Member::spawn(name, &kcat::join(address, group, topic, settings));
        };
        Member::spawn(
            name,
            command.args(["join", &address.to_string(), group, topic]).args(settings),
        )
    }

    /// `None` for kcat, which has a command line of its own.
    fn command(self) -> Option<Command> {
        match self {
            Self::Java => Some(java("Client")),
            Self::Kcat => None,
            Self::ConfluentKafka => Some(python("confluent_client.py")),
            Self::KafkaPython => Some(python("kafka_python_client.py")),
            Self::Aiokafka => Some(python("aiokafka_client.py")),
            Self::FranzGo => Some(go("franz-go")),
            Self::Sarama => Some(go("sarama")),
            Self::KafkaGo => Some(go("kafka-go")),
            Self::KafkaJs => Some(node("client.js")),
        }
    }
}

fn go(library: &str) -> Command {
    let mut command = languages::go("");
    command.arg(library);
    command
}
