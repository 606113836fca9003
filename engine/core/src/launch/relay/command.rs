//! Runs a cluster's short commands, such as `squeue`, without losing the engine meanwhile.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use hetmr_agents::process::{describe_exit, excerpt};
use hetmr_kernels::Stopwatch;

use super::{POLL_INTERVAL, Relay};
use crate::launch::bootstrap;
use crate::launch::process::{cannot_run, end};

const TIMEOUT: Duration = Duration::from_secs(120);
const OUTPUT_BYTES_MAX: u64 = 256 << 20;

impl Relay {
    /// The command `words`, with the node's `env`.
    pub fn command(&self, words: &[String]) -> Command {
        let mut command = bootstrap::command(words);
        command.envs(&self.node.env);
        command
    }

    /// What `command` prints when it is given `input`; or why it failed, in its own words.
    pub fn run(&self, mut command: Command, input: &[u8]) -> Result<String, String> {
        let words = [command.get_program()]
            .into_iter()
            .chain(command.get_args());
        let words: Vec<_> = words.map(|word| word.to_string_lossy().into()).collect();
        let shown = bootstrap::line(&words);
        let mut run = || -> io::Result<_> {
            let file = || tempfile::tempfile_in(&self.temp_folder);
            let (mut stdin, stdout, stderr) = (file()?, file()?, file()?);
            stdin.write_all(input).and_then(|()| stdin.rewind())?;
            (command.stdin(stdin).stdout(stdout.try_clone()?)).stderr(stderr.try_clone()?);
            let spawned = command.process_group(0).spawn();
            let (mut child, clock) = (
                spawned.map_err(|error| cannot_run(&command, &error))?,
                Stopwatch::start(),
            );
            let status = loop {
                self.uplink.beat();
                match child.try_wait()? {
                    Some(status) => break status,
                    None if clock.elapsed() < TIMEOUT => {
                        std::thread::sleep((clock.elapsed() / 4).min(POLL_INTERVAL));
                    }
                    None => {
                        end(&mut child);
                        let printed = excerpt(&stderr);
                        return Ok(Err(format!(
                            "`{shown}` did not end in 2 minutes: {printed}"
                        )));
                    }
                }
            };
            let errors = if excerpt(&stderr).is_empty() {
                &stdout
            } else {
                &stderr
            };
            Ok(match status.success() {
                true => Ok(read(stdout)?),
                false => Err(format!("`{shown}` {}", describe_exit(status, errors))),
            })
        };
        run().map_err(|error| error.to_string())?
    }
}

fn read(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(OUTPUT_BYTES_MAX).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}
