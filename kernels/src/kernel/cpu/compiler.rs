//! The node's C++ compiler.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::super::program::{Platform, Program};
use super::super::{cache, diagnosis};
use crate::environment::{Environment, stamp};
use crate::{Error, Placement};

/// There is no `-march=native`: GCC 12.2's vectoriser fuses multiplies and adds where the processor
/// can, even with `-ffp-contract=off`, and the bits would then differ from a GPU's.
const FLAGS: [&str; 7] = [
    "-std=c++17",
    "-O3",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fsigned-char",
    "-pthread",
    "-Werror=return-type",
];

/// The worker program for `program`.
pub fn compile(
    program: &Program,
    platform: &Platform,
    place: &Placement,
    env: Environment,
) -> Result<Vec<u8>, Error> {
    let (compiler, mut arguments) = find(env)?;
    arguments.extend(FLAGS.map(String::from));
    let line = format!("{} {}", compiler.display(), arguments.join(" "));
    let tell = |text: &str| place.watcher.iter().for_each(|watcher| watcher(text));
    let (source, text) = (&program.kernel.source, program.text(platform));
    tell(&format!("compiler: {line} {}\n", source.name));

    let make = || {
        let unable =
            |error| Error::Ineligible(format!("cannot run {}: {error}", compiler.display()));
        let folder = super::scratch(place).map_err(unable)?;
        std::fs::write(folder.path().join("kernel.cpp"), &text).map_err(unable)?;
        let output = Command::new(&compiler)
            .args(&arguments)
            .args(["kernel.cpp", "-o", "kernel"])
            .current_dir(folder.path())
            .envs(env.0)
            .envs([("LC_ALL", Path::new("C")), ("TMPDIR", folder.path())])
            .stdin(Stdio::null())
            .output()
            .map_err(unable)?;
        let log = String::from_utf8_lossy(&output.stderr);
        if !output.status.success() {
            let name = compiler.file_name().unwrap_or_default().to_string_lossy();
            return Err(diagnosis::explain(&log, &name, source));
        }
        tell(&diagnosis::warnings(&log, source));
        std::fs::read(folder.path().join("kernel")).map_err(unable)
    };
    cache::get_or(env, &[&text, &line, &stamp(&compiler), &machine()], make)
}

/// The compiler, and the arguments that `CXX` gives it.
fn find(env: Environment) -> Result<(PathBuf, Vec<String>), Error> {
    let runs = |path: &PathBuf| {
        (path.metadata()).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    let locate = |name: &str| match name.contains('/') {
        true => std::path::absolute(name).ok().filter(runs),
        false => env
            .paths("PATH")
            .iter()
            .map(|folder| folder.join(name))
            .find(runs),
    };
    let chosen = env.get("CXX").unwrap_or_default();
    let chosen = chosen.to_string_lossy();
    let mut words = chosen.split_whitespace();
    let found = match words.next() {
        Some(name) => locate(name).ok_or(format!("`CXX` names {name}, which does not exist")),
        None => (["c++", "g++", "clang++"].into_iter().find_map(locate))
            .ok_or("there is no c++, g++ or clang++ on its PATH".into()),
    };
    let found = found.map_err(|lack| {
        Error::Ineligible(format!(
            "a kernel needs a C++ compiler on CPUs, and {lack}: install one (`apt install g++`, \
             `dnf install gcc-c++` or `conda install cxx-compiler`), or set `CXX` to one"
        ))
    })?;
    Ok((found, words.map(String::from).collect()))
}

/// What tells apart machines that share a home: the system's libraries, and the processor, since
/// `CXX` may ask for its instructions.
fn machine() -> String {
    use std::io::BufRead;
    let system = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    let keys = ["model", "flags", "Features", "CPU implementer", "CPU part"];
    let processors = std::fs::File::open("/proc/cpuinfo").map(std::io::BufReader::new);
    let first = (processors
        .into_iter()
        .flat_map(BufRead::lines)
        .map_while(Result::ok))
    .take_while(|line| !line.is_empty())
    .filter(|line| keys.iter().any(|key| line.starts_with(key)));
    format!(
        "{} {system} {}",
        std::env::consts::ARCH,
        String::from_iter(first)
    )
}
