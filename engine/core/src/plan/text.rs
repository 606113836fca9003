//! A file's bytes as text, however it was saved.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::Error;
use crate::store::dir::RunDir;

pub(super) const BYTES_MAX: u64 = 256 << 10;

pub(super) fn read(path: &Path) -> Result<String, Error> {
    let (mut bytes, name) = (Vec::new(), path.display());
    if RunDir::holds_a_run(path) {
        return Err(Error::Input(format!(
            "{name} is a run, and a plan is needed; use `hetmr resume` to continue a run"
        )));
    }
    File::open(path)
        .and_then(|file| file.take(BYTES_MAX + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::Input(format!("cannot read the plan {name}: {error}")))?;
    if bytes.len() as u64 > BYTES_MAX {
        return Err(Error::Input(format!(
            "{name} is larger than 256 KiB, the limit for a plan"
        )));
    }
    Ok(hetmr_kernels::text::decode(&bytes))
}
