//! What is written is read back: every kind of record, over several legs.

use hetmr_kernels::Rows as _;
use hetmr_schemas::journal::{Header, Record};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::store::dir::{JOURNAL, RunDir, VALUES};

struct Run(RunDir, TempDir);

impl Run {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self(
            RunDir::create(Some(&folder.path().join("r")), "").unwrap(),
            folder,
        )
    }

    /// Appends `records` in a leg of their own, and reads all that is there.
    fn leg(&self, records: &[Value]) -> Result<Recovered, crate::Error> {
        let file = std::fs::File::options()
            .read(true)
            .append(true)
            .open(self.0.file(JOURNAL));
        let mut writer = Writer::new(file.unwrap(), &self.0).unwrap();
        for record in records {
            let record: Record = serde_json::from_str(&record.to_string()).unwrap();
            writer.append(&record).unwrap();
        }
        writer.sync().unwrap();
        read(&self.0, drop)
    }

    fn text(&self) -> String {
        std::fs::read_to_string(self.0.file(JOURNAL)).unwrap()
    }
}

fn header(revision: u32, segments: u64, seed: u64) -> Value {
    let shape = json!({"cut": "test", "segments": segments, "block": 1, "duplicates": true});
    json!({"header": {"version": 1, "identity": {}, "revision": revision, "shape": shape,
        "order": {"kind": "shuffled", "seed": seed}}})
}

fn answer(start: u64, segments: u64, more: Value) -> Value {
    let mut answer = json!({"start": start, "segments": segments, "value": {"n": {"count": 1}}, "agent": "a",
        "lease": 0, "phase": "map", "at_seconds": start, "busy_seconds": 0.5});
    answer
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().cloned().unwrap_or_default());
    json!({"answer": answer})
}

fn failure(position: u64) -> Value {
    json!({"failure": {"position": position, "segment": 0, "item_number": 0, "item": 0, "attempts": 1,
        "agent": "a", "node": "n", "reason": "", "last_words": "", "log": null}})
}

#[test]
fn a_tally_has_each_agents_work_the_outputs_and_the_failures_that_stand() {
    let output = json!({"name": "o", "segment": 0, "parcel": {"id": "", "bytes": 0, "sha256": ""}});
    let records = [
        header(0, 9, 0),
        failure(1),
        failure(7),
        answer(0, 2, json!({"outputs": [output]})),
        answer(2, 3, Value::Null),
        failure(3),
        answer(6, 0, Value::Null),
    ];
    let recovered = Run::new().leg(&records).unwrap();
    let tally = &recovered.tallies[""];
    assert_eq!(
        (
            tally.total.count("n"),
            tally.of("a"),
            recovered.last_seconds
        ),
        (2, (5, 1.0), 2.0)
    );
    assert!(tally.failed.keys().eq([&7]) && tally.outputs.keys().eq(["o"]) && !tally.has_rows);
    assert_eq!((tally.counted.len(), tally.settled().len()), (5, 6));
}

#[test]
fn a_later_leg_ends_a_torn_line_and_adds_nothing_to_a_whole_one() {
    let run = Run::new();
    run.leg(&[header(0, 9, 0)]).unwrap();
    run.leg(&[answer(0, 1, Value::Null)]).unwrap();
    let whole = run.text();
    assert_eq!(whole.lines().count(), 2);
    std::fs::write(run.0.file(JOURNAL), &whole[..whole.len() - 9]).unwrap();
    let recovered = run.leg(&[answer(1, 1, Value::Null)]).unwrap();
    assert!(recovered.damage().unwrap().starts_with("line 2 "));
    assert_eq!(recovered.tallies[""].counted.start(), Some(1));

    std::fs::write(run.0.file(JOURNAL), "?\n".repeat(7)).unwrap();
    assert!(
        run.leg(&[])
            .unwrap()
            .damage()
            .unwrap()
            .ends_with("line 5 (byte 8) and 2 more")
    );
}

