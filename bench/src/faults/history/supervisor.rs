//! Keeps a process running for each client, and now and then kills or pauses one.

use std::fs::File;
use std::io::{PipeWriter, Write};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use super::event::{HARNESS, Process};
use super::programs::Clients;
use super::progress::Progress;
use super::roster::{Client, Orders, Role};

/// Between two starts of a client, so that one which fails at once takes little of the machine.
const SHORTEST_LIFE: Duration = Duration::from_secs(1);
/// Without a success, after which a client counts as hung.
const SILENCE: Duration = Duration::from_secs(20);
/// A writer is left to retry through longer outages, since that is where duplicates come from.
const WRITER_SILENCE: Duration = Duration::from_secs(60);
const SECONDS_BETWEEN_MISHAPS: std::ops::Range<u64> = 10..30;
/// On both sides of the timeouts of sessions and transactions.
const PAUSE_SECONDS: std::ops::Range<u64> = 2..12;
/// The offsets that a new reader reads again.
const OVERLAP: i64 = 50;

/// The harness's end of the pipe that becomes the history.
#[derive(Clone)]
pub struct Pen(pub Arc<PipeWriter>);

impl Pen {
    pub fn write(&self, process: Process, event: &str) {
        // A longer write could be mixed with another's.
        let event = &event[..event.floor_char_boundary(4000)];
        let line = format!("{process} {}\n", event.replace('\n', " "));
        // This fails only if the recorder has, which reports why.
        let _ = (&*self.0).write_all(line.as_bytes());
    }
}

/// Dropping it kills it.
struct Life {
    process: Process,
    child: Child,
    successes: u64,
    last_success: Instant,
    paused_until: Option<Instant>,
}

impl Life {
    fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

struct Post {
    client: Client,
    life: Option<Life>,
    /// `None` once the client is not to start again.
    next_start: Option<Instant>,
}

pub struct Supervisor {
    programs: Clients,
    bootstrap: Vec<SocketAddr>,
    pen: Pen,
    log: File,
    random: fastrand::Rng,
    posts: Vec<Post>,
    last_process: Process,
    next_mishap: Option<Instant>,
}

impl Supervisor {
    pub fn new(
        programs: Clients,
        bootstrap: &[SocketAddr],
        seed: u64,
        pen: Pen,
        log: File,
    ) -> Self {
        let (bootstrap, random) = (bootstrap.to_vec(), fastrand::Rng::with_seed(seed));
        let next_mishap = Some(Instant::now() + Duration::from_secs(SECONDS_BETWEEN_MISHAPS.end));
        Self {
            programs,
            bootstrap,
            pen,
            log,
            random,
            posts: vec![],
            last_process: HARNESS,
            next_mishap,
        }
    }

    pub fn engage(&mut self, client: Client) {
        self.posts.push(Post { client, life: None, next_start: Some(Instant::now()) });
    }

    pub fn surge(&mut self) {
        let writing = self.posts.iter_mut().filter(|post| !post.client.writes.is_empty());
        for input in writing.filter_map(|post| post.life.as_mut()?.child.stdin.as_mut()) {
            // One that has just ended is started again.
            let _ = input.write_all(b"\n");
        }
    }

    /// Asks the clients that write to end, and leaves the others in peace from now on.
    pub fn dismiss_writers(&mut self) {
        self.next_mishap = None;
        for post in self.posts.iter_mut().filter(|post| !post.client.writes.is_empty()) {
            post.next_start = None;
            post.life.iter_mut().for_each(|life| life.child.stdin = None);
        }
    }

    pub fn restart_stranded(&mut self, client: &Client) {
        let Some(index) = self.posts.iter().position(|it| it.client.name == client.name) else {
            return;
        };
        if let Some(life) = &self.posts[index].life {
            self.pen.write(life.process, "stranded");
            self.end(index, "killed for lagging after healing");
        }
    }

    pub fn tend(&mut self, progress: &Progress) -> Result<()> {
        let now = Instant::now();
        for index in 0..self.posts.len() {
            self.watch(index, progress, now)?;
            let post = &self.posts[index];
            if post.life.is_none() && post.next_start.is_some_and(|due| due <= now) {
                self.start(index, progress, now)?;
            }
        }
        if self.next_mishap.is_some_and(|due| due <= now) {
            self.next_mishap =
                Some(now + Duration::from_secs(self.random.u64(SECONDS_BETWEEN_MISHAPS)));
            self.cause_mishap(now)?;
        }
        Ok(())
    }

    fn watch(&mut self, index: usize, progress: &Progress, now: Instant) -> Result<()> {
        let Post { client, life: Some(life), .. } = &mut self.posts[index] else { return Ok(()) };
        if life.paused_until.take_if(|until| *until <= now).is_some() {
            life.signal(Signal::CONT)?;
        }
        if life.successes != progress.successes(life.process) {
            (life.successes, life.last_success) = (progress.successes(life.process), now);
        }
        let silence = match client.role {
            Role::Writer => WRITER_SILENCE,
            Role::Auditor => Duration::MAX,
            _ => SILENCE,
        };
        if let Some(status) = life.child.try_wait()? {
            self.end(index, &status.to_string());
        } else if now - life.last_success > silence {
            self.end(index, "killed for making no progress");
        }
        Ok(())
    }

    fn end(&mut self, index: usize, cause: &str) {
        let post = &mut self.posts[index];
        if let Some(process) = post.life.take().map(|life| life.process) {
            self.pen.write(process, &format!("exit {}: {cause}", post.client.name));
        }
    }

    fn start(&mut self, index: usize, progress: &Progress, now: Instant) -> Result<()> {
        let Post { client, life, next_start } = &mut self.posts[index];
        for partition in &mut client.reads {
            let last = progress.last_read(&client.group, partition).unwrap_or_default();
            partition.offset = (last - OVERLAP).max(0);
        }
        self.last_process += 1;
        let (process, seed) = (self.last_process, self.random.u32(..));
        self.pen.write(process, &format!("start {} {}", client.group, client.name));

        let orders = Orders { process, seed, bootstrap: &self.bootstrap, client };
        let mut command = self.programs.command(client.library);
        command.arg(serde_json::to_string(&orders)?);
        command.stdin(Stdio::piped()).stdout(self.pen.0.try_clone()?).stderr(self.log.try_clone()?);
        // Ctrl-C is for the harness. Should that die, the end of its input ends a client, and
        // the kernel hangs up on a paused one whose process group is orphaned.
        command.process_group(0);
        let child = command.spawn().with_context(|| format!("cannot start {}", client.name))?;
        *life = Some(Life { process, child, successes: 0, last_success: now, paused_until: None });
        *next_start = (client.role != Role::Auditor).then_some(now + SHORTEST_LIFE);
        Ok(())
    }

    /// Leaves transactions open, and makes zombies of producers and members.
    fn cause_mishap(&mut self, now: Instant) -> Result<()> {
        let index = self.random.usize(..self.posts.len());
        if self.random.bool() {
            self.end(index, "killed at random");
        } else if let Some(life) = &mut self.posts[index].life {
            let seconds = self.random.u64(PAUSE_SECONDS);
            life.signal(Signal::STOP)?;
            life.paused_until = Some(now + Duration::from_secs(seconds));
            self.pen.write(life.process, &format!("note paused for {seconds} s"));
        }
        Ok(())
    }
}
