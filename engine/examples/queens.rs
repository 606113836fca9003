//! Drives a run from Rust: it starts counting queens, stops, resumes, and verifies the record.
//!
//! With `hetmr` on `PATH`: `cargo run --example queens -- plans/19queens.yaml runs/q19`

use hetmr::{Command, Error, Overrides, Plan, Run, RunEvent, RunOptions, Setup, StoredRun};

/// Runs `plan` in the directory `out`, in two legs.
pub fn count(plan: &str, out: &str, setup: &Setup) -> Result<StoredRun, Error> {
    let mut options = RunOptions::default();
    options.out = Some(out.into());
    let run = Run::start(Plan::load(plan, &Overrides::default())?, options, setup)?;
    for event in run.events() {
        if let RunEvent::AgentJoined { name, device } = event {
            println!("{name}: {device}");
            run.send(Command::Stop("this is an example".into()))?;
        }
    }
    println!("{:?}", run.wait()?.summary().status);

    let (overrides, options) = Default::default();
    Run::resume(out, None, &overrides, options, setup)?.wait()
}

fn main() -> Result<(), Error> {
    let [_, plan, out] = &Vec::from_iter(std::env::args())[..] else {
        return Err(Error::Input("usage: queens PLAN DIR".into()));
    };
    let run = count(plan, out, &Setup::default())?;
    for (field, value) in run.summary().result.iter().flatten() {
        println!("{field}: {value}");
    }
    println!("verified: {}", run.verify()?.ok);
    Ok(())
}
