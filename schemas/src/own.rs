//! The keys of users' own work: `kind: command` and `kind: kernel`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Number;

pub use crate::each::{Each, Listed};
use crate::journal::is_default;
use crate::reduce::{Fold, Reduce, Reducer, Reducers, parts};
use crate::size::Size;
use crate::span::Span;
use crate::written::Written;

/// The most items that `each` may list.
pub const LISTED_MAX: u64 = 10_000_000;
/// By default a count of items is cut into at most this many segments.
const SEGMENTS_BY_DEFAULT_MAX: u64 = 10_000;

/// The keys of `kind: command`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Command {
    /// The program and its arguments. There is no shell unless you name one.
    #[schemars(length(min = 1, max = 10_000), extend("x-class" = "result"))]
    pub run: Vec<Written>,
    /// The keys that it shares with `kernel`.
    #[serde(flatten)]
    pub work: Work,
    /// Environment variables for the program.
    #[serde(default)]
    #[schemars(extend("x-class" = "result"))]
    pub env: BTreeMap<String, Written>,
    /// Variables to pass on from the engine's environment. Only their names are stored.
    #[serde(default)]
    #[schemars(length(max = 256), extend("x-class" = "schedule", "x-unordered" = true))]
    pub secrets: Vec<String>,
    /// Keeps the program alive, and gives it one segment on each line of its standard input.
    #[serde(default)]
    #[schemars(extend("x-class" = "result"))]
    pub persistent: bool,
    /// Whether a quick persistent worker is sent many requests at once. It may then see some twice.
    #[serde(default = "crate::plan::yes", skip_serializing_if = "Clone::clone")]
    #[schemars(extend("x-class" = "schedule", "default" = true))]
    pub pipeline: bool,
    /// The packages or the container that the program runs with. Each machine builds it once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "crate::environment::Environment")]
    pub environment: Option<crate::environment::Environment>,
    /// The time from SIGTERM to SIGKILL when a program is stopped. The default is 0.3 s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Span", extend("x-class" = "schedule"))]
    pub grace: Option<Span>,
    /// Whether `{checkpoint}` is replaced in `run` and `env`. By default it is, unless it seems to be a
    /// script's own, as in a Python f-string.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "bool", extend("x-class" = "result"))]
    pub checkpoint_placeholder: Option<bool>,
    /// Whether `CUDA_VISIBLE_DEVICES` names cards by number, for programs that cannot read a UUID.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schemars(extend("x-class" = "schedule"))]
    pub gpu_numbers: bool,
    /// Whether a slow segment may be started again on an idle agent near the end of the run.
    #[serde(default)]
    #[schemars(extend("x-class" = "schedule"))]
    pub duplicates: bool,
}

/// The keys of `kind: kernel`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Kernel {
    /// The C++ file that defines `Out` and `map`.
    #[schemars(length(min = 1), extend("x-class" = "result"))]
    pub source: String,
    /// The keys that it shares with `command`.
    #[serde(flatten)]
    pub work: Work,
    /// Constants for the source: `long long` if written as whole numbers, else `double`.
    #[serde(default)]
    #[schemars(extend("x-class" = "result"))]
    pub params: BTreeMap<String, Written>,
    /// Whether a slow segment may be started again on an idle agent near the end of the run.
    #[serde(default = "crate::plan::yes")]
    #[schemars(extend("x-class" = "schedule"))]
    pub duplicates: bool,
}

/// The keys of both kinds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Work {
    /// Numbered items. With neither this nor `each`, there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Items", extend("x-class" = "result"))]
    pub items: Option<Items>,
    /// Listed items. With `items` too, each is a point that runs for all of `items` and is reduced separately.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Each")]
    pub each: Option<Each>,
    /// Items in a segment. For `items`, the default is the smallest power of ten that gives at most
    /// 10,000 segments; for `each` it is 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u64", range(min = 1, max = i64::MAX), extend("x-class" = "result"))]
    pub segment: Option<u64>,
    /// Random streams depend on this and on the item or segment, and on nothing else.
    #[serde(default)]
    #[schemars(extend("x-class" = "result"))]
    pub seed: u64,
    /// Files, folders or patterns. They are hashed, and sent to each node once.
    #[serde(default)]
    #[schemars(length(max = 10_000), inner(length(min = 1)), extend("x-class" = "result"))]
    pub inputs: Vec<String>,
    /// The fields of the result, and how each is reduced.
    #[serde(default)]
    #[schemars(extend("x-class" = "result"))]
    pub reduce: Reduce,
    /// Writes a row for each item to this `.csv`, `.tsv` or `.jsonl` file in `outputs/`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(min = 1), extend("x-class" = "result"))]
    pub table: Option<String>,
    /// Reuses the answers of earlier runs. Set it only if an answer depends on nothing but the item,
    /// the program, its inputs and its environment. Seeds then come from the item's value.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-class" = "result", "default" = false))]
    pub cache: bool,
    /// Ends the run once the result is precise enough. `items` is the most that it may take.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Until", extend("x-class" = "result"))]
    pub until: Option<Until>,
    /// Which devices are used.
    #[serde(default)]
    #[schemars(extend("x-class" = "schedule"))]
    pub devices: Devices,
    /// What one segment needs. Devices with less are not used.
    #[serde(default)]
    #[schemars(extend("x-class" = "schedule"))]
    pub resources: Resources,
    /// What a segment's time is proportional to: `size` for that of its files, which is the default
    /// with files; a number of the item, such as `"{epochs}"`; or `none`. It only guides the schedule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", extend("x-class" = "schedule"))]
    pub cost: Option<String>,
    /// How long one segment may take. By default there is no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Span", extend("x-class" = "schedule"))]
    pub timeout: Option<Span>,
    /// How many times a failed segment is retried.
    #[serde(default = "one")]
    #[schemars(range(max = 100), extend("x-class" = "schedule"))]
    pub retries: u32,
    /// How many segments may fail after all their retries. `result.json` lists them.
    #[serde(default)]
    #[schemars(range(max = 1_000_000), extend("x-class" = "result"))]
    pub max_failures: u64,
}

