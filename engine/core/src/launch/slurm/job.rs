//! One `srun`: its arguments, what Slurm says of its job, and taking that out of the queue.

use std::process::Command;
use std::time::{Duration, Instant};

use hetmr_agents::process::{describe_exit, excerpt};
use hetmr_agents::thread;
use hetmr_agents::transport;
use hetmr_schemas::node::{Cpus, Node};

use crate::launch::bootstrap::{self, Bootstrap, Hop};
use crate::launch::launcher::Role;
use crate::launch::process::Process;
use crate::launch::relay::{Callback, Relay, Stop, wait_until};

/// A batch script's own layout of tasks, which `srun` would take for its own.
const LAYOUT: [&str; 8] = [
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPUS_PER_GPU",
    "SLURM_GPUS_PER_TASK",
    "SLURM_TRES_",
    "SLURM_GPU_BIND",
    "SRUN_CPUS_PER_TASK",
];
/// How long tasks get to leave by themselves, and then the job to leave the queue.
const EXIT_WAIT: Duration = Duration::from_secs(1);
const CLEAR_WAIT: Duration = Duration::from_secs(10);

/// How long a site's epilog may hide how a job has ended.
const EPILOG_WAIT: Duration = Duration::from_secs(600);
const QUERY_PAUSE_MAX: Duration = Duration::from_secs(5);
const QUEUED_STATES: [&str; 4] = ["PENDING", "CONFIGURING", "RUNNING", "SUSPENDED"];

/// Leaves nothing in the queue when it is dropped.
pub struct SlurmJob<'a> {
    pub tag: u64,
    /// Whether the allocation was there before, and is someone else's to end.
    pub is_in_allocation: bool,
    relay: &'a Relay,
    srun: Process,
    shown: String,
    /// Picks it out for `squeue` and `scancel`.
    selector: Vec<String>,
}

/// What `squeue` says.
#[derive(Debug, Default, PartialEq)]
pub struct JobStatus {
    pub id: String,
    pub state: String,
    pub machines: usize,
    /// None without a limit.
    pub left: Option<Duration>,
    pub is_preempted: bool,
    pub reason: String,
}

/// Whether another job could continue where one has stopped.
pub enum Renewal {
    No,
    /// Yes, as one of the node's renewals.
    Counted,
    /// Yes, and it was hetmr that ended the job.
    Free,
}

impl<'a> SlurmJob<'a> {
    /// Starts one task a machine, each of which calls back.
    pub fn submit(relay: &'a Relay, callback: &Callback) -> Result<Self, Stop> {
        let var = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        // The last task of an array has the id of the whole array.
        let array_task = var("SLURM_ARRAY_JOB_ID").zip(var("SLURM_ARRAY_TASK_ID"));
        let present = var("SLURM_JOB_ID")
            .map(|id| array_task.map_or(id, |(array, task)| format!("{array}_{task}")));
        let (node, name) = (&relay.node, format!("hetmr-{:016x}", transport::random()?));
        let machines = (present.as_ref()).map(|_| var("SLURM_JOB_NUM_NODES").unwrap_or("1".into()));
        let words = arguments(node, machines, &name);
        let mut command = bootstrap::command(&Hop::runs_arguments(words.clone()).words);
        without(&mut command, &LAYOUT).envs(&node.env);
        let (srun, mut stream) = Process::spawn(command, false, &relay.temp_folder)?;
        let selector =
            (present.as_ref()).map_or(format!("--name={name}"), |id| format!("--jobs={id}"));
        let job = Self {
            tag: relay.new_tag(),
            is_in_allocation: present.is_some(),
            relay,
            srun,
            shown: bootstrap::line(&words),
            selector: [selector].into_iter().chain(clusters(&words)).collect(),
        };
        let bootstrap = Bootstrap {
            node: node.clone(),
            args: Role::Task
                .args()
                .into_iter()
                .chain(callback.args())
                .collect(),
            executable: relay.executable.clone(),
            is_paced: false,
        };
        let (callback, tag) = (callback.clone(), job.tag);
        // If this fails `srun` has ended, and will say why.
        thread::spawn("srun", move || {
            stream.set_timeout(Duration::MAX);
            bootstrap.run_many(&mut stream, |sealed| _ = callback.admit(sealed, tag))
        })?;
        Ok(job)
    }

    pub fn has_ended(&mut self) -> bool {
        self.srun.status().is_some()
    }

    pub fn errors(&self) -> String {
        excerpt(&self.srun.errors)
    }

    /// None if Slurm does not answer, or does not know the job.
    pub fn status(&self) -> Option<JobStatus> {
        let format = "--Format=JobID:|,State:|,NumNodes:|,TimeLeft:|,PreemptTime:|,Reason:";
        let text = self.run(&["squeue", "--noheader", "--all", "--states=all", format])?;
        // With `--clusters`, a line that names the cluster comes first.
        text.lines().find_map(parse)
    }

