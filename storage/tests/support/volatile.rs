//! Files and directories that know which of their changes are not yet on the device.

use std::collections::{BTreeMap, HashMap};

use fastrand::Rng;

/// Far smaller than a real page, so that the small files of a test tear in many places.
const PAGE_BYTES: usize = 128;

enum Change {
    Write { position: usize, bytes: Vec<u8> },
    Resize(usize),
}

#[derive(Default)]
pub(super) struct FileNode {
    pub(super) bytes: Vec<u8>,
    /// Space taken ahead of the bytes.
    pub(super) allocated: u64,
    pub(super) modified_ms: i64,
    pub(super) locked: bool,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
}

impl Change {
    /// The size always changes. The bytes do where `reaches` is true of their page.
    fn apply(&self, file: &mut Vec<u8>, mut reaches: impl FnMut(usize) -> bool) {
        match self {
            Self::Resize(size) => file.resize(*size, 0),
            Self::Write { position, bytes } => {
                let end = position + bytes.len();
                file.resize(file.len().max(end), 0);
                for page in position / PAGE_BYTES..end.div_ceil(PAGE_BYTES) {
                    if reaches(page) {
                        let from = (page * PAGE_BYTES).max(*position);
                        let to = ((page + 1) * PAGE_BYTES).min(end);
                        file[from..to].copy_from_slice(&bytes[from - position..to - position]);
                    }
                }
            }
        }
    }
}

impl FileNode {
    pub(super) fn space(&self) -> u64 {
        self.allocated.max(self.bytes.len() as u64)
    }

    pub(super) fn write(&mut self, position: usize, bytes: &[u8]) {
        self.change(Change::Write { position, bytes: bytes.to_vec() });
    }

    pub(super) fn resize(&mut self, size: usize) {
        self.allocated = 0;
        self.change(Change::Resize(size));
    }

    fn change(&mut self, change: Change) {
        change.apply(&mut self.bytes, |_| true);
        self.unsynced.push(change);
    }

    pub(super) fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|change| change.apply(&mut self.durable, |_| true));
    }

    /// The size is that of some moment since the last sync, and each page that of a moment no
    /// later. A page that never reached the device reads as zeros.
    pub(super) fn lose_power(&mut self, rng: &mut Rng) {
        let count = self.unsynced.len();
        let survivors = if rng.bool() { count } else { rng.usize(..=count) };
        let stale_pages = [0.0, 0.0, 0.05, 0.5, 1.0][rng.usize(..5)];
        let mut moments = HashMap::new();
        let mut before_last = self.durable.len();
        for (index, change) in self.unsynced.drain(..).take(survivors).enumerate() {
            before_last = self.durable.len();
            change.apply(&mut self.durable, |page| {
                let moment = || if rng.f32() < stale_pages { rng.usize(..=index) } else { count };
                index < *moments.entry(page).or_insert_with(moment)
            });
        }
        if self.durable.len() > before_last && rng.u8(..4) == 0 {
            self.durable.truncate(rng.usize(before_last..self.durable.len()));
        }
        self.bytes.clone_from(&self.durable);
    }
}

#[derive(Clone, Copy)]
pub(super) enum Node {
    File(usize),
    Dir(usize),
}

/// Names and what they now mean. They change together or not at all.
pub(super) type Links = Vec<(String, Option<Node>)>;

#[derive(Default)]
pub(super) struct DirNode {
    pub(super) entries: BTreeMap<String, Node>,
    durable: BTreeMap<String, Node>,
    unsynced: Vec<Links>,
}

fn link(entries: &mut BTreeMap<String, Node>, links: Links) {
    for (name, node) in links {
        match node {
            Some(node) => entries.insert(name, node),
            None => entries.remove(&name),
        };
    }
}

impl DirNode {
    pub(super) fn change(&mut self, links: Links) {
        link(&mut self.entries, links.clone());
        self.unsynced.push(links);
    }

    pub(super) fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|links| link(&mut self.durable, links));
    }

    /// Changes survive in order, as on a journalling file system, but each directory on its own.
    pub(super) fn lose_power(&mut self, rng: &mut Rng) {
        if rng.bool() {
            self.unsynced.truncate(rng.usize(..=self.unsynced.len()));
        }
        self.sync();
        self.entries.clone_from(&self.durable);
    }
}
