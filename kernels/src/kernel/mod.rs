//! `kind: kernel`: a user's C++ function, compiled for each device inside a harness that supplies
//! the loop, the random streams and the reduction.
//!
//! GPUs and CPUs run the same harness, to which a CPU thread is a warp of one lane, and the same
//! host code in `batch`. They differ only in how a [`launch::Launch`] gets there: `gpu` and `opencl`
//! launch it, and `cpu` sends it to a child process.

mod arrays;
mod batch;
mod cache;
mod cpu;
mod diagnosis;
mod fields;
mod gpu;
mod keys;
mod launch;
mod layout;
mod number;
mod opencl;
mod program;
mod source;
#[cfg(test)]
mod tests;
mod top;

use std::collections::BTreeMap;
use std::sync::Arc;

use hetmr_schemas::device::{Cpu, Device, Gpu, Opencl};
use hetmr_schemas::own::{Devices, Kernel};
use hetmr_schemas::partial::Fields;
use hetmr_schemas::reduce::parts;
use hetmr_schemas::shape::Shape;
pub(crate) use keys::analyze;
use number::Number;
use program::Program;
use source::Source;

use crate::environment::Environment;
use crate::own::{self, Catalog};
use crate::{Error, Inputs, Opened, Placement, Total, Workload};

/// Its number changes whenever the value of an item would, as with another random stream.
const CUT: &str = "kernel/1";

/// A user's kernel.
pub(crate) struct UserKernel {
    keys: Kernel,
    inputs: Inputs,
    catalog: Arc<Catalog>,
    source: Source,
    fields: Vec<fields::Field>,
}

impl UserKernel {
    /// Reads the source and the items, and compiles nothing.
    pub fn new(keys: &Kernel, inputs: Inputs) -> Result<Self, Error> {
        let mut catalog = Catalog::new(&keys.work, &inputs)?;
        // Numbered items are too many to cache one by one, so their reduced values are.
        let lists_items = (keys.work.table.is_some() && !keys.work.has_points())
            || parts(&keys.work.reduce).any(|part| part.reducer.writes_file());
        catalog.keeps_records &= lists_items || catalog.is_listed();
        if keys.work.cache {
            let types = arrays::listed(&catalog)?.into_iter().map(|it| it.element);
            catalog.item_types = Vec::from_iter(types).join(",");
        }
        catalog.is_kernel = true;
        fields::check_item_count(&catalog)?;
        let catalog = Arc::new(catalog);
        let source = Source::read(&inputs)?;
        Ok(Self {
            fields: fields::of(&catalog, &source)?,
            keys: keys.clone(),
            inputs,
            catalog,
            source,
        })
    }

    /// `stand_in` takes the place of each parameter that an earlier stage has yet to give.
    fn program(&self, stand_in: Option<Number>) -> Result<Program<'_>, Error> {
        let params = keys::params(&self.keys, &self.inputs.results, stand_in)?;
        let arrays = arrays::read(&self.keys, &self.inputs, &self.catalog)?;
        Ok(Program {
            kernel: self,
            params,
            arrays,
        })
    }

    /// Compiles with whichever compiler is here. The CPU's comes first: its agent needs that anyway.
    fn try_out(&self, program: &Program, place: &Placement, env: Environment) -> Result<(), Error> {
        let work = &self.keys.work;
        let on_cpu = || cpu::compile(program, &program::CPU, place, env).map(drop);
        let on_gpu = || gpu::try_out(program, env);
        if work.devices == Devices::Gpu || work.resources.gpu_memory.is_some() {
            return on_gpu();
        }
        match on_cpu() {
            Err(Error::Ineligible(lack)) if work.devices == Devices::Any => match on_gpu() {
                Err(Error::Ineligible(other)) => Err(Error::Ineligible(format!("{lack}\n{other}"))),
                outcome => outcome,
            },
            outcome => outcome,
        }
    }
}

/// What is wrong with the source or its inputs, or that no compiler is here.
pub(crate) fn try_out(
    keys: &Kernel,
    inputs: &Inputs,
    place: &Placement,
    env: &BTreeMap<String, String>,
) -> Result<(), Error> {
    let kernel = UserKernel::new(keys, inputs.clone())?;
    let try_with = |number| kernel.try_out(&kernel.program(Some(number))?, place, Environment(env));
    match try_with(Number::Whole(64)) {
        // A guess at an earlier stage's value must not be what stops the plan.
        Err(Error::Input(told)) if keys::params(keys, &inputs.results, None).is_err() => {
            let may_be_the_guess = told.contains("static assert") || told.contains("constant expr");
            match may_be_the_guess || try_with(Number::Float(0.5)).is_ok() {
                true => Ok(()),
                false => Err(Error::Input(told)),
            }
        }
        outcome => outcome,
    }
}

impl Workload for UserKernel {
    fn shape(&self) -> Shape {
        let mut shape = self.catalog.shape(CUT, self.keys.duplicates);
        if batch::is_by_run(&self.catalog) {
            shape.block = self.catalog.point_segments();
        }
        shape
    }

    fn notices(&self) -> Vec<String> {
        [self.catalog.notices(), arrays::notices(&self.inputs)].concat()
    }

    fn catalog(&self) -> Option<&Catalog> {
        Some(&self.catalog)
    }

    fn costs(&self) -> Result<Option<Vec<f32>>, Error> {
        own::costs(&self.catalog)
    }

    fn open_cpu(&self, cpu: &Cpu, place: &Placement) -> Result<Opened, Error> {
        let threads = own::threads_on(&self.keys.work, &Device::Cpu(cpu.clone()))?;
        cpu::open(&self.program(None)?, &program::CPU, cpu, threads, place)
    }

    fn open_cuda(&self, gpu: &Gpu, place: &Placement) -> Result<Opened, Error> {
        own::threads_on(&self.keys.work, &Device::Gpu(gpu.clone()))?;
        gpu::open(&self.program(None)?, gpu, place)
    }

    fn open_opencl(&self, device: &Opencl, place: &Placement) -> Result<Opened, Error> {
        own::threads_on(&self.keys.work, &Device::Opencl(Box::new(device.clone())))?;
        opencl::open(&self.program(None)?, device, place)
    }

    fn finish(&self, total: &Total) -> Result<Fields, Error> {
        own::finish(&self.catalog, total)
    }
}
