//! Tests against a real sshd, Slurm and Open MPI. Each gets a cluster of its own, from
//! `with-cluster`, which says what that needs. The ignored ones are benchmarks.

// Helpers of tests may panic as tests do.
#![allow(clippy::unwrap_used)]

/// Declares tests whose bodies run on the head of a new cluster.
macro_rules! on_a_cluster {
    ($($(#[$attribute:meta])* $name:ident),* $(,)?) => {
        mod on_a_cluster {$(
            #[test]
            $(#[$attribute])*
            fn $name() {
                crate::lab::enter(concat!(module_path!(), "::", stringify!($name)), super::$name);
            }
        )*}
    };
}

mod faults;
mod figures;
#[allow(dead_code)]
#[path = "../nodes/fixtures.rs"]
mod fixtures;
mod kinds;
mod lab;
#[allow(dead_code)]
#[path = "../sandbox.rs"]
mod sandbox;
mod slurm;
