//! From a batch of segments to its value, on any device.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use hetmr_schemas::batch::{BatchOutput, Failure, Row};
use hetmr_schemas::partial::Partial;

use super::UserKernel;
use super::fields::COLLECTED;
use super::launch::{Launch, Limits, Runner, Width};
use super::layout::{Layout, Placed};
use super::top::TopRanking;
use crate::own::{Catalog, Pending, Record, Records};
use crate::{Cancel, Error, Mapper, Placement};

/// The most words of rows, or of claims' best items, on one board. Tests reach it sooner.
const LISTED_WORDS_MAX: u64 = if cfg!(test) { 1 << 9 } else { 1 << 20 };
/// A batch collects no more numbers than this, unless one segment does.
const COLLECTED_PER_BATCH_MAX: u64 = 1 << 18;
/// The entry of a listed item takes as much room as this many numbers.
const ENTRY_NUMBERS: u64 = 8;
/// A batch has the values of about this many points at most.
const POINTS_PER_BATCH_MAX: u64 = 32;
/// `top` runs at most one item in this many a second time.
const RERUN_RARITY: u64 = 64;
/// The exponents that a sketch has room for at first, and once a value has needed more.
const SKETCH_EXPONENTS: [u64; 2] = [128, 2048];

/// Whether each run of neighbouring segments in one point is reduced by itself: as points are kept
/// apart, or to be cached.
pub fn is_by_run(catalog: &Catalog) -> bool {
    catalog.work.has_points() || (catalog.work.cache && !catalog.keeps_records)
}

/// What all mappers of a device share.
pub struct Setup {
    catalog: Arc<Catalog>,
    layout: Layout,
    reused: Vec<Range<u64>>,
    timeout: Option<Duration>,
    width: Width,
    /// Whether every item's row is wanted.
    collects: bool,
    sketch_exponents: AtomicU64,
}

impl Setup {
    /// `description` is the compiled harness's own.
    pub fn new(
        kernel: &UserKernel,
        description: &[u64],
        width: Width,
        place: &Placement,
    ) -> Result<Arc<Self>, Error> {
        let catalog = Arc::clone(&kernel.catalog);
        let setup = Self {
            layout: Layout::new(&kernel.fields, description)?,
            reused: place.reused.clone(),
            timeout: kernel.keys.work.timeout.map(|span| span.0),
            width,
            collects: catalog.keeps_records || kernel.fields.iter().any(|it| it.role == COLLECTED),
            sketch_exponents: SKETCH_EXPONENTS[0].into(),
            catalog,
        };
        let (what, numbers_max, most) = match setup.catalog.keeps_records {
            true => {
                let most = (COLLECTED_PER_BATCH_MAX / setup.item_numbers()).min(setup.rows_max());
                ("`table` or `cache`", COLLECTED_PER_BATCH_MAX, most)
            }
            false => ("`collect`", LISTED_WORDS_MAX, setup.rows_max()),
        };
        if setup.collects && setup.catalog.segment_size() > most {
            return Err(Error::Input(format!(
                "with {what}, a segment may hold at most {numbers_max} numbers: set `segment` to {most} or less"
            )));
        }
        Ok(Arc::new(setup))
    }

    /// The most segments in a batch, where the device would take `wanted`.
    pub fn batch_max(&self, mut wanted: u64) -> usize {
        let numbers = (self.catalog.segment_size()).saturating_mul(self.item_numbers());
        if self.collects {
            wanted = wanted.min(COLLECTED_PER_BATCH_MAX / numbers);
        }
        if self.catalog.work.has_points() {
            wanted = wanted.min(
                self.catalog
                    .point_segments()
                    .saturating_mul(POINTS_PER_BATCH_MAX),
            );
        }
        wanted.max(1) as usize
    }

    pub fn mapper(self: &Arc<Self>, runner: impl Runner + 'static) -> Box<dyn Mapper> {
        Box::new(BatchMapper {
            setup: Arc::clone(self),
            runner,
        })
    }

    fn item_numbers(&self) -> u64 {
        let has_entry = self.catalog.keeps_records && self.catalog.is_listed();
        self.layout.row_words.max(1) as u64 + if has_entry { ENTRY_NUMBERS } else { 0 }
    }

    fn rows_max(&self) -> u64 {
        LISTED_WORDS_MAX / self.layout.row_words.max(1) as u64
    }

    /// `starts` are in one point.
    fn job(&self, starts: &[u64], segment_items: u64, tile_items: u64) -> Launch {
        let point = self.catalog.point_of(starts.first().copied().unwrap_or(0));
        let end = self.catalog.items_of_point(point).end;
        let (words, exponents) = (
            self.layout.words as u64,
            self.sketch_exponents.load(Ordering::Relaxed),
        );
        Launch {
            sketches_at: words,
            sketch_exponents: exponents,
            words: words + self.layout.sketch_words(exponents),
            ..Launch::new(starts, segment_items, end, self.width, tile_items)
        }
    }
}

