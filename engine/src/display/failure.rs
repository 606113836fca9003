//! A segment that has failed, told so that the user can find out why.

use std::path::Path;

use crate::schemas::journal::FailedSegment;

use crate::format::{failed_segment, printable, printable_lines, shell_word};

/// The headline, the end of its standard error, its log, and the command that repeats it. `plan`
/// is the plan and its overrides, as arguments for a shell.
pub fn report(failed: &FailedSegment, run_dir: &Path, plan: &str) -> String {
    let mut lines = vec![printable(&failed_segment(failed))];
    let stderr_tail = printable_lines(failed.stderr_tail.trim_end());
    lines.extend(stderr_tail.lines().map(|line| format!("  | {line}")));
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
