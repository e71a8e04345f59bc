//! Cores, and the share of them that a cgroup allows.

use std::fs;
use std::path::Path;

use super::{Check, Finding, read_number};
use crate::server::host::describe;

pub(super) fn cores(cores: &[usize], allowed: &[usize], shards: usize) -> Finding {
    let (check, found) = (Check("cores"), format!("{shards} shard(s) on {}", describe(cores)));
    if cores.iter().any(|core| !allowed.contains(core)) {
        check.fail(found, format!("choose --cores among {}", describe(allowed)))
    } else if shards > cores.len() {
        let advice =
            format!("shards that share a core stall each other: use --shards {}", cores.len());
        check.warn(found, advice)
    } else {
        check.ok(found)
    }
}

/// `busy` is the number of cores that have a shard.
pub(super) fn quota(busy: usize) -> Finding {
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    judge_quota(tightest_quota(Path::new("/sys/fs/cgroup"), &membership), busy)
}

fn judge_quota(quota: Option<f64>, busy: usize) -> Finding {
    let check = Check("cpu quota");
    let Some(quota) = quota else { return check.ok("none") };
    let found = format!("the cgroup allows {quota:.2} cores, and the shards use {busy}");
    if quota >= busy as f64 {
        return check.ok(found);
    }
    let remedy = match quota as usize {
        0 => "allow a whole core".into(),
        whole => format!("use --shards {whole}"),
    };
    let advice = format!(
        "all shards are paused whenever the quota is spent: {remedy}, or give the broker cores of \
         its own (AllowedCPUs= in systemd, --cpuset-cpus in Docker) and no quota"
    );
    check.warn(found, advice)
}

/// In cores. Every ancestor's quota applies. A container may see only its own cgroup, as the root.
fn tightest_quota(mounts: &Path, membership: &str) -> Option<f64> {
    let cgroups = membership.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let has_cpu = controllers.is_empty() || controllers.split(',').any(|name| name == "cpu");
        has_cpu.then(|| (mounts.join(controllers), Path::new(path.trim_start_matches('/'))))
    });
    let dirs = cgroups.flat_map(|(mount, path)| path.ancestors().map(move |it| mount.join(it)));
    dirs.filter_map(|dir| quota_v2(&dir).or_else(|| quota_v1(&dir))).reduce(f64::min)
}

fn quota_v2(dir: &Path) -> Option<f64> {
    let text = fs::read_to_string(dir.join("cpu.max")).ok()?;
    let (quota, period) = text.trim().split_once(' ')?;
    Some(quota.parse::<f64>().ok()? / period.parse::<f64>().ok()?)
}

fn quota_v1(dir: &Path) -> Option<f64> {
    let quota = read_number(dir.join("cpu.cfs_quota_us"))?;
    Some(quota as f64 / read_number(dir.join("cpu.cfs_period_us"))? as f64)
}

#[cfg(test)]
mod tests {
    use super::super::Status;
    use super::*;

    fn quota_of(membership: &str, files: &[(&str, &str)]) -> Option<f64> {
        let mounts = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = mounts.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        tightest_quota(mounts.path(), membership)
    }

    #[test]
    fn the_tightest_ancestor_counts() {
        let files = [
            ("pods/cpu.max", "150000 100000\n"),
            ("pods/a/cpu.max", "400000 100000\n"),
            ("pods/a/b/cpu.max", "max 100000\n"),
            ("other/cpu.max", "1000 100000\n"),
        ];
        assert_eq!(quota_of("0::/pods/a/b\n", &files), Some(1.5));
        assert_eq!(quota_of("0::/\n", &files), None);
    }

    #[test]
    fn a_container_under_version_1_sees_its_cgroup_as_the_root() {
        let membership = "5:cpuset:/docker/f00\n4:cpu,cpuacct:/docker/f00\n";
        let period = ("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
        let with = |quota| quota_of(membership, &[period, ("cpu,cpuacct/cpu.cfs_quota_us", quota)]);
        assert_eq!([with("50000\n"), with("-1\n")], [Some(0.5), None]);
    }

    #[test]
    fn the_advice_fits_the_quota() {
        assert_eq!(judge_quota(Some(4.0), 4).status, Status::Ok);
        assert!(judge_quota(Some(2.5), 8).advice.unwrap().contains("--shards 2,"));
        assert!(judge_quota(Some(0.5), 1).advice.unwrap().contains("a whole core"));
    }
}
