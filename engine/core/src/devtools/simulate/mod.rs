//! A seeded simulator around the real scheduler. It checks at every step that no segment counts
//! twice, and at the end that each has counted.

mod baselines;
mod case;
mod costs;
mod device;
mod fault;
mod link;
mod process;
mod ranges;
mod study;
mod timeline;
mod uneven;
mod world;

/// The arguments of `hetmr simulate`.
#[derive(clap::Args)]
pub struct SimulateOptions {
    #[arg(value_enum)]
    study: Study,
    /// How many cases [default: 300 for efficiency, 2000 for uneven and faults, 1 for scale]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    cases: Option<u64>,
    /// The seed of the first case; the others follow it
    #[arg(long, default_value_t = 0)]
    seed: u32,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Study {
    /// The default beside four other methods, on the same cases
    Efficiency,
    /// Few, long and uneven segments, beside a plain queue
    Uneven,
    /// Random faults, with every segment checked to count once
    Faults,
    /// A ten-minute run on 10,000 agents
    Scale,
}

/// Runs the scheduler on simulated devices.
pub fn simulate(options: &SimulateOptions) -> Result<super::Verdict, crate::Error> {
    let first = u64::from(options.seed);
    let seeds = |default| first..first + options.cases.unwrap_or(default);
    Ok(match options.study {
        Study::Efficiency => study::efficiency(seeds(300))?,
        Study::Uneven => uneven::study(seeds(2000)),
        Study::Faults => study::faults(seeds(2000)),
        Study::Scale => study::scale(seeds(1)),
    })
}

#[cfg(test)]
mod tests;
