//! How long each item took before. That guides the schedule when the program has changed.

use std::collections::BTreeMap;

use hetmr_kernels::own::Catalog;
use hetmr_schemas::plan::problem_path;

use super::EarlierRuns;
use crate::store::journal;

/// With more items than this, the order of a few slow ones hardly matters.
const ITEMS_MAX: u64 = 100_000;

/// Each segment's relative cost, from the latest run of the plan `name`, if that has timed at
/// least half of the items. The others are taken to be average.
pub fn earlier_times(
    catalog: &Catalog,
    (name, stage): (&str, &str),
    earlier: &EarlierRuns,
) -> Option<Vec<f32>> {
    let (count, key) = (catalog.listed_count(), problem_path(stage) + ".cache");
    (catalog.is_listed() && count <= ITEMS_MAX).then_some(())?;
    let (dir, _) = (earlier.open().flatten())
        .find(|(_, it)| it.name == name && it.identity.contains_key(&key))?;
    let (index, mut by_device) = (catalog.index(), BTreeMap::<_, Vec<_>>::new());
    let read = journal::read(&dir, |answer| {
        for entry in answer.entries.into_iter().filter(|_| answer.stage == stage) {
            let micros = entry.micros.max(1) as f32 / entry.items as f32;
            let items = index.locate(&entry).unwrap_or_default();
            (by_device.entry(entry.device).or_default()).extend(items.map(|item| (item, micros)));
        }
    });
    let timed: usize = by_device.values().map(Vec::len).sum();
    (read.is_ok() && 2 * timed as u64 >= count).then_some(())?;
    // Devices differ in speed, so each time counts relative to its device's mean.
    let mut costs = vec![1.0; count as usize];
    for times in by_device.values() {
        let mean = times.iter().map(|(_, micros)| micros).sum::<f32>() / times.len() as f32;
        times
            .iter()
            .for_each(|&(item, micros)| costs[item as usize] = micros / mean);
    }
    let segments = costs.chunks(catalog.segment_size() as usize);
    Some(segments.map(|items| items.iter().sum()).collect())
}
