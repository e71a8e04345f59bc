//! The lines of a history: `MILLISECONDS PROCESS EVENT ...`, after one that gives the version.
//!
//! All processes write to one pipe, before they make a request and after they get its answer. So
//! an answer that stands above a request did come before it, whatever any clock says. A request
//! with an error or with no answer may still take effect.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail};

pub const HEADING: &str = "spliceway-history";
pub const VERSION: u32 = 1;

/// One life of a client program.
pub type Process = u32;
pub const HARNESS: Process = 0;

/// The audience of the process that reads everything back at the end.
pub const AUDITOR: &str = "auditor";

/// A record's writer, and how many records that had sent before: `PROCESS.NUMBER`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RecordId {
    pub process: Process,
    pub number: u32,
}

impl FromStr for RecordId {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (process, number) = text.split_once('.').ok_or(())?;
        Ok(Self { process: process.parse().map_err(drop)?, number: number.parse().map_err(drop)? })
    }
}

impl fmt::Display for RecordId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.process, self.number)
    }
}

/// Which records a partition may drop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cleanup {
    Keep,
    /// Those that a later committed record with the same key replaces.
    Compact,
    /// The oldest, but none among the last so many offsets.
    Expire(i64),
}

impl fmt::Display for Cleanup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Keep => write!(f, "keep"),
            Self::Compact => write!(f, "compact"),
            Self::Expire(spared) => write!(f, "expire {spared}"),
        }
    }
}

/// An offset in a partition, which is written `TOPIC/INDEX`.
#[derive(Debug, Clone, Copy)]
pub struct Place<'a> {
    pub partition: &'a str,
    pub offset: i64,
}

/// A line has the event's name in lower case, and then its fields in this order.
#[derive(Debug, Clone, Copy)]
pub enum Event<'a> {
    /// Declares a partition.
    Partition(&'a str, Cleanup),
    /// An audience, which is a reader or a group, has to receive all of a partition.
    Follow {
        audience: &'a str,
        partition: &'a str,
    },
    /// A fault, or its end.
    Note,
    /// What did not happen although the cluster was whole.
    Stall(&'a str),
    Start {
        audience: &'a str,
    },
    /// The process is about to be killed, because it holds up the progress of a whole cluster.
    Stranded,
    Exit,
    Error,

    /// A write, as part of the transaction if one is open. `original` is what it is a copy of.
    Send {
        number: u32,
        partition: &'a str,
        key: u32,
        original: Option<Place<'a>>,
    },
    /// The offset is negative if the client was not told it.
    Ack {
        number: u32,
        at: Place<'a>,
    },
    Begin,
    Commit,
    Committed,
    Abort,
    Aborted,

    Read {
        at: Place<'a>,
        id: RecordId,
        key: u32,
    },
    /// A record whose value does not fit its id.
    Garbled(Place<'a>),
    /// The process has lost partitions, and its next reads need not follow on from its last.
    Rewind,
    /// The offsets between which the final read had to find everything.
    Bounds {
        partition: &'a str,
        start: i64,
        end: i64,
    },

    /// A request to commit a group's offset, as part of the transaction if one is open.
    Offer {
        group: &'a str,
        at: Place<'a>,
    },
    /// The acknowledgement of an offer outside a transaction.
    Stored {
        group: &'a str,
        at: Place<'a>,
    },
    /// A request for committed offsets, which waits for any that a transaction has pending.
    Ask,
    /// One of its answers, with -1 for no offset.
    Told {
        group: &'a str,
        at: Place<'a>,
    },
}

#[derive(Debug, Clone, Copy)]
pub struct Entry<'a> {
    pub millis: u64,
    pub process: Process,
    pub event: Event<'a>,
}

impl<'a> Entry<'a> {
    pub fn parse(line: &'a str) -> Result<Self> {
        let mut words = Words(line);
        Ok(Self { millis: words.value()?, process: words.value()?, event: words.event()? })
    }
}

struct Words<'a>(&'a str);

impl<'a> Words<'a> {
    fn word(&mut self) -> Result<&'a str> {
        let (word, rest) = self.0.split_once(' ').unwrap_or((self.0, ""));
        self.0 = rest;
        Some(word).filter(|word| !word.is_empty()).context("a word is missing")
    }

    fn value<T: FromStr>(&mut self) -> Result<T> {
        let word = self.word()?;
        word.parse().map_err(|_| anyhow!("expected a number, not `{word}`"))
    }

    fn place(&mut self) -> Result<Place<'a>> {
        Ok(Place { partition: self.word()?, offset: self.value()? })
    }

    fn cleanup(&mut self) -> Result<Cleanup> {
        match self.word()? {
            "keep" => Ok(Cleanup::Keep),
            "compact" => Ok(Cleanup::Compact),
            "expire" => Ok(Cleanup::Expire(self.value()?)),
            other => bail!("no kind of cleanup is named `{other}`"),
        }
    }

    fn event(&mut self) -> Result<Event<'a>> {
        Ok(match self.word()? {
            "read" => Event::Read { at: self.place()?, id: self.value()?, key: self.value()? },
            "send" => Event::Send {
                number: self.value()?,
                partition: self.word()?,
                key: self.value()?,
                original: (!self.0.is_empty()).then(|| self.place()).transpose()?,
            },
            "ack" => Event::Ack { number: self.value()?, at: self.place()? },
            "begin" => Event::Begin,
            "commit" => Event::Commit,
            "committed" => Event::Committed,
            "abort" => Event::Abort,
            "aborted" => Event::Aborted,
            "offer" => Event::Offer { group: self.word()?, at: self.place()? },
            "stored" => Event::Stored { group: self.word()?, at: self.place()? },
            "ask" => Event::Ask,
            "told" => Event::Told { group: self.word()?, at: self.place()? },
            "garbled" => Event::Garbled(self.place()?),
            "rewind" => Event::Rewind,
            "bounds" => {
                Event::Bounds { partition: self.word()?, start: self.value()?, end: self.value()? }
            }
            "partition" => Event::Partition(self.word()?, self.cleanup()?),
            "follow" => Event::Follow { audience: self.word()?, partition: self.word()? },
            "note" => Event::Note,
            "stall" => Event::Stall(self.0),
            "start" => Event::Start { audience: self.word()? },
            "stranded" => Event::Stranded,
            "exit" => Event::Exit,
            "error" => Event::Error,
            other => bail!("no event is named `{other}`"),
        })
    }
}
