//! How one agent turns a segment into arguments and variables.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Once};
use std::time::Duration;

use hetmr_schemas::device::{Device, Vendor};
use hetmr_schemas::own::{Command, Work};
use hetmr_schemas::span::Span;

use super::capture::Lines;
use super::environment::Built;
use super::mask::Mask;
use super::staging::StagedInputs;
use super::tree::cannot_prepare;
use super::{Definition, program};
use crate::own::{self, Catalog, Item, Name, Pending, Piece, Template};
use crate::text::shell_word;
use crate::{Error, Placement};

/// The variables that are hetmr's. None is inherited, even when hetmr runs under hetmr.
pub(super) const VARIABLES: [&str; 12] = [
    "HETMR_START",
    "HETMR_END",
    "HETMR_SEGMENT",
    "HETMR_SEED",
    "HETMR_SEEDS",
    "HETMR_ATTEMPT",
    "HETMR_OUT",
    "HETMR_INPUTS",
    "HETMR_THREADS",
    "HETMR_ITEM",
    "HETMR_ITEMS",
    "HETMR_RESULT_FD",
];

/// What the lanes of one agent share.
pub(super) struct Invocation {
    pub definition: Arc<Definition>,
    pub place: Placement,
    pub staged: StagedInputs,
    pub mask: Arc<Mask>,
    /// Where files that are not sent lie on this node.
    pub root: Option<PathBuf>,
    /// How much persistent workers have logged.
    pub logged_bytes: AtomicUsize,
    /// Tells of a worker that seems to have lost its answer.
    silence: Once,
    /// Tells of a program that seems to print a result for each item.
    dropped: Once,
    repeated: Once,
    environment: Option<Built>,
    /// Nothing if it differs between segments.
    program: Option<PathBuf>,
    run: Vec<Template>,
    env: Vec<(String, Template)>,
    /// The variables that the device fixes.
    of_device: Vec<(&'static str, String)>,
}

/// One segment, as a lane has laid it out.
pub(super) struct Task<'a> {
    pub segment: u64,
    pub items: Pending,
    /// The numbers by which the program knows its items, unless `cache` hides them.
    pub numbers: Option<std::ops::Range<u64>>,
    /// One for the segment; or with `cache`, one for each listed item.
    pub seeds: Vec<u32>,
    /// Where the program finds each item, if they are files or folders.
    pub paths: Vec<String>,
    pub out: &'a Path,
    pub checkpoint: &'a Path,
}

impl<'a> Task<'a> {
    /// `segment`, with the `items` that have to be computed.
    pub fn new(
        catalog: &Catalog,
        segment: u64,
        items: Pending,
        paths: Vec<String>,
        [out, checkpoint]: [&'a Path; 2],
    ) -> Self {
        let (work, first) = (&catalog.work, catalog.own_number(items.all.start));
        let is_by_item = work.cache && catalog.is_listed();
        Self {
            numbers: (!is_by_item).then(|| first..first + items.count()),
            seeds: match work.cache {
                _ if is_by_item => items
                    .numbers()
                    .map(|it| catalog.seed_by_value(it))
                    .collect(),
                true => vec![catalog.seed_by_value(items.first())],
                false => vec![own::seed(work.seed, segment)],
            },
            segment,
            items,
            paths,
            out,
            checkpoint,
        }
    }

    /// The segment's number, unless that would tell the position of an item that is cached.
    pub fn visible_segment(&self, work: &Work) -> Option<u64> {
        (!work.cache || work.each.is_none()).then_some(self.segment)
    }

    /// The segment's seed, unless each of its items has its own.
    pub fn seed(&self, work: &Work) -> Option<u32> {
        (self.numbers.is_some() || work.segment() == 1).then(|| self.seeds[0])
    }
}

impl Invocation {
    pub fn new(
        definition: Arc<Definition>,
        device: &Device,
        place: &Placement,
        threads: u32,
    ) -> Result<Self, Error> {
        let Definition { keys, inputs, .. } = &*definition;
        let parse = |text: &str| Template::of_command(text, keys);
        let texts = keys.run.iter().chain(keys.env.values());
        let mut fields = BTreeSet::new();
        for template in texts.map(|text| parse(&text.0)) {
            fields.extend(template.names().filter_map(|name| match name {
                Name::Stage(stage, field) => Some((stage.clone(), field.clone())),
                _ => None,
            }));
        }
        let root = folders(keys, place)?;
        let environment = keys.environment.as_ref();
        let may_link = environment.is_none_or(|it| it.container.is_none());
        let environment = environment
            .map(|it| Built::new(it, inputs, place))
            .transpose()?;
        let staged = StagedInputs::new(inputs, &fields, place.scratch.join("shared"), may_link)?;
        let bind = |text: &str| {
            parse(text).bind(|name| match name {
                Name::Stage(stage, field) => staged.stage_field(inputs, stage, field).map(Some),
                _ => name.of_node(&place.vars),
            })
        };
        let run: Vec<_> = (keys.run.iter().map(|it| bind(&it.0))).collect::<Result<_, _>>()?;
        let env = (keys
            .env
            .iter()
            .map(|(name, it)| Ok((name.clone(), bind(&it.0)?))))
        .collect::<Result<Vec<_>, Error>>()?;
        let path = env.iter().find(|(name, _)| name == "PATH");
        let program = locate(
            run.first().filter(|_| environment.is_none()),
            path.map(|it| &it.1),
            &BTreeMap::new(),
            place,
            inputs,
        )?;

        let variables = |device: &Device| match device {
            Device::Gpu(gpu) if keys.gpu_numbers => crate::backend::cuda::visible_number(gpu)
                .map(|number| vec![("CUDA_VISIBLE_DEVICES", number)])
                .map_err(Error::Ineligible),
            _ => Ok(crate::backend::of(device).variables()),
        };
        let mut of_device = variables(device)?;
        for companion in &place.allotment.companions {
            let theirs = variables(companion)?;
            for ((_, list), (_, entry)) in of_device.iter_mut().zip(theirs) {
                *list += &format!(",{entry}");
            }
        }
        of_device.extend(kind_of(device));
        of_device.push(("HETMR_THREADS", threads.to_string()));
        // Or numpy and PyTorch would start a thread for every core in every lane.
        const OMP: &str = "OMP_NUM_THREADS";
        if std::env::var_os(OMP).is_none() && !keys.env.contains_key(OMP) {
            of_device.push((OMP, threads.to_string()));
        }
        Ok(Self {
            mask: Arc::new(Mask::new(place.secrets.values())),
            place: place.clone(),
            logged_bytes: AtomicUsize::new(0),
            silence: Once::new(),
            dropped: Once::new(),
            repeated: Once::new(),
            definition,
            staged,
            root,
            environment,
            program,
            run,
            env,
            of_device,
        })
    }

