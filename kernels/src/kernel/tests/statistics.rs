//! Sums of squares and sketches, which must be those that a command's records would give.

use hetmr_schemas::order::mix;
use hetmr_schemas::partial::Partial;
use serde_json::json;

use super::{Case, On, failure, map, on_every_device};

on_every_device!(statistics_are_exact, each_point_is_reduced_by_itself);

const MIX: &str = "
    unsigned long long h = item + 0x9e3779b97f4a7c15ull;
    h = (h ^ h >> 30) * 0xbf58476d1ce4e5b9ull;
    h = (h ^ h >> 27) * 0x94d049bb133111ebull;
    h ^= h >> 31;";

pub fn every_statistic() -> Case {
    let all = json!(["count", "mean", "variance", "stderr", {"quantiles": [0.5]}]);
    let reduce = json!({"big": all, "near": all, "wild": all, "huge": "std", "pair": "variance"});
    let body = "
        out.big = h;
        out.huge = h;
        out.near = 1e9 + double(h % 1000) * 1e-3;
        out.wild = item < 3000 ? double(h % 7) - 3 : ldexp(double((long long)h >> 11), int(h % 2045) - 1074);
        out.pair[0] = float(h % 4099) / 3;
        out.pair[1] = -0x1p-149f * float(h % 5);
        if (item == 4500) out.wild = NAN;";
    Case::of(
        "long long big; unsigned long long huge; double near, wild; float pair[2];",
        &format!("{MIX}{body}"),
        json!({"items": 5000, "segment": 1000, "reduce": reduce}),
    )
}

fn statistics_are_exact(on: On) {
    let case = every_statistic();
    let record = |item: u64| {
        let (h, power) = (mix(item), (mix(item) % 2045) as i32 - 1074);
        let wild = match item {
            ..3000 => (h % 7) as f64 - 3.0,
            _ => (h as i64 >> 11) as f64 * 2f64.powi(power / 2) * 2f64.powi(power - power / 2),
        };
        let pair = [(h % 4099) as f32 / 3.0, -f32::from_bits(1) * (h % 5) as f32].map(f64::from);
        json!({"big": h as i64, "huge": h, "near": 1e9 + (h % 1000) as f64 * 1e-3, "wild": wild, "pair": pair})
    };
    let mut mapper = case.mapper(on);
    // The second batch is the first whose sketch needs room for every exponent.
    for batch in [&[2, 0][..], &[1, 3], &[0]] {
        let mut expected = Partial::default();
        for item in batch.iter().flat_map(|at| at * 1000..(at + 1) * 1000) {
            let part = Partial::of_record(
                &case.keys.work.reduce,
                record(item).as_object().unwrap(),
                item,
            );
            expected.merge(&part.unwrap()).unwrap();
        }
        assert_eq!(
            json!(map(&mut mapper, batch).unwrap().value),
            json!(expected),
            "{batch:?}"
        );
    }
    assert_eq!(
        failure(map(&mut mapper, &[4])).reason,
        "`wild` is NaN or infinite at item 4500"
    );
}

pub fn cached_points(values: serde_json::Value) -> Case {
    let reduce = json!({"x": "sum", "noise": "sum", "last": {"top": 1, "by": "x", "keep": ["x"]}});
    let keys = json!({"each": {"grid": {"a": values}}, "items": {"first": 1, "last": 100},
        "segment": 33, "cache": true, "reduce": reduce});
    let body = "out.x = a(item) * item; out.noise = rng.bits32();";
    Case::of("long long x, noise;", body, keys)
}

fn each_point_is_reduced_by_itself(on: On) {
    let points = |values| {
        let case = cached_points(values);
        let segments = Vec::from_iter((0..case.kernel().unwrap().catalog.points() * 4).rev());
        let value = map(&mut case.mapper(on), &segments).unwrap().value;
        let finish = |it: &Partial| it.finish(&case.keys.work.reduce, Into::into).unwrap();
        Vec::from_iter(value.points().unwrap().values().map(finish))
    };
    let (few, more) = (points(json!(["2", "7"])), points(json!(["2", "3", "7"])));
    assert_eq!([&few[0], &few[1]], [&more[0], &more[2]]);
    assert_eq!(more[1]["x"], 3 * 5050);
    assert_eq!(more[1]["last"], json!([{"item": 100, "value": {"x": 300}}]));
    assert_ne!(more[0]["noise"], more[1]["noise"]);
}
