//! What each segment of a simulated problem costs.

use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use hetmr_kernels::{Cancel, sleep};
use hetmr_schemas::device::Cpu;
use hetmr_schemas::order::Order;
use hetmr_schemas::problem::{Costs, Method, Nqueens, Problem};
use hetmr_schemas::shape::Shape;

use crate::Error;

/// How cost is spread over the segments.
#[derive(Debug, Clone)]
pub(super) enum Profile {
    Formula(Costs),
    /// A real problem's costs relative to their mean, stretched over any number of segments.
    Measured(&'static str, Rc<[f64]>),
}

impl Profile {
    pub const FORMULAS: [Profile; 4] = [
        Profile::Formula(Costs::Even),
        Profile::Formula(Costs::Rising),
        Profile::Formula(Costs::Peaked),
        Profile::Formula(Costs::HeavyTailed),
    ];

    /// Times each segment of a small board on this machine. The least of three passes leaves out
    /// set-up and interruptions.
    pub fn measure(name: &'static str, size: u32, method: Method) -> Result<Self, Error> {
        let workload = hetmr_kernels::workload(
            &Problem::Nqueens(Nqueens { size, method }),
            Default::default(),
        )?;
        let one_thread = Cpu {
            model: String::new(),
            threads: 1,
        };
        let mut seconds = vec![f64::INFINITY; workload.shape().segments as usize];
        for mut mapper in workload.open_cpu(&one_thread, &Default::default())?.mappers {
            for segment in (0..3).flat_map(|_| 0..workload.shape().segments) {
                let began = Instant::now();
                mapper.map(&[segment], 1, &Cancel::default())?;
                let least = &mut seconds[segment as usize];
                *least = least.min(began.elapsed().as_secs_f64());
            }
        }
        let mean = seconds.iter().sum::<f64>() / seconds.len() as f64;
        Ok(Self::Measured(
            name,
            seconds.iter().map(|own| own / mean).collect(),
        ))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Profile::Formula(Costs::Even) => "even",
            Profile::Formula(Costs::Rising) => "rising",
            Profile::Formula(Costs::Peaked) => "peaked",
            Profile::Formula(Costs::HeavyTailed) => "heavy-tailed",
            Profile::Measured(name, _) => name,
        }
    }

    fn cost(&self, segment: u64, segments: u64) -> f64 {
        match self {
            Profile::Formula(costs) => sleep::cost(*costs, segment, segments),
            Profile::Measured(_, costs) => {
                costs[(segment * costs.len() as u64 / segments) as usize]
            }
        }
    }
}

/// Costs by position in one order.
pub(super) struct Work {
    /// The cost of all positions before each.
    before: Vec<f64>,
    pub largest: f64,
}

impl Work {
    pub fn new(profile: &Profile, shape: &Shape, order: Order) -> Self {
        let mut work = Self {
            before: Vec::with_capacity(shape.segments as usize + 1),
            largest: 0.0,
        };
        let mut sum = 0.0;
        for position in 0..shape.segments {
            let cost = profile.cost(order.segment(shape, position), shape.segments);
            work.before.push(sum);
            work.largest = work.largest.max(cost);
            sum += cost;
        }
        work.before.push(sum);
        work
    }

    pub fn of(&self, positions: Range<u64>) -> f64 {
        self.before[positions.end as usize] - self.before[positions.start as usize]
    }

    /// How many of `positions`, from the first, fit in `part` of their cost.
    pub fn within(&self, positions: Range<u64>, part: f64) -> u64 {
        let reach = self.before[positions.start as usize] + part * self.of(positions.clone());
        let ends = &self.before[positions.start as usize + 1..=positions.end as usize];
        ends.partition_point(|&end| end <= reach) as u64
    }
}
