//! The command line.

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, Subcommand, ValueEnum};

use super::init::Kind;
use crate::agent::{DeviceOptions, HostOptions, LIST_OPENCL};
use crate::devtools::{BenchOptions, SimulateOptions};
use crate::schemas::json_schema::FORMATS;
use crate::schemas::span::Span;
use crate::{
    DiffOptions, Overrides, ReproduceOptions, RunOptions, TableOptions, TryOptions, VerifyOptions,
};

const RUN: &str = "The run's directory or name [default: the only live run in this folder]";

const EXITS: &str = "\
Example:
  hetmr init nqueens && hetmr run nqueens.yaml

Exit codes:
  0  done
  1  a difference: from `expect` or --expect, or found by `reproduce`, `verify` or `diff`
  2  bad plan, input or usage; nothing ran
  3  the run failed; finished work is kept
  4  stopped by `stop`, --for or SIGTERM (130 after Ctrl-C); `hetmr resume` continues it";

/// Runs one map-and-reduce job across unequal GPUs and CPUs, so that they finish together.
#[derive(Parser)]
#[command(name = "hetmr", version = crate::BUILD, after_help = EXITS)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Show what the engine does, such as why an agent is idle; -vv shows more
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub verbose: u8,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a plan
    #[command(
        after_help = "Example:\n  hetmr run plans/27queens.yaml --out runs/q27 --resume --for 8h"
    )]
    Run {
        plan: PathBuf,
        /// The run directory [default: a new one under runs/]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// Resume the run in DIR, if there is one
        #[arg(long, requires = "out")]
        resume: bool,
        /// Record no host name, user name or absolute path, so that the run can be published
        #[arg(long)]
        anonymous: bool,
        #[command(flatten)]
        arguments: RunArguments,
    },
    /// Continue a run that was stopped, was killed or failed
    #[command(after_help = "Example:\n  hetmr resume runs/q27 --plan more-nodes.yaml")]
    Resume {
        /// The run directory
        run: PathBuf,
        /// A new plan, which may change anything except the problem [default: the stored plan]
        #[arg(long)]
        plan: Option<PathBuf>,
        #[command(flatten)]
        arguments: RunArguments,
    },
    /// Run one segment in the foreground, and show its arguments, directory and output
    #[command(after_help = "Example:\n  hetmr try plans/primes.yaml --item 5000000")]
    Try {
        plan: PathBuf,
        #[command(flatten)]
        options: TryOptions,
        #[command(flatten)]
        overrides: Overrides,
    },
    /// Write an example plan and its sources to the current folder. Nothing is overwritten
    #[command(after_help = "Example:\n  hetmr init && hetmr run command.yaml")]
    Init {
        #[arg(value_enum, default_value_t = Kind::Command)]
        kind: Kind,
    },
    /// Validate plans, with no GPU or node needed
    #[command(after_help = "Example:\n  hetmr check plans/*.yaml")]
    Check {
        #[arg(required = true, value_name = "PLAN")]
        plans: Vec<PathBuf>,
        #[command(flatten)]
        overrides: Overrides,
    },
    /// Preview a plan: its tasks, what the cache would reuse, and the predicted time
    #[command(
        after_help = "Example:\n  hetmr plan plans/23queens.yaml --format dot | dot -Tsvg > dag.svg"
    )]
    Plan {
        plan: PathBuf,
        #[arg(long, value_enum, default_value_t = Format::Text)]
        format: Format,
        /// The run directory that would be used; the runs next to it can be reused [default: under runs/]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// Also count the answers of this run as reusable
        #[arg(long, value_name = "RUN")]
        from: Vec<PathBuf>,
        #[command(flatten)]
        overrides: Overrides,
    },
    /// Repeat a finished run from its stored inputs, and compare the results
    #[command(after_help = "Example:\n  hetmr reproduce runs/q20")]
    Reproduce {
        /// The run's directory or name
        run: PathBuf,
        #[command(flatten)]
        options: ReproduceOptions,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Check a run's files, and optionally recompute a sample of its answers
    #[command(after_help = "Example:\n  hetmr verify runs/q27 --recompute 1%")]
    Verify {
        /// The run's directory or name
        run: PathBuf,
        #[command(flatten)]
        options: VerifyOptions,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Summarise a run: finished, live or interrupted
    #[command(after_help = "Example:\n  hetmr show runs/q27")]
    Show {
        #[arg(help = RUN)]
        run: Option<PathBuf>,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// List the runs in runs/ and in the current folder
    #[command(after_help = "Example:\n  hetmr ls")]
    Ls {
        /// List the runs in this folder instead
        folder: Option<PathBuf>,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Show a live run's progress, and what each agent is running. Ctrl-C does not stop the run
    #[command(after_help = "Example:\n  hetmr watch sweep")]
    Watch {
        #[arg(help = RUN)]
        run: Option<PathBuf>,
    },
    /// Print what a run's segments have printed
    #[command(after_help = "Example:\n  hetmr logs sweep --item 3 -f")]
    Logs(LogsArguments),
    /// Change the nodes, timeouts or retries of a live run
    #[command(
        override_usage = "hetmr apply [OPTIONS] [RUN] [PLAN]",
        after_help = "Examples:\n  hetmr apply sweep sweep.yaml\n  hetmr apply sweep --set problem.timeout=2h"
    )]
    Apply {
        /// The run, and its new plan [default: the file that it was started from; with --set, its current plan]
        #[arg(num_args = 0..=2, value_name = "RUN|PLAN")]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        overrides: Overrides,
    },
    /// Let an agent or a node finish its current work, and then free its devices
    #[command(
        override_usage = "hetmr drain [OPTIONS] [RUN] <NAME>",
        after_help = "Example:\n  hetmr drain sweep lab-gpu0"
    )]
    Drain {
        /// The run, and the agent or node
        #[arg(num_args = 1..=2, required = true, value_name = "NAME")]
        words: Vec<String>,
        /// Cancel its segments, and return when its devices are free
        #[arg(long)]
        now: bool,
    },
    /// Give work to a drained agent or node again
    #[command(
        override_usage = "hetmr undrain [RUN] <NAME>",
        after_help = "Example:\n  hetmr undrain sweep lab-gpu0"
    )]
    Undrain {
        /// The run, and the agent or node
        #[arg(num_args = 1..=2, required = true, value_name = "NAME")]
        words: Vec<String>,
    },
    /// Stop a live run once its running segments have finished. It can be resumed
    #[command(after_help = "Example:\n  hetmr stop sweep")]
    Stop {
        #[arg(help = RUN)]
        run: Option<PathBuf>,
        /// Cancel the running segments, as Ctrl-C does
        #[arg(long)]
        now: bool,
    },
    /// List old runs, or delete them with --yes. A live run is never deleted
    #[command(after_help = "Example:\n  hetmr clean --keep 5 --older-than 30d --yes")]
    Clean(CleanArguments),
    /// Print the `table` of a finished, live or interrupted run
    #[command(after_help = "Example:\n  hetmr table runs/sweep-latest --times")]
    Table {
        #[arg(help = RUN)]
        run: Option<PathBuf>,
        #[command(flatten)]
        options: TableOptions,
    },
    /// Regenerate a run's report.html, for example after a crash or during the run
    #[command(after_help = "Example:\n  hetmr report runs/q27 --out q27.html")]
    Report {
        #[arg(help = RUN)]
        run: Option<PathBuf>,
        /// Where to write it [default: report.html in the run directory]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Compare two plans or runs, or a plan with its version at a git ref
    #[command(
        after_help = "Examples:\n  hetmr diff runs/q27 plans/27queens.yaml\n  \
        hetmr diff --base origin/main plans/27queens.yaml --format markdown --fail-on result"
    )]
    Diff {
        #[command(flatten)]
        options: DiffOptions,
        #[arg(long, value_enum, default_value_t = DiffFormat::Text)]
        format: DiffFormat,
        /// The same as --format json
        #[arg(long, conflicts_with = "format")]
        json: bool,
    },
    /// List the devices of this machine, or of a plan's nodes
    #[command(after_help = "Example:\n  hetmr devices plans/23queens.yaml")]
    Devices {
        plan: Option<PathBuf>,
        #[command(flatten)]
        overrides: Overrides,
    },
    /// Print the JSON Schema of the plan, or of another format
    #[command(after_help = "Example:\n  hetmr schema > plan.schema.json")]
    Schema {
        #[arg(default_value = "plan", value_parser = PossibleValuesParser::new(FORMATS.map(|format| format.0)))]
        format: String,
        /// Print the reference of the plan's keys instead
        #[arg(long, conflicts_with = "format")]
        markdown: bool,
    },
    /// Print the OpenCL source of `kind: bfs` for an FPGA's offline compiler
    #[command(
        after_help = "Example:\n  hetmr fpga-source > bfs.cl && aoc bfs.cl -o bfs.aocx\n\
        Then give the node `opencl: all` and `fpga_binary: bfs.aocx`."
    )]
    FpgaSource {
        /// The largest graph that is searched in on-chip memory, at 24 bytes for each vertex
        #[arg(long, value_name = "COUNT", default_value_t = crate::fpga::ON_CHIP_VERTICES, value_parser = clap::value_parser!(u32).range(1..=1 << 24))]
        on_chip_vertices: u32,
    },
    /// Print a script that completes hetmr's commands in a shell
    #[command(
        after_help = "Example:\n  hetmr completions bash > ~/.hetmr.bash && source ~/.hetmr.bash"
    )]
    Completions {
        #[arg(value_enum)]
        shell: clap_complete::Shell,
    },
    /// Print the man page
    #[command(after_help = "Example:\n  hetmr man | man -l -")]
    Man,
    /// Time plans beside a baseline, and check both answers
    #[command(
        after_help = "Examples:\n  hetmr bench plans/21queens.yaml --baseline './solver 21'\n  \
        hetmr bench plans/27queens.yaml --sample 4000"
    )]
    Bench(BenchOptions),
    /// Run the scheduler on simulated fleets
    #[command(
        after_help = "Examples:\n  hetmr simulate efficiency\n  hetmr simulate faults --seed 1234 --cases 1"
    )]
    Simulate(SimulateOptions),
    /// Add this machine to a run that has a `join` node. The run prints the full command
    #[command(after_help = "Example:\n  HETMR_KEY=… hetmr agent lab1:7700")]
    Agent(HostOptions),
    /// The process that asks one OpenCL runtime for its devices
    #[command(hide = true, name = LIST_OPENCL)]
    ListOpencl { runtime: String },
    /// The process that is started for each device
    #[command(hide = true)]
    DeviceAgent(DeviceOptions),
    /// The process that runs `on_end` if the engine is killed
    #[command(hide = true)]
    OnEnd { run: PathBuf },
}

