//! A segment that has failed, told so that the user can find out why.

use std::path::Path;

use hetmr_schemas::journal::FailedSegment;

use crate::format::{abridged, in_stage, printable, printable_lines, shell_word};

/// Which segment failed, where and how.
pub fn headline(failed: &FailedSegment) -> String {
    let FailedSegment {
        segment,
        agent,
        node,
        reason,
        ..
    } = failed;
    let times = match failed.attempts {
        0 | 1 => String::new(),
        attempts => format!(" {attempts} times, last"),
    };
    let item = abridged(&failed.item);
    let text = format!(
        "segment {segment} (item {item}) failed{times} on {agent} of node {node}: {reason}"
    );
    in_stage(&failed.stage, &text)
}

/// The headline, the end of its standard error, its log, and the command that repeats it. `plan`
/// is the plan and its overrides, as arguments for a shell.
pub fn report(failed: &FailedSegment, run_dir: &Path, plan: &str) -> String {
    let mut lines = vec![printable(&headline(failed))];
    let last_words = printable_lines(failed.last_words.trim_end());
    lines.extend(last_words.lines().map(|line| format!("  | {line}")));
    let log = (failed.log.as_ref()).map(|log| format!("  log: {}", run_dir.join(log).display()));
    let mut again = format!(
        "  again: hetmr try {plan} --item {} --node {}",
        failed.item_number,
        shell_word(&failed.node)
    );
    if !failed.stage.is_empty() {
        let run = shell_word(&run_dir.to_string_lossy());
        again += &format!(" --stage {} --run {run}", shell_word(&failed.stage));
    }
    lines.extend(log.iter().chain([&again]).map(|line| printable(line)));
    lines.join("\n")
}
