//! Kernels that give NaN, crash, print or never end.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use super::{Case, On, failure, map, on_every_device, refusal};
use crate::{Cancel, Error, Placement};

on_every_device!(
    an_unfit_value_fails_its_segment_alone,
    a_long_segment_stops_at_a_cancel_or_a_timeout
);

pub fn unfit_values() -> Case {
    let body = "
        out.a[0] = item == 10 ? NAN : 0;
        out.a[1] = 1;
        out.b = item == 110 ? -INFINITY : 1;
        out.c = item == 210 ? NAN : 1;
        out.d = item == 310 ? INFINITY : 1;
        out.bins.add(item == 410 ? 4 : item == 510 ? -1 : item == 610 ? NAN : 0);
        out.unchecked = NAN;";
    let reduce = json!({"a": "sum", "b": "max", "c": "collect", "bins": "sum",
        "best": {"top": 1, "by": "d"}});
    let keys = json!({"items": 700, "segment": 50, "reduce": reduce});
    Case::of(
        "double a[2], b, c; float d, unchecked; Counts<4> bins;",
        body,
        keys,
    )
}

fn an_unfit_value_fails_its_segment_alone(on: On) {
    let mut case = unfit_values();
    let mut mapper = case.mapper(on);
    for (segment, reason) in [
        (0, "`a` holds NaN or an infinity at item 10"),
        (2, "`b` is NaN or infinite at item 110"),
        (4, "`c` is NaN or infinite at item 210"),
        (6, "`d` is NaN or infinite at item 310"),
        (8, "`bins.add` got a bin outside 0 to 3 at item 410"),
        (10, "`bins.add` got a bin outside 0 to 3 at item 510"),
        (12, "`bins.add` got a bin outside 0 to 3 at item 610"),
    ] {
        let failure = failure(map(&mut mapper, &[13, segment, 1]));
        assert_eq!((&*failure.reason, failure.fatal), (reason, false));
    }
    let value = map(&mut mapper, &[13, 1]).unwrap().value;
    let fields = value.finish(&case.keys.work.reduce, Value::from).unwrap();
    assert_eq!(fields["bins"], json!([100, 0, 0, 0]));
    let record = json!({"a": [0.0, 1.0], "b": 1.0, "c": 1.0, "d": 1.0, "unchecked": null});
    assert_eq!(fields["best"], json!([{"item": 50, "value": record}]));
    assert!(matches!(
        map(&mut mapper, &[14]),
        Err(Error::NoSuchSegment(14))
    ));

    case.keys.work.segment = Some(100);
    let told = refusal(case.open_at(on, &Placement::default()));
    assert!(told.ends_with("set `segment` to 85 or less"), "{told}");
}

#[test]
fn of_several_unfit_items_a_cpu_names_the_first() {
    let case = Case::of(
        "double x;",
        "out.x = NAN;",
        json!({"items": 999, "segment": 999, "reduce": {"x": "sum"}}),
    );
    assert!(
        failure(map(&mut case.mapper(On::Cpu), &[0]))
            .reason
            .ends_with("at item 0")
    );
}

pub fn unruly(timeout: Option<&str>) -> Case {
    let body = r#"
        if (item < 4) printf("item %d\n", int(item));
        if (item == 1) *(volatile int *)(item * 8) = 1;
        if (item == 2) out.n = data[item + 1];
        for (volatile bool stays = item == 3; stays;) {}
        while (item == 4) printf("%1000d\n", 4);
        out.n += 1;"#;
    let keys = json!({"items": 6, "reduce": {"n": "sum"}, "timeout": timeout});
    Case::of("int n;", body, keys).input("data.bin", "abc")
}

