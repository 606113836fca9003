//! What to compute. Each kind of problem has a workload of the same name in `hetmr-kernels`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::bfs::Bfs;
use crate::own::{Command, Each, Kernel, Work};
use crate::span::Span;

/// What to compute.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Problem {
    /// Count the ways to place N queens on an N by N board so that none attacks another.
    Nqueens(Nqueens),
    /// Search a graph breadth first from many vertices, and count the pairs at each distance.
    Bfs(Box<Bfs>),
    /// Sleep through each segment. It tests the scheduler and the nodes, and needs no hardware.
    Sleep(Sleep),
    /// Run a program once for each segment.
    Command(Box<Command>),
    /// Compile one C++ function for every device, and call it for each item.
    Kernel(Box<Kernel>),
}

/// A key that names files.
#[derive(Debug, PartialEq, Eq)]
pub struct Source<'a> {
    /// Its path under the problem, such as `inputs.0`. Its bundle goes by this name.
    pub key: String,
    /// Its value. The engine rewrites it to suit the copy in the run directory.
    pub path: &'a mut String,
    /// What it names.
    pub kind: SourceKind<'a>,
    /// The most that a file may hold.
    pub bytes_max: u64,
}

/// The key of a command's files, which is also that of their bundle.
pub const EACH_FILES: &str = "each.files";

/// The same for its folders.
pub const EACH_FOLDERS: &str = "each.folders";

/// The most that the file of `each.table` may hold.
pub const TABLE_BYTES_MAX: u64 = 256 << 20;

/// With `until`, a kernel's segments have at most this many items by default, since a run can end
/// only between segments.
const UNTIL_SEGMENT_MAX: u64 = 10_000;

/// The most that the file of `each.lines` may hold.
pub const LINES_BYTES_MAX: u64 = 1 << 30;

/// What a [`Source`] names.
#[derive(Debug, PartialEq, Eq)]
pub enum SourceKind<'a> {
    /// One file.
    File,
    /// A file, or a folder with all that it holds.
    Tree,
    /// The files that match a pattern.
    Glob {
        /// Where the pattern starts from, if not the plan's folder.
        root: &'a mut Option<String>,
        /// False if they are read in place.
        send: bool,
        /// Whether it matches folders, each with all its files.
        folders: bool,
    },
}

