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

use std::ffi::OsString;
use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::harness::{entries, kafka_script, repository, run, run_with_input};
use crate::member::Member;
use crate::{PARTITIONS, kcat};

pub const NULL: &str = "NULL";

const JAVA_CLIENT_JARS: [&str; 5] = ["kafka-clients", "slf4j-api", "lz4", "snappy", "zstd"];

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
            Self::Java => Some(java()),
            Self::Kcat => None,
            Self::ConfluentKafka => Some(python("confluent_client.py")),
            Self::KafkaPython => Some(python("kafka_python_client.py")),
            Self::Aiokafka => Some(python("aiokafka_client.py")),
            Self::FranzGo => Some(go("franz-go")),
            Self::Sarama => Some(go("sarama")),
            Self::KafkaGo => Some(go("kafka-go")),
            Self::KafkaJs => Some(node()),
        }
    }
}

fn source(path: &str) -> PathBuf {
    repository("broker/tests/clients").join(path)
}

fn built(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// Without a time limit, since a first build may download.
fn build(command: &mut Command) {
    let status = command.status();
    let built = status.as_ref().is_ok_and(|status| status.success());
    assert!(built, "{command:?} failed ({status:?}); scripts/test installs what it needs");
}

fn java() -> Command {
    static CLASS_PATH: LazyLock<OsString> = LazyLock::new(|| {
        let classes = built("java-client");
        let kafka = run(&mut kafka_script(["classpath"]));
        // With the broker's jars too, and so with a logger, each start costs half as much again.
        let mut jars = entries(Path::new(kafka.trim()).parent().unwrap());
        let is_needed = |name: &str| JAVA_CLIENT_JARS.iter().any(|it| name.starts_with(it));
        jars.retain(|jar| is_needed(&jar.file_name().unwrap().to_string_lossy()));
        let class_path = std::env::join_paths(jars.iter().chain([&classes])).unwrap();
        let mut javac = Command::new("javac");
        javac.args(["-proc:none", "-cp"]).arg(&class_path).arg("-d").arg(classes);
        build(javac.arg(source("java/Client.java")));
        class_path
    });
    let mut command = Command::new("java");
    command.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8"]);
    command.args(["-Dstdout.encoding=UTF-8", "-cp"]).arg(&*CLASS_PATH).arg("Client");
    command
}

fn python(script: &str) -> Command {
    let home = || std::env::home_dir().expect("a home directory").join(".cache");
    let cache = std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from);
    let interpreter = cache.join("spliceway/venv/bin/python");
    assert!(interpreter.exists(), "{} is missing: run scripts/test", interpreter.display());
    let mut command = Command::new(interpreter);
    command.args(["-B", "-X", "utf8"]).arg(source("python").join(script));
    command
}

fn go(library: &str) -> Command {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
        let binary = built("go-client");
        let mut go = Command::new("go");
        build(go.current_dir(source("go")).args(["build", "-buildvcs=false", "-o"]).arg(&binary));
        binary
    });
    let mut command = Command::new(&*BINARY);
    command.arg(library);
    command
}

fn node() -> Command {
    let packages = source("node/node_modules");
    assert!(packages.exists(), "{} is missing: run scripts/test", packages.display());
    let mut command = Command::new("node");
    command.arg(source("node/client.js"));
    command
}
