//! Each kind of node, alone and mixed.

use crate::fixtures::*;
use crate::lab::*;
use crate::sandbox::Sandbox;

on_a_cluster! {
    queens_have_the_same_result_by_every_way,
    a_command_has_the_same_result_and_outputs_by_every_way,
    setup_env_vars_and_cwd_work_on_every_kind_and_text_stays_text,
    a_secret_reaches_commands_but_not_srun_or_mpirun,
    the_example_plans_find_four_gpus_in_three_machines,
    devices_lists_every_machine_or_says_why_not,
    logins_that_chatter_jump_or_want_a_password,
    a_name_whose_first_address_is_unreachable,
    files_that_only_a_node_can_see_are_listed_and_tried_there,
}

const SLURM_BY_SSH: &str = "{name: r, ssh: lab1, slurm: {nodes: 1}, gpus: none, cpus: 1}";
const MPI_BY_SSH: &str = "{name: n, ssh: lab1, mpi: {hostfile: rack}, gpus: none, cpus: 1}";
const RACK: &str = "# as it was written\r\nlab2 slots=4 max_slots=8\r\nroot@lab2\r\n";

/// Runs the sandbox's problem on `nodes`, checks it against a local run, and gives who worked.
fn run_on(sandbox: &Sandbox, nodes: &[&str]) -> Vec<String> {
    sandbox.write("rack", RACK);
    let _ = std::fs::remove_dir_all(sandbox.path("r"));
    let mut command = sandbox.hetmr("run p.yaml --out r --json --set");
    let engine = sandbox.spawn(command.arg(format!("nodes=[{}]", nodes.join(", "))));
    let joins = nodes.iter().any(|node| node.contains("join:"));
    let guest = joins.then(|| guest(sandbox, &engine, "lab3"));
    let summary = engine.wait().exits(0).json();
    assert_eq!(sh("squeue -h"), "");
    drop(guest.map(|guest| guest.wait().exits(0)));
    await_nothing_left();
    assert_as_local(sandbox, "r");
    workers(&summary)
}

fn by_every_way(sandbox: &Sandbox) {
    sandbox.write("p.yaml", sandbox.read("p.yaml") + WAIT_FOR_ALL);
    assert_eq!(run_on(sandbox, &[SSH]), ["s-cpu"]);
    assert_eq!(run_on(sandbox, &[SLURM]).len(), 2);
    assert_eq!(run_on(sandbox, &[MPI]), ["m-lab2-cpu", "m-lab3-cpu"]);
    assert_eq!(run_on(sandbox, &[JOIN]), ["j-lab3-cpu"]);
    let here = "{gpus: none, cpus: 1}";
    let mixed = run_on(
        sandbox,
        &[here, SSH, SLURM, MPI, JOIN, SLURM_BY_SSH, MPI_BY_SSH],
    );
    assert_eq!(mixed.len(), 9, "{mixed:?}");
}

fn queens_have_the_same_result_by_every_way() {
    by_every_way(&Sandbox::new(
        "problem: {kind: nqueens, size: 17}\nexpect: {solutions: 95815104}\n",
    ));
}

fn a_command_has_the_same_result_and_outputs_by_every_way() {
    by_every_way(&with_inputs("{}"));
}