    /// The program for `task`, with `variables` besides those that every start has.
    pub fn command<'a>(
        &'a self,
        task: &Task,
        home: &Path,
        mut variables: Vec<(&'a str, String)>,
    ) -> std::process::Command {
        let fill = |template: &Template| self.fill(template, task, &mut Vec::new());
        let words: Vec<String> = self.run.iter().map(fill).collect();
        let name = Path::new(words.first().map_or("", String::as_str));
        let cwd = self.place.cwd.as_deref().unwrap_or(home);
        variables.push(("HETMR_OUT", task.out.display().to_string()));
        variables.push(("HETMR_CHECKPOINT", task.checkpoint.display().to_string()));
        variables.push(("HETMR_INPUTS", home.display().to_string()));
        variables.extend(self.of_device.iter().cloned());
        variables.extend(self.env.iter().map(|(name, it)| (&**name, fill(it))));
        self.trace(|| {
            let words: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
            let line = |(name, value): &(&str, String)| format!("  {name}={}\n", shell_word(value));
            let variables: String = variables.iter().map(line).collect();
            let (cwd, words) = (cwd.display(), words.join(" "));
            format!("directory: {cwd}\nvariables:\n{variables}command: {words}\n\n")
        });
        let mut command = match (&self.environment, &self.program) {
            (Some(environment), _) => {
                let vars = self.place.vars.values().map(Path::new);
                let folders = (vars.filter(|it| it.is_absolute() && it.exists())).chain(
                    [&self.place.scratch]
                        .into_iter()
                        .chain(&self.place.cwd)
                        .chain(&self.root)
                        .map(PathBuf::as_path),
                );
                let secrets = self.definition.keys.secrets.iter().map(String::as_str);
                environment.wrapper(
                    name,
                    folders,
                    variables.iter().map(|it| it.0).chain(secrets),
                )
            }
            (None, program) => {
                let mut command = std::process::Command::new(
                    program.as_ref().map_or(name.into(), |it| cwd.join(it)),
                );
                command.arg0(name);
                command
            }
        };
        command.args(words.iter().skip(1));
        command.current_dir(cwd).env("PWD", cwd);
        for name in VARIABLES {
            command.env_remove(name);
        }
        command.envs(variables);
        // Those of other stages are here only to be masked.
        for (name, value) in &self.place.secrets {
            if self.definition.keys.secrets.contains(name) {
                command.env(name, value);
            } else if !self.definition.keys.env.contains_key(name) {
                command.env_remove(name);
            }
        }
        command
    }

