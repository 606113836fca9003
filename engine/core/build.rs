//! Finds the commit that is being built, for `--version` and for a run's provenance.

use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let commit = packaged().or_else(checked_out);
    let commit = commit.as_ref().and_then(|commit| commit.get(..12));
    println!(
        "cargo::rustc-env=HETMR_COMMIT={}",
        commit.unwrap_or("unknown")
    );
}

/// `cargo package` notes the commit in the crate.
fn packaged() -> Option<String> {
    let note = std::fs::read_to_string(".cargo_vcs_info.json").ok()?;
    Some(note.split_once("\"sha1\"")?.1.split('"').nth(1)?.into())
}

fn checked_out() -> Option<String> {
    // These sources may only have been unpacked inside some other repository.
    git(&["ls-files", "--error-unmatch", "build.rs"])?;
    // The reflog grows whenever HEAD moves. Naming a file that is absent would rebuild every time.
    let log = git(&["rev-parse", "--git-path", "logs/HEAD"])?;
    if std::path::Path::new(&log).exists() {
        println!("cargo::rerun-if-changed={log}");
    }
    git(&["rev-parse", "HEAD"])
}

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok()?;
    (output.status.success()).then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}