struct BatchMapper<R> {
    setup: Arc<Setup>,
    runner: R,
}

impl<R: Runner> Mapper for BatchMapper<R> {
    fn map(&mut self, segments: &[u64], _: u32, cancel: &Cancel) -> Result<BatchOutput, Error> {
        let catalog = Arc::clone(&self.setup.catalog);
        let limits = Limits {
            cancel,
            timeout: self.setup.timeout,
            segments: segments.len(),
        };
        // The short segment goes last, and neighbours read their inputs together.
        let mut sorted = segments.to_vec();
        sorted.sort_unstable();
        let is_by_run = is_by_run(&catalog);
        let go_together = |&one: &u64, &next: &u64| {
            !is_by_run || (next == one + 1 && !next.is_multiple_of(catalog.point_segments()))
        };
        let mut output = BatchOutput::default();
        for group in sorted.chunk_by(go_together) {
            let mut more = self.map_group(group, limits).map_err(|mut error| {
                if let Error::Failed(failure) = &mut error
                    && let Some(log) = &mut failure.log
                {
                    log.name = format!("segment-{}.log", segments[0]);
                }
                error
            })?;
            output
                .append(&mut more)
                .map_err(|it| failed(it.to_string()))?;
        }
        Ok(output)
    }
}

impl<R: Runner> BatchMapper<R> {
    /// Computes sorted `segments` of one point.
    fn map_group(&mut self, segments: &[u64], limits: Limits) -> Result<BatchOutput, Error> {
        let (setup, began) = (&*self.setup, Instant::now());
        let (catalog, mut starts, mut items) = (&setup.catalog, Vec::new(), 0);
        let pending =
            |segment| Ok::<_, Error>(Pending::new(catalog.items_of(segment)?, &setup.reused));
        // Where the cache has some items, each of the others goes as a segment of one.
        let size = if setup.reused.is_empty() {
            catalog.segment_size()
        } else {
            1
        };
        for segment in segments {
            let pending = pending(*segment)?;
            starts.extend(
                pending
                    .numbers()
                    .take(if size == 1 { usize::MAX } else { 1 }),
            );
            items += pending.count();
        }
        let (mut output, records) = loop {
            let mut batch = Batch {
                setup,
                runner: &mut self.runner,
                limits,
                batch_output: BatchOutput::default(),
                records: Vec::new(),
                contests: TopRanking::all(&setup.layout),
                lacked_room: false,
            };
            match batch.run(&starts, size, items) {
                Err(_) if batch.lacked_room => {}
                outcome => break outcome.map(|()| (batch.batch_output, batch.records))?,
            }
        };
        let (first, took) = (starts.first().copied().unwrap_or(0), began.elapsed());
        if catalog.keeps_records {
            let mut records = records.into_iter();
            for segment in segments {
                let pending = pending(*segment)?;
                let own =
                    Records::ByItem(records.by_ref().take(pending.count() as usize).collect());
                let took = took.mul_f64(pending.count() as f64 / items as f64);
                output
                    .entries
                    .extend(catalog.entries(&pending, own, &[], took));
            }
        } else if catalog.keeps_entries() {
            let mut entry = catalog.entry(first..first + items, took);
            entry.value = catalog.work.cache.then(|| output.value.clone());
            output.entries.push(entry);
        }
        output.value = catalog.in_point(first, output.value);
        Ok(output)
    }
}

struct Batch<'a> {
    setup: &'a Setup,
    runner: &'a mut dyn Runner,
    limits: Limits<'a>,
    batch_output: BatchOutput,
    /// Each item's, in order, if they are kept.
    records: Vec<Record>,
    contests: Vec<TopRanking<'a>>,
    /// Whether it failed only because a sketch had room for too few exponents.
    lacked_room: bool,
}

