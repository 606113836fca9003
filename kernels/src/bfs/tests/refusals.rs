//! Files that are bad, ambiguous or too large.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::json;

use super::forms::{arcs, gzip, reading};

const BANNER: &str = "%%MatrixMarket matrix coordinate real general\n";

#[track_caller]
fn refuses(file: impl AsRef<[u8]>, line: u64, words: &str) {
    let shown = String::from_utf8_lossy(file.as_ref())
        .chars()
        .take(200)
        .collect::<String>();
    let Err(refusal) = reading(file, json!({})) else {
        panic!("it was read:\n{shown}");
    };
    let is_right = refusal.starts_with(&format!("g:{line}: ")) && refusal.contains(words);
    assert!(is_right, "{refusal}\n{shown}");
}

#[test]
fn a_bad_line_is_named() {
    refuses("1 2\n2 3\n4\n", 3, "`4` has nothing in column 2");
    refuses("7\n1 2\n2 3\n", 1, "nothing in column 2");
    refuses("a,b\nb,c\n\n,d\n", 4, "nothing in column 1");
    refuses(
        "Ann Lee,Bo Li\nBo Li,Cy Wu\nAnn Lee\n",
        3,
        "nothing in column 2",
    );
    refuses("1\t2\t5\n2\t\t5\n3\t4\t5\n", 2, "nothing in column 2");
    refuses("1 x\n2 3\n3 4\n", 1, "`x` is not a whole number");
    refuses("1 2\n2 3.5\n3 4\n", 2, "`3.5`");
    refuses("1,2\n2,3\n3,1.23457E+11\n", 3, "`1.23457E+11`");
    refuses("from,to\na,\"b\nb,c\n", 2, "never closed");
    refuses(
        format!("1 2\n{}\n", "9".repeat(3 << 20)),
        2,
        "longer than 1 MiB",
    );
    let with_a_line_of = |bytes: usize| format!("1 2\n2 3 {}\n", "x".repeat(bytes - 4));
    refuses(with_a_line_of((1 << 20) + 1), 2, "longer than 1 MiB");
    assert_eq!(arcs(with_a_line_of(1 << 20), json!({})), "1>2 2>3");
    refuses("a,b\n#N/A,2\n2,3\n3,4\n", 2, "a spreadsheet's error");
    refuses("PK\x03\x04", 1, "a zip archive or a workbook");
    refuses([0; 600], 1, "not text");
}

#[test]
fn an_empty_graph_is_refused() {
    for (file, line) in [("", 1), ("# a\n\n", 2), ("source,target\n", 1), (",,\n", 1)] {
        refuses(file, line, "the graph is empty");
    }
    refuses(format!("{BANNER}5 5 0\n"), 2, "the graph is empty");
}

#[test]
fn a_matrix_is_held_to_its_size_line() {
    for (rest, line, words) in [
        (
            "3 3 2\n1 2 1\n",
            2,
            "promises 2 entries, but the file ends at line 3 after 1",
        ),
        (
            "3 3 1\n1 2 1\n2 3 1\n",
            4,
            "beyond the 1 that line 2 promises",
        ),
        ("3 3 1\n1 4 1\n", 3, "outside the 3 by 3 matrix"),
        ("3 3 1\n0 1 1\n", 3, "counts from 1"),
        ("3 3 1\n1 2\n", 3, "has no value"),
        ("3 3 1\n1 b 1\n", 3, "two whole numbers"),
        ("3 3\n", 2, "three whole numbers"),
        ("", 1, "ends before its size line"),
        (
            "100000001 100000001 1\n1 2 1\n",
            2,
            "more than 100000000 vertices",
        ),
        (
            "3 3 99999999999999999999999\n",
            2,
            "more than 1000000000 edges",
        ),
        (
            "100000000 100000000 1000000000\n1 2 1\n",
            2,
            "promises 1000000000 entries",
        ),
    ] {
        refuses(format!("{BANNER}{rest}"), line, words);
    }
    refuses(
        "%%MatrixMarket matrix array real general\n1 1\n1\n",
        1,
        "`coordinate`",
    );
}

#[test]
fn a_broken_or_swelling_gzip_is_refused() {
    let rows: String = (0..100_000).map(|n| format!("{n} {}\n", n + 1)).collect();
    let mut packed = gzip(rows.as_bytes());
    let end = packed.len();
    refuses(&packed[..end - 3], 100_001, "truncated");
    refuses(&packed[..5], 1, "truncated");
    let refusal = reading(&packed[..end / 2], json!({})).err().unwrap();
    assert!(
        refusal.contains("truncated") && !refusal.starts_with("g:1:"),
        "{refusal}"
    );
    packed[end - 1] = 0xff;
    assert!(
        reading(&packed, json!({}))
            .err()
            .unwrap()
            .contains("damaged")
    );

    // 8 GiB, if it were all unpacked.
    let bomb = gzip(&b"1 2\n".repeat(1 << 20)).repeat(2048);
    assert!(
        reading(bomb, json!({}))
            .err()
            .unwrap()
            .contains("more than 200 times its size")
    );
}

