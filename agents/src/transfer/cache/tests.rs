use std::sync::atomic::{AtomicU64, Ordering};

use hetmr_schemas::digest::sha256;

use super::*;

/// A cache of 1,000 bytes, and a count of what has been sent to it.
struct Bench(Cache, AtomicU64, #[expect(dead_code)] tempfile::TempDir);

impl Bench {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let env = [
            ("HETMR_CACHE".into(), folder.path().into()),
            ("HETMR_CACHE_LIMIT".into(), "1kB".into()),
        ];
        Self(Cache::new(&env.into()).unwrap(), AtomicU64::new(0), folder)
    }

    /// Fetches `content` from an engine that holds `served`, and fails where that ends.
    fn fetch_from(&self, content: &[u8], served: &[u8]) -> Result<PathBuf, String> {
        let file = files::File {
            modified: None,
            name: "f".into(),
            bytes: content.len() as u64,
            sha256: sha256(content),
            executable: false,
        };
        self.0.fetch(&file, &|| true, &|range, take| {
            range.into_iter().try_for_each(|at| {
                take(served.get(at as usize..=at as usize).ok_or("cut")?)?;
                self.1.fetch_add(1, Ordering::Relaxed);
                Ok(())
            })
        })
    }

    fn fetch(&self, content: &[u8]) -> PathBuf {
        let path = self.fetch_from(content, content).unwrap();
        assert_eq!(fs::read(&path).unwrap(), content);
        path
    }

    fn sent(&self) -> u64 {
        self.1.swap(0, Ordering::Relaxed)
    }
}

#[test]
fn a_file_travels_once_however_many_ask_and_again_if_it_was_written_to() {
    let (bench, content) = (Bench::new(), [7; 900]);
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(|| bench.fetch(&content)))));
    let path = bench.fetch(&content);
    assert_eq!(bench.sent(), 900);
    assert_eq!(fs::read_dir(&bench.0.folder).unwrap().count(), 1);
    fs::set_permissions(&path, Permissions::from_mode(0o644)).unwrap();
    fs::write(path, [8; 900]).unwrap();
    bench.fetch(&content);
    bench.fetch(&[]);
    assert_eq!(bench.sent(), 900);
}

#[test]
fn a_broken_transfer_goes_on_where_it_stopped_and_damage_is_found() {
    let bench = Bench::new();
    assert_eq!(bench.fetch_from(&[1; 300], &[1; 100]).unwrap_err(), "cut");
    bench.fetch(&[1; 300]);
    assert_eq!(bench.sent(), 300);
    bench.fetch_from(&[2; 300], &[0; 100]).unwrap_err();
    bench.fetch(&[2; 300]);
    let changed = bench.fetch_from(&[3; 10], &[4; 10]).unwrap_err();
    assert!(changed.contains("has changed"));
}

#[test]
fn the_least_recently_used_go_first_and_none_that_is_in_use() {
    let bench = Bench::new();
    let paths = [1, 2, 3].map(|byte| bench.fetch(&[byte; 300]));
    for byte in [3, 2] {
        bench.0.claim(&sha256(&[byte; 300]), Duration::ZERO);
    }
    bench.fetch(&[4; 300]);
    assert_eq!(paths.map(|path| path.exists()), [true, true, false]);
    bench.fetch(&[5; 1000]);
    let huge = bench.fetch_from(&[5; 1001], &[]).unwrap_err();
    assert!(huge.contains("HETMR_CACHE_LIMIT"));
}
