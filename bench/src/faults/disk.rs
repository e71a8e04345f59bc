//! A node's disk: XFS in a file, mounted where only this process and its children see it.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, unshare};
use rustix::fs::{FallocateFlags, fallocate, syncfs};

use crate::interrupt::wait_for;
use crate::tool;

/// The file is sparse, and this is the most that it can take of the machine's disk.
const IMAGE_BYTES: u64 = 1 << 30;

const UNMOUNT_PATIENCE: Duration = Duration::from_secs(120);

/// From now on, whatever the calling thread mounts goes when it and its children have ended.
pub fn hide_mounts() -> Result<()> {
    unshare(CloneFlags::CLONE_NEWNS).context("cannot create a mount namespace")?;
    tool::run("mount", ["--make-rslave", "/"])
}

pub struct Disk {
    root: PathBuf,
    is_mounted: bool,
}

impl Disk {
    /// An empty one at `root`, with its image beside that.
    pub fn new(root: PathBuf) -> Result<Self> {
        fs::create_dir(&root).with_context(|| format!("cannot create {}", root.display()))?;
        let mut disk = Self { root, is_mounted: false };
        disk.wipe()?;
        Ok(disk)
    }

    pub fn data_dir(&self) -> PathBuf {
        self.root.join("data")
    }

    fn image(&self) -> PathBuf {
        self.root.with_extension("img")
    }

    fn filler(&self) -> PathBuf {
        self.root.join("filler")
    }

    fn mount(&mut self) -> Result<()> {
        tool::run("mount", [Path::new("-oloop"), &self.image(), &self.root])?;
        self.is_mounted = true;
        Ok(())
    }

    /// The kernel lets go of a dead process's files a moment after it has ended.
    fn unmount(&mut self) -> Result<()> {
        wait_for(&format!("{} to be unmounted", self.root.display()), UNMOUNT_PATIENCE, || {
            self.is_mounted = self.is_mounted && tool::run("umount", [&self.root]).is_err();
            Ok((!self.is_mounted).then_some(()))
        })
    }

    pub fn wipe(&mut self) -> Result<()> {
        self.unmount()?;
        // A new file, since the loop device may still hold the old one.
        remove_if_there(&self.image())?;
        File::create(self.image())?.set_len(IMAGE_BYTES)?;
        tool::run("mkfs.xfs", [Path::new("-q"), &self.image()])?;
        self.mount()
    }

    /// Fails all I/O until [`Self::restore_power`], and drops what was not synced.
    pub fn cut_power(&self) -> Result<()> {
        // Without the image, the mount point is part of the machine's own file system.
        ensure!(self.is_mounted, "nothing is mounted on {}", self.root.display());
        tool::run("xfs_io", [Path::new("-xcshutdown"), &self.root])
    }

    pub fn restore_power(&mut self) -> Result<()> {
        self.unmount()?;
        self.mount()
    }

    /// Takes all space, as another process might.
    pub fn fill(&self) -> Result<()> {
        ensure!(self.is_mounted, "nothing is mounted on {}", self.root.display());
        let mut filler = File::options().create(true).append(true).open(self.filler())?;
        // A sync gives back what was set aside for delayed writes.
        for _ in 0..2 {
            for bytes in [64 << 20, 1 << 20, 64 << 10, 4 << 10] {
                let flags = FallocateFlags::empty();
                while fallocate(&filler, flags, filler.metadata()?.len(), bytes).is_ok() {}
            }
            while filler.write_all(&[1; 4096]).is_ok() {}
            syncfs(&filler)?;
        }
        Ok(())
    }

    pub fn free(&self) -> Result<()> {
        remove_if_there(&self.filler())
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        if self.is_mounted {
            // Otherwise it goes with the namespace, and only its empty directory is left.
            _ = tool::run("umount", [Path::new("--lazy"), &self.root]);
        }
        _ = fs::remove_dir(&self.root);
    }
}

fn remove_if_there(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", path.display())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_loses_what_was_not_synced_fills_up_and_is_wiped() {
        if !rustix::process::geteuid().is_root() {
            let mut again = std::process::Command::new("sudo");
            again.arg("--non-interactive").arg(std::env::current_exe().unwrap());
            again.args(["--exact", std::thread::current().name().unwrap()]);
            return assert!(again.status().unwrap().success());
        }
        hide_mounts().unwrap();
        let scratch = tempfile::tempdir().unwrap();
        let mut disk = Disk::new(scratch.path().join("disk")).unwrap();
        let path = disk.data_dir();
        let mut file = File::create(&path).unwrap();
        file.write_all(b"synced").unwrap();
        syncfs(&file).unwrap();
        file.write_all(b", and not").unwrap();
        disk.cut_power().unwrap();
        drop(file);
        disk.restore_power().unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"synced");

        let grow = || File::options().append(true).open(&path)?.write_all(&[0; 1 << 20]);
        disk.fill().unwrap();
        assert_eq!(grow().unwrap_err().kind(), ErrorKind::StorageFull);
        disk.free().unwrap();
        grow().unwrap();

        disk.wipe().unwrap();
        assert!(!path.exists());
    }
}
