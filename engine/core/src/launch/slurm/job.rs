//! One `srun`: its arguments, what Slurm says of its job, and taking that out of the queue.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use hetmr_agents::process::{Executable, describe_exit, excerpt, signal_group};
use hetmr_agents::transport::{self, Address, Key};
use hetmr_schemas::node::{Cpus, Node};

use crate::launch::bootstrap;
use crate::launch::launcher::Role;
use rustix::process::Signal;

/// A batch script's own layout of tasks, which `srun` would take for its own.
const LAYOUT: [&str; 6] = [
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_GPUS_PER_TASK",
    "SLURM_TRES_",
    "SLURM_GPU_BIND",
    "SRUN_CPUS_PER_TASK",
];
/// How long tasks get to leave by themselves, and then the job to leave the queue.
const EXIT_WAIT: Duration = Duration::from_secs(1);
const CLEAR_WAIT: Duration = Duration::from_secs(10);

/// Leaves nothing in the queue when it is dropped.
pub struct SlurmJob {
    srun: Child,
    shown: String,
    errors: File,
    /// Picks it out for `squeue` and `scancel`.
    selector: String,
    env: BTreeMap<String, String>,
}

/// What `squeue` says.
#[derive(Debug, PartialEq)]
pub struct JobStatus {
    pub id: String,
    pub state: String,
    pub machines: usize,
    /// None without a limit.
    pub left: Option<Duration>,
    pub reason: String,
}

impl SlurmJob {
    /// Starts one task a machine, each of which connects to one of `addresses` with `key`.
    pub fn submit(node: &Node, key: &Key, addresses: &[Address]) -> io::Result<Self> {
        let var = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let (present, name) = (
            var("SLURM_JOB_ID"),
            format!("hetmr-{:016x}", transport::random()?),
        );
        let machines = present
            .as_ref()
            .map(|_| var("SLURM_JOB_NUM_NODES").unwrap_or("1".into()));
        let words = arguments(node, machines, &name);
        let mut command = bootstrap::command(&[words.clone(), bootstrap::loader()].concat());
        without(&mut command, &LAYOUT).envs(&node.env);
        let folder = Some(std::env::temp_dir()).filter(|folder| folder.is_dir());
        let (srun, mut stream, errors) =
            bootstrap::spawn(command, &folder.unwrap_or("/tmp".into()))?;
        let job = Self {
            srun,
            shown: bootstrap::line(&words),
            errors,
            selector: present.map_or(format!("--name={name}"), |id| format!("--jobs={id}")),
            env: node.env.clone(),
        };
        let mut args = Role::SlurmTask.args();
        args.extend(addresses.iter().map(Address::to_string));
        let executable = Executable::open(Executable::CURRENT)?;
        let (node, key) = (node.clone(), key.clone());
        // `srun` copies its input to every task. If this fails it has ended, and will say why.
        std::thread::Builder::new().spawn(move || -> io::Result<()> {
            stream.set_timeout(Duration::MAX);
            bootstrap::begin(&stream, &node, &args, &key, &executable)?;
            while !bootstrap::needs_binary(&mut stream)? {}
            bootstrap::send_binary(&stream, &executable)?;
            loop {
                bootstrap::needs_binary(&mut stream)?;
            }
        })?;
        Ok(job)
    }

    /// Whether the allocation was there before, and is someone else's to end.
    pub fn is_in_allocation(&self) -> bool {
        self.selector.starts_with("--jobs")
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.srun.try_wait(), Ok(None))
    }

    pub fn errors(&self) -> String {
        excerpt(&self.errors)
    }

    /// None if Slurm does not answer, or does not know the job.
    pub fn status(&self) -> Option<JobStatus> {
        let args = [
            "--noheader",
            "--all",
            "--states=all",
            "--format=%i|%T|%D|%L|%r",
        ];
        parse(&self.run("squeue", &args)?)
    }

    /// How it has ended, and whether another job could go on where it stopped. One that a person
    /// has cancelled is not asked for again.
    pub fn outcome(mut self, is_drained: bool) -> (String, bool) {
        let (exit, status) = (self.srun.wait(), self.clear());
        let (id, state) = status.map_or_else(Default::default, |job| (job.id, job.state));
        let how = match &*state {
            "CANCELLED" if exit.as_ref().is_ok_and(|exit| !exit.success()) => {
                return (format!("job {id} was cancelled"), false);
            }
            "PREEMPTED" => "was preempted",
            "NODE_FAIL" => "lost a machine",
            _ if is_drained || state == "TIMEOUT" => "reached its time limit",
            _ => {
                let how = exit.map_or_else(
                    |error| error.to_string(),
                    |status| describe_exit(status, &self.errors),
                );
                return (format!("`{}` {how}", self.shown), false);
            }
        };
        (format!("job {id} {how}"), !self.is_in_allocation())
    }

    /// Waits until the job is out of the queue, and gives its last status.
    fn clear(&self) -> Option<JobStatus> {
        let (began, mut pause) = (Instant::now(), Duration::from_millis(20));
        loop {
            let status = self.status()?;
            let is_there = [
                "PENDING",
                "CONFIGURING",
                "RUNNING",
                "SUSPENDED",
                "COMPLETING",
            ]
            .contains(&&*status.state);
            if self.is_in_allocation() || !is_there || began.elapsed() > CLEAR_WAIT {
                return Some(status);
            }
            if status.state != "COMPLETING" {
                self.run("scancel", &["--quiet"]);
            }
            std::thread::sleep(pause);
            pause *= 2;
        }
    }

    fn run(&self, program: &str, args: &[&str]) -> Option<String> {
        let mut command = Command::new(program);
        // A user's own defaults could hide the job, or ask a question.
        without(&mut command, &["SQUEUE_", "SCANCEL_"]).envs(&self.env);
        let output = command
            .args(args)
            .arg(&self.selector)
            .stdin(Stdio::null())
            .output();
        Some(String::from_utf8_lossy(&output.ok()?.stdout).into())
    }
}

