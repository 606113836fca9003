//! The built graph and its cut, as the engine hands them to agents, which then parse nothing.
//!
//! The file is five arrays of 32-bit numbers, each after its length in 64 bits. Both ends are one
//! version of hetmr on little-endian machines, and the file is checked against its hash.

use std::io::{self, Cursor, Read};

use super::graph::{Adjacency, Graph};
use super::memory::zeros;

const _: () = assert!(cfg!(target_endian = "little"));

pub fn encode<'a>(graph: &'a Graph, sources: &'a [u32]) -> Box<dyn Read + 'a> {
    let reversed = graph.reversed.as_ref();
    let arrays: [&[u32]; 5] = [
        &graph.outgoing.starts,
        &graph.outgoing.neighbours,
        reversed.map_or(&[], |arcs| &arcs.starts),
        reversed.map_or(&[], |arcs| &arcs.neighbours),
        sources,
    ];
    arrays.iter().fold(Box::new(io::empty()), |before, array| {
        let length = Cursor::new((array.len() as u64).to_le_bytes());
        Box::new(
            before
                .chain(length)
                .chain(bytemuck::cast_slice::<_, u8>(array)),
        )
    })
}

/// The graph, and its sources segment by segment.
pub fn decode(mut file: impl Read) -> io::Result<(Graph, Vec<u32>)> {
    let mut array = || {
        let mut length = [0; 8];
        file.read_exact(&mut length)?;
        let mut values = zeros(u64::from_le_bytes(length) as usize);
        file.read_exact(bytemuck::cast_slice_mut(&mut values))?;
        io::Result::Ok(values)
    };
    let mut adjacency = || {
        let (starts, neighbours) = (array()?, array()?);
        io::Result::Ok(Adjacency { starts, neighbours })
    };
    let (outgoing, reversed) = (adjacency()?, adjacency()?);
    let reversed = (!reversed.starts.is_empty()).then_some(reversed);
    Ok((Graph { outgoing, reversed }, array()?))
}
