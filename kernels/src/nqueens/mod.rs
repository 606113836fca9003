//! Counting the ways to place N queens on an N by N board. `docs/nqueens.md` has the methods.

use hetmr_schemas::device::Device;
use hetmr_schemas::partial::{Fields, Partial};
use hetmr_schemas::problem::Nqueens;
use hetmr_schemas::shape::Shape;

use crate::{Cancel, Error, Mapper, Opened, Workload};

const SOLUTIONS: &str = "solutions";

/// One thread's or one stream's means of counting.
pub trait Counter: Send {
    /// The sum of the values of `segments`, symmetry weights included.
    fn count(&mut self, segments: &[u64], cancel: &Cancel) -> Result<u128, Error>;
}

impl<C: Counter> Mapper for C {
    fn map(&mut self, segments: &[u64], cancel: &Cancel) -> Result<Partial, Error> {
        Ok(Partial::of_count(SOLUTIONS, self.count(segments, cancel)?))
    }
}

/// The `nqueens` workload.
pub struct Queens {
    keys: Nqueens,
}

impl Queens {
    /// Cuts the board that `keys` describe.
    pub fn new(keys: Nqueens) -> Result<Self, Error> {
        if !(1..=Nqueens::SIZE_MAX).contains(&keys.size) {
            let (size, most) = (keys.size, Nqueens::SIZE_MAX);
            return Err(Error::Unsupported(format!(
                "a board of size {size} is outside 1 to {most}"
            )));
        }
        Ok(Self { keys })
    }
}

impl Workload for Queens {
    fn shape(&self) -> Shape {
        Shape {
            cut: "nqueens/whole/1".into(),
            segments: 1,
            block: 1,
            duplicates: true,
        }
    }

    fn fields(&self) -> Vec<String> {
        vec![SOLUTIONS.into()]
    }

    fn open(&self, device: &Device) -> Result<Opened, Error> {
        Err(Error::Unsupported(format!(
            "no kernel counts {} queens on {device}",
            self.keys.size
        )))
    }

    fn finish(&self, total: &Partial) -> Result<Fields, Error> {
        let solutions = serde_json::json!(total.count(SOLUTIONS));
        Ok(Fields::from([(SOLUTIONS.into(), solutions)]))
    }
}
