//! A file system in a file.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::fs::FallocateFlags;
use tempfile::TempDir;

use crate::harness::{as_root, run};

/// The least that XFS takes. The file is sparse.
const IMAGE_BYTES: u64 = 320 << 20;

const MOUNT: &str = r#"mount -o loop "$1.img" "$1" && chmod 777 "$1""#;

/// The kernel lets go of a dead process's files a moment after it has ended.
const UNMOUNT: &str = r#"
    for _ in $(seq 600); do umount "$1" 2>/dev/null && exit; sleep 0.05; done
    umount --lazy "$1""#;

/// A state that a root shell sets up, and undoes when its input closes: when this is dropped, or
/// when the tests end, however that happens.
pub struct Held(Child);

impl Held {
    fn new(enter: &str, leave: &str, path: &Path) -> Self {
        let script = format!("trap '' INT HUP PIPE; {enter} || exit; echo; read -r _; {leave}");
        let mut shell = as_root("sh");
        shell.args(["-c", &script, "sh"]).arg(path).stdin(Stdio::piped()).stdout(Stdio::piped());
        if rustix::process::geteuid().is_root() {
            // Whoever kills the tests' process group must not kill the cleaning up.
            shell.process_group(0);
        }
        let mut held = Self(shell.spawn().unwrap());
        let entered = held.0.stdout.as_mut().unwrap().read_exact(&mut [0]);
        assert!(entered.is_ok(), "`{enter}` failed for {}", path.display());
        held
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let _ended = self.0.wait();
    }
}

#[derive(Clone, Copy)]
pub enum Format {
    Xfs,
    Ext4,
}

/// Declare it before the broker that uses it, so that it is dropped after.
pub struct Image {
    mounted: Option<Held>,
    root: PathBuf,
    _scratch: TempDir,
}

impl Image {
    pub fn new(format: Format) -> Self {
        let scratch = TempDir::with_prefix("spliceway-disk-").unwrap();
        let root = scratch.path().join("disk");
        fs::create_dir(&root).unwrap();
        let file = root.with_extension("img");
        File::create(&file).unwrap().set_len(IMAGE_BYTES).unwrap();
        let (program, options) = match format {
            Format::Xfs => ("mkfs.xfs", &["-q"][..]),
            Format::Ext4 => ("mkfs.ext4", &["-q", "-m0", "-b4096"][..]),
        };
        run(Command::new(program).args(options).arg(file));
        let mut image = Self { mounted: None, root, _scratch: scratch };
        image.mount();
        image
    }

    pub fn data_dir(&self) -> PathBuf {
        self.root.join("data")
    }

    pub fn unmount(&mut self) {
        self.mounted = None;
    }

    /// Mounts it afresh.
    pub fn mount(&mut self) {
        self.unmount();
        self.mounted = Some(Held::new(MOUNT, UNMOUNT, &self.root));
    }

    /// Fails all I/O from now on. What was not synced is gone at the next mount. Only for XFS.
    pub fn cut_power(&self) {
        self.assert_mounted();
        run(as_root("xfs_io").args(["-x", "-c", "shutdown"]).arg(&self.root));
    }

    pub fn sync(&self) {
        rustix::fs::syncfs(File::open(&self.root).unwrap()).unwrap();
    }

    /// Blocks all writes, until the result is dropped.
    pub fn freeze(&self) -> Held {
        self.assert_mounted();
        Held::new(r#"fsfreeze --freeze "$1""#, r#"fsfreeze --unfreeze "$1""#, &self.root)
    }

    /// Without the image, the mount point is part of the host's own file system.
    fn assert_mounted(&self) {
        let device = |path: &Path| rustix::fs::stat(path).unwrap().st_dev;
        assert_ne!(device(&self.root), device(self.root.parent().unwrap()), "nothing is mounted");
    }

    pub fn free_bytes(&self) -> u64 {
        let stats = rustix::fs::statvfs(&self.root).unwrap();
        stats.f_bavail * stats.f_frsize
    }

    fn filler(&self) -> File {
        self.assert_mounted();
        File::options().create(true).append(true).open(self.root.join("filler")).unwrap()
    }

    /// Takes all space, as another process might.
    pub fn fill(&self) {
        let mut filler = self.filler();
        // A sync gives back what was set aside for delayed writes.
        for _ in 0..2 {
            for bytes in [16 << 20, 1 << 20, 64 << 10, 4 << 10] {
                let end = || filler.metadata().unwrap().len();
                while rustix::fs::fallocate(&filler, FallocateFlags::empty(), end(), bytes).is_ok()
                {
                }
            }
            while filler.write_all(&[1; 4096]).is_ok() {}
            rustix::fs::syncfs(&filler).unwrap();
        }
    }

    /// Gives back some of what [`Self::fill`] took.
    pub fn release(&self, bytes: u64) {
        let filler = self.filler();
        filler.set_len(filler.metadata().unwrap().len() - bytes).unwrap();
        filler.sync_all().unwrap();
    }
}
