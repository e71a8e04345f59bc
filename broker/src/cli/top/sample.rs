//! One reading of a node's `/metrics`.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::metrics::table::BUILD_INFO;
use crate::settings::Address;

/// A node may wait for a stuck shard, and then for a silent leader.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_PAGE_BYTES: u64 = 256 << 20;

const NOT_METRICS: &str = "that is not the --metrics-listen address of a Spliceway broker";

/// The values of one name, by the values of their labels.
type Series = BTreeMap<Vec<String>, f64>;

pub(super) struct Sample {
    pub at: Instant,
    series: HashMap<String, Series>,
}

impl Sample {
    pub async fn take(address: &Address) -> Result<Self> {
        let page = timeout(PATIENCE, download(address)).await.context("no answer")??;
        let sample = Self::parse(Instant::now(), &page);
        ensure!(sample.series.contains_key(BUILD_INFO.name), NOT_METRICS);
        Ok(sample)
    }

    /// Skips whatever is not a sample, such as comments and HTTP's headers.
    pub fn parse(at: Instant, page: &str) -> Self {
        let mut series = HashMap::<_, Series>::new();
        for (name, labels, value) in page.lines().filter_map(parse_line) {
            series.entry(name.to_owned()).or_default().insert(labels, value);
        }
        Self { at, series }
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = (&[String], f64)> + use<'_> {
        self.series.get(name).into_iter().flatten().map(|(labels, value)| (&labels[..], *value))
    }

    pub fn get(&self, name: &str, labels: &[String]) -> Option<f64> {
        self.series.get(name)?.get(labels).copied()
    }
}

async fn download(address: &Address) -> Result<String> {
    let mut stream = TcpStream::connect((address.host.as_str(), address.port)).await?;
    stream
        .write_all(format!("GET /metrics HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes())
        .await?;
    let mut page = String::new();
    stream.take(MAX_PAGE_BYTES).read_to_string(&mut page).await.context(NOT_METRICS)?;
    Ok(page)
}

fn parse_line(line: &str) -> Option<(&str, Vec<String>, f64)> {
    let (series, value) = line.rsplit_once(' ').filter(|_| !line.starts_with('#'))?;
    let (name, labels) = series.split_once('{').unwrap_or((series, ""));
    let (mut chars, mut values) = (labels.chars(), Vec::new());
    while chars.any(|c| c == '"') {
        let mut value = String::new();
        loop {
            value.push(match chars.next()? {
                '"' => break,
                '\\' => chars.next().map(|c| if c == 'n' { '\n' } else { c })?,
                c => c,
            });
        }
        values.push(value);
    }
    Some((name, values, value.parse().ok()?))
}

#[test]
fn labels_may_hold_anything() {
    let (name, labels, value) = parse_line(r#"lag{group="a\"} 1\n{\\",topic="b c"} 2.5"#).unwrap();
    assert_eq!((name, labels, value), ("lag", vec!["a\"} 1\n{\\".into(), "b c".into()], 2.5));
    assert_eq!(parse_line("# TYPE up 1"), None);
}
