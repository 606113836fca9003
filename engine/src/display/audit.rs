//! What `verify` and `reproduce` have found.

use crate::schemas::audit::{Audit, Disagreement};

use crate::format::{differing_outputs, in_stage, printable_lines};

/// How many disagreements are listed, and how many segments of each.
const LISTED_MAX: usize = 10;

/// `audit` as text. `verdicts` are the words for a pass and for a failure.
pub fn text(audit: &Audit, verdicts: [&str; 2]) -> String {
    let verdict = match (audit.ok, audit.outputs.len()) {
        (true, 0) => verdicts[0].into(),
        (true, files) => format!("gives the same values, but {}", differing_outputs(files)),
        (false, _) => verdicts[1].into(),
    };
    let mut lines = vec![format!("{} {verdict}", audit.run_dir)];
    for (label, sentences) in [
        ("ok", &audit.passed),
        ("warning", &audit.warnings),
        ("WRONG", &audit.problems),
    ] {
        lines.extend(
            sentences
                .iter()
                .map(|sentence| format!("  {label:<7}  {sentence}")),
        );
    }
    lines.extend(
        audit
            .disagreements
            .iter()
            .take(LISTED_MAX)
            .map(disagreement),
    );
    lines.extend(
        (audit.disagreements.len() > LISTED_MAX)
            .then(|| "    … and more, which --json lists".into()),
    );
    let other = audit
        .reproduced_digest
        .as_ref()
        .filter(|_| audit.reproduced_digest != audit.digest);
    for (label, fact) in [
        ("digest", audit.digest.as_ref()),
        ("now", other),
        ("new run", audit.reproduced_dir.as_ref()),
    ] {
        lines.extend(fact.map(|fact| format!("  {label:<7}  {fact}")));
    }
    lines
        .iter()
        .map(|line| printable_lines(line) + "\n")
        .collect()
}

fn disagreement(found: &Disagreement) -> String {
    let listed: Vec<_> = found
        .segments
        .iter()
        .take(LISTED_MAX)
        .map(u64::to_string)
        .collect();
    let many = if found.is_exact {
        found.segments.len() as u64
    } else {
        found.positions
    };
    let more = if many > listed.len() as u64 {
        ", …"
    } else {
        ""
    };
    let which = match (found.is_exact, many) {
        (true, 1) => "segment".into(),
        (true, _) => "segments".into(),
        (false, _) => format!("among the {many} segments"),
    };
    let Disagreement {
        lease,
        agent,
        detail,
        ..
    } = found;
    let text = format!(
        "lease {lease} of {agent}, {which} {}{more}: {detail}",
        listed.join(", ")
    );
    format!("    {}", in_stage(&found.stage, &text))
}
