//! The harness against Rust: each item's record is worked out here, and reduced as a command's is.

use hetmr_schemas::batch::Row;
use hetmr_schemas::order::mix;
use hetmr_schemas::partial::Partial;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::{Value, json};

use super::{Case, On, map, on_every_device};

on_every_device!(
    every_reducer_is_exact_in_any_batches,
    what_does_not_fit_shared_memory_is_exact_too,
    ties_go_by_item_and_carries_stay_in_their_element,
    random_streams_are_philox_and_have_their_distributions
);

const MIX: &str = "
    unsigned long long h = item + 0x9e3779b97f4a7c15;
    h = (h ^ h >> 30) * 0xbf58476d1ce4e5b9;
    h = (h ^ h >> 27) * 0x94d049bb133111eb;
    h ^= h >> 31;";

/// Sums that wrap 64 bits, floats of every size with both signs, ties, and both zeros.
pub fn every_reducer() -> Case {
    let fields = "long long big; uint64_t huge; bool odd; double wild, vast, tame, zero;
        float grid[2][2]; signed char least[2]; double score; Counts<7> bins, unused;";
    let body = "
        out.big = out.huge = h;
        out.odd = h & 1;
        out.wild = ldexp((double)((long long)h >> 11), int(h % 2000) - 1074);
        out.vast = item & 1 ? -DBL_MAX : DBL_MAX;
        out.tame = (h >> 11) * 0.1 + 1.9;
        out.zero = h & 1 ? -0.0 : double(h & 2);
        for (int at = 0; at < 4; ++at) out.grid[at / 2][at % 2] = (int(h >> 8 * at & 255) - 200) / 3.0f;
        out.least[1] = h >> 56;
        out.score = double(h % 5000) - 4999;
        out.bins.add(h % 7, (long long)h);
        out.bins.add(3.9);
        out.unused.add(99);";
    let reduce = json!({"big": "sum", "huge": "mean", "odd": "sum", "wild": "sum", "vast": "sum",
        "tame": "mean", "zero": "min", "grid": "max", "least": "min", "bins": "sum",
        "best": {"top": 3, "by": "score"}, "worst": {"top": 2, "by": "zero", "order": "min"}});
    let items = json!({"first": FIRST, "last": FIRST + ITEMS - 1});
    let keys = json!({"items": items, "segment": 1031, "reduce": reduce});
    Case::of(fields, &format!("{MIX}{body}"), keys)
}

const ITEMS: u64 = 30_000;
const FIRST: u64 = (1 << 63) - ITEMS;

fn record(item: u64) -> Value {
    let h = mix(item);
    let power = (h % 2000) as i32 - 1074;
    let grid = |at: u64| f64::from(((h >> (8 * at) & 255) as i32 - 200) as f32 / 3.0);
    json!({
        "big": h as i64, "huge": h, "odd": h & 1,
        "wild": (h as i64 >> 11) as f64 * 2f64.powi(power / 2) * 2f64.powi(power - power / 2),
        "vast": if item & 1 == 1 { f64::MIN } else { f64::MAX },
        "tame": (h >> 11) as f64 * 0.1 + 1.9,
        "zero": if h & 1 == 1 { -0.0 } else { (h & 2) as f64 },
        "grid": [[grid(0), grid(1)], [grid(2), grid(3)]],
        "least": [0, (h >> 56) as i8],
        "score": (h % 5000) as f64 - 4999.0,
    })
}

fn every_reducer_is_exact_in_any_batches(on: On) {
    let case = every_reducer();
    let mut reduce = case.keys.work.reduce.clone();
    let counted = reduce.remove_entry("bins").into_iter().collect();
    let catalog = case.kernel().unwrap().catalog;
    let of_segment = |segment| {
        let (mut value, mut bins) = (Partial::default(), [0i128; 7]);
        for item in catalog.items_of(segment).unwrap() {
            let part = Partial::of_record(&reduce, record(item).as_object().unwrap(), item);
            value.merge(&part.unwrap()).unwrap();
            bins[(mix(item) % 7) as usize] += i128::from(mix(item) as i64);
            bins[3] += 1;
        }
        let bins = Partial::of_record(&counted, json!({"bins": bins}).as_object().unwrap(), 0);
        value.merge(&bins.unwrap()).unwrap();
        value
    };
    let mut segments = Vec::from_iter(0..ITEMS.div_ceil(1031));
    let values: Vec<_> = segments.iter().copied().map(of_segment).collect();

    let (mut mapper, rng) = (case.mapper(on), &mut Pcg64::seed_from_u64(0));
    let (last, all) = (segments.len() as u64 - 1, segments.len());
    let mut batches = vec![vec![last], vec![last, 0]];
    for length in [all, rng.random_range(12..all), 3] {
        segments.shuffle(rng);
        batches.push(segments[..length].into());
    }
    for batch in batches {
        let mut expected = Partial::default();
        (batch.iter()).for_each(|at| expected.merge(&values[*at as usize]).unwrap());
        let found = map(&mut mapper, &batch).unwrap().value;
        assert_eq!(
            json!(found).to_string(),
            json!(expected).to_string(),
            "{batch:?}"
        );
    }
}

/// 48 KB hold neither the bins nor the digits of `many`, and segments are smaller than a warp.
pub fn too_large_to_share() -> Case {
    let body = "
        out.wide.add(h % 13000, -3);
        out.wide.add(12999, 0xffffffffu);
        for (int at = 0; at < 190; ++at) out.many[at] = ldexp(double(h % 9) - 4, (h >> 32) % 150 + at);
        out.pair[0] = item;
        out.pair[1] = -1;";
    let reduce = json!({"wide": "sum", "many": "sum", "pair": "collect"});
    Case::of(
        "Counts<13000> wide; double many[190]; short pair[2];",
        &format!("{MIX}{body}"),
        json!({"items": 100, "segment": 3, "reduce": reduce}),
    )
}

