//! The commands, run as a user runs them, mostly with the floor standing in for a broker.
//!
//! Those that need a cluster take the broker that `cargo test --workspace` builds.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};

use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

fn bench(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_spliceway-bench"));
    command.args(arguments.split_whitespace());
    command
}

fn stdout_of(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

fn complaint_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

fn is_empty(dir: &Path) -> bool {
    dir.read_dir().unwrap().next().is_none()
}

/// Runs a command that starts brokers, and returns what it printed and what it saved.
fn results_of(command: &mut Command) -> (String, Value) {
    let (data, results) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let file = results.path().join("results.json");
    let printed = stdout_of(command.arg("--dir").arg(data.path()).arg("--json").arg(&file));
    assert!(is_empty(data.path()));
    (printed, serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap())
}

struct Floor {
    process: Child,
    address: String,
    _dir: TempDir,
}

impl Floor {
    fn start() -> Self {
        let dir = TempDir::new().unwrap();
        let mut command = bench("floor --port 0 --dir");
        let mut process = command.arg(dir.path()).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, address: line.strip_prefix("listening on ").unwrap().into(), _dir: dir }
    }

    fn run(&self, arguments: &str) -> Value {
        let mut command = bench(arguments);
        command.args(["--json", "--bootstrap-server", &self.address]);
        serde_json::from_str(&stdout_of(&mut command)).unwrap()
    }
}

