//! Whatever is edited, stopped or deleted between runs, a cached run equals a fresh one.

use hetmr_schemas::order::mix;

use super::*;

/// It sees its file, its seed, an input, a variable of the problem and one of the node.
const ANSWER: &str = "(__import__('time').sleep(0.004), {
        'n': (n := seed % 1000 + len(open(item).read()) + int(open('data').read())
            + int(os.environ['A']) + int(os.environ['B']) + 0),
        'v': [n / 7, seed],
        'file': write(out, os.path.basename(item), str(n))})[1]";

fn follow(seed: u64, steps: u64) {
    let mut state = seed << 32;
    let mut below = |count: u64| {
        state += 1;
        mix(state) % count
    };
    let segment = [1, 3, 5][seed as usize % 3];
    let sandbox = worker(
        ANSWER,
        &format!("each: {{files: 'd/*'}}, segment: {segment}, cache: true, table: t.csv"),
    );
    sandbox.edit("p.yaml", "[w.py]", "[w.py, data]");
    sandbox.write("data", "0");
    (0..20).for_each(|at| sandbox.write(&format!("d/{}", 2 * at), "x"));
    let (mut variables, mut reused) = ([0, 0], 0);
    for step in 0..steps {
        let earlier = format!("runs/{}", below(step + 1));
        for _ in 0..1 + below(3) {
            let file = format!("d/{}", below(40));
            match below(16) {
                0..5 => sandbox.write(&file, "y".repeat(below(4) as usize)),
                5..8 => _ = fs::remove_file(sandbox.path(&file)),
                8 => sandbox.write("data", below(2).to_string()),
                9 => variables[below(2) as usize] = below(2),
                10 => sandbox.edit("w.py", " + 0", &format!(" + 0 + {}", below(3))),
                11 => _ = fs::remove_dir_all(sandbox.path(&earlier)),
                12 => {
                    _ = fs::remove_file(sandbox.path(&format!("{earlier}/outputs/{}", below(40))))
                }
                13 => {
                    _ = fs::write(
                        sandbox.path(&format!("{earlier}/outputs/{}", below(40))),
                        "edited",
                    )
                }
                _ => {
                    let journal = sandbox.path(&format!("{earlier}/journal.jsonl"));
                    let bytes = fs::read(&journal).unwrap_or_default();
                    let _ = fs::write(&journal, &bytes[..below(bytes.len() as u64 + 1) as usize]);
                }
            }
        }
        let reduce = ["n=sum", "n=[mean,std]", "v=collect", "v.stack=v.npy"][below(4) as usize];
        let [a, b] = variables;
        let sets = format!(
            "--set problem.env.A={a} --set nodes.0.env.B={b} --set problem.reduce.{reduce}"
        );
        let mut arguments = sets.clone();
        if below(3) == 0 {
            // This one is stopped or killed, and then either resumed or left for others to use.
            let resumes = below(2) == 0;
            let out = if resumes {
                format!("runs/{step}")
            } else {
                format!("runs/stopped-{step}")
            };
            let running = sandbox.start(&format!("run p.yaml --out {out} {sets}"));
            sandbox.await_segments(&out, 1 + below(2));
            running.end_by([libc::SIGTERM, libc::SIGKILL][below(2) as usize]);
            arguments = format!("--resume {sets}");
        }
        println!("seed {seed}, step {step}: {arguments}");
        reused += cached_run(&sandbox, &step.to_string(), &arguments).1;
    }
    assert!(reused > 0, "seed {seed} never used the cache");
}

#[test]
fn a_cached_run_always_equals_a_fresh_one() {
    (0..3).for_each(|seed| follow(seed, 8));
}

#[test]
#[ignore = "takes several minutes"]
fn so_it_does_for_many_more_edits() {
    (3..18).for_each(|seed| follow(seed, 20));
}
