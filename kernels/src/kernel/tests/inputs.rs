//! `params`, `inputs` and `each`, on their way to the source.

use serde_json::{Value, json};

use super::super::analyze;
use super::super::arrays::Content;
use super::{Case, On, on_every_device, refusal};

on_every_device!(constants_arrays_and_points_reach_the_source);

fn npy(header: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{header:117}\n");
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), data].concat()
}

/// It has what sources tend to have: includes, macros, tables, helpers and names that C has too.
pub fn well_provided() -> Case {
    let source = "\u{feff}#include <cmath> /* a comment\r\n that goes on */\r\n#include <stdint.h>\r
#define T double\r\n#define WARP 7\r\nusing namespace std;\r
const int table[3] = {5, 6, 7};\r
T twice(T x) { return 2 * std::max(x, 0.0); }\r
typedef struct { T point[2]; long long whole[5]; T real[3]; Counts<_2d.size()> bins; } Out;\r
HETMR_FN void map(uint64_t item, Rng &, Out &out) {\r
  out.point[0] = lr(item) * (item == 3), out.point[1] = batch(item) * (item == 2);\r
  out.whole[0] = n / 2, out.whole[1] = least, out.whole[2] = _2d(1, 0) + empty.size();\r
  out.whole[3] = raw_bytes[1] + table[item % 3], out.whole[4] = min(earlier, 9.5);\r
  out.real[0] = twice(gamma / 8), out.real[1] = y0(1, 1), out.real[2] = std::sqrt(y0.rows() * 2.0);\r
  out.bins.add(item);\r
}";
    let keys = json!({
        "params": {"n": "1_001", "gamma": "1e0", "least": i64::MIN.to_string(), "earlier": "{stages.a.n}"},
        "each": {"grid": {"batch": ["16", "32", "64"], "lr": ["1", "1e-4"]}},
        "reduce": {"point": "sum", "whole": "max", "real": "max", "bins": "sum"},
    });
    let header = "{'descr': '<i2', 'fortran_order': False, 'shape': (2, 3), }";
    let mut case = Case::new(source, keys)
        .input(
            "2d.npy",
            npy(header, &[1, 0, 2, 0, 3, 0, 0xfc, 0xff, 5, 0, 6, 0]),
        )
        .input("y0.csv", "a,b\n1,2\n3,4.5\n")
        .input("raw-bytes.bin", [0, 200])
        .input("empty", "");
    let earlier = [("n".into(), 3.into())].into();
    case.inputs.results.insert("a".into(), earlier);
    case
}

fn constants_arrays_and_points_reach_the_source(on: On) {
    let expected = json!({"bins": [1, 1, 1, 1, 1, 1], "point": [1e-4, 32.0],
        "real": [0.25, 4.5, 2.0], "whole": [500, i64::MIN, -4, 207, 3]});
    assert_eq!(well_provided().result(on), expected);
}

