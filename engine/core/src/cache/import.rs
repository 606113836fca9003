//! Brings earlier answers into a run.
//!
//! A segment that the cache has all of is journalled at once. Of a segment that it has only some
//! items of, an agent computes the rest, and the two parts are journalled as one answer. So the
//! journal always holds whole segments, and nothing else has to know of the cache.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use hetmr_schemas::batch::{BatchOutput, Output};
use hetmr_schemas::files::INCOMING;
use hetmr_schemas::journal::Counted;

use super::lookup::Sink;
use super::{EarlierRuns, Lookup};
use crate::Error;
use crate::store::dir::checksums;
use crate::store::{Store, link_or_copy};

/// Neighbouring answers share a line of the journal up to about this size.
const ANSWER_BYTES: u64 = 256 << 10;
/// Agents are told of at most this many runs of reused items in segments that they compute.
const GAPS_MAX: usize = 100_000;

/// The items of an answer, and its bytes in the spool.
type Spooled = (Range<u64>, Range<u64>);

/// The earlier answers that wait to be journalled. There may be more than memory holds.
pub struct Reused {
    spool: File,
    spool_bytes: u64,
    /// By the position of their first segment.
    waiting: BTreeMap<u64, Vec<Spooled>>,
    incoming: PathBuf,
    /// Starts the names of its files there.
    prefix: String,
    files: u64,
}

struct Spooler<'a>(&'a mut Reused, &'a Lookup<'a>);

impl Sink for Spooler<'_> {
    fn take_file(&mut self, path: &Path, output: &mut Output) -> Result<bool, Error> {
        self.0.files += 1;
        output.upload.id = format!("{}{}", self.0.prefix, self.0.files);
        let to = self.0.incoming.join(&output.upload.id);
        match link_or_copy(path, &to, &output.file()) {
            Ok(()) => Ok(true),
            Err(error)
                if path.is_file()
                    && checksums::mismatch(path, &output.upload.sha256).is_none()
                    && !path.is_symlink() =>
            {
                Err(Error::writing(&to)(error))
            }
            Err(_) => Ok(false),
        }
    }

    fn take(&mut self, items: Range<u64>, answer: BatchOutput) -> Result<(), Error> {
        let Self(reused, lookup) = self;
        let text = serde_json::to_vec(&answer).map_err(io::Error::from)?;
        (reused.spool.write_all(&text)).map_err(Error::writing(&reused.incoming))?;
        let bytes = reused.spool_bytes..reused.spool_bytes + text.len() as u64;
        reused.spool_bytes = bytes.end;
        let first = lookup.positions(&items).unwrap_or_default().start;
        reused
            .waiting
            .entry(first)
            .or_default()
            .push((items, bytes));
        Ok(())
    }
}

impl Reused {
    /// Journals the segments that `earlier` runs have all the items of, and keeps the other answers.
    /// Gives notices too.
    pub fn import(
        store: &mut Store,
        lookup: &Lookup,
        earlier: &EarlierRuns,
        now: f64,
    ) -> Result<(Self, Vec<String>), Error> {
        let (stage, incoming) = (&*lookup.header.stage, store.dir().file(INCOMING));
        let spool = fs::create_dir_all(&incoming).and_then(|()| tempfile::tempfile_in(&incoming));
        let mut reused = Self {
            spool: spool.map_err(Error::writing(&incoming))?,
            spool_bytes: 0,
            waiting: BTreeMap::new(),
            prefix: format!("reused.{stage}."),
            incoming,
            files: 0,
        };
        let found = lookup.search(
            earlier,
            &store.run().record.name,
            &mut Spooler(&mut reused, lookup),
        )?;
        if reused.files > 0 {
            store.dir().sync_file_system()?;
        }
        let (mut open, mut open_bytes) = (None::<(Range<u64>, BatchOutput)>, 0);
        let mut journal = |answer: Option<(Range<u64>, BatchOutput)>| {
            let counted = |(positions, it)| {
                Counted::without_agent((stage, Counted::CACHE), positions, it, now)
            };
            answer.map_or(Ok(()), |answer| store.count(counted(answer)))
        };
        let mut gaps = 0;
        for (position, parts) in std::mem::take(&mut reused.waiting) {
            let segment = lookup.header.order.segment(&lookup.header.shape, position);
            let (all, first) = (lookup.catalog.items_of(segment)?, &parts[0].0);
            if parts
                .iter()
                .map(|(items, _)| items.end - items.start)
                .sum::<u64>()
                < all.end - all.start
            {
                gaps += runs_of(&parts).len();
                reused
                    .waiting
                    .extend((gaps <= GAPS_MAX).then_some((position, parts)));
                continue;
            }
            let (positions, mut answer) = (
                lookup.positions(first).unwrap_or_default(),
                BatchOutput::default(),
            );
            reused.load(&parts, &mut answer)?;
            // `until` is judged between answers.
            let has_room = open_bytes < ANSWER_BYTES && lookup.catalog.work.until.is_none();
            if let Some((earlier, merged)) =
                open.as_mut().filter(|it| it.0.end == position && has_room)
                && merged.append(&mut answer).is_ok()
            {
                earlier.end = positions.end;
            } else {
                journal(open.replace((positions, answer)))?;
                open_bytes = 0;
            }
            open_bytes += parts
                .iter()
                .map(|(_, bytes)| bytes.end - bytes.start)
                .sum::<u64>();
        }
        journal(open)?;
        Ok((reused, found.notices))
    }

    /// The items that agents are to leave out of their segments, sorted.
    pub fn items(&self) -> Vec<Range<u64>> {
        let mut items = Vec::from_iter(self.waiting.values().flat_map(|parts| runs_of(parts)));
        items.sort_by_key(|range| range.start);
        items
    }

    /// Adds the items that were left out to an agent's `answer` for `positions`.
    pub fn complete(&self, positions: Range<u64>, answer: &mut BatchOutput) -> Result<(), Error> {
        (self.waiting.range(positions)).try_for_each(|(_, parts)| self.load(parts, answer))
    }

    fn load(&self, parts: &[Spooled], answer: &mut BatchOutput) -> Result<(), Error> {
        for (items, bytes) in parts {
            let mut text = vec![0; (bytes.end - bytes.start) as usize];
            self.spool.read_exact_at(&mut text, bytes.start)?;
            let mut part = serde_json::from_slice(&text).map_err(io::Error::from)?;
            answer.append(&mut part).map_err(|error| {
                let item = items.start;
                Error::Run(format!("the earlier answer for item {item} does not fit the others of its segment: {error}"))
            })?;
        }
        Ok(())
    }
}

/// The items of `parts`, with neighbours joined.
fn runs_of(parts: &[Spooled]) -> Vec<Range<u64>> {
    rangemap::RangeSet::from_iter(parts.iter().map(|(items, _)| items.clone()))
        .into_iter()
        .collect()
}
