//! One answer for each item, and what is written of them: `table`, `hetmr table` and `stack`.

use serde_json::json;

use super::*;

/// The header and the data of a `.npy` file.
fn npy(sandbox: &Sandbox, name: &str) -> (String, Vec<u8>) {
    let bytes = fs::read(sandbox.path(name)).unwrap();
    let start = 10 + usize::from(u16::from_le_bytes([bytes[8], bytes[9]]));
    assert!(bytes.starts_with(b"\x93NUMPY\x01\x00") && start % 64 == 0);
    (
        String::from_utf8_lossy(&bytes[10..start]).trim().into(),
        bytes[start..].into(),
    )
}

#[test]
fn a_table_has_a_row_for_each_item_and_text_stays_text() {
    let script = r#"case $A in
        1) printf '%s\n' '{"z": "=1+1", "a": 1, "lr": 0.0001, "n": -2.50}';;
        2) exit 3;;
        *) printf '%s\n' '{"n": null, "a": 9, "@list": [1, {"b": "x\ny"}], "error": "-x"}';; esac"#;
    let keys =
        "each: {grid: {a: [1, 2, 3], lr: [1e-4]}}, env: {A: '{a}'}, table: t.csv, max_failures: 1";
    let sandbox = shell(script, keys, &[2]);
    sandbox.run(RUN).exits(0);
    let expected = "a,lr,z,a_,n,'@list,error,error_\n1,1e-4,'=1+1,1,-2.50,,,\n\
        2,1e-4,,,,,,it exited with status 3\n3,1e-4,,9,,\"[1,{\"\"b\"\":\"\"x\\ny\"\"}]\",'-x,\n";
    assert_eq!(sandbox.read("r/outputs/t.csv"), expected);
    assert_eq!(sandbox.run("table r").exits(0).out, expected);
    let exact = sandbox.run("table r --format jsonl --times").exits(0).out;
    assert!(
        exact.starts_with(r#"{"a":1,"lr":1e-4,"z":"=1+1","a_":1,"n":-2.50,"seconds":"#),
        "{exact}"
    );
    sandbox
        .run("table r --format tsv --times")
        .prints("error_\tseconds\tdevice\n");
    sandbox
        .run("check p.yaml --set problem.table=../t.csv")
        .exits(2)
        .says("cannot name");
}

#[test]
fn the_rows_so_far_can_be_read_while_a_run_is_live_and_after_it_stops() {
    let script = r#"[ $ITEM = b ] && sleep 100; echo '{"n": 1}'"#;
    let sandbox = shell(script, "each: {list: [a, b]}, table: t.csv", &[2]);
    let running = sandbox.start(RUN);
    sandbox.await_segments("r", 1);
    assert_eq!(sandbox.run("table r").exits(0).out, "item,n\na,1\n");
    running.end_by(libc::SIGTERM).exits(4);
    assert_eq!(sandbox.run("table r").exits(0).out, "item,n\na,1\n");
}

#[test]
fn batches_of_256_vectors_of_1024_floats_become_one_array() {
    let answer = "{'v': [-(item + at / 3) / 1e7 for at in range(1024)]}";
    let sandbox = worker(
        answer,
        "items: 300, segment: 256, reduce: {v: {stack: v.npy, dtype: float32}}",
    );
    assert_eq!(result(sandbox.run(RUN))["v"]["shape"], json!([300, 1024]));
    let (header, data) = npy(&sandbox, "r/outputs/v.npy");
    assert_eq!(
        header,
        "{'descr': '<f4', 'fortran_order': False, 'shape': (300, 1024), }"
    );
    let value = |at: u32| (-(f64::from(at / 1024) + f64::from(at % 1024) / 3.0) / 1e7) as f32;
    assert!(data == Vec::from_iter((0..300 * 1024).flat_map(|at| value(at).to_le_bytes())));
    sandbox.run("verify r").exits(0);
}

#[test]
fn a_stack_keeps_the_row_of_a_failed_item_and_refuses_other_shapes() {
    let keys =
        "each: {list: ['[1, 2]', x, '[3, 4]']}, reduce: {v: {stack: v.npy}}, max_failures: 1";
    let sandbox = shell(r#"echo "{\"v\": $ITEM}""#, keys, &[1]);
    sandbox.run(RUN).exits(0);
    let floats = [1.0, 2.0, f64::NAN, f64::NAN, 3.0, 4.0];
    assert_eq!(
        npy(&sandbox, "r/outputs/v.npy").1,
        floats.map(f64::to_le_bytes).concat()
    );
    let large = (1i64 << 53) + 1;
    let line = format!("run p.yaml --out s --set problem.each.list=[x,{large}]");
    sandbox.run(&line).exits(0);
    assert_eq!(
        npy(&sandbox, "s/outputs/v.npy").1,
        [0, large].map(i64::to_le_bytes).concat()
    );
    let with = |sets: &str| {
        sandbox.run(&format!(
            "run p.yaml --json --set problem.max_failures=0 --set problem.{sets}"
        ))
    };
    assert_eq!(result(with("each.list=[[1],[2]]"))["v"]["dtype"], "int64");
    with("each.list=[[1],[2,3]]")
        .exits(3)
        .says("`v` has the shape")
        .says("`stack` needs one shape");
    with("each.list=[[[1],[2,3]]]")
        .exits(3)
        .says("unequal length");
    with("each.list=[[256]] --set problem.reduce.v.dtype=uint8")
        .exits(3)
        .says("256, which does not fit");
}

#[test]
fn an_array_must_have_an_object_for_each_item() {
    let keys = "each: {list: [a, b, c, d]}, segment: 2, reduce: {n: mean, best: {top: 1, by: n, keep: [n]}}";
    let sandbox = shell(r#"echo '[{"n": 1}, {"n": 4, "took": '$$'}]'"#, keys, &[1]);
    assert_eq!(
        result(sandbox.run(RUN)),
        json!({"n": 2.5, "best": [{"item": "b", "value": {"n": 4}}]})
    );
    let ended = sandbox.run("run p.yaml --set problem.segment=4").exits(3);
    ended.says("is an array of 2, but it needs one object for each of the 4 items");
}

#[test]
fn the_report_shows_a_sweep_as_text() {
    let keys = "each: {grid: {lr: [1e-4, 1e-2, 1], act: ['<b>', relu]}}, table: t.csv, \
        reduce: {best: {top: 1, by: loss, order: min}}";
    let sandbox = worker("{'loss': abs(item['lr'] - 0.01) + len(item['act'])}", keys);
    sandbox.run(RUN).exits(0);
    let page = sandbox.read("r/report.html");
    assert!(
        page.contains("<tbody><tr><td>&#60;b&#62;</td><td>1e-2</td><td>3.0</td></tr>"),
        "{page}"
    );
    assert!(
        page.contains("loss by act")
            && page.contains("lr is logarithmic")
            && !page.contains("<td><b>")
    );
}
