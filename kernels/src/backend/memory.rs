//! How much memory the processes of this machine may use.

use std::path::Path;

/// The least of the machine's memory, the limits of this process's control groups, and Slurm's grant.
pub fn limit_bytes() -> Option<u64> {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let machine = read("/proc/meminfo").lines().find_map(|line| {
        let kibibytes = line.strip_prefix("MemTotal:")?.trim_end_matches("kB");
        Some(kibibytes.trim().parse::<u64>().ok()? << 10)
    });
    let groups = of_groups(&read("/proc/self/cgroup"), Path::new("/sys/fs/cgroup"));
    // Not every site has Slurm enforce what it grants. Zero stands for all.
    let granted = std::env::var("SLURM_MEM_PER_NODE").ok();
    let granted = granted.and_then(|mebibytes| mebibytes.parse::<u64>().ok()?.checked_mul(1 << 20));
    let limits = [machine, groups, granted.filter(|&bytes| bytes > 0)];
    limits.into_iter().flatten().min()
}

/// `membership` has lines of `ID:CONTROLLERS:PATH`. A limit on any group above counts too.
fn of_groups(membership: &str, mount: &Path) -> Option<u64> {
    let limit = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            "memory" => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let texts = (Path::new(path).ancestors())
            .filter_map(|group| std::fs::read_to_string(root.join(group).join(file)).ok());
        texts.filter_map(|text| text.trim().parse().ok()).min()
    };
    membership.lines().filter_map(limit).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_above_a_group_counts_in_either_version() {
        let mount = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("job/memory.max", "4096\n"),
            ("job/step/memory.max", "max\n"),
            ("memory/job/memory.limit_in_bytes", "8192\n"),
            ("memory/memory.limit_in_bytes", "9223372036854771712\n"),
        ] {
            let path = mount.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let limit = |membership| of_groups(membership, mount.path());
        assert_eq!(limit("0::/job/step\n"), Some(4096));
        assert_eq!(
            limit("5:cpu,cpuacct:/job\n4:memory:/job/step\n"),
            Some(8192)
        );
        assert_eq!(limit("0::/\n"), None);
    }
}
