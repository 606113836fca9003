//! What the names of columns say.

use hetmr_schemas::bfs::Bfs;
use hetmr_schemas::written::Written;

use super::edges::spelling;
use super::fields::Fields;
use super::{excerpt, number};

/// Two names are an edge's ends if they differ only in such a pair, as `FromNodeId` and `ToNodeId`
/// do. The surest come first.
const ENDS: &str = "source>target source>destination src>dst src>dest origin>destination \
                    origin>dest from>to start>end 1>2";
/// What else such a name may contain. `start_date` and `valid_from` name no vertex.
const STEMS: &str = ",id,node,nodeid,vertex,user,name,nodename";
/// Columns that describe an edge.
const ATTRIBUTES: &str = ",index,unnamed0,weight,type,label,time,timestamp,date,value,length";

pub fn simplified(name: &[u8]) -> String {
    let name = spelling(name).to_lowercase();
    name.chars().filter(|c| c.is_alphanumeric()).collect()
}

fn usual_pairs() -> impl Iterator<Item = (&'static str, &'static str)> {
    ENDS.split(' ').filter_map(|pair| pair.split_once('>'))
}

/// The columns of an edge's ends, if `row` calls them by a usual pair of names.
pub fn known_ends(row: &Fields) -> Option<[usize; 2]> {
    let names: Vec<_> = row.iter().take(64).map(simplified).collect();
    usual_pairs().find_map(|(from, to)| {
        names.iter().enumerate().find_map(|(first, name)| {
            let stem = name.strip_prefix(from).or(name.strip_suffix(from))?;
            let is_end = STEMS.split(',').any(|it| it == stem) && name != "1";
            let other = is_end.then(|| name.replacen(from, to, 1))?;
            Some([first, names.iter().position(|name| *name == other)?])
        })
    })
}

/// `id` may number the edges or be one of their ends, so it gives `if_id`.
pub fn is_attribute(name: &[u8], if_id: bool) -> bool {
    let name = simplified(name);
    ATTRIBUTES.split(',').any(|it| it == name) || (name == "id" && if_id)
}

/// Why the names of `columns` may mean something else than an edge's source and target.
pub fn other_meaning(row: &Fields, [from, to]: [usize; 2], keys: &Bfs) -> Option<&'static str> {
    let [first, second] = [from, to].map(|at| simplified(row.get(at)));
    let before = row.iter().take(from);
    let others = before.filter(|name| !is_attribute(name, true)).count();
    let is_reversed = |(from, to)| second.replacen(from, to, 1) == first && first != second;
    // As in `person,company,from,to`.
    if others > 1 && (first == "from" || first == "start") {
        return Some("the columns with the usual names may hold times");
    }
    (keys.directed && usual_pairs().any(is_reversed)).then_some("the target may come first")
}

/// Whether it is `0,1,…`, as pandas calls unnamed columns, perhaps after a cell for its index.
pub fn is_pandas_default(row: &Fields) -> bool {
    let names = row.iter().skip(usize::from(row.get(0).is_empty()));
    let numbers = names.map(number::plain);
    row.len() >= 2 && numbers.zip(0..).all(|(it, at)| it == Some(at))
}

/// The key `columns`, if it has two numbers.
pub fn positions(keys: &Bfs) -> Option<[usize; 2]> {
    picked(keys.columns.as_ref()?, None).ok()
}

/// The columns that the key `columns` picks. A number is a position, even if it is a name too.
pub fn picked(columns: &[Written], header: Option<&Fields>) -> Result<[usize; 2], String> {
    let pick = |Written(wanted): &Written| {
        if let Ok(position) = wanted.parse::<usize>() {
            return (position.checked_sub(1)).ok_or("`columns` counts from 1, not 0".into());
        }
        let (name, shown) = (spelling(wanted.as_bytes()), excerpt(wanted.as_bytes()));
        let mut names = header.into_iter().flat_map(Fields::iter);
        let found = names.position(|it| spelling(it).eq_ignore_ascii_case(&name));
        found.ok_or_else(|| format!("`columns` names {shown}, but no header has such a column"))
    };
    match columns {
        [from, to] if pick(from)? != pick(to)? => Ok([pick(from)?, pick(to)?]),
        _ => Err("`columns` must name two different columns".into()),
    }
}
