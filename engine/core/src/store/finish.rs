//! The end of a stage, and of the run: from what the journal adds up to, to `result.json`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use hetmr_kernels::{Total, Workload, own};
use hetmr_schemas::FORMAT_VERSION;
use hetmr_schemas::digest::sha256;
use hetmr_schemas::files::INCOMING;
use hetmr_schemas::partial::Fields;
use hetmr_schemas::result::{Missing, ResultFile};

use super::{SharedFiles, Store, Stored};
use crate::Error;
use crate::store::dir::{self, OUTPUTS, RESULT};
use crate::store::journal::Rows;

impl Stored {
    /// Reduces a stage's answers. The files of its result go in `made`, which is empty.
    pub fn reduce(
        &self,
        stage: &str,
        workload: &dyn Workload,
        made: &Path,
    ) -> Result<Fields, Error> {
        self.with_total(stage, made, |total| workload.finish(total))?
            .map_err(|error| Error::Run(error.to_string()))
    }

    /// Shows `visit` what a stage's answers add up to so far. `made` is an empty folder.
    pub fn with_total<T>(
        &self,
        stage: &str,
        made: &Path,
        visit: impl FnOnce(&Total) -> T,
    ) -> Result<T, Error> {
        let (tally, header) = (self.tally(stage), self.stage(stage).map(|it| &it.header));
        let segment = |at: u64| header.map_or(at, |it| it.order.segment(&it.shape, at));
        let rows = match tally.has_rows {
            true => Rows::gather(&self.dir, stage, made)?,
            false => Rows::default(),
        };
        Ok(visit(&Total {
            failed: (tally
                .failed
                .values()
                .map(|it| (it.segment, it.reason.clone())))
            .collect(),
            unneeded: tally.unneeded.iter().map(|it| segment(it.start)).collect(),
            is_partial: header.is_some_and(|it| tally.settled().len() < it.shape.segments),
            ..Total::new(&tally.total, &rows, made)
        }))
    }

    /// What `result.json` holds, given the results of the stages.
    pub fn result_file(&self) -> ResultFile {
        let mut result = Fields::new();
        for stage in &self.record.stages {
            match (&*stage.header.stage, stage.result.clone()) {
                (_, None) => {}
                ("", Some(fields)) => result = fields,
                (name, Some(fields)) => {
                    _ = result.insert(name.into(), fields.into_iter().collect())
                }
            }
        }
        let failures = self
            .tallies
            .values()
            .flat_map(|tally| tally.failed.values());
        let mut failed: Vec<_> = failures
            .map(|failure| Missing {
                stage: failure.stage.clone(),
                segment: failure.segment,
                item: failure.item.clone(),
            })
            .collect();
        failed.sort_by(|x, y| (&x.stage, x.segment).cmp(&(&y.stage, y.segment)));
        ResultFile {
            version: FORMAT_VERSION,
            identity: self.record.identity.clone(),
            result,
            failed,
            mixed: self.record.mixed,
        }
    }
}

impl Store {
    /// Records the result of a stage whose segments are all settled, once its journal is safe.
    pub fn finish_stage(&mut self, stage: &str, workload: &dyn Workload) -> Result<Fields, Error> {
        self.sync()?;
        self.check_outputs_present(stage)?;
        self.remove_duplicates(stage);
        let incoming = self.dir().file(INCOMING);
        let made =
            std::fs::create_dir_all(&incoming).and_then(|()| tempfile::tempdir_in(&incoming));
        let made = made.map_err(Error::writing(&incoming))?;
        let (result, sweep) = self.run.with_total(stage, made.path(), |total| {
            (
                workload.finish(total),
                workload.catalog().and_then(|it| own::sweep(it, total)),
            )
        })?;
        let result = result.map_err(|error| Error::Run(error.to_string()))?;
        let outputs = self.gather_outputs(stage, made.path())?;
        if workload.catalog().is_some_and(|it| it.work.cache) && !self.run.record.fresh {
            let (others, folder) = (
                SharedFiles::beside(self.dir()),
                Path::new(OUTPUTS).join(stage),
            );
            for file in outputs.iter() {
                let place = folder.join(&file.name);
                let own = || self.dir().file("").join(&place).metadata();
                // The program may have made it executable.
                others.link(&place, file, |other| {
                    own().is_ok_and(|own| {
                        own.nlink() == 1 && (own.mode() ^ other.mode()) & 0o111 == 0
                    })
                });
            }
        }
        if let Some(record) = self.run.stage_mut(stage) {
            (record.result, record.outputs, record.sweep) = (Some(result.clone()), outputs, sweep);
        }
        Ok(result)
    }

    /// Writes `result.json`, once every stage has ended.
    pub fn write_result(&mut self) -> Result<(), Error> {
        let file = self.run.result_file();
        let text = dir::json(&file)?;
        self.run.dir.write(RESULT, &text)?;
        self.run.record.digest = Some(sha256(text.as_bytes()));
        self.run.result = Some(file.result);
        Ok(())
    }
}
