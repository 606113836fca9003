//! The device that tests use.

use std::io::Write;

use super::{Context, discover, icd};

/// The first device of PoCL, or of the runtime whose `.icd` file `HETMR_TEST_OPENCL` names. Without
/// PoCL, it says that the test is skipped.
pub fn context() -> Option<Context> {
    let named = std::env::var("HETMR_TEST_OPENCL").ok();
    if named.is_none() && icd::installed().iter().all(|it| it.name != "pocl") {
        // The test harness would hide what `eprintln!` prints.
        let _ = writeln!(std::io::stderr(), "SKIPPED: PoCL is not installed");
        return None;
    }
    // Runtimes are not all ready for several threads to start them.
    static STARTING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _alone = STARTING.lock();
    let devices = discover::describe_all(named.as_deref().unwrap_or("pocl")).unwrap();
    Some(Context::open(&devices[0]).unwrap())
}