fn setup_env_vars_and_cwd_work_on_every_kind_and_text_stays_text() {
    let odd = "a b;$(touch pwned)'`x`*";
    let (folder, sandbox) = (shared(odd), Sandbox::new(""));
    std::fs::create_dir(&folder).unwrap();
    std::fs::copy(shared("ssh_config"), folder.join("config")).unwrap();
    let (folder, text) = (folder.display(), "{cwd}");
    let run = r#"[sh, -c, 'echo "{\"seen\": {\"$MADE|$GIVEN|$0|$PWD|$BY\": 1}}"', '{node.v}']"#;
    let kinds = [
        (
            r#"ssh: {host: lab1, options: [-F, "{cwd}/config", 'SetEnv=BY=ssh']}"#,
            "",
        ),
        (
            r#"ssh: lab2, slurm: {args: ["--export=ALL,BY={cwd}"]}"#,
            text,
        ),
        (
            r#"ssh: lab2, mpi: {hosts: [lab3], args: [-x, "BY={cwd}"]}"#,
            text,
        ),
        ("join: {}", ""),
    ];
    for (kind, by) in kinds {
        let keys = r#"setup: export MADE=$((6 * 7)), cwd: "{cwd}", vars: {v: "{cwd}"}, env: {GIVEN: "{cwd}", HETMR_CACHE: "{cwd}/cache"}"#;
        let plan = format!(
            "problem: {{kind: command, run: {run}, reduce: {{seen: sum}}}}\nnodes: [{{gpus: none, required: true, {kind}, {keys}}}]"
        );
        sandbox.write(
            "p.yaml",
            plan.replace(text, &folder.to_string())
                .replace("export MADE=$((6 * 7))", "'export MADE=$((6 * 7))'"),
        );
        let engine = sandbox.start("run p.yaml --json");
        let _guest = kind
            .starts_with("join")
            .then(|| guest(&sandbox, &engine, "lab1"));
        let seen = format!(
            "42|{folder}|{folder}|{folder}|{}",
            by.replace(text, &folder.to_string())
        );
        assert_eq!(
            engine.wait().exits(0).json()["result"]["seen"],
            serde_json::json!({seen: 1})
        );
    }
    assert_eq!(sh(r#"find "$CLUSTER" -name pwned"#), "");
}

fn a_secret_reaches_commands_but_not_srun_or_mpirun() {
    let run = r#"[sh, -c, 'test "$TOKEN" = "$(echo nepo | rev)-sesame"']"#;
    for node in [SLURM, MPI] {
        let node = node.replace("cpus: 1", r#"cpus: 1, setup: 'test -z "$TOKEN$HETMR_KEY"'"#);
        let sandbox = Sandbox::new(&format!(
            "problem: {{kind: command, run: {run}, secrets: [TOKEN]}}\nnodes: [{node}]"
        ));
        sandbox
            .spawn(sandbox.hetmr("run p.yaml").env("TOKEN", "open-sesame"))
            .wait()
            .exits(0);
    }
}

fn the_example_plans_find_four_gpus_in_three_machines() {
    build_driver(&shared(""));
    for (machine, cards) in [("lab1", "0,1"), ("lab2", "2"), ("lab3", "3")] {
        let folder = shared("");
        let profile = format!(
            "export LD_LIBRARY_PATH={} CUDA_VISIBLE_DEVICES={cards}",
            folder.display()
        );
        std::fs::write(shared(machine).join("home/.bashrc"), profile).unwrap();
    }
    let sandbox = Sandbox::new("");
    for plan in ["plans/ssh.yaml", "plans/mpi.yaml"] {
        let listed = sandbox
            .spawn(sandbox.hetmr("devices").arg(crate::sandbox::project(plan)))
            .wait()
            .exits(0);
        assert_eq!(listed.out.matches("-gpu").count(), 4, "{}", listed.out);
    }
}

fn devices_lists_every_machine_or_says_why_not() {
    let sandbox = Sandbox::new(&sleeping(1000, &[SSH, SLURM, MPI, JOIN].join(", ")));
    let listed = sandbox.run("devices p.yaml").exits(0).says("head:7700");
    [
        "s-cpu",
        "q-lab1-cpu",
        "q-lab2-cpu",
        "m-lab2-cpu",
        "m-lab3-cpu",
    ]
    .into_iter()
    .fold(listed, |listed, agent| listed.prints(agent));

    let broken = [
        "{name: s, ssh: {host: lab1, port: 23}}",
        "{name: q, slurm: {partition: absent}}",
        "{name: m, mpi: {hosts: [lab1, 10.77.0.100x]}, gpus: none}",
    ];
    sandbox.write("p.yaml", sleeping(1000, &broken.join(", ")));
    (sandbox.run("devices p.yaml").exits(2).prints("m-lab1-cpu"))
        .says("node s did not start: `ssh ")
        .says("connect to host lab1 port 23: Connection refused")
        .says("node q did not start: `srun --partition=absent ")
        .says("invalid partition")
        .says("10.77.0.100x of node m did not start: `mpirun ")
        .says("255): ssh: ");
    let alone = |node: &str| {
        let mut devices = sandbox.hetmr("devices p.yaml --set");
        sandbox.spawn(devices.arg(format!("nodes=[{node}]"))).wait()
    };
    (alone("{mpi: {hosts: [stranger@lab1]}}").exits(2)).says("stranger@lab1: Permission denied");
    let last_fails = "test $(hostname) = lab1 || { sleep 2; false; }";
    alone(&format!(
        "{{name: q, slurm: {{nodes: 2}}, gpus: none, setup: '{last_fails}'}}"
    ))
    .says("lab2 of node q did not start");
    sandbox.run("run p.yaml").exits(0);
    sandbox
        .run("run p.yaml --set nodes.q.required=true")
        .exits(2);
    await_nothing_left();
}

fn logins_that_chatter_jump_or_want_a_password() {
    let chatter = "head -c 300000 /dev/urandom; echo Welcome >&2; printf 'no newline'\n\
        (for _ in $(seq 300); do echo 'You have mail.'; sleep 0.01; done) &\n";
    std::fs::write(shared("lab1/home/.bashrc"), chatter).unwrap();
    let sandbox = with_inputs("{}");
    assert_eq!(
        run_on(
            &sandbox,
            &[&SSH.replace("lab1", "{host: lab1, options: [-J, lab3, -tt]}")]
        ),
        ["s-cpu"]
    );
    assert_eq!(
        sandbox.json("r/run.json")["legs"][0]["faults"],
        serde_json::json!([])
    );

    // On a terminal, where ssh would ask; and at the jump host, which is not told of BatchMode.
    std::fs::remove_file(shared("id.pub")).unwrap();
    for login in ["lab2", "{host: lab2, options: [-J, lab3, BatchMode=no]}"] {
        sandbox.write("p.yaml", sleeping(1, &SSH.replace("lab1", login)));
        let mut terminal = sandbox.command("script".as_ref());
        terminal.args(["-qec", r#""$HETMR" run p.yaml"#, "/dev/null"]);
        terminal
            .env("HETMR", crate::sandbox::binary())
            .stdin(std::process::Stdio::piped());
        sandbox
            .spawn(&mut terminal)
            .wait()
            .exits(2)
            .prints("Permission denied");
    }
}

fn a_name_whose_first_address_is_unreachable() {
    // A neighbour that is known and not there swallows every packet.
    sh(
        r#"echo 'fd77::9 engine\n10.77.0.100 engine\n::1 localhost' >>"$CLUSTER/hosts"
        "$CLUSTER/on" lab1 ip addr add fd77::1/64 dev eth0 nodad
        "$CLUSTER/on" lab1 ip neigh add fd77::9 lladdr 02:00:00:00:00:09 dev eth0"#,
    );
    let sandbox = Sandbox::new(&sleeping(10, &JOIN.replace("head", "engine")));
    let engine = sandbox.start("run p.yaml");
    let line = join_line(&engine);
    let lost = guest_at(&sandbox, &line, "lab1", "engine:7701 --wait 0s")
        .wait()
        .exits(3);
    lost.says("[fd77::9]:7701: connection timed out")
        .says("10.77.0.100:7701: Connection refused");
    guest(&sandbox, &engine, "lab1").wait().exits(0);
    engine.wait().exits(0);

    sandbox.write("p.yaml", sleeping(10, &JOIN.replace("head", "[::1]")));
    let engine = sandbox.start("run p.yaml");
    let key = key_of(&join_line(&engine));
    sandbox
        .spawn(sandbox.hetmr("agent [::1]:7700").env("HETMR_KEY", key))
        .wait()
        .exits(0);
    engine.wait().exits(0);
}

fn files_that_only_a_node_can_see_are_listed_and_tried_there() {
    sh(
        r#"mkdir -p "$CLUSTER/lab1/tmp/nas/a"; cd "$CLUSTER/lab1/tmp/nas"; echo 1 >a/x.dat; echo 22 >y.dat; echo 333 >z.txt"#,
    );
    let run = r#"[sh, -c, 'uname -n; echo "{\"bytes\": $(wc -c <"$0")}"', '{item}']"#;
    let each = "{files: '**/*.dat', root: '{node.data}', send: false}";
    let node = SSH.replace("cpus: 1", "cpus: 1, vars: {data: /tmp/nas}");
    let sandbox = Sandbox::new(&format!(
        "problem: {{kind: command, run: {run}, each: {each}, reduce: {{bytes: sum}}}}\nnodes: [{node}]"
    ));
    assert_eq!(
        sandbox.run("run p.yaml --json").exits(0).json()["result"]["bytes"],
        5
    );
    let tried = sandbox.run("try p.yaml --node s --item 1").exits(0);
    assert!((tried.out + &tried.err).contains("lab1"));
    await_nothing_left();
}
