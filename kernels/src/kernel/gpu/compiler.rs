//! A kernel's code for one card.

use hetmr_schemas::device::Gpu;

use super::super::program::{GPU, Program};
use super::super::{cache, diagnosis};
use crate::backend::cuda::{Nvrtc, Target, nvrtc_libraries};
use crate::environment::{Environment, stamp};
use crate::{Error, Watcher};

/// Division, roots and subnormal numbers follow IEEE 754 unless NVRTC is told otherwise.
const FLAGS: [&str; 3] = ["-std=c++17", "--fmad=false", "-default-device"];

/// The compiler and its target, and then a cubin or PTX. A hit in the cache loads no NVRTC, which
/// is some 100 MB.
pub fn compile(
    program: &Program,
    gpu: &Gpu,
    watcher: Option<&Watcher>,
) -> Result<(String, Vec<u8>), Error> {
    let env = Environment::OWN;
    let (text, libraries) = (program.text(&GPU), nvrtc_libraries(env));
    let make = || {
        let driver = crate::backend::cuda::version().map_err(Error::Unsupported)?;
        let (nvrtc, target) = Nvrtc::for_card(&libraries, gpu.capability, driver)?;
        let (code, warnings) = run(program, &text, &nvrtc, target)?;
        watcher.iter().for_each(|watcher| watcher(&warnings));
        Ok([format!("{nvrtc} -arch={target}\n").into_bytes(), code].concat())
    };
    let stamps = String::from_iter(libraries.iter().map(|path| stamp(path)));
    let card = format!("{:?} {}", gpu.capability, gpu.driver);
    let mut entry = cache::get_or(env, &[&text, &FLAGS.concat(), &stamps, &card], make)?;
    let code = entry.split_off(
        entry
            .iter()
            .position(|byte| *byte == b'\n')
            .map_or(0, |at| at + 1),
    );
    let name = String::from_utf8_lossy(&entry).trim().to_string();
    if let Some(watcher) = watcher {
        let (flags, source) = (FLAGS.join(" "), &program.kernel.source.name);
        watcher(&format!("compiler: {name} {flags} {source}\n"));
    }
    Ok((name, code))
}

/// Whether the source compiles for GPUs. It starts no driver.
pub fn try_out(program: &Program, env: Environment) -> Result<(), Error> {
    let (text, libraries) = (program.text(&GPU), nvrtc_libraries(env));
    let make = || {
        let (nvrtc, target) = Nvrtc::for_checking(&libraries)?;
        run(program, &text, &nvrtc, target).map(|_| Vec::new())
    };
    let stamps = String::from_iter(libraries.iter().map(|path| stamp(path)));
    cache::get_or(env, &[&text, &FLAGS.concat(), &stamps], make).map(drop)
}

/// The code, and the warnings about the user's file.
pub fn run(
    program: &Program,
    text: &str,
    nvrtc: &Nvrtc,
    target: Target,
) -> Result<(Vec<u8>, String), Error> {
    let source = &program.kernel.source;
    match nvrtc.compile(text, target, &FLAGS) {
        (Some(code), log) => Ok((code, diagnosis::warnings(&log, source))),
        (None, log) => Err(diagnosis::explain(&log, &nvrtc.to_string(), source)),
    }
}
