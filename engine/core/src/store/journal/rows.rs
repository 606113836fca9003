//! Puts the journal's rows in item order. Their text waits in a file, and only an index in memory.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;

use hetmr_kernels::own::table::RecordRow;
use hetmr_schemas::batch::{Entry, Row};
use hetmr_schemas::journal::Counted;

use crate::Error;
use crate::store::dir::RunDir;

/// For each field: the item, and the start and length of its text.
type Index = BTreeMap<String, Vec<(u64, u64, u32)>>;

/// The rows of one stage.
#[derive(Default)]
pub struct Rows {
    texts: Option<File>,
    index: Index,
}

impl Rows {
    /// Reads them from the journal in `dir`. Their text waits in `scratch`.
    pub fn gather(dir: &RunDir, stage: &str, scratch: &std::path::Path) -> Result<Self, Error> {
        let file = tempfile::tempfile_in(scratch).map_err(Error::writing(scratch))?;
        let index =
            write_texts(dir, stage, BufWriter::new(&file))?.map_err(Error::writing(scratch))?;
        Ok(Self {
            texts: Some(file),
            index,
        })
    }
}

/// Writes each row's text to `texts`. The outer error is the journal's, and the inner one theirs.
pub(super) fn write_texts(
    dir: &RunDir,
    stage: &str,
    mut texts: impl Write,
) -> Result<io::Result<Index>, Error> {
    let (mut index, mut length, mut written) = (Index::new(), 0, Ok(()));
    super::read(dir, |answer: Counted| {
        let rows = (answer.rows.into_iter())
            .map(|Row(field, item, value)| (field, item, value.to_string()));
        let rows = rows.chain(answer.entries.into_iter().flat_map(record_rows));
        for (field, item, text) in rows.take_while(|_| answer.stage == stage) {
            (index.entry(field).or_default()).push((item, length, text.len() as u32));
            length += text.len() as u64;
            if written.is_ok() {
                written = texts.write_all(text.as_bytes());
            }
        }
    })?;
    index.values_mut().for_each(|index| index.sort_unstable());
    Ok(written.and_then(|()| texts.flush()).map(|()| index))
}

/// A row for each of an entry's records, or one if it has none.
fn record_rows(entry: Entry) -> impl Iterator<Item = (String, u64, String)> {
    let (count, mut records) = (entry.records.len().max(1) as u64, entry.records.into_iter());
    (entry.item..entry.item.saturating_add(count)).map(move |item| {
        let row = RecordRow {
            items: entry.items / count,
            micros: entry.micros / count,
            device: entry.device.clone(),
            record: records.next(),
        };
        (
            RecordRow::FIELD.into(),
            item,
            serde_json::to_string(&row).unwrap_or_default(),
        )
    })
}

impl hetmr_kernels::Rows for Rows {
    fn each(
        &self,
        field: &str,
        visit: &mut dyn FnMut(u64, &str) -> io::Result<()>,
    ) -> io::Result<()> {
        let (Some(texts), Some(index)) = (&self.texts, self.index.get(field)) else {
            return Ok(());
        };
        let mut text = Vec::new();
        for &(item, start, length) in index {
            text.resize(length as usize, 0);
            texts.read_exact_at(&mut text, start)?;
            visit(item, str::from_utf8(&text).map_err(io::Error::other)?)?;
        }
        Ok(())
    }
}
