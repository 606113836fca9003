//! A command's `environment`: built once on each machine, and kept by the hash of its description.
//! `environment.sh` knows the installers and the container runtimes.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use hetmr_schemas::digest::sha256;
use hetmr_schemas::environment::{Environment, FILE_KEYS};
use hetmr_schemas::files;
use hetmr_schemas::protocol::agent::Update;

use super::staging::{self, join_inside};
use crate::{Analysis, Cancel, Error, Inputs, Placement};

const SCRIPT: &str = include_str!("environment.sh");
const POLL: Duration = Duration::from_millis(5);
const REPORT_INTERVAL: Duration = Duration::from_millis(500);
/// How much of a failed installer's output is quoted.
const QUOTED_BYTES_MAX: usize = 3000;

/// An environment that is ready on this machine.
pub(super) struct Built {
    script: PathBuf,
    kind: &'static str,
    folder: PathBuf,
    spec: String,
}

/// What is wrong with the keys.
pub(super) fn analyze(keys: &Environment, analysis: &mut Analysis) {
    let kinds = [&keys.pip, &keys.conda, &keys.container];
    if kinds.into_iter().flatten().count() != 1 {
        let problem = "`environment` needs exactly one of `pip`, `conda` and `container`";
        analysis.error("environment", problem, "as in `{pip: requirements.txt}`");
    }
    if let Some(version) = &keys.python {
        if keys.pip.is_none() {
            let remedy = "name the version in the environment's file, or choose another image";
            analysis.error(
                "environment.python",
                "`python` goes only with `pip`",
                remedy,
            );
        } else if !version.0.split('.').all(|it| it.parse::<u8>().is_ok()) {
            analysis.error(
                "environment.python",
                "this is not a version",
                "write it as in `3.11`",
            );
        }
    }
    let is_image = |it: &String| !it.starts_with(['-', '.']) && !it.contains(char::is_control);
    if keys.container.as_ref().is_some_and(|it| !is_image(it)) {
        let remedy = "write a name such as `python:3.11`, or an absolute path";
        analysis.error("environment.container", "this is not an image", remedy);
    }
}

impl Built {
    /// Builds it, unless this machine has it. Of several agents, one builds and the others wait.
    pub fn new(keys: &Environment, inputs: &Inputs, place: &Placement) -> Result<Self, Error> {
        let files = described_by(inputs)?;
        let home = staging::home(files.iter().map(|it| &it.0));
        let (kind, spec) = match (&keys.container, files.first()) {
            (Some(image), _) => ("container", image.clone()),
            (None, file) => {
                let name = join_inside(&home, file.map_or("", |it| &it.0.name));
                let kind = if keys.pip.is_some() { "pip" } else { "conda" };
                (kind, name.display().to_string())
            }
        };
        let python = keys.python.as_ref().map_or("", |it| &it.0);
        let contents = Vec::from_iter(files.iter().map(|it| (&it.0.name, &it.0.sha256)));
        // Machines of several kinds may share a home folder.
        let all = serde_json::json!([kind, spec, python, contents, std::env::consts::ARCH]);
        let cache = (std::env::var_os("HETMR_CACHE").map(crate::folders::from_home))
            .or_else(|| crate::folders::cache(std::env::var_os))
            .ok_or_else(|| failed("neither HOME nor HETMR_CACHE is set, so it has no place"))?;
        let name = &sha256(all.to_string().as_bytes())[..24];
        let built = Self {
            script: place.scratch.join("environment.sh"),
            folder: std::path::absolute(cache.join("environments").join(name)).map_err(failed)?,
            kind,
            spec,
        };
        built.build(python, &files, &home, place).map_err(failed)?;
        Ok(built)
    }