    /// Makes the folders under `{out}` that the slashes in an item's name or values call for.
    pub fn make_output_folders(&self, task: &Task) -> Result<(), Error> {
        let mut folders = Vec::new();
        for template in self.run.iter().chain(self.env.iter().map(|(_, it)| it)) {
            let mut after_out = template.names().skip_while(|name| **name != Name::Out);
            // A script may also change to `{out}`, and then use a file's name on its own.
            if after_out.any(|name| matches!(name, Name::Item | Name::Axis(_)))
                && let Some((name, _)) = self.definition.catalog.item(task.items.first()).files()
            {
                folders.extend(inside(name).parent().map(|it| task.out.join(it)));
            }
            self.fill(template, task, &mut folders);
        }
        let make = |folder: &PathBuf| {
            std::fs::create_dir_all(folder).map_err(|it| cannot_prepare(folder, &it))
        };
        folders.iter().try_for_each(make)
    }

    /// How long an attempt may take, as the plan says now.
    pub fn timeout(&self) -> Option<Span> {
        let changed = self.place.instructions().limits;
        changed.map_or(self.definition.keys.work.timeout, |it| it.timeout)
    }

    /// The time from SIGTERM to SIGKILL, as the plan says now.
    pub fn grace(&self) -> Duration {
        let changed = self.place.instructions().limits;
        let grace = changed.map_or(self.definition.keys.grace, |it| it.grace);
        grace.map_or(super::process::GRACE, |it| it.0)
    }

    /// Tells the watcher, if there is one.
    pub fn trace(&self, text: impl FnOnce() -> String) {
        if let Some(watcher) = &self.place.watcher {
            watcher(&self.mask.text(text()));
        }
    }

    pub fn warn_once(&self, once: &Once, text: &str) {
        once.call_once(|| self.place.notices.iter().for_each(|tell| tell(text)));
    }

    /// Only a notice, since another of the worker's threads may still be at the request.
    pub fn warn_of_missing_answer(&self) {
        let text = "a worker waits for its second request, and has not answered its first; it must \
                    write a line to the descriptor HETMR_RESULT_FD, and flush it";
        self.warn_once(&self.silence, text);
    }

    pub fn warn_of_repeated_requests(&self) {
        let text = "a quick worker was sent several requests at once, and did not answer each within \
                    1 s; it was restarted, and gets them again one at a time; if it must not \
                    repeat a request, write `pipeline: false`";
        self.warn_once(&self.repeated, text);
    }

    /// Only a notice, since the other lines may be reports of progress.
    pub fn warn_of_dropped_results(&self, task: &Task, lines: &Lines) {
        let items = task.items.count();
        if items > 1 && lines.objects == items && self.definition.catalog.needs_records() {
            let text = format!(
                "a segment of {items} items printed {items} JSON lines, and only the last counts; \
                 print one JSON array of them, or write `segment: 1`"
            );
            self.warn_once(&self.dropped, &text);
        }
    }

    /// The items of `task`, as the program is given them.
    pub fn items(&self, task: &Task) -> impl Iterator<Item = String> {
        let text = |number| self.definition.catalog.item(number).text();
        (task.items.numbers().enumerate())
            .map(move |(at, number)| task.paths.get(at).cloned().unwrap_or_else(|| text(number)))
    }

    /// An item may be absolute or hold `..`, but `{out}/{item}` stays in `{out}`. The folders that
    /// such a path needs for the item's sake are added to `folders`.
    fn fill(&self, template: &Template, task: &Task, folders: &mut Vec<PathBuf>) -> String {
        let (mut before, mut last_folder) = (String::new(), None);
        template.fill(|piece| {
            let mut next_folder = None;
            let text = match (piece, path_under(task.out, &before)) {
                (Piece::Text(text), _) => text.clone(),
                (Piece::Name(name @ (Name::Item | Name::Axis(_))), Some(start)) => {
                    let value = match (
                        name,
                        self.definition.catalog.item(task.items.first()).files(),
                    ) {
                        (Name::Item, Some((path, _))) => inside(path).display().to_string(),
                        _ => without_parents(&self.value(name, task)),
                    };
                    let folder = |path: &str| task.out.join(inside(&format!("{start}{path}")));
                    let parent = value.trim_end_matches('/').rsplit_once('/');
                    folders.extend(parent.map(|(parent, _)| folder(parent)));
                    next_folder = value.ends_with('/').then(|| folder(&value));
                    value
                }
                (Piece::Name(name), _) => self.value(name, task),
            };
            // The program makes `{out}/{item}` itself, also for an item such as `a/`, unless a name follows.
            let is_name = text.starts_with(|c: char| c.is_alphanumeric() || "_-.".contains(c));
            folders.extend(std::mem::replace(&mut last_folder, next_folder).filter(|_| is_name));
            before += &text;
            text
        })
    }

