//! Benchmarks. They check their answers and print their times.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use crate::fixtures::*;
use crate::lab::*;
use crate::sandbox::{Sandbox, eventually, sleep_result};

on_a_cluster! {
    #[ignore = "a benchmark"]
    efficiency_with_50_ms_of_round_trip,
    #[ignore = "a benchmark"]
    time_to_the_first_answer_by_ssh,
    #[ignore = "a benchmark"]
    delay_of_a_remote_line_in_logs,
}

/// Forwards `port` of the head to the sshd of `machine`, 25 ms late each way. Not every kernel has netem.
fn delay(port: u16, machine: String) {
    fn one_way(mut from: TcpStream, mut to: TcpStream) {
        let (sender, late) = mpsc::channel::<(Instant, Vec<u8>)>();
        to.set_nodelay(true).unwrap();
        thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                let _ = sender.send((
                    Instant::now() + Duration::from_millis(25),
                    buffer[..length].into(),
                ));
            }
        });
        thread::spawn(move || {
            for (due, bytes) in late {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                let _ = to.write_all(&bytes);
            }
            to.shutdown(Shutdown::Write)
        });
    }
    let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect((&*machine, 22)).unwrap();
            one_way(near.try_clone().unwrap(), far.try_clone().unwrap());
            one_way(far, near);
        }
    });
}

fn seconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

fn efficiency_with_50_ms_of_round_trip() {
    let node = |(n, speed): (u16, u32)| {
        delay(2200 + n, format!("lab{n}"));
        format!(
            "{{name: n{n}, ssh: {{host: 127.0.0.1, port: 220{n}}}, gpus: none, cpus: 1, env: {{HETMR_SLEEP_SPEED: {speed}}}}}"
        )
    };
    let sandbox = Sandbox::new(
        &sleeping(14_000, &[(1, 1), (2, 2), (3, 4)].map(node).join(", ")).replace("1ms", "10ms"),
    );
    sandbox.run("devices p.yaml").exits(0);
    println!(
        "a bare login takes {:.2} s",
        seconds(|| drop(sh("ssh -p 2201 127.0.0.1 true")))
    );
    for run in 0..5 {
        let line = format!("run p.yaml --out r{run} --json");
        let wall = seconds(|| {
            assert_eq!(
                sandbox.run(&line).exits(0).json()["result"],
                sleep_result(14_000)
            )
        });
        let answers = sandbox.answers(&format!("r{run}"));
        let [first, last] = [0, answers.len() - 1].map(|at| answers[at].at_seconds);
        println!(
            "20 s of work took {wall:.2} s, with answers from {first:.2} to {last:.2} s: efficiency {:.3}",
            20.0 / wall
        );
    }
}

fn time_to_the_first_answer_by_ssh() {
    let sandbox = Sandbox::new(&sleeping(1, SSH));
    for run in 0..6 {
        let login = seconds(|| drop(sh("ssh lab1 true")));
        let line = format!("run p.yaml --out r{run} --json");
        let whole = seconds(|| {
            assert_eq!(
                sandbox.run(&line).exits(0).json()["result"],
                sleep_result(1)
            )
        });
        let first = sandbox.answers(&format!("r{run}"))[0].at_seconds;
        let cache = if run == 0 { "cold" } else { "warm" };
        println!(
            "{cache}: a bare login {login:.3} s, the first answer {first:.3} s, the whole command {whole:.3} s"
        );
    }
}

fn delay_of_a_remote_line_in_logs() {
    let run = "[sh, -c, 'for i in $(seq 40); do date +%s.%N; sleep 0.37; done']";
    let sandbox = Sandbox::new(&format!(
        "problem: {{kind: command, run: {run}}}\nnodes: [{SSH}]"
    ));
    let engine = sandbox.start("run p.yaml --out r");
    await_words(&engine, "1 segment");
    let follower = sandbox.start("logs r -f");
    let mut delays = Vec::from_iter((0..39).map(|at| {
        let printed: f64 = eventually("a line", || {
            (follower.out().lines().filter_map(|it| it.parse().ok())).nth(at)
        });
        UNIX_EPOCH.elapsed().unwrap().as_secs_f64() - printed
    }));
    engine.wait().exits(0);
    let first = delays[0];
    delays.sort_by(f64::total_cmp);
    println!(
        "the first line took {first:.2} s, the median {:.2} s, the slowest {:.2} s",
        delays[19], delays[38]
    );
}
