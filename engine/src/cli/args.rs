//! The command line.

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, Subcommand, ValueEnum};
use hetmr_agents::transport::Address;
use hetmr_schemas::json_schema::FORMATS;
use hetmr_schemas::span::Span;

use super::init::Kind;
use crate::devtools::bench::BenchOptions;
use crate::diff::DiffOptions;
use crate::launch::Role;
use crate::plan::Sets;
use crate::run::trial::TryOptions;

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
        options: RunOptions,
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
        options: RunOptions,
    },
    /// Run one segment in the open: its arguments, its directory and its live output
    #[command(after_help = "Example:\n  hetmr try plans/primes.yaml --item 5000000")]
    Try(TryOptions),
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
        sets: Sets,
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
        sets: Sets,
    },
    /// Run a finished run again from its directory alone, and compare
    #[command(after_help = "Example:\n  hetmr reproduce runs/q20")]
    Reproduce {
        /// Keep the new run here [default: keep it only if it differs, or a segment fails]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// Exit with 1 if output files differ too
        #[arg(long)]
        outputs: bool,
        /// Leave out the output files that match, such as '*.log'
        #[arg(long, value_name = "GLOB")]
        ignore: Vec<String>,
        #[command(flatten)]
        options: AuditOptions,
    },
    /// Check a run's record, and perhaps compute some of it again
    #[command(after_help = "Example:\n  hetmr verify runs/q27 --recompute 1%")]
    Verify {
        /// Compute this part of the answers again, on another kind of device if there is one
        #[arg(long, value_name = "PERCENT", value_parser = percent)]
        recompute: Option<f64>,
        /// Chooses those answers [default: a new one each time]
        #[arg(long, requires = "recompute")]
        seed: Option<u64>,
        #[command(flatten)]
        options: AuditOptions,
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
    Diff(DiffOptions),
    /// List the devices of this machine, or of a plan's nodes
    #[command(after_help = "Example:\n  hetmr devices plans/23queens.yaml")]
    Devices {
        plan: Option<PathBuf>,
        #[command(flatten)]
        sets: Sets,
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
    Simulate {
        #[arg(value_enum)]
        study: Study,
        /// How many cases [default: 300 for efficiency, 2000 for faults, 1 for scale]
        #[arg(long, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
        cases: Option<u64>,
        /// The seed of the first case; the others follow it
        #[arg(long, default_value_t = 0)]
        seed: u32,
    },
    /// Lend this machine to a run that has a `join` node, with the line that its engine prints
    #[command(after_help = "Example:\n  HETMR_KEY=… hetmr agent lab1:7700")]
    Agent(AgentOptions),
    /// The process that is started for each device
    #[command(hide = true)]
    DeviceAgent {
        #[arg(long)]
        socket: PathBuf,
        #[arg(long)]
        peer: u64,
        #[arg(long)]
        scratch: PathBuf,
        #[arg(long)]
        file_service: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct AgentOptions {
    /// Where the engine listens. All are tried
    #[arg(value_name = "HOST:PORT", required_unless_present = "role")]
    pub addresses: Vec<Address>,
    /// How long to go on calling, at first and after each lost connection
    #[arg(long, value_name = "DURATION", default_value = "1h")]
    pub wait: Span,
    /// What the run calls this machine [default: its host name]
    #[arg(long)]
    pub name: Option<String>,
    #[arg(long, hide = true)]
    pub role: Option<Role>,
}

#[derive(Args)]
pub struct RunOptions {
    #[command(flatten)]
    pub sets: Sets,
    /// Stop within this time, such as 30s or 8h, and keep the work
    #[arg(long = "for", value_name = "DURATION")]
    pub limit: Option<Span>,
    /// On a resume, keep the finished segments although a script or its arguments have changed
    #[arg(long)]
    pub accept_changes: bool,
    /// Exit with 1 if the result, within `tolerance`, or an output file differs from this run's
    #[arg(long, value_name = "RUN")]
    pub expect: Option<PathBuf>,
    /// Leave the output files that match, such as '*.log', out of that comparison
    #[arg(long, value_name = "GLOB", requires = "expect")]
    pub ignore: Vec<String>,
    /// Print one JSON object in place of the summary
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct AuditOptions {
    /// The run directory
    pub run: PathBuf,
    /// A plan of the same problem, whose nodes and settings compute [default: this machine]
    #[arg(long)]
    pub plan: Option<PathBuf>,
    #[command(flatten)]
    pub sets: Sets,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

/// A percentage, as a part of one.
fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').trim().parse::<f64>().ok();
    (number
        .filter(|&number| number > 0.0 && number <= 100.0)
        .map(|number| number / 100.0))
    .ok_or("expected more than 0% and at most 100%, such as 1%")
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Dot,
    Mermaid,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Study {
    /// The default beside four rivals, on the same cases
    Efficiency,
    /// Random faults, with every segment checked to count once
    Faults,
    /// A ten-minute run on 10,000 agents
    Scale,
}
