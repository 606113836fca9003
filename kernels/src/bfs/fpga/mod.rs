//! The search on an OpenCL accelerator, such as an FPGA. `pipeline.cl` has the method.

use std::path::Path;

use hetmr_schemas::digest::sha256;

use super::counts::DistanceCounts;
use super::graph::Graph;
use super::{Search, Searches};
use crate::backend::opencl::{Buffer, Context, Function, Program, Queue};
use crate::{Cancel, Error};

const TEXT: &str = include_str!("pipeline.cl");
const SOURCES: usize = 64;
const LAST: u32 = 1 << 31;
/// The visited set and two frontiers.
const VERTEX_BYTES: usize = 3 * SOURCES / 8;
/// A launch follows about this many arcs, which takes under a second at 300 MHz.
const LAUNCH_ARCS: usize = 1 << 27;
const LEVELS_MAX: usize = 1024;

/// The default size of the on-chip arrays: 1.5 MiB, which mid-range boards have.
pub const ON_CHIP_VERTICES: u32 = 1 << 16;

/// The source for a maker's offline compiler.
pub fn source(on_chip_vertices: u32) -> String {
    let id = source_id();
    format!("#define ON_CHIP_VERTICES {on_chip_vertices}\n#define SOURCE_ID {id:#x}u\n\n{TEXT}")
}

fn source_id() -> u32 {
    u32::from_str_radix(&sha256(TEXT.as_bytes())[..8], 16).unwrap_or_default()
}

struct Pipeline {
    queue: Queue,
    function: Function,
    vertices: usize,
    /// In one launch.
    levels: usize,
    _arcs: Buffer<u32>,
    /// The visited set, and the even and the odd frontier.
    words: [Buffer<u64>; 3],
    counts: Buffer<u32>,
}

/// One search, since a board has one pipeline. Without a `binary`, the runtime compiles it.
pub(super) fn open(
    graph: &Graph,
    binary: Option<&Path>,
    context: &Context,
) -> Result<Searches, Error> {
    let queue = Queue::new(context)?;
    let (program, on_chip_vertices) = match binary {
        Some(path) => load(path, context, &queue).map_err(|why| {
            Error::Ineligible(format!(
                "cannot use the `fpga_binary` {}: {why}",
                path.display()
            ))
        })?,
        None => {
            let fitting =
                (context.local_bytes() / VERTEX_BYTES).clamp(1, ON_CHIP_VERTICES as usize);
            (context.build(&source(fitting as u32), "")?, fitting)
        }
    };
    let (vertices, arcs) = (graph.vertices(), arcs(graph));
    let bytes = size_of_val(&arcs[..]) + VERTEX_BYTES * vertices;
    let memory_bytes = context.description.memory_bytes as usize;
    if bytes > memory_bytes {
        return Err(Error::Ineligible(format!(
            "a search of this graph needs {} MiB of memory, and it has {} MiB",
            bytes.div_ceil(1 << 20),
            memory_bytes >> 20
        )));
    }
    let (name, place) = match vertices <= on_chip_vertices {
        true => ("search_on_chip", "on chip"),
        false => ("search_off_chip", "off chip"),
    };
    let levels = (LAUNCH_ARCS / arcs.len()).clamp(2, LEVELS_MAX) & !1;
    let (mut function, on_device) = (program.function(name)?, queue.upload(context, &arcs)?);
    let words = || queue.zeros(context, vertices);
    let [visited, even, odd] = [words()?, words()?, words()?];
    let counts = queue.zeros(context, levels * SOURCES)?;
    let [a, b, c] = [levels, vertices, arcs.len()].map(|number| number as u32);
    // SAFETY: these are `JOB`, and the buffers live as long as the function.
    unsafe { function.set(0, &[&a, &b, &c, &on_device, &visited, &even, &odd, &counts]) }?;
    queue.wait(&Cancel::default())?;
    let search = Pipeline {
        queue,
        function,
        vertices,
        levels,
        _arcs: on_device,
        words: [visited, even, odd],
        counts,
    };
    Ok((
        vec![Box::new(search)],
        program.record(format!("bfs pipeline, {place}")),
    ))
}

/// The program in a binary, and the vertices that it has room for on the chip.
fn load(path: &Path, context: &Context, queue: &Queue) -> Result<(Program, usize), Error> {
    let binary = std::fs::read(path).map_err(|error| Error::Input(error.to_string()))?;
    let program = context.load_binary(&binary, "")?;
    let (mut describe, buffer) = (program.function("describe")?, queue.zeros(context, 2)?);
    // SAFETY: the kernel writes two numbers.
    unsafe {
        describe.set(0, &[&buffer])?;
        queue.launch(&describe, 1, 1)?;
    }
    let mut facts = [0u32; 2];
    queue.read(&buffer, &mut facts)?;
    match facts[0] == source_id() {
        true => Ok((program, facts[1] as usize)),
        false => Err(Error::Input(
            "it was made for another version of hetmr; compile `hetmr fpga-source` again".into(),
        )),
    }
}

/// The tails of each vertex's incoming arcs, with the last one marked.
fn arcs(graph: &Graph) -> Vec<u32> {
    let mut arcs = Vec::with_capacity(graph.arcs() + graph.vertices());
    for vertex in 0..graph.vertices() as u32 {
        let (last, others) = (graph.incoming().of(vertex).split_last()).unwrap_or((&vertex, &[]));
        arcs.extend(others);
        arcs.push(last | LAST);
    }
    arcs
}

impl Search for Pipeline {
    fn width(&self) -> usize {
        SOURCES
    }

    fn pass(
        &mut self,
        sources: &[u32],
        by_source: bool,
        cancel: &Cancel,
    ) -> Result<DistanceCounts, Error> {
        // A cancelled launch may still be running.
        self.queue.wait(cancel)?;
        let mut start = vec![0; self.vertices];
        (sources.iter().enumerate()).for_each(|(bit, &source)| start[source as usize] = 1 << bit);
        (self.words[..2].iter()).try_for_each(|words| self.queue.write(words, &start))?;
        let mut found = DistanceCounts::new(sources.len(), by_source);
        let mut counts = vec![0; self.levels * SOURCES];
        loop {
            cancel.check()?;
            // SAFETY: each arc is a vertex, and one of them is marked for each vertex.
            unsafe { self.queue.launch(&self.function, 1, 1) }?;
            self.queue.wait(cancel)?;
            self.queue.read(&self.counts, &mut counts)?;
            for level in counts.chunks(SOURCES) {
                match level.iter().map(|&count| u64::from(count)).sum() {
                    0 => return Ok(found),
                    pairs => found.push(pairs, level)?,
                }
            }
        }
    }
}
