//! How much memory this process can still take, and in what pages.

use std::fs::read_to_string;
use std::path::Path;

/// The least that the machine and the process's control groups allow, as under Slurm or in a
/// container. None where the system does not tell.
pub fn available_bytes() -> Option<usize> {
    let machine = read_number(Path::new("/proc/meminfo"), "MemAvailable:").map(|kib| kib << 10);
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own = groups.lines().find_map(|line| line.strip_prefix("0::/"));
    let own = Path::new("/sys/fs/cgroup").join(own.unwrap_or_default());
    // Cached files count against a group too, but can be evicted.
    let left = |group: &Path| {
        let taken = read_number(&group.join("memory.stat"), "anon ")?;
        Some(read_number(&group.join("memory.max"), "")?.saturating_sub(taken))
    };
    own.ancestors().filter_map(left).chain(machine).min()
}

/// The number after `label`, on the first line of a file that starts with it.
fn read_number(path: &Path, label: &str) -> Option<usize> {
    let text = read_to_string(path).ok()?;
    let rest = text.lines().find_map(|line| line.strip_prefix(label))?;
    rest.split_whitespace().next()?.parse().ok()
}

/// Asks for huge pages under the room that `values` has, on systems where they are opt-in. A
/// large array that is visited at random otherwise misses the TLB as often as the cache.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn prefer_huge_pages<T>(values: &mut Vec<T>) {
    #[cfg(target_os = "linux")]
    {
        let (start, huge) = (values.as_mut_ptr().cast::<u8>(), 2 << 20);
        let skipped = start.align_offset(huge);
        let bytes = (values.capacity() * size_of::<T>()).saturating_sub(skipped) / huge * huge;
        // SAFETY: the range is empty or inside the allocation, and this advice changes no content.
        unsafe {
            libc::madvise(
                start.wrapping_add(skipped).cast(),
                bytes,
                libc::MADV_HUGEPAGE,
            )
        };
    }
}

/// An array to be visited at random.
pub fn zeros(length: usize) -> Vec<u32> {
    let mut zeros = vec![0; length];
    prefer_huge_pages(&mut zeros);
    zeros
}
