//! The figures that Prometheus's client libraries give for any process.

use std::fs;

use rustix::param::{clock_ticks_per_second, page_size};
use rustix::process::{Resource, getrlimit};

use super::page::Page;
use super::table::{CPU, MAX_FDS, MEMORY, OPEN_FDS, START_TIME};

/// Fields of `/proc/self/stat`, as proc(5) numbers them.
const FIRST_AFTER_NAME: usize = 3;
const USER_TICKS: usize = 14;
const SYSTEM_TICKS: usize = 15;
const START_TICKS: usize = 22;
const RESIDENT_PAGES: usize = 24;

/// Leaves out what `/proc` does not give.
pub(super) fn write(page: &mut Page) {
    if let Some(limit) = getrlimit(Resource::Nofile).current {
        page.put(MAX_FDS, &[], limit);
    }
    if let Ok(descriptors) = fs::read_dir("/proc/self/fd") {
        page.put(OPEN_FDS, &[], descriptors.count());
    }
    write_stat(page);
}

fn write_stat(page: &mut Page) -> Option<()> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let field = |number: usize| fields.get(number - FIRST_AFTER_NAME)?.parse::<f64>().ok();
    let ticks = clock_ticks_per_second() as f64;
    page.put(CPU, &[], (field(USER_TICKS)? + field(SYSTEM_TICKS)?) / ticks);
    page.put(MEMORY, &[], field(RESIDENT_PAGES)? * page_size() as f64);

    let system = fs::read_to_string("/proc/stat").ok()?;
    let boot: f64 = system.lines().find_map(|line| line.strip_prefix("btime "))?.parse().ok()?;
    page.put(START_TIME, &[], boot + field(START_TICKS)? / ticks);
    Some(())
}
