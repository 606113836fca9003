//! Where toolkits, pip and conda put NVRTC. Nothing is run to find out.

use std::path::{Path, PathBuf};

use crate::environment::Environment;

pub(super) const HOW_TO_GET: &str = "get it with `pip install nvidia-cuda-nvrtc-cu12`, `conda \
    install cuda-nvrtc=12` or a CUDA toolkit, or set `HETMR_NVRTC` to the library's path";

/// 12 comes first: it suits every card and driver that hetmr does.
const NAMES: [&str; 2] = ["libnvrtc.so.12", "libnvrtc.so.13"];

/// The libraries that are there, and then bare names for the system's loader. `HETMR_NVRTC`, a
/// file or a folder, is the only place if it is set.
pub(crate) fn nvrtc_libraries(env: Environment) -> Vec<PathBuf> {
    if let Some(chosen) = env.get("HETMR_NVRTC") {
        let chosen = std::path::absolute(&chosen).unwrap_or_else(|_| chosen.into());
        let inside = [
            vec![chosen.clone()],
            in_prefix(&chosen),
            in_packages(&chosen),
        ];
        let found = libraries(inside.concat());
        return if found.is_empty() {
            vec![chosen]
        } else {
            found
        };
    }
    let named = ["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"];
    let mut prefixes = named.map(|name| env.paths(name)).concat();
    prefixes.extend((env.paths("PATH").iter()).filter_map(|bin| Some(bin.parent()?.into())));
    prefixes.extend(env.paths("HOME").iter().map(|home| home.join(".local")));
    prefixes.extend(children(Path::new("/usr/local"), "cuda"));
    prefixes.extend(["/opt/cuda", "/usr/local", "/usr"].map(PathBuf::from));

    let mut folders = env.paths("LD_LIBRARY_PATH");
    folders.extend(
        env.paths("PYTHONPATH")
            .iter()
            .flat_map(|it| in_packages(it)),
    );
    folders.extend(prefixes.iter().flat_map(|prefix| in_prefix(prefix)));
    let mut found = libraries(folders);
    found.extend(NAMES.map(PathBuf::from));
    found
}

fn libraries(folders: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in folders
        .iter()
        .flat_map(|it| NAMES.map(|name| it.join(name)))
    {
        if let Ok(real) = path.canonicalize()
            && !found.contains(&real)
        {
            found.push(real);
        }
    }
    found
}

/// The folders of libraries in an installation, with those of its Pythons' packages.
fn in_prefix(prefix: &Path) -> Vec<PathBuf> {
    let arch = std::env::consts::ARCH;
    let own = [
        "lib64".into(),
        "lib".into(),
        format!("lib/{arch}-linux-gnu"),
    ];
    let pythons = ["lib", "lib64"]
        .map(|lib| children(&prefix.join(lib), "python3"))
        .concat();
    let packages = (pythons.iter())
        .flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.join(name)))
        .flat_map(|packages| in_packages(&packages));
    own.map(|lib| prefix.join(lib))
        .into_iter()
        .chain(packages)
        .collect()
}

fn in_packages(packages: &Path) -> Vec<PathBuf> {
    ["nvidia/cuda_nvrtc/lib", "nvidia/cu13/lib"]
        .map(|lib| packages.join(lib))
        .into()
}

/// The entries of `folder` whose names begin so, sorted.
fn children(folder: &Path, beginning: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let wanted = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(beginning));
    let mut paths: Vec<_> = wanted.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_library_is_found_wherever_an_installer_puts_it() {
        let pip = "lib/python3.12/site-packages/nvidia";
        for (variable, value, library) in [
            ("CUDA_HOME", "", "lib64/libnvrtc.so.12".into()),
            ("CONDA_PREFIX", "", "lib/libnvrtc.so.13".into()),
            (
                "VIRTUAL_ENV",
                "",
                format!("{pip}/cuda_nvrtc/lib/libnvrtc.so.12"),
            ),
            ("PATH", "bin", format!("{pip}/cu13/lib/libnvrtc.so.13")),
            (
                "HOME",
                "",
                format!(".local/{pip}/cuda_nvrtc/lib/libnvrtc.so.12"),
            ),
            ("PYTHONPATH", "", "nvidia/cu13/lib/libnvrtc.so.13".into()),
            ("HETMR_NVRTC", "", "libnvrtc.so.12".into()),
            ("HETMR_NVRTC", "any.so", "any.so".into()),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let root = folder.path().canonicalize().unwrap();
            let library = root.join::<String>(library);
            std::fs::create_dir_all(library.parent().unwrap()).unwrap();
            std::fs::write(&library, "").unwrap();
            let mut env = BTreeMap::from([("HETMR_NVRTC".into(), String::new())]);
            env.insert(variable.into(), root.join(value).display().to_string());
            assert!(
                nvrtc_libraries(Environment(&env)).contains(&library),
                "{variable}"
            );
        }
    }
}