#[test]
fn a_crash_or_a_timeout_costs_only_the_child() {
    let case = unruly(Some("1s"));
    let mut mapper = case.mapper(On::Cpu);
    for (segment, reason, stderr_tail) in [
        (1, "it crashed with signal: 11 (SIGSEGV)", "item 1"),
        (
            2,
            "it crashed with signal: 6",
            "item 2\nindex 3 is outside `data`, where it must be below 3",
        ),
        (3, "it ran past its timeout of 1s", "item 3"),
        (4, "it ran past its timeout of 1s", "  "),
    ] {
        let failure = failure(map(&mut mapper, &[segment]));
        assert!(
            failure.reason.starts_with(reason) && !failure.fatal,
            "{failure:?}"
        );
        assert!(failure.stderr_tail.starts_with(stderr_tail), "{failure:?}");
        let log = failure.log.unwrap();
        assert!(log.name == format!("segment-{segment}.log") && log.text.len() <= 64 << 10);
        assert_eq!(
            json!(map(&mut mapper, &[5]).unwrap().value),
            json!({"n": {"sum": 1}})
        );
    }
}

#[test]
fn a_watcher_sees_the_compiler_and_the_prints_and_a_cancel_ends_an_endless_loop() {
    let (seen, cancel) = (Arc::new(Mutex::new(String::new())), Cancel::default());
    let (text, flag) = (Arc::clone(&seen), cancel.clone());
    let watcher = move |more: &str| {
        let mut text = text.lock().unwrap();
        text.push_str(more);
        if text.ends_with("item 3\n") {
            flag.set();
        }
    };
    let place = Placement {
        watcher: Some(Arc::new(watcher)),
        ..Placement::default()
    };
    let case = unruly(None);
    let mut mapper = case.open_at(On::Cpu, &place).unwrap().mappers.remove(0);
    assert!(matches!(
        mapper.map(&[0, 3], 1, &cancel),
        Err(Error::Cancelled)
    ));
    let seen = seen.lock().unwrap().clone();
    assert!(
        seen.contains("-ffp-contract=off") && seen.ends_with("k.cu\nitem 0\nitem 3\n"),
        "{seen}"
    );
    assert!(map(&mut mapper, &[5]).is_ok());
}

/// No GPU's context survives a crash, so the tests of those start the binary.
fn a_long_segment_stops_at_a_cancel_or_a_timeout(on: On) {
    let items = (1u64 << 50) + 7;
    let keys = json!({"items": items, "segment": 1u64 << 50, "reduce": {"n": "sum", "x": "sum"}, "timeout": "1s"});
    let case = Case::of(
        "int n; double x;",
        "out.n = 1; out.x = rng.uniform();",
        keys,
    );
    let (mut mapper, cancel) = (case.mapper(on), Cancel::default());
    std::thread::scope(|scope| {
        scope.spawn(|| (std::thread::sleep(Duration::from_millis(200)), cancel.set()));
        assert!(matches!(
            mapper.map(&[0], 1, &cancel),
            Err(Error::Cancelled)
        ));
    });
    let failure = failure(map(&mut mapper, &[0]));
    assert_eq!(
        (&*failure.reason, failure.fatal),
        ("it ran past its timeout of 1s", false)
    );
    assert_eq!(
        json!(map(&mut mapper, &[1]).unwrap().value)["n"],
        json!({"sum": 7})
    );
}

#[test]
#[ignore = "needs a GPU"]
fn a_cancel_gets_through_while_another_stage_waits_to_load() {
    let keys = json!({"items": 1u64 << 50, "segment": 1u64 << 50, "reduce": {"x": "sum"}});
    let long = Case::of("double x;", "out.x = rng.uniform();", keys);
    let short = Case::of(
        "int n;",
        "out.n = 1;",
        json!({"items": 7, "reduce": {"n": "sum"}}),
    );
    let (mut mapper, cancel) = (long.mapper(On::Gpu), Cancel::default());
    std::thread::scope(|scope| {
        let other = scope.spawn(|| short.result(On::Gpu));
        scope.spawn(|| (std::thread::sleep(Duration::from_secs(3)), cancel.set()));
        assert!(matches!(
            mapper.map(&[0], 1, &cancel),
            Err(Error::Cancelled)
        ));
        assert_eq!(other.join().unwrap(), json!({"n": 7}));
    });
}
