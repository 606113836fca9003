//! Stopping a run in every way, and going on with it.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use rand::{Rng, SeedableRng};
use serde_json::json;

use crate::sandbox::{Sandbox, signal, sleep_plan, sleep_result};

#[test]
fn each_way_of_stopping_keeps_the_work_and_the_journals_order_stands() {
    let sandbox = Sandbox::new(&sleep_plan(12_000, &[1.0, 2.0]));
    let mut done = 0;
    let ways = [
        (libc::SIGKILL, None, "solver.seed=1"),
        (libc::SIGINT, Some(130), "solver.order=natural"),
        (libc::SIGTERM, Some(4), "solver.seed=2"),
    ];
    for (number, code, set) in ways {
        let engine = sandbox.start(&format!("run p.yaml --out r --resume --set {set}"));
        sandbox.await_segments("r", done + 300);
        assert_eq!(engine.end_by(number).code, code);
        let shown = sandbox.run("show r --json").exits(0).json();
        assert_eq!(
            (&shown["status"], &shown["result"]),
            (&json!("stopped"), &json!(null))
        );
        assert!(shown["segments_done"].as_u64().unwrap() >= done + 300);
        done = shown["segments_done"].as_u64().unwrap();
    }
    sandbox
        .run("resume r --for 300ms")
        .exits(4)
        .prints("hetmr resume r");

    let elsewhere =
        sleep_plan(12_000, &[30.0]).replace("n0", "other") + "solver: {rebalance: false}\n";
    sandbox.write("q.yaml", elsewhere);
    let summary = sandbox.run("resume r --plan q.yaml --json").exits(0).json();
    assert_eq!(summary["result"], sleep_result(12_000));
    assert_eq!(summary["agents"].as_array().unwrap().len(), 3);
    assert_eq!(
        sandbox
            .answers("r")
            .iter()
            .map(|answer| answer.segments)
            .sum::<u64>(),
        12_000
    );
    assert!(sandbox.read("r/plan.leg-1.yaml").contains("seed: 1"));
}

#[test]
fn a_complete_run_prints_its_result_and_is_left_alone() {
    let sandbox = Sandbox::new(&sleep_plan(50, &[1.0]));
    let first = sandbox.run("run p.yaml --out r --json").exits(0).json();
    let files = || ["run.json", "journal.jsonl"].map(|name| sandbox.read(&format!("r/{name}")));
    let before = files();
    for line in ["resume r --json", "run p.yaml --out r --resume --json"] {
        assert_eq!(sandbox.run(line).exits(0).json(), first);
    }
    sandbox.run("resume r --set expect.checksum=1").exits(1);
    assert_eq!(files(), before);
}

