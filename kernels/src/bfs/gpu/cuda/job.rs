//! What the host and the kernels exchange. `job.cuh` has the same structures, and explains them.

use cudarc::driver::DeviceRepr;
use cudarc::driver::sys::CUdeviceptr;

use crate::bfs::gpu::{Level, Slice};

pub const BLOCK_THREADS: u32 = 256;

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
    pub level_count: u32,
    pub blocks_max: u32,
}

// SAFETY: it is `repr(C)`, and holds only integers, with no padding between them.
unsafe impl DeviceRepr for Slice {}
// SAFETY: likewise.
unsafe impl DeviceRepr for Level {}
// SAFETY: likewise.
unsafe impl DeviceRepr for Job {}
