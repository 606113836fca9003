//! `kind: kernel`, from the plan to `result.json`: on CPUs, on a pretended GPU, and on a real one.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::sandbox::{Ended, Sandbox, eventually, is_gone, project};

const MAP: &str = "HETMR_FN void map(unsigned long long item, Rng &rng, Out &out)";
const ON_CPU: &str = "nodes: [{gpus: none, cpus: 2}]";
const ON_GPU: &str = "nodes: [{gpus: [0], cpus: none}]";

/// A sandbox with the examples, and `k.cu` with its `map` on line 2.
struct Bench {
    sandbox: Sandbox,
    pretends: bool,
}

impl Bench {
    fn new() -> Self {
        let sandbox = Sandbox::new("");
        let names = ["pi", "histogram", "scatter"];
        let files = names.map(|name| [format!("{name}.yaml"), format!("{name}.cu")]);
        for file in files.as_flattened().iter().chain([&"factor.csv".into()]) {
            sandbox.write(
                file,
                std::fs::read(project(&format!("plans/{file}"))).unwrap(),
            );
        }
        Self {
            sandbox,
            pretends: false,
        }
    }

    /// With `pretend_gpu.cpp` in place of the driver and of NVRTC.
    fn pretending() -> Self {
        let Self { sandbox, .. } = Self::new();
        let emulator = project("kernels/src/kernel/tests/emulator.hpp");
        let mut build = sandbox.command(Path::new("c++"));
        build.args("-std=c++17 -shared -fPIC -pthread -o libcuda.so".split(' '));
        build.args([
            format!("-DEMULATOR={emulator:?}"),
            project("tests/pretend_gpu.cpp"),
        ]);
        sandbox.spawn(&mut build).wait().exits(0);
        Self {
            sandbox,
            pretends: true,
        }
    }

    fn write(&self, fields: &str, body: &str, keys: &str, nodes: &str) {
        let source = format!("struct Out {{ {fields} }};\n{MAP} {{ {body} }}\n");
        self.sandbox.write("k.cu", source);
        let plan = format!("problem: {{kind: kernel, source: k.cu, {keys}}}\n{nodes}");
        self.sandbox.write("p.yaml", plan);
    }

    fn hetmr(&self, line: &str) -> Command {
        let mut command = self.sandbox.hetmr(line);
        if self.pretends {
            command.env("LD_LIBRARY_PATH", self.sandbox.path(""));
            command.env("HETMR_NVRTC", self.sandbox.path("libcuda.so"));
        }
        command
    }

    fn run(&self, line: &str) -> Ended {
        self.sandbox.spawn(&mut self.hetmr(line)).wait()
    }

    /// The result of an example at `items`, whose `result.json` is the same for each of `ways`.
    fn example(&self, name: &str, items: &str, ways: &[&str]) -> Value {
        let results = ways.iter().enumerate().map(|(at, way)| {
            let sets =
                format!("--set expect= --set problem.items={items} --set solver.seed={at} {way}");
            let summary = self.run(&format!("run {name}.yaml --json --out {name}{at} {sets}"));
            let result = summary.exits(0).json()["result"].take();
            (
                self.sandbox.read(&format!("{name}{at}/result.json")),
                result,
            )
        });
        let mut results: Vec<_> = results.collect();
        results.dedup();
        assert_eq!(results.len(), 1, "{results:?}");
        results.remove(0).1
    }

    /// The known values are those of a separate program, and of theory.
    fn examples(&self, ways: &[&str]) {
        assert_eq!(self.example("pi", "1e6", ways), json!({"hits": 785_662}));
        let bins = self.example("histogram", "1e6", ways)["bins"].take();
        let bins: Vec<u64> = serde_json::from_value(bins).unwrap();
        let moment = |power| {
            (0u64..)
                .zip(&bins)
                .map(|(at, n)| at.pow(power) * n)
                .sum::<u64>()
        };
        assert_eq!(
            (bins.len(), [0, 1, 2].map(moment)),
            (256, [1_000_000, 125_955_169, 17_233_388_771])
        );

        let scatter = self.example("scatter", "1e6", ways)["scatter"].take();
        let scatter: [[f64; 3]; 3] = serde_json::from_value(scatter).unwrap();
        let theory = [1.0, 0.5, -1.0, 0.5, 4.25, 0.0, -1.0, 0.0, 10.0625];
        for (sum, mean) in scatter.as_flattened().iter().zip(theory) {
            assert!((sum / 1e6 - mean).abs() < 0.06, "{scatter:?}");
        }
    }

