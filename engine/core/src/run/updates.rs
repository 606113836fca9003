//! What attempts report while they run: their output and their checkpoints.

use std::ops::Range;

use hetmr_schemas::digest::sha256;
use hetmr_schemas::protocol::agent::{StageId, ToAgent, Update};
use serde_json::json;

use super::Driver;
use super::stage::Open;
use crate::Error;
use crate::format::in_stage;
use crate::inputs::Stage;
use crate::scheduler::{AgentId, Event, SAVE_SECONDS_MAX};
use crate::store::checkpoints::{folder, hashes};

/// A hash of what a stage works on. A checkpoint may outlast an accepted change of the program, but
/// not one of this.
pub(super) fn subject(stage: &Stage) -> String {
    let (header, inputs) = (&stage.header, &stage.inputs);
    let is_of_items = |key: &str| {
        key.split(['.', '['])
            .any(|it| it == "each" || it == "items")
    };
    let keys = Vec::from_iter(header.identity.iter().filter(|(key, _)| is_of_items(key)));
    let is_data = |key: &str| key.starts_with("each.") || key.starts_with("stages.");
    let bundles = inputs.bundles.iter().filter(|(key, _)| is_data(key));
    let files = Vec::from_iter(bundles.map(|(_, bundle)| &bundle.files));
    let all = json!([
        header.shape.cut,
        header.shape.segments,
        keys,
        files,
        inputs.results
    ]);
    sha256(all.to_string().as_bytes())
}

impl Open<'_> {
    fn checkpoint_key(&self, segment: u64) -> Option<String> {
        let items = self.workload.catalog()?.items_of(segment).ok()?;
        // The program is not given the items that the cache has, and a later leg may find more.
        let before = |item| self.job.reused.partition_point(|it| it.start < item);
        let left_out = &self.job.reused[before(items.start)..before(items.end)];
        let left_out = left_out
            .iter()
            .map(|it| format!(" {}-{}", it.start, it.end));
        let key = format!("{} {segment}{}", self.subject, String::from_iter(left_out));
        (segment < self.job.shape.segments).then(|| sha256(key.as_bytes()))
    }

    /// The segments at `positions` that have a checkpoint.
    pub(super) fn checkpointed(&self, positions: Range<u64>) -> Vec<u64> {
        let positions = positions.take_while(|_| !self.checkpoints.is_empty());
        let segments = positions.map(|at| self.job.order.segment(&self.job.shape, at));
        segments
            .filter(|it| self.checkpoints.contains_key(it))
            .collect()
    }
}

impl Driver<'_> {
    pub(super) fn take_update(
        &mut self,
        id: StageId,
        agent: AgentId,
        update: Update,
    ) -> Result<(), Error> {
        // The last of them may come after the stage has closed.
        let Some(stage) = self.project.plan.stages().nth(id.0) else {
            return Ok(());
        };
        match update {
            Update::Building(line) => self.note_building(id, agent, line),
            Update::Built(versions, is_new) => self.note_built(stage.name, agent, versions, is_new),
            Update::Log(log) => self.store.log(stage.name, &log).map(drop),
            Update::RemoveLog(name) => {
                self.store.remove_log(stage.name, &name);
                Ok(())
            }
            Update::Saving => {
                self.saving_until_seconds = self.now() + SAVE_SECONDS_MAX;
                self.feed(id, Event::Saving(agent))
            }
            Update::Checkpoint(segment, files, uploads) => {
                let open = self.open.get_mut(&id);
                let Some((key, open)) = open.and_then(|it| Some((it.checkpoint_key(segment)?, it)))
                else {
                    return Ok(());
                };
                let saved = open.checkpoints.entry(segment).or_default();
                saved.used_by.insert(agent.0, hashes(&files));
                saved.files = files;
                (saved.programs).extend(open.cache.iter().map(|it| it.key_of(agent)));
                (self.store).write_checkpoint(folder(stage.name, segment), key, saved, uploads)
            }
        }
    }

    /// Reads what earlier legs have left for a stage that has just opened.
    pub(super) fn read_checkpoints(&mut self, id: StageId) -> Result<(), Error> {
        let Some(open) = self.open.get_mut(&id) else {
            return Ok(());
        };
        let stage = open.stage.name;
        let (found, notices) = self
            .store
            .read_checkpoints(stage, |it| open.checkpoint_key(it));
        open.checkpoints = found;
        (notices.iter()).try_for_each(|text| self.notice(in_stage(stage, text)))
    }

    /// To be called before `agent` is leased `positions`.
    pub(super) fn send_checkpoints(
        &mut self,
        id: StageId,
        agent: AgentId,
        positions: Range<u64>,
    ) -> Result<(), Error> {
        let Some(open) = self.open.get_mut(&id) else {
            return Ok(());
        };
        for segment in open.checkpointed(positions) {
            self.store.await_checkpoints()?;
            let (saved, folder) = (
                open.checkpoints.entry(segment).or_default(),
                folder(open.stage.name, segment),
            );
            for hash in hashes(&saved.files) {
                let path = self.store.dir().anchor().join(&folder).join(&hash);
                self.fleet.cluster.offer(&hash, path);
            }
            saved.used_by.insert(agent.0, hashes(&saved.files));
            (self.fleet).send(
                agent,
                &ToAgent::Checkpoint(id, segment, folder, saved.files.clone()),
            );
        }
        Ok(())
    }

    /// To be called when `positions` have counted.
    pub(super) fn remove_checkpoints(
        &mut self,
        id: StageId,
        positions: Range<u64>,
    ) -> Result<(), Error> {
        let Some(open) = self.open.get_mut(&id) else {
            return Ok(());
        };
        open.checkpointed(positions)
            .into_iter()
            .try_for_each(|segment| {
                open.checkpoints.remove(&segment);
                self.store
                    .remove_checkpoint(folder(open.stage.name, segment))
            })
    }

    /// Removes those that a duplicate or a crash has left. A resume tries failed segments again.
    pub(super) fn remove_spare_checkpoints(&self, open: &Open) -> Result<(), Error> {
        let failed = &self.store.run().tally(open.stage.name).failed;
        (open.checkpoints.keys())
            .filter(|&&segment| failed.values().all(|it| it.segment != segment))
            .try_for_each(|&it| self.store.remove_checkpoint(folder(open.stage.name, it)))
    }
}
