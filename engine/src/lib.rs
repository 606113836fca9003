//! The hetmr engine.
