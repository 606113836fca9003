//! Persistent programs that are sent many requests at once.

use super::*;

/// A worker that answers each request with its segment `$n`, after `trouble` for segment 1005.
/// It has been sent single requests until it may be sent more.
fn quick(trouble: &str) -> (Fixture, Lane) {
    let script = format!(
        r#"answer() {{ printf '{{"v": %s}}\n' "$1" >&3; }}
        while read -r line; do n=${{line#*:}}; n=${{n%%,*}}
          case $n in 1005) {trouble};; esac; answer $n
        done"#
    );
    let keys = json!({"items": 2000, "persistent": true, "timeout": "3s"});
    let fixture = Fixture::new(&script, keys);
    let mut lane = fixture.lane();
    eventually(|| {
        (0..64).for_each(|_| drop(lane.value(0)));
        lane.0.look_ahead() > 1
    });
    (fixture, lane)
}

fn work_ahead(lane: &mut Lane) -> usize {
    (lane.0).work_ahead(&Vec::from_iter(1000..1010), &Cancel::default())
}

#[test]
fn each_answer_of_a_burst_goes_to_its_own_segment() {
    let (_fixture, mut lane) = quick("echo why >&2; echo '{\"v\" oops}' >&3; continue");
    assert_eq!(work_ahead(&mut lane), 10);
    for segment in 1000..1010 {
        match segment {
            1005 => {
                let failure = lane.failure(segment);
                assert!(failure.reason.contains("not JSON") && failure.stderr_tail.contains("why"));
            }
            _ => assert_eq!(lane.value(segment), segment),
        }
    }
}

#[test]
fn no_answer_counts_where_their_order_or_their_files_are_in_doubt() {
    for trouble in [
        "answer 0",
        "continue",
        "read -r swallowed",
        "continue;; 1008) exit",
        "continue;; 1008) sleep 2",
        "echo x > $HETMR_OUT/file",
        "sleep 600 & :",
    ] {
        let (_fixture, mut lane) = quick(trouble);
        assert_eq!(work_ahead(&mut lane), 0, "{trouble}");
        let first = lane.output(1000);
        assert!(first.rows[0].2 == 1000 && first.outputs.is_empty());
        assert_eq!(lane.0.look_ahead(), 1);
    }
}

#[test]
fn a_crash_or_a_hang_is_then_found_singly() {
    for (trouble, words) in [("exit 4", "status 4"), ("sleep 600", "timed out")] {
        let (_fixture, mut lane) = quick(trouble);
        assert_eq!(work_ahead(&mut lane), 0, "{trouble}");
        (1000..1005).for_each(|segment| assert_eq!(lane.value(segment), segment));
        assert!(lane.failure(1005).reason.contains(words));
    }
}

#[test]
fn a_worker_behind_another_process_gets_one_request_at_a_time() {
    let script = r#"while read -r line; do echo '{"v": 1}' >&3; done | cat"#;
    let fixture = Fixture::new(script, json!({"persistent": true}));
    let mut lane = fixture.lane();
    (0..200).for_each(|_| drop(lane.value(0)));
    assert_eq!(lane.0.look_ahead(), 1);
}

#[test]
fn a_quick_worker_gets_one_request_at_a_time_if_the_plan_says_so() {
    let script = r#"while read -r line; do echo '{"v": 1}' >&3; done"#;
    let fixture = Fixture::new(script, json!({"persistent": true, "pipeline": false}));
    let mut lane = fixture.lane();
    (0..500).for_each(|_| drop(lane.value(0)));
    assert_eq!(lane.0.look_ahead(), 1);
}
