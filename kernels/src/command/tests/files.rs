//! Inputs, listed files, earlier stages' files, and outputs.

use super::*;

#[test]
fn what_an_attempt_does_to_its_folders_reaches_no_later_one_nor_the_store() {
    let script = r#"seen=$(echo $(cat a ../b d/e; head -c 1 big; ls -A . .. d {out}/; ./x.sh))
        echo "{\"v\": \"${seen%%/*}${seen##*/}\"}"
        case {item} in
            0) printf X > a; printf X >> ../b; chmod u+w big; printf X > big;;
            1) rm -r d x.sh; ln -s {node.here} d; touch litter ../litter; mkdir -p ro/ro; chmod 0 ro;;
            2) chmod 0 x.sh d .; rmdir {out};;
            3) cd /; rm -r "$HETMR_INPUTS";;
        esac"#;
    let mut fixture = Fixture::new(script, json!({"items": 5}));
    let small = fixture.store("inputs.0", "a", "1");
    fixture.store("inputs.1", "../b", "2");
    fixture.store("inputs.2", "d/e", "3");
    let big = fixture.store("inputs.3", "big", &"4".repeat(5 << 20));
    fixture.store("inputs.4", "x.sh", "#!/bin/sh\necho ran");
    let mut lane = fixture.lane();
    let first = lane.value(0);
    assert!(
        first
            .as_str()
            .unwrap()
            .starts_with("1234.: a big d x.sh ..: b work"),
        "{first}"
    );
    assert!(first.as_str().unwrap().ends_with("d: e ran"), "{first}");
    (1..5).for_each(|segment| assert_eq!(lane.value(segment), first));
    assert_eq!(fs::read(small).unwrap(), b"1");
    assert_eq!(fs::metadata(big).unwrap().len(), 5 << 20);
}

#[test]
fn a_segment_gets_its_own_files_alone_wherever_it_works() {
    let script = r#"echo "{\"v\": \"$(xargs cat < "$HETMR_ITEMS") $(find "$HETMR_INPUTS" -type f | wc -l)\"}""#;
    let mut fixture = Fixture::new(script, json!({"each": {"files": "*"}, "segment": 2}));
    for (name, content) in [("-n", "1"), ("../../b", "2"), ("c/d", "3")] {
        fixture.store("each.files", name, content);
    }
    for cwd in [None, Some("/".into())] {
        fixture.place.cwd = cwd;
        let mut lane = fixture.lane();
        assert_eq!([lane.value(0), lane.value(1)], ["12 1", "3 1"]);
    }
}

#[test]
fn an_output_named_after_its_item_stays_under_out() {
    let keys =
        json!({"each": {"files": "*"}, "reduce": {}, "run": ["cp", "{item}", "{out}/{item}"]});
    let mut fixture = Fixture::new("", keys);
    fixture.store("each.files", "../data/a.txt", "1");
    for cwd in [None, Some("/".into())] {
        fixture.place.cwd = cwd;
        assert_eq!(fixture.lane().output(0).outputs[0].name, "data/a.txt");
    }
}

#[test]
fn two_different_files_of_one_name_are_refused() {
    for key in ["inputs.1", "each.files"] {
        let mut fixture = Fixture::new("true", json!({"each": {"files": "*"}}));
        fixture.store("each.files", "other", "0");
        fixture.store("inputs.0", "a", "1");
        fixture.store(key, "a", "2");
        let refusal = Program::new(&fixture.keys, fixture.inputs)
            .err()
            .unwrap()
            .to_string();
        assert!(refusal.contains(&format!("`{key}` would both be the input a")));
    }
}

#[test]
fn files_that_are_not_sent_are_read_in_place_if_their_size_holds() {
    let each = json!({"files": "*", "root": "{node.here}", "send": false});
    let mut fixture = Fixture::new(r#"echo "{\"v\": $(cat {item})}""#, json!({"each": each}));
    for name in ["same", "grown", "gone"] {
        fixture.store("each.files", name, "1");
    }
    fs::write(fixture.folder.path().join("same"), "7").unwrap();
    fs::write(fixture.folder.path().join("grown"), "77").unwrap();
    let mut lane = fixture.lane();
    assert_eq!(lane.value(0), 7);
    assert!(
        lane.failure(1)
            .reason
            .ends_with("grown has 2 bytes, and had 1 when listed")
    );
    assert!(lane.failure(2).reason.contains("gone cannot be read"));
}

#[test]
fn an_earlier_stage_gives_its_values_and_its_files() {
    let script = r#"echo "{\"v\": [{stages.a.sums}, \"{stages.a.word}\",
        $(cat {stages.a.rows}), $(cat {stages.a.outputs}/d/e)]}" | tr -d '\n'"#;
    let mut fixture = Fixture::new(script, json!({}));
    fixture.store("stages.a.outputs", "d/e", "4");
    fixture.store("stages.a.outputs", "rows.jsonl", "3");
    let rows = json!({"file": "rows.jsonl", "count": 1, "sha256": ""});
    let result = json!({"sums": [1, 2], "word": "hi", "rows": rows});
    fixture
        .inputs
        .results
        .insert("a".into(), serde_json::from_value(result).unwrap());
    assert_eq!(fixture.lane().value(0), json!([[1, 2], "hi", 3, 4]));
}

#[test]
fn only_plain_files_of_a_success_go_home() {
    let script = r#"cd {out}; mkdir d; printf 1 > 'd/a b'; printf 2 > .c
        case {item} in
            0) exit 1;;
            1) ln -s {node.here} link;;
            2) mkfifo pipe;;
            3) touch "$(printf 'a\nb')";;
            4) touch "$(printf 'caf\351')";;
            5) cd /; rm -r {out}; ln -s {node.here} {out};;
            6) seq 10001 | xargs touch;;
            7) ln {node.here}/0 hard;;
        esac"#;
    let mut fixture = Fixture::new(script, json!({"items": 8, "reduce": {}}));
    let outside = fixture.store("inputs.0", "a", "3");
    let mut lane = fixture.lane();
    let reasons = [
        "status 1",
        "is a link",
        "not a plain file",
        "UTF-8",
        "UTF-8",
        "replaced",
        "10000",
    ];
    for (words, segment) in reasons.into_iter().zip(0..) {
        assert!(lane.failure(segment).reason.contains(words), "{words}");
    }
    let outputs = lane.output(7).outputs;
    let outputs: Vec<_> = outputs
        .iter()
        .map(|it| (&*it.name, &*it.upload.id))
        .collect();
    assert_eq!(outputs, [(".c", "2"), ("d/a b", "1"), ("hard", "3")]);
    assert!(outside.exists());
}