    fn build(
        &self,
        python: &str,
        files: &[(files::File, PathBuf)],
        home: &Path,
        place: &Placement,
    ) -> io::Result<()> {
        let in_folder = |error| io::Error::other(format!("{}: {error}", self.folder.display()));
        fs::create_dir_all(&self.folder).map_err(in_folder)?;
        fs::create_dir_all(&place.scratch)?;
        fs::write(&self.script, SCRIPT)?;
        let report = |update| {
            place
                .updates
                .iter()
                .for_each(|send| send(Update::clone(&update)))
        };
        let mut reported = Instant::now();
        let mut wait = |text: &dyn Fn() -> String| {
            if reported.elapsed() > REPORT_INTERVAL {
                reported = Instant::now();
                report(Update::Building(text()));
            }
            std::thread::sleep(POLL);
        };
        let lock = File::create(self.folder.join("lock"))?;
        while let Err(error) = lock.try_lock() {
            match error {
                TryLockError::WouldBlock => wait(&|| "waiting for another agent's build".into()),
                TryLockError::Error(error) => return Err(in_folder(error)),
            }
        }
        for (file, from) in files {
            let to = self.folder.join("spec").join(join_inside(home, &file.name));
            to.parent().map_or(Ok(()), fs::create_dir_all)?;
            io::copy(&mut File::open(from)?, &mut File::create(to)?)?;
        }
        let (mut versions, log) = (tempfile::tempfile()?, place.scratch.join("environment.log"));
        let mut installer = self.command("build");
        (installer
            .arg(python)
            .stdin(Stdio::null())
            .stdout(versions.try_clone()?))
        .stderr(File::create(&log)?)
        .envs(&place.secrets)
        .env("NO_COLOR", "1");
        let mask = super::mask::Mask::new(place.secrets.values());
        let said =
            || mask.text(String::from_utf8_lossy(&fs::read(&log).unwrap_or_default()).trim());
        let mut installer = installer.spawn()?;
        while installer.try_wait()?.is_none() {
            wait(&|| {
                said()
                    .rsplit(['\n', '\r'])
                    .next()
                    .unwrap_or_default()
                    .trim()
                    .chars()
                    .take(200)
                    .collect()
            });
        }
        let said = said();
        if !installer.wait()?.success() {
            let start = said.ceil_char_boundary(said.len().saturating_sub(QUOTED_BYTES_MAX));
            return Err(io::Error::other(format!(
                "the installer says:\n{}",
                &said[start..]
            )));
        }
        let mut text = String::new();
        versions
            .rewind()
            .and_then(|()| versions.read_to_string(&mut text))?;
        let lines = mask.text(text).lines().map(String::from).collect();
        report(Update::Built(lines, !said.is_empty()));
        Ok(())
    }

    fn command(&self, action: &str) -> Command {
        let mut command = Command::new("/bin/sh");
        command
            .arg(&self.script)
            .args([action, self.kind])
            .arg(&self.folder)
            .arg(&self.spec);
        command.env("HETMR_CHOICE", self.script.with_extension("choice"));
        command
    }

    /// A command that runs `program` in it. A container gets only `folders` of this
    /// machine, and only the variables in `names`.
    pub fn wrapper<'a>(
        &self,
        program: &Path,
        folders: impl Iterator<Item = &'a Path>,
        names: impl Iterator<Item = &'a str>,
    ) -> Command {
        let mut command = self.command("run");
        command.arg(program);
        if self.kind == "container" {
            let folders = std::collections::BTreeSet::from_iter(folders.filter_map(Path::to_str));
            command.env("HETMR_BINDS", Vec::from_iter(folders).join("\n"));
            command.env("HETMR_VARIABLES", Vec::from_iter(names).join(" "));
        }
        command
    }
}

/// The environment's file, and then the inputs that it names, as `-r more.txt`, a wheel or a folder does.
fn described_by(inputs: &Inputs) -> Result<Vec<(files::File, PathBuf)>, Error> {
    let Some(key) = FILE_KEYS
        .iter()
        .find(|key| inputs.bundles.contains_key(**key))
    else {
        return Ok(Vec::new());
    };
    let (file, path) = inputs.file(key)?;
    let (mut found, mut read) = (vec![(file.clone(), path)], 0);
    while let Some((file, path)) = found.get(read) {
        read += 1;
        let text = (file.bytes < 1 << 20).then(|| fs::read(path));
        let text = text.transpose().map_err(failed)?.unwrap_or_default();
        let text = String::from_utf8_lossy(&text);
        let words = text.split(|c: char| c.is_whitespace() || "=[\"'".contains(c));
        let names = words.filter_map(|word| Path::new(word).file_name()?.to_str());
        let words = std::collections::BTreeSet::from_iter(names);
        for bundle in staging::bundles(inputs) {
            for file in &bundle.files {
                let is_named = file.name.split('/').any(|it| words.contains(it));
                if is_named && found.iter().all(|it| it.0.name != file.name) {
                    let stored = staging::fetch(inputs, bundle, file, &Cancel::default())?;
                    found.push((file.clone(), stored.path));
                }
            }
        }
    }
    Ok(found)
}

fn failed(why: impl std::fmt::Display) -> Error {
    Error::Ineligible(format!("its environment cannot be built: {why}"))
}
