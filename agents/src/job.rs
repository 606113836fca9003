//! From a job to its workload, open on the agent's device.

use std::path::PathBuf;
use std::sync::Arc;

use hetmr_kernels::folders::from_home;
use hetmr_kernels::{Cancel, Error, FileStore, Inputs, Opened, Placement, Watcher};
use hetmr_schemas::device::Device;
use hetmr_schemas::files::Manifest;
use hetmr_schemas::protocol::agent::StageSpec;

/// Fetches what `job` needs to start, and opens it. `scratch` is for this stage alone.
pub(crate) fn open(
    job: &StageSpec,
    device: &Device,
    file_store_for: impl Fn(&Manifest) -> Arc<dyn FileStore>,
    scratch: PathBuf,
    [watcher, notices]: [Watcher; 2],
) -> Result<Opened, Error> {
    let mut manifest = Manifest::default();
    if let Some(file) = &job.manifest {
        let bytes = std::fs::read(file_store_for(&manifest).fetch("", file, &Cancel::default())?);
        manifest = (bytes.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)))
            .map_err(|error| Error::Unsupported(format!("cannot read {}: {error}", file.name)))?;
    }
    let inputs = Inputs {
        file_store: file_store_for(&manifest),
        bundles: Arc::new(manifest.bundles),
        results: job.results.clone(),
    };
    let workload = hetmr_kernels::workload(&job.problem, inputs)?;
    let shape = workload.shape();
    if (&shape.cut, shape.segments) != (&job.shape.cut, job.shape.segments) {
        let reason = "this agent cuts the problem otherwise than the engine does";
        return Err(Error::Unsupported(reason.into()));
    }
    let place = Placement {
        agent: job.agent.clone(),
        vars: job.vars.clone(),
        cwd: job.cwd.as_ref().map(from_home),
        secrets: job.secrets.0.clone(),
        scratch,
        watcher: job.watched.then_some(watcher),
        notices: Some(notices),
    };
    workload.open(device, &place)
}
