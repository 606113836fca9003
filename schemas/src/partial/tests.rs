use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::ToPrimitive;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::{Value, json};

use super::*;

pub fn reduce(keys: Value) -> Reduce {
    serde_json::from_value(keys).unwrap()
}

fn of(reduce: &Reduce, record: &str, item: u64) -> Result<Partial, BadValue> {
    Partial::of_record(reduce, &serde_json::from_str(record).unwrap(), item)
}

/// The result of `reducer` over `values`, which must be the same in reverse.
fn result(reducer: &str, values: &[&str]) -> String {
    let reduce = reduce(json!({"x": reducer}));
    let part = |value| of(&reduce, &format!(r#"{{"x":{value}}}"#), 0).unwrap();
    let (mut forward, mut back) = (Partial::default(), Partial::default());
    for (first, last) in values.iter().zip(values.iter().rev()) {
        forward.merge(&part(first)).unwrap();
        back.merge(&part(last)).unwrap();
    }
    assert_eq!(forward, back);
    let fields = forward.finish(&reduce, Value::from);
    fields.map_or_else(|unfit| unfit.to_string(), |fields| fields["x"].to_string())
}

/// Merges in a random order and grouping, now and then through the stored form.
pub fn merged(mut parts: Vec<Partial>, rng: &mut Pcg64) -> Partial {
    parts.shuffle(rng);
    while parts.len() > 1 {
        let mut part = parts.swap_remove(rng.random_range(0..parts.len()));
        if rng.random_bool(0.3) {
            let text = serde_json::to_string(&part).unwrap();
            assert!((text.len() / 3..text.len() * 3).contains(&part.size()));
            part = serde_json::from_str(&text).unwrap();
        }
        let into = rng.random_range(0..parts.len());
        parts[into].merge(&part).unwrap();
    }
    parts.remove(0)
}

/// A number, and its value as a fraction. `style` keeps a case's numbers alike enough to cancel.
pub fn random_number(style: u64, rng: &mut Pcg64) -> (Value, BigRational) {
    let float = match if style == 6 {
        rng.random_range(0..6)
    } else {
        style
    } {
        0 => f64::from_bits(rng.random::<u64>() & !(1 << 55)),
        1 => f64::from_bits(rng.random::<u64>() & (1 << 63 | ((1 << 53) - 1))),
        2 => rng.random_range(-4..4) as f64 * 2f64.powi(rng.random_range(-2..56)),
        3 => rng.random_range(-1.0..1.0),
        style => {
            let whole = BigInt::from(rng.random_range(-3..4)).pow(if style == 4 { 1 } else { 99 });
            let number = serde_json::from_str(&whole.to_string()).unwrap();
            return (number, whole.into());
        }
    };
    (float.into(), BigRational::from_float(float).unwrap())
}

#[test]
fn every_reducer_agrees_with_fractions_in_any_order_and_grouping() {
    let reduce = reduce(
        json!({"sum": "sum", "mean": "mean", "min": "min", "max": "max",
        "high": {"top": 3, "by": "sum"}, "low": {"top": 3, "by": "sum", "order": "min"}}),
    );
    for seed in 0..700 {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let count = rng.random_range(1..20);
        let (values, exact): (Vec<_>, Vec<_>) =
            (0..count).map(|_| random_number(seed % 7, rng)).unzip();
        let record = |x| json!({"sum": x, "mean": x, "min": x, "max": x}).to_string();
        let part = |(x, item)| of(&reduce, &record(x), item).unwrap();
        let parts: Vec<_> = values.iter().zip(0..).map(part).collect();
        let [one, other] = [(); 2].map(|()| merged(parts.clone(), rng));
        assert_eq!(json!(one).to_string(), json!(other).to_string(), "{seed}");

        let fields = one.finish(&reduce, Value::from).unwrap();
        let sum: BigRational = exact.iter().sum();
        let expected = match values.iter().any(Value::is_f64) {
            true => json!(sum.to_f64()).to_string(),
            false => sum.to_string(),
        };
        assert_eq!(fields["sum"].to_string(), expected, "seed {seed}");
        let mean = (sum / BigInt::from(count)).to_f64();
        assert_eq!(fields["mean"].as_f64(), mean, "seed {seed}");

        let mut items: Vec<usize> = (0..count).collect();
        for (end, top, sign) in [("min", "low", 1), ("max", "high", -1)] {
            items.sort_by_key(|&item| (&exact[item] * BigInt::from(sign), item));
            let kept = values.iter().position(|value| *value == fields[end]);
            assert_eq!(exact[kept.unwrap()], exact[items[0]], "seed {seed}");
            let ranked = fields[top].as_array().unwrap().iter();
            let ranked: Vec<_> = ranked.map(|entry| entry["item"].clone()).collect();
            assert_eq!(ranked, items[..count.min(3)], "seed {seed}");
        }
    }
}

#[test]
fn hard_cases_round_once() {
    let least = "5e-324";
    let cases: [(&str, &[&str], &str); 14] = [
        ("sum", &["1e308", "1e308", "1", "-1e308", "-1e308"], "1.0"),
        ("sum", &["9007199254740992.0", "1"], "9007199254740992.0"),
        (
            "sum",
            &["9007199254740992.0", "1", least],
            "9007199254740994.0",
        ),
        ("sum", &["true", "false", "2"], "3"),
        (
            "sum",
            &["1e308", "1e308"],
            "`x` is too large for a 64-bit float",
        ),
        (
            "sum",
            &[r#"{"b":[1,2]}"#, r#"{"b":[3,0.5],"a":1}"#],
            r#"{"a":1,"b":[4,2.5]}"#,
        ),
        ("mean", &[least, "0"], "0.0"),
        ("mean", &[least, least, "0"], least),
        (
            "mean",
            &[r#"{"a":1}"#, r#"{"a":2,"b":7}"#],
            r#"{"a":1.5,"b":7.0}"#,
        ),
        ("min", &["1.0", "1", "1.00"], "1"),
        ("min", &["0.0", "0", "-0.0"], "-0.0"),
        ("max", &["0.0", "-0", "-0.0"], "0.0"),
        (
            "max",
            &["[9007199254740993,1]", "[9007199254740992.0,2]"],
            "[9007199254740993,2]",
        ),
        ("max", &[], "null"),
    ];
    for (reducer, values, expected) in cases {
        assert_eq!(result(reducer, values), expected, "{reducer} {values:?}");
    }
    assert_eq!(result("sum", &[]), "0");
}

#[test]
fn two_million_floats_add_as_one_product() {
    let reduce = reduce(json!({"x": "sum"}));
    let (part, mut total) = (of(&reduce, r#"{"x":1.9}"#, 0).unwrap(), Partial::default());
    (0..2_000_000).for_each(|_| total.merge(&part).unwrap());
    assert_eq!(total.finish(&reduce, Value::from).unwrap()["x"], 1.9 * 2e6);
}

#[test]
fn top_shows_whole_records_with_sorted_keys() {
    let reduce = reduce(json!({"best": {"top": 1, "by": "z"}, "all": "collect"}));
    let part = of(&reduce, r#"{"z":1,"all":{"y":null,"b":"é"}}"#, 7).unwrap();
    let fields = part.finish(&reduce, |item| format!("#{item}").into());
    let expected = r##"{"best":[{"item":"#7","value":{"all":{"b":"é","y":null},"z":1}}]}"##;
    assert_eq!(json!(fields.unwrap()).to_string(), expected);
}

#[test]
fn an_unfit_record_is_told_with_its_place() {
    let reduce = reduce(json!({"x": "sum"}));
    let long = format!(r#"{{"x":1{}}}"#, "0".repeat(DIGITS_MAX));
    let deep = format!(r#"{{"x":{}{}}}"#, "[".repeat(65), "]".repeat(65));
    let nested = format!("{}1{}", r#"{"x":"#.repeat(66), "}".repeat(66));
    for (record, expected) in [
        (
            r#"{"y":1}"#,
            "`x` is missing from the record, which has `y`",
        ),
        (r#"{"x":[1,{"a":null}]}"#, "`x[1].a` is null"),
        (r#"{"x":"NaN"}"#, r#"`x` is the text "NaN""#),
        (r#"{"x":1e999}"#, "`x` is too large for a 64-bit float"),
        (&long, "`x` has more than 1000 digits"),
        (&deep, "`x` is nested more than 64 deep"),
        (&nested, "`x` is nested more than 64 deep"),
    ] {
        let told = of(&reduce, record, 0).unwrap_err().to_string();
        assert!(told.starts_with(expected), "{told}");
    }
}

#[test]
fn a_clash_changes_nothing() {
    let reduce = reduce(json!({"a": "sum", "b": "sum"}));
    let before = of(&reduce, r#"{"a":1,"b":[1,[2,3]]}"#, 0).unwrap();
    let mut total = before.clone();
    let clash = total.merge(&of(&reduce, r#"{"a":1,"b":[1,[2]]}"#, 1).unwrap());
    let expected = "`b[1]` is an array of 1 here, and an array of 2 in other segments";
    assert_eq!(clash.unwrap_err().to_string(), expected);
    assert!(total.merge(&Partial::of_count("a", 1)).is_err());
    assert_eq!(total, before);

    let top = |keep| {
        of(
            &self::reduce(json!({"t": {"top": keep, "by": "a"}})),
            r#"{"a":1}"#,
            0,
        )
        .unwrap()
    };
    assert!(top(1).merge(&top(2)).is_err());

    let mut full = Partial::of_count("n", u128::MAX);
    assert!(full.merge(&Partial::of_count("n", 1)).is_err());
}

#[test]
fn a_float_has_one_form_however_it_came_about() {
    let mut sum = Exact::of_float(0.25);
    sum.add(&Exact::of_float(0.75));
    assert_eq!(sum, Exact::of_float(1.0));
}

#[test]
fn a_short_numbers_weight_is_near_its_stored_length() {
    for number in [Exact::whole(70), Exact::of_float(5e-324)] {
        assert!(number.size().abs_diff(number.stored().to_string().len()) <= 2);
    }
}

#[test]
fn a_stored_number_has_at_most_2400_bytes() {
    let read = |digits| Exact::of_text(&"9".repeat(digits)).is_some();
    assert_eq!([2400, 2401].map(read), [true, false]);
}

#[test]
fn the_widest_sum_can_be_read_back() {
    let reduce = reduce(json!({"x": "sum"}));
    let mut total = of(
        &reduce,
        &format!(r#"{{"x":-{}}}"#, "9".repeat(DIGITS_MAX)),
        0,
    )
    .unwrap();
    (0..64).for_each(|_| total.merge(&total.clone()).unwrap());
    for more in [r#"{"x":1}"#, r#"{"x":5e-324}"#] {
        total.merge(&of(&reduce, more, 0).unwrap()).unwrap();
        assert_eq!(
            serde_json::from_value::<Partial>(json!(total)).unwrap(),
            total
        );
    }
}

#[test]
fn malformed_stored_forms_are_refused() {
    let long = format!(r#"{{"sum":{}}}"#, "9".repeat(3000));
    for stored in [
        r#"{"sum":"1p2000000000"}"#,
        r#"{"sum":"1p-2149"}"#,
        r#"{"sum":[1.5]}"#,
        r#"{"sum":"p"}"#,
        r#"{"mean":"1/0"}"#,
        r#"{"min":1e999}"#,
        r#"{"top":{"keep":1,"best":[[null,0,{}]]}}"#,
        &long,
    ] {
        assert!(
            serde_json::from_str::<Accumulator>(stored).is_err(),
            "{stored}"
        );
    }
}

#[test]
fn counts_stay_exact_past_64_bits_and_through_json() {
    let mut total = Partial::default();
    for _ in 0..3 {
        let part = Partial::of_count("n", u64::MAX.into());
        total.merge(&part).unwrap();
    }
    let text = serde_json::to_string(&total).unwrap();
    assert_eq!(text, r#"{"n":{"count":55340232221128654845}}"#);
    assert_eq!(serde_json::from_str::<Partial>(&text).unwrap(), total);
}
