//! The counts that searches produce, and their encoding for the engine.

use std::collections::BTreeMap;

use hetmr_schemas::batch::Row;
use hetmr_schemas::partial::{Accumulator, Exact, Partial, Tree};
use hetmr_schemas::reduce::{Fold, Reducer};
use serde_json::json;

use crate::Error;

pub const HOPS: &str = "hops";
pub const CENTRALITY: &str = "centrality";
/// So that `hops` fits in a message.
pub const DISTANCE_MAX: usize = 1_000_000;
/// Arrays merge only with arrays of their own length, so `hops` is sent in pieces of this length,
/// each under its first distance.
const PIECE: usize = 16;

/// What one source reaches, not counting itself.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct SourceStats {
    pub vertices: u32,
    pub distance_sum: u64,
    /// Added up level by level on the host, so it is rounded alike for every device.
    pub harmonic: f64,
    pub eccentricity: u32,
}

/// What some searches have found.
#[derive(Debug, Default, PartialEq)]
pub struct DistanceCounts {
    /// The pairs at each distance.
    pub hops: Vec<u64>,
    /// For each source, if that was asked for.
    pub stats: Vec<SourceStats>,
}

impl DistanceCounts {
    /// The counts at distance 0.
    pub fn new(sources: usize, by_source: bool) -> Self {
        Self {
            hops: vec![sources as u64],
            stats: vec![SourceStats::default(); if by_source { sources } else { 0 }],
        }
    }

    /// Adds the next level, with its pairs in all and by source.
    pub fn push(&mut self, pairs: u64, by_source: &[u32]) -> Result<(), Error> {
        let distance = self.hops.len();
        if distance > DISTANCE_MAX {
            return Err(Error::Unsupported(format!(
                "the graph has a distance of more than {DISTANCE_MAX}, which is the limit"
            )));
        }
        self.hops.push(pairs);
        for (reach, &count) in self.stats.iter_mut().zip(by_source).filter(|it| *it.1 > 0) {
            reach.vertices += count;
            reach.distance_sum += u64::from(count) * distance as u64;
            reach.harmonic += f64::from(count) / distance as f64;
            reach.eccentricity = distance as u32;
        }
        Ok(())
    }

    /// Adds what further sources have found.
    pub fn append(&mut self, mut other: DistanceCounts) {
        self.hops.resize(self.hops.len().max(other.hops.len()), 0);
        (self.hops.iter_mut().zip(other.hops)).for_each(|(ours, theirs)| *ours += theirs);
        self.stats.append(&mut other.stats);
    }

    pub fn value(&self) -> Partial {
        let piece = |(at, hops): (usize, &[u64])| {
            let leaf = |at| Tree::Leaf(Exact::whole(hops.get(at).copied().unwrap_or(0u64)));
            (
                (at * PIECE).to_string(),
                Tree::Array((0..PIECE).map(leaf).collect()),
            )
        };
        let pieces = self.hops.chunks(PIECE).enumerate().map(piece).collect();
        Partial::from_iter([(HOPS.into(), Accumulator::Sum(Tree::Object(pieces)))])
    }
}

/// The `hops` in a sum of [`DistanceCounts::value`]s.
pub fn hops(total: &Partial) -> Option<Vec<u64>> {
    let reduce = BTreeMap::from([(HOPS.into(), Reducer::Word(Fold::Sum).into())]);
    let pieces = total.finish(&reduce, Into::into).ok()?.remove(HOPS)?;
    let mut hops = Vec::new();
    while let Some(piece) = pieces.get(hops.len().to_string()) {
        hops.extend(serde_json::from_value::<[u64; PIECE]>(piece.clone()).ok()?);
    }
    while hops.pop_if(|pairs| *pairs == 0).is_some() {}
    (!hops.is_empty()).then_some(hops)
}

/// One segment's sources with their stats.
pub fn row(segment: u64, sources: &[u32], stats: &[SourceStats]) -> Row {
    let entry = |(source, it): (_, &SourceStats)| {
        json!([
            source,
            it.vertices,
            it.distance_sum,
            it.harmonic,
            it.eccentricity
        ])
    };
    Row(
        CENTRALITY.into(),
        segment,
        sources.iter().zip(stats).map(entry).collect(),
    )
}

/// Reads the value of a [`row`].
pub fn stats(text: &str) -> serde_json::Result<impl Iterator<Item = (u32, SourceStats)> + use<>> {
    let entries: Vec<_> = serde_json::from_str(text)?;
    Ok(
        (entries.into_iter()).map(|(source, vertices, distance_sum, harmonic, eccentricity)| {
            let reach = SourceStats {
                vertices,
                distance_sum,
                harmonic,
                eccentricity,
            };
            (source, reach)
        }),
    )
}
