//! Kernels are run here on the CPU, on an emulated GPU, and, when asked for, on a real one.

mod faults;
mod inputs;
mod nvrtc;
mod sources;
mod statistics;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;

use hetmr_schemas::batch::{BatchOutput, Failure};
use hetmr_schemas::device::Cpu;
use hetmr_schemas::files::{Bundle, File};
use hetmr_schemas::own::Kernel;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::program::{GPU, Platform, WORKER};
use super::{UserKernel, cpu};
use crate::backend::cuda::Card;
use crate::{Cancel, Error, Folder, Inputs, Mapper, Opened, Placement, Workload};

/// The GPU's own harness, with `emulator.hpp` in place of CUDA.
const EMULATED: Platform = Platform {
    prelude: &[include_str!("emulator.hpp"), GPU.prelude[1]],
    entry: &[GPU.entry[0], include_str!("emulator_entry.hpp"), WORKER],
    warp: GPU.warp,
    block: 64,
};

#[derive(Debug, Clone, Copy, PartialEq)]
enum On {
    Cpu,
    Emulator,
    Gpu,
}

/// A kernel's keys, and a folder with its files.
struct Case {
    keys: Kernel,
    inputs: Inputs,
    folder: TempDir,
}

impl Case {
    fn new(source: impl AsRef<[u8]>, mut keys: Value) -> Self {
        keys["source"] = "k.cu".into();
        let folder = tempfile::tempdir().unwrap();
        let mut case = Self {
            keys: serde_json::from_str(&keys.to_string()).unwrap(),
            inputs: Inputs {
                file_store: Arc::new(Folder(folder.path().into())),
                ..Inputs::default()
            },
            folder,
        };
        case.file("source", "k.cu", source.as_ref());
        case
    }

    /// A source with these fields of `Out`, on line 1, and this body of `map`, on line 3.
    fn of(fields: &str, body: &str, keys: Value) -> Self {
        let map = super::source::MAP;
        Self::new(
            format!("struct Out {{ {fields} }};\n{map} {{\n{body}\n}}\n"),
            keys,
        )
    }

    fn file(&mut self, key: &str, name: &str, content: &[u8]) {
        std::fs::write(self.folder.path().join(name), content).unwrap();
        let file = File {
            name: name.into(),
            bytes: content.len() as u64,
            sha256: hetmr_schemas::digest::sha256(content),
            ..File::default()
        };
        let bundle = Bundle::new(String::new(), vec![file]);
        Arc::make_mut(&mut self.inputs.bundles).insert(key.into(), bundle);
    }

    fn input(mut self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let key = format!("inputs.{}", self.keys.work.inputs.len());
        self.file(&key, name, content.as_ref());
        self.keys.work.inputs.push(name.into());
        self
    }

    fn kernel(&self) -> Result<UserKernel, Error> {
        UserKernel::new(&self.keys, self.inputs.clone())
    }

    fn open_at(&self, on: On, place: &Placement) -> Result<Opened, Error> {
        let cpu = Cpu {
            model: String::new(),
            threads: 1,
        };
        let kernel = self.kernel()?;
        match on {
            On::Cpu => kernel.open_cpu(&cpu, place),
            On::Emulator => cpu::open(&kernel.program(None)?, &EMULATED, &cpu, 1, place),
            On::Gpu => kernel.open_cuda(&Card::first()?.gpu, place),
        }
    }

    fn mapper(&self, on: On) -> Box<dyn Mapper> {
        let opened = self.open_at(on, &Placement::default());
        opened
            .unwrap_or_else(|error| panic!("{error}"))
            .mappers
            .remove(0)
    }

    /// The result of all segments in one batch.
    fn result(&self, on: On) -> Value {
        let all = Vec::from_iter(0..self.kernel().unwrap().shape().segments);
        let batch_output = map(&mut self.mapper(on), &all).unwrap();
        json!(
            batch_output
                .value
                .finish(&self.keys.work.reduce, Value::from)
                .unwrap()
        )
    }

    /// What the engine would be told before any work.
    fn start_error(&self, env: &[(&str, &str)]) -> Result<(), Error> {
        let cache = self.folder.path().to_str().unwrap();
        let env = [("XDG_CACHE_HOME", cache)]
            .into_iter()
            .chain(env.iter().copied());
        let env = BTreeMap::from_iter(env.map(|(name, value)| (name.into(), value.into())));
        super::try_out(&self.keys, &self.inputs, &Placement::default(), &env)
    }
}

fn map(mapper: &mut Box<dyn Mapper>, segments: &[u64]) -> Result<BatchOutput, Error> {
    mapper.map(segments, 1, &Cancel::default())
}

#[track_caller]
fn failure(outcome: Result<BatchOutput, Error>) -> Failure {
    match outcome {
        Err(Error::Failed(failure)) => *failure,
        other => panic!("no failure, but {other:?}"),
    }
}

#[track_caller]
fn refusal<T>(outcome: Result<T, Error>) -> String {
    match outcome.map(drop) {
        Err(Error::Input(told)) => told,
        other => panic!("no refusal, but {other:?}"),
    }
}

/// A test of `$check` for each kind of device.
macro_rules! on_every_device {
    ($($check:ident),+) => {$(
        mod $check {
            use crate::kernel::tests::On;

            #[test]
            fn on_the_cpu() {
                super::$check(On::Cpu);
            }

            #[test]
            fn on_the_emulator() {
                super::$check(On::Emulator);
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn on_a_gpu() {
                super::$check(On::Gpu);
            }
        }
    )+};
}
use on_every_device;
