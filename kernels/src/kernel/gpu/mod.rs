//! A kernel on a GPU: its code and arrays are loaded once, and two streams take turns at launching.

pub(super) mod compiler;
mod stream;

use std::io::{self, Read, Seek};
use std::sync::Arc;

pub use compiler::try_out;
use cudarc::driver::sys::CUresult;
use cudarc::driver::{CudaModule, CudaSlice, CudaStream, DevicePtr, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;
use hetmr_schemas::device::{Gpu, Kernel};
use hetmr_schemas::digest::sha256;
use stream::{Loaded, Stream};

use super::arrays::{Array, Content};
use super::batch::Setup;
use super::launch::Width;
use super::layout::DESCRIPTION_WORDS;
use super::program::{GPU, Program};
use crate::backend::cuda::{Card, open_when_idle};
use crate::{Error, Opened, Placement, Threading};

/// Enough to fill the largest card with segments of one item.
const BATCH_MAX: u64 = 1 << 19;
const UPLOAD_BYTES: usize = 32 << 20;

pub fn open(program: &Program, gpu: &Gpu, place: &Placement) -> Result<Opened, Error> {
    // The context takes a tenth of a second or more, and so does a first compilation.
    let (card, compiled) = std::thread::scope(|scope| {
        let compiled = scope.spawn(|| compiler::compile(program, gpu, place.watcher.as_ref()));
        (Card::open(gpu), compiled.join())
    });
    let (name, code) = compiled.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    let kernel = Kernel {
        name: format!("{} {name}", program.kernel.source.name),
        sha256: Some(sha256(&code)),
    };
    open_when_idle(|| load(program, &card?, code, kernel, place)).map_err(|error| match error {
        Error::Cuda(error) if error.0 == CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::Ineligible(
            "it has too little free memory for the kernel's inputs and an `Out` for each thread"
                .into(),
        ),
        other => other,
    })
}

fn load(
    program: &Program,
    card: &Card,
    code: Vec<u8>,
    kernel: Kernel,
    place: &Placement,
) -> Result<Opened, Error> {
    card.context.bind_to_thread()?;
    // The driver tells a cubin from PTX, which NVRTC has ended with a zero.
    let module = card.context.load_module(Ptx::from_binary(code))?;
    let function = module.load_function("hetmr_sweep")?;
    let lanes = card.lanes()?;
    let arrays = upload_all(&program.arrays, &module, &lanes[0].stream)?;
    let description = describe(program, &module, &lanes[0].stream)?;

    let resident = function.occupancy_max_active_blocks_per_multiprocessor(GPU.block, 0, None)?;
    // One block short of a full card, so that the other stream's kernel can start and see a cancel.
    let blocks = (resident * card.gpu.multiprocessors).max(2) - 1;
    let width = Width {
        warp: GPU.warp,
        threads: u64::from(blocks * GPU.block),
    };
    let setup = Setup::new(program.kernel, &description, width, place)?;
    let loaded = Arc::new(Loaded::new(function, blocks, arrays));
    // A timeout must not count the time spent behind another stream.
    let streams = if program.kernel.keys.work.timeout.is_some() {
        1
    } else {
        2
    };
    let mapper = |lane| Ok(setup.mapper(Stream::new(lane, &loaded)?));
    Ok(Opened {
        mappers: lanes
            .into_iter()
            .take(streams)
            .map(mapper)
            .collect::<Result<_, Error>>()?,
        threading: Threading::Together,
        batch_max: setup.batch_max(BATCH_MAX),
        kernel,
    })
}

fn describe(
    program: &Program,
    module: &Arc<CudaModule>,
    stream: &Arc<CudaStream>,
) -> Result<Vec<u64>, Error> {
    let function = module.load_function("hetmr_describe")?;
    let mut words = stream.alloc_zeros::<u64>(program.kernel.fields.len() * DESCRIPTION_WORDS)?;
    let one_thread = LaunchConfig {
        grid_dim: (1, 1, 1),
        block_dim: (1, 1, 1),
        shared_mem_bytes: 0,
    };
    // SAFETY: the kernel's one parameter is a pointer to a description for each field.
    unsafe {
        stream
            .launch_builder(&function)
            .arg(&mut words)
            .launch(one_thread)
    }?;
    let description = stream.clone_dtoh(&words)?;
    stream.synchronize()?;
    Ok(description)
}

/// Copies the arrays to the card, and tells the module where they are.
fn upload_all(
    arrays: &[Array],
    module: &Arc<CudaModule>,
    stream: &Arc<CudaStream>,
) -> Result<Vec<CudaSlice<u8>>, Error> {
    let uploaded = arrays.iter().map(|array| upload(array, stream));
    let uploaded: Vec<_> = uploaded.collect::<Result<_, _>>()?;
    let address = |slice: &CudaSlice<u8>| slice.device_ptr(stream).0.to_le_bytes();
    let addresses: Vec<u8> = uploaded.iter().flat_map(address).collect();
    if !addresses.is_empty() {
        stream.memcpy_htod(&addresses, &mut module.get_global("hetmr_arrays", stream)?)?;
        stream.synchronize()?;
    }
    Ok(uploaded)
}

fn upload(array: &Array, stream: &Arc<CudaStream>) -> Result<CudaSlice<u8>, Error> {
    let unreadable = |error| Error::Unsupported(format!("cannot read `{}`: {error}", array.key));
    let (mut reader, bytes) = reader(&array.content).map_err(unreadable)?;
    let mut slice = stream.alloc_zeros(bytes.max(1))?;
    let mut chunk = vec![0; bytes.min(UPLOAD_BYTES)];
    for start in (0..bytes).step_by(UPLOAD_BYTES) {
        let chunk = &mut chunk[..UPLOAD_BYTES.min(bytes - start)];
        reader.read_exact(chunk).map_err(unreadable)?;
        stream.memcpy_htod(chunk, &mut slice.slice_mut(start..))?;
        stream.synchronize()?;
    }
    Ok(slice)
}

pub(super) fn reader(content: &Content) -> io::Result<(Box<dyn Read + '_>, usize)> {
    match content {
        Content::Memory(bytes) => Ok((Box::new(&bytes[..]), bytes.len())),
        Content::File(path, offset) => {
            let mut file = std::fs::File::open(path)?;
            file.seek(io::SeekFrom::Start(*offset))?;
            let bytes = file.metadata()?.len().saturating_sub(*offset);
            Ok((Box::new(file), bytes as usize))
        }
    }
}