    /// Segments 3, 5 and 6 of 40 crash, never end, and give NaN. A GPU's compiler drops an endless
    /// loop that reads only local variables, even volatile ones.
    fn unruly_segments_fail_alone(&self, nodes: &str) -> Ended {
        let body = "if (item == 35) *(volatile int *)(item * 8) = 1; \
            static volatile bool stays = true; while (item == 55 && stays) {} \
            out.x = item == 65 ? NAN : 0.5;";
        let keys =
            "items: 400, segment: 10, reduce: {x: sum}, timeout: 2s, retries: 0, max_failures: 3";
        self.write("double x;", body, keys, nodes);
        let ended = self.run("run p.yaml --out r --json").exits(0);
        assert_eq!(ended.json()["result"]["x"], 185.0);
        ended
            .says("segment 3 (item 30) failed")
            .says("it crashed")
            .says("segment 5 (item 50) failed")
            .says("it ran past its timeout of 2s")
            .says("`x` is NaN or infinite at item 65")
    }
}

const GPU_CPU_AND_BOTH: [&str; 3] = [
    "--set nodes.0.gpus=[0] --set nodes.0.cpus=none",
    "--set nodes.0.gpus=none --set nodes.0.cpus=1",
    "--set nodes.0.gpus=[0] --set nodes.0.cpus=1",
];

#[test]
fn the_examples_have_one_result_for_any_split() {
    Bench::new().examples(&[
        "--set nodes.0.gpus=none --set nodes.0.cpus=1 --set solver.order=natural",
        r#"--set nodes=[{"name":"a","gpus":"none","cpus":3},{"name":"b","gpus":"none","cpus":1}]"#,
    ]);
}

#[test]
fn the_examples_have_one_result_on_a_pretended_gpu_the_cpu_and_both() {
    // Each launch costs the emulator far more than its items do.
    let ways = GPU_CPU_AND_BOTH.map(|way| format!("{way} --set problem.segment=2e5"));
    Bench::pretending().examples(&ways.each_ref().map(String::as_str));
}

#[test]
#[ignore = "needs a GPU"]
fn the_examples_have_one_result_on_a_gpu_the_cpu_and_both() {
    let bench = Bench::new();
    bench.examples(&GPU_CPU_AND_BOTH);
    for name in ["pi", "histogram", "scatter"] {
        let large = Bench::new();
        large.example(name, "2e8", &GPU_CPU_AND_BOTH);
        large.run(&format!("run {name}.yaml")).exits(0);
    }
}

#[test]
fn a_crash_an_endless_loop_or_nan_fails_only_its_segment() {
    let bench = Bench::new();
    bench.unruly_segments_fail_alone(ON_CPU).says("SIGSEGV");
    (bench.run("run p.yaml --set problem.max_failures=0 --set problem.items=40"))
        .exits(3)
        .says("hetmr try p.yaml");
}

