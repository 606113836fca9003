//! Slurm's queue, its limits and its grants.

use crate::faults::{ENDLESS, finish};
use crate::fixtures::*;
use crate::lab::*;
use crate::sandbox::{Sandbox, binary, eventually, sleep_result};

on_a_cluster! {
    others_work_while_a_job_waits_and_it_joins_when_it_starts,
    a_cancelled_job_stays_cancelled_and_the_run_resumes,
    work_stops_before_the_time_limit_and_the_job_is_renewed,
    an_allocation_that_is_there_is_used_and_left_alone,
    a_preempted_job_is_renewed_after_its_grace_time_and_a_long_epilog,
    a_batch_script_gets_all_its_cpus_and_an_array_task_its_own_state,
    a_job_on_another_cluster_is_asked_for_there,
    a_program_gets_its_grace_at_a_preemption_and_at_the_time_limit,
    agents_use_the_granted_cards_and_no_other,
    agents_use_no_more_cpus_than_were_granted,
}

/// Takes what `args` ask for until it is cancelled, and gives the job's id.
fn occupy(args: &str) -> String {
    let id = sh(&format!(
        "sbatch --parsable --chdir=/ --output=/dev/null {args} --wrap 'sleep 600'"
    ));
    eventually("a job to start", || {
        (sh(&format!("squeue -h -j {id} -o %T")) == "RUNNING").then_some(())
    });
    id
}

fn others_work_while_a_job_waits_and_it_joins_when_it_starts() {
    let blocker = occupy("--nodes=3 --exclusive");
    let sandbox = Sandbox::new(&sleeping(ENDLESS, &[SSH, SLURM].join(", ")));
    sandbox
        .run("run p.yaml --set problem.segments=500")
        .exits(0);
    sandbox
        .run("devices p.yaml")
        .exits(0)
        .says("is waiting in the queue (Resources)");
    assert_eq!(sh("squeue -h -o %i"), blocker);

    let engine = sandbox.start("run p.yaml --out r");
    await_words(&engine, "is waiting in the queue");
    await_work(&sandbox, "r", "s-cpu");
    sh(&format!("scancel {blocker}"));
    let working = || {
        sandbox
            .answers("r")
            .iter()
            .any(|answer| answer.agent.starts_with("q-"))
    };
    eventually("the job to work", || working().then_some(()));
    finish(&sandbox, Some(engine));
}

fn a_cancelled_job_stays_cancelled_and_the_run_resumes() {
    let sandbox = Sandbox::new(&sleeping(
        ENDLESS,
        &SLURM.replace("nodes: 2", "nodes: 2, renew: 1"),
    ));
    let engine = sandbox.start("run p.yaml --out r");
    await_work(&sandbox, "r", "q-lab1-cpu");
    sh("scancel 1");
    engine.wait().exits(3).says("job 1 was cancelled");
    finish(&sandbox, None);
}

fn work_stops_before_the_time_limit_and_the_job_is_renewed() {
    // Leases are at most 2% of this, and so end well within the margin of 15 s.
    let sandbox = Sandbox::new(&sleeping(
        70_000,
        &SLURM.replace("nodes: 2", "time: 1m, renew: 1"),
    ));
    let ended = sandbox
        .run("run p.yaml --out r --json")
        .exits(0)
        .says("job 1 reached its time limit");
    assert_eq!(ended.json()["result"], sleep_result(70_000));
    assert_eq!(
        sh("squeue -h -t all -S i -o '%i %T'"),
        "1 COMPLETED\n2 COMPLETED"
    );
    assert_eq!(
        sandbox.json("r/run.json")["legs"][0]["faults"],
        serde_json::json!([])
    );
    await_nothing_left();

    // A limit that is lowered comes without warning; and this time there is no renewal.
    sandbox.write(
        "p.yaml",
        sleeping(ENDLESS, &SLURM.replace("nodes: 2", "time: 1h")),
    );
    std::fs::remove_dir_all(sandbox.path("r")).unwrap();
    let engine = sandbox.start("run p.yaml --out r");
    sandbox.await_segments("r", 1);
    sh("scontrol update JobId=3 EndTime=now+2seconds");
    engine.wait().exits(3).says("job 3 reached its time limit");
    finish(&sandbox, None);
}

