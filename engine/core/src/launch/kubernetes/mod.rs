//! Machines from Kubernetes, through the user's `kubectl`. Each is the pod of a job of its own, and
//! its link is on the pipes of `kubectl exec`, so no port is opened and the pod is told no secret.

mod manifest;
mod status;

use std::convert::Infallible;
use std::time::{Duration, Instant};

use hetmr_agents::transport::random;
use hetmr_schemas::node::Node;
use hetmr_schemas::protocol::host::FromHost;
use manifest::{CONTAINER, JOB_LABEL, LAUNCH_LABEL};
use serde_json::{Value, json};
use status::PodStatus;

use super::bootstrap::Hop;
use super::connection::Connection;
use super::launcher::{Access, HostCommand, LaunchOptions, Launcher, Role};
use super::relay::{QUEUE_WAIT, Relay, Stop};

/// Pods are listed while one has no host, at intervals between these.
const QUERY_INTERVAL_MIN: Duration = Duration::from_millis(300);
const QUERY_INTERVAL_MAX: Duration = Duration::from_secs(5);
/// The events of a pod that is slow to start are read this often.
const EVENTS_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Kubernetes;

/// Deletes its jobs when it is dropped.
struct Pods<'a> {
    relay: &'a Relay,
    /// `kubectl`, and the arguments that choose the cluster.
    kubectl: Vec<String>,
    launch: String,
    jobs_made: u32,
    has_listed: bool,
    /// The last failure of `kubectl` that the user was told of.
    reported: String,
}

/// One of the node's machines, over all the pods that it has.
struct Slot {
    name: String,
    job: String,
    created: Instant,
    has_had_pod: bool,
    /// Whether its job has yet to be created.
    needs_job: bool,
    /// Whether it waits for something that may take any time.
    is_queued: bool,
    /// Whether any of its pods has.
    has_worked: bool,
    connection: Option<Connection>,
    /// Why that has last ended.
    failure: Option<String>,
    /// Why its pod waits, as the user was last told.
    reported: String,
    events_due: Instant,
}

enum Verdict {
    Keep,
    Replace(String),
    GiveUp(String),
}

impl Launcher for Kubernetes {
    fn access(&self, node: &Node, _: &LaunchOptions) -> Result<Access, String> {
        Ok(Access::relay(node))
    }

    fn provide(&self, relay: &Relay) -> Result<Infallible, Stop> {
        let keys = relay.node.kubernetes.clone().unwrap_or_default();
        let mut kubectl = vec!["kubectl".to_owned()];
        kubectl.extend(keys.context.map(|name| format!("--context={name}")));
        kubectl.extend(keys.namespace.map(|name| format!("--namespace={name}")));
        let mut pods = Pods {
            relay,
            kubectl,
            launch: format!("{:010x}", random()? >> 24),
            jobs_made: 0,
            has_listed: false,
            reported: String::new(),
        };
        let count = keys.pods.unwrap_or(1) as usize;
        let mut slots: Vec<_> = (0..count).map(|at| pods.slot(format!("pod{at}"))).collect();
        pods.create(&slots)?;
        let (mut changed, mut queried) = (Instant::now(), Instant::now());
        loop {
            relay.poll()?;
            for slot in &mut slots {
                if let Some(reason) = slot.connection.as_mut().and_then(|it| relay.check(it)) {
                    (slot.failure, changed) = (Some(reason), Instant::now());
                }
            }
            let pause = (changed.elapsed() / 4).clamp(QUERY_INTERVAL_MIN, QUERY_INTERVAL_MAX);
            let has_host = |slot: &Slot| {
                let is_linked = slot.connection.as_ref().is_some_and(|it| it.link.is_some());
                is_linked && slot.failure.is_none()
            };
            if queried.elapsed() > pause && !slots.iter().all(has_host) {
                relay.await_engine()?;
                pods.review(&mut slots)?;
                relay.expect(count - slots.iter().filter(|slot| slot.is_queued).count());
                queried = Instant::now();
            }
        }
    }
}

