//! What is sent to Kubernetes. It is built as JSON, so no value of a plan can become structure.

use std::time::Duration;

use hetmr_schemas::node::{Cpus, Node};
use hetmr_schemas::protocol::host::SAVE_MARGIN;
use serde_json::{Value, json};

use crate::launch::bootstrap::LOADER;

pub const CONTAINER: &str = "hetmr";
/// All of one relay's objects have one value for this label, and each pod its job's name for the next.
pub const LAUNCH_LABEL: &str = "hetmr/launch";
pub const JOB_LABEL: &str = "hetmr/job";
/// Kubernetes deletes a finished job after this, which leaves time to read why its pod ended.
const TTL_SECONDS: u32 = 10;

/// `/dev/shm` can be written to even where the root file system cannot.
fn pid_file(job: &str) -> String {
    format!("/dev/shm/{job}")
}

/// For `sh -c` in the pod of `job`: the loader, listed as a process that keeps the pod alive.
pub fn loader(job: &str) -> String {
    format!("echo $$ >>{}; {LOADER}", pid_file(job))
}

/// A job of one pod. A bare pod would stay listed after its end if nobody were left to delete it.
pub fn job(node: &Node, grace: Duration, launch: &str, name: &str) -> Value {
    let keys = node.kubernetes.clone().unwrap_or_default();
    let grace_seconds = (grace + 2 * SAVE_MARGIN).as_secs();
    let mut pod = json!({"spec": {"terminationGracePeriodSeconds": grace_seconds}});
    merge(&mut pod, json!(keys.template.unwrap_or_default()));
    let listed = pod["spec"]["containers"].take();
    let mut containers = listed.as_array().cloned().unwrap_or_default();
    let is_own = |it: &Value| it.get("name").is_none_or(|name| name == CONTAINER);
    let given = containers
        .iter()
        .position(is_own)
        .map(|at| containers.remove(at));

    let mut own = json!({});
    if let Cpus::Threads(threads) = node.cpus {
        own = json!({"resources": {"requests": {"cpu": threads.to_string()}}});
    }
    given.into_iter().for_each(|given| merge(&mut own, given));
    let command = ["sh", "-c", include_str!("pod.sh"), &pid_file(name)];
    merge(
        &mut own,
        json!({"name": CONTAINER, "image": keys.image, "command": command}),
    );
    if let Some(gpus @ 1..) = keys.gpus_per_pod {
        merge(
            &mut own,
            json!({"resources": {"limits": {"nvidia.com/gpu": gpus.to_string()}}}),
        );
    }
    containers.insert(0, own);

    let labels = json!({LAUNCH_LABEL: launch, JOB_LABEL: name});
    let spec = json!({"restartPolicy": "Never", "containers": containers});
    merge(
        &mut pod,
        json!({"metadata": {"labels": labels}, "spec": spec}),
    );
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        // Queues such as Kueue read the job's own labels.
        "metadata": {"name": name, "labels": pod["metadata"]["labels"]},
        "spec": {"backoffLimit": 0, "ttlSecondsAfterFinished": TTL_SECONDS, "template": pod},
    })
}

/// Mappings are merged key by key, and anything else in `over` replaces what `base` has.
fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_adds_to_the_pod_and_to_its_container() {
        let own =
            json!({"resources": {"limits": {"memory": "1Gi"}}, "volumeMounts": [{"name": "v"}]});
        let spec = json!({"containers": [{"name": "proxy"}, own], "nodeSelector": {"a": "b"}});
        let template = json!({"metadata": {"labels": {"team": "t"}}, "spec": spec});
        let keys = json!({"image": "x\"\nkind: Secret", "gpus_per_pod": 2, "template": template});
        let node = serde_json::from_value(json!({"kubernetes": keys, "cpus": 3})).unwrap();
        let pod = &job(&node, Duration::ZERO, "l", "j")["spec"]["template"];
        let labels = json!({"team": "t", LAUNCH_LABEL: "l", JOB_LABEL: "j"});
        assert_eq!(
            (&pod["metadata"]["labels"], &pod["spec"]["nodeSelector"]),
            (&labels, &json!({"a": "b"}))
        );
        let [own, proxy] = [0, 1].map(|at| &pod["spec"]["containers"][at]);
        assert_eq!(
            (&own["image"], proxy),
            (&keys["image"], &json!({"name": "proxy"}))
        );
        let limits = json!({"memory": "1Gi", "nvidia.com/gpu": "2"});
        assert_eq!(
            own["resources"],
            json!({"requests": {"cpu": "3"}, "limits": limits})
        );
        assert_eq!(own["volumeMounts"][0]["name"], "v");
    }
}
