//! `hetmr bench`: times that come with a checked answer, beside a baseline from the same minute.

mod sample;
mod whole;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::Error;
use crate::inputs::Project;
use crate::plan::{Sets, count};

#[derive(clap::Args)]
pub struct BenchOptions {
    pub plan: PathBuf,
    #[command(flatten)]
    pub sets: Sets,
    /// A shell command to time beside hetmr. It must print the plan's expected values
    #[arg(long, value_name = "COMMAND")]
    pub baseline: Option<String>,
    /// How often to time each. The median leaves out the first, cold run unless it is the only one
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub runs: u32,
    /// Time only this many segments, chosen by solver.seed, on the first device, and project the whole. Not for commands, or kernels on CPUs
    #[arg(long, value_name = "SEGMENTS", value_parser = count, conflicts_with = "runs")]
    pub sample: Option<u64>,
}

/// A report, and a sentence for each answer that was wrong.
type Verdict = (String, Vec<String>);

pub fn bench(options: &BenchOptions) -> Result<Verdict, Error> {
    let project = Project::load(&options.plan, &options.sets.all)?;
    match options.sample {
        Some(segments) => sample::project(&project, segments, options.baseline.as_deref()),
        None => whole::compare(&project.plan, options),
    }
}

/// The wall time of a whole process, and its standard output. It may exit with 0 or with `also`.
fn timed(name: &str, command: &mut Command, also: i32) -> Result<(f64, String), Error> {
    // A large board must not go on holding the GPU once the benchmark is killed.
    // SAFETY: `prctl` is a bare system call, which is safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
            Ok(())
        })
    };
    let began = Instant::now();
    let output = command.stdin(Stdio::null()).output()?;
    let seconds = began.elapsed().as_secs_f64();
    if ![Some(0), Some(also)].contains(&output.status.code()) {
        let errors = String::from_utf8_lossy(&output.stderr);
        let last = errors.trim().lines().last().unwrap_or_default();
        return Err(Error::Run(format!(
            "{name} failed ({}): {last}",
            output.status
        )));
    }
    Ok((seconds, String::from_utf8_lossy(&output.stdout).into()))
}

fn run_baseline(line: &str) -> Result<(f64, String), Error> {
    timed("the baseline", Command::new("sh").args(["-c", line]), 0)
}