fn what_does_not_fit_shared_memory_is_exact_too(on: On) {
    let case = too_large_to_share();
    let segments = Vec::from_iter((0..34).rev());
    let mut batch_output = map(&mut case.mapper(on), &segments).unwrap();

    let (reduce, mut expected) = (&case.keys.work.reduce, Partial::default());
    for (item, h) in (0..100).map(|item| (item, mix(item))) {
        let mut wide = vec![0i64; 13000];
        wide[(h % 13000) as usize] -= 3;
        wide[12999] += 0xffff_ffff;
        let many = |at| ((h % 9) as f64 - 4.0) * 2f64.powi(((h >> 32) % 150) as i32 + at);
        let record = json!({"wide": wide, "many": Vec::from_iter((0..190).map(many)), "pair": 0});
        let part = Partial::of_record(reduce, record.as_object().unwrap(), item);
        expected.merge(&part.unwrap()).unwrap();
    }
    assert!(batch_output.value == expected);
    batch_output.rows.sort_by_key(|row| row.1);
    let row = |item| Row("pair".into(), item, json!([item, -1]));
    assert_eq!(batch_output.rows, Vec::from_iter((0..100).map(row)));
}

fn ties_go_by_item_and_carries_stay_in_their_element(on: On) {
    let reduce = json!({"pair": "sum", "wide": "max", "first": {"top": 1, "by": "level"}});
    // The first segment ends with 5 strands, so item 8,224 starts a claim in the midst of a tile.
    let case = Case::of(
        "double pair[2]; uint64_t wide; int level;",
        "out.pair[0] = -1; out.wide = item == 7 ? ~1ull : item; out.level = item >= 8224;",
        json!({"items": 2 * 8197, "segment": 8197, "reduce": reduce}),
    );
    let result = case.result(on);
    assert_eq!(result["pair"], json!([-2.0 * 8197.0, 0.0]));
    assert_eq!(result["wide"], u64::MAX - 1);
    assert_eq!(result["first"][0]["item"], 8224);
}

pub fn random_streams() -> Case {
    let fields =
        "unsigned known[3][4]; bool in_order[2]; double log_error, moments[7]; Counts<3> die;";
    let body = "
        hetmr::Block blocks[] = {
            hetmr::philox({0, 0, 0, 0}, 0),
            hetmr::philox({~0u, ~0u, ~0u, ~0u}, ~0ull),
            hetmr::philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0a4093822)};
        for (int at = 0; at < 3; ++at) {
            auto [a, b, c, d] = blocks[at];
            out.known[at][0] = a, out.known[at][1] = b, out.known[at][2] = c, out.known[at][3] = d;
        }
        for (unsigned at = 0; at < 2; ++at) {
            auto [a, b, c, d] = hetmr::philox({unsigned(item), 5, at, 0}, 0x700000009);
            out.in_order[at] = rng.bits32() == a && rng.bits64() == b + (uint64_t(c) << 32) && rng.bits32() == d;
        }
        double x = ldexp(1 + rng.uniform(), item % 2 ? -1 : -int(item % 1000));
        out.log_error = fabs(hetmr::plain_log(x) / log(x) - 1);
        double first = rng.normal(), second = rng.normal();
        double moments[] = {rng.uniform(2, 4), rng.uniformf(), rng.exponential(), first,
                            first * second, second * second, first * first * first * first};
        for (int at = 0; at < 7; ++at) out.moments[at] = moments[at];
        // Without its second draws, this would give half of all values a remainder of 0.
        out.die.add(rng.below(3ull << 62) % 3);";
    let reduce = json!({"known": "max", "in_order": "min", "log_error": "max", "moments": "mean",
        "die": "mean"});
    let items = json!({"first": 5u64 << 32, "last": (5u64 << 32) + 199_999});
    let keys =
        json!({"items": items, "segment": 50_000, "seed": 0x7_0000_0009u64, "reduce": reduce});
    Case::of(fields, body, keys)
}

fn random_streams_are_philox_and_have_their_distributions(on: On) {
    let result = random_streams().result(on);
    // The known answers that are published with Random123.
    let known: [[u32; 4]; 3] = [
        [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8],
        [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd],
        [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1],
    ];
    assert_eq!(
        (&result["known"], &result["in_order"]),
        (&json!(known), &json!([1, 1]))
    );
    assert!(
        result["log_error"].as_f64().unwrap() < 4.0 * f64::EPSILON,
        "{result}"
    );
    let third = (1.0 / 3.0, 0.48);
    let moments = [
        (3.0, 0.58),
        (0.5, 0.29),
        (1.0, 1.0),
        (0.0, 1.0),
        (0.0, 1.0),
        (1.0, 1.42),
        (3.0, 9.8),
    ];
    for (field, expected) in [("moments", &moments[..]), ("die", &[third; 3])] {
        for (at, (mean, deviation)) in expected.iter().enumerate() {
            let error = result[field][at].as_f64().unwrap() - mean;
            assert!(
                error.abs() < 4.0 * deviation / 200_000f64.sqrt(),
                "{field} {at}: {result}"
            );
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_draws_the_same_bits_as_the_cpu() {
    let case = random_streams();
    let [gpu, cpu] = [On::Gpu, On::Cpu].map(|on| case.result(on));
    assert_eq!(
        (&gpu["moments"], &gpu["die"]),
        (&cpu["moments"], &cpu["die"])
    );
}
