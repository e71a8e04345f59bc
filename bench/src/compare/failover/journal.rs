//! What the clients were told, the gaps in it, and its check against what was stored. No I/O.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use spliceway_protocol::Offset;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Client {
    /// With short timeouts and back-offs.
    Short,
    Default,
}

impl Client {
    pub const BOTH: [Self; 2] = [Self::Short, Self::Default];
}

/// Names a record within its partition, and is its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Label {
    client: Client,
    sequence: u64,
}

impl Label {
    pub fn parse(text: &str) -> Option<Self> {
        let (client, sequence) = text.split_once(' ')?;
        let client = match client {
            "short" => Client::Short,
            "default" => Client::Default,
            _ => return None,
        };
        Some(Self { client, sequence: sequence.parse().ok()? })
    }
}

/// Times are since the Unix epoch.
struct Ack {
    label: Label,
    sent: Duration,
    answered: Duration,
    offset: Offset,
}

pub struct Journal {
    /// For each partition, in the order of their arrival.
    acks: Vec<Vec<Ack>>,
    /// How often each exception reached the application. Such a record may be stored or not.
    pub errors: BTreeMap<String, usize>,
}

impl Journal {
    pub fn new(partitions: usize) -> Self {
        Self { acks: (0..partitions).map(|_| Vec::new()).collect(), errors: BTreeMap::new() }
    }

    /// Takes `CLIENT SEQUENCE PARTITION SENT ANSWERED OUTCOME`. The times are in microseconds, and
    /// the outcome is an offset or the name of an exception.
    pub fn add(&mut self, line: &str) -> Result<()> {
        self.try_add(line).with_context(|| format!("the client wrote an odd line: {line}"))
    }

    fn try_add(&mut self, line: &str) -> Option<()> {
        let fields: Vec<_> = line.rsplitn(5, ' ').collect();
        let [outcome, answered, sent, partition, label] = fields[..] else {
            return None;
        };
        let Ok(offset) = outcome.parse().map(Offset) else {
            *self.errors.entry(outcome.into()).or_default() += 1;
            return Some(());
        };
        let time = |micros: &str| micros.parse().ok().map(Duration::from_micros);
        let ack = Ack {
            label: Label::parse(label)?,
            sent: time(sent)?,
            answered: time(answered)?,
            offset,
        };
        self.acks.get_mut(partition.parse::<usize>().ok()?)?.push(ack);
        Some(())
    }

    pub fn acknowledged(&self) -> usize {
        self.acks.iter().map(Vec::len).sum()
    }

    /// The client's acknowledgements, for each partition.
    fn streams(
        &self,
        client: Client,
    ) -> impl Iterator<Item = impl DoubleEndedIterator<Item = &Ack>> {
        self.acks.iter().map(move |acks| acks.iter().filter(move |ack| ack.label.client == client))
    }

    /// Whether every partition has acknowledged a record that was sent after `moment`.
    pub fn has_written_since(&self, client: Client, moment: Duration) -> bool {
        self.streams(client).all(|mut acks| acks.next_back().is_some_and(|ack| ack.sent > moment))
    }

    /// The longest that any one partition was silent, among the silences that overlap `window`. One
    /// that outlasts the window is cut off at its end.
    pub fn longest_gap(&self, client: Client, window: &Range<Duration>) -> Duration {
        let mut longest = Duration::ZERO;
        for acks in self.streams(client) {
            let mut last = window.start;
            let times = acks.map(|ack| ack.answered).take_while(|&time| time < window.end);
            for time in times.chain([window.end]) {
                if time > window.start {
                    longest = longest.max(time.saturating_sub(last));
                }
                last = time;
            }
        }
        longest
    }

    /// Checks that a partition holds each acknowledged record where it was said to be, none twice,
    /// and each client's in the order sent.
    pub fn audit(&self, partition: usize, stored: &[(Offset, Label)]) -> Result<()> {
        let (mut places, mut newest) = (BTreeMap::new(), BTreeMap::new());
        for &(offset, label) in stored {
            if let Some(first) = places.insert(label, offset) {
                bail!("{label:?} is duplicated, at offsets {first} and {offset}");
            }
            let in_order = newest.insert(label.client, label) < Some(label);
            ensure!(in_order, "{label:?} is out of order, at offset {offset}");
        }
        for Ack { label, offset, .. } in &self.acks[partition] {
            let place = places.get(label);
            let place =
                place.with_context(|| format!("{label:?} was acknowledged, and is lost"))?;
            ensure!(place == offset, "{label:?} was acknowledged at {offset}, and is at {place}");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn journal(partitions: usize, lines: &[&str]) -> Journal {
        let mut journal = Journal::new(partitions);
        lines.iter().for_each(|line| journal.add(line).unwrap());
        journal
    }

    #[test]
    fn a_busy_partition_or_client_hides_no_gap_in_another() {
        let busy = (0..100)
            .flat_map(|at| [format!("short {at} 0 0 {at} 0"), format!("default {at} 1 0 {at} 0")]);
        let mut journal = journal(2, &["short 0 1 0 10 0", "short 1 1 0 50 1", "short 2 1 0 60 2"]);
        busy.for_each(|line| journal.add(&line).unwrap());
        let gap = |from, to| {
            let window = Duration::from_micros(from)..Duration::from_micros(to);
            journal.longest_gap(Client::Short, &window).as_micros()
        };
        assert_eq!(gap(20, 70), 40, "a gap counts from the last acknowledgement before the fault");
        assert_eq!(gap(55, 65), 10);
        assert_eq!(gap(20, 45), 35);
        assert_eq!(gap(55, 99), 39, "a partition that never resumes has a gap");
    }

    #[test]
    fn only_a_record_sent_after_the_fault_shows_recovery() {
        let fault = Duration::from_micros(10);
        let mut journal = journal(2, &["short 1 0 11 12 0", "short 0 1 9 12 0"]);
        journal.add("short 1 1 11 12 TimeoutException").unwrap();
        assert!(!journal.has_written_since(Client::Short, fault));
        journal.add("short 2 1 12 13 1").unwrap();
        assert!(journal.has_written_since(Client::Short, fault));
        assert!(!journal.has_written_since(Client::Default, fault));
        assert_eq!((journal.acknowledged(), journal.errors["TimeoutException"]), (3, 1));
    }

    #[test]
    fn the_audit_finds_each_kind_of_damage() {
        let journal = journal(1, &["short 0 0 0 1 0", "default 0 0 0 1 1", "short 2 0 0 1 2"]);
        let audit = |values: &[&str]| {
            let labels = values.iter().map(|value| Label::parse(value).unwrap());
            let stored: Vec<_> = (0..).map(Offset).zip(labels).collect();
            journal.audit(0, &stored).map_or_else(|error| error.to_string(), |()| "fine".into())
        };
        assert_eq!(audit(&["short 0", "default 0", "short 2", "short 3"]), "fine");
        assert!(audit(&["short 0", "default 0"]).contains("is lost"));
        assert!(audit(&["short 0", "default 0", "short 2", "short 2"]).contains("is duplicated"));
        assert!(audit(&["short 0", "default 0", "short 2", "short 1"]).contains("out of order"));
        assert!(audit(&["default 0", "short 0", "short 2"]).contains("at 0, and is at 1"));
    }
}
