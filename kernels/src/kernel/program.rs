//! The text that a compiler gets: the harness around the user's source.

use hetmr_schemas::reduce::{Best, Fold};

use super::UserKernel;
use super::arrays::Array;
use super::fields::{Field, Role};
use super::number::Number;
use super::source::MAP;

/// What compilers call the text before the user's source. An error there is the compiler's fault.
pub const PRELUDE: &str = "hetmr-prelude";
/// What they call the text after it.
pub const HARNESS: &str = "hetmr-harness";

/// Stands for a backtick in our assertions, where NVRTC would print a question mark.
pub const TICK: &str = "~";

/// Each thread of a GPU keeps 16 bytes for each.
const NUMBERS_MAX: u64 = 4096;
const BINS_MAX: u64 = 65_536;

/// What differs between devices.
pub struct Platform {
    pub prelude: &'static [&'static str],
    pub entry: &'static [&'static str],
    /// Threads that take a claim together.
    pub warp: u64,
    /// Threads that share memory.
    pub block: u32,
}

pub const CPU: Platform = Platform {
    prelude: &[include_str!("harness/cpu.hpp")],
    entry: &[include_str!("harness/cpu_entry.hpp"), WORKER],
    warp: 1,
    block: 1,
};

pub const GPU: Platform = Platform {
    prelude: &[
        include_str!("harness/nvrtc.hpp"),
        include_str!("harness/gpu.hpp"),
    ],
    entry: &[include_str!("harness/gpu_entry.hpp")],
    warp: 32,
    block: 256,
};

pub const OPENCL: Platform = Platform {
    prelude: &[include_str!("harness/opencl.hpp")],
    entry: &[include_str!("harness/opencl_entry.hpp")],
    warp: 1,
    block: 1 << 17,
};

pub const WORKER: &str = include_str!("harness/worker.hpp");

const LIBRARY: [&str; 4] = [
    include_str!("harness/rng.hpp"),
    include_str!("harness/ledger.hpp"),
    include_str!("harness/types.hpp"),
    include_str!("harness/keepers.hpp"),
];

/// A kernel with all that its source refers to.
pub struct Program<'a> {
    pub kernel: &'a UserKernel,
    pub params: Vec<(String, Number)>,
    pub arrays: Vec<Array>,
}

