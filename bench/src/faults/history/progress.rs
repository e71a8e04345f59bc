//! How far the clients have got, kept up while the history is written.

use std::collections::HashMap;

use super::event::{AUDITOR, Entry, Event, Process};
use super::roster::{Client, Partition, Role};

#[derive(Clone, Default)]
pub struct Progress {
    audiences: HashMap<Process, String>,
    /// Writes, ends of transactions and offsets acknowledged, and records read, by each live process.
    successes: HashMap<Process, u64>,
    /// Transactions and offsets committed by each audience.
    commits: HashMap<String, u64>,
    /// The highest offset acknowledged in each partition.
    written: HashMap<String, i64>,
    /// The same for each audience's writes.
    written_by: HashMap<(String, String), i64>,
    read_by: HashMap<(String, String), i64>,
    is_audited: bool,
}

impl Progress {
    pub fn observe(&mut self, Entry { process, event, .. }: Entry) {
        let audience = || self.audiences.get(&process).cloned().unwrap_or_default();
        match event {
            Event::Start { audience } => {
                return drop(self.audiences.insert(process, audience.into()));
            }
            Event::Exit => {
                self.is_audited |= self.audiences.remove(&process).is_some_and(|it| it == AUDITOR);
                self.successes.remove(&process);
                return;
            }
            Event::Ack { at, .. } => {
                raise(self.written.entry(at.partition.into()).or_default(), at.offset);
                let key = (audience(), at.partition.into());
                raise(self.written_by.entry(key).or_default(), at.offset);
            }
            Event::Read { at, .. } => {
                raise(
                    self.read_by.entry((audience(), at.partition.into())).or_default(),
                    at.offset,
                );
            }
            Event::Committed | Event::Stored { .. } => {
                *self.commits.entry(audience()).or_default() += 1;
            }
            Event::Aborted => {}
            _ => return,
        }
        *self.successes.entry(process).or_default() += 1;
    }

    pub fn successes(&self, process: Process) -> u64 {
        self.successes.get(&process).copied().unwrap_or_default()
    }

    pub fn last_read(&self, audience: &str, partition: &Partition) -> Option<i64> {
        self.read_by.get(&(audience.into(), partition.to_string())).copied()
    }

    /// What a client has yet to do to show that it works. Reading a backlog does not count, since
    /// a transaction may hang at the end of that.
    pub fn lacks_since(&self, earlier: &Self, client: &Client) -> Vec<String> {
        let Client { group, role, .. } = client;
        let end = |partition: &Partition| earlier.written.get(&partition.to_string()).copied();
        let mut lacks = Vec::new();
        for partition in client.writes.iter().filter(|_| *role != Role::Transactor) {
            let written = self.written_by.get(&(group.clone(), partition.to_string())).copied();
            if written <= end(partition) {
                lacks.push(format!("{group} to write to {partition}"));
            }
        }
        for partition in client.follows() {
            if self.last_read(group, partition) <= end(partition) {
                lacks.push(format!("{group} to read a new record of {partition}"));
            }
        }
        let commits = matches!(role, Role::Transactor | Role::Copier | Role::Member);
        if commits && self.commits.get(group) == earlier.commits.get(group) {
            lacks.push(format!("{group} to commit"));
        }
        lacks
    }

    pub fn lacks_to_stop_writing(&self, client: &Client) -> Vec<String> {
        let is_alive = self.audiences.values().any(|it| *it == client.group);
        let writes = is_alive && !client.writes.is_empty();
        Vec::from_iter(writes.then(|| format!("{} to stop", client.group)))
    }

    pub fn lacks_audit(&self, client: &Client) -> Vec<String> {
        let is_auditing = client.role == Role::Auditor && !self.is_audited;
        Vec::from_iter(is_auditing.then(|| "the final read".into()))
    }

    /// Where a client has not come as far as the final read.
    pub fn lacks_at_the_end(&self, client: &Client) -> Vec<String> {
        let is_behind =
            |it: &&Partition| self.last_read(&client.group, it) < self.last_read(AUDITOR, it);
        let behind = client.follows().iter().filter(is_behind);
        behind
            .map(|partition| format!("{} to reach the end of {partition}", client.group))
            .collect()
    }
}

fn raise(highest: &mut i64, offset: i64) {
    *highest = offset.max(*highest);
}
