//! A place in each partition of a topic, as people name it.

use std::str::FromStr;
use std::time::SystemTime;

use spliceway_protocol::messages::ListOffsetsPartition;

use super::{Admin, Isolation, Offsets, Topic};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Position {
    Start,
    End,
    Offset(i64),
    BeforeEnd(i64),
    /// Milliseconds since 1970.
    Time(i64),
}

impl FromStr for Position {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let ago = || SystemTime::now().checked_sub(humantime::parse_duration(text).ok()?);
        let time = || humantime::parse_rfc3339(text).ok().or_else(ago);
        let since_1970 = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH);
        match (text, text.parse::<i64>()) {
            ("start" | "earliest", _) => Ok(Self::Start),
            ("end" | "latest", _) => Ok(Self::End),
            (_, Ok(number)) if text.starts_with('-') => {
                Ok(Self::BeforeEnd(number.saturating_neg()))
            }
            (_, Ok(offset)) => Ok(Self::Offset(offset)),
            _ => time()
                .map(|time| Self::Time(since_1970(time).unwrap_or_default().as_millis() as i64))
                .ok_or(
                    "expected start, end, an offset, -N for N before the end, an age such as 15m, \
                     or a time in UTC such as 2026-01-31T08:00:00Z",
                ),
        }
    }
}

impl Position {
    /// Never outside what a partition holds.
    pub fn resolve(
        self,
        admin: &mut Admin,
        topic: &mut Topic,
        partitions: &[i32],
        isolation: Isolation,
    ) -> anyhow::Result<Offsets> {
        let mut look_up = |timestamp| admin.offsets(topic, partitions, timestamp, isolation);
        let starts = look_up(ListOffsetsPartition::EARLIEST)?;
        let by_time = if let Self::Time(ms) = self { look_up(ms)? } else { Offsets::new() };
        let ends = look_up(ListOffsetsPartition::LATEST)?;
        let place = |index: &i32| {
            let (start, end) = (starts[index], ends[index]);
            let wanted = match self {
                Self::Start => start,
                Self::End => end,
                Self::Offset(offset) => offset,
                Self::BeforeEnd(count) => end.saturating_sub(count),
                Self::Time(_) => Some(by_time[index]).filter(|&found| found >= 0).unwrap_or(end),
            };
            (*index, wanted.min(end).max(start))
        };
        Ok(partitions.iter().map(place).collect())
    }
}

#[test]
fn positions_are_told_apart() {
    let read = |text: &str| text.parse::<Position>();
    assert_eq!(read("earliest"), Ok(Position::Start));
    assert_eq!(read("0"), Ok(Position::Offset(0)));
    assert_eq!(read("-0"), Ok(Position::BeforeEnd(0)));
    assert_eq!(read("-10"), Ok(Position::BeforeEnd(10)));
    assert_eq!(read("1970-01-01T00:00:01.5Z"), Ok(Position::Time(1500)));
    assert_eq!(read("100years"), Ok(Position::Time(0)));
    for wrong in ["", "yesterday", "-5m", "2026-01-31 08:00:00", "99999999999999999999"] {
        assert!(read(wrong).is_err(), "{wrong}");
    }
}
