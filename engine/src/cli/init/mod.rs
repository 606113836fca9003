//! `hetmr init`: a commented plan to start from, with the sources that it needs.

use std::fs::{self, File};
use std::io::{self, Write};

use clap::ValueEnum;

use crate::Error;

/// What the plan is to show.
#[derive(Clone, Copy, ValueEnum)]
pub enum Kind {
    /// A Python script, run once for each segment
    Command,
    /// One C++ function, compiled for every GPU and CPU
    Kernel,
    /// Two commands; the second uses the result of the first
    Stages,
    /// The built-in count of N-Queens
    Nqueens,
    /// The built-in breadth-first search, on a small graph
    Bfs,
    /// Sleeping nodes, to try the scheduler
    Sleep,
}

macro_rules! files {
    ($($name:literal),+) => { &[$(($name, include_str!($name))),+] };
}

impl Kind {
    /// Names and contents. The plan comes first.
    fn files(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Kind::Command => files!["command.yaml", "collatz.py"],
            Kind::Kernel => files!["kernel.yaml", "pi.cu"],
            Kind::Stages => files!["stages.yaml", "spread.py"],
            Kind::Nqueens => files!["nqueens.yaml"],
            Kind::Bfs => files!["bfs.yaml", "ferries.csv"],
            Kind::Sleep => files!["sleep.yaml"],
        }
    }
}

/// Writes all of the files into the current folder or none, and says what to do next.
pub fn write(kind: Kind) -> Result<String, Error> {
    let files = kind.files();
    let mut made = Vec::new();
    for (name, content) in files {
        let written = File::create_new(name).and_then(|mut file| {
            made.push(*name);
            file.write_all(content.as_bytes())
        });
        if let Err(error) = written {
            made.iter().for_each(|name| _ = fs::remove_file(name));
            return Err(Error::Input(match error.kind() {
                io::ErrorKind::AlreadyExists => format!(
                    "{name} already exists, so nothing was written; move it, or use another folder"
                ),
                _ => format!("cannot write {name}: {error}"),
            }));
        }
    }
    let (made, plan) = (made.join(" and "), files[0].0);
    Ok(format!("wrote {made}\nrun it with: hetmr run {plan}\n"))
}
