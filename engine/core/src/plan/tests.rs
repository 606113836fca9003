//! Plans as people write them, and as they get them wrong.

use hetmr_schemas::node::Cpus;
use hetmr_schemas::plan::Plan;
use serde_json::json;

use super::*;

const CLEAN: &str = "\
problem:
  kind: nqueens
  size: 12
nodes:
  - {name: a, gpus: none, cpus: 2, env: {V: '1.10'}}
  - {name: b, gpus: none, cpus: 2, env: {V: '1.10'}, required: true}
expect: {solutions: 14200}
";
const QUEENS: &str = "problem: {kind: nqueens, size: 8}\n";

fn read(bytes: &[u8], sets: &[&str]) -> Result<Plan, Error> {
    let sets: Vec<_> = sets.iter().map(|&set| set.into()).collect();
    parse(
        "p.yaml",
        "p",
        hetmr_kernels::text::decode(bytes),
        &sets,
        false,
    )
    .map(|(plan, ..)| plan)
}

fn good(text: &str) -> Plan {
    read(text.as_bytes(), &[]).unwrap_or_else(|error| panic!("{error}"))
}

fn bad(text: &str) -> String {
    read(text.as_bytes(), &[]).unwrap_err().to_string()
}

#[test]
fn a_plan_reads_the_same_however_it_was_saved() {
    let crlf = CLEAN.replace('\n', "\r\n");
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let forms: [Vec<u8>; 11] = [
        CLEAN.replacen("kind: ", "kind:\u{a0}", 1).into(),
        format!("\u{feff}{CLEAN}").into(),
        crlf.clone().into(),
        CLEAN.replace('\n', "\r").into(),
        utf16(&format!("\u{feff}{crlf}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{CLEAN}"), u16::to_be_bytes),
        utf16(CLEAN, u16::to_le_bytes),
        format!("%YAML 1.2\n---\n{CLEAN}...\n").into(),
        format!("---\n{CLEAN}---\n").into(),
        format!("\t# note\n{}", CLEAN.replace("nodes:", "\t\nnodes:")).into(),
        [b"# caf\xe9\n", CLEAN.as_bytes()].concat(),
    ];
    for (at, bytes) in forms.iter().enumerate() {
        assert_eq!(read(bytes, &[]).ok(), Some(good(CLEAN)), "form {at}");
    }
}

#[test]
fn anchors_merges_and_typed_numbers_change_nothing() {
    let respelt = "\
version: 1.0
problem: {kind: nqueens, size: 1.2e1, method: }
nodes:
  - &a {<<: &base {<<: {gpus: none, cpus: 9}, cpus: '2'}, name: a, env: {V: 1.10}}
  - {<<: [{name: b}, *a, *base], required: yes}
solver:
  time_limit: 1000ms
sampling:
expect:
  solutions: 14_200
";
    assert_eq!(good(respelt), good(CLEAN));
}

#[test]
fn the_written_plan_reads_back_the_same() {
    let mut plan = good(CLEAN);
    plan.expect
        .insert("solutions".into(), json!(u128::from(u64::MAX) * 3));
    plan.tolerance.rel = 1e-9;
    for text in ["null", "", "~", "1e3", "a: b\n", "yes", "0x10", "#"] {
        plan.nodes[0]
            .env
            .insert(format!("K{}", text.len()), text.into());
        plan.name = format!("{text}{}", if text.is_empty() { "p" } else { "" });
        assert_eq!(good(&to_yaml(&plan).unwrap()), plan);
    }
}

