//! As much HTTP as scrapers and probes need: one GET or HEAD on each connection.

use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, watch};
use tokio::task::{self, JoinHandle};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::Phase;
use super::health::{Health, Verdict};
use super::scrape::Scraper;

/// At the limit the oldest is closed, so that idle ones cannot lock a probe out.
const MAX_CONNECTIONS: usize = 32;
const MAX_REQUEST_BYTES: usize = 8 << 10;
const MAX_HEADERS: usize = 64;
const MAX_CONNECTION_TIME: Duration = Duration::from_secs(30);

/// From the end of one scrape to the start of the next, however many ask.
const MIN_SCRAPE_PAUSE: Duration = Duration::from_millis(50);

/// The pause after a failed `accept`, which is usually for want of descriptors.
const RETRY_AFTER: Duration = Duration::from_millis(100);

const PATHS: &str = "Spliceway serves /metrics, /healthz and /readyz here.";

struct Endpoint {
    phase: watch::Receiver<Phase>,
    health: Mutex<Health>,
    scrapes: Mutex<Scrapes>,
}

#[derive(Default)]
struct Scrapes {
    scraper: Scraper,
    last: Option<Scrape>,
}

struct Scrape {
    began: Instant,
    ended: Instant,
    page: Rc<String>,
}

struct Response {
    status: &'static str,
    body: Rc<String>,
}

impl Response {
    fn new(status: &'static str, line: &str) -> Self {
        Self { status, body: Rc::new(format!("{line}\n")) }
    }
}

impl From<Verdict> for Response {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Ok(()) => Self::new("200 OK", "ok"),
            Err(reason) => Self::new("503 Service Unavailable", &reason),
        }
    }
}

pub(super) async fn serve(listener: TcpListener, phase: watch::Receiver<Phase>, control: Handle) {
    let health = Mutex::new(Health::new(control));
    let endpoint = Rc::new(Endpoint { phase, health, scrapes: Mutex::default() });
    let mut connections = VecDeque::<JoinHandle<_>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(RETRY_AFTER).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() >= MAX_CONNECTIONS {
            connections.pop_front().inspect(JoinHandle::abort);
        }
        let endpoint = endpoint.clone();
        let conversation = async move { endpoint.converse(stream).await };
        connections.push_back(task::spawn_local(timeout(MAX_CONNECTION_TIME, conversation)));
        // Otherwise a burst of connections would push each other out unread.
        task::yield_now().await;
    }
}

impl Endpoint {
    async fn converse(&self, mut stream: TcpStream) -> io::Result<()> {
        let request = read_request(&mut stream).await?;
        let Response { status, body } = match &request {
            Some((method, path)) if method == "GET" || method == "HEAD" => self.get(path).await,
            Some(_) => Response::new("405 Method Not Allowed", PATHS),
            None => Response::new("400 Bad Request", PATHS),
        };
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
             Content-Length: {}\r\nAllow: GET, HEAD\r\nX-Content-Type-Options: nosniff\r\n\
             Connection: close\r\n\r\n",
            body.len()
        );
        stream.set_nodelay(true)?;
        stream.write_all(head.as_bytes()).await?;
        if request.is_none_or(|(method, _)| method != "HEAD") {
            stream.write_all(body.as_bytes()).await?;
        }
        drop(body);
        // Closing with anything unread would reset the connection, and could lose the response.
        stream.shutdown().await?;
        let mut rest = stream.take(MAX_REQUEST_BYTES as u64);
        tokio::io::copy(&mut rest, &mut tokio::io::sink()).await.map(drop)
    }

    async fn get(&self, path: &str) -> Response {
        match path.split_once('?').map_or(path, |(path, _)| path) {
            "/metrics" => Response { status: "200 OK", body: self.page().await },
            "/healthz" => self.health.lock().await.liveness(&self.phase()).await.into(),
            "/readyz" => self.health.lock().await.readiness(&self.phase()).await.into(),
            _ => Response::new("404 Not Found", PATHS),
        }
    }

    fn phase(&self) -> Phase {
        self.phase.borrow().clone()
    }

    /// Those who ask at the same time share a scrape, which is never older than their question.
    async fn page(&self) -> Rc<String> {
        let asked = Instant::now();
        let Scrapes { scraper, last } = &mut *self.scrapes.lock().await;
        match last {
            Some(last) if last.began > asked => return last.page.clone(),
            Some(last) => sleep_until(last.ended + MIN_SCRAPE_PAUSE).await,
            None => {}
        }
        let (began, phase) = (Instant::now(), self.phase());
        let readiness = async { self.health.lock().await.readiness(&phase).await };
        let (mut page, readiness) = tokio::join!(scraper.scrape(&phase), readiness);
        page.put_flag(super::table::READY, &[], readiness.is_ok());
        let page = Rc::new(page.finish());
        last.insert(Scrape { began, ended: Instant::now(), page }).page.clone()
    }
}

/// The method and the path. `None` if it is too long, or not HTTP.
async fn read_request(stream: &mut TcpStream) -> io::Result<Option<(String, String)>> {
    let (mut buffer, mut filled) = (vec![0; MAX_REQUEST_BYTES], 0);
    loop {
        match stream.read(&mut buffer[filled..]).await? {
            0 => return Ok(None),
            read => filled += read,
        }
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&buffer[..filled]) {
            Ok(httparse::Status::Partial) if filled < buffer.len() => {}
            Ok(httparse::Status::Complete(_)) => {
                return Ok(request.method.map(String::from).zip(request.path.map(String::from)));
            }
            Ok(httparse::Status::Partial) | Err(_) => return Ok(None),
        }
    }
}