/// Numbered items.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Items {
    /// This many, from 0.
    Count(#[schemars(range(min = 1, max = 1u64 << 63))] u64),
    /// These.
    Range(ItemRange),
}

/// The numbers from `first` to `last`, both included.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ItemRange {
    /// The first item.
    #[serde(default)]
    #[schemars(range(max = i64::MAX))]
    pub first: u64,
    /// The last item.
    #[schemars(range(max = i64::MAX))]
    pub last: u64,
}

/// When a run has enough items.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Until {
    /// The largest acceptable standard error of the mean, for each of these fields of `reduce`.
    #[schemars(with = "BTreeMap<String, f64>")]
    pub stderr: BTreeMap<String, Number>,
}

/// Which devices are used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Devices {
    /// All.
    #[default]
    Any,
    /// GPUs only.
    Gpu,
    /// CPUs only.
    Cpu,
}

/// What one segment needs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resources {
    /// How many of a CPU agent's threads.
    pub threads: Threads,
    /// The minimum GPU memory. If it is set, CPUs are not used.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Size")]
    pub gpu_memory: Option<Size>,
    /// How many GPUs: a fraction such as 0.25, a whole number, or `auto`. CPUs then sit out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "GpuShare")]
    pub gpus: Option<GpuShare>,
    /// How much of the machine's memory. A machine runs only as many segments at once as it holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Size")]
    pub memory: Option<Size>,
}

/// How many GPUs a segment takes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum GpuShare {
    /// As measured.
    Word(GpuShareWord),
    /// A part of one, or several of one machine.
    Count(
        #[serde(deserialize_with = "float")]
        #[schemars(with = "f64", range(min = 0))]
        f64,
    ),
}

/// A measured part of a GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GpuShareWord {
    /// The part that makes each card fastest.
    Auto,
}

/// How many of a CPU agent's threads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Threads {
    /// All.
    Word(ThreadsWord),
    /// This many.
    Count(#[schemars(range(min = 1, max = 1024))] u32),
}

/// All of an agent's threads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ThreadsWord {
    /// One segment at a time on each CPU agent.
    All,
}

impl Default for Threads {
    fn default() -> Self {
        Self::Count(1)
    }
}

impl Items {
    /// The first item's number, and how many there are.
    pub fn span(self) -> (u64, u64) {
        match self {
            Items::Count(count) => (0, count),
            Items::Range(ItemRange { first, last }) => {
                (first, last.saturating_add(1).saturating_sub(first))
            }
        }
    }
}

impl Command {
    /// Whether the program or the result can tell the item `"1"` from the item `1`.
    pub fn depends_on_quotes(&self) -> bool {
        let list = self.work.each.as_ref().and_then(|each| each.list.as_ref());
        let lists_items = |it| matches!(it, &Reducer::Top(_) | &Reducer::Word(Fold::Collect));
        self.persistent
            || (self.work.cache || self.work.table.is_some() || self.work.has_points())
            || self.work.max_failures > 0
            || parts(&self.work.reduce).any(|part| lists_items(part.reducer))
            || !matches!(list.and_then(|list| list.first()), Some(Listed::Value(_)))
    }
}

impl Work {
    /// Whether each listed item is a point that runs for all of `items`.
    pub fn has_points(&self) -> bool {
        self.each.is_some() && self.items.is_some()
    }

    /// `reduce`, with the standard errors that `until` needs.
    pub fn accumulated(&self) -> Reduce {
        let mut reduce = self.reduce.clone();
        for field in self.until.iter().flat_map(|until| until.stderr.keys()) {
            if let Some(reducers) = reduce.get_mut(field) {
                let all = [reducers.all(), &[Reducer::Word(Fold::Stderr)]].concat();
                *reducers = Reducers::Several(all);
            }
        }
        reduce
    }

    /// Items in a segment.
    pub fn segment(&self) -> u64 {
        let count = self.items.map_or(1, |items| items.span().1);
        let mut powers = (0..19).map(|power| 10u64.pow(power));
        let by_default = || powers.find(|size| count.div_ceil(*size) <= SEGMENTS_BY_DEFAULT_MAX);
        self.segment.or_else(by_default).unwrap_or(1).max(1)
    }

    /// Gives each way of writing one thing the same form, so that they have the same identity.
    pub(crate) fn normalize(&mut self) {
        self.segment = Some(self.segment());
        if let Some((0, count)) = self.items.map(Items::span) {
            self.items = Some(Items::Count(count));
        }
        if let Some(each) = self.each.as_mut().filter(|each| each.files.is_some()) {
            each.send.get_or_insert(true);
        }
    }
}

/// Inside an untagged enum, serde_json's exact numbers can be read only as its own type.
fn float<'de, D: serde::Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    let number = serde_json::Number::deserialize(from)?.as_f64();
    number.ok_or_else(|| serde::de::Error::custom("the number is too large"))
}

fn one() -> u32 {
    1
}