#[test]
fn an_edited_problem_is_refused_by_name() {
    let sandbox =
        Sandbox::new("problem: {kind: nqueens, size: 26}\nnodes: [{gpus: none, cpus: 1}]");
    sandbox.run("run p.yaml --out r --for 100ms").exits(4);
    sandbox
        .run("resume r --set problem.method=rows")
        .exits(2)
        .says(r#"problem.method was "split" and is now "rows""#);
    sandbox.write(
        "r/plan.yaml",
        sandbox.read("r/plan.yaml").replace("size: 26", "size: 25"),
    );
    sandbox
        .run("resume r")
        .exits(2)
        .says("problem.size was 26 and is now 25");
}

#[test]
fn a_live_run_can_be_shown_but_not_written_by_another_engine() {
    let sandbox = Sandbox::new(&sleep_plan(10_000_000, &[1.0]));
    let engine = sandbox.start("run p.yaml --out r");
    sandbox.await_segments("r", 50);
    sandbox
        .run("resume r")
        .exits(2)
        .says("another hetmr is running in r");
    let shown = sandbox.run("show r --json").exits(0).json();
    assert!(shown["status"] == "running" && shown["agents"][0]["segments"].as_u64() >= Some(50));
    engine.end_by(libc::SIGKILL);
    sandbox
        .run("show r")
        .exits(0)
        .prints("its engine ended unexpectedly");
}

#[test]
fn what_a_power_cut_damages_is_named_and_computed_again() {
    type Damage = fn(&mut Vec<u8>);
    let damages: [Damage; 3] = [
        |journal| journal.truncate(journal.len() - 20),
        |journal| journal[1000..9192].fill(0),
        |journal| journal[..8192].fill(0),
    ];
    for damage in damages {
        let sandbox = Sandbox::new(&sleep_plan(4000, &[2.0, 3.0, 3.0]));
        sandbox.run("run p.yaml --out r").exits(0);
        let (result, mut journal) = (
            sandbox.read("r/result.json"),
            sandbox.read("r/journal.jsonl").into_bytes(),
        );
        damage(&mut journal);
        sandbox.write("r/journal.jsonl", &journal);
        fs::remove_file(sandbox.path("r/result.json")).unwrap();

        let kept = sandbox.run("show r --json").exits(0).json()["segments_done"]
            .as_u64()
            .unwrap();
        assert!((1..4000).contains(&kept));
        sandbox
            .run("resume r --set solver.seed=5")
            .exits(0)
            .says("journal.jsonl is damaged at line");
        assert_eq!(sandbox.read("r/result.json"), result);
        assert!(
            fs::read(sandbox.path("r/journal.jsonl"))
                .unwrap()
                .starts_with(&journal)
        );
        assert_eq!(
            sandbox.run("show r --json").exits(0).json()["status"],
            "complete"
        );
    }
}

#[test]
fn a_run_from_a_newer_hetmr_is_refused_and_left_alone() {
    let sandbox = Sandbox::new(&sleep_plan(50, &[1.0]));
    sandbox.run("run p.yaml --out r").exits(0);
    let newer = sandbox
        .read("r/run.json")
        .replacen("\"version\": 1", "\"version\": 2", 1);
    sandbox.write("r/run.json", &newer);
    for line in ["show r", "resume r"] {
        sandbox.run(line).exits(2).says("needs a newer hetmr");
    }
    assert_eq!(sandbox.read("r/run.json"), newer);
}

/// `HETMR_KILLED_RUNS=50` makes it the long form.
#[test]
fn runs_killed_at_random_moments_all_end_in_the_same_bytes() {
    let runs = std::env::var("HETMR_KILLED_RUNS").map_or(4, |runs| runs.parse().unwrap());
    let sandbox = Sandbox::new(&sleep_plan(3000, &[1.0, 2.0, 5.0]));
    sandbox.run("run p.yaml --out whole").exits(0);
    for seed in 0..runs {
        let (mut rng, mut kills) = (rand_pcg::Pcg64::seed_from_u64(seed), 0);
        loop {
            let engine = sandbox.start(&format!(
                "run p.yaml --out r{seed} --resume --set solver.seed={kills}"
            ));
            // Many kills fall in start-up; later ones give a slow machine time to finish.
            let moment = rng.random_range(0.0f64..1.0).powi(2) * 0.15 * f64::from(kills + 1);
            sleep(Duration::from_secs_f64(moment));
            signal(engine.pid(), libc::SIGKILL);
            let ended = engine.wait();
            if ended.code.is_some() {
                ended.exits(0);
                break;
            }
            kills += 1;
        }
        assert!(kills > 0, "seed {seed}");
        assert_eq!(
            sandbox.read(&format!("r{seed}/result.json")),
            sandbox.read("whole/result.json"),
            "seed {seed}"
        );
    }
}

#[test]
fn a_signal_to_the_whole_job_keeps_what_is_done_of_long_leases() {
    let sandbox = Sandbox::new(&(sleep_plan(1_000_000, &[1.0]) + "solver: {rebalance: false}"));
    for (run, number) in [("term", libc::SIGTERM), ("hup", libc::SIGHUP)] {
        let engine = sandbox.start(&format!("run p.yaml --out {run}"));
        let agent = sandbox.agent_pid(run, "n0-cpu", 0);
        sleep(Duration::from_secs(1));
        signal(agent, libc::SIGTERM);
        signal(engine.pid(), number);
        // Under nohup the engine ignores SIGHUP, so SIGTERM follows.
        sleep(Duration::from_millis(300));
        engine.end_by(libc::SIGTERM).exits(4);
        assert!(sandbox.answers(run).last().unwrap().phase == hetmr_schemas::dag::Phase::Map);
    }
}

#[test]
fn lost_side_files_cost_nothing_and_a_foreign_journal_is_refused() {
    let sandbox = Sandbox::new(&sleep_plan(1000, &[1.0]));
    let engine = sandbox.start("run p.yaml --out r");
    sandbox.agent_pid("r", "n0-cpu", 0);
    fs::remove_dir_all(sandbox.path("r/agents")).unwrap();
    engine.wait().exits(0);
    fs::remove_file(sandbox.path("r/plan.yaml")).unwrap();
    sandbox.run("show r").exits(0).prints("is complete");
    sandbox.run("resume r").exits(2).says("--plan");

    sandbox
        .run("run p.yaml --out other --set solver.seed=1 --for 0s")
        .exits(4);
    sandbox.write("r/journal.jsonl", sandbox.read("other/journal.jsonl"));
    sandbox
        .run("resume r --plan p.yaml")
        .exits(2)
        .says("belong to different runs");
}

#[test]
fn a_killed_leg_lasted_until_its_last_answer_and_a_lost_plan_is_put_back() {
    let sandbox = Sandbox::new(&sleep_plan(900, &[1.0]));
    let engine = sandbox.start("run p.yaml --out r");
    sandbox.await_segments("r", 300);
    engine.end_by(libc::SIGKILL);
    let shown = sandbox.run("show r --json").exits(0).json();
    assert!(
        shown["wall_seconds"].as_f64().unwrap() >= sandbox.answers("r").pop().unwrap().at_seconds
    );

    sandbox.run("resume r").exits(0);
    std::fs::remove_file(sandbox.path("r/plan.yaml")).unwrap();
    sandbox.run("resume r --plan p.yaml").exits(0);
    sandbox.run("verify r").exits(0);
    sandbox
        .run("run r")
        .exits(2)
        .says("use `hetmr resume` to continue");
}