impl Drop for Floor {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

#[test]
fn consume_reads_every_record_that_produce_wrote() {
    let floor = Floor::start();
    let shapes = [
        "--workload produce-small --max-bytes 100KiB",
        "--workload produce-keyed --max-bytes 4MiB --connections 3 --threads 2",
        // Larger than a socket's buffer, so writes fall short and must be resumed.
        "--batch-size 8MiB --connections 2 --max-bytes 24MiB",
        "--codec zstd --acks 1 --max-bytes 100KiB",
    ];
    for (topic, shape) in shapes.into_iter().enumerate() {
        let written = floor.run(&format!("produce --topic t{topic} --duration 60 {shape}"));
        let read = floor.run(&format!("consume --topic t{topic} --duration 60 --threads 2"));
        assert!(written["records"].as_u64().unwrap() > 0, "{shape}");
        assert_eq!(read["records"], written["records"], "{shape}");
    }
}

#[test]
fn an_open_loop_sends_what_its_schedule_holds() {
    let written = Floor::start().run("produce --rate 500 --batch-size 0 --duration 0.199");
    assert_eq!(written["records"], 100);
}

#[test]
fn compare_saves_what_it_prints_and_cleans_up() {
    let mut compare = bench("compare --only floor --runs 2 --seconds 0.05 --max-bytes 4MiB");
    compare.args(["--workload", "produce-bulk", "--workload", "fetch-backlog"]);
    let (printed, saved) = results_of(&mut compare);

    let row = &saved["workloads"][0];
    assert_eq!((&row["name"], &row["unit"]), (&"produce-bulk".into(), &"MB/s".into()));
    assert!(row["floor"].is_f64() && row["kafka"].is_null() && row["ratio"].is_null());
    assert_eq!(row["runs"]["floor"].as_array().unwrap().len(), 2);
    let file = NamedTempFile::new().unwrap();
    serde_json::to_writer(&file, &saved).unwrap();
    let page = NamedTempFile::new().unwrap();
    assert_eq!(stdout_of(bench("report --html").args([page.path(), file.path()])), printed);
    let drawn = std::fs::read_to_string(&page).unwrap();
    assert!(drawn.contains("<h3>fetch-backlog</h3>\n<svg"), "{drawn}");
    let complaint = complaint_of(bench("report --chart").args([page.path(), file.path()]));
    assert!(complaint.contains("needs a row with both"), "{complaint}");
}

#[test]
fn compare_measures_brokers_that_are_already_running() {
    let (ours, theirs, results) = (Floor::start(), Floor::start(), TempDir::new().unwrap());
    let at = format!("compare --spliceway-at {} --kafka-at {}", ours.address, theirs.address);
    let file = results.path().join("results.json");
    let briefly = "--quick --seconds 0.05 --warm-up 0.01 --max-bytes 2MiB --json";
    let rows = "--workload produce-bulk --workload fetch-backlog --workload latency";
    let printed = stdout_of(bench(&format!("{at} {rows} {briefly}")).arg(&file));

    let saved: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    assert_eq!(saved["method"]["addresses"]["kafka"], *theirs.address);
    for (row, unit) in saved["workloads"].as_array().unwrap().iter().zip(["MB/s", "GB/s", "p99 ms"])
    {
        assert!(row["ratio"].is_f64() && row["unit"] == unit, "{row}");
        assert!(row["runs"]["kafka"][0]["broker_cpu"].is_null(), "{row}");
    }
    assert_eq!(stdout_of(bench("report").arg(&file)), printed);
    assert!(std::fs::read_to_string(file.with_extension("html")).unwrap().contains("<polyline"));
    for (more, cause) in [
        ("--workload memory", "memory needs brokers that the comparison has started"),
        ("--workload replicated", "at least 3 brokers"),
        ("--dir /tmp", "cannot be used with"),
    ] {
        let complaint = complaint_of(&mut bench(&format!("{at} {more}")));
        assert!(complaint.contains(cause), "{complaint}");
    }
}

#[test]
fn in_fanout_every_consumer_gets_every_record() {
    let mut compare = bench("compare --only floor --workload fanout --quick --seconds 0.095");
    let (_, saved) = results_of(&mut compare);
    let run = &saved["workloads"][0]["runs"]["floor"][0];
    let deliveries = run["per_second"].as_f64().unwrap() * run["seconds"].as_f64().unwrap();
    // Ten batches of ten records, to fifty consumers.
    assert_eq!(deliveries.round(), 5000.0);
}

#[test]
fn groups_refuses_an_option_that_it_would_ignore() {
    let complaint = complaint_of(&mut bench("groups --partitions 5"));
    assert!(complaint.contains("--partitions does not apply"), "{complaint}");
}

#[test]
fn transactions_are_paced_and_read_back() {
    let mut transactions = bench("transactions --only spliceway --quick --no-shared");
    let (_, saved) =
        results_of(transactions.args(["--seconds", "0.1495", "--latency-rate", "1000"]));
    let [flat_out, paced, _] = &saved["workloads"].as_array().unwrap()[..] else {
        panic!("{saved}")
    };
    assert!(flat_out["spliceway"].as_f64().unwrap() > 0.0);
    let run = &paced["runs"]["spliceway"][0];
    let commits = run["per_second"].as_f64().unwrap() * run["seconds"].as_f64().unwrap();
    assert_eq!(commits.round(), 150.0);
    assert_eq!(paced["spliceway"], run["details"]["p99 ms"]);
}

#[test]
fn a_failing_row_is_reported_and_the_next_still_runs() {
    let data = TempDir::new().unwrap();
    let mut compare = bench("compare --only spliceway --workload produce-small --workload start");
    // This answers --version, and knows no `serve`.
    compare.args(["--spliceway", env!("CARGO_BIN_EXE_spliceway-bench"), "--dir"]).arg(data.path());
    let complaint = complaint_of(&mut compare);
    assert!(complaint.contains("produce-small failed: Spliceway did not start"), "{complaint}");
    assert!(complaint.contains("start failed: Spliceway did not start"), "{complaint}");
    assert!(is_empty(data.path()));
}

#[test]
fn a_setting_reaches_the_broker_and_the_report() {
    let compare = |set| bench(&format!("compare --quick --only spliceway --workload start {set}"));
    assert!(results_of(&mut compare("--set shards=3")).0.contains(" [shards=3] and Apache Kafka"));
    assert!(complaint_of(&mut compare("--set shards=many")).contains("Spliceway did not start"));
}

#[test]
fn a_missing_broker_is_named() {
    let data = TempDir::new().unwrap();
    let mut compare = bench("compare --spliceway no-such-file --dir");
    let complaint = complaint_of(compare.arg(data.path()));
    assert!(complaint.contains("there is no broker at no-such-file"), "{complaint}");
}

#[test]
fn the_replicated_row_checks_three_brokers_and_reports_latency() {
    let mut compare = bench("compare --workload replicated --only spliceway --only floor");
    compare.args(["--quick", "--no-shared", "--seconds", "0.1", "--max-bytes", "8MiB"]);
    let (_, saved) = results_of(&mut compare);
    let row = &saved["workloads"][0];
    assert_eq!(row["unit"], "MB/CPU-s");
    for side in ["spliceway", "floor"] {
        let run = &row["runs"][side][0];
        assert_eq!(row[side], run["per_cpu_second"]);
        assert!(run["details"]["p99 ms"].as_f64().unwrap() > 0.0, "{run}");
        assert_eq!(run["latency_ms"][8][0], 0.9);
    }
}

#[test]
fn the_tls_row_counts_what_is_written_and_what_is_read() {
    let mut compare = bench("compare --workload tls --only spliceway --only floor");
    compare.args(["--quick", "--no-shared", "--seconds", "0.2", "--max-bytes", "8MiB"]);
    let (_, saved) = results_of(&mut compare);
    let row = &saved["workloads"][0];
    for side in ["spliceway", "floor"] {
        let run = &row["runs"][side][0];
        assert_eq!(row[side], run["per_cpu_second"]);
        let [mb, records] = ["MB/s", "records/s"].map(|it| run["details"][it].as_f64().unwrap());
        // Each record of 1 KiB counts twice, and once with its share of a batch's framing.
        assert!((2048.0..2100.0).contains(&(mb * 1e6 / records)), "{run}");
    }
}

#[test]
fn failover_moves_every_leader_and_reads_the_records_back() {
    let mut failover = bench("failover --only spliceway --scenario kill-quorum-leader");
    let (printed, saved) = results_of(&mut failover);
    let run = &saved["scenarios"][0]["runs"]["spliceway"][0];
    assert_eq!(run["leaders_changed"], 6);
    assert_eq!(run["stuck"], Value::Array(Vec::new()));
    assert!(run["acknowledged"].as_u64().unwrap() > 0 && run["gap_ms"]["short"].is_f64(), "{run}");
    assert!(printed.contains("| `kill-quorum-leader` |"), "{printed}");
}

/// `faults`, as root, in a directory that it is to leave empty unless it finds something.
fn faults(arguments: &str, dir: &Path) -> Command {
    let mut command = bench("");
    if !rustix::process::geteuid().is_root() {
        let program = command.get_program().to_owned();
        command = Command::new("sudo");
        command.args(["--non-interactive", "env"]);
        let kept =
            std::env::vars().filter(|it| ["PATH", "HOME", "XDG_CACHE_HOME"].contains(&&*it.0));
        command.args(kept.map(|(name, value)| format!("{name}={value}"))).arg(program);
    }
    command.arg("faults").args(arguments.split_whitespace()).arg("--dir").arg(dir);
    command
}

#[test]
fn a_cluster_comes_through_a_round_with_every_kind_of_fault() {
    let data = TempDir::new().unwrap();
    let output = faults("--minutes 0.4 --seed 1", data.path()).output().unwrap();
    let [printed, complaint] =
        [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{printed}{complaint}");
    let kinds = "kill pause partition one-way-partition power-loss wiped-disk full-disk \
        flipped-bits clock-jump rolling-restart reassignment";
    for kind in kinds.split(' ') {
        assert!(printed.contains(&format!("  {kind}: ")), "no {kind} in {printed}");
    }
    assert!(printed.contains("  healed\n") && printed.contains("Anomalies in all: 0"), "{printed}");
    assert!(is_empty(data.path()));
}

#[test]
fn tune_runs_one_load_against_each_choice_of_settings() {
    let data = TempDir::new().unwrap();
    let tune = |trial: &str| {
        let mut command = bench("tune --workload produce-small --per-shard --runs 2 --seconds 0.1");
        command.args(["--max-bytes", "8MiB", "--try", trial, "--dir"]).arg(data.path());
        command
    };
    let printed = stdout_of(&mut tune("shards=2 io.nap.us=100"));
    let names = printed.lines().skip(2).map(|line| line.split('|').nth(1).unwrap().trim());
    assert_eq!(Vec::from_iter(names), ["defaults", "shards=2 io.nap.us=100"]);
    assert!(complaint_of(&mut tune("io.nap.us=soon")).contains("io.nap.us"));
    assert!(is_empty(data.path()));
}
