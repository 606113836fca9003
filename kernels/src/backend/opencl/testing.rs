//! The device that tests use.

use std::io::Write;

use hetmr_schemas::device::DeviceType;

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

/// The first GPU of any runtime.
pub fn gpu() -> Context {
    let runtimes = icd::installed().into_iter();
    let mut devices = runtimes.flat_map(|it| discover::describe_all(&it.name).unwrap_or_default());
    let found = devices.find(|it| it.r#type == DeviceType::Gpu);
    Context::open(&found.expect("no OpenCL runtime lists a GPU")).unwrap()
}
