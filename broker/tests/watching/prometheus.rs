//! What `monitoring/` ships, against a real Prometheus that scrapes a real broker.

use std::collections::BTreeSet;
use std::fs;
use std::net::SocketAddr;
use std::process::{Command, Stdio};

use regex::Regex;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::records::batch;
use crate::harness::web::get;
use crate::harness::{Group, Process, eventually_ok, free_ports, repository, run, run_with_input};
use crate::{NASTY, start};

fn read(path: &str) -> String {
    fs::read_to_string(repository(path)).unwrap()
}

fn captures(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].into()).collect()
}

fn promtool(arguments: &[&str]) -> Command {
    let mut command = Command::new("promtool");
    command.args(arguments).current_dir(repository("monitoring"));
    command
}

#[test]
fn every_alert_is_valid_tested_and_explained() {
    run(&mut promtool(&["check", "rules", "--lint-fatal", "alerts.yml"]));
    run(&mut promtool(&["test", "rules", "alerts.test.yml"]));
    let alerts = captures(r"alert: (\w+)", &read("monitoring/alerts.yml"));
    assert_eq!(alerts, captures(r"alertname: (\w+)", &read("monitoring/alerts.test.yml")));
    assert_eq!(alerts, captures(r"`(Spliceway\w+)`", &read("docs/operations.md")));
}

struct Prometheus {
    process: Process,
    address: SocketAddr,
    _dir: TempDir,
}

impl Prometheus {
    fn scraping(target: SocketAddr) -> Self {
        let (dir, [port]) = (TempDir::new().unwrap(), free_ports());
        let config = json!({
            "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
            "rule_files": [repository("monitoring/alerts.yml")],
            "scrape_configs": [{ "job_name": "spliceway", "static_configs": [{ "targets": [target] }] }],
        });
        fs::write(dir.path().join("prometheus.yml"), config.to_string()).unwrap();
        let address = SocketAddr::from(([127, 0, 0, 1], port));
        let mut command = Command::new("prometheus");
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        command.arg(format!("--web.listen-address={address}")).current_dir(&dir);
        Self { process: Process::spawn(&[], &command, Stdio::null()), address, _dir: dir }
    }

    /// Waits until the query gives a number, and returns its series.
    #[track_caller]
    fn await_series(&self, query: &str, mut meanwhile: impl FnMut()) -> Vec<Value> {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        eventually_ok(&format!("{query} has a result"), || {
            meanwhile();
            let answer = get(self.address, &format!("/api/v1/query?query={encoded}"));
            let (status, body) = answer.map_err(|_| self.process.stderr_tail())?;
            assert_ne!(status, 400, "{query}: {body}");
            let answer: Value = serde_json::from_str(&body).map_err(|_| body.clone())?;
            let series = answer["data"]["result"].as_array().cloned().unwrap_or_default();
            series.iter().any(|it| it["value"][1] != "NaN").then_some(series).ok_or(body)
        })
    }
}

/// With its variables as Grafana fills them in when all nodes and topics are chosen.
fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&read("monitoring/dashboard.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter().filter(|it| it["type"] != "row");
    let targets = panels.flat_map(|panel| panel["targets"].as_array().unwrap());
    let variables = dashboard["templating"]["list"].as_array().unwrap().iter().filter_map(|it| {
        let arguments = it["query"].as_str()?.strip_prefix("label_values(")?.strip_suffix(')')?;
        let (series, label) = arguments.rsplit_once(", ")?;
        Some(format!(
            r#"label_replace({series}, "found", "y", "{label}", ".+") unless on (found) vector(1)"#
        ))
    });
    let queries =
        targets.map(|target| target["expr"].as_str().unwrap().to_owned()).chain(variables);
    let values =
        [("$job", "spliceway"), ("$instance", ".*"), ("$topic", ".*"), ("$__rate_interval", "1m")];
    queries
        .map(|query| values.iter().fold(query, |it, (name, value)| it.replace(name, value)))
        .collect()
}

#[test]
fn every_metric_arrives_and_every_panel_has_data() {
    let broker = start();
    let (mut client, group) = (broker.connect(), Group::new(NASTY, [broker.address()]));
    let topic = client.create_topic("orders", 2, &[]);
    group.commit(&group.outsider(), &topic, &[0]);
    let mut traffic = || {
        client.produce(&topic, 0, &batch(["x"]));
        client.fetch(&topic, 1, 7).unwrap_err();
    };
    traffic();
    run_with_input(&mut promtool(&["check", "metrics"]), broker.scrape().0.as_bytes());

    let prometheus = Prometheus::scraping(broker.metrics_address());
    let lag = prometheus.await_series("spliceway_group_lag_records > 0", &mut traffic);
    assert_eq!(lag[0]["metric"]["group"], NASTY.replace('\x1b', "\\u{1b}"));
    let queries = dashboard_queries();
    assert!(queries.len() > 30);
    for query in queries {
        prometheus.await_series(&query, &mut traffic);
    }

    let scraped = prometheus.await_series(r#"{job="spliceway"}"#, || {});
    let names: String = scraped.iter().map(|it| it["metric"]["__name__"].to_string()).collect();
    let families =
        |text: &str| captures(r"\b((?:spliceway|process)_\w+?)(?:_bucket|_sum|_count)?\b", text);
    assert_eq!(families(&names), families(&read("docs/metrics.md")));
    assert!(families(&read("monitoring/alerts.yml")).is_subset(&families(&names)));
}
