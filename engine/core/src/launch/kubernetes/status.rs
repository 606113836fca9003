//! What Kubernetes says of a pod.

use serde_json::Value;

use super::manifest::CONTAINER;

/// The kubelet's reasons for a container that waits for the plan to be put right.
const UNUSABLE: [&str; 6] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
];

/// Reasons are in Kubernetes' own words.
#[derive(Debug, PartialEq)]
pub enum PodStatus {
    /// No machine has taken it.
    Unscheduled(String),
    /// Its machine is getting it ready.
    Starting(String),
    Unusable(String),
    /// It has this name.
    Running(String),
    /// It was evicted or deleted, and may or may not have stopped.
    Evicted {
        reason: String,
        has_stopped: bool,
    },
    /// Its container has ended by itself.
    Ended(String),
}

impl PodStatus {
    pub fn of(pod: &Value) -> Self {
        let status = &pod["status"];
        let find = |list: &str, key: &str, name: &str| {
            let found = status[list]
                .as_array()
                .and_then(|list| list.iter().find(|it| it[key] == name));
            found.cloned().unwrap_or_default()
        };
        let state = find("containerStatuses", "name", CONTAINER)["state"].take();
        let disruption = find("conditions", "type", "DisruptionTarget");
        let scheduled = find("conditions", "type", "PodScheduled");
        let has_stopped = state["terminated"].is_object();
        let first = status["initContainerStatuses"]
            .as_array()
            .into_iter()
            .flatten();
        let mut waits = (first.map(|it| &it["state"]).chain([&state])).map(|it| &it["waiting"]);
        let unusable = waits.find(|it| UNUSABLE.iter().any(|reason| it["reason"] == *reason));
        let evicted = |reason| Self::Evicted {
            reason,
            has_stopped,
        };
        if disruption["status"] == "True" {
            evicted(words(&disruption))
        } else if pod["metadata"]["deletionTimestamp"].is_string() {
            evicted("it was deleted".into())
        } else if has_stopped {
            let ended = &state["terminated"];
            Self::Ended(format!(
                "{} (exit code {})",
                words(ended),
                ended["exitCode"]
            ))
        } else if status["phase"] == "Failed" {
            Self::Ended(words(status))
        } else if state["running"].is_object() {
            Self::Running(pod["metadata"]["name"].as_str().unwrap_or_default().into())
        } else if let Some(waiting) = unusable {
            Self::Unusable(words(waiting))
        } else if scheduled["status"] == "False" {
            Self::Unscheduled(words(&scheduled))
        } else {
            Self::Starting(words(&state["waiting"]))
        }
    }
}

/// The `reason` and `message` of a condition, a state or an event.
pub fn words(object: &Value) -> String {
    let parts = ["reason", "message"].map(|key| object[key].as_str());
    Vec::from_iter(parts.into_iter().flatten()).join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_init_container_can_make_a_pod_unusable() {
        let waiting = serde_json::json!({"state": {"waiting": {"reason": "ImagePullBackOff"}}});
        let pod = serde_json::json!({"status": {"initContainerStatuses": [waiting]}});
        assert_eq!(
            PodStatus::of(&pod),
            PodStatus::Unusable("ImagePullBackOff".into())
        );
    }
}