#[test]
fn on_a_pretended_gpu_they_cost_its_agent_a_restart() {
    let ended = Bench::pretending().unruly_segments_fail_alone(ON_GPU);
    ended.says("CUDA_ERROR_ILLEGAL_ADDRESS");
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_gpu_they_cost_its_agent_a_restart() {
    Bench::new()
        .unruly_segments_fail_alone(ON_GPU)
        .says("CUDA_ERROR_");
}

#[test]
fn a_card_with_too_little_memory_for_an_input_sits_out_and_is_not_restarted() {
    let bench = Bench::pretending();
    let keys = "items: 1, inputs: [big.bin], reduce: {n: sum}";
    bench.write("int n;", "out.n = big[0];", keys, ON_GPU);
    bench.sandbox.write("big.bin", vec![1; 4 << 20]);
    let mut small = bench.hetmr("run p.yaml");
    small.env("PRETEND_FREE_BYTES", "2000000");
    let ended = bench.sandbox.spawn(&mut small).wait().exits(2);
    assert!(
        !ended
            .says("too little free memory")
            .err
            .contains("started again")
    );
}

#[test]
fn a_segment_too_long_for_a_displays_watchdog_is_pointed_out() {
    let bench = Bench::pretending();
    let body = "usleep(1100000); out.n = 1;";
    bench.write("int n;", body, "items: 1, reduce: {n: sum}", ON_GPU);
    bench.sandbox.write(
        "k.cu",
        "extern \"C\" int usleep(unsigned);\n".to_owned() + &bench.sandbox.read("k.cu"),
    );
    let notice = "on a card whose watchdog may kill it";
    assert!(!bench.run("run p.yaml").exits(0).err.contains(notice));
    let mut on_display = bench.hetmr("run p.yaml");
    on_display.env("PRETEND_DISPLAY", "1");
    bench
        .sandbox
        .spawn(&mut on_display)
        .wait()
        .exits(0)
        .says(notice);
}

#[test]
fn an_endless_loop_ends_with_the_engine() {
    let bench = Bench::new();
    bench.write(
        "int n;",
        "for (volatile int x = 1; x;) {}",
        "reduce: {n: sum}",
        ON_CPU,
    );
    for (run, signal, code) in [("a", libc::SIGINT, Some(130)), ("b", libc::SIGKILL, None)] {
        let engine = bench.sandbox.start(&format!("run p.yaml --out {run}"));
        let agent = bench.sandbox.agent_pid(run, "local-cpu", 0);
        let is_busy_child = |entry: std::fs::DirEntry| {
            let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
            let (pid, rest) = stat.split_once(' ')?;
            rest.contains(&format!(") R {agent} "))
                .then(|| pid.parse().unwrap())
        };
        let processes = || std::fs::read_dir("/proc").unwrap().flatten();
        let worker = eventually("the loop", || processes().find_map(is_busy_child));
        assert_eq!(engine.end_by(signal).code, code);
        eventually("the loop's end", || is_gone(worker).then_some(()));
    }
}

#[test]
fn a_wrong_source_is_refused_before_any_work_and_check_runs_no_compiler() {
    let bench = Bench::new();
    bench.write("int n;", "out.n = raduis;", "reduce: {n: sum}", ON_CPU);
    (bench.run("run p.yaml").exits(2))
        .says("k.cu:2: ")
        .says("out.n = raduis;");
    for command in ["check", "plan"] {
        bench.run(&format!("{command} p.yaml")).exits(0);
        (bench.run(&format!("{command} p.yaml --set problem.reduce.m=max")))
            .exits(2)
            .says("k.cu:1: `Out` has no field `m`");
    }
    (bench
        .run("check p.yaml --set problem.params.rate=fast")
        .exits(2))
    .says("is not a number");
    (bench
        .run("run p.yaml --set problem.source=absent.cu")
        .exits(2))
    .says("absent.cu");
    assert!(!bench.sandbox.path("runs").exists());
}

#[test]
fn a_node_without_a_compiler_sits_out() {
    let bench = Bench::new();
    let bare = "{name: bare, gpus: none, cpus: 1, env: {CXX: absent++, HETMR_NVRTC: /absent}}";
    let (body, keys) = ("out.n = 1;", "items: 1e8, reduce: {n: sum}");
    bench.write("int n;", body, keys, &format!("nodes: [{bare}]"));
    (bench.run("run p.yaml").exits(2))
        .says("apt install g++")
        .says("pip install nvidia-cuda-nvrtc-cu12");
    bench.write(
        "int n;",
        body,
        keys,
        &format!("nodes: [{bare}, {{gpus: none, cpus: 1}}]"),
    );
    (bench.run("run p.yaml").exits(0))
        .says("`CXX` names absent++")
        .prints("n: 100000000");
}

#[test]
fn a_later_stage_takes_a_result_as_a_parameter_and_ranks_and_collects_a_grid() {
    let bench = Bench::new();
    bench.write("double x;", "out.x = data[item];", "", "");
    bench.sandbox.write("data.txt", "1\r\n2\r\n6\r\n");
    let source = format!(
        "struct Out {{ double miss; }};\n{MAP} {{ out.miss = fabs(a(item) * b(item) - goal); }}"
    );
    bench.sandbox.write("fit.cu", source);
    let plan = r#"
stages:
  mean:
    problem: {kind: kernel, source: k.cu, items: 3, inputs: [data.txt], reduce: {x: mean}}
  fit:
    needs: [mean]
    problem:
      kind: kernel
      source: fit.cu
      params: {goal: "{stages.mean.x}"}
      each: {grid: {a: [1, 2], b: [0.5, 1.25]}}
      reduce: {best: {top: 1, by: miss, order: min}, miss: collect}
"#;
    bench.sandbox.write("p.yaml", format!("{plan}{ON_CPU}"));
    let result = bench.run("run p.yaml --out r --json").exits(0).json()["result"].take();
    let best = json!([{"item": {"a": 2, "b": 1.25}, "value": {"miss": 0.5}}]);
    assert_eq!(
        (&result["mean"]["x"], &result["fit"]["best"]),
        (&json!(3.0), &best)
    );
    let lines = bench.sandbox.read("r/outputs/fit/miss.jsonl");
    assert_eq!(
        lines.lines().nth(1),
        Some(r#"{"item":{"a":1,"b":1.25},"value":1.75}"#)
    );
}

#[test]
fn a_baseline_must_print_an_array_whole_and_in_order() {
    let bench = Bench::new();
    let keys = "items: 3, reduce: {n: sum}";
    bench.write("int n[2];", "out.n[0] = 4, out.n[1] = -1;", keys, ON_CPU);
    for (printed, code) in [("n: 12, -3", 0), ("-3 12", 1), ("112 -3", 1), ("12 3", 1)] {
        let mut command = bench.hetmr("bench p.yaml --runs 1 --set expect.n=[12,-3] --baseline");
        let ended = bench.sandbox.spawn(command.arg(format!("echo {printed}")));
        ended.wait().exits(code);
    }
}
