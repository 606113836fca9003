//! What the harness must do with each field of `Out`.

use hetmr_schemas::reduce::{Fold, Reduce, Reducer, Top};

use super::source::Source;
use crate::Error;
use crate::own::Catalog;

/// The most items of a kernel with `collect`.
const COLLECTED_MAX: u64 = 10_000_000;
/// The harness is a chain of templates with a link for each.
const FIELDS_MAX: usize = 256;

/// One use of a member of `Out`.
#[derive(Debug, Clone)]
pub struct Field {
    /// Its key in `reduce`, or else the member's name.
    pub name: String,
    pub member: String,
    /// Where the source declares the member.
    pub line: usize,
    pub role: Role,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Role {
    Fold(Fold),
    Top(Top),
    /// It is only part of the whole records that `top` keeps.
    Record,
}

/// The uses that `reduce` makes of `Out`.
pub fn of(reduce: &Reduce, source: &Source) -> Result<Vec<Field>, Error> {
    let mut fields = Vec::new();
    for (name, reducer) in reduce {
        let (member, role) = match reducer {
            Reducer::Word(fold) => (name, Role::Fold(*fold)),
            Reducer::Top(top) => (&top.by, Role::Top(top.clone())),
        };
        let found = source.members.iter().find(|(other, _)| other == member);
        let (member, line) = found
            .cloned()
            .ok_or_else(|| lacking(name, member, source))?;
        fields.push(Field {
            name: name.clone(),
            member,
            line,
            role,
        });
    }
    if reduce.values().any(|it| matches!(it, Reducer::Top(_))) {
        let is_collected = |name| reduce.get(name) == Some(&Reducer::Word(Fold::Collect));
        let others = (source.members.iter()).filter(|(name, _)| !is_collected(name));
        fields.extend(others.map(|(name, line)| Field {
            name: name.clone(),
            member: name.clone(),
            line: *line,
            role: Role::Record,
        }));
    }
    if fields.len() > FIELDS_MAX {
        return Err(Error::Input(format!(
            "`reduce` uses more than {FIELDS_MAX} fields of `Out`, which is the limit; use arrays"
        )));
    }
    Ok(fields)
}

fn lacking(key: &str, member: &str, source: &Source) -> Error {
    let names = source.members.iter().map(|(name, _)| name);
    let is_near = |name: &&String| strsim::osa_distance(name, member) <= member.len().min(6) / 3;
    let remedy = match names.clone().find(is_near) {
        Some(name) => format!("did you mean `{name}`?"),
        None if source.members.is_empty() => "it has none".into(),
        None => {
            let names: Vec<_> = names.take(20).map(|name| format!("`{name}`")).collect();
            format!("it has {}", names.join(", "))
        }
    };
    let (file, line) = (&source.name, source.out_line);
    Error::Input(format!(
        "{file}:{line}: `Out` has no field `{member}`, which `reduce.{key}` needs; {remedy}"
    ))
}

/// Refuses to collect more items than the limit.
pub fn admit_collect(reduce: &Reduce, catalog: &Catalog) -> Result<(), Error> {
    let items = catalog.numbers().end - catalog.numbers().start;
    match (reduce.iter()).find(|(_, reducer)| **reducer == Reducer::Word(Fold::Collect)) {
        Some((name, _)) if items > COLLECTED_MAX => Err(Error::Input(format!(
            "`reduce.{name}`: `collect` keeps a line for each item, and there are {items}, where \
             the limit is {COLLECTED_MAX}; use `top`, or let one item do the work of many"
        ))),
        _ => Ok(()),
    }
}
