//! The names of a segment's files: its base offset in 20 digits, and an extension.

use spliceway_protocol::Offset;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileKind {
    Log,
    OffsetIndex,
    TimeIndex,
    /// Only beside a segment that holds an abort marker.
    TransactionIndex,
    Snapshot,
}

impl FileKind {
    const ALL: [Self; 5] =
        [Self::Log, Self::OffsetIndex, Self::TimeIndex, Self::TransactionIndex, Self::Snapshot];

    fn extension(self) -> &'static str {
        match self {
            Self::Log => "log",
            Self::OffsetIndex => "index",
            Self::TimeIndex => "timeindex",
            Self::TransactionIndex => "txnindex",
            Self::Snapshot => "snapshot",
        }
    }

    pub(crate) fn name(self, base: Offset) -> String {
        format!("{:020}.{}", base.0, self.extension())
    }

    /// Of the copy of what recovery has cut off a segment. Nothing reads it.
    pub(crate) fn cut_name(base: Offset) -> String {
        Self::Log.name(base) + ".cut"
    }

    pub(crate) fn parse_cut(name: &str) -> Option<Offset> {
        Some(Self::parse(name.strip_suffix(".cut")?)?.1)
    }

    pub(crate) fn parse(name: &str) -> Option<(Self, Offset)> {
        let (digits, extension) = name.split_once('.')?;
        let kind = Self::ALL.into_iter().find(|kind| kind.extension() == extension)?;
        let base = Offset::from_wire(digits.parse().ok()?)?;
        (kind.name(base) == name).then_some((kind, base))
    }
}
