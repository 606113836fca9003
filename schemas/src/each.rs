//! The sources of listed items: the keys under `each`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::bfs::Separator;
use crate::written::{Scalar, Written};

/// Listed items: exactly one of `list`, `lines`, `table`, `grid`, `random`, `files` and `folders`.
/// They are numbered from 0.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Each {
    /// These values. One in quotes is text, even if it looks like a number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Vec<Listed>", length(min = 1, max = 50_000), extend("x-class" = "result"))]
    pub list: Option<Vec<Listed>>,
    /// The lines of this file, except blank ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(min = 1), extend("x-class" = "result"))]
    pub lines: Option<String>,
    /// The rows of this CSV, TSV or JSON Lines file. Its columns are placeholders.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(min = 1), extend("x-class" = "result"))]
    pub table: Option<String>,
    /// The column separator of `table`, if the file is ambiguous.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Separator", extend("x-class" = "result"))]
    pub separator: Option<Separator>,
    /// How many lines to ignore at the top of `table`, such as a title.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u64", extend("x-class" = "result"))]
    pub skip: Option<u64>,
    /// The names of the columns of `table`. Its first row is then an item; use `skip` to drop a header.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Vec<String>", length(min = 1, max = 10_000), extend("x-class" = "result"))]
    pub columns: Option<Vec<String>>,
    /// Every combination of these values. The last name in the alphabet varies fastest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "BTreeMap<String, Axis>", extend("x-class" = "result"))]
    pub grid: Option<BTreeMap<String, Axis>>,
    /// Points drawn at random from `seed`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Random", extend("x-class" = "result"))]
    pub random: Option<Random>,
    /// The files that match this pattern, sorted bytewise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(min = 1), extend("x-class" = "result"))]
    pub files: Option<String>,
    /// The folders that match this pattern, each with all the files in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(min = 1), extend("x-class" = "result"))]
    pub folders: Option<String>,
    /// The folder that `files` or `folders` starts from, such as `{node.data}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(min = 1), extend("x-class" = "schedule"))]
    pub root: Option<String>,
    /// If false, `files` are read in place under `root`, and identified by name and size; for `cache`, also by modification time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "bool", extend("x-class" = "result"))]
    pub send: Option<bool>,
}

/// One item of a list.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Listed {
    /// A value.
    Value(Scalar),
    /// Named values, like one point of a grid.
    Point(BTreeMap<String, Scalar>),
}

/// The values of one name in a grid.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Axis {
    /// These. A list or a mapping is passed to the program as JSON.
    Values(Vec<Scalar>),
    /// Evenly spaced numbers.
    Range(Steps),
}

/// Evenly spaced numbers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Steps {
    /// `[first, last]` or `[first, last, step]`. Both ends are included.
    #[schemars(length(min = 2, max = 3))]
    pub range: Vec<Written>,
    /// The step, which may be a decimal fraction. The default is 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Written")]
    pub step: Option<Written>,
}

/// Points drawn at random.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Random {
    /// How many points. A larger `n` keeps the earlier points.
    #[schemars(range(min = 1, max = crate::own::LISTED_MAX))]
    pub n: u64,
    /// The distribution of each name. Each value of a list or a `range` is equally likely.
    pub of: BTreeMap<String, Distribution>,
}

/// How one name's values are drawn.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
pub enum Distribution {
    /// One of these values.
    Choice(Axis),
    /// A float.
    Uniform {
        /// A float that is uniform between these two.
        #[schemars(length(min = 2, max = 2))]
        uniform: Vec<Written>,
    },
    /// A positive float.
    LogUniform {
        /// A float between these two positive numbers, whose logarithm is uniform.
        #[schemars(length(min = 2, max = 2))]
        log_uniform: Vec<Written>,
    },
}

impl Each {
    /// Treats every listed value as if it had no quotes.
    pub fn drop_quotes(&mut self) {
        let drop = |value: &mut Scalar| {
            if let Scalar::Quoted { text } = value {
                *value = Scalar::Plain(std::mem::take(text));
            }
        };
        for listed in self.list.iter_mut().flatten() {
            match listed {
                Listed::Value(value) => drop(value),
                Listed::Point(point) => point.values_mut().for_each(drop),
            }
        }
        for axis in self.grid.iter_mut().flat_map(BTreeMap::values_mut) {
            if let Axis::Values(values) = axis {
                values.iter_mut().for_each(drop);
            }
        }
    }

    /// The names of a point's values. Those of a table are known only if `columns` gives them.
    pub fn names(&self) -> Vec<&str> {
        let first = self.list.iter().flat_map(|list| list.first());
        let listed = first.filter_map(|first| match first {
            Listed::Point(point) => Some(point.keys()),
            Listed::Value(_) => None,
        });
        (self.grid.iter().flat_map(BTreeMap::keys))
            .chain(self.random.iter().flat_map(|random| random.of.keys()))
            .chain(self.columns.iter().flatten())
            .chain(listed.flatten())
            .map(String::as_str)
            .collect()
    }
}
