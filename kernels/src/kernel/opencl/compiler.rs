//! A kernel's code for one OpenCL device: through clang where the runtime takes SPIR-V or SPIR, and
//! otherwise as source, which some runtimes compile as C++.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use hetmr_schemas::device::Kernel;
use opencl_sys::*;

use super::super::program::{OPENCL, Program};
use super::super::{cache, diagnosis};
use super::dialect::respell;
use crate::backend::opencl::{self, Context};
use crate::environment::{Environment, stamp};
use crate::{Error, Placement};

const CPP: &str = "-cl-std=CLC++";
const EXACT_FLOATS: &str = "-cl-fp32-correctly-rounded-divide-sqrt";
/// LLVM's passes are left to the runtime, because llvm-spirv refuses some of what they make.
const CLANG_FLAGS: &str = "-target spir64 -O2 -Xclang -disable-llvm-passes -ffp-contract=off \
                           -Werror=return-type -emit-llvm -c kernel.clcpp -o kernel.bc";
/// Warns of each `long long` that was not respelled.
const LONG_LONG_CHECK: &str =
    "-target spir64 -fsyntax-only -Wc++98-compat-pedantic -fno-caret-diagnostics kernel.clcpp";
const DOUBLES: &str = "double precision, which this kernel needs";
/// `OpCapability Float64`, in a module of SPIR-V.
const FLOAT64: [u32; 2] = [2 << 16 | 17, 10];

/// The built program, and its entry in records.
pub fn build(
    program: &Program,
    context: &Context,
    place: &Placement,
) -> Result<(opencl::Program, Kernel), Error> {
    let (device, source) = (context.device, &program.kernel.source);
    let lacks = |what: &str| Err(Error::Ineligible(format!("it has no {what}")));
    if !device.has_extension("cl_khr_int64_extended_atomics") {
        return lacks("64-bit atomics, which `kind: kernel` needs");
    }
    let exact = CL_FP_DENORM | CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    let has_exact_floats = device.number(CL_DEVICE_SINGLE_FP_CONFIG) & exact == exact;
    let reads_floats = program.arrays.iter().any(|array| array.element == "float");
    if !has_exact_floats && (reads_floats || source.may_use_float()) {
        return lacks("correctly rounded `float`, so its bits could differ; `double` is exact");
    }
    let options = if has_exact_floats { EXACT_FLOATS } else { "" };
    let no_doubles = device.number(CL_DEVICE_DOUBLE_FP_CONFIG) == 0;

    let text = respell(&program.text(&OPENCL));
    let takes_spirv = device.text(CL_DEVICE_IL_VERSION).contains("SPIR-V");
    let takes_spir = device.has_extension("cl_khr_spir");
    let tools = (takes_spirv || takes_spir)
        .then(|| find(takes_spirv))
        .flatten();
    let (form, built) = match tools {
        Some((clang, Some(translator))) => {
            let code = compile(program, &text, &clang, Some(&translator), place)?;
            let words = Vec::from_iter(code.as_chunks().0.iter().copied().map(u32::from_le_bytes));
            if no_doubles && words.windows(2).any(|pair| pair == FLOAT64) {
                return lacks(DOUBLES);
            }
            ("SPIR-V", context.load_spirv(&code, options)?)
        }
        _ if no_doubles => return lacks(DOUBLES),
        Some((clang, None)) => {
            let code = compile(program, &text, &clang, None, place)?;
            (
                "SPIR",
                context.load_binary(&code, &format!("-x spir {options}"))?,
            )
        }
        None => {
            let other_way = match takes_spirv || takes_spir {
                true => "its machine has no clang with llvm-spirv of the same version",
                false => "it takes no SPIR-V",
            };
            let built = context
                .build(&text, &format!("{CPP} {options}"))
                .map_err(|why| {
                    Error::Ineligible(format!(
                        "{other_way}, and its runtime cannot compile the kernel as C++: {why}"
                    ))
                })?;
            ("C++ for OpenCL", built)
        }
    };
    let record = built.record(format!("{} {form}", source.name));
    Ok((built, record))
}

/// clang on the `PATH`, with llvm-spirv of the same version if that is needed.
fn find(needs_translator: bool) -> Option<(PathBuf, Option<PathBuf>)> {
    let folders = Environment::OWN.paths("PATH");
    let locate = |name: String| {
        folders
            .iter()
            .map(|it| it.join(&name))
            .find(|it| it.is_file())
    };
    let suffixes = (14..40).rev().map(|version| format!("-{version}"));
    std::iter::once(String::new())
        .chain(suffixes)
        .find_map(|suffix| {
            let translator = locate(format!("llvm-spirv{suffix}")).filter(|_| needs_translator);
            let clang = locate(format!("clang{suffix}"))?;
            (translator.is_some() == needs_translator).then_some((clang, translator))
        })
}

/// SPIR, or SPIR-V if there is a `translator`.
fn compile(
    program: &Program,
    text: &str,
    clang: &Path,
    translator: Option<&Path>,
    place: &Placement,
) -> Result<Vec<u8>, Error> {
    let flags = format!("{CPP} {EXACT_FLOATS} {CLANG_FLAGS}");
    let make = || {
        let unable = |error| Error::Ineligible(format!("cannot run {}: {error}", clang.display()));
        let folder = super::super::cpu::scratch(place).map_err(unable)?;
        std::fs::write(folder.path().join("kernel.clcpp"), text).map_err(unable)?;
        let run = |tool: &Path, flags: &str| {
            let mut command = Command::new(tool);
            command.args(flags.split_whitespace()).current_dir(&folder);
            let output = command.stdin(Stdio::null()).output().map_err(unable)?;
            let (log, name) = (String::from_utf8_lossy(&output.stderr), tool.display());
            let why =
                || diagnosis::explain(&log, &format!("{name} for OpenCL"), &program.kernel.source);
            (output.status.success().then(|| log.to_string()))
                .ok_or_else(|| Error::Ineligible(why().to_string()))
        };
        run(clang, &flags)?;
        if run(clang, &format!("{CPP} {LONG_LONG_CHECK}"))?.contains("'long long' is incompatible")
        {
            let why = "macros form a `long long`, which has 128 bits in OpenCL; write `int64_t`";
            return Err(Error::Ineligible(why.into()));
        }
        if let Some(translator) = translator {
            run(
                translator,
                "--spirv-max-version=1.0 kernel.bc -o kernel.spv",
            )?;
        }
        let made = translator.map_or("kernel.bc", |_| "kernel.spv");
        std::fs::read(folder.path().join(made)).map_err(unable)
    };
    let stamps = stamp(clang) + &translator.map(stamp).unwrap_or_default();
    cache::get_or(Environment::OWN, &[text, &flags, &stamps], make)
}