    fn value(&self, name: &Name, task: &Task) -> String {
        let numbers = task.numbers.clone().unwrap_or_default();
        match (name, self.definition.catalog.item(task.items.first())) {
            (Name::Start, _) => numbers.start.to_string(),
            (Name::End, _) => numbers.end.to_string(),
            (Name::Last, _) => numbers.end.saturating_sub(1).to_string(),
            (Name::Item, _) => self.items(task).next().unwrap_or_default(),
            (Name::Seed, _) => task.seeds[0].to_string(),
            (Name::Checkpoint, _) => task.checkpoint.display().to_string(),
            (Name::Out, _) => task.out.display().to_string(),
            (Name::Axis(axis), Item::Point(point)) => (point.iter())
                .find_map(|(name, value)| (name == axis).then(|| value.text().into()))
                .unwrap_or_default(),
            (Name::Axis(_), Item::File(file)) => stem(&file.name).display().to_string(),
            (Name::Axis(_), Item::Folder(name, _)) => inside(name).display().to_string(),
            // Those of nodes and stages are bound already, and no other item has parts.
            _ => String::new(),
        }
    }
}

impl Drop for Invocation {
    /// An agent outlives its stages, and their copies of inputs must not pile up.
    fn drop(&mut self) {
        let _ = super::remove(&self.place.scratch);
    }
}

/// Checks the node's folders, and gives the one in which files are read in place, if any are.
pub(super) fn folders(keys: &Command, place: &Placement) -> Result<Option<PathBuf>, Error> {
    let check = |key: &str, path: &Path| match std::path::absolute(path) {
        Ok(path) if path.is_dir() => Ok(path),
        _ => Err(Error::Ineligible(format!(
            "`{key}` is {}, which is not a folder",
            path.display()
        ))),
    };
    place
        .cwd
        .iter()
        .try_for_each(|cwd| check("cwd", cwd).map(drop))?;
    let each = keys.work.each.as_ref().filter(|it| it.send == Some(false));
    let Some(root) = each.and_then(|each| each.root.as_ref()) else {
        return Ok(None);
    };
    let root = Template::parse(root, &keys.work).bind(|name| name.of_node(&place.vars))?;
    check(
        "each.root",
        &crate::folders::from_home(root.plain().unwrap_or_default()),
    )
    .map(Some)
}

/// Finds the program, unless its name or the problem's `PATH` still has a placeholder.
pub(super) fn locate(
    name: Option<&Template>,
    path: Option<&Template>,
    node_env: &BTreeMap<String, String>,
    place: &Placement,
    inputs: &crate::Inputs,
) -> Result<Option<PathBuf>, Error> {
    let path = match path.map(Template::plain) {
        Some(None) => return Ok(None),
        Some(path) => path.map(OsString::from),
        None => (node_env.get("PATH").map(OsString::from)).or_else(|| std::env::var_os("PATH")),
    };
    let find = |name| program::find(name, path.as_deref(), place.cwd.as_deref(), inputs);
    (name.and_then(Template::plain).map(find).transpose()).map_err(Error::Ineligible)
}

/// If `text` ends within a path under `out`, as an argument or as a shell's word, that path so far.
fn path_under(out: &Path, text: &str) -> Option<String> {
    let names = [out.to_str()?, "$HETMR_OUT", "${HETMR_OUT}"];
    let rest = (names
        .iter()
        .filter_map(|name| Some(text.rsplit_once(name)?.1)))
    .min_by_key(|rest| rest.len())?
    .replace(['"', '\''], "");
    let has_ended = rest.contains(|c: char| c.is_whitespace() || ";|&<>$".contains(c));
    (rest.starts_with('/') && !has_ended).then_some(rest)
}

/// `value` with `__` for each `..` that would lead to a parent folder.
fn without_parents(value: &str) -> String {
    let parts = value
        .split('/')
        .map(|part| if part == ".." { "__" } else { part });
    parts.collect::<Vec<_>>().join("/")
}

/// A file's path without any `..`, so that it can go under `{out}`.
fn inside(name: &str) -> PathBuf {
    let parts = name.split('/');
    parts
        .filter(|part| !["", ".", ".."].contains(part))
        .collect()
}

/// The same without its extension.
fn stem(name: &str) -> PathBuf {
    inside(name).with_extension("")
}

/// The variables that tell a program what it runs on.
fn kind_of(device: &Device) -> [(&'static str, String); 3] {
    let (kind, backend, maker) = match device {
        Device::Cpu(_) => ("cpu", "cpu", None),
        Device::Gpu(_) => ("gpu", "cuda", Some(Vendor::Nvidia)),
        Device::Opencl(device) => (device.r#type.name(), "opencl", device.maker()),
    };
    [
        ("HETMR_DEVICE", kind.into()),
        ("HETMR_BACKEND", backend.into()),
        ("HETMR_VENDOR", maker.map_or("", Vendor::name).into()),
    ]
}