impl Batch<'_> {
    /// Computes the `items` in the segments of `size` at `starts`.
    fn run(&mut self, starts: &[u64], size: u64, items: u64) -> Result<(), Error> {
        let setup = self.setup;
        let kept = self.contests.iter().map(TopRanking::kept).sum::<u64>();
        let are_few = items <= RERUN_RARITY * kept * setup.width.warp && size <= setup.rows_max();
        if starts.is_empty() {
            return Ok(());
        } else if setup.collects || are_few {
            for starts in starts.chunks((setup.rows_max() / size) as usize) {
                let value = self.run_with_rows(starts, size)?;
                self.add(&value)?;
            }
        } else if let Some(rivals) = items.checked_div(kept) {
            // Smaller tiles mean more claims to compare, and fewer items to run again.
            let tile_items = rivals.isqrt().min(rivals / RERUN_RARITY);
            self.run_twice(setup.job(starts, size, tile_items), starts, items)?;
        } else {
            let job = setup.job(starts, size, u64::MAX);
            let board = self.run_launch(&job, starts)?;
            self.batch_output.value = setup.layout.value(&job, &board, items);
        }
        for ranking in std::mem::take(&mut self.contests) {
            for winner in ranking.best_items(&setup.layout, &setup.catalog) {
                self.add(&winner.map_err(|error| failed(error.to_string()))?)?;
            }
        }
        Ok(())
    }

    /// First for the sums and the best item of each claim. The `k` best items lie in the `k` best
    /// claims, and only those are run again for their rows.
    fn run_twice(&mut self, whole: Launch, starts: &[u64], mut items: u64) -> Result<(), Error> {
        let Setup { layout, width, .. } = self.setup;
        let claim_words = 2 * self.contests.len();
        let claims_max = LISTED_WORDS_MAX / claim_words as u64;
        for first_claim in (0..whole.claims).step_by(claims_max as usize) {
            let claims = claims_max.min(whole.claims - first_claim);
            let job = Launch {
                first_claim,
                claims,
                bests_at: whole.words,
                words: whole.words + claims * claim_words as u64,
                ..whole
            };
            let board = self.run_launch(&job, starts)?;
            // A mean needs only the total of the counts, and none may be zero.
            let jobs_left = (whole.claims - first_claim - claims).div_ceil(claims_max);
            self.add(&layout.value(&job, &board, items - jobs_left))?;
            items = jobs_left;
            for (bests, claim) in board[job.bests_at as usize..]
                .chunks(claim_words)
                .zip(first_claim..)
            {
                for (ranking, best) in self.contests.iter_mut().zip(bests.as_chunks().0) {
                    ranking.offer_claim(*best, claim);
                }
            }
        }
        let mut claims: Vec<_> = self.contests.iter().flat_map(TopRanking::claims).collect();
        claims.sort_unstable();
        claims.dedup();
        let again = |claim| whole.items_of(claim, starts, width.warp);
        let again: Vec<u64> = claims.into_iter().flat_map(again).collect();
        let mut parts = again.chunks(self.setup.rows_max() as usize);
        parts.try_for_each(|items| self.run_with_rows(items, 1).map(drop))
    }

    /// Takes each item's row, and returns their value.
    fn run_with_rows(&mut self, starts: &[u64], size: u64) -> Result<Partial, Error> {
        let layout = &self.setup.layout;
        let segment_words = size as usize * layout.row_words;
        let mut job = self.setup.job(starts, size, u64::MAX);
        job.rows_at = job.words;
        job.words += (starts.len() * segment_words) as u64;
        let (board, mut items) = (self.run_launch(&job, starts)?, 0);

        let keeps_records = self.setup.catalog.keeps_records;
        let is_collected = |placed: &&Placed| placed.field.role == COLLECTED && !keeps_records;
        for (at, start) in starts.iter().enumerate() {
            let rows = &board[job.rows_at as usize + at * segment_words..];
            for (at, item) in (*start..job.end.min(start + size)).enumerate() {
                let row = &rows[at * layout.row_words..][..layout.row_words];
                self.records
                    .extend(keeps_records.then(|| layout.record(row)));
                for placed in layout.fields.iter().filter(is_collected) {
                    let value = placed.in_row(row).unwrap_or_default();
                    (self.batch_output.rows).push(Row(placed.field.name.clone(), item, value));
                }
                (self.contests.iter_mut()).for_each(|ranking| ranking.offer_row(row, item));
                items += 1;
            }
        }
        Ok(layout.value(&job, &board, items))
    }

    fn run_launch(&mut self, job: &Launch, starts: &[u64]) -> Result<Vec<u64>, Error> {
        self.limits.cancel.check()?;
        let board = self.runner.run(job, starts, self.limits)?;
        let [_, all] = SKETCH_EXPONENTS;
        if job.sketch_exponents < all && self.setup.layout.has_sketch_fault(&board) {
            self.setup.sketch_exponents.store(all, Ordering::Relaxed);
            self.lacked_room = true;
        }
        match self.setup.layout.fault(&board) {
            Some((item, problem)) => Err(failed(format!("{problem} at item {item}"))),
            None => Ok(board),
        }
    }

    fn add(&mut self, value: &Partial) -> Result<(), Error> {
        (self.batch_output.value.merge(value)).map_err(|error| failed(error.to_string()))
    }
}

fn failed(reason: String) -> Error {
    Error::Failed(Box::new(Failure {
        reason,
        ..Failure::default()
    }))
}
