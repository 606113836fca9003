//! From a batch of segments to its value, on any device.

use std::sync::Arc;
use std::time::Duration;

use hetmr_schemas::batch::{BatchOutput, Failure, Row};
use hetmr_schemas::partial::Partial;
use hetmr_schemas::reduce::Fold;

use super::UserKernel;
use super::fields::Role;
use super::launch::{Launch, Limits, Runner, Width};
use super::layout::{Layout, Placed};
use super::top::TopRanking;
use crate::own::Catalog;
use crate::{Cancel, Error, Mapper};

/// The most words of rows, or of claims' best items, on one board. Tests reach it sooner.
const LISTED_WORDS_MAX: u64 = if cfg!(test) { 1 << 9 } else { 1 << 20 };
/// A batch collects no more numbers than this, unless one segment does.
const COLLECTED_PER_BATCH_MAX: u64 = 1 << 18;
/// `top` runs at most one item in this many a second time.
const RERUN_RARITY: u64 = 64;

/// What all mappers of a device share.
pub struct Setup {
    catalog: Arc<Catalog>,
    layout: Layout,
    timeout: Option<Duration>,
    width: Width,
    collects: bool,
}

impl Setup {
    /// `description` is the compiled harness's own.
    pub fn new(kernel: &UserKernel, description: &[u64], width: Width) -> Result<Arc<Self>, Error> {
        let setup = Self {
            catalog: Arc::clone(&kernel.catalog),
            layout: Layout::new(&kernel.fields, description)?,
            timeout: kernel.keys.work.timeout.map(|span| span.0),
            width,
            collects: (kernel.fields.iter()).any(|it| it.role == Role::Fold(Fold::Collect)),
        };
        if setup.collects && setup.catalog.segment_size() > setup.rows_max() {
            return Err(Error::Input(format!(
                "with `collect`, a segment may hold at most {LISTED_WORDS_MAX} numbers: set \
                 `segment` to {} or less",
                setup.rows_max()
            )));
        }
        Ok(Arc::new(setup))
    }

    /// The most segments in a batch, where the device would take `wanted`.
    pub fn batch_max(&self, wanted: u64) -> usize {
        let numbers = (self.catalog.segment_size()).saturating_mul(self.layout.row_words as u64);
        match self.collects {
            true => wanted.min(COLLECTED_PER_BATCH_MAX / numbers).max(1) as usize,
            false => wanted as usize,
        }
    }

    pub fn mapper(self: &Arc<Self>, runner: impl Runner + 'static) -> Box<dyn Mapper> {
        Box::new(BatchMapper {
            setup: Arc::clone(self),
            runner,
        })
    }

    fn rows_max(&self) -> u64 {
        LISTED_WORDS_MAX / self.layout.row_words.max(1) as u64
    }

    fn job(&self, starts: &[u64], segment_items: u64, tile_items: u64) -> Launch {
        let end = self.catalog.numbers().end;
        Launch {
            words: self.layout.words as u64,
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
        let setup = Arc::clone(&self.setup);
        let (mut starts, mut items) = (Vec::with_capacity(segments.len()), 0);
        for segment in segments {
            let range = setup.catalog.items_of(*segment)?;
            starts.push(range.start);
            items += range.end - range.start;
        }
        // The short segment goes last, and neighbours read their inputs together.
        starts.sort_unstable();
        let mut batch = Batch {
            setup: &setup,
            runner: &mut self.runner,
            limits: Limits {
                cancel,
                timeout: setup.timeout,
                segments: segments.len(),
            },
            batch_output: BatchOutput::default(),
            contests: TopRanking::all(&setup.layout),
        };
        match batch.run(&starts, items) {
            Ok(()) => Ok(batch.batch_output),
            Err(Error::Failed(mut failure)) => {
                if let (Some(log), [segment, ..]) = (&mut failure.log, segments) {
                    log.name = format!("segment-{segment}.log");
                }
                Err(Error::Failed(failure))
            }
            Err(error) => Err(error),
        }
    }
}

struct Batch<'a> {
    setup: &'a Setup,
    runner: &'a mut dyn Runner,
    limits: Limits<'a>,
    batch_output: BatchOutput,
    contests: Vec<TopRanking<'a>>,
}

impl Batch<'_> {
    fn run(&mut self, starts: &[u64], items: u64) -> Result<(), Error> {
        let setup = self.setup;
        let size = setup.catalog.segment_size();
        let kept = self.contests.iter().map(TopRanking::kept).sum::<u64>();
        let are_few = items <= RERUN_RARITY * kept * setup.width.warp && size <= setup.rows_max();
        if starts.is_empty() {
            return Ok(());
        } else if setup.collects || are_few {
            for starts in starts.chunks((setup.rows_max() / size) as usize) {
                let (board, items) = self.run_with_rows(starts, size)?;
                self.add(&setup.layout.value(&board, items))?;
            }
        } else if let Some(rivals) = items.checked_div(kept) {
            // Smaller tiles mean more claims to compare, and fewer items to run again.
            let tile_items = rivals.isqrt().min(rivals / RERUN_RARITY);
            self.run_twice(setup.job(starts, size, tile_items), starts, items)?;
        } else {
            let board = self.run_launch(&setup.job(starts, size, u64::MAX), starts)?;
            self.batch_output.value = setup.layout.value(&board, items);
        }
        for ranking in std::mem::take(&mut self.contests) {
            for winner in ranking.best_items(&setup.layout) {
                self.add(&winner.map_err(|unfit| failed(unfit.to_string()))?)?;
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
            self.add(&layout.value(&board, items - jobs_left))?;
            items = jobs_left;
            for (bests, claim) in board[layout.words..].chunks(claim_words).zip(first_claim..) {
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

    /// Takes each item's row, and returns the board and the number of items.
    fn run_with_rows(&mut self, starts: &[u64], size: u64) -> Result<(Vec<u64>, u64), Error> {
        let layout = &self.setup.layout;
        let segment_words = size as usize * layout.row_words;
        let mut job = self.setup.job(starts, size, u64::MAX);
        job.rows_at = job.words;
        job.words += (starts.len() * segment_words) as u64;
        let (board, mut items) = (self.run_launch(&job, starts)?, 0);

        let is_collected = |placed: &&Placed| placed.field.role == Role::Fold(Fold::Collect);
        for (rows, start) in board[layout.words..].chunks(segment_words).zip(starts) {
            for (row, item) in rows.chunks(layout.row_words).zip(*start..job.end) {
                for placed in layout.fields.iter().filter(is_collected) {
                    let value = placed.in_row(row).unwrap_or_default();
                    (self.batch_output.rows).push(Row(placed.field.name.clone(), item, value));
                }
                (self.contests.iter_mut()).for_each(|ranking| ranking.offer_row(row, item));
                items += 1;
            }
        }
        Ok((board, items))
    }

    fn run_launch(&mut self, job: &Launch, starts: &[u64]) -> Result<Vec<u64>, Error> {
        self.limits.cancel.check()?;
        let board = self.runner.run(job, starts, self.limits)?;
        match self.setup.layout.fault(&board) {
            Some((item, problem)) => Err(failed(format!("{problem} at item {item}"))),
            None => Ok(board),
        }
    }

    fn add(&mut self, value: &Partial) -> Result<(), Error> {
        (self.batch_output.value.merge(value)).map_err(|clash| failed(clash.to_string()))
    }
}

fn failed(reason: String) -> Error {
    Error::Failed(Box::new(Failure {
        reason,
        ..Failure::default()
    }))
}
