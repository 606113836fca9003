//! The command line.

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, Subcommand, ValueEnum};

use super::init::Kind;
use crate::agent::{DeviceOptions, HostOptions};
use crate::devtools::{BenchOptions, SimulateOptions};
use crate::schemas::json_schema::FORMATS;
use crate::{DiffOptions, Overrides, ReproduceOptions, RunOptions, TryOptions, VerifyOptions};

const EXITS: &str = "\
Example:
  hetmr run plans/19queens.yaml

Exit codes:
  0  done
  1  a difference: from `expect` or --expect, or found by `reproduce`, `verify` or `diff`
  2  bad plan, input or usage; nothing ran
  3  the run failed; finished work is kept
  4  stopped by --for or SIGTERM (130 after Ctrl-C); `hetmr resume` goes on";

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
        /// Go on with the run in DIR, if there is one
        #[arg(long, requires = "out")]
        resume: bool,
        /// Record no host name, user name or absolute path, so that the run can be published
        #[arg(long)]
        anonymous: bool,
        #[command(flatten)]
        arguments: RunArguments,
    },
    /// Go on with a run that was stopped, killed or has failed
    #[command(after_help = "Example:\n  hetmr resume runs/q27 --plan more-nodes.yaml")]
    Resume {
        /// The run directory
        run: PathBuf,
        /// A plan that may change anything but the problem [default: the run's own]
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
    /// Write a commented plan, and its sources, into the current folder. It overwrites nothing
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
    /// Show a plan's tasks and, from earlier runs, the likely split and time
    #[command(
        after_help = "Example:\n  hetmr plan plans/23queens.yaml --format dot | dot -Tsvg > dag.svg"
    )]
    Plan {
        plan: PathBuf,
        #[arg(long, value_enum, default_value_t = Format::Text)]
        format: Format,
        #[command(flatten)]
        overrides: Overrides,
    },
    /// Run a finished run again from its directory alone, and compare
    #[command(after_help = "Example:\n  hetmr reproduce runs/q20")]
    Reproduce {
        /// The run directory
        run: PathBuf,
        #[command(flatten)]
        options: ReproduceOptions,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Check a run's record, and perhaps compute some of it again
    #[command(after_help = "Example:\n  hetmr verify runs/q27 --recompute 1%")]
    Verify {
        /// The run directory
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
        /// The run directory
        run: PathBuf,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Write a run's report.html again, as after its engine was killed, or while it runs
    #[command(after_help = "Example:\n  hetmr report runs/q27 --out q27.html")]
    Report {
        /// The run directory
        run: PathBuf,
        /// Where to write it [default: report.html in the run directory]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Compare two plans or runs by meaning, or a plan with itself at a git ref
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
    /// Lend this machine to a run that has a `join` node, with the line that its engine prints
    #[command(after_help = "Example:\n  HETMR_KEY=… hetmr agent lab1:7700")]
    Agent(HostOptions),
    /// The process that is started for each device
    #[command(hide = true)]
    DeviceAgent(DeviceOptions),
}

#[derive(Args)]
pub struct RunArguments {
    #[command(flatten)]
    pub overrides: Overrides,
    #[command(flatten)]
    pub options: RunOptions,
    /// Print one JSON object in place of the summary
    #[arg(long)]
    pub json: bool,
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
