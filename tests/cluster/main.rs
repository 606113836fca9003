//! Tests against a real sshd, Slurm, MPI, Grid Engine and Kubernetes. Each gets a cluster of its own,
//! from `with-cluster`; `install` installs what that needs. The ignored ones are benchmarks.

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
mod gridengine;
mod kinds;
mod kubernetes;
mod lab;
mod logins;
mod mpi;
mod patience;
#[allow(dead_code)]
#[path = "../sandbox.rs"]
mod sandbox;
mod slurm;
mod steering;