#[test]
fn all_mistakes_come_at_once_with_line_snippet_and_remedy() {
    let report = bad("\
problem:
  kind: nqueens
  size: 30
nodes:
  - name: a
    gpus: 0
    env: {A: 1, A: 2}
    requird: true
solver:
\ttime_limit: 5
\trebalance: maybe
\torder: shufled
sampling: {sizes: [1, 0]}
");
    let expected = [
        ("p.yaml:3:9", "size: 30", "from 1 to 29"),
        ("p.yaml:6:11", "gpus: 0", "`all`, `none` or a list"),
        ("p.yaml:7:17", "A: 2", "keep only one"),
        ("p.yaml:8:5", "requird", "did you mean `required`?"),
        ("p.yaml:10:1", "time_limit", "indent with spaces"),
        ("p.yaml:10:", "time_limit: 5", "needs a unit, such as `5s`"),
        ("p.yaml:11:", "maybe", "`true` or `false`"),
        ("p.yaml:12:", "shufled", "did you mean `shuffled`?"),
        ("p.yaml:13:23", "[1, 0]", "a whole number from 1"),
    ];
    for (place, snippet, remedy) in expected {
        let tells = |part: &str| {
            [place, snippet, remedy]
                .iter()
                .all(|text| part.contains(text))
        };
        assert!(
            report.split("\n\n").any(tells),
            "{place} {remedy}\n{report}"
        );
    }
    assert_eq!(
        report.matches("error: ").count(),
        expected.len() + 2,
        "{report}"
    );
}

#[test]
fn each_kind_of_mistake_says_what_would_be_right() {
    let whole = [
        ("", "the plan is empty"),
        ("# only a comment\n", "the plan is empty"),
        ("- a\n", "expected a mapping with the keys version"),
        ("name: x\n", "the plan needs `problem`"),
        ("problem: {size: 8}\n", "`problem` needs `kind`"),
        (
            "problem: {kind: nqueen, size: 8}\n",
            "did you mean `nqueens`?",
        ),
        (
            "problem: {kind: chess}\n",
            "expected `nqueens`, `bfs`, `sleep`, `command`",
        ),
        (
            "problem: {kind: command, run: python3 x.py}\n",
            "as in `[python3, x.py]`",
        ),
        ("problem: {kind: nqueens, size: 8.5}\n", "a whole number"),
        ("problem: {kind: nqueens, size: 8\n", "close the brackets"),
        ("problem: *p\n", "define it first"),
    ];
    let added = [
        ("version: 2\n", "expected `1`"),
        (
            "stages: {a: {problem: {kind: nqueens, size: 4}}}\n",
            "move the problem into a stage",
        ),
        ("nodes: [{shh: me@lab}]\n", "did you mean `ssh`?"),
        ("nodes: []\n", "a list, of 1 to 1024"),
        (
            "nodes: [{cpus: 1}, {cpus: 1}]\n",
            "two nodes are called `local`",
        ),
        ("nodes: [{name: ../x}]\n", "use letters"),
        ("nodes: [{gpus: none, cpus: none}]\n", "no device"),
        ("nodes: [{gpus: [0, 0]}]\n", "listed twice"),
        ("nodes: [{gpus: [tesla]}]\n", "`GPU-…`"),
        ("nodes: [{env: {A=B: 1}}]\n", "no `=` in the name"),
        ("expect: {solution: 92}\n", "did you mean `solutions`?"),
        ("expect: {solutions: many}\n", "a whole number"),
        ("tolerance: {rel: .nan}\n", "a number of 0 or more"),
        ("name: !x y\n", "quote text"),
        ("solver: {<<: 3}\n", "cannot merge"),
        ("---\nname: second\n", "one plan in each file"),
    ];
    let added = added.map(|(text, remedy)| (format!("{QUEENS}{text}"), remedy));
    for (text, remedy) in whole
        .map(|(text, remedy)| (text.into(), remedy))
        .into_iter()
        .chain(added)
    {
        let report = bad(&text);
        assert!(
            report.contains(remedy) && report.contains("p.yaml:"),
            "{text}\n{report}"
        );
    }
}

#[test]
fn nesting_and_aliases_have_limits() {
    let nested = |depth| format!("{QUEENS}x: {}{}\n", "[".repeat(depth), "]".repeat(depth));
    assert!(bad(&nested(32)).contains("has no key `x`"));
    assert!(bad(&nested(33)).contains("32 levels"));
    assert!(bad(&nested(100_000)).contains("32 levels"));
    let wide = |item: &str| format!("a: &a [{}]\nb: [{}]\n", item, "*a,".repeat(3000));
    assert!(bad(&wide(&"1,".repeat(3000))).contains("with aliases expanded"));
    assert!(bad(&wide(&"x".repeat(100_000))).contains("with aliases expanded"));
    assert!(bad("a: &a [*a]\n").contains("32 levels"));
}

#[test]
fn values_and_text_are_limited_apart_and_to_the_last_one() {
    // The plan's own mapping, its six keys and values, and two more keys with a list each.
    let values = |count: usize| {
        let (text, ones) = ("t".repeat(100_000), "1,".repeat(count - 12));
        bad(&format!("{QUEENS}x: [{text}]\ny: [{ones}]\n"))
    };
    assert!(values(50_000).contains("has no key `x`"));
    assert!(values(50_001).contains("50,000 keys and values"));

    let text = |bytes: usize, letter: &str| {
        let (part, rest) = ((bytes - 3) / 100, (bytes - 3) % 100);
        let (part, aliases, rest) = (letter.repeat(part), "*a,".repeat(99), "t".repeat(rest));
        bad(&format!("x: &a {part}\ny: [{aliases}]\nz: {rest}\n"))
    };
    for letter in ["t", "0"] {
        assert!(text(1 << 20, letter).contains("has no key `x`"));
        assert!(text((1 << 20) + 1, letter).contains("1 MiB of text"));
    }
    let (digits, a, b) = ("1".repeat(200_000), "*a,".repeat(250), "*b,".repeat(250));
    let numbers = format!("a: &a 0.{digits}\nb: &b [{a}]\nc: [{b}]\n");
    assert!(bad(&numbers).contains("1 MiB of text"));
}

#[test]
fn set_reaches_any_key() {
    let with = |text: &str, sets: &[&str]| read(text.as_bytes(), sets);
    let sets = [
        "problem.size=1e1",
        "nodes.b.cpus=3",
        "nodes[0].env.X=a=b",
        "expect=",
        "solver.seed=7",
    ];
    let plan = with(CLEAN, &sets).unwrap();
    assert_eq!(identity::of(&plan)["problem.size"], 10);
    assert_eq!(
        (plan.nodes[1].cpus, &*plan.nodes[0].env["X"]),
        (Cpus::Threads(3), "a=b")
    );
    assert!(plan.expect.is_empty() && plan.solver.seed == 7);
    assert_eq!(
        with(QUEENS, &["nodes.0.cpus=1"]).unwrap().nodes[0].cpus,
        Cpus::Threads(1)
    );

    let sets = [
        "problem.sise=9",
        "size",
        "nodes.7.cpus=1",
        "problem.kind.x=1",
        "name=[",
    ];
    let report = with(CLEAN, &sets).unwrap_err().to_string();
    assert_eq!(
        report.matches("--> --set:1:").count(),
        sets.len(),
        "{report}"
    );
}

#[test]
fn the_identity_is_the_problem_alone_and_every_key_has_a_class() {
    let expected =
        json!({"problem.kind": "nqueens", "problem.method": "split", "problem.size": 12});
    assert_eq!(json!(identity::of(&good(CLEAN))), expected);
    assert_eq!(unclassed(schema::plan(), "plan"), [""; 0]);
}

/// The keys that have no class, and hold no keys that could have one.
fn unclassed(schema: schema::Schema, path: &str) -> Vec<String> {
    if schema.0["x-class"].is_string() || schema.word().is_some() {
        return Vec::new();
    }
    let of_form = |form: schema::Schema| match (&form.keys()[..], form.of_key("*")) {
        ([], Some(rest)) if rest.0.is_object() => unclassed(rest, &format!("{path}.*")),
        ([], _) => vec![path.into()],
        (keys, _) => (keys.iter())
            .flat_map(|key| unclassed(form.part("properties").part(key), &format!("{path}.{key}")))
            .collect(),
    };
    schema.forms().into_iter().flat_map(of_form).collect()
}

#[test]
fn no_damage_to_a_plan_makes_it_panic() {
    use rand::{Rng, SeedableRng};
    let (mut rng, mut refused) = (rand_pcg::Pcg64::seed_from_u64(0), 0);
    let pieces = [
        "\t", "\n", "é", "日", ": ", "[", "}", "&a ", "*a", "\"", "\\", "<<: ", "|", "\0", "- ",
        "\u{85}",
    ];
    for _ in 0..3000 {
        let mut bytes = CLEAN.as_bytes().to_vec();
        for _ in 0..rng.random_range(1..5) {
            let at = rng.random_range(0..bytes.len());
            let cut = at..(at + rng.random_range(0..3)).min(bytes.len());
            bytes.splice(cut, pieces[rng.random_range(0..pieces.len())].bytes());
        }
        refused += u32::from(read(&bytes, &[]).is_err());
    }
    assert!(refused > 2000);
}

#[test]
fn what_is_expected_keeps_every_digit_and_may_be_text_that_looks_like_a_number() {
    let long = |last: u32| format!("1{}{last}", "0".repeat(60));
    let plan = good(&format!(
        "problem: {{kind: command, run: [x], reduce: {{n: sum, id: max}}}}\nexpect: {{n: {}, id: '007'}}",
        long(7)
    ));
    assert_eq!(good(&to_yaml(&plan).unwrap()), plan);
    let mismatches = |last, id: &str| {
        let result = serde_json::from_str(&format!(r#"{{"n": {}, "id": "{id}"}}"#, long(last)));
        expect::mismatches(
            plan.stages().next().unwrap(),
            &result.unwrap(),
            plan.tolerance,
        )
        .len()
    };
    assert_eq!(
        [
            mismatches(7, "007"),
            mismatches(1, "007"),
            mismatches(7, "008")
        ],
        [0, 1, 1]
    );
}

#[test]
fn slips_of_yaml_and_of_set_say_what_was_meant() {
    assert!(bad("problem: {kind: sleep, segments: 1,000}").contains("as in `1_000_000`"));
    let with = |plan: &str, set| read(plan.as_bytes(), &[set]).unwrap_err().to_string();
    assert!(with(QUEENS, "name={a}/b").contains("quote text that starts with `{`"));
    let staged = format!("stages: {{one: {{{}}}}}", QUEENS.trim());
    assert!(with(&staged, "problem.size=9").contains("as in `stages.one.problem.size`"));
}
