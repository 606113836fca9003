//! The contracts of hetmr: every type that reaches a disk or a wire. No IO happens here.

pub mod device;
pub mod digest;
pub mod partial;
pub mod problem;
pub mod shape;