#[test]
fn an_ambiguity_names_the_key_that_settles_it() {
    let wide = format!("{BANNER}1 2 1\n1 2 1\n");
    for (file, line, keys, expected) in [
        (
            "person,friend\nAl,Bo\nBo,Cy\n",
            1,
            json!({"header": true}),
            "Al>Bo Bo>Cy",
        ),
        (
            "Ed,Flo\nAl,Bo\n",
            1,
            json!({"header": false}),
            "Al>Bo Ed>Flo",
        ),
        (
            "1 2\n2 3\n3 hub\n",
            3,
            json!({"ids": "names"}),
            "1>2 2>3 3>hub",
        ),
        ("Roads 2024\n1 2\n2 3\n", 1, json!({"skip": 1}), "1>2 2>3"),
        (
            "0.5 1 2\n1.5 2 3\n",
            1,
            json!({"columns": ["2", "3"]}),
            "1>2 2>3",
        ),
        (
            "from to\n1 a b\n2 b c\n",
            1,
            json!({"columns": ["2", "3"]}),
            "a>b b>c",
        ),
        (
            "al,bo\nbo,cy\n#cy,al\n",
            3,
            json!({"comments": false}),
            "#cy>al al>bo bo>cy",
        ),
        (
            "al,bo\nbo,cy\n#cy,al\n",
            3,
            json!({"comments": true}),
            "al>bo bo>cy",
        ),
        (
            "a b\nb c\nc\tNew York\n",
            3,
            json!({"columns": ["2", "1"]}),
            "New>c b>a c>b",
        ),
        (
            "source,target\ntarget,sink\n",
            1,
            json!({"header": true}),
            "target>sink",
        ),
        (&wide, 2, json!({"bipartite": true}), "left:1>right:2"),
    ] {
        let key = keys.as_object().unwrap().keys().next().unwrap();
        refuses(file, line, &format!("`{key}"));
        assert_eq!(arcs(file, keys), expected);
    }
    refuses(";A;B\nA;0;1\nB;1;0\n", 1, "adjacency matrix");
    refuses("0,1,1\n1,1,0\n1,0,0\n", 1, "adjacency matrix");
    refuses("0 7 2\n7 0 0\n2 0 0\n", 1, "adjacency matrix");
    refuses("0 1 2 3\n1 0 2\n2 0 1 4\n3 0\n4 2\n", 1, "adjacency list");
    refuses(
        "source,target\n#rust,#go\nrust,go\ngo,zig\n",
        2,
        "a comment or an edge",
    );
    refuses("#rust,zig\nrust,go\ngo,zig\n", 1, "a comment or an edge");
    assert_eq!(
        arcs("#From To\n#Saved today\nrust go\ngo zig\n", json!({})),
        "go>zig rust>go"
    );
    let by_name = json!({"columns": ["Boss", "who"]});
    assert_eq!(
        arcs("Staff\nwho,age,boss\nAl,30,Bo\n", by_name.clone()),
        "Bo>Al"
    );
    assert!(
        reading("a,b\n1,2\n", by_name)
            .err()
            .unwrap()
            .contains("names `Boss`")
    );
    assert_eq!(
        arcs("a,b c\nc d,e\n", json!({"separator": "space"})),
        "a,b>c c>d,e"
    );
}

#[test]
fn other_forms_of_a_graph_do_not_pass_for_a_list_of_edges() {
    for (file, line, words) in [
        (
            "Al\tpp\tBo\nBo\tpp\tCy\nCy\tpp\tAl\n",
            1,
            "may hold vertices",
        ),
        ("al -> bo\nbo -> cy\ncy -> al\n", 1, "may hold vertices"),
        ("a 1 2 7\na 2 3 7\na 3 1 7\n", 1, "may hold vertices"),
        (
            "Al Li E1 {}\nAl Li E2 {}\nBo Wu E1 {}\n",
            1,
            "may hold vertices",
        ),
        ("[0, 1]\n[1, 2]\n[2, 0]\n", 1, "JSON"),
        ("[[0, 1], [1, 2]]", 1, "JSON"),
        ("{\"u\": 0, \"v\": 1}\n{\"u\": 1, \"v\": 2}\n", 1, "JSON"),
        ("0 2\n1 {}\n2 {}\n1 1\n2 {}\n2 0\n", 1, "adjacency list"),
        (
            "0 0 1 2 3 4 5 6 7\n1 2 2 3 4 5 6 7 8\n",
            1,
            "one edge a column",
        ),
        ("Id,Label\n0,Al\n1,Bo\n", 1, "table of vertices"),
        ("4 5\n1 2\n2 3\n3 4\n4 1\n1 3\n", 1, "or count"),
    ] {
        refuses(file, line, words);
    }
    for (lookalike, edges) in [
        ("Al,Bo,1\nAl,Cy,1\nAl,Di,2\n", 3),
        ("1 3 4\n1 4 1\n2 4 5\n", 3),
        ("0 1 3\n0 2 1\n0 3 2\n", 3),
        ("1 2 1\n2 3 2\n3 4 3\n4 1 4\n", 4),
        ("10 20 1\n10 21 2\n11 22 1\n", 3),
        ("0 1 0 {}\n0 1 1 {}\n1 2 0 {}\n", 2),
        ("1 2 5 100 7\n2 3 6 101 8\n", 2),
        ("id,label\n1,2\n2,3\n", 2),
        ("5 4 0.5\n0 1 0.5\n1 2 1\n2 3 1\n3 4 2\n", 5),
        ("0 1\na b\nb c\n", 3),
    ] {
        assert_eq!(arcs(lookalike, json!({})).split(' ').count(), edges);
    }
    let from_r = "\"from\" \"to\"\n\"1\" \"a\" \"b\"\n\"2\" \"b\" \"c\"\n";
    let refusal = reading(from_r, json!({"columns": ["from", "to"]}));
    assert!(refusal.err().unwrap().contains("as numbers"));
}

