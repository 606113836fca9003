//! What the host and the kernels exchange. `job.cuh` has the same structures, and explains them.

use cudarc::driver::DeviceRepr;
use cudarc::driver::sys::CUdeviceptr;

pub const QUAD_SOURCES: usize = 128;
pub const QUAD_BYTES: usize = QUAD_SOURCES / 8;
pub const QUADS_MAX: usize = 32;
pub const SLICE_ARCS: u32 = 128;
pub const BLOCK_THREADS: u32 = 256;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Slice {
    pub vertex: u32,
    pub begin: u32,
    pub end: u32,
    pub detail: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Level {
    pub alive: [[u64; 2]; QUADS_MAX],
    pub pairs: u64,
    pub push_quads: u64,
    pub open_arcs: u64,
    pub reached_count: u32,
    pub frontier_count: u32,
    pub is_odd: u32,
    pub was_pulled: u32,
    pub padding: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Job {
    pub out_starts: CUdeviceptr,
    pub out_neighbours: CUdeviceptr,
    pub in_neighbours: CUdeviceptr,
    pub in_slices: CUdeviceptr,
    pub sources: CUdeviceptr,
    pub even_rows: CUdeviceptr,
    pub odd_rows: CUdeviceptr,
    pub touched: CUdeviceptr,
    pub grown: CUdeviceptr,
    pub closed: CUdeviceptr,
    pub reached: CUdeviceptr,
    pub frontier: CUdeviceptr,
    pub levels: CUdeviceptr,
    pub counts: CUdeviceptr,
    pub stop: CUdeviceptr,
    pub in_slice_count: u32,
    pub source_count: u32,
    pub quads: u32,
    pub push_cost: u32,
    pub cached_vertices: u64,
}

// SAFETY: it is `repr(C)`, and holds only integers, with no padding between them.
unsafe impl DeviceRepr for Slice {}
// SAFETY: likewise.
unsafe impl DeviceRepr for Level {}
// SAFETY: likewise.
unsafe impl DeviceRepr for Job {}
