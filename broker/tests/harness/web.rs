//! Asking over HTTP, and reading a page of metrics.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};

use super::{Broker, PATIENCE, eventually_ok};

/// The status and the body.
pub fn exchange(address: SocketAddr, request: &[u8]) -> io::Result<(u16, String)> {
    let (mut stream, mut response) = (TcpStream::connect(address)?, String::new());
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(request)?;
    stream.read_to_string(&mut response)?;
    let (head, body) = response.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok((head.split(' ').nth(1).unwrap().parse().unwrap(), body.into()))
}

pub fn get(address: SocketAddr, path: &str) -> io::Result<(u16, String)> {
    exchange(address, format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())
}

#[track_caller]
pub fn await_answer(address: SocketAddr, path: &str, status: u16, line: &str) {
    eventually_ok(&format!("{path} says {line}"), || match get(address, path) {
        Ok(answer) if answer == (status, format!("{line}\n")) => Ok(()),
        other => Err(other),
    });
}

pub struct Page(pub String);

impl Page {
    /// The sum of the series that start like this after `spliceway_`, if there are any.
    pub fn sum(&self, start: &str) -> Option<f64> {
        let series = self.0.lines().filter_map(|line| line.strip_prefix("spliceway_"));
        let values = series.filter(|line| line.starts_with(start));
        values.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).reduce(|a, b| a + b)
    }
}

impl Broker {
    pub fn metrics_address(&self) -> SocketAddr {
        let banner = self.banner();
        banner.split_once("http://").unwrap().1.split_once('/').unwrap().0.parse().unwrap()
    }

    pub fn scrape(&self) -> Page {
        let (status, page) = get(self.metrics_address(), "/metrics").unwrap();
        assert_eq!(status, 200);
        Page(page)
    }

    /// The bytes that each of two shards has appended.
    pub fn written_by_shards(&self) -> [f64; 2] {
        let page = self.scrape();
        [0, 1].map(|id| page.sum(&format!("shard_written_bytes_total{{shard=\"{id}\"")).unwrap())
    }

    /// Waits for a scrape in which each [sum](Page::sum) is as given.
    #[track_caller]
    pub fn await_metrics(&self, expected: &[(&str, usize)]) -> Page {
        eventually_ok("the metrics are as expected", || {
            let page = self.scrape();
            let found = expected.iter().map(|&(series, sum)| (series, sum, page.sum(series)));
            let wrong: Vec<_> =
                found.filter(|(_, sum, found)| *found != Some(*sum as f64)).collect();
            if wrong.is_empty() { Ok(page) } else { Err(wrong) }
        })
    }
}
