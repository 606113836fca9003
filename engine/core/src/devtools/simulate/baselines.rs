//! Simpler ways to split the same work on the same devices.

use rand::SeedableRng;
use rand_pcg::Pcg64;

use super::case::Case;
use super::costs::Work;
use super::device::Device;
use super::timeline::Timeline;

/// The work queue is not tried with more chunks than this.
const CHUNKS_MAX: u64 = 400_000;

/// When the engine has the answer to `start..end`, if it sends them at `now`.
fn answered(device: &Device, work: &Work, start: u64, end: u64, now: f64, rng: &mut Pcg64) -> f64 {
    let begins = now + device.latency_seconds;
    device.end_seconds(begins, end - start, work.of(start..end), rng) + device.latency_seconds
}

pub(super) fn fastest_alone(case: &Case, work: &Work) -> f64 {
    let rng = &mut Pcg64::seed_from_u64(case.seed);
    let fastest = case.fleet.iter().max_by(|x, y| x.speed.total_cmp(&y.speed));
    fastest.map_or(f64::INFINITY, |device| {
        answered(device, work, 0, case.segments, 0.0, rng)
    })
}

pub(super) fn even_split(case: &Case, work: &Work) -> f64 {
    let rng = &mut Pcg64::seed_from_u64(case.seed);
    let edge = |k: u64| case.segments * k / case.fleet.len() as u64;
    (case
        .fleet
        .iter()
        .zip(0..)
        .filter(|&(_, k)| edge(k + 1) > edge(k)))
    .map(|(device, k)| answered(device, work, edge(k), edge(k + 1), 0.0, rng))
    .fold(0.0, f64::max)
}

/// A plain work queue with the best of all chunk sizes that are a factor of 1.5 apart.
pub(super) fn best_work_queue(case: &Case, work: &Work) -> f64 {
    let smallest = case.segments.div_ceil(CHUNKS_MAX);
    let chunks = std::iter::successors(Some(smallest), |&chunk| {
        (chunk < case.segments).then(|| (3 * chunk).div_ceil(2))
    });
    chunks
        .map(|chunk| work_queue(case, work, chunk))
        .fold(f64::INFINITY, f64::min)
}

pub(super) fn work_queue(case: &Case, work: &Work, chunk: u64) -> f64 {
    let rng = &mut Pcg64::seed_from_u64(case.seed);
    let (mut idle, mut finish) = (Timeline::new(), 0.0f64);
    for device in &case.fleet {
        (0..device.lane_count()).for_each(|_| idle.add(0.0, device));
    }
    for start in (0..case.segments).step_by(chunk as usize) {
        if let Some((now, device)) = idle.next_by(f64::INFINITY) {
            let end = answered(
                device,
                work,
                start,
                case.segments.min(start + chunk),
                now,
                rng,
            );
            finish = finish.max(end);
            idle.add(end, device);
        }
    }
    finish
}
