//! One graph in the many forms that files have.

use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::bfs::read::{GraphFile, read};

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn reading(file: impl AsRef<[u8]>, mut keys: Value) -> Result<GraphFile, String> {
    keys["graph"] = "g".into();
    let keys = serde_json::from_value(keys).unwrap();
    let read = read(Box::new(file.as_ref()), "g", &keys).map_err(|error| error.to_string())?;
    read.ambiguity.clone().map_or(Ok(read), Err)
}

/// The arcs, as in `1>2 2>3`.
#[track_caller]
pub fn arcs(file: impl AsRef<[u8]>, mut keys: Value) -> String {
    keys["directed"] = true.into();
    let shown = String::from_utf8_lossy(file.as_ref())
        .chars()
        .take(300)
        .collect::<String>();
    let read = reading(file, keys).unwrap_or_else(|error| panic!("{error}\n{shown}"));
    let mut arcs = Vec::new();
    for from in 0..read.graph.vertices() as u32 {
        let arc = |&to| format!("{}>{}", read.names.get(from), read.names.get(to));
        arcs.extend(read.graph.outgoing.of(from).iter().map(arc));
    }
    arcs.sort();
    arcs.join(" ")
}

#[test]
fn numbered_tables_are_read_alike() {
    for file in [
        "1 2\n2 30\n30 4\n",
        "1\t2\r\n2  30 \r\n\r\n 30 4",
        "1 2\r2 30\r30 4\r\x1a",
        "\u{feff}1,2\n2, 30\n30,4,\n,,\n",
        "# Directed graph\n# FromNodeId\tToNodeId\n1\t2\n2\t30\n# more\n30\t4\n",
        "% asym posweighted\n% 3 4 4\n1 2 1 99\n2 30 .5 100\n30 4 2 101\n",
        "1 2 {'weight': 3, 'to': 'x'}\n2 30 {}\n30 4 {'a': 1, 'b': 2}\n",
        "1 2 0,5\n2 30 1,5\n30 4 2,5\n",
        "1;2;0,5\n2;30;1,5\n30;4;2,5\n",
        "1|2\n2|30 # last but one\n30|4\n",
        "id_1,id_2\n1,2\n2,30\nid_1,id_2\n30,4\n",
        "sep=;\nRoads of the north\nRows;3\n\nhere;there\n1;2\n2;30\n30;4\n",
        "A list of some roads\n\n1 2\n2 30\n30 4\n",
        "Id,Label,Target,Source\n0,\"a,\n\"\"b\"\"\n7,8\",2,1\n1,c,30,2\n2,,4,30\n",
        "1,2,\"a\n7,8\n\"\n2,30,b\n30,4,c\n",
        ",a,b\n0,1,2\n1,2,30\n2,30,4\n",
        "Ends,,Values\nsource,target,weight\n1,2,5\n2,30,5\n30,4,5\n",
        "weight,a,b\n0.5,1,2\n1,2,30\n2.5,30,4\n",
        "\"1\",\"2\"\n \"2\" , \"30\"\n'30','4'\n",
        "1.0,2.0\n2.0,30.0\n30.0,4.0\n",
        "1.000000e+00 2.000000e+00\n2.000000e+00 3e+01\n3.000000e+01 4\n",
        "#weight\ttarget\tsource\n5\t2\t1\n5\t30\t2\n5\t4\t30\n",
        "<NODES> 4\n\n~\tinit\tterm\tcapacity\t;\n\t1\t2\t9\t;\n\t2\t30\t9\t;\n\t30\t4\t9\t;\n",
        "~ init term capacity ;\n 1 2 9 ;\n 2 30 9 ;\n 30 4 9 ;\n",
        "\t1\t\t2\n\t2\t\t30\n\t30\t\t4\n",
        "```\n1 2\n2 30\n30 4\n```\n",
        "| from | to |\n|:---|---:|\n| 1 | 2 |\n| 2 | 30 |\n| 30 | 4 |\n",
        ",0,1\n0,1,2\n1,2,30\n2,30,4\n",
        "%%MatrixMarket matrix coordinate real general\n%\n30 30 3\n1 2 -1\n2 30 0\n\n30 4 1e3\n",
        "%MatrixMarket MATRIX Coordinate Pattern General\r\n30 30 3\r\n1 2\r\n2 30\r\n30 4",
    ] {
        assert_eq!(arcs(file, json!({})), "1>2 2>30 30>4", "{file}");
        assert_eq!(
            arcs(gzip(file.as_bytes()), json!({})),
            "1>2 2>30 30>4",
            "{file}"
        );
    }
}

#[test]
fn named_tables_are_read_alike() {
    let plain = "Ann Lee,Zoë\nZoë,Bo\nBo,Ann Lee\n";
    let utf16 = |mark: &str, bytes: fn(u16) -> [u8; 2]| {
        Vec::from_iter(format!("{mark}{plain}").encode_utf16().flat_map(bytes))
    };
    let texts = [
        plain,
        "Ann Lee\tZoe\u{308}\nZoë\tBo\nBo\tAnn\u{a0}Lee\n",
        "\"Ann Lee\" Zoë\nZoë Bo\nBo \"Ann Lee\"\n",
        "0,1\nAnn Lee,Zoë\nZoë,Bo\nBo,Ann Lee\n",
        "| source | target |\n| --- | --- |\n| Ann Lee | Zoë |\n| Zoë | Bo |\n| Bo | Ann Lee |\n",
        "Friends, 2024\n\nTo;From;Note\nZoë;Ann Lee;a, b\nBo;Zoë;c, d\nAnn Lee;Bo;e, f\n",
        "My friends\nperson,friend,years\nAnn Lee,Zoë,1\nZoë,Bo,2\nBo,Ann Lee,3\n",
        "Source,Target,Type,Id,Label,Weight\nAnn Lee,Zoë,Directed,0,,1.0\nZoë,Bo,Directed,1,,1.0\n\
         Bo,Ann Lee,Directed,2,,1.0\n",
    ];
    let encoded = [
        b"Ann Lee,Zo\xeb\nZo\xeb,Bo\nBo,Ann Lee\n".to_vec(),
        utf16("\u{feff}", u16::to_le_bytes),
        utf16("", u16::to_be_bytes),
        gzip(&utf16("\u{feff}", u16::to_be_bytes)),
        plain
            .chars()
            .flat_map(|c| u32::from(c).to_le_bytes())
            .collect(),
        [gzip(&plain.as_bytes()[..9]), gzip(&plain.as_bytes()[9..])].concat(),
    ];
    for file in texts.map(Vec::from).into_iter().chain(encoded) {
        assert_eq!(arcs(&file, json!({})), "Ann Lee>Zoë Bo>Ann Lee Zoë>Bo");
    }
}

