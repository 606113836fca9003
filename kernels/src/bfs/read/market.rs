//! MatrixMarket's coordinate format. Row `i` and column `i` are vertex `i`, and every stored entry
//! is an edge, whatever its value.

use hetmr_schemas::bfs::Bfs;

use super::{
    Block, Blocks, EDGES_MAX, EdgeList, LineError, Report, SIDES, VERTICES_MAX, excerpt, number,
};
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

/// The banner's symmetry, and whether entries have values.
fn kind(banner: &[u8]) -> Result<(&'static str, bool), &'static str> {
    let banner = String::from_utf8_lossy(banner).to_lowercase();
    let has = |word: &&str| banner.split_whitespace().any(|it| it == *word);
    let among = |words: &'static str| words.split(' ').find(has);
    let field = among("pattern real double integer complex");
    let symmetry = among("general symmetric skew-symmetric hermitian");
    match (among("coordinate array"), field, symmetry) {
        (Some("array"), ..) => Err("it is a dense `array`; save the matrix as `coordinate`"),
        (Some(_), Some(field), Some(symmetry)) => Ok((symmetry, field != "pattern")),
        _ => Err("the banner must read like `%%MatrixMarket matrix coordinate real general`"),
    }
}

/// The rows, columns and entries that a size line claims.
fn size(line: &[u8], is_bipartite: bool) -> Result<[u64; 3], String> {
    let problem = match Vec::from_iter(words(line).map(count))[..] {
        [Some(rows), Some(columns), _] if rows.max(columns) > VERTICES_MAX => {
            format!("claims more than {VERTICES_MAX} vertices, which is the limit")
        }
        [_, _, Some(entries)] if entries > EDGES_MAX => {
            format!("claims more than {EDGES_MAX} edges, which is the limit")
        }
        [Some(rows), Some(columns), Some(_)] if rows != columns && !is_bipartite => {
            "is not square; if rows and columns are different vertices, set `bipartite: true`"
                .into()
        }
        [Some(rows), Some(columns), Some(entries)] => return Ok([rows, columns, entries]),
        _ => "must be three whole numbers: rows, columns and entries".into(),
    };
    Err(format!("the size line {} {problem}", excerpt(line)))
}

pub fn read(
    head: Block,
    rest: &mut Blocks,
    keys: &Bfs,
    report: &mut Report,
) -> Result<EdgeList, LineError> {
    let is_bipartite = keys.bipartite == Some(true);
    let mut lines = head.lines().filter(|it| !it.1.trim_ascii().is_empty());
    let (number, banner) = lines.next().unwrap_or_default();
    let (symmetry, has_values) = kind(banner).map_err(|why| LineError::at(number, why))?;
    let (size_line, line) = (lines.find(|it| !is_blank_or_comment(it.1)))
        .ok_or_else(|| LineError::at(number, "it ends before its size line"))?;
    let at_size = |problem| LineError::at(size_line, problem);
    let [rows, columns, entries] = size(line, is_bipartite).map_err(at_size)?;
    if keys.columns.is_some() || keys.header.is_some() || keys.skip.is_some() {
        report.notice("`columns`, `header` and `skip` do not apply to MatrixMarket files");
    }

    let entry = |(number, line): (u64, &[u8]), is_extra: bool| {
        let mut words = words(line);
        let problem = match (words.next().and_then(count), words.next().and_then(count)) {
            _ if is_extra => format!("is beyond the {entries} that line {size_line} promises"),
            (None, _) | (_, None) => "does not start with two whole numbers".into(),
            _ if has_values && words.next().is_none() => "has no value".into(),
            (Some(i @ 1..), Some(j @ 1..)) if i <= rows && j <= columns => {
                return Ok([i as u32 - 1, j as u32 - 1]);
            }
            _ => format!("lies outside the {rows} by {columns} matrix, which counts from 1"),
        };
        Err(LineError::at(
            number,
            format!("the entry {} {problem}", excerpt(line)),
        ))
    };
    let parse = |block: &Block, left: u64| -> Result<Vec<_>, _> {
        let lines = block.lines().filter(|it| !is_blank_or_comment(it.1));
        lines
            .zip(0..)
            .map(|(line, at)| entry(line, at >= left))
            .collect()
    };
    let shift = if is_bipartite { rows as u32 } else { 0 };
    let is_mirrored = symmetry != "general" && (keys.directed || is_bipartite);
    // Nothing is reserved: memory follows what the file holds, and not what it claims.
    let (mut pairs, mut found) = (Vec::new(), 0);
    let merge = |block, parsed: Result<Vec<_>, _>| {
        // Only now is it known how many entries are left, and so which line is the first bad one.
        let parsed = parsed.ok().filter(|it| found + it.len() as u64 <= entries);
        for [i, j] in parsed.map_or_else(|| parse(&block, entries - found), Ok)? {
            found += 1;
            pairs.push([i, j + shift]);
            if is_mirrored && i != j && u64::from(i.max(j)) < rows.min(columns) {
                pairs.push([j, i + shift]);
            }
        }
        Ok(())
    };
    rest.parse(head.tail(size_line + 1), |it| parse(it, entries), merge)?;
    if found < entries {
        let end = format!("the file ends at line {} after {found}", rest.lines_read);
        return Err(at_size(format!(
            "the size line promises {entries} entries, but {end}"
        )));
    } else if pairs.is_empty() {
        return Err(LineError::empty(size_line));
    }
    let mut names = Names::default();
    if is_bipartite {
        for (side, count) in SIDES.into_iter().zip([rows, columns]) {
            let key = |id: u64| TEXT + names.texts.push(&[side, &id.to_string()]) as u64;
            names.keys.extend((1..=count).map(key));
        }
    } else {
        names.keys.extend(1..=rows);
    }
    let format = format!("MatrixMarket, {rows} by {columns}, {symmetry}");
    Ok((pairs, names, format))
}
