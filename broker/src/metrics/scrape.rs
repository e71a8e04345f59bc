//! One scrape: ask the shards and the disks, and write down what they say.

use std::path::{self, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use indexmap::IndexSet;
use rustix::fs::{StatVfs, statvfs};

use super::page::Page;
use super::probe::Probe;
use super::report::Report;
use super::table::*;
use super::{Phase, lag, partitions, process, shards};
use crate::node::Node;
use crate::shard::ShardId;

#[derive(Default)]
pub(super) struct Scraper {
    shards: Vec<Probe<Report>>,
    disks: Vec<(PathBuf, Probe<Option<StatVfs>>)>,
}

impl Scraper {
    pub async fn scrape(&mut self, phase: &Phase) -> Page {
        let mut page = Page::default();
        page.put(BUILD_INFO, &[env!("CARGO_PKG_VERSION")], 1);
        process::write(&mut page);
        if let Phase::Serving(node) | Phase::Stopping(node) = phase {
            self.ask(node);
            self.write_shards(node, &mut page).await;
            self.write_disks(node, &mut page).await;
        }
        page
    }

    fn ask(&mut self, node: &Node) {
        if self.shards.is_empty() {
            self.shards.resize_with(node.mailboxes.len(), Probe::default);
            let full = |dir: &PathBuf| path::absolute(dir).unwrap_or(dir.clone());
            let dirs: IndexSet<_> = node.settings.directories().map(full).collect();
            self.disks = dirs.into_iter().map(|dir| (dir, Probe::default())).collect();
        }
        for (probe, mailbox) in self.shards.iter_mut().zip(&node.mailboxes) {
            probe.ask(|| tokio::spawn(mailbox.call(async |shard| Report::of(shard).await)));
        }
        for (path, probe) in &mut self.disks {
            let path = path.clone();
            probe.ask(|| tokio::task::spawn_blocking(|| statvfs(path).ok()));
        }
    }

    async fn write_shards(&mut self, node: &Arc<Node>, page: &mut Page) {
        let mut responsive = Vec::new();
        for (id, probe) in node.shards().zip(&mut self.shards) {
            let has_answered = probe.wait().await;
            page.put_flag(SHARD_RESPONSIVE, &[&id.0.to_string()], has_answered);
            responsive.extend(has_answered.then_some(id));
        }
        // Without a stuck shard's last figures, sums would fall and look like a restart.
        let reports =
            node.shards().zip(&self.shards).filter_map(|(id, it)| Some((id, it.last.as_ref()?)));
        let reports: Vec<(ShardId, &Report)> = reports.collect();
        reports.iter().for_each(|(id, report)| shards::write_core(*id, report, page));

        let fresh = reports.iter().filter(|(id, _)| responsive.contains(id)).map(|(_, it)| *it);
        let fresh: Vec<_> = fresh.collect();
        let reports: Vec<_> = reports.iter().map(|(_, report)| *report).collect();
        let image = node.cluster.quorum.image();
        shards::write_requests(&reports, page);
        shards::write_topics(&reports, &image, page);
        partitions::write(node, &image, &reports, page);
        if let Some(messenger) = responsive.first() {
            lag::write(node.mailbox(*messenger), node.id, &image, &fresh, page).await;
        }
    }

    async fn write_disks(&mut self, node: &Node, page: &mut Page) {
        for (path, probe) in &mut self.disks {
            if let (true, Some(Some(space))) = (probe.wait().await, &probe.last) {
                let labels = [&*path.to_string_lossy()];
                page.put(DIR_SIZE, &labels, space.f_blocks.saturating_mul(space.f_frsize));
                page.put(DIR_AVAILABLE, &labels, space.f_bavail.saturating_mul(space.f_frsize));
            }
        }
        for volume in &node.volumes {
            let labels = [&*volume.path.to_string_lossy()];
            page.put_flag(DIR_ONLINE, &labels, !volume.has_failed());
            page.put_flag(DIR_STALLED, &labels, volume.is_stalled());
            page.put(DIR_SCRUBBED, &labels, volume.scrubbed_bytes.load(Ordering::Relaxed));
        }
    }
}
