//! OpenCL, from the plan to `result.json`. The runtime is PoCL, or the one whose `.icd` file
//! `HETMR_TEST_OPENCL` names. `runtime.c` makes it look like other devices.

mod devices;
mod kernels;
mod workloads;

use std::io::Write;
use std::path::Path;

use crate::sandbox::{Ended, Sandbox, project};

const ON_CPU: &str = "gpus: none, cpus: 1";
const ON_OPENCL: &str = "gpus: none, cpus: none, opencl: [0]";
const GPU: &str = "-DTYPE=4";
const ACCELERATOR: &str = "-DTYPE=8";

/// A sandbox that has only the runtimes which a test installs.
struct Machine {
    sandbox: Sandbox,
    /// The real runtime.
    library: String,
    env: Vec<(&'static str, String)>,
    runs: u32,
}

fn skip<T>(what: &str) -> Option<T> {
    // The test harness would hide what `eprintln!` prints.
    let _ = writeln!(std::io::stderr(), "SKIPPED: {what} is not installed");
    None
}

impl Machine {
    /// With no runtime yet.
    fn bare() -> Option<Self> {
        let vendors = std::env::var("OCL_ICD_VENDORS").unwrap_or("/etc/OpenCL/vendors".into());
        let name = std::env::var("HETMR_TEST_OPENCL").unwrap_or("pocl".into());
        let library = std::fs::read_to_string(format!("{vendors}/{name}.icd"));
        Some(Self::of(library.ok().or_else(|| skip(&name))?.trim()))
    }

    fn of(library: &str) -> Self {
        let sandbox = Sandbox::new("");
        std::fs::create_dir(sandbox.path("vendors")).unwrap();
        let vendors = sandbox.path("vendors").display().to_string();
        // Shared, because PoCL takes seconds to compile a kernel.
        let cache = format!("{}/pocl", env!("CARGO_TARGET_TMPDIR"));
        Self {
            sandbox,
            library: library.into(),
            env: vec![
                ("OCL_ICD_VENDORS", vendors),
                ("OCL_ICD_FILENAMES", String::new()),
                ("POCL_CACHE_DIR", cache),
            ],
            runs: 0,
        }
    }

    /// With the real runtime.
    fn new() -> Option<Self> {
        Self::bare().inspect(|it| it.sandbox.write("vendors/real.icd", &it.library))
    }

    /// With a stand-in runtime that is built with `flags`.
    fn pretending(flags: &[&str]) -> Option<Self> {
        Self::bare().inspect(|machine| machine.install("pretend", flags))
    }

    fn install(&self, name: &str, flags: &[&str]) {
        let library = self.sandbox.path(&format!("{name}.so"));
        let mut build = self.sandbox.command(Path::new("cc"));
        build.args([
            "-shared",
            "-fPIC",
            &project("tests/opencl/runtime.c"),
            "-ldl",
        ]);
        build.arg(format!("-DREAL={:?}", self.library));
        build.args(flags).arg("-o").arg(&library);
        self.sandbox.spawn(&mut build).wait().exits(0);
        (self.sandbox).write(&format!("vendors/{name}.icd"), library.to_str().unwrap());
    }

    fn command(&self, line: &str) -> std::process::Command {
        let mut command = self.sandbox.hetmr(line);
        command.envs(self.env.clone());
        command
    }

    fn hetmr(&self, line: &str) -> Ended {
        self.sandbox.spawn(&mut self.command(line)).wait()
    }

    /// Writes a plan from the keys of a problem and of a node, and gives the line that runs it.
    fn plan(&mut self, problem: &str, node: &str) -> String {
        self.runs += 1;
        let plan = format!("problem: {{{problem}}}\nnodes: [{{{node}}}]\n");
        self.sandbox.write("p.yaml", plan);
        format!("run p.yaml --json --out r{}", self.runs)
    }

    fn run(&mut self, problem: &str, node: &str) -> Ended {
        let line = self.plan(problem, node);
        self.hetmr(&line)
    }

    /// A file of the last run.
    fn read(&self, name: &str) -> String {
        self.sandbox.read(&format!("r{}/{name}", self.runs))
    }

    /// The names of the last run's agents.
    fn agents(&self) -> Vec<String> {
        let record = self.sandbox.json(&format!("r{}/run.json", self.runs));
        let agents = record["legs"][0]["agents"].as_array().unwrap().iter();
        let mut names = Vec::from_iter(agents.map(|it| it["name"].as_str().unwrap().to_owned()));
        names.sort();
        names
    }

    /// Asserts that `node` makes the same `files` as a CPU.
    #[track_caller]
    fn agrees(&mut self, problem: &str, node: &str, files: &[&str]) {
        let [on_cpu, on_device] = [ON_CPU, node].map(|node| {
            self.run(problem, node).exits(0);
            let path = |name| self.sandbox.path(&format!("r{}/{name}", self.runs));
            Vec::from_iter(files.iter().map(|name| std::fs::read(path(name)).unwrap()))
        });
        let found = self.read("result.json");
        assert!(on_cpu == on_device, "{problem}: {found}");
    }
}
