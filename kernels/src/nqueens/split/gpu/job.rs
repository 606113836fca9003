//! What the host and the kernel exchange. `job.cuh` has the same structures, and explains them.

use cudarc::driver::DeviceRepr;
use cudarc::driver::sys::CUdeviceptr;

use super::super::Family;

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Task {
    pub even_rows: Family,
    pub odd_rows: Family,
    pub cells_end: u32,
    pub even_sets_end: u32,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Tally {
    pub low: u64,
    pub high: u64,
    pub lost: u64,
    pub next_cell: u32,
    pub padding: u32,
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Job {
    pub tasks: CUdeviceptr,
    pub even_sets: CUdeviceptr,
    pub odd_sets: CUdeviceptr,
    pub odd_starts: CUdeviceptr,
    pub scratch: CUdeviceptr,
    pub tally: CUdeviceptr,
    pub stop: CUdeviceptr,
    pub task_count: u32,
    pub cell_count: u32,
    pub evens: u32,
    pub odds: u32,
    pub scratch_words: u32,
    pub shelf_words: u32,
    pub table_words: u32,
    pub padding: u32,
}

// SAFETY: it is `repr(C)`, and holds only integers, with no padding between them.
unsafe impl DeviceRepr for Task {}
// SAFETY: likewise.
unsafe impl DeviceRepr for Tally {}
// SAFETY: likewise.
unsafe impl DeviceRepr for Job {}
