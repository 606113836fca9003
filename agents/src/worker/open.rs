//! From a stage's specification to its workload, open on the agent's device.

use std::sync::Arc;

use hetmr_kernels::folders::from_home;
use hetmr_kernels::{Cancel, Error, FileStore, Inputs, Opened, Placement, Threading};
use hetmr_schemas::device::Device;
use hetmr_schemas::files::{Manifest, PREPARED};
use hetmr_schemas::protocol::agent::StageSpec;

/// Fetches what `spec` needs to start, and opens it. It fills in the rest of `place`.
pub(crate) fn open(
    spec: &StageSpec,
    device: &Device,
    store_for: impl Fn(&Manifest) -> Arc<dyn FileStore>,
    place: Placement,
) -> Result<Opened, Error> {
    let mut manifest = Manifest::default();
    if let Some(file) = &spec.manifest {
        let bytes = std::fs::read(store_for(&manifest).fetch("", file, &Cancel::default())?);
        manifest = (bytes.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)))
            .map_err(|error| Error::Unsupported(format!("cannot read {}: {error}", file.name)))?;
    }
    if let Some(file) = &spec.prepared {
        let bundle = manifest.bundles.entry(PREPARED.into()).or_default();
        bundle.files.push(file.clone());
    }
    let inputs = Inputs {
        file_store: store_for(&manifest),
        bundles: Arc::new(manifest.bundles),
        results: spec.results.clone(),
    };
    let workload = hetmr_kernels::workload(&spec.problem, inputs)?;
    let shape = workload.shape();
    if (&shape.cut, shape.segments) != (&spec.shape.cut, spec.shape.segments) {
        let reason = "this agent and the engine split the problem into different segments";
        return Err(Error::Unsupported(reason.into()));
    }
    let place = Placement {
        agent: spec.agent.clone(),
        allotment: spec.allotment.clone(),
        vars: spec.vars.clone(),
        cwd: spec.cwd.as_ref().map(from_home),
        fpga_binary: spec.fpga_binary.as_ref().map(from_home),
        secrets: spec.secrets.0.clone(),
        reused: spec.reused.clone(),
        ..place
    };
    let mut opened = hetmr_kernels::backend::of(device).open(&*workload, &place)?;
    if let (Threading::Lanes, Some(lanes)) = (opened.threading, spec.allotment.lanes) {
        opened.mappers.truncate(lanes as usize);
    }
    Ok(opened)
}
