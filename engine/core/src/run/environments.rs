//! What agents report of a command's `environment`.

use hetmr_schemas::environment::Installed;
use hetmr_schemas::protocol::agent::StageId;

use super::Driver;
use crate::Error;
use crate::format::in_stage;
use crate::scheduler::{AgentId, Event};

/// How many differing lines a notice quotes of each side.
const QUOTED_MAX: usize = 5;

impl Driver<'_> {
    pub(super) fn note_building(
        &mut self,
        id: StageId,
        agent: AgentId,
        line: String,
    ) -> Result<(), Error> {
        let member = &mut self.fleet.members[agent.0];
        member.building = Some(format!("building its environment: {line}"));
        self.feed(id, Event::Fetching(agent))
    }

    pub(super) fn note_built(
        &mut self,
        stage: &str,
        agent: AgentId,
        mut versions: Vec<String>,
        is_new: bool,
    ) -> Result<(), Error> {
        let member = &mut self.fleet.members[agent.0];
        member.building = None;
        let name = member.name.clone();
        if is_new {
            self.notice(in_stage(
                stage,
                &format!("{name} has built its environment"),
            ))?;
        }
        versions.iter_mut().for_each(|line| self.store.redact(line));
        let known = &mut self.store.leg.environments;
        if let Some(same) =
            (known.iter_mut()).find(|it| it.stage == stage && it.versions == versions)
        {
            same.agents
                .extend((!same.agents.contains(&name)).then_some(name));
            return Ok(());
        }
        let own = Installed {
            stage: stage.into(),
            agents: vec![name],
            versions,
        };
        let notice = known.iter().find(|it| it.stage == stage).map(|other| {
            let (ours, theirs) = (only_in(&own, other), only_in(other, &own));
            in_stage(
                stage,
                &format!("the environments differ: {ours}, where {theirs}"),
            )
        });
        known.push(own);
        notice.map_or(Ok(()), |text| self.notice(text))
    }
}

fn only_in(one: &Installed, other: &Installed) -> String {
    let lines = one
        .versions
        .iter()
        .filter(|it| !other.versions.contains(it));
    let mut lines = Vec::from_iter(lines.map(String::as_str).take(QUOTED_MAX + 1));
    match lines.len() {
        0 => lines.push("nothing more"),
        1..=QUOTED_MAX => {}
        _ => lines[QUOTED_MAX] = "…",
    }
    format!("{} has {}", one.agents[0], lines.join(", "))
}