impl Drop for SlurmJob {
    fn drop(&mut self) {
        // A job that is waiting has no tasks to wait for.
        let is_running =
            !self.has_ended() && self.status().is_some_and(|job| job.state == "RUNNING");
        for (wait, signal) in [
            (EXIT_WAIT * u32::from(is_running), Signal::TERM),
            (2 * EXIT_WAIT, Signal::KILL),
        ] {
            let began = Instant::now();
            while !self.has_ended() && began.elapsed() < wait {
                std::thread::sleep(Duration::from_millis(2));
            }
            signal_group(&mut self.srun, signal);
        }
        let _ = self.srun.wait();
        self.clear();
    }
}

fn without<'a>(command: &'a mut Command, prefixes: &[&str]) -> &'a mut Command {
    for (name, _) in std::env::vars_os() {
        if prefixes
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    command
}

/// `machines` is the size of the present allocation, if there is one.
fn arguments(node: &Node, machines: Option<String>, name: &str) -> Vec<String> {
    let slurm = node.slurm.clone().unwrap_or_default();
    let mut words = vec!["srun".to_owned()];
    let nodes = match machines {
        Some(machines) => {
            words.extend(["--overlap", "--whole"].map(String::from));
            machines
        }
        None => {
            let minutes = slurm
                .time
                .map(|time| (time.seconds() / 60.0).ceil().max(1.0));
            let gpus = slurm.gpus_per_node.filter(|&gpus| gpus > 0);
            words.extend(slurm.partition.map(|name| format!("--partition={name}")));
            words.extend(slurm.account.map(|name| format!("--account={name}")));
            words.extend(minutes.map(|minutes| format!("--time={minutes}")));
            words.extend(gpus.map(|gpus| format!("--gpus-per-node={gpus}")));
            if let Cpus::Threads(threads) = node.cpus {
                words.push(format!("--cpus-per-task={threads}"));
            }
            slurm.nodes.unwrap_or(1).to_string()
        }
    };
    words.extend([format!("--nodes={nodes}"), format!("--ntasks={nodes}")]);
    // One machine's failure must not end the others, whatever the site's defaults are.
    let usual = "--ntasks-per-node=1 --cpu-bind=none --mpi=none --export=ALL --chdir=/ --kill-on-bad-exit=0 --wait=0 --no-kill";
    words.extend(usual.split(' ').map(String::from));
    words.extend(slurm.args);
    words.push(format!("--job-name={name}"));
    words
}

fn parse(text: &str) -> Option<JobStatus> {
    let fields: Vec<_> = text.lines().next()?.trim().splitn(5, '|').collect();
    let [id, state, machines, left, reason] = fields[..] else {
        return None;
    };
    // [days-][hours:]minutes:seconds, or a word.
    let mut parts = left.rsplit([':', '-']).zip([1, 60, 3600, 86_400]);
    let left = parts.try_fold(0, |sum, (part, unit)| {
        Some(sum + part.parse::<u64>().ok()? * unit)
    });
    Some(JobStatus {
        id: id.into(),
        state: state.into(),
        machines: machines.parse().ok()?,
        left: left.map(Duration::from_secs),
        reason: reason.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_the_time_left_is_read() {
        let left = |text| parse(&format!("7|RUNNING|2|{text}|None\n")).unwrap().left;
        let forms = ["0:59", "1:02:03", "2-00:00:01", "UNLIMITED", "INVALID"];
        let seconds = [Some(59), Some(3723), Some(172_801), None, None];
        assert_eq!(forms.map(left), seconds.map(|n| n.map(Duration::from_secs)));
        assert_eq!(parse(""), None);
    }
}