fn an_allocation_that_is_there_is_used_and_left_alone() {
    let node = "{name: q, slurm: {partition: absent}, gpus: none}";
    // Enough work that a machine which starts seconds after the others still finds some.
    let sandbox = Sandbox::new(&sleeping(15_000, node));
    let mut salloc = sandbox.command("salloc".as_ref());
    let script = r#""$0" run p.yaml --json && squeue -h -t all -o '%i %T' >&2"#;
    salloc
        .args(["--nodes=3", "--ntasks-per-node=2", "sh", "-c", script])
        .arg(binary());
    let ended = sandbox
        .spawn(&mut salloc)
        .wait()
        .exits(0)
        .says("\n1 RUNNING\nsalloc");
    assert_eq!(ended.json()["result"], sleep_result(15_000));
    assert_eq!(
        workers(&ended.json()),
        ["q-lab1-cpu", "q-lab2-cpu", "q-lab3-cpu"]
    );
    await_nothing_left();
}

fn a_preempted_job_is_renewed_after_its_grace_time_and_a_long_epilog() {
    let node = SLURM.replace(
        "partition: p, nodes: 2",
        "partition: spare, renew: 1, args: [-w, lab1]",
    );
    let sandbox = Sandbox::new(&sleeping(ENDLESS, &node));
    let engine = sandbox.start("run p.yaml --out r");
    await_work(&sandbox, "r", "q-lab1-cpu");
    std::fs::write(shared("slow-epilog"), "14").unwrap();
    let urgent = occupy("-w lab1 --exclusive");
    std::fs::remove_file(shared("slow-epilog")).unwrap();
    await_words(&engine, "job 1 was preempted; asking for another");
    sh(&format!("scancel {urgent}"));
    await_work(&sandbox, "r", "q-lab1-cpu");
    finish(&sandbox, Some(engine));
}