impl Program<'_> {
    pub fn text(&self, platform: &Platform) -> String {
        let source = &self.kernel.source;
        let mut lines = vec![
            format!("#line 1 \"{PRELUDE}\""),
            format!("#define HETMR_ARRAYS {}", self.arrays.len().max(1)),
            format!("#define HETMR_BLOCK {}", platform.block),
            self.point_macros(),
            platform.prelude.concat(),
            LIBRARY.concat(),
            // In a namespace, the user's names cannot clash with the C library's `gamma` or `y0`.
            "namespace hetmr::user {".into(),
        ];
        lines.extend(self.params.iter().map(|(name, number)| {
            let (kind, value) = number.literal();
            let place = format!("#line 1 \"params.{name}\"");
            format!("#undef {name}\n{place}\n[[maybe_unused]] constexpr {kind} {name} = {value};")
        }));
        lines.extend(self.arrays.iter().enumerate().map(declaration));
        // The blank line ends a last line that has a backslash.
        lines.extend([self.at(1), source.text.clone()]);
        lines.extend(source.macros.iter().map(|name| format!("#undef {name}")));
        // An unfinished last declaration then shows at the end of the user's file.
        let end = self.at(source.text.lines().count());
        lines.extend([
            end,
            "} namespace hetmr { using Given = ::hetmr::user::Out;".into(),
        ]);
        lines.extend(self.checks());
        lines.push(format!("#line 1 \"{HARNESS}\""));
        lines.extend(self.keepers());
        lines.push(format!(
            "constexpr u64 SEED = {}ull;\n}}",
            self.kernel.keys.work.seed
        ));
        lines.extend([
            include_str!("harness/sweep.hpp").into(),
            platform.entry.concat(),
        ]);
        lines.join("\n")
    }

    /// With `each`, a source is not told an item's position if there are `items` too, or a `cache`.
    fn point_macros(&self) -> String {
        let work = &self.kernel.keys.work;
        if work.each.is_none() || !(work.cache || work.has_points()) {
            return String::new();
        }
        let (first, count) = work.items.map_or((0, 1), |items| items.span());
        format!(
            "#define HETMR_POINT_ITEMS {count}ull\n#define HETMR_POINT_FIRST {first}ull\n\
             #define HETMR_STREAMS_BY_VALUE {}",
            u8::from(work.cache)
        )
    }

    fn at(&self, line: usize) -> String {
        format!("#line {line} \"{}\"", self.kernel.source.name)
    }

    /// Assertions that fail in our words, and at the user's lines.
    fn checks(&self) -> Vec<String> {
        let UserKernel { source, fields, .. } = self.kernel;
        let mut checks = Vec::new();
        let mut check = |line, truth: String, otherwise: String| {
            let otherwise = otherwise.replace('`', TICK);
            checks.push(format!(
                "{}\nstatic_assert({truth}, \"{otherwise}\");",
                self.at(line)
            ));
        };
        let item = "HETMR_ITEM_BYTES(user::map, Given) == 8".into();
        check(
            source.map_line,
            item,
            format!("`map` must have the form `{MAP}`"),
        );
        let mut numbers = std::collections::BTreeSet::from(["0".to_string()]);
        for Field {
            member, line, role, ..
        } in fields
        {
            let form = format!("Form<decltype(Given::{member})>");
            let is_counts = format!("{form}::type == Type::Counts");
            let mut must = |truth, what: &str| check(*line, truth, format!("`{member}` {what}"));
            must(
                format!("{form}::type != Type::Other && {form}::RANK <= RANK_MAX"),
                "must be an integer, a float or a double, an array of them in at most 4 \
                 dimensions, or `Counts<N>`",
            );
            must(
                format!("!({is_counts}) || {form}::COUNT - 1 < {BINS_MAX}"),
                &format!("must have from 1 to {BINS_MAX} bins"),
            );
            match role {
                Role::Fold(Fold::Sum | Fold::Mean) | Role::Record => {}
                Role::Sketch => must(
                    format!("{form}::RANK == 0"),
                    "must be one number, since it has `quantiles`",
                ),
                Role::Fold(_) | Role::Moments | Role::Squares => must(
                    format!("!({is_counts})"),
                    "is `Counts`, which takes only `sum` or `mean`",
                ),
                Role::Top(_) => must(
                    format!("{form}::RANK == 0"),
                    "must be one number, since `top` ranks by it",
                ),
            }
            numbers.insert(format!("({is_counts} ? 0 : {form}::COUNT)"));
        }
        check(
            source.out_line,
            format!("{} <= {NUMBERS_MAX}", Vec::from_iter(numbers).join(" + ")),
            format!("`Out` may hold at most {NUMBERS_MAX} numbers, besides its `Counts`"),
        );
        checks
    }

    /// A keeper for each field, each placed behind the one before.
    fn keepers(&self) -> Vec<String> {
        let (mut lines, mut names, mut place) = (Vec::new(), Vec::new(), "First".to_string());
        for (at, Field { member, role, .. }) in self.kernel.fields.iter().enumerate() {
            let role = match role {
                Role::Fold(Fold::Sum | Fold::Mean) | Role::Moments => "Sum",
                Role::Squares => "Squares",
                Role::Sketch => "Sketch",
                Role::Fold(Fold::Min) => "Min",
                // A count needs only the check for NaN.
                Role::Fold(Fold::Max | Fold::Count) => "Max",
                Role::Fold(Fold::Collect) => "Collect",
                Role::Fold(_) => "Unused",
                Role::Top(top) if top.order == Best::Min => "TopMin",
                Role::Top(_) => "TopMax",
                Role::Record => "Record",
            };
            lines.push(format!(
                "struct Member{at} {{ using Type = decltype(Given::{member}); \
                 HETMR_INLINE static Type &of(Given &out) {{ return out.{member}; }} }};\n\
                 using Keeper{at} = KeeperOf<{place}, Member{at}, Role::{role}>;"
            ));
            names.push(format!("Keeper{at}"));
            place = format!("Keeper{at}::Next");
        }
        let names = names.join(", ");
        lines.push(format!(
            "using Keepers = All<{names}>;\nusing Last = {place};"
        ));
        lines
    }
}

fn declaration((slot, array): (usize, &Array)) -> String {
    let Array {
        name,
        key,
        element,
        rows,
        columns,
        ..
    } = array;
    let kind = format!("::hetmr::Array<{element}, hetmr_name_{slot}, {slot}, {rows}, {columns}>");
    let declared = match array.items_per_value {
        None => format!("[[maybe_unused]] __device__ constexpr {kind} {name}{{}};"),
        Some(stride) => format!(
            "HETMR_INLINE {element} {name}(unsigned long long item) \
             {{ return {kind}::data()[::hetmr::listed_index(item) / {stride} % {rows}]; }}"
        ),
    };
    format!(
        "#undef {name}\n#line 1 \"{key}\"\n\
         struct hetmr_name_{slot} {{ HETMR_INLINE static auto text() {{ return \"{name}\"; }} }}; \
         {declared}"
    )
}