#[derive(Args)]
pub struct RunArguments {
    #[command(flatten)]
    pub overrides: Overrides,
    #[command(flatten)]
    pub options: RunOptions,
    /// Print one JSON object instead of the summary
    #[arg(long)]
    pub json: bool,
    /// Print each event as a line of JSON, instead of the progress and the summary
    #[arg(long, conflicts_with = "json")]
    pub events: bool,
    /// Print the run's directory and return, while the run continues in the background
    #[arg(long, conflicts_with_all = ["json", "events"])]
    pub detach: bool,
    /// This process is the one that --detach has started
    #[arg(long, hide = true)]
    pub detached: bool,
    /// Stop when standard input ends, as it does when the program that drives the run is killed
    #[arg(long, hide = true)]
    pub attached: bool,
}

impl RunArguments {
    pub fn run_options(&self) -> RunOptions {
        let mut options = self.options.clone();
        options.answer_events = self.events;
        options
    }
}

#[derive(Args)]
pub struct LogsArguments {
    #[arg(help = RUN)]
    pub run: Option<PathBuf>,
    /// Only the segment that contains this item; items of `each` are numbered from 0, through one point after another if it has `items` too
    #[arg(long, value_name = "N")]
    pub item: Option<u64>,
    /// Only this stage
    #[arg(long, value_name = "NAME")]
    pub stage: Option<String>,
    /// Only the segments that have failed after all retries
    #[arg(long)]
    pub failed: bool,
    /// Keep printing until the run ends
    #[arg(short, long)]
    pub follow: bool,
}

#[derive(Args)]
pub struct CleanArguments {
    /// The folder that holds the runs [default: runs]
    pub folder: Option<PathBuf>,
    /// Keep this many of the newest runs
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub keep: usize,
    /// Keep runs that have changed within this time, such as 30d
    #[arg(long, value_name = "DURATION")]
    pub older_than: Option<Span>,
    /// Delete the runs instead of listing them
    #[arg(long)]
    pub yes: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Dot,
    Mermaid,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DiffFormat {
    Text,
    Json,
    Markdown,
}
