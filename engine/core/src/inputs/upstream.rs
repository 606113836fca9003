//! What a stage uses of the stages before it.

use std::collections::BTreeMap;
use std::path::Path;

use hetmr_schemas::digest::sha256;
use hetmr_schemas::files::{Bundle, File, stays_inside};
use hetmr_schemas::partial::{self, Fields};
use hetmr_schemas::plan::StageRef;
use hetmr_schemas::run::RunRecord;
use serde_json::json;

use crate::Error;
use crate::inputs::{self, Bundles, Selection, SourceType, StagePath};
use crate::plan::OUTPUTS;
use crate::store::dir::RunDir;

/// Fields and files of earlier stages. The files are listed from the record, not from the disk, so
/// that one which is added, changed or removed there cannot change the problem unnoticed.
#[derive(Default)]
pub struct Upstream {
    pub bundles: Bundles,
    pub results: BTreeMap<String, Fields>,
}

impl Upstream {
    pub fn of(stage: StageRef, run: Option<(&RunDir, &RunRecord)>) -> Result<Self, Error> {
        let ended = |name: &str| {
            let found =
                run.and_then(|(dir, record)| Some((dir.outputs(name), record.stage(name)?)));
            let ended = found.and_then(|(folder, record)| {
                Some((folder, record.result.as_ref()?, &record.outputs))
            });
            ended.ok_or_else(|| Error::Input(format!(
                "stage {} uses results of stage {name}: pass --run with a run in which that stage has finished",
                stage.name
            )))
        };
        let mut upstream = Self::default();
        for (_, name, field) in hetmr_kernels::analyze(stage.problem).stage_fields {
            let (folder, result, outputs) = ended(&name)?;
            let value = partial::field(result, &field);
            if value.is_none_or(|value| value["file"].is_string()) {
                let bundle = placed(Bundle::new(String::new(), outputs.clone()), &folder)?;
                (upstream.bundles).insert(format!("stages.{name}.{OUTPUTS}"), bundle);
            }
            (upstream.results.entry(name).or_default())
                .extend(value.map(|value| (field, value.clone())));
        }
        for source in stage.problem.clone().sources() {
            let Some(later) = StagePath::of(source.path) else {
                continue;
            };
            let (folder, result, outputs) = ended(later.stage)?;
            let path = match (
                partial::field(result, later.field),
                later.rest.trim_end_matches('/'),
            ) {
                (Some(value), "") => value["file"].as_str().filter(|name| stays_inside(name)),
                (None, "") => Some("."),
                (None, rest) => Some(rest).filter(|rest| stays_inside(rest)),
                (Some(_), _) => None,
            };
            let bundle = select(outputs, path, SourceType::from(&source.kind)).map_err(|why| {
                Error::Input(format!("stage {}: `{}` {why}", stage.name, source.path))
            })?;
            (upstream.bundles).insert(source.key, placed(bundle, &folder)?);
        }
        Ok(upstream)
    }

    /// A hash that changes if any of it does.
    pub fn digest(&self) -> String {
        let files = self
            .bundles
            .values()
            .map(|bundle| inputs::fingerprint("", bundle));
        sha256(
            json!([Vec::from_iter(files), self.results])
                .to_string()
                .as_bytes(),
        )
    }
}

/// The record has no modes, so they are read from `folder`.
fn placed(mut bundle: Bundle, folder: &Path) -> Result<Bundle, Error> {
    for file in &mut bundle.files {
        file.executable = inputs::is_executable(&folder.join(&file.name));
    }
    bundle.folder = absolute(folder)?;
    Ok(bundle)
}

fn select(outputs: &[File], path: Option<&str>, wanted: SourceType) -> Result<Bundle, String> {
    const NONE: &str = "matches none of that stage's output files";
    let path = path.ok_or(NONE)?;
    let exists = outputs
        .iter()
        .any(|file| Path::new(&file.name).starts_with(path));
    let selection = Selection::new(path, wanted, exists)?;
    let files = Vec::from_iter(
        outputs
            .iter()
            .filter(|file| selection.contains(&file.name))
            .cloned(),
    );
    match &files[..] {
        [] => Err(NONE.into()),
        _ if wanted == SourceType::File && path == "." => {
            Err("is a folder, and a file is needed".into())
        }
        _ => Ok(selection.bundle(String::new(), files)),
    }
}

pub(super) fn absolute(path: &Path) -> Result<String, Error> {
    let whole = std::path::absolute(path)?.into_os_string();
    (whole.into_string())
        .map_err(|whole| Error::Input(format!("the name of {whole:?} is not UTF-8")))
}
