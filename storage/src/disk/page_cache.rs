//! The page cache call that has no safe wrapper. This is the crate's only `unsafe`.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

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
