//! Lanes run real programs here, with a folder in place of the engine.

mod files;
mod once;
mod pipeline;
mod worker;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hetmr_schemas::batch::{BatchOutput, Failure};
use hetmr_schemas::device::{Cpu, Device};
use hetmr_schemas::files::{Bundle, File, UploadedFile};
use hetmr_schemas::own::Command;
use serde_json::{Value, json};

use super::{Program, analyze, start_error};
use crate::{Cancel, Error, FileStore, Inputs, Mapper, Placement, Workload};

/// Stores files under numbers, as a cache does under hashes. A parcel's id is its content.
struct Store(PathBuf);

impl FileStore for Store {
    fn fetch(&self, _: &str, file: &File, _: &Cancel) -> Result<PathBuf, Error> {
        Ok(self.0.join(&file.sha256))
    }

    fn send(&self, path: &Path, _: &Cancel) -> Result<UploadedFile, Error> {
        let id = fs::read_to_string(path).unwrap();
        fs::remove_file(path).unwrap();
        Ok(UploadedFile {
            id,
            bytes: 0,
            sha256: String::new(),
        })
    }
}

struct Fixture {
    folder: tempfile::TempDir,
    keys: Command,
    inputs: Inputs,
    place: Placement,
}

impl Fixture {
    /// Collects the field `v` of a shell script, unless `more` has other keys.
    fn new(script: &str, more: Value) -> Self {
        let mut keys = json!({"run": ["sh", "-c", script], "reduce": {"v": "collect"}});
        (keys.as_object_mut().unwrap()).extend(more.as_object().unwrap().clone());
        let folder = tempfile::tempdir().unwrap();
        Self {
            keys: serde_json::from_str(&keys.to_string()).unwrap(),
            inputs: Inputs {
                file_store: Arc::new(Store(folder.path().into())),
                ..Inputs::default()
            },
            place: Placement {
                agent: "desk/cpu".into(),
                scratch: folder.path().join("scratch"),
                vars: BTreeMap::from([("here".into(), folder.path().display().to_string())]),
                ..Placement::default()
            },
            folder,
        }
    }

    /// Adds a file to a bundle, and gives its path in the store. A script is executable.
    fn store(&mut self, key: &str, name: &str, content: &str) -> PathBuf {
        let sha256 = fs::read_dir(self.folder.path())
            .unwrap()
            .count()
            .to_string();
        let path = self.folder.path().join(&sha256);
        fs::write(&path, content).unwrap();
        let bundle: &mut Bundle =
            (Arc::make_mut(&mut self.inputs.bundles).entry(key.into())).or_default();
        bundle.files.push(File {
            modified: None,
            name: name.into(),
            bytes: content.len() as u64,
            executable: name.ends_with(".sh"),
            sha256,
        });
        path
    }

    fn lane(&self) -> Lane {
        let cpu = Device::Cpu(Cpu {
            model: "cpu".into(),
            threads: 1,
        });
        let program = Program::new(&self.keys, self.inputs.clone()).unwrap();
        Lane(
            program
                .open_any(&cpu, &self.place)
                .unwrap()
                .mappers
                .remove(0),
        )
    }

    /// Waits for a program to write a line to `{node.here}/NAME`.
    fn note(&self, name: &str) -> String {
        let read = || fs::read_to_string(self.folder.path().join(name)).unwrap_or_default();
        eventually(|| read().ends_with('\n'));
        read().trim().into()
    }
}

struct Lane(Box<dyn Mapper>);

impl Lane {
    fn output(&mut self, segment: u64) -> BatchOutput {
        self.0.map(&[segment], 1, &Cancel::default()).unwrap()
    }

    fn value(&mut self, segment: u64) -> Value {
        self.output(segment).rows.remove(0).2
    }

    fn failure(&mut self, segment: u64) -> Failure {
        match self.0.map(&[segment], 1, &Cancel::default()) {
            Err(Error::Failed(failure)) => *failure,
            other => panic!("{other:?}"),
        }
    }
}

fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn is_gone(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

#[test]
fn each_mistake_in_the_keys_is_found_at_its_key() {
    for (script, more, key) in [
        ("{item}", json!({"items": 20_000}), "run.2"),
        (
            "{a}",
            json!({"each": {"grid": {"a": ["1", "2"]}}, "segment": 2}),
            "run.2",
        ),
        ("{seed}", json!({"persistent": true}), "run.2"),
        ("\0", json!({}), "run.2"),
        ("", json!({"run": [""]}), "run"),
        ("", json!({"env": {"HETMR_OUT": "x"}}), "env.HETMR_OUT"),
        ("", json!({"secrets": ["A=b"]}), "secrets.0"),
        (
            "",
            json!({"secrets": ["A"], "env": {"A": "b"}}),
            "secrets.0",
        ),
    ] {
        let diagnostics = analyze(&Fixture::new(script, more).keys).diagnostics;
        assert_eq!(
            diagnostics.iter().map(|it| &it.key).collect::<Vec<_>>(),
            [key]
        );
    }
}

#[test]
fn a_program_that_cannot_start_is_found_without_running_it() {
    for (program, words) in [
        ("sh", ""),
        ("./good.sh", ""),
        ("{item}", ""),
        ("no-such-program", "is not in PATH"),
        ("sh -c true", "is a list"),
        ("good.sh", "write `./good.sh`"),
        ("./absent.sh", "not among the `inputs`"),
        ("/no/such/program", "does not exist"),
        ("./plain", "not executable"),
        ("./dos.sh", "Windows line ends"),
        ("./marked.sh", "does not start with `#!`"),
        ("./odd.sh", "interpreter `no-such-shell`"),
    ] {
        let mut fixture = Fixture::new("", json!({"run": [program]}));
        fixture.store("inputs.0", "good.sh", "#!/usr/bin/env sh\n");
        fixture.store("inputs.0", "plain", "#!/bin/sh\n");
        fixture.store("inputs.0", "dos.sh", "#!/bin/sh\r\n");
        fixture.store("inputs.0", "marked.sh", "\u{feff}#!/bin/sh\n");
        fixture.store("inputs.0", "odd.sh", "#!/usr/bin/env no-such-shell\n");
        let found = start_error(
            &fixture.keys,
            &fixture.inputs,
            &fixture.place,
            &BTreeMap::new(),
        );
        assert_eq!(found.is_none(), words.is_empty(), "{program}: {found:?}");
        assert!(found.unwrap_or_default().contains(words), "{program}");
    }
}

#[test]
fn seeds_differ_between_segments_and_between_plans() {
    let of_plan = |seed| (0..100_000).map(move |segment| crate::own::seed(seed, segment));
    let mut seeds: Vec<u32> = of_plan(0).collect();
    seeds.sort_unstable();
    assert!(
        seeds
            .windows(2)
            .all(|pair| pair[0] < pair[1] && pair[1] < 1 << 31)
    );
    // About five are shared by chance; a shifted or reordered sequence would share nearly all.
    assert!(
        of_plan(1)
            .filter(|seed| seeds.binary_search(seed).is_ok())
            .count()
            < 30
    );
}
