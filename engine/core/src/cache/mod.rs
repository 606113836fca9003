//! The cache. It has no storage of its own: with `cache: true` each answer in a run's journal has
//! *entries*, keyed by item and by program, and a later run copies those that it can use into its
//! own journal. From there on they count like any other answer, so a run never refers to another.

mod earlier;
mod forecast;
mod import;
mod key;
mod lookup;
mod scripts;
mod times;

pub use earlier::EarlierRuns;
pub use forecast::forecast;
pub use import::Reused;
pub use key::ProgramKeys;
pub use lookup::Lookup;
pub use scripts::Scripts;
pub use times::earlier_times;
