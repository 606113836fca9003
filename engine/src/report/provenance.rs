//! What was computed, by what, where and when.

use std::collections::BTreeMap;

use crate::schemas::device::Device;

use super::html::{self, Html, fact, html, some};
use super::work::Work;
use crate::StoredRun;
use crate::format::{abridged, clipped, counted, shell_word};

const LISTED_MAX: usize = 64;

pub fn section(run: &StoredRun, legs: &[Work]) -> Html {
    let record = run.record();
    let code = |text: &str| html!("<code>{}</code>", text);
    let (identity, rest) = some(&record.identity, LISTED_MAX, |(key, value)| {
        let text = value
            .as_str()
            .map_or_else(|| abridged(value), |text| clipped(text, 200));
        fact(key.strip_prefix("problem.").unwrap_or(key), code(&text))
    });
    let mut body = list("Identity", identity, rest);
    let (devices, rest) = some(devices(run), LISTED_MAX, |(device, agents)| {
        let uuids = agents.values().flatten().take(LISTED_MAX);
        let uuids = uuids.map(|uuid| html!("<small>{}</small>", clipped(uuid, 80)));
        let count = counted(agents.len() as u64, "agent");
        fact(&count, html!("{}{}", device, Html::from_iter(uuids)))
    });
    body += list("Devices", devices, rest);
    for work in legs {
        let (leg, from) = (work.leg, &work.leg.provenance);
        let command: Vec<_> = from.command.iter().map(|word| shell_word(word)).collect();
        let ending = leg
            .ending
            .as_deref()
            .and_then(|ending| ending.lines().next());
        let facts = [
            ("started", &*from.started),
            ("host", &from.host),
            ("platform", &from.platform),
            ("hetmr", &from.hetmr),
            ("folder", &from.folder),
            ("command", &command.join(" ")),
            ("ending", ending.unwrap_or_default()),
            ("run id", &record.id),
        ];
        let known = facts.into_iter().filter(|(_, text)| !text.is_empty());
        let facts = Html::from_iter(known.map(|(name, text)| fact(name, code(text))));
        let notice = |text: &String| fact("notice", clipped(text, 600));
        let (notices, rest) = some(&leg.notices, LISTED_MAX, notice);
        let title = Some(work.title("")).filter(|title| !title.is_empty());
        body += list(
            title.as_deref().unwrap_or("Engine"),
            html!("{}{}", facts, notices),
            rest,
        );
    }
    html::section("provenance", "Provenance", "", body)
}

/// Each model of device with its driver, and its agents with their GPUs' UUIDs.
fn devices(run: &StoredRun) -> BTreeMap<String, BTreeMap<&str, Option<&str>>> {
    let mut devices = BTreeMap::<_, BTreeMap<_, _>>::new();
    for agent in run.record().legs.iter().flat_map(|leg| &leg.agents) {
        let (model, uuid) = match &agent.device {
            Device::Gpu(gpu) => (
                format!("{}, driver {}", gpu.model, gpu.driver),
                Some(&*gpu.uuid),
            ),
            Device::Opencl(device) => (
                format!("{}, driver {}", agent.device, device.driver),
                device.uuid.as_deref(),
            ),
            cpu => (cpu.to_string(), None),
        };
        devices.entry(model).or_default().insert(&*agent.name, uuid);
    }
    devices
}

fn list(title: &str, facts: Html, rest: Html) -> Html {
    match facts.is_empty() {
        true => facts,
        false => html!("<h3>{}</h3><dl class='facts'>{}</dl>{}", title, facts, rest),
    }
}
