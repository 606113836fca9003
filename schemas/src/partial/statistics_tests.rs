use num_rational::BigRational;
use num_traits::ToPrimitive;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::tests::{random_number, reduce};
use super::*;

/// The result of `reducers` over `values`, through the stored form of each half.
fn result(reducers: Value, values: &[Value]) -> Result<Value, BadValue> {
    let reduce = reduce(json!({"x": reducers}));
    let mut halves = [Partial::default(), Partial::default()];
    for (at, value) in values.iter().enumerate() {
        let record = Map::from_iter([("x".into(), value.clone())]);
        halves[at % 2]
            .merge(&Partial::of_record(&reduce, &record, 0)?)
            .unwrap();
    }
    let stored = |half| serde_json::from_str::<Partial>(&json!(half).to_string()).unwrap();
    let (mut forward, mut back) = (stored(&halves[0]), stored(&halves[1]));
    forward.merge(&halves[1]).unwrap();
    back.merge(&halves[0]).unwrap();
    assert_eq!(forward, back);
    Ok(forward.finish(&reduce, Value::from)?["x"].clone())
}

fn exact(float: f64) -> BigRational {
    BigRational::from_float(float).unwrap()
}

fn variance(values: &[BigRational]) -> BigRational {
    let count = exact(values.len() as f64);
    let mean = values.iter().sum::<BigRational>() / &count;
    let squares = values.iter().map(|value| (value - &mean) * (value - &mean));
    squares.sum::<BigRational>() / (count - exact(1.0))
}

/// Whether `root` is the float nearest to the square root of `square`.
fn is_nearest_root(root: f64, square: &BigRational) -> bool {
    let halfway = |other: f64| ((exact(root) + exact(other.max(0.0))) / exact(2.0)).pow(2);
    (halfway(root.next_down())..=halfway(root.next_up())).contains(square)
}

#[test]
fn the_spread_of_values_near_1e9_that_differ_by_1e_3_is_exact() {
    let floats = Vec::from_iter((0..1000).map(|at| 1e9 + f64::from(at % 7) * 1e-3));
    let values = Vec::from_iter(floats.iter().map(|it| json!(it)));
    let found = result(json!(["count", "variance", "std", "stderr"]), &values).unwrap();
    let wanted = variance(&Vec::from_iter(floats.into_iter().map(exact)));
    assert_eq!(found["count"], 1000);
    assert_eq!(found["variance"].as_f64(), wanted.to_f64());
    assert!(is_nearest_root(found["std"].as_f64().unwrap(), &wanted));
    assert!(is_nearest_root(
        found["stderr"].as_f64().unwrap(),
        &(wanted / exact(1000.0))
    ));
}

#[test]
fn the_spread_of_any_numbers_is_rounded_once() {
    for seed in 0..140 {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let numbers = (0..rng.random_range(2..6)).map(|_| random_number(seed % 7, rng));
        let (values, fractions): (Vec<_>, Vec<_>) = numbers.unzip();
        let wanted = variance(&fractions);
        let found = result(json!("variance"), &values)
            .ok()
            .and_then(|it| it.as_f64());
        assert_eq!(
            found,
            wanted.to_f64().filter(|it| it.is_finite()),
            "seed {seed}"
        );
        match result(json!("std"), &values) {
            Ok(std) => assert!(
                is_nearest_root(std.as_f64().unwrap(), &wanted),
                "seed {seed}"
            ),
            Err(_) => assert!(wanted > exact(f64::MAX).pow(2), "seed {seed}"),
        }
    }
    let one = result(json!(["mean", "stderr"]), &[json!([1, 2])]);
    assert_eq!(one, Ok(json!({"mean": [1.0, 2.0], "stderr": [null, null]})));
}

#[test]
fn quantiles_of_a_million_are_within_the_stated_error() {
    let rng = &mut Pcg64::seed_from_u64(1);
    let mut draw = || rng.random_range(-30.0..30f64).exp() * rng.random_range(-0.2..1.0);
    let mut floats = Vec::from_iter((0..1_000_001).map(|_| draw()));
    let parts = Vec::from_iter((0..=1000).map(|at| f64::from(at) / 1000.0));
    let values = Vec::from_iter(floats.iter().map(|it| json!(it)));
    let found = result(json!({"quantiles": parts}), &values).unwrap();
    floats.sort_by(f64::total_cmp);
    for (at, wanted) in floats.iter().step_by(1000).enumerate() {
        let error = (found[at].as_f64().unwrap() / wanted - 1.0).abs();
        assert!(error <= 1.0 / 128.0, "{error} at {at}");
    }
    let small = [1, 2, 3, 128].map(Value::from);
    assert_eq!(
        result(json!({"quantiles": [1, 0.5, 0]}), &small),
        Ok(json!([128.0, 2.5, 1.0]))
    );
    let ends = [f64::MAX, 5e-324, f64::MIN].map(Value::from);
    assert_eq!(
        result(json!({"quantiles": [0, 0.5, 1]}), &ends),
        Ok(json!([f64::MIN, 0.0, f64::MAX]))
    );
}
