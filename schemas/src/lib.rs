//! The contracts of hetmr: every type that reaches a disk or a wire. No IO happens here.

pub mod agent;
pub mod audit;
pub mod batch;
pub mod bfs;
pub mod dag;
pub mod device;
pub mod diff;
pub mod digest;
pub mod each;
pub mod environment;
pub mod event;
pub mod files;
pub mod history;
pub mod ids;
pub mod journal;
pub mod json_schema;
pub mod launcher;
pub mod node;
pub mod order;
pub mod own;
pub mod partial;
pub mod plan;
pub mod problem;
pub mod protocol;
pub mod reduce;
pub mod result;
pub mod run;
pub mod shape;
pub mod size;
pub mod span;
pub mod summary;
pub mod sweep;
pub mod written;

/// The version that every stored format carries. A reader refuses a newer one.
pub const FORMAT_VERSION: u32 = 1;
