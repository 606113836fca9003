use std::collections::BTreeMap;
use std::sync::Arc;

use hetmr_schemas::device::{Cpu, Gpu};
use hetmr_schemas::digest::sha256;
use hetmr_schemas::files::{Bundle, File};
use hetmr_schemas::partial::Partial;
use serde_json::{Value, json};

use super::*;
use crate::{Folder, Inputs, Rows, Total};

fn work(keys: Value) -> Work {
    serde_json::from_str(&keys.to_string()).unwrap()
}

fn catalog(keys: Value) -> Catalog {
    Catalog::new(&work(keys), &Inputs::default()).unwrap()
}

fn lines(bytes: &[u8]) -> Result<Vec<String>, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.txt"), bytes).unwrap();
    let file = json!({"name": "a.txt", "bytes": 0, "sha256": sha256(bytes)});
    let file: File = serde_json::from_str(&file.to_string()).unwrap();
    let bundle = Bundle {
        files: vec![file],
        ..Bundle::default()
    };
    let inputs = Inputs {
        bundles: Arc::new(BTreeMap::from([("each.lines".into(), bundle)])),
        file_store: Arc::new(Folder(folder.path().into())),
        ..Inputs::default()
    };
    let catalog = Catalog::new(&work(json!({"each": {"lines": "a.txt"}})), &inputs);
    let catalog = catalog.map_err(|error| error.to_string())?;
    Ok(catalog.numbers().map(|n| catalog.item(n).text()).collect())
}

#[test]
fn segments_cover_a_range_once_even_at_the_largest_numbers() {
    let frames = catalog(json!({"items": {"first": 1, "last": 10}, "segment": 4}));
    let cut: Vec<_> = (0..4).map(|n| frames.items_of(n).ok()).collect();
    assert_eq!(cut, [Some(1..5), Some(5..9), Some(9..11), None]);
    assert_eq!(
        [0, 1, 10, 11].map(|n| frames.segment_of(n)),
        [None, Some(0), Some(2), None]
    );

    let vast = catalog(json!({"items": 1u64 << 63, "segment": i64::MAX}));
    assert_eq!(vast.shape("k", false).segments, 2);
    assert_eq!(vast.items_of(1).unwrap(), (1 << 63) - 1..1 << 63);
    assert!(vast.items_of(u64::MAX).is_err());
}

#[test]
fn a_grid_keeps_its_values_as_written_and_its_last_name_varies_fastest() {
    let grid = catalog(json!({"each": {"grid": {"v": ["3.10", "007"], "lr": ["1e-4", "true"]}}}));
    let points: Vec<_> = grid.numbers().map(|n| grid.item(n).text()).collect();
    let expected = [
        r#"{"lr":1e-4,"v":3.10}"#,
        r#"{"lr":1e-4,"v":"007"}"#,
        r#"{"lr":true,"v":3.10}"#,
        r#"{"lr":true,"v":"007"}"#,
    ];
    assert_eq!(points, expected);
}

#[test]
fn the_cut_changes_with_the_items_and_reducers_alone() {
    let cut = |keys| catalog(keys).shape("k", false).cut;
    let plain = cut(json!({"each": {"list": ["a", "b"]}}));
    assert_eq!(
        plain,
        cut(json!({"each": {"list": ["a", "b"]}, "retries": 9}))
    );
    assert_ne!(plain, cut(json!({"each": {"list": ["b", "a"]}})));
    assert_ne!(
        plain,
        cut(json!({"each": {"list": ["a", "b"]}, "reduce": {"n": "sum"}}))
    );
}

#[test]
fn lines_read_alike_however_they_were_saved() {
    let windows = "\u{feff}a b\r\n\r\n \t\r\n é\r\r\n\u{feff}z\r\u{1a}";
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in ["a b\n é\nz".as_bytes(), windows.as_bytes(), &utf16] {
        assert_eq!(lines(bytes).unwrap(), ["a b", " é", "z"]);
    }
    for (bytes, words) in [
        (&b"ab\n\ncaf\xe9\n"[..], "line 3"),
        (b"abcd\nb\0c", "line 2"),
        (b"\n \n", "only blank lines"),
        (&[b'x'; 70_000], "64 KiB"),
    ] {
        let error = lines(bytes).unwrap_err();
        assert!(error.contains("a.txt") && error.contains(words), "{error}");
    }
}

#[test]
fn only_exact_known_names_are_replaced() {
    let work = work(json!({"each": {"grid": {"lr": ["1"]}}}));
    for (text, filled, warnings) in [
        ("{start}-{end}é{lr}", "#-#é#", 0),
        (r#"{"a":{"b":{item}}}"#, r#"{"a":{"b":#}}"#, 0),
        ("{{start}} {{other}} {{seed}", "{start} {{other}} {#", 0),
        ("${out} ${HOME} {print $1} {} {x} a{2} {", "", 1),
        ("{node.data}/{stages.a.outputs}", "#/#", 0),
        (
            "{strat} { end } {ITEM} {lrr} {nodes.data} {stage.a.b} {stages.a}",
            "",
            7,
        ),
    ] {
        let (template, mut analysis) = (Template::parse(text, &work), crate::Analysis::default());
        let filled = if filled.is_empty() { text } else { filled };
        let text_of = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Name(_) => "#".into(),
        };
        assert_eq!(template.fill(text_of), filled);
        template.analyze("run.0", &mut analysis);
        assert_eq!(analysis.diagnostics.len(), warnings, "{text}");
    }
}

