//! Two workers of Kafka Connect copy a file into a topic exactly once, and the topic into a file.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::app::App;
use crate::brokers::{Brokers, Isolation};
use crate::harness::{Port, try_run};
use crate::site::Site;
use crate::{assert_same, sorted, work_until};

const TOPIC: &str = "lines";
const LINES_A_WRITE: usize = 5;

const WORKER: &str = "
group.id=connect
exactly.once.source.support=enabled
config.storage.topic=connect-configs
offset.storage.topic=connect-offsets
status.storage.topic=connect-statuses
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter
consumer.isolation.level=read_committed
";

/// For Connect and MirrorMaker alike: a quick start, and a quick takeover from a dead worker.
pub const BRISK: &str = "
plugin.discovery=service_load
offset.storage.partitions=3
status.storage.partitions=1
offset.flush.interval.ms=1000
scheduled.rebalance.max.delay.ms=0
session.timeout.ms=6000
heartbeat.interval.ms=500
producer.transaction.timeout.ms=15000
consumer.session.timeout.ms=6000
consumer.heartbeat.interval.ms=500
";

struct Worker {
    app: App,
    port: Port,
}

impl Worker {
    fn start(brokers: &Brokers, scratch: &Path) -> Self {
        let (port, bootstrap) = (Port::reserve(), brokers.bootstrap());
        let address = port.address();
        let path = scratch.join(format!("worker-{}.properties", address.port()));
        let own = format!("bootstrap.servers={bootstrap}\nlisteners=http://{address}\n");
        fs::write(&path, [WORKER, BRISK, &own].concat()).unwrap();
        Self { app: App::connect("connect-distributed", &path, &[]), port }
    }

    /// Sends a GET, or a PUT of `body`. `None` if the worker is not ready for it.
    fn call(&self, path: &str, body: Option<&Value>) -> Option<Value> {
        self.app.assert_running();
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--fail", "--noproxy", "*", "--max-time", "30"]);
        if let Some(body) = body {
            curl.args(["--request", "PUT", "--header", "Content-Type: application/json"]);
            curl.args(["--data", &body.to_string()]);
        }
        let answer = try_run(curl.arg(format!("http://{}/{path}", self.port.address())), b"");
        Some(serde_json::from_str(&answer.ok()?).unwrap())
    }

    fn create(&self, name: &str, config: Value) {
        let path = format!("connectors/{name}/config");
        work_until(&format!("the {name} exists"), || self.call(&path, Some(&config)).is_some());
    }

    /// Whether it runs that connector's task, which must not have failed.
    fn runs(&self, name: &str) -> bool {
        let Some(status) = self.call(&format!("connectors/{name}/status"), None) else {
            return false;
        };
        let task = &status["tasks"][0];
        assert_ne!(task["state"], "FAILED", "{name}: {}", task["trace"].as_str().unwrap_or(""));
        task["state"] == "RUNNING" && task["worker_id"] == self.port.address().to_string()
    }
}

/// The file that the source reads, and the one that the sink writes. Line N is `<N>`.
struct Files {
    input: File,
    written: usize,
    output: PathBuf,
}

impl Files {
    fn write(&mut self) {
        let numbers = self.written..self.written + LINES_A_WRITE;
        let lines: String = numbers.map(|number| format!("<{number}>\n")).collect();
        self.input.write_all(lines.as_bytes()).unwrap();
        self.written += LINES_A_WRITE;
    }

    /// A sink may write a line twice, and a killed one may leave half a line.
    fn copied(&self) -> BTreeSet<usize> {
        let output = fs::read_to_string(&self.output).unwrap_or_default();
        output.split('<').filter_map(|line| line.split_once('>')?.0.parse().ok()).collect()
    }

    #[track_caller]
    fn make_progress(&mut self) {
        let goal = self.written;
        work_until("a new line is copied", || {
            self.write();
            self.copied().contains(&goal)
        });
    }
}

fn create_connectors(worker: &Worker, scratch: &Path) -> Files {
    let (input, output) = (scratch.join("input"), scratch.join("output"));
    let source = json!({
        "connector.class": "FileStreamSource",
        "exactly.once.support": "required",
        "file": input,
        "topic": TOPIC,
    });
    let sink = json!({ "connector.class": "FileStreamSink", "file": output, "topics": TOPIC });
    let files = Files { input: File::create(input).unwrap(), written: 0, output };
    worker.create("source", source);
    worker.create("sink", sink);
    files
}

#[test]
fn connect_runs_an_exactly_once_source_and_a_sink() {
    let (mut site, scratch) = (Site::start(), TempDir::with_prefix("connect-").unwrap());
    let brokers = site.brokers.clone();
    let topic = brokers.create_topic(TOPIC, &[]);
    let mut workers = [(); 2].map(|()| Worker::start(&brokers, scratch.path()));
    work_until("both workers are ready", || {
        workers.iter().all(|worker| worker.call("health", None).is_some())
    });
    let mut files = create_connectors(&workers[0], scratch.path());
    files.make_progress();
    site.crash_each_broker(|| files.make_progress());

    work_until("the first worker runs the source", || {
        files.write();
        workers.reverse();
        workers[0].runs("source")
    });
    let [victim, survivor] = &mut workers;
    victim.app.kill();
    work_until("the other has taken over", || survivor.runs("source") && survivor.runs("sink"));
    files.make_progress();

    work_until("every line is copied", || files.copied().into_iter().eq(0..files.written));
    let expected = sorted((0..files.written).map(|number| format!(" <{number}>")));
    assert_same("the topic", &sorted(brokers.read(&topic, Isolation::Committed)), &expected);
    work_until("the sink has committed", || {
        brokers.group("connect-sink").offsets().iter().sum::<i64>() >= files.written as i64
    });
}