fn a_batch_script_gets_all_its_cpus_and_an_array_task_its_own_state() {
    // Without the wait, so short a run can end before the relay has reported on the job.
    let setup = r#"'echo $SLURM_CPUS_ON_NODE >"$CLUSTER/cpus"; for _ in $(seq 200); do grep -q "to wait for" "$CLUSTER/log-2" || sleep 0.1; done'"#;
    let plan = shared("p.yaml");
    std::fs::write(
        &plan,
        sleeping(10, &format!("{{slurm: {{}}, gpus: none, setup: {setup}}}")),
    )
    .unwrap();
    std::fs::copy(binary(), shared("hetmr")).unwrap();
    // The last task has the id of the whole array, and its sibling has ended.
    let lines =
        r#"cd "$CLUSTER"; [ "$SLURM_ARRAY_TASK_ID" = 1 ] || { sleep 2; ./hetmr run p.yaml -v; }"#;
    script(&shared("job.sh"), lines);
    sh(
        r#"cd "$CLUSTER"; sbatch --wait --array=1-2 -N1 --ntasks-per-node=2 -c2 --output=log-%a job.sh || { cat log-2; exit 1; }"#,
    );
    assert_eq!(sh(r#"cat "$CLUSTER/cpus""#), "4");
    let log = std::fs::read_to_string(shared("log-2")).unwrap();
    assert!(
        log.contains("machines to wait for: 1") && !log.contains("in the queue"),
        "{log}"
    );
}

fn a_program_gets_its_grace_at_a_preemption_and_at_the_time_limit() {
    // It takes 4 s to save, and succeeds once it has saved twice.
    let lines = r#"saves=$(cat "$1/saves" 2>/dev/null || echo 0)
[ "$saves" -lt 2 ] || exit 0
trap 'trap "" TERM; sleep 4; echo $((saves + 1)) >"$1/new"; mv "$1/new" "$1/saves"; exit 1' TERM
echo "$saves" >>"$CLUSTER/starts"
sleep 600 & wait"#;
    let problem = "{kind: command, run: [./train.sh, '{checkpoint}'], inputs: [train.sh], grace: 20s, retries: 0}";
    let node = SLURM.replace(
        "partition: p, nodes: 2",
        "partition: spare, time: 1m, renew: 2, args: [-w, lab1]",
    );
    let sandbox = Sandbox::new(&format!("problem: {problem}\nnodes: [{node}]"));
    script(&sandbox.path("train.sh"), lines);
    let engine = sandbox.start("run p.yaml --out r");
    eventually("the program", || shared("starts").exists().then_some(()));
    sh(&format!("scancel {}", occupy("-w lab1 --exclusive")));
    let ended = engine.wait().exits(0).says("job 1 was preempted");
    let ended = ended.says("job 3 is near its time limit, and stops its programs");
    assert_eq!(sh(r#"cat "$CLUSTER/starts""#), "0\n1", "{}", ended.err);
    await_nothing_left();
}

/// A second cluster takes a database. Here Slurm's commands know no cluster but `far`.
fn a_job_on_another_cluster_is_asked_for_there() {
    let sandbox = Sandbox::new("");
    for name in ["srun", "squeue", "scancel"] {
        let lines = format!(
            r#"for word; do shift; if [ "$word" = --clusters=far ]; then far=1; else set -- "$@" "$word"; fi; done
[ "$far" ] && echo 'CLUSTER: far' && exec /usr/bin/{name} "$@""#
        );
        script(&sandbox.path(&format!("bin/{name}")), &lines);
    }
    let env = format!(
        "{{PATH: '{}:/usr/bin:/bin'}}",
        sandbox.path("bin").display()
    );
    let node = format!("{{slurm: {{args: [--clusters=far, --begin=now+1hour]}}, env: {env}}}");
    sandbox.write("p.yaml", sleeping(1, &node));
    sandbox
        .run("devices p.yaml")
        .says("job 1 is waiting in the queue (BeginTime)");
    assert_eq!(sh("squeue -h"), "");
}

fn agents_use_the_granted_cards_and_no_other() {
    let first_five = occupy("-w lab1 --gpus=5");
    occupy("-w lab1 --gpus=1");
    sh(&format!("scancel {first_five}"));
    eventually("five cards", || {
        (sh("squeue -h").lines().count() == 1).then_some(())
    });
    build_driver(&shared(""));
    let (slurm, folder) = ("{gpus_per_node: 6, args: [-w, lab1]}", shared(""));
    let node = format!(
        "{{name: q, slurm: {slurm}, cpus: none, env: {{LD_LIBRARY_PATH: {}}}}}",
        folder.display()
    );
    let sandbox = Sandbox::new(&sleeping(6000, &node));
    assert_eq!(
        workers(&sandbox.run("run p.yaml --out r --json").exits(0).json()).len(),
        6
    );
    for (at, card) in [0, 1, 2, 3, 4, 6].into_iter().enumerate() {
        let record = sandbox.read(&format!("r/agents/q-lab1-gpu{at}.json"));
        assert!(record.contains(&format!("GPU-a{card}a{card}")), "{record}");
    }
    let seventh = sandbox.run("run p.yaml --set nodes.q.gpus=[0,1,2,3,4,5,6]");
    seventh
        .exits(2)
        .says("asks for GPU 6, but it has only GPU 0");
}

fn agents_use_no_more_cpus_than_were_granted() {
    let sandbox = Sandbox::new(&sleeping(1, "{slurm: {}, gpus: none, cpus: 8}"));
    let mut salloc = sandbox.command("salloc".as_ref());
    salloc.arg(binary()).args(["devices", "p.yaml"]);
    sandbox.spawn(&mut salloc).wait().prints("1 of 1 threads");
}
