//! `hetmr bench`: times that come with a checked answer, beside a baseline from the same minute.

mod sample;
mod whole;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

use rustix::process::{Signal, set_parent_process_death_signal};

use super::Verdict;
use crate::inputs::Project;
use crate::plan::count;
use crate::{Error, Overrides, Run, Setup};

/// The arguments of `hetmr bench`.
#[derive(clap::Args)]
pub struct BenchOptions {
    plan: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    /// A shell command to time beside hetmr. It must print the plan's expected values
    #[arg(long, value_name = "COMMAND")]
    baseline: Option<String>,
    /// How often to time each. The median leaves out the first, cold run unless it is the only one
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..=1000))]
    runs: u32,
    /// Time only this many segments, chosen by solver.seed, on the first device, and project the whole. Not for commands, or kernels on CPUs
    #[arg(long, value_name = "SEGMENTS", value_parser = count, conflicts_with = "runs")]
    sample: Option<u64>,
}

/// Starts timing a plan.
pub fn bench(options: BenchOptions, setup: &Setup) -> Result<Run<Verdict>, Error> {
    let project = Project::load(&options.plan, &options.overrides.sets)?;
    Run::spawn(setup, move |context| match options.sample {
        Some(segments) => sample::project(&project, segments, options.baseline.as_deref(), context),
        None => whole::compare(
            &project.plan,
            &options,
            &context.executable()?.canonicalize()?,
        ),
    })
}

/// The wall time of a whole process, and its standard output. It may exit with 0 or with `also`.
fn timed(name: &str, command: &mut Command, also: i32) -> Result<(f64, String), Error> {
    // A large board must not keep holding the GPU once the benchmark is killed.
    // SAFETY: `prctl` is a bare system call, which is safe between fork and exec.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?)) };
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
