//! MatrixMarket's coordinate format. Row `i` and column `i` are vertex `i`, and every stored entry
//! is an edge, whatever its value.

use hetmr_schemas::bfs::Bfs;

use super::lines::Lines;
use super::{EDGES_MAX, Fault, Listing, SIDES, VERTICES_MAX, excerpt, number};
use crate::bfs::names::{Names, TEXT};

/// Whether the text starts with a banner, which some collections write with one `%`.
pub fn has_banner(text: &[u8]) -> bool {
    let text = text.trim_ascii_start();
    let marks = text.iter().take_while(|&&c| c == b'%').count();
    let word = text[marks..].trim_ascii_start().get(..12);
    marks > 0 && word.is_some_and(|word| word.eq_ignore_ascii_case(b"MatrixMarket"))
}

fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty())
}

fn is_blank_or_comment(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start(), [] | [b'%', ..])
}

/// A number too large for 64 bits is over every limit.
fn count(word: &[u8]) -> Option<u64> {
    number::plain(word).or_else(|| {
        let digits = number::whole(word).filter(|digits| !digits.starts_with('-'))?;
        Some(digits.parse().unwrap_or(u64::MAX))
    })
}

struct Head {
    symmetry: String,
    has_values: bool,
    size: [u64; 2],
    entries: u64,
    size_line: u64,
}

fn head(lines: &mut Lines) -> Result<Head, Fault> {
    let mut banner = None;
    while let Some((number, line)) = lines.next()? {
        let text = || String::from_utf8_lossy(line).to_lowercase();
        let Some((symmetry, has_values)) = &banner else {
            banner = (!line.trim_ascii().is_empty())
                .then(|| kind(&text()).map_err(|problem| Fault::at(number, problem)))
                .transpose()?;
            continue;
        };
        if is_blank_or_comment(line) {
            continue;
        }
        let counts: Option<Vec<_>> = words(line).map(count).collect();
        let problem = match counts.as_deref() {
            Some(&[rows, columns, _]) if rows.max(columns) > VERTICES_MAX => {
                format!("claims more than {VERTICES_MAX} vertices, which is the limit")
            }
            Some(&[_, _, entries]) if entries > EDGES_MAX => {
                format!("claims more than {EDGES_MAX} edges, which is the limit")
            }
            Some(&[rows, columns, entries]) => {
                return Ok(Head {
                    symmetry: symmetry.clone(),
                    has_values: *has_values,
                    size: [rows, columns],
                    entries,
                    size_line: number,
                });
            }
            _ => "must be three whole numbers: rows, columns and entries".into(),
        };
        let problem = format!("the size line {} {problem}", excerpt(line));
        return Err(Fault::at(number, problem));
    }
    Err(Fault::at(lines.number, "it ends before its size line"))
}

/// The banner's symmetry, and whether entries have values.
fn kind(banner: &str) -> Result<(String, bool), String> {
    let said: Vec<_> = banner.split_whitespace().collect();
    let among = |words: &[&str]| said.iter().copied().find(|word| words.contains(word));
    let field = among(&["pattern", "real", "double", "integer", "complex"]);
    let symmetry = among(&["general", "symmetric", "skew-symmetric", "hermitian"]);
    match (among(&["coordinate", "array"]), field, symmetry) {
        (Some("array"), ..) => Err("it is a dense `array`; save the matrix as `coordinate`".into()),
        (Some(_), Some(field), Some(symmetry)) => Ok((symmetry.into(), field != "pattern")),
        _ => {
            Err("the banner must read like `%%MatrixMarket matrix coordinate real general`".into())
        }
    }
}

pub fn read(lines: &mut Lines, keys: &Bfs) -> Result<Listing, Fault> {
    let head = head(lines)?;
    let ([rows, columns], entries, size_line) = (head.size, head.entries, head.size_line);
    let is_bipartite = keys.bipartite == Some(true);
    if rows != columns && !is_bipartite {
        let problem = format!(
            "the matrix is {rows} by {columns}, not square; if its rows and columns are different \
             vertices, set `bipartite: true`"
        );
        return Err(Fault::at(size_line, problem));
    }
    let shift = if is_bipartite { rows as u32 } else { 0 };
    let is_mirrored = head.symmetry != "general" && (keys.directed || is_bipartite);
    // Nothing is reserved: memory follows what the file holds, and not what it claims.
    let (mut pairs, mut found) = (Vec::new(), 0);
    while let Some((number, line)) = lines.next()? {
        if is_blank_or_comment(line) {
            continue;
        }
        let mut words = words(line);
        let (row, column) = (words.next().and_then(count), words.next().and_then(count));
        found += 1;
        let problem = match row.zip(column) {
            _ if found > entries => {
                format!("is beyond the {entries} that line {size_line} promises")
            }
            None => "does not start with two whole numbers".into(),
            Some(_) if head.has_values && words.next().is_none() => "has no value".into(),
            Some((i, j)) if (1..=rows).contains(&i) && (1..=columns).contains(&j) => {
                let (i, j) = (i as u32 - 1, j as u32 - 1);
                pairs.push([i, j + shift]);
                if is_mirrored && i != j && u64::from(i.max(j)) < rows.min(columns) {
                    pairs.push([j, i + shift]);
                }
                continue;
            }
            Some(_) => format!(
                "lies outside the {rows} by {columns} matrix of line {size_line}, which counts from 1"
            ),
        };
        let problem = format!("the entry {} {problem}", excerpt(line));
        return Err(Fault::at(number, problem));
    }
    if found < entries {
        let problem = format!(
            "the size line promises {entries} entries, but the file ends at line {} after {found}",
            lines.number
        );
        return Err(Fault::at(size_line, problem));
    }
    if pairs.is_empty() {
        return Err(Fault::empty(size_line));
    }
    let mut names = Names::default();
    if is_bipartite {
        for (side, count) in SIDES.into_iter().zip(head.size) {
            let key = |id| TEXT + names.texts.push(&format!("{side}{id}")) as u64;
            names.keys.extend((1..=count).map(key));
        }
    } else {
        names.keys.extend(1..=rows);
    }
    Ok(Listing {
        pairs,
        names,
        form: format!("MatrixMarket, {rows} by {columns}, {}", head.symmetry),
        remarks: Vec::new(),
    })
}
