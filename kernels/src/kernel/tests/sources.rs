//! Sources that are wrong, compilers that are missing, and the cache.

use std::collections::BTreeMap;

use serde_json::json;

use super::super::cache;
use super::super::source::{MAP, Source};
use super::{Case, refusal};
use crate::Error;
use crate::environment::Environment;

#[test]
fn the_fields_of_out_are_found_among_all_else() {
    let text = r#"
        // struct Out { int no; };
        #define FIELDS struct Out { \
            int never; };
        struct Other { struct Out { int inner; } x; };
        const char *text = "struct Out { \" int nor; };", quote = '"';
        struct Out {
            static constexpr int N = 1'000, M = N < 2;
            using Real = double; /* int
            hidden; */ unsigned long long a, b[N][2] = {{1, 2}}, c{3};
            Counts<1 << 8> d; Counts<(N > 1 ? N : M)> e;
            HETMR_FN Real mean(int n) const { return a / n; }
            enum Kind { X, Y }; struct Pair { int p, q; } f;
          public:
            alignas(16) std::int64_t g = M > 0; decltype(a) h;
        };
        void map ("#;
    let source = Source::parse("k.cu".into(), text).unwrap();
    let members = source
        .members
        .iter()
        .map(|(name, line)| format!("{name}{line}"));
    assert_eq!(
        Vec::from_iter(members).join(" "),
        "a10 b10 c10 d11 e11 f13 g15 h15"
    );
    assert_eq!(
        (source.out_line, source.map_line, &*source.macros[0]),
        (7, 17, "FIELDS")
    );
    for end in (0..text.len()).chain([text.len()]) {
        let is_whole = Source::parse("k.cu".into(), &text[..end]).is_ok();
        assert_eq!(is_whole, end == text.len());
    }
}

#[test]
fn what_reading_can_tell_is_refused_without_a_compiler() {
    let summed = || json!({"reduce": {"hits": "sum"}});
    let of = |source: &str| Case::new(source, summed());
    let collected = json!({"items": 10_000_001, "reduce": {"n": "collect"}});
    for (case, expected) in [
        (of(""), "k.cu does not define `struct Out { ... };`"),
        (
            of("struct Out {};"),
            "k.cu does not define `HETMR_FN void map(",
        ),
        (of("\n #include <vector>"), "k.cu:2: a kernel is one file"),
        (of("#include \"mine.h\""), "k.cu:1: a kernel is one file"),
        (of("ELF\0\0\0\u{1}"), "k.cu is not text"),
        (of(&" ".repeat(2 << 20)), "k.cu is larger than 1 MiB"),
        (
            Case::of("int hit;", "", summed()),
            "k.cu:1: `Out` has no field `hits`, which `reduce.hits` needs; did you mean `hit`?",
        ),
        (Case::of("int a, b;", "", summed()), "; it has `a`, `b`"),
        (
            Case::of("int n;", "", collected),
            "where the limit is 10000000",
        ),
    ] {
        let told = refusal(case.kernel());
        assert!(told.contains(expected), "{told}");
    }
}

/// Sources, and what any compiler's verdict on each must hold.
pub fn wrong_sources() -> Vec<(Case, Vec<&'static str>)> {
    let summed = || json!({"reduce": {"n": "sum"}});
    let kinds = json!({"reduce": {"p": "sum", "bins": "max", "big": "sum", "none": "sum",
        "best": {"top": 1, "by": "big"}}});
    let by_value = format!(
        "struct Out {{ int n; }};\n{} {{}}",
        MAP.replace("&out", "out")
    );
    let undefined = format!("struct Out {{ int n; }};\nint f();\n{MAP} {{ out.n = f(); }}");
    vec![
        (
            Case::of("int n;", "out.n = raduis;", summed()),
            vec!["k.cu:3: ", "raduis", "    3 | out.n = raduis;"],
        ),
        (
            Case::of("int n;", "if (item) {", summed()),
            vec!["k.cu:2: a `}` is missing"],
        ),
        (
            Case::of("Counts<2> n;", "out.n.add(0, 0.5);", summed()),
            vec!["k.cu:3: `add` counts in whole numbers"],
        ),
        (
            Case::of("Counts<2> n;", "out.n.add(&out);", summed()),
            vec!["k.cu:3: "],
        ),
        (
            Case::new(by_value, summed()),
            vec!["k.cu:2: `map` must have the form `HETMR_FN void"],
        ),
        (
            Case::new(undefined, summed()),
            vec!["k.cu: ", "is declared, and never defined"],
        ),
        (
            Case::of(
                "int *p;\nCounts<2> bins;\nint big[5000];\nCounts<70000> none;",
                "",
                kinds,
            ),
            vec![
                "k.cu:1: `p` must be an integer, a float or a double",
                "k.cu:2: `bins` is `Counts`, which takes only `sum` or `mean`",
                "k.cu:3: `big` must be one number",
                "k.cu:4: `none` must have from 1 to 65536 bins",
                "k.cu:1: `Out` may hold at most 4096 numbers",
            ],
        ),
    ]
}