fn plain(keys: Value) -> Case {
    let mut case = Case::of("int n;", "", keys);
    case.keys.work.reduce = serde_json::from_str(r#"{"n": "sum"}"#).unwrap();
    case
}

/// Each array as `NAME TYPE ROWS COLUMNS VALUES`, or the refusal.
fn arrays(case: &Case) -> String {
    let kernel = case.kernel().unwrap();
    let program = match kernel.program(None) {
        Ok(program) => program,
        refused => return refusal(refused),
    };
    let told = program.arrays.iter().map(|array| {
        let Content::Memory(bytes) = &array.content else {
            panic!("{} was not parsed", array.name);
        };
        let value = |word: &[u8; 8]| match array.element {
            "double" => f64::from_ne_bytes(*word),
            _ => i64::from_ne_bytes(*word) as f64,
        };
        let values = Vec::from_iter(bytes.as_chunks().0.iter().map(value));
        format!(
            "{} {} {} {} {values:?}",
            array.name, array.element, array.rows, array.columns
        )
    });
    Vec::from_iter(told).join("; ")
}

#[test]
fn tables_read_alike_however_they_were_saved() {
    let utf16 = "\u{feff}x\ty\r\n1\t2.5\r\n-3\t4\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes);
    for (name, content) in [
        ("t.csv", b"1,2.5\n-3,4".to_vec()),
        (
            "t.CSV",
            b"\xef\xbb\xbf\"x, m\",\"y\"\r\n\"1\",2.5\r\n-3, 4\r\n,\r\n".into(),
        ),
        ("t.csv", b"sep=;\ngr\xf6\xdfe;y\n1;2,5;\n-3;4;\n".into()),
        ("t.tsv", utf16.collect()),
        (
            "t.txt",
            b"# by numpy\n  1.0e+00   2.5e+00\n\n -3 4 # last\r\x1a".into(),
        ),
    ] {
        let case = plain(json!({})).input(name, content);
        assert_eq!(arrays(&case), "t double 2 2 [1.0, 2.5, -3.0, 4.0]");
    }
    let ragged = plain(json!({})).input("t.txt", "1 2\n3");
    assert_eq!(arrays(&ragged), "t long long 3 1 [1.0, 2.0, 3.0]");
}

#[test]
fn listed_numbers_become_arrays() {
    let list =
        plain(json!({"each": {"list": [{"a": "1", "b": "true"}, {"a": "0.5", "b": "0x10"}]}}));
    assert_eq!(
        arrays(&list),
        "b long long 2 1 [1.0, 16.0]; a double 2 1 [1.0, 0.5]"
    );
    let mut lines = plain(json!({"each": {"lines": "l"}}));
    lines.file("each.lines", "l", b"7\r\n\r\n8\r\n");
    assert_eq!(arrays(&lines), "value long long 2 1 [7.0, 8.0]");
    lines.file("each.lines", "l", b"7\nseven");
    assert!(arrays(&lines).starts_with(r#"`each`: "seven" is not a number"#));
}

#[test]
fn an_unfit_input_is_refused_with_its_place() {
    let array = |kind: &str, order: &str, shape: &str| {
        npy(
            &format!("{{'descr': {kind}, 'fortran_order': {order}, 'shape': {shape}}}"),
            &[0; 8],
        )
    };
    for (name, content, expected) in [
        (
            "t.csv",
            b"1,2\n3,x".to_vec(),
            r#"t.csv has "x" in line 2, column 2, which is not a"#,
        ),
        ("t.csv", b"1,,2".into(), r#"has "" in line 1, column 2"#),
        (
            "t.csv",
            b"1,2\n3".into(),
            "has 1 numbers in line 2, and 2 in each line before it",
        ),
        ("t.tsv", b"1\t1,000".into(), r#"has "1,000" in line 1"#),
        (
            "t.txt",
            b"words alone".into(),
            "has no numbers; to read its bytes",
        ),
        (
            "t.npy",
            b"\x93NUMPY\x02\x00\xff\xff\xff\xff".into(),
            "is not a NumPy array",
        ),
        (
            "t.npy",
            array("'>f8'", "False", "(1,)"),
            "holds no plain little-endian",
        ),
        (
            "t.npy",
            array("[('<f8', '<f8')]", "False", "(1,)"),
            "holds no plain",
        ),
        (
            "t.npy",
            array("'<f4'", "True", "(1, 2)"),
            "is stored by columns",
        ),
        (
            "t.npy",
            array("'<f8'", "False", "(2,)"),
            "has 8 bytes of data, but its header says 16",
        ),
        (
            "t.npy",
            array("'<f8'", "False", "(1, 4294967296, 4294967296)"),
            "is not a NumPy array",
        ),
        (
            "int.bin",
            Vec::new(),
            "would be `int`, which already has a meaning",
        ),
        (
            "p.bin",
            Vec::new(),
            "`params.p` and p.bin would both be `p`",
        ),
    ] {
        let told = arrays(&plain(json!({"params": {"p": "1"}})).input(name, content));
        assert!(told.contains(expected), "{told}");
    }
}

#[test]
fn keys_that_make_no_sense_for_a_kernel_are_found() {
    for (keys, expected) in [
        (
            json!({"params": {"a": "fast"}}),
            r#"params.a: "fast" is not a number"#,
        ),
        (
            json!({"params": {"a": "nan"}}),
            r#"params.a: "nan" is not a finite number"#,
        ),
        (
            json!({"params": {"a": "9223372036854775808"}}),
            "is too large for a `long long`",
        ),
        (
            json!({"params": {"a-b": "1"}}),
            "params.a-b: `a-b` is not a name in C++",
        ),
        (
            json!({"params": {"a": "{node.x}"}}),
            "params.a: a parameter is one number",
        ),
        (
            json!({"params": {"a": "{stages.b.outputs}"}}),
            "params.a: a parameter is one number",
        ),
        (
            json!({"each": {"files": "*"}}),
            "each.files: a kernel cannot open files",
        ),
        (
            json!({"each": {"list": ["1", "a", "b"]}}),
            r#"each.list.1: "a" is not a number"#,
        ),
        (
            json!({"each": {"grid": {"new": ["1"]}}}),
            "each.grid.new: `new` already has a meaning",
        ),
    ] {
        let [finding] = &analyze(&plain(keys).keys).diagnostics[..] else {
            panic!("not one finding for {expected}");
        };
        let told = format!("{}: {}", finding.key, finding.problem);
        assert!(told.contains(expected), "{told}");
    }
    assert_eq!(
        analyze(&Case::of("", "", json!({})).keys).diagnostics[0].key,
        "reduce"
    );
    let sound = analyze(&well_provided().keys);
    assert_eq!((sound.diagnostics.len(), sound.stage_fields.len()), (0, 1));
}

#[test]
fn a_range_that_is_written_with_decimals_gives_floats() {
    for (first, sum) in [("1", 2.0), ("1.0", 3.0)] {
        let keys =
            json!({"each": {"grid": {"s": {"range": [first, "3"]}}}, "reduce": {"v": "sum"}});
        let case = Case::of("double v;", "out.v = s(item) / 2;", keys);
        assert_eq!(case.result(On::Cpu)["v"], sum);
    }
}

#[test]
fn a_header_of_numbers_brings_a_notice() {
    for (table, count) in [("0,1\n0.5,2\n", 1), ("0,1\n1,2\n", 0), ("a,b\n0.5,2\n", 0)] {
        let case = plain(json!({"items": 1})).input("d.csv", table);
        assert_eq!(super::super::arrays::notices(&case.inputs).len(), count);
    }
}