impl Problem {
    /// The keys that name files.
    pub fn sources(&mut self) -> Vec<Source<'_>> {
        let source = |key: &str, path, kind| Source {
            key: key.into(),
            path,
            kind,
            bytes_max: u64::MAX,
        };
        let (mut sources, work) = match self {
            Problem::Nqueens(_) | Problem::Sleep(_) => return Vec::new(),
            Problem::Bfs(keys) => return vec![source("graph", &mut keys.graph, SourceKind::File)],
            Problem::Command(keys) => {
                let files =
                    (keys.environment.iter_mut()).flat_map(|it| [&mut it.pip, &mut it.conda]);
                let files = files.zip(crate::environment::FILE_KEYS);
                let files = files
                    .filter_map(|(path, key)| Some(source(key, path.as_mut()?, SourceKind::File)));
                (files.collect(), &mut keys.work)
            }
            Problem::Kernel(keys) => (
                vec![source("source", &mut keys.source, SourceKind::File)],
                &mut keys.work,
            ),
        };
        for (at, path) in work.inputs.iter_mut().enumerate() {
            sources.push(source(&format!("inputs.{at}"), path, SourceKind::Tree));
        }
        if let Some(each) = &mut work.each {
            let (root, send) = (&mut each.root, each.send != Some(false));
            sources.extend(each.table.as_mut().map(|path| Source {
                bytes_max: TABLE_BYTES_MAX,
                ..source("each.table", path, SourceKind::File)
            }));
            sources.extend(each.lines.as_mut().map(|path| Source {
                bytes_max: LINES_BYTES_MAX,
                ..source("each.lines", path, SourceKind::File)
            }));
            let folders = each.files.is_none();
            let key = if folders { EACH_FOLDERS } else { EACH_FILES };
            let kind = SourceKind::Glob {
                root,
                send,
                folders,
            };
            let glob = each.files.as_mut().or(each.folders.as_mut());
            sources.extend(glob.map(|glob| source(key, glob, kind)));
        }
        sources
    }

    /// The keys that users' own work has, whichever its kind.
    pub fn work(&self) -> Option<&Work> {
        match self {
            Problem::Nqueens(_) | Problem::Bfs(_) | Problem::Sleep(_) => None,
            Problem::Command(keys) => Some(&keys.work),
            Problem::Kernel(keys) => Some(&keys.work),
        }
    }

    /// The variables that it takes from the engine's environment.
    pub fn secrets(&self) -> &[String] {
        match self {
            Problem::Command(keys) => &keys.secrets,
            _ => &[],
        }
    }

    /// Whether a segment may run twice at once.
    pub fn allows_duplicates(&self) -> bool {
        match self {
            Problem::Command(keys) => keys.duplicates,
            Problem::Kernel(keys) => keys.duplicates,
            Problem::Sleep(keys) => keys.duplicates,
            _ => true,
        }
    }

    /// Whether segments computed before and after a change of `key` may still be put together.
    pub fn allows_mixing(&self, key: &str) -> bool {
        let keys = [
            "run",
            "env",
            "environment",
            "checkpoint_placeholder",
            "persistent",
            "source",
            "params",
            "inputs",
            "seed",
            "max_failures",
        ];
        self.work().is_some() && keys.contains(&key.split(['.', '[']).next().unwrap_or(key))
    }

    /// Fills in the defaults that depend on other keys.
    pub fn normalize(&mut self) {
        match self {
            Problem::Nqueens(_) | Problem::Sleep(_) => {}
            Problem::Bfs(keys) => keys.distances = Some(keys.writes_distances()),
            Problem::Command(keys) => keys.work.normalize(),
            Problem::Kernel(keys) => {
                if keys.work.until.is_some() && keys.work.segment.is_none() {
                    keys.work.segment = Some(keys.work.segment().min(UNTIL_SEGMENT_MAX));
                }
                keys.work.normalize();
                // A kernel takes only numbers.
                keys.work.each.iter_mut().for_each(Each::drop_quotes);
            }
        }
    }
}

/// The keys of `kind: nqueens`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nqueens {
    /// N, the side of the board.
    #[schemars(range(min = 1, max = Nqueens::SIZE_MAX), extend("x-class" = "result"))]
    pub size: u32,
    /// How to count.
    #[serde(default)]
    #[schemars(extend("x-class" = "result"))]
    pub method: Method,
}

impl Nqueens {
    /// The largest board that the kernels' bit layout holds.
    pub const SIZE_MAX: u32 = 29;
}

/// How to count queens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// Count dark and light squares apart and multiply. The fast way for an odd size.
    #[default]
    Split,
    /// Like `split`, but each count serves several splits. The fast way for an even size, and only
    /// for those.
    Torus,
    /// Backtrack row by row. Far slower; an independent check.
    Rows,
}

/// The keys of `kind: sleep`. An agent sleeps `HETMR_SLEEP_SPEED` times as fast as they say.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sleep {
    /// How many segments there are.
    #[schemars(range(min = 1, max = i64::MAX), extend("x-class" = "result"))]
    pub segments: u64,
    /// How long a segment takes on average, on one thread at speed 1.
    #[schemars(extend("x-class" = "schedule"))]
    pub mean: Span,
    /// How that time is spread over the segments.
    #[serde(default)]
    #[schemars(extend("x-class" = "schedule"))]
    pub costs: Costs,
    /// Whether a slow segment may be started again on an idle agent near the end of the run.
    #[serde(default = "crate::plan::yes")]
    #[schemars(extend("x-class" = "schedule"))]
    pub duplicates: bool,
}

/// How cost is spread over segments.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Costs {
    /// All equal.
    #[default]
    Even,
    /// From zero at the first segment to twice the mean at the last.
    Rising,
    /// A bell curve in the middle, with a peak of five times the mean.
    Peaked,
    /// Pareto with index 1.5, scattered, and capped at 100 times the mean.
    HeavyTailed,
}
