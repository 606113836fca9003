//! Compiled code, kept in the user's cache folder.
//!
//! An entry is named by the hash of all that went into it, and starts with the hash of its name and
//! content. It appears by a rename, so racing writers are harmless; a damaged one is compiled
//! again; and a cache that cannot be written only costs time.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::environment::Environment;
use crate::{Error, folders};

/// A sweep over `params` leaves one for each point.
const ENTRIES_MAX: usize = 500;

/// What `make` gave for `ingredients`, now or earlier.
pub fn get_or(
    env: Environment,
    ingredients: &[&str],
    make: impl FnOnce() -> Result<Vec<u8>, Error>,
) -> Result<Vec<u8>, Error> {
    // Unit tests leave the home alone.
    let var = |name| env.get(name).filter(|_| !cfg!(test) || name != "HOME");
    let Some(folder) = folders::cache(var).map(|cache| cache.join("kernels")) else {
        return make();
    };
    let name = format!("{:x}", Sha256::digest(ingredients.join("\0")));
    let seal = |code: &[u8]| Sha256::new_with_prefix(&name).chain_update(code).finalize();
    if let Ok(entry) = fs::read(folder.join(&name))
        && let Some((found, code)) = entry.split_first_chunk::<32>()
        && found[..] == seal(code)[..]
    {
        return Ok(code.to_vec());
    }
    let code = make()?;
    let _ = store(&folder, &name, &[&seal(&code)[..], &code].concat());
    Ok(code)
}

fn store(folder: &Path, name: &str, entry: &[u8]) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(entry)?;
    file.persist(folder.join(name))?;

    let aged = |entry: fs::DirEntry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()));
    let mut entries: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(aged).collect();
    entries.sort();
    let mut oldest = entries.iter().rev().skip(ENTRIES_MAX);
    oldest.try_for_each(|(_, path)| fs::remove_file(path))
}
