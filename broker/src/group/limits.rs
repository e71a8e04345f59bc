//! The bounds on what clients can make a coordinator remember.

/// What the members of one group may take, with their metadata and assignments. A classic group
/// is one record, so this also bounds the size of a batch.
pub(super) const MAX_MEMBERSHIP_BYTES: usize = 32 << 20;

/// Member ids that one group has handed out and whose owners have not yet joined (KIP-394).
pub(super) const MAX_INVITATIONS: usize = 10_000;

/// Protocols that one classic member may offer.
pub(super) const MAX_PROTOCOLS: usize = 32;

/// Different regular expressions in one group, and the size of each, as text and compiled.
pub(super) const MAX_REGEXES: usize = 100;
pub(super) const MAX_REGEX_BYTES: usize = 8 << 10;
pub(super) const MAX_COMPILED_REGEX_BYTES: usize = 1 << 20;

/// What an entry of a table is taken to cost, beside the strings that it holds.
pub(super) const ENTRY_BYTES: usize = 128;
pub(super) const MEMBER_BYTES: usize = 512;
pub(super) const GROUP_BYTES: usize = 1024;