    /// How it has ended. One that a person has cancelled is not asked for again.
    pub fn outcome(
        mut self,
        is_drained: bool,
        has_given_up: bool,
    ) -> Result<(String, Renewal), Stop> {
        let exit = self.srun.status().unwrap_or_default();
        let status = self
            .clear(EPILOG_WAIT, || self.relay.poll())?
            .unwrap_or_default();
        let (id, state) = (status.id, &*status.state);
        let renewal = if self.is_in_allocation {
            Renewal::No
        } else {
            Renewal::Counted
        };
        let (how, renewal) = match state {
            // Before Slurm 24.05, one that ends within its `GraceTime` has simply failed.
            _ if status.is_preempted || state == "PREEMPTED" => ("was preempted", renewal),
            "NODE_FAIL" => ("lost a machine", renewal),
            "TIMEOUT" => ("reached its time limit", renewal),
            _ if has_given_up => (
                "lost the engine for longer than its patience",
                Renewal::Free,
            ),
            "CANCELLED" if !exit.success() => ("was cancelled", Renewal::No),
            _ if is_drained => ("reached its time limit", renewal),
            _ => {
                let how = describe_exit(exit, &self.srun.errors);
                return Ok((format!("`{}` {how}", self.shown), Renewal::No));
            }
        };
        Ok((format!("job {id} {how}"), renewal))
    }

    /// Waits until the job is out of the queue, and gives its last status.
    fn clear(
        &self,
        timeout: Duration,
        poll: impl Fn() -> Result<(), Stop>,
    ) -> Result<Option<JobStatus>, Stop> {
        let (began, mut pause) = (Instant::now(), Duration::from_millis(20));
        while let Some(status) = self.status() {
            let is_queued = QUEUED_STATES.contains(&&*status.state);
            let is_there = is_queued || status.state == "COMPLETING";
            if self.is_in_allocation || !is_there || began.elapsed() > timeout {
                return Ok(Some(status));
            }
            if is_queued {
                self.run(&["scancel", "--quiet"]);
            }
            let paused = Instant::now();
            while paused.elapsed() < pause {
                poll()?;
            }
            pause = QUERY_PAUSE_MAX.min(2 * pause);
        }
        Ok(None)
    }

    fn run(&self, words: &[&str]) -> Option<String> {
        let mut command = Command::new(words[0]);
        // A user's own defaults could hide the job, or ask a question.
        without(&mut command, &["SQUEUE_", "SCANCEL_"]).envs(&self.relay.node.env);
        command.args(&words[1..]).args(&self.selector);
        self.relay.run(command, &[]).ok()
    }
}

impl Drop for SlurmJob<'_> {
    fn drop(&mut self) {
        // A job that is waiting has no tasks to wait for.
        if self.relay.tasks.connected(self.tag) > 0 {
            wait_until(EXIT_WAIT, || self.has_ended());
        }
        self.srun.terminate();
        wait_until(2 * EXIT_WAIT, || self.has_ended());
        let _ = self.clear(CLEAR_WAIT, || {
            std::thread::sleep(Duration::from_millis(5));
            Ok(())
        });
    }
}

/// The option among those of `srun` that sends a job to another cluster.
fn clusters(words: &[String]) -> Option<String> {
    let value = |(word, next): (&String, &String)| match word.split_once('=') {
        Some(("--clusters" | "--cluster", names)) => Some(names.to_owned()),
        _ if ["--clusters", "--cluster", "-M"].contains(&&**word) => Some(next.clone()),
        _ => word.strip_prefix("-M").map(String::from),
    };
    let names = words
        .iter()
        .zip(&words[1..])
        .filter_map(value)
        .next_back()?;
    Some(format!("--clusters={names}"))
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

fn parse(line: &str) -> Option<JobStatus> {
    let fields: Vec<_> = line.trim().splitn(6, '|').collect();
    let [id, state, machines, left, preempted, reason] = fields[..] else {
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
        is_preempted: !["N/A", "None"].contains(&preempted),
        reason: reason.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_the_time_left_is_read() {
        let left = |text| {
            parse(&format!("7|RUNNING|2|{text}|N/A|None\n"))
                .unwrap()
                .left
        };
        let forms = ["0:59", "1:02:03", "2-00:00:01", "UNLIMITED", "INVALID"];
        let seconds = [Some(59), Some(3723), Some(172_801), None, None];
        assert_eq!(forms.map(left), seconds.map(|n| n.map(Duration::from_secs)));
        assert_eq!(parse("CLUSTER: other"), None);
    }

    #[test]
    fn each_way_to_name_another_cluster_is_found() {
        let of = |args: &str| {
            let line = format!("srun {args} --job-name=j");
            clusters(&Vec::from_iter(line.split(' ').map(String::from)))
        };
        for args in [
            "--clusters=a,b",
            "--clusters a,b",
            "-Ma,b",
            "-M a,b",
            "-Mc --cluster=a,b",
        ] {
            assert_eq!(of(args).unwrap(), "--clusters=a,b");
        }
        assert_eq!(of("--cluster-constraint=a"), None);
    }
}
