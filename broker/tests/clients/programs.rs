//! The client programs, which share one interface:
//!
//! ```text
//! PROGRAM produce ADDRESS TOPIC[,SETTING=VALUE]...   writes the lines of its input to each topic
//! PROGRAM consume ADDRESS COUNT TOPIC:PARTITION...   prints COUNT records, from the start
//! ```
//!
//! An input line is a partition, a key, a value and headers (`a=1,b=2`), separated by tabs. An
//! output line has the topic, offset and timestamp before those. `NULL` stands for null. One run
//! covers many topics, because starting a JVM costs more than the work.

use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::harness::{kafka_script, repository, run, run_with_input};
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

#[derive(Debug, Clone, Copy)]
pub enum Program {
    Java,
    Kcat,
    ConfluentKafka,
    KafkaPython,
    FranzGo,
}

impl Program {
    pub const ALL: [Self; 5] =
        [Self::Java, Self::Kcat, Self::ConfluentKafka, Self::KafkaPython, Self::FranzGo];

    /// Whether the client's own API can express the record.
    pub fn can_write(self, line: &Line) -> bool {
        match self {
            Self::Kcat => kcat::can_write(line),
            Self::KafkaPython => {
                !line.headers.contains(NULL) && (line.key != NULL || line.value != NULL)
            }
            Self::Java | Self::ConfluentKafka | Self::FranzGo => true,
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

    /// `None` for kcat, which has a command line of its own.
    fn command(self) -> Option<Command> {
        match self {
            Self::Java => Some(java()),
            Self::Kcat => None,
            Self::ConfluentKafka => Some(python("confluent_client.py")),
            Self::KafkaPython => Some(python("kafka_python_client.py")),
            Self::FranzGo => Some(go()),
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
    static CLASS_PATH: LazyLock<String> = LazyLock::new(|| {
        let classes = built("java-client");
        let kafka = run(&mut kafka_script(["classpath"]));
        let class_path = format!("{}:{}", classes.display(), kafka.trim());
        let mut javac = Command::new("javac");
        javac.args(["-proc:none", "-cp", &class_path, "-d"]).arg(classes);
        build(javac.arg(source("java/Client.java")));
        class_path
    });
    let mut command = Command::new("java");
    command.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8"]);
    command.args(["-Dstdout.encoding=UTF-8", "-Dorg.apache.logging.log4j.level=OFF"]);
    command.args(["-cp", &CLASS_PATH, "Client"]);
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

fn go() -> Command {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
        let binary = built("go-client");
        let mut go = Command::new("go");
        build(go.current_dir(source("go")).args(["build", "-buildvcs=false", "-o"]).arg(&binary));
        binary
    });
    Command::new(&*BINARY)
}
