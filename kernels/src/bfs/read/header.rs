//! What the names of columns say.

use hetmr_schemas::written::Written;

use super::edges::spelling;
use super::fields::Fields;
use super::{excerpt, number};

/// Two names are an edge's ends if they differ only in such a pair, as `FromNodeId` and `ToNodeId`
/// do. The surest come first.
const ENDS: [(&str, &str); 9] = [
    ("source", "target"),
    ("source", "destination"),
    ("src", "dst"),
    ("src", "dest"),
    ("origin", "destination"),
    ("origin", "dest"),
    ("from", "to"),
    ("start", "end"),
    ("1", "2"),
];
/// What else such a name may have. `start_date` and `valid_from` name no vertex.
const STEMS: [&str; 8] = [
    "", "id", "node", "nodeid", "vertex", "user", "name", "nodename",
];
/// Columns that say something about an edge.
const ATTRIBUTES: [&str; 12] = [
    "",
    "id",
    "index",
    "unnamed0",
    "weight",
    "type",
    "label",
    "time",
    "timestamp",
    "date",
    "value",
    "length",
];

fn simplified(name: &[u8]) -> String {
    let name = spelling(name).to_lowercase();
    name.chars().filter(|c| c.is_alphanumeric()).collect()
}

/// The columns of an edge's ends, if `row` calls them by a usual pair of names.
pub fn known_ends(row: &Fields) -> Option<[usize; 2]> {
    let names: Vec<_> = row.iter().take(64).map(simplified).collect();
    ENDS.into_iter().find_map(|(from, to)| {
        names.iter().enumerate().find_map(|(first, name)| {
            let stem = name
                .strip_prefix(from)
                .or_else(|| name.strip_suffix(from))?;
            if !STEMS.contains(&stem) || number::is_numeric(name.as_bytes()) {
                return None;
            }
            let other = name.replacen(from, to, 1);
            Some([first, names.iter().position(|name| *name == other)?])
        })
    })
}

/// The first two columns that are no index, weight or the like.
pub fn likely_ends(row: &Fields) -> [usize; 2] {
    let is_free = |&column: &usize| !ATTRIBUTES.contains(&&*simplified(row.get(column)));
    let mut free = (0..row.len()).filter(is_free);
    free.next().zip(free.next()).map_or([0, 1], Into::into)
}

/// Whether it heads a table of vertices, as Gephi writes one.
pub fn lists_vertices(row: &Fields) -> bool {
    row.iter().take(2).map(simplified).eq(["id", "label"]) && likely_ends(row) == [0, 1]
}

/// Whether it is what pandas calls columns that have no names, perhaps after that of its index.
pub fn is_counted(row: &Fields) -> bool {
    let names = row.iter().skip(usize::from(row.get(0).is_empty()));
    row.len() >= 2
        && names
            .zip(0..)
            .all(|(name, at)| number::plain(name) == Some(at))
}

/// The columns that the key `columns` picks. A number is a position, even if it is a name too.
pub fn picked(columns: &[Written], header: Option<&Fields>) -> Result<[usize; 2], String> {
    let pick = |Written(wanted): &Written| {
        if let Ok(position) = wanted.parse::<usize>() {
            return (position.checked_sub(1)).ok_or("`columns` counts from 1, not 0".into());
        }
        let is_it = |name| spelling(name).eq_ignore_ascii_case(&spelling(wanted.as_bytes()));
        header
            .and_then(|row| row.iter().position(is_it))
            .ok_or_else(|| {
                let wanted = excerpt(wanted.as_bytes());
                format!("`columns` names {wanted}, but no header has such a column")
            })
    };
    match columns {
        [from, to] => Ok([pick(from)?, pick(to)?]),
        _ => Err("`columns` must name two columns".into()),
    }
}
