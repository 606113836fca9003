//! What the harness must do with each field of `Out`.

use hetmr_schemas::reduce::{Fold, Reducer, Top, parts};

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
    /// The key of its accumulator, or else the member's name.
    pub name: String,
    pub member: String,
    /// Where the source declares the member.
    pub line: usize,
    /// The member's place in `Out`, so that a record has one order whatever is reduced.
    pub declared: usize,
    pub role: Role,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Role {
    Fold(Fold),
    Top(Top),
    /// The sum for a variance. The next field has its [`Role::Squares`].
    Moments,
    Squares,
    Sketch,
    /// It is only part of whole records, as `top` and `table` keep them.
    Record,
}

/// The role of a field of `collect` or `stack`.
pub const COLLECTED: Role = Role::Fold(Fold::Collect);

/// The uses that `reduce` makes of `Out`.
pub fn of(catalog: &Catalog, source: &Source) -> Result<Vec<Field>, Error> {
    let (reduce, mut fields) = (&catalog.reduce, Vec::<Field>::new());
    for part in parts(reduce).filter(|part| !part.is_shared) {
        let find = |member: &str| {
            let found = source.members.iter().position(|(other, _)| other == member);
            found.ok_or_else(|| lacking(part.field, member, source))
        };
        let declared = find(part.input())?;
        let (member, line) = source.members[declared].clone();
        let (name, roles) = match part.reducer {
            reducer if reducer.writes_file() => (part.field, vec![COLLECTED]),
            reducer if reducer.needs_moments() => (&*part.key, vec![Role::Moments, Role::Squares]),
            Reducer::Word(fold) => (&*part.key, vec![Role::Fold(*fold)]),
            Reducer::Top(top) => {
                top.keep
                    .iter()
                    .flatten()
                    .try_for_each(|it| find(it).map(drop))?;
                (&*part.key, vec![Role::Top(top.clone())])
            }
            _ => (&*part.key, vec![Role::Sketch]),
        };
        for role in roles {
            if !fields.iter().any(|it| it.name == name && it.role == role) {
                let (name, member) = (name.into(), member.clone());
                fields.push(Field {
                    name,
                    member,
                    line,
                    declared,
                    role,
                });
            }
        }
    }
    if catalog.keeps_records || fields.iter().any(|it| matches!(it.role, Role::Top(_))) {
        for (declared, (name, line)) in source.members.iter().enumerate() {
            if !fields
                .iter()
                .any(|it| it.member == *name && it.role == COLLECTED)
            {
                fields.push(Field {
                    name: name.clone(),
                    member: name.clone(),
                    line: *line,
                    declared,
                    role: Role::Record,
                });
            }
        }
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

/// Refuses to keep a value for each item if there are more than the limit.
pub fn check_item_count(catalog: &Catalog) -> Result<(), Error> {
    let items = catalog.numbers().end - catalog.numbers().start;
    let what = match parts(&catalog.reduce).find(|part| part.reducer.writes_file()) {
        _ if items <= COLLECTED_MAX => return Ok(()),
        Some(part) => format!("`reduce.{}`: `{}`", part.field, part.reducer.name()),
        None if catalog.keeps_records => "`table`".into(),
        None => return Ok(()),
    };
    Err(Error::Input(format!(
        "{what} keeps a line for each item, and there are {items}, where the limit is \
         {COLLECTED_MAX}; use `top`, or let one item do the work of many"
    )))
}
