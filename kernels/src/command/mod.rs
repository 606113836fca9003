//! Any program as a workload.
//!
//! An agent has one [`invocation`] and as many [`lane`]s as its threads allow. For each segment a lane
//! resets its [`workdir`], runs the program [`once`] or asks its [`worker`], keeps what that prints in
//! a [`capture`], reads the [`outcome`] and uploads the [`outputs`].

mod analysis;
mod background;
mod capture;
mod checkpoint;
mod environment;
mod invocation;
mod lane;
mod leftovers;
mod live_log;
mod mask;
mod once;
mod outcome;
mod outputs;
mod pipeline;
mod process;
mod program;
mod staging;
#[cfg(test)]
mod tests;
mod tree;
mod workdir;
mod worker;

use std::collections::BTreeMap;
use std::sync::{Arc, Once};

pub use analysis::{analyze, unexpanded};
use hetmr_schemas::device::{Device, Kernel};
use hetmr_schemas::own::Command;
use hetmr_schemas::partial::Fields;
use hetmr_schemas::shape::Shape;
use hetmr_schemas::written::Written;
pub use leftovers::{children, tree as process_tree};
pub use tree::remove;

use self::invocation::Invocation;
use self::lane::Lane;
use crate::own::{self, Catalog, Template};
use crate::{Error, Inputs, Opened, Placement, Threading, Total, Workload};

/// The workload of `kind: command`.
pub struct Program(Arc<Definition>);

struct Definition {
    keys: Command,
    inputs: Inputs,
    catalog: Catalog,
    notices: Vec<String>,
    leftover_notice: Once,
}

/// Why an attempt gave no value.
enum Stop {
    /// The segment may be to blame, for this reason.
    Failed(String),
    /// A worker's earlier answers may belong to other segments, for this reason.
    OutOfStep(String),
    Error(Error),
}

impl From<String> for Stop {
    fn from(reason: String) -> Self {
        Self::Failed(reason)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl Program {
    /// Reads the items, and runs nothing.
    pub fn new(keys: &Command, inputs: Inputs) -> Result<Self, Error> {
        staging::check_names(keys, &inputs)?;
        let (catalog, mut keys) = (Catalog::new(&keys.work, &inputs)?, keys.clone());
        let mut notices = catalog.notices();
        if own::lacks_columns(&keys.work) {
            notices.extend(analysis::with_columns(&mut keys, &catalog)?);
        }
        Ok(Self(Arc::new(Definition {
            catalog,
            keys,
            notices,
            inputs,
            leftover_notice: Once::new(),
        })))
    }
}

impl Workload for Program {
    fn shape(&self) -> Shape {
        self.0.catalog.shape("command/1", self.0.keys.duplicates)
    }

    fn notices(&self) -> Vec<String> {
        self.0.notices.clone()
    }

    fn catalog(&self) -> Option<&Catalog> {
        Some(&self.0.catalog)
    }

    fn costs(&self) -> Result<Option<Vec<f32>>, Error> {
        own::costs(&self.0.catalog)
    }

    fn open_any(&self, device: &Device, place: &Placement) -> Result<Opened, Error> {
        let threads = own::threads_on(&self.0.keys.work, device)?;
        let backend = crate::backend::of(device);
        let lanes = (place.allotment.lanes).unwrap_or(backend.slots() / backend.slots_for(threads));
        let invocation = Arc::new(Invocation::new(self.0.clone(), device, place, threads)?);
        let lane = |number| Box::new(Lane::new(invocation.clone(), number)) as _;
        Ok(Opened {
            mappers: (0..lanes).map(lane).collect(),
            threading: Threading::Lanes,
            batch_max: 1,
            kernel: Kernel {
                name: "command".into(),
                sha256: None,
            },
        })
    }

    fn finish(&self, total: &Total) -> Result<Fields, Error> {
        own::finish(&self.0.catalog, total)
    }
}

/// Why the program could not start at `place`, with `env` added to this process's environment.
pub fn start_error(
    keys: &Command,
    inputs: &Inputs,
    place: &Placement,
    env: &BTreeMap<String, String>,
) -> Option<String> {
    let bind = |text: Option<&Written>| {
        let template = text.map(|text| Template::of_command(&text.0, keys));
        (template.map(|it| it.bind(|name| name.of_node(&place.vars)))).transpose()
    };
    let check = || {
        invocation::folders(keys, place)?;
        // The program's name may be a column of a table.
        if own::lacks_columns(&keys.work) && keys.run.iter().take(1).any(|it| it.0.contains('{')) {
            return Ok(None);
        }
        let name = keys.run.first().filter(|_| keys.environment.is_none());
        let (name, path) = (bind(name)?, bind(keys.env.get("PATH"))?);
        invocation::locate(name.as_ref(), path.as_ref(), env, place, inputs)
    };
    check().err().map(|error| error.to_string())
}
