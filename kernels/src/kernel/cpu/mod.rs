//! A kernel on CPUs: each lane has a child process, so a crash or an endless loop costs only that.

mod compiler;
mod worker;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

pub use compiler::compile;
use hetmr_schemas::device::{Cpu, Kernel};
use hetmr_schemas::digest::sha256;
use rustix::fs::{MemfdFlags, memfd_create};
use tempfile::TempDir;
use worker::{Spawner, Worker};

use super::arrays::Content;
use super::batch::Setup;
use super::launch::Width;
use super::layout::DESCRIPTION_WORDS;
use super::program::{Platform, Program};
use crate::environment::Environment;
use crate::{Error, Opened, Placement, Threading};

/// A batch has about this many items, which hides the trip to the child, or one segment.
const BATCH_ITEMS: u64 = 1 << 16;
const BATCH_SEGMENTS_MAX: u64 = 256;

/// A lane for each `threads` of the device's.
pub fn open(
    program: &Program,
    platform: &Platform,
    cpu: &Cpu,
    threads: u32,
    place: &Placement,
) -> Result<Opened, Error> {
    let code = compile(program, platform, place, Environment::OWN)?;
    let spawner = Arc::new(spawner(program, &code, place).map_err(cannot_start)?);
    let mut first = Worker::new(&spawner);
    let description = first.describe().map_err(cannot_start)?;
    let width = Width {
        warp: platform.warp,
        threads: platform.block.into(),
    };
    let kernel = program.kernel;
    let setup = Setup::new(kernel, &description, width, place)?;
    let others = (1..cpu.threads / threads).map(|_| Worker::new(&spawner));
    let wanted = match kernel.keys.work.timeout {
        Some(_) => 1,
        None => (BATCH_ITEMS / kernel.catalog.segment_size()).clamp(1, BATCH_SEGMENTS_MAX),
    };
    Ok(Opened {
        mappers: (std::iter::once(first).chain(others))
            .map(|it| setup.mapper(it))
            .collect(),
        threading: Threading::Lanes,
        batch_max: setup.batch_max(wanted),
        kernel: Kernel {
            name: format!("{} {}", kernel.source.name, std::env::consts::ARCH),
            sha256: Some(sha256(&code)),
        },
    })
}

fn cannot_start(error: impl std::fmt::Display) -> Error {
    Error::Ineligible(format!("the compiled kernel does not start: {error}"))
}

/// A private folder that goes when it is dropped, or with the agent.
pub(super) fn scratch(place: &Placement) -> io::Result<TempDir> {
    if place.scratch.as_os_str().is_empty() {
        return tempfile::tempdir();
    }
    std::fs::create_dir_all(&place.scratch)?;
    tempfile::tempdir_in(&place.scratch)
}

fn spawner(program: &Program, code: &[u8], place: &Placement) -> io::Result<Spawner> {
    let (folder, mut arguments) = (scratch(place)?, Vec::<OsString>::new());
    let mut arrays = Vec::new();
    for array in &program.arrays {
        let (path, offset) = match &array.content {
            Content::File(path, offset) => {
                // A worker may start again long after the path has come to mean another file.
                let file = File::open(path)?;
                let path = crate::folders::descriptor_path(&file)?;
                arrays.push(file);
                (path, *offset)
            }
            Content::Memory(bytes) => {
                let path = folder.path().join(&array.name);
                std::fs::write(&path, bytes)?;
                (path, 0)
            }
        };
        arguments.extend([path.into(), offset.to_string().into()]);
    }
    Ok(Spawner {
        code: in_memory(code)?,
        arguments,
        description_words: program.kernel.fields.len() * DESCRIPTION_WORDS,
        watcher: place.watcher.clone(),
        _folder: folder,
        _arrays: arrays,
    })
}

/// A file in memory can be run where homes and `/tmp` are `noexec`, and outlasts a cleared cache.
fn in_memory(code: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("hetmr-kernel", MemfdFlags::CLOEXEC)?);
    file.write_all(code)?;
    Ok(file)
}
