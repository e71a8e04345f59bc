//! What was checked, and the anomalies with the lines that show them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::{self, BufRead};

/// The number of a line in the history, from 1.
pub type Line = u32;

/// One loss is often hundreds of records. The rest are only counted.
const SHOWN_OF_A_KIND: u64 = 5;
/// The notes that are quoted from before an anomaly's first line, and from after it.
const NOTES_AROUND: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Lost,
    Duplicated,
    Reordered,
    NeverDelivered,
    TwoValues,
    Corrupt,
    AbortedRead,
    UncommittedRead,
    Torn,
    OffsetWentBack,
    UncommittedOffset,
    NoProgress,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Lost => "lost",
            Self::Duplicated => "duplicated",
            Self::Reordered => "reordered",
            Self::NeverDelivered => "never delivered",
            Self::TwoValues => "two values at one offset",
            Self::Corrupt => "corrupt",
            Self::AbortedRead => "aborted read",
            Self::UncommittedRead => "uncommitted read",
            Self::Torn => "torn transaction",
            Self::OffsetWentBack => "committed offset went back",
            Self::UncommittedOffset => "uncommitted offset",
            Self::NoProgress => "no progress",
        })
    }
}

#[derive(Debug)]
pub struct Anomaly {
    kind: Kind,
    summary: String,
    evidence: BTreeMap<Line, String>,
}

impl fmt::Display for Anomaly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, self.summary)?;
        self.evidence.iter().try_for_each(|(line, text)| write!(f, "\n  line {line}: {text}"))
    }
}

#[derive(Debug, Default)]
pub(super) struct Tally {
    pub processes: u64,
    pub stranded: u64,
    pub sent: u64,
    pub acknowledged: u64,
    pub found: u64,
    pub cleaned: u64,
    pub reads: u64,
    pub committed: u64,
    pub aborted: u64,
    pub undecided: u64,
    pub offsets_stored: u64,
    pub offsets_fetched: u64,
}

#[derive(Debug, Default)]
pub struct Report {
    /// The first few of each kind.
    pub anomalies: Vec<Anomaly>,
    pub(super) counts: BTreeMap<Kind, u64>,
    pub(super) tally: Tally,
    notes: Vec<Line>,
}

impl Report {
    pub fn is_clean(&self) -> bool {
        self.anomalies.is_empty()
    }

    pub(super) fn note(&mut self, line: Line) {
        self.notes.push(line);
    }

    pub(super) fn add(
        &mut self,
        kind: Kind,
        lines: impl IntoIterator<Item = Line>,
        summary: impl FnOnce() -> String,
    ) {
        let count = self.counts.entry(kind).or_default();
        *count += 1;
        if *count <= SHOWN_OF_A_KIND {
            let evidence = lines.into_iter().map(|line| (line, String::new())).collect();
            self.anomalies.push(Anomaly { kind, summary: summary(), evidence });
        }
    }

    /// Fills in the text of the evidence, and adds the faults of that time.
    pub(super) fn quote(&mut self, history: impl BufRead) -> io::Result<()> {
        for Anomaly { evidence, .. } in &mut self.anomalies {
            let Some(&first) = evidence.keys().next() else { continue };
            let from = self.notes.partition_point(|&it| it < first).saturating_sub(NOTES_AROUND);
            let notes = self.notes[from..].iter().take(2 * NOTES_AROUND);
            evidence.extend(notes.map(|&line| (line, String::new())));
        }
        let wanted =
            BTreeSet::from_iter(self.anomalies.iter().flat_map(|it| it.evidence.keys().copied()));
        for (line, text) in (1..=wanted.last().copied().unwrap_or(0)).zip(history.lines()) {
            let text = text?;
            if wanted.contains(&line) {
                let quotes = self.anomalies.iter_mut().filter_map(|it| it.evidence.get_mut(&line));
                quotes.for_each(|quote| quote.clone_from(&text));
            }
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tally { processes, stranded, sent, acknowledged, found, cleaned, reads, .. } =
            self.tally;
        let Tally { committed, aborted, undecided, offsets_stored, offsets_fetched, .. } =
            self.tally;
        writeln!(f, "Clients: {processes} processes, which made {reads} reads")?;
        if stranded > 0 {
            writeln!(
                f,
                "Clients on librdkafka that had to be restarted after healing: {stranded}"
            )?;
        }
        write!(f, "Records: {sent} sent, {acknowledged} acknowledged, {found} found at the end, ")?;
        writeln!(f, "{cleaned} taken by retention or compaction")?;
        writeln!(f, "Transactions: {committed} committed, {aborted} aborted, {undecided} unknown")?;
        writeln!(
            f,
            "Offsets: {offsets_stored} committed outside those, {offsets_fetched} fetched"
        )?;
        if self.is_clean() {
            return write!(f, "No anomaly in the history");
        }
        let counts = self.counts.iter().map(|(kind, count)| format!("{kind} ({count})"));
        write!(f, "Anomalies: {}", counts.collect::<Vec<_>>().join(", "))?;
        self.anomalies.iter().try_for_each(|anomaly| write!(f, "\n\n{anomaly}"))
    }
}
