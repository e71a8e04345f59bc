//! The page cache calls that have no safe wrapper. This is the crate's only `unsafe`.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

/// The same on every architecture, from Linux 6.5.
const SYS_CACHESTAT: libc::c_long = 451;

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

/// Whether every page of a range is in memory or being read. False if the kernel cannot tell.
pub(super) fn holds(file: BorrowedFd<'_>, position: u64, len: u64) -> bool {
    let (range, mut counts) = ([position, len], [0_u64; 5]);
    // SAFETY: the call reads a `cachestat_range` and fills a `cachestat`, which these arrays match.
    let result = unsafe {
        libc::syscall(SYS_CACHESTAT, file.as_raw_fd(), range.as_ptr(), counts.as_mut_ptr(), 0)
    };
    let ([cached, ..], page) = (counts, rustix::param::page_size() as u64);
    result == 0 && cached >= (position + len).div_ceil(page) - position / page
}