#[test]
fn columns_that_may_not_be_the_ends_are_refused_until_named() {
    for (file, columns) in [
        ("10 part_of 11\n11 kind_of 12\n", ["1", "3"]),
        ("10 7 11\n11 8 12\n", ["1", "3"]),
        ("0,10,11\n1,11,12\n", ["2", "3"]),
        ("2020-01-05 10 11\n2020-01-06 11 12\n", ["2", "3"]),
        ("10,ten,11,eleven\n11,eleven,12,twelve\n", ["1", "3"]),
        (
            "year,seller,buyer\n2020,10,11\n2020,11,12\n",
            ["seller", "buyer"],
        ),
        (
            "id,friend,since\n10,11,1999\n11,12,2004\n",
            ["id", "friend"],
        ),
        ("drug,target,source\n10,11,a\n11,12,b\n", ["drug", "target"]),
        (
            "a,b,from,to\n10,11,1999,2004\n11,12,2004,2009\n",
            ["a", "b"],
        ),
        ("From Node To Node Weight\n10 11 5\n11 12 5\n", ["1", "2"]),
        ("\"from\" \"to\"\n\"4\" 10 11\n\"9\" 11 12\n", ["2", "3"]),
    ] {
        refuses(file, 1, "`columns`");
        assert_eq!(arcs(file, json!({"columns": columns})), "10>11 11>12");
    }
    refuses(
        "0 0 1\n1 0 2\n2 1 2\n3 2 3\n",
        1,
        "column 3 may hold vertices",
    );
    refuses("Al likes tea\nBo likes jam\nBo hates tea\n", 1, "`columns`");
    let reversed = reading("to_city,from_city\n1,2\n", json!({"directed": true}));
    assert!(reversed.err().unwrap().contains("target may come first"));
}

#[test]
fn a_row_that_may_be_no_edge_or_another_edge_is_refused() {
    for (file, line, key) in [
        ("a,b\nb,\\N\nc,\\N\n", 2, "`ids: names`"),
        ("from,to\nAl,Bo\nTo,From\nCy,Bo\n", 3, "`ids: names`"),
        ("from,to\nAl,Bo\nLee, Ann,Bo\nBo,Cy\n", 3, "`columns`"),
        ("from,to\nAl,Room # 5\n", 2, "`comments`"),
        ("from,to\nAl,Bo\n//cdn.org,Bo\n", 3, "`comments`"),
        ("u,v\na,b\nb,c\n", 1, "`header"),
        ("4 4 3\n1 2\n1 3\n3 4\n", 1, "`header"),
        ("a b 0,5\nb c 1,5\n", 1, "`separator`"),
    ] {
        refuses(file, line, key);
    }
    // Al is a vertex only beyond the rows that are sampled.
    let rows: String = (0..300).map(|n| format!("p{n},p{},1\n", n + 1)).collect();
    refuses(format!("Al,Bo,few\n{rows}Al,p0,1\n"), 1, "`header");
}

#[test]
fn no_jumble_of_a_file_panics() {
    let pieces = "1~23~007~-~.~e~a~é~source~to~ ~\t~,~;~|~\"~'~(~)~{~}~#~%~\n~\n~\n~\r~\0~\u{feff}";
    let pieces: Vec<_> = pieces
        .split('~')
        .chain([BANNER, "3 3 1\n", "1 2\n"])
        .collect();
    let keys = [
        json!({}),
        json!({"header": true}),
        json!({"columns": ["3", "1"], "skip": 1}),
    ];
    let (random, mut read) = (&mut Pcg64::seed_from_u64(0), 0);
    for round in 0..20_000 {
        let length = random.random_range(0..24);
        let file: String = (0..length)
            .map(|_| pieces[random.random_range(0..pieces.len())])
            .collect();
        match reading(&file, keys[round % keys.len()].clone()) {
            Ok(_) => read += 1,
            Err(refusal) => assert!(refusal.starts_with("g:"), "{refusal}"),
        }
    }
    assert!(read > 100, "{read}");
}