impl Pods<'_> {
    fn words(&self, args: &[&str]) -> Vec<String> {
        let args = args.iter().copied().map(String::from);
        self.kubectl.iter().cloned().chain(args).collect()
    }

    fn run(&self, args: &[&str], input: &[u8]) -> Result<String, String> {
        self.relay.run(self.relay.command(&self.words(args)), input)
    }

    fn get(&self, kind: &str, selector: &str) -> Result<Vec<Value>, String> {
        let text = self.run(&["get", kind, selector, "--output=json"], &[])?;
        let list: Value = serde_json::from_str(&text)
            .map_err(|error| format!("`kubectl get {kind}` printed no JSON: {error}"))?;
        Ok(list["items"].as_array().cloned().unwrap_or_default())
    }

    fn delete(&self, selector: &str) {
        let args = [
            "delete",
            "jobs",
            selector,
            "--cascade=background",
            "--wait=false",
        ];
        // A pod that has started ends by itself, and its job is then deleted.
        let _ = self.run(&args, &[]);
    }

    fn selector(&self) -> String {
        format!("--selector={LAUNCH_LABEL}={}", self.launch)
    }

    fn slot(&mut self, name: String) -> Slot {
        self.jobs_made += 1;
        Slot {
            name,
            job: format!("hetmr-{}-{}", self.launch, self.jobs_made),
            created: Instant::now(),
            has_had_pod: false,
            needs_job: false,
            is_queued: false,
            has_worked: false,
            connection: None,
            failure: None,
            reported: String::new(),
            events_due: Instant::now() + QUEUE_WAIT,
        }
    }

    fn create(&self, slots: &[Slot]) -> Result<(), String> {
        let job = |slot: &Slot| {
            manifest::job(&self.relay.node, self.relay.grace, &self.launch, &slot.job)
        };
        let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(slots.iter().map(job))});
        self.run(&["create", "--filename=-"], list.to_string().as_bytes())
            .map(drop)
    }

    /// A failure may pass, so the next review tries again.
    fn create_replacement(&self, slot: &mut Slot) {
        let failure = self.create(std::slice::from_ref(slot)).err();
        slot.needs_job = failure.is_some();
        failure
            .into_iter()
            .for_each(|reason| self.report_wait(slot, reason, true));
    }

    /// Lists the pods, and acts on what has become of each.
    fn review(&mut self, slots: &mut Vec<Slot>) -> Result<(), Stop> {
        let pods = match self.get("pods", &self.selector()) {
            Ok(pods) => pods,
            Err(reason) if !self.has_listed => return Err(reason.into()),
            Err(reason) => {
                if self.reported != reason {
                    self.relay
                        .notify(format!("the pods will be listed again later: {reason}"));
                    self.reported = reason;
                }
                return Ok(());
            }
        };
        self.has_listed = true;
        for at in (0..slots.len()).rev() {
            let slot = &mut slots[at];
            let pod = pods
                .iter()
                .find(|pod| pod["metadata"]["labels"][JOB_LABEL] == slot.job);
            if slot.needs_job && pod.is_none() {
                self.create_replacement(slot);
                continue;
            }
            slot.needs_job = false;
            let reason = match self.judge(slot, pod)? {
                Verdict::Keep => continue,
                Verdict::GiveUp(reason) => reason,
                Verdict::Replace(reason) => {
                    self.relay
                        .notify(format!("{} is being replaced: {reason}", slot.name));
                    self.delete(&format!("--selector={JOB_LABEL}={}", slot.job));
                    *slot = Slot {
                        has_worked: slot.has_worked,
                        ..self.slot(slot.name.clone())
                    };
                    self.create_replacement(slot);
                    continue;
                }
            };
            let slot = slots.remove(at);
            if slots.is_empty() {
                return Err(reason.into());
            }
            self.delete(&format!("--selector={JOB_LABEL}={}", slot.job));
            self.relay.send(&FromHost::MachineFailed(slot.name, reason));
        }
        Ok(())
    }

    fn judge(&self, slot: &mut Slot, pod: Option<&Value>) -> Result<Verdict, Stop> {
        slot.has_worked |= slot.connection.as_ref().is_some_and(|it| it.has_worked);
        let failure = slot.failure.take();
        let has_stopped = |slot: &Slot, reason: &str| {
            (slot.connection.iter()).for_each(|it| self.relay.forget(it.tag, reason));
        };
        let Some(pod) = pod else {
            if slot.has_had_pod {
                has_stopped(slot, "its pod was deleted");
                return Ok(Verdict::Replace("it was deleted".into()));
            }
            // A quota that is used up leaves a warning, and a queue that suspends the job leaves none.
            match self.warning(slot, &json!(slot.job)) {
                Some(reason) => self.report_wait(slot, reason, true),
                None if slot.created.elapsed() > EVENTS_INTERVAL && slot.reported.is_empty() => {
                    self.report_wait(slot, format!("job {} has no pod yet", slot.job), true);
                }
                None => {}
            }
            return Ok(Verdict::Keep);
        };
        slot.has_had_pod = true;
        match PodStatus::of(pod) {
            PodStatus::Unusable(reason) if !slot.has_worked => return Ok(Verdict::GiveUp(reason)),
            PodStatus::Unscheduled(reason) | PodStatus::Unusable(reason) => {
                self.report_wait(slot, reason, true);
            }
            PodStatus::Starting(state) => match self.warning(slot, &pod["metadata"]["name"]) {
                Some(reason) => self.report_wait(slot, reason, true),
                None if slot.created.elapsed() > EVENTS_INTERVAL && slot.reported.is_empty() => {
                    self.report_wait(slot, state, false);
                }
                None => {}
            },
            PodStatus::Running(name) => match &slot.connection {
                None => {
                    let command = self.command(slot, &name);
                    (slot.connection, slot.is_queued) =
                        (Some(self.relay.connection(command)?), false);
                }
                Some(connection) if connection.has_failed() => {
                    let reason = failure.unwrap_or_default();
                    return Ok(if slot.has_worked {
                        Verdict::Replace(reason)
                    } else {
                        Verdict::GiveUp(reason)
                    });
                }
                Some(_) => {}
            },
            // Its host may be using its grace.
            PodStatus::Evicted {
                has_stopped: false, ..
            } if slot.connection.as_ref().is_some_and(|it| it.link.is_some()) => {
                slot.failure = failure;
            }
            PodStatus::Evicted { reason, .. } => {
                has_stopped(slot, &reason);
                return Ok(Verdict::Replace(reason));
            }
            PodStatus::Ended(reason) => {
                has_stopped(slot, &reason);
                return Ok(match slot.has_worked {
                    true => Verdict::Replace(reason),
                    false => Verdict::GiveUp(failure.unwrap_or(format!("its pod ended: {reason}"))),
                });
            }
        }
        Ok(Verdict::Keep)
    }

    /// The last warning about the object called `name`, if it is time to look.
    fn warning(&self, slot: &mut Slot, name: &Value) -> Option<String> {
        if Instant::now() < slot.events_due {
            return None;
        }
        slot.events_due = Instant::now() + EVENTS_INTERVAL;
        let selector = format!(
            "--field-selector=type=Warning,involvedObject.name={}",
            name.as_str()?
        );
        Some(status::words(self.get("events", &selector).ok()?.last()?))
    }

    fn report_wait(&self, slot: &mut Slot, reason: String, is_queued: bool) {
        if slot.created.elapsed() < QUEUE_WAIT {
            return;
        }
        slot.is_queued = is_queued;
        // The details change all the time on a busy cluster.
        let kind = reason.split(':').next().unwrap_or_default();
        if slot.reported != kind {
            self.relay
                .notify(format!("{} is pending: {reason}", slot.name));
            slot.reported = kind.into();
        }
    }

    fn command(&self, slot: &Slot, pod: &str) -> HostCommand {
        let container = format!("--container={CONTAINER}");
        let words = self.words(&["exec", "--stdin", &container, pod]);
        let mut command = HostCommand::new(&self.relay.node, Role::Host);
        command.machine.clone_from(&slot.name);
        command.through(Hop::new(
            words,
            &["--", "sh", "-c", &manifest::loader(&slot.job)],
        ))
    }
}

impl Drop for Pods<'_> {
    fn drop(&mut self) {
        self.delete(&self.selector());
    }
}