#[test]
fn a_revision_may_move_positions_only_while_none_has_counted() {
    let after = |done: bool, next: Value| {
        let first = if done {
            answer(0, 1, Value::Null)
        } else {
            failure(2)
        };
        let recovered = Run::new()
            .leg(&[header(1, 9, 0), first, failure(1), next])
            .ok()?;
        let Header { revision, .. } = recovered.headers[""];
        Some((revision, recovered.tallies[""].failed.len()))
    };
    assert_eq!(after(true, header(2, 9, 0)), Some((2, 1)));
    for next in [header(2, 10, 0), header(2, 9, 7)] {
        assert_eq!(
            [after(true, next.clone()), after(false, next)],
            [None, Some((2, 0))]
        );
    }
    assert_eq!(
        [
            after(false, header(1, 10, 0)),
            after(false, header(0, 9, 0))
        ],
        [None; 2]
    );
}

#[test]
fn rows_come_in_item_order_and_once_each_even_from_a_file_of_their_own() {
    let (run, long) = (Run::new(), "x".repeat(1 << 20));
    let with = |start, value: &str| answer(start, 1, json!({"rows": [["v", start, value]]}));
    let recovered = run.leg(&[
        header(0, 9, 0),
        with(2, "bb"),
        with(0, &long),
        with(1, "a"),
        with(1, "again"),
    ]);
    assert!(recovered.unwrap().tallies[""].has_rows && run.text().len() < 2000);
    let (rows, mut seen) = (Rows::gather(&run.0, "", run.1.path()).unwrap(), Vec::new());
    rows.each("v", &mut |item, text| {
        seen.push((item, text.to_owned()));
        Ok(())
    })
    .unwrap();
    assert!(
        seen.into_iter()
            .eq((0..).zip([&long, "a", "bb"].map(|text| format!("{text:?}"))))
    );

    // That file is trusted only as far as its hash.
    let file = std::fs::read_dir(run.0.file(VALUES))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    std::fs::write(
        &file,
        std::fs::read_to_string(&file).unwrap().replace("xx", "xy"),
    )
    .unwrap();
    assert_eq!(run.leg(&[]).unwrap().tallies[""].counted.start(), Some(1));
}

#[test]
fn a_sync_that_fails_is_reported_whether_or_not_it_was_asked_for() {
    // This can be written, and cannot be synced.
    let file = std::fs::File::options()
        .write(true)
        .open("/dev/null")
        .unwrap();
    let mut writer = Writer::new(file, &Run::new().0).unwrap();
    assert!(writer.sync().is_err());
    let record: Record = serde_json::from_str(&failure(0).to_string()).unwrap();
    let fails = |_| {
        std::thread::sleep(std::time::Duration::from_millis(5));
        writer.append(&record).is_err()
    };
    assert!((0..10_000).any(fails));
}

#[test]
fn a_row_that_could_not_be_spooled_is_not_forgotten_when_the_next_can() {
    let run = Run::new();
    let with = |start, value: &str| answer(start, 1, json!({"rows": [["v", start, value]]}));
    run.leg(&[with(0, "too long"), with(1, "")]).unwrap();
    /// A disk that has room for two bytes at a time.
    struct Tight;
    impl std::io::Write for Tight {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            Ok(if bytes.len() <= 2 { bytes.len() } else { 0 })
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    assert!(rows::write_texts(&run.0, "", Tight).unwrap().is_err());
}

#[test]
fn a_line_holds_an_answer_of_up_to_1_mib() {
    let journal = |bytes: usize| {
        let (run, rows) = (Run::new(), json!({"rows": [["v", 0, "x".repeat(bytes)]]}));
        run.leg(&[answer(0, 1, rows)]).unwrap();
        run.text()
    };
    let room = (1 << 20) - journal(0).len();
    assert_eq!(journal(room).len(), 1 << 20);
    assert!(journal(room + 1).contains(r#"{"large":"#));
}