#[test]
fn each_mistake_in_the_shared_keys_is_found_at_its_key() {
    let axis = vec!["1"; 300];
    for (keys, key) in [
        (json!({"each": {"lines": "a", "skip": 1}}), "each.skip"),
        (json!({"table": "t.xlsx"}), "table"),
        (json!({"reduce": {"x": ["sum", "sum"]}}), "reduce.x"),
        (json!({"reduce": {"x": {"quantiles": [50]}}}), "reduce.x"),
        (json!({"reduce": {"x": {"stack": "../x.npy"}}}), "reduce.x"),
        (
            json!({"reduce": {"x": "collect"}, "table": "x.jsonl"}),
            "table",
        ),
        (
            json!({"reduce": {"x": "sum"}, "until": {"stderr": {"x": 1}}}),
            "until",
        ),
        (json!({"each": {}}), "each"),
        (json!({"each": {"lines": "a", "files": "b"}}), "each"),
        (json!({"each": {"lines": "a", "root": "b"}}), "each.root"),
        (
            json!({"each": {"files": "a", "root": "{item}"}}),
            "each.root",
        ),
        (json!({"each": {"files": "a", "send": false}}), "each.send"),
        (json!({"items": {"first": 5, "last": 4}}), "items.last"),
        (json!({"each": {"grid": {}}}), "each.grid"),
        (
            json!({"each": {"grid": {"a": axis, "b": axis, "c": axis}}}),
            "each.grid",
        ),
        (json!({"each": {"grid": {"a": []}}}), "each.grid.a"),
        (json!({"each": {"grid": {"out": ["1"]}}}), "each.grid.out"),
        (
            json!({"each": {"list": [{"a": "1"}, {"b": "1"}]}}),
            "each.list.1",
        ),
        (json!({"reduce": {"../a": "collect"}}), "reduce.../a"),
        (json!({"timeout": "0s"}), "timeout"),
    ] {
        let diagnostics = analyze(&work(keys)).diagnostics;
        assert_eq!(
            diagnostics.iter().map(|it| &it.key).collect::<Vec<_>>(),
            [key]
        );
    }
}

#[test]
fn smaller_devices_sit_out() {
    let cpu = Device::Cpu(Cpu {
        model: "cpu".into(),
        threads: 4,
    });
    let gpu = Device::Gpu(Gpu {
        index: 0,
        uuid: "GPU-1".into(),
        model: "gpu".into(),
        capability: [8, 0],
        multiprocessors: 1,
        memory_bytes: 8 << 30,
        driver: String::new(),
    });
    for (keys, threads) in [
        (json!({}), [Some(1), Some(1)]),
        (json!({"devices": "gpu"}), [None, Some(1)]),
        (json!({"devices": "cpu"}), [Some(1), None]),
        (json!({"resources": {"threads": "all"}}), [Some(4), Some(1)]),
        (json!({"resources": {"threads": 5}}), [None, Some(5)]),
        (
            json!({"resources": {"gpu_memory": "8GiB"}}),
            [None, Some(1)],
        ),
        (json!({"resources": {"gpu_memory": "9GB"}}), [None, None]),
    ] {
        let work = work(keys);
        assert_eq!([&cpu, &gpu].map(|it| threads_on(&work, it).ok()), threads);
    }
}

#[test]
fn collected_values_are_written_with_their_items_in_one_form() {
    struct Two;
    impl Rows for Two {
        fn each(
            &self,
            _: &str,
            visit: &mut dyn FnMut(u64, &str) -> std::io::Result<()>,
        ) -> std::io::Result<()> {
            visit(0, r#"{"b": 1, "a": [2.5]}"#).and_then(|()| visit(1, "null"))
        }
    }
    let keys = json!({"each": {"list": ["x", "7"]}, "reduce": {"v": "collect"}});
    let folder = tempfile::tempdir().unwrap();
    let value = Partial::default();
    let fields = finish(&catalog(keys), &Total::new(&value, &Two, folder.path())).unwrap();
    let text = std::fs::read_to_string(folder.path().join("v.jsonl")).unwrap();
    let expected = [
        r#"{"item":"x","value":{"a":[2.5],"b":1}}"#,
        r#"{"item":7,"value":null}"#,
    ];
    assert_eq!(text.lines().collect::<Vec<_>>(), expected);
    let summary = json!({"file": "v.jsonl", "count": 2, "sha256": sha256(text.as_bytes())});
    assert_eq!(fields["v"], summary);
}
