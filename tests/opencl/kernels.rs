//! `kind: kernel` through OpenCL, against the CPU.

use std::process::Command;

use super::{GPU, Machine, ON_OPENCL, skip};
use crate::sandbox::project;

/// With the real runtime if `flags` is empty.
fn machine(flags: &[&str]) -> Option<Machine> {
    let runs = |name: &str| Command::new(name).arg("--version").output().is_ok();
    if !runs("clang") && !(14..40).any(|version| runs(&format!("clang-{version}"))) {
        return skip("clang");
    }
    match flags {
        [] => Machine::new(),
        _ => Machine::pretending(flags),
    }
}

impl Machine {
    /// Writes `k.cu` from the fields of `Out` and the body of `map`.
    fn write_kernel(&self, fields: &str, body: &str) {
        let map = "HETMR_FN void map(unsigned long long item, Rng &rng, Out &out)";
        let source = format!("struct Out {{ {fields} }};\n{map} {{\n{body}\n}}\n");
        self.sandbox.write("k.cu", source);
    }
}

#[test]
fn the_example_kernels_give_the_cpus_result() {
    let Some(mut machine) = machine(&[]) else {
        return;
    };
    for name in ["pi.cu", "histogram.cu", "scatter.cu", "factor.csv"] {
        let content = std::fs::read(project(&format!("plans/{name}")));
        machine.sandbox.write(name, content.unwrap());
    }
    for keys in [
        "pi.cu, params: {radius: 1.0}, reduce: {hits: sum}",
        "histogram.cu, reduce: {bins: sum}",
        "scatter.cu, inputs: [factor.csv], reduce: {scatter: sum}",
    ] {
        let problem = format!("kind: kernel, items: 1e6, source: {keys}");
        machine.agrees(&problem, ON_OPENCL, &["result.json"]);
    }
}

#[test]
fn every_reducer_gives_the_cpus_bits() {
    let Some(mut machine) = machine(&[GPU]) else {
        return;
    };
    machine.write_kernel(
        "double wide, mean, least, best; long long most, half; Counts<9> bins;",
        "unsigned long long local = rng.bits64() * 0x9e3779b97f4a7c15ULL >> 7;
         out.wide = ldexp(rng.normal(), int(item % 900) - 450);
         out.mean = sqrt(item) / fmax(rng.uniform(), 0.5) + std::floor(rng.exponential());
         out.least = out.best = rng.uniform(-1, 1);
         out.most = abs(-(long long)local);
         out.half = -out.most;
         out.bins.add(rng.below(9), 1LL << 40);",
    );
    let reduce = "wide: [sum, variance], mean: [mean, std, stderr, count, {quantiles: [0.1]}], \
                  least: min, most: max, half: [sum, variance], bins: sum, \
                  best: {top: 3, by: best}";
    let problem = |keys| format!("kind: kernel, source: k.cu, {keys}");
    let folded = problem(format!("items: 30000, reduce: {{{reduce}}}"));
    machine.agrees(&folded, ON_OPENCL, &["result.json"]);

    machine.write_kernel(
        "double x, y[2];",
        "out.x = out.y[1] = k(item) * rng.normal();",
    );
    let keys = "items: 50, each: {grid: {k: [1, 7]}}, table: t.csv, reduce: {x: mean}";
    machine.agrees(&problem(keys.into()), ON_OPENCL, &["outputs/t.csv"]);
    let keys = "each: {grid: {k: [1, 7]}}, reduce: {x: collect, y: {stack: y.npy}}";
    machine.agrees(
        &problem(keys.into()),
        ON_OPENCL,
        &["outputs/x.jsonl", "outputs/y.npy"],
    );
}

#[test]
fn a_fault_in_a_kernel_fails_its_segment_with_the_reason() {
    let Some(mut machine) = machine(&[]) else {
        return;
    };
    machine.sandbox.write("t.csv", "1\n2\n3\n");
    let problem = "kind: kernel, source: k.cu, inputs: [t.csv], items: 4, retries: 0, timeout: 20s, \
                   reduce: {x: sum}";
    for (body, reason) in [
        (
            "out.x = t[item];",
            "index 3 is outside an input, where it must be below 3",
        ),
        ("assert(item != 2);", "the assertion in line 3 failed"),
        (
            "out.x = 1.0 / (item - 1.0);",
            "`x` is NaN or infinite at item 1",
        ),
    ] {
        machine.write_kernel("double x;", body);
        assert_ne!(machine.run(problem, ON_OPENCL).says(reason).code, Some(0));
    }
    machine.write_kernel("double x;", "for (volatile int i = 0; i < 1;) {}");
    let endless = "kind: kernel, source: k.cu, items: 1, retries: 0, timeout: 1s, reduce: {x: sum}";
    machine
        .run(endless, ON_OPENCL)
        .says("it ran past its timeout of 1s");
}

#[test]
fn a_device_that_cannot_run_a_kernel_sits_out_with_the_reason() {
    let problem = "kind: kernel, source: k.cu, items: 1000, reduce: {x: sum}";
    for (flag, reason) in [
        (
            "-DNO_DOUBLES",
            "it has no double precision, which this kernel needs",
        ),
        // This stand-in has no other extension.
        ("-DUUID_BYTE=1", "it has no 64-bit atomics"),
    ] {
        let Some(mut machine) = machine(&[flag]) else {
            return;
        };
        machine.write_kernel("double x;", "out.x = rng.uniform();");
        machine.run(problem, ON_OPENCL).exits(2).says(reason);
    }
    let Some(mut machine) = machine(&[]) else {
        return;
    };
    machine.write_kernel(
        "double x;",
        "#define L long\nL L n = UINT64_C(1); out.x = n;",
    );
    (machine.run(problem, ON_OPENCL).exits(2)).says("128 bits in OpenCL");
    machine.write_kernel("double x;", "out.x = item;");
    (machine.sandbox).edit("k.cu", "unsigned long long item", "int item");
    let ended = machine.run(problem, ON_OPENCL).exits(2);
    ended.says("k.cu:2: no viable conversion");
}