#[track_caller]
pub fn assert_tells(told: &str, expected: &[&str]) {
    assert!(
        expected.iter().all(|words| told.contains(words)),
        "no {expected:?} in:\n{told}"
    );
    assert!(
        !told.contains("hetmr") && !told.contains("Keeper"),
        "noise in:\n{told}"
    );
}

#[test]
fn a_compile_error_points_at_the_users_line() {
    for (case, expected) in wrong_sources() {
        let told = refusal(case.start_error(&[]));
        assert_tells(&told, &expected);
    }
}

#[test]
fn a_guess_at_an_earlier_stage_stops_only_a_wrong_source() {
    let keys = json!({"params": {"p": "{stages.a.x}"}, "reduce": {"n": "sum"}});
    let mut exacting = Case::of("int n;", "static_assert(p == 3);", keys.clone());
    exacting.start_error(&[]).unwrap();
    assert!(refusal(Case::of("int n;", "out.n = p +;", keys).start_error(&[])).contains("k.cu:3"));
    exacting
        .inputs
        .results
        .insert("a".into(), [("x".into(), json!([1]))].into());
    assert_eq!(
        refusal(exacting.start_error(&[])),
        "`params.p`: [1] is not a number"
    );
}

#[test]
fn without_a_compiler_a_node_sits_out_and_is_told_how_to_get_one() {
    let case = Case::of("int n;", "", json!({"reduce": {"n": "sum"}}));
    let no_nvrtc = ("HETMR_NVRTC", "/nowhere/libnvrtc.so");
    for (env, expected) in [
        (
            [("PATH", "/nowhere"), ("CXX", "")],
            "no c++, g++ or clang++ on its PATH: install one",
        ),
        (
            [("PATH", "/nowhere"), ("CXX", "icpx -O2")],
            "`CXX` names icpx, which does not exist",
        ),
        ([("LANG", "C"), ("CXX", "false")], "false does not work"),
    ] {
        let Err(Error::Ineligible(told)) = case.start_error(&[env[0], env[1], no_nvrtc]) else {
            panic!("{env:?} has a compiler");
        };
        let nvrtc = [
            "/nowhere/libnvrtc.so does not load",
            "pip install nvidia-cuda-nvrtc",
        ];
        assert!(
            told.contains(expected) && nvrtc.iter().all(|it| told.contains(it)),
            "{told}"
        );
    }
}

#[test]
fn the_cache_survives_races_damage_and_a_home_that_takes_no_files() {
    let home = tempfile::tempdir().unwrap();
    let get = |root: &std::path::Path, key: &str, fresh: &str| {
        let env = BTreeMap::from([("XDG_CACHE_HOME".into(), root.display().to_string())]);
        let code = cache::get_or(Environment(&env), &[key], || Ok(fresh.repeat(9999).into()));
        let code = code.unwrap();
        assert!(code.len() == 9999 && code.iter().all(|byte| *byte == code[0]));
        char::from(code[0])
    };
    std::thread::scope(|scope| {
        for fresh in ["a", "b", "c", "d"] {
            scope.spawn(|| get(home.path(), "key", fresh));
        }
    });
    assert_ne!(get(home.path(), "key", "e"), 'e');

    let folder = home.path().join("hetmr/kernels");
    let entry = folder.read_dir().unwrap().next().unwrap().unwrap().path();
    let sound = std::fs::read(&entry).unwrap();
    for (damaged, fresh) in [(&sound[..5000], "f"), (&[][..], "g")] {
        std::fs::write(&entry, damaged).unwrap();
        assert_eq!(get(home.path(), "key", fresh).to_string(), fresh);
        assert_eq!(get(home.path(), "key", "x").to_string(), fresh);
    }
    assert_eq!(
        [get(&entry, "key", "h"), get(&entry, "key", "i")],
        ['h', 'i']
    );

    (0..510).for_each(|key| assert_eq!(get(home.path(), &key.to_string(), "j"), 'j'));
    assert_eq!(folder.read_dir().unwrap().count(), 500);
}
