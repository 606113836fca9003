//! What the host and a kernel exchange. `job.cuh` has the same structures, and explains them.

use cudarc::driver::DeviceRepr;
use cudarc::driver::sys::CUdeviceptr;

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Totals {
    pub low: u64,
    pub high: u64,
    pub missing: u64,
    pub next_cell: u32,
    pub padding: u32,
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Job {
    pub scratch: CUdeviceptr,
    pub totals: CUdeviceptr,
    pub stop: CUdeviceptr,
    pub task_count: u32,
    pub cell_count: u32,
    pub evens: u32,
    pub odds: u32,
    pub scratch_words: u32,
    pub saved_words: u32,
    pub table_words: u32,
    pub padding: u32,
}

// SAFETY: it is `repr(C)`, and holds only integers, with no padding between them.
unsafe impl DeviceRepr for Totals {}
// SAFETY: likewise.
unsafe impl DeviceRepr for Job {}
