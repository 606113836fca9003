use serde_json::json;

use super::*;

fn read(name: &str, bytes: impl AsRef<[u8]>, each: Value) -> Result<Value, Mistake> {
    let table = Table::parse(name, bytes.as_ref(), &serde_json::from_value(each).unwrap())?;
    let row = |at| Value::from_iter(table.row(at).map(|(name, cell)| (name, cell.value())));
    Ok((0..table.count() as usize).map(row).collect())
}

#[test]
fn a_table_as_people_save_it_has_the_items_of_a_clean_one() {
    let clean = json!([{"id": "007", "note": "a;b"}, {"id": "1.50", "note": "é"}]);
    let utf16 = "\u{feff}id\tnote\r\n007\ta;b\r\n1.50\té\r\n".encode_utf16();
    let utf16: Vec<_> = utf16.flat_map(u16::to_le_bytes).collect();
    assert_eq!(read("t.txt", utf16, json!({})), Ok(clean.clone()));
    for (text, each) in [
        ("id,note\n007,a;b\n1.50,é", json!({})),
        (
            "\u{feff}id;note\r\n007;\"a;b\"\r\n;\r\n\r\n1.50;é\r\n",
            json!({}),
        ),
        (
            "\n\"id\",\"note\",,\r\"007\",\"a;b\",,\r,,,\r1.50,é\r",
            json!({}),
        ),
        ("id, note\n007, a;b\n1.50, é\n", json!({})),
        (
            "Plate \"7\n\nid|note\n007|a;b\n1.50|é\n",
            json!({"skip": 1}),
        ),
        (
            "x,x\n007,a;b\n1.50,é\n",
            json!({"skip": 1, "columns": ["id", "note"]}),
        ),
        (
            "id\tnote\n007   a;b\n1.50  é\n",
            json!({"separator": "space"}),
        ),
    ] {
        assert_eq!(read("t.csv", text, each), Ok(clean.clone()), "{text:?}");
    }
    let commas = read("t.tsv", "id,note\n007,a;b\n1.50,é", json!({}));
    assert_eq!(commas, Ok(clean));
    let typed = read(
        "t.jsonl",
        "{\"a\": 1, \"b\": [2]}\n\n{\"b\": null, \"a\": \"1\"}",
        json!({}),
    );
    assert_eq!(
        typed,
        Ok(json!([{"a": 1, "b": [2]}, {"a": "1", "b": null}]))
    );
}

#[test]
fn a_doubtful_header_brings_a_notice() {
    let each = serde_json::from_value(json!({})).unwrap();
    let doubt = |text: &str| {
        Table::parse("t.csv", text.as_bytes(), &each)
            .unwrap()
            .doubt()
    };
    assert!(
        doubt("Plate 7, March\nid,dose\nA,1\n")
            .unwrap()
            .contains("`skip`")
    );
    assert!(doubt("A,1\nB,2\nC,3\n").unwrap().contains("no header"));
    assert_eq!(doubt("id,dose\nA,1\nB,2\n"), None);
}

#[test]
fn a_mistake_has_its_line_and_the_key_that_settles_it() {
    for (text, line, words) in [
        (&b"Samples\n\na;b\n1;2\n"[..], 3, "add `skip: 1`"),
        (b"\nSamples,,\na,b,c\n1,2,3\n", 3, "add `skip: 2`"),
        (
            b"a,b\n1,\"x\ny\"\n\n\n3\n",
            6,
            "has 1 cell, but the header in line 1 has 2",
        ),
        (b"a,b\n1,2\n3,4,5\n", 3, "has 3 cells"),
        (
            b"a,b,a\n1,2,3\n",
            1,
            "`a` is repeated; fix the header, or name the columns",
        ),
        (b",a\n0,1\n", 1, "column 1 has no name"),
        (b"1,2\n3,4\n", 1, "`columns: [...]`"),
        (
            b"a,b;c\n1,2;3\n",
            1,
            "`separator: comma` or `separator: semicolon`",
        ),
        (b"a,b\n1,2\n3,\"4\n5,6\n", 3, "never closed"),
        (b"a,b\n1,\"5 inch\n2,x\n3,\"y\"\n", 2, "not closed before"),
        (b"a, b\n1, \"x y\"\n", 2, "remove the space"),
        (b"# by LIMS, v2\n# more\na,b\n1,2\n", 1, "`skip: 2`"),
        (b"sep=;\na\n1\n", 1, "`skip: 1`"),
        (b"a,b\n1,2\na,b\n", 3, "repeats the column names"),
        (b"a,b\n1,\xe9\n", 2, "not UTF-8"),
        (b"a,b\n", 1, "no rows"),
        (b"", 1, "no rows"),
    ] {
        let (found, problem) = read("t.csv", text, json!({})).unwrap_err();
        assert!(
            found == line && problem.contains(words),
            "{found}: {problem}"
        );
    }
    let ragged = read("t.jsonl", "{\"a\": 1}\n{\"a\": 1, \"b\": 2}", json!({})).unwrap_err();
    assert!(ragged.0 == 2 && ragged.1.contains("`b`"));
}

#[test]
fn any_text_is_refused_with_a_line_that_it_has_or_gives_whole_rows() {
    use rand::{Rng, SeedableRng};
    let pieces = [
        "a", "é", "1", ",", ";", "\t", " ", "\"", "\n", "\r\n", "# ", "\u{feff}",
    ];
    let (mut rng, each) = (
        rand_pcg::Pcg64::seed_from_u64(0),
        serde_json::from_value(json!({})).unwrap(),
    );
    for _ in 0..20_000 {
        let length = rng.random_range(0..24);
        let text =
            String::from_iter((0..length).map(|_| pieces[rng.random_range(0..pieces.len())]));
        match Table::parse("t.csv", text.as_bytes(), &each) {
            Ok(table) => {
                table.doubt();
                assert_eq!(table.cells.len() % table.columns.len(), 0, "{text:?}");
            }
            Err((line, _)) => assert!(line <= text.lines().count() + 1, "{text:?}"),
        }
    }
}
