//! A stage's dealings with the cache: taking earlier answers when it begins, and labelling its own.

use std::collections::BTreeMap;
use std::path::PathBuf;

use hetmr_schemas::batch::BatchOutput;
use hetmr_schemas::device::Device;
use hetmr_schemas::journal::{Counted, Header};
use hetmr_schemas::protocol::agent::StageId;

use super::Driver;
use crate::Error;
use crate::cache::{EarlierRuns, Lookup, ProgramKeys, Reused, Scripts, earlier_times};
use crate::format::in_stage;
use crate::inputs::Stage;
use crate::scheduler::AgentId;

/// The cache of a stage that has one.
pub(super) struct StageCache {
    keys: ProgramKeys,
    /// The program's key on each agent that has been sent the stage.
    by_agent: BTreeMap<AgentId, (String, Scripts)>,
    /// The items that earlier runs have, in segments that agents compute the rest of.
    pub reused: Option<Reused>,
    /// The cost of each segment, by the times of an earlier run.
    pub times: Option<Vec<f32>>,
}

impl StageCache {
    /// The program's key on `agent`, or nothing if its answers are not to be cached.
    pub fn key_of(&self, agent: AgentId) -> String {
        (self.by_agent.get(&agent)).map_or(String::new(), |it| it.0.clone())
    }
}

impl Driver<'_> {
    /// Takes what earlier runs have of a stage that continues under `header`.
    pub(super) fn open_cache(
        &mut self,
        stage: &Stage,
        header: &Header,
    ) -> Result<Option<StageCache>, Error> {
        let Some((catalog, keys)) = stage.workload.catalog().zip(ProgramKeys::of(stage)) else {
            return Ok(None);
        };
        let (run, now) = (self.store.run(), self.now());
        let done = run.done_positions(&self.project.plan, &header.stage);
        let (mut reused, mut times) = (None, None);
        if !run.record.fresh && done.len() < header.shape.segments {
            let named = run
                .record
                .from
                .iter()
                .map(PathBuf::from)
                .chain(self.options.from.clone());
            let earlier =
                EarlierRuns::find(&run.dir.path(), named, self.options.expected.as_deref());
            let lookup = Lookup {
                catalog,
                header,
                programs: keys.all(self.project, &stage.problem),
                done: &done,
            };
            let (found, notices) = Reused::import(&mut self.store, &lookup, &earlier, now)?;
            for notice in notices {
                self.notice(in_stage(&header.stage, &notice))?;
            }
            reused = Some(found);
            // If any were reused, the rest are new, and have no times.
            if self.store.run().tally(&header.stage).of(Counted::CACHE).0 == 0 {
                times = earlier_times(catalog, (&self.project.plan.name, &header.stage), &earlier);
            }
        }
        Ok(Some(StageCache {
            keys,
            by_agent: BTreeMap::new(),
            reused,
            times,
        }))
    }

    /// To be called when an agent is sent the stage, since `apply` may change its node later.
    pub(super) fn note_program(&mut self, id: StageId, agent: AgentId) {
        let member = &self.fleet.members[agent.0];
        if let Some(open) = self.open.get_mut(&id)
            && let Some(cache) = &mut open.cache
        {
            let node = &self.fleet.nodes[member.node.0];
            let ([cpu, gpu], scripts) = cache.keys.on(self.project, open.stage.problem, node);
            let is_cpu = matches!(member.device, Device::Cpu(_));
            cache
                .by_agent
                .insert(agent, (if is_cpu { cpu } else { gpu }, scripts));
        }
    }

    /// Notes in each entry of an answer who computed it, and adds the items that were left out.
    pub(super) fn complete_entries(
        &mut self,
        (id, agent): (StageId, AgentId),
        positions: std::ops::Range<u64>,
        answer: &mut BatchOutput,
    ) -> Result<(), Error> {
        let member = &self.fleet.members[agent.0];
        for entry in &mut answer.entries {
            entry.device = member.device.model().into();
        }
        let Some(open) = self.open.get_mut(&id) else {
            return Ok(());
        };
        let checkpointed = open.checkpointed(positions.clone());
        let Some(cache) = &mut open.cache else {
            return Ok(());
        };
        let edited = (cache.by_agent.get(&agent)).and_then(|it| it.1.edited().map(PathBuf::from));
        if let Some(path) = &edited {
            cache.by_agent.retain(|_, it| it.1.edited() != Some(path));
        }
        // A checkpoint outlasts a change of program or node, and no fresh run would give its answer.
        let key = cache.key_of(agent);
        let mut programs = (checkpointed.iter()).flat_map(|it| &open.checkpoints[it].programs);
        let is_fresh = programs.all(|program| *program == key);
        // No later run takes an entry that has no key.
        for entry in &mut answer.entries {
            entry.program = if is_fresh { key.clone() } else { String::new() };
        }
        (cache.reused.as_ref()).map_or(Ok(()), |reused| reused.complete(positions, answer))?;
        edited.map_or(Ok(()), |path| {
            self.notice(format!(
                "{} was edited during the run, so later answers are not cached; add it to `inputs`, and the run keeps its own copy",
                path.display()
            ))
        })
    }
}
