//! The page cache calls that have no safe wrapper. This is the crate's only `unsafe`.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use memmap2::{Advice, Mmap, MmapOptions};

use super::{Mapping, Patience};

/// A read-only mapping. Indexes are written with `write`, which reports a full disk where a store
/// into a mapping would raise SIGBUS.
pub(super) struct Map(Mmap);

impl Map {
    pub(super) fn new(file: &File, len: usize) -> io::Result<Self> {
        if file.metadata()?.len() < len as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        // SAFETY: the range exists, the directory's lock keeps other brokers out, and this one only
        // ever appends to a mapped file or replaces it by renaming.
        unsafe { MmapOptions::new().len(len).map(file) }.map(Self)
    }

    fn is_resident(&self) -> bool {
        let mut pages = vec![0; self.0.len().div_ceil(rustix::param::page_size())];
        // SAFETY: the range is this mapping, and `pages` has a byte for each of its pages.
        let result =
            unsafe { libc::mincore(self.0.as_ptr() as *mut _, self.0.len(), pages.as_mut_ptr()) };
        result == 0 && pages.iter().all(|page| page & 1 == 1)
    }
}

impl Mapping for Map {
    fn bytes(&self, patience: Patience) -> io::Result<&[u8]> {
        match patience {
            _ if self.is_resident() => {}
            Patience::CacheOnly => return Err(io::ErrorKind::WouldBlock.into()),
            // A failing disk makes this an error, and a plain page fault a SIGBUS.
            Patience::Wait => self.0.advise(Advice::PopulateRead)?,
        }
        Ok(&self.0)
    }
}

pub(super) fn start_writeback(file: &File, position: u64, len: u64) -> io::Result<()> {
    // SAFETY: the call takes no pointers, and `file` keeps its descriptor open.
    match unsafe {
        libc::sync_file_range(
            file.as_raw_fd(),
            position as _,
            len as _,
            libc::SYNC_FILE_RANGE_WRITE,
        )
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
