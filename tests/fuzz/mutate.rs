//! Spoils sound input, a little at a time.

use rand::Rng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64;
use serde_json::Value;

const NUMBERS: &str = "0 1 -1 2 255 1024 65536 4294967295 4294967296 9223372036854775807 9223372036854775808 \
    18446744073709551615 18446744073709551616 340282366920938463463374607431768211456 0.5 -0.0 1e-320 1e15 1e308 -1e308 \
    1e999 1e-999 1e999999999999";
const MARKS: &[u8] = b"{}[]:,-&*!|>?#%@`'\"\\$.=<~_ \t\r\n\0\xff\xc3\xef\xbb\xbf";
const TEXTS: [&str; 9] = [
    "",
    "..",
    "../x",
    "é\u{202e}\n",
    "1p99999999999",
    "1/0",
    "ffffffffffffffffffffffffffffffffffp-2000",
    "{start}",
    "list:",
];

fn number(rng: &mut Pcg64) -> &'static str {
    NUMBERS
        .split_whitespace()
        .collect::<Vec<_>>()
        .choose(rng)
        .unwrap()
}

/// One of `seeds` after a few edits, some of which take from the others.
pub fn bytes(seeds: &[Vec<u8>], rng: &mut Pcg64) -> Vec<u8> {
    let span = |of: &[u8], rng: &mut Pcg64| {
        let start = rng.random_range(0..=of.len());
        let most: usize = 1 << rng.random_range(0..7);
        start..(start + rng.random_range(0..=most)).min(of.len())
    };
    let mut bytes = seeds.choose(rng).unwrap().clone();
    for _ in 0..rng.random_range(1..4) {
        let (at, other) = (span(&bytes, rng), seeds.choose(rng).unwrap());
        let here = at.start..at.start;
        let (at, new) = match rng.random_range(0..9) {
            0 => (at, Vec::new()),
            1 => (here, vec![*MARKS.choose(rng).unwrap()]),
            2 => (at, vec![rng.random()]),
            3 => (at, other[span(other, rng)].into()),
            4 => (here, bytes[at].repeat(1 << rng.random_range(0..10))),
            5 => {
                let lines: Vec<_> = other.split_inclusive(|&byte| byte == b'\n').collect();
                let start = bytes[..at.start]
                    .iter()
                    .rposition(|&byte| byte == b'\n')
                    .map_or(0, |end| end + 1);
                (
                    start..start,
                    lines.choose(rng).copied().unwrap_or_default().into(),
                )
            }
            _ => {
                let start = at.start
                    + bytes[at.start..]
                        .iter()
                        .take_while(|byte| !byte.is_ascii_digit())
                        .count();
                let digits = bytes[start..]
                    .iter()
                    .take_while(|byte| byte.is_ascii_digit())
                    .count();
                (start..start + digits, number(rng).into())
            }
        };
        bytes.splice(at, new);
    }
    bytes
}

/// Changes one part of `value`, mostly to another of its type, so that it gets past a parser.
pub fn json(value: &mut Value, rng: &mut Pcg64) {
    let mut pointers = Vec::new();
    gather(value, String::new(), &mut pointers);
    let other = value
        .pointer(pointers.choose(rng).unwrap())
        .unwrap()
        .clone();
    let part = value.pointer_mut(pointers.choose(rng).unwrap()).unwrap();
    match (part, rng.random_range(0..8)) {
        (part, 0) => *part = other,
        (part @ Value::Number(_), _) => *part = serde_json::from_str(number(rng)).unwrap(),
        (Value::String(text), 1..5) => *text = TEXTS.choose(rng).unwrap().to_string(),
        (Value::String(text), _) => {
            *text = String::from_utf8_lossy(&bytes(&[text.clone().into()], rng)).into()
        }
        (Value::Bool(truth), _) => *truth ^= true,
        (Value::Array(items), 1..4) => items.extend(items.clone()),
        (Value::Array(items), _) => items.retain(|_| rng.random()),
        (Value::Object(fields), _) => fields.retain(|_, _| rng.random_ratio(3, 4)),
        (part, _) => *part = other,
    }
}

fn gather(value: &Value, pointer: String, pointers: &mut Vec<String>) {
    for (at, item) in value.as_array().into_iter().flatten().enumerate() {
        gather(item, format!("{pointer}/{at}"), pointers);
    }
    for (key, part) in value.as_object().into_iter().flatten() {
        gather(
            part,
            format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")),
            pointers,
        );
    }
    pointers.push(pointer);
}