#[test]
fn ids_keep_their_spelling() {
    for (file, expected) in [
        (
            "6815202436 116374117927631468606\n-5 007\n",
            "-5>007 6815202436>116374117927631468606",
        ),
        (
            "9223372036854775807 9223372036854775808\n",
            "9223372036854775807>9223372036854775808",
        ),
        (
            "(0, 0) (0, 1) {}\n(0, 1) (1, 1) {}\n",
            "(0, 0)>(0, 1) (0, 1)>(1, 1)",
        ),
        ("node1,node2\nnode3,node4\n", "node1>node2 node3>node4"),
        ("a b\nc d\n", "a>b c>d"),
        ("17,pen\n18,pen\n18,ink\n", "17>pen 18>ink 18>pen"),
        (
            "from,to\nO'Neil,'t Hooft\n\"a \"\"b\"\"\",5\" nail\n",
            "O'Neil>'t Hooft a \"b\">5\" nail",
        ),
        (
            "% bip unweighted\n1 1\n2 1\n",
            "left:1>right:1 left:2>right:1",
        ),
        (
            "%%MatrixMarket matrix coordinate pattern symmetric\n3 3 2\n2 1\n3 3\n",
            "1>2 2>1",
        ),
    ] {
        assert_eq!(arcs(file, json!({})), expected);
    }
}

#[test]
fn nothing_is_lost_where_blocks_meet() {
    for shift in 0..20 {
        let rows = (0..60_000).map(|n| format!("\u{feff}😀{n},😀{}\r\n", n + 1));
        let text = "#".repeat(shift) + "\r\n" + &rows.collect::<String>();
        let wide = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        for file in [text.as_bytes(), &wide] {
            let graph = reading(file, json!({})).unwrap().graph;
            assert_eq!((graph.vertices(), graph.edges()), (60_001, 60_000));
        }
        let refusal = reading(text + "alone", json!({})).err().unwrap();
        assert!(refusal.starts_with("g:60002: "), "{refusal}");
    }
    let long_preamble = "# remark\n".repeat(300_000) + "1 2\n";
    assert_eq!(arcs(long_preamble, json!({})), "1>2");
}

#[test]
fn a_quoted_field_may_span_blocks() {
    let note = "7,8\n".repeat(20_000);
    let rows = (10..70).map(|n| format!("{n},{},\"{note}\"\n", n + 1));
    let file = reading(rows.collect::<String>(), json!({"columns": ["1", "2"]})).unwrap();
    assert_eq!((file.graph.vertices(), file.graph.edges()), (61, 60));
}

#[test]
fn notices_say_what_was_read_dropped_and_guessed() {
    let notices = |file: &str| reading(file, json!({})).unwrap().notices;
    assert_eq!(
        notices("Roads\nSource,Target,Type\n1,2,Directed\n2,1,Directed\n3,3,Directed\n"),
        [
            "g: read 3 vertices and 1 undirected edge (comma-separated, header in line 2, columns 1 `Source` and 2 `Target`)",
            "g: dropped 1 self-loop and 1 repeated edge",
            "g: title rows skipped: 1, starting in line 1",
            "g: it calls its edges directed; `directed: true` follows them one way",
        ]
    );
    for (file, words) in [
        ("# Nodes: 5 Edges: 9\n1 2\n", "it may be cut short"),
        ("1 2 3\n", "columns 1 and 2 of 3; `columns` picks others"),
        ("Bo,Al\nAl,bo\n", "`Bo` and `bo` are spelled differently"),
        (
            "1 2\n#2 3\n3 4\n% 4 5\n",
            "comments skipped: 2, starting in line 2",
        ),
        (
            "u,v\n1,2\nu,v\n2,3\n",
            "repeated headers skipped: 1, starting in line 3",
        ),
        (
            "1 2 7\n1 7\n2 3 7\n",
            "unusual number of fields: 1, starting in line 2",
        ),
        ("0,1\n1,2\n0,2\n", "`0,1` is read as an edge"),
        ("4 3\n1 2\n2 3\n1 4\n", "`4 3` is read as an edge"),
        ("n1,n2\nn3,n4\nn4,n5\n", "`n1,n2` is read as an edge"),
        ("from,to\n\"NA\",\"ZA\"\n", "`NA` is read as a vertex"),
        ("2 1\n1 -1\n", "`-1` is read as a vertex"),
    ] {
        let notices = notices(file).join("\n");
        assert!(notices.contains(words), "{notices}");
    }
    let undirected = reading("% sym unweighted\n1 2\n", json!({"directed": true}));
    assert!(undirected.unwrap().notices[2].contains("calls its edges undirected"));
}
