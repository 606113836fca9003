//! Where each field lies on the board, and what its words mean. The compiled harness describes the
//! types; `harness/keepers.hpp` is the other end of all that is read here.

use hetmr_schemas::partial::{Accumulator, Exact, Leaf, Mean, Moments, Partial, Sketch, Tree};
use hetmr_schemas::reduce::Fold;
use num_bigint::BigInt;
use serde_json::{Map, Value};

use super::fields::{Field, Role};
use super::launch::Launch;
use crate::Error;

/// A field's type, its digits, its rank, and four lengths.
pub const DESCRIPTION_WORDS: usize = 7;
/// The next claim, the faulty field and the faulty item.
const HEAD_WORDS: usize = 3;
const SIGN: u64 = 1 << 63;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Type {
    Signed,
    Unsigned,
    Float,
    Counts,
}

/// A field as it was compiled.
pub struct Placed {
    pub field: Field,
    pub kind: Type,
    lengths: Vec<usize>,
    /// Its words on the board.
    words: std::ops::Range<usize>,
    /// Its first word in an item's row, if it is there.
    pub row_at: Option<usize>,
}

pub struct Layout {
    pub fields: Vec<Placed>,
    /// The words of a board with no bests and no rows.
    pub words: usize,
    pub row_words: usize,
}

impl Layout {
    pub fn new(fields: &[Field], description: &[u64]) -> Result<Self, Error> {
        let (mut placed, mut words, mut row_words) = (Vec::new(), HEAD_WORDS, 0);
        for (field, description) in fields.iter().zip(description.as_chunks().0) {
            let [kind, digits, rank, lengths @ ..]: [u64; DESCRIPTION_WORDS] = *description;
            let kinds = [Type::Signed, Type::Unsigned, Type::Float, Type::Counts];
            let (Some(&kind), Some(lengths)) =
                (kinds.get(kind as usize), lengths.get(..rank as usize))
            else {
                return Err(Error::Unsupported(
                    "the compiled kernel is malformed".into(),
                ));
            };
            let lengths: Vec<_> = lengths.iter().map(|length| *length as usize).collect();
            let is_written = matches!(field.role, Role::Record | Role::Fold(Fold::Collect));
            let row_at = (is_written && kind != Type::Counts).then_some(row_words);
            row_words += row_at.map_or(0, |_| lengths.iter().product());
            let start = words;
            words += digits as usize / 2;
            placed.push(Placed {
                field: field.clone(),
                kind,
                lengths,
                words: start..words,
                row_at,
            });
        }
        Ok(Self {
            fields: placed,
            words,
            row_words,
        })
    }

    /// The item that ended a job early, and what was wrong with it.
    pub fn fault(&self, board: &[u64]) -> Option<(u64, String)> {
        let placed = self.fields.get(board[1].checked_sub(1)? as usize)?;
        let member = &placed.field.member;
        let problem = match (placed.kind, &placed.lengths[..]) {
            (Type::Counts, [bins]) => format!("`{member}.add` got a bin outside 0 to {}", bins - 1),
            (_, []) => format!("`{member}` is NaN or infinite"),
            _ => format!("`{member}` holds NaN or an infinity"),
        };
        Some((board[2], problem))
    }

    /// The words that the sketches take, with room for this many `exponents`.
    pub fn sketch_words(&self, exponents: u64) -> u64 {
        let sketches = self
            .fields
            .iter()
            .filter(|it| it.field.role == Role::Sketch);
        sketches.count() as u64 * 2 * exponents * Sketch::BUCKETS_PER_EXPONENT as u64
    }

    /// Whether it was a sketch that ended a job early.
    pub fn has_sketch_fault(&self, board: &[u64]) -> bool {
        let placed = board[1]
            .checked_sub(1)
            .and_then(|at| self.fields.get(at as usize));
        placed.is_some_and(|it| it.field.role == Role::Sketch)
    }

    /// What the board of `job` has accumulated. `count` is how many items to put down for it.
    pub fn value(&self, job: &Launch, board: &[u64], count: u64) -> Partial {
        let buckets = job.sketch_exponents as usize * Sketch::BUCKETS_PER_EXPONENT;
        let mut sketches = board[job.sketches_at as usize..].chunks(2 * buckets);
        let accumulator = |(at, placed): (usize, &Placed)| {
            let words = &board[placed.words.clone()];
            let accumulator = match placed.field.role {
                Role::Fold(Fold::Sum) => Accumulator::Sum(placed.tree(placed.sums(words))),
                Role::Fold(Fold::Mean) => Accumulator::Mean(
                    placed.tree(placed.sums(words).map(|it| Mean::new(it, count))),
                ),
                Role::Fold(Fold::Min) => Accumulator::Min(placed.extremes(words, u64::MAX)?),
                Role::Fold(Fold::Max) => Accumulator::Max(placed.extremes(words, 0)?),
                Role::Fold(Fold::Count) => Accumulator::Count(count.into()),
                Role::Moments => {
                    let next = self.fields.get(at + 1)?;
                    let both = placed
                        .sums(words)
                        .zip(next.sums(&board[next.words.clone()]));
                    let moments = both.map(|(sum, squares)| Moments::new(sum, squares, count));
                    Accumulator::Moments(placed.tree(moments))
                }
                Role::Sketch => Accumulator::Sketch(Tree::Leaf(sketch(sketches.next()?))),
                Role::Fold(_) | Role::Squares | Role::Top(_) | Role::Record => return None,
            };
            Some((placed.field.name.clone(), accumulator))
        };
        self.fields
            .iter()
            .enumerate()
            .filter_map(accumulator)
            .collect()
    }

    /// The whole record in a row.
    pub fn record(&self, row: &[u64]) -> Map<String, Value> {
        let entry = |placed: &Placed| Some((placed.field.member.clone(), placed.in_row(row)?));
        let mut written = Vec::from_iter(self.fields.iter().filter(|it| it.row_at.is_some()));
        written.sort_by_key(|placed| placed.field.declared);
        written.into_iter().filter_map(entry).collect()
    }
}

/// The sketch with these counts: of zero, of the positive buckets, and then of the negative ones.
fn sketch(counts: &[u64]) -> Sketch {
    let buckets = counts.len() / 2;
    let offset = 1024 * Sketch::BUCKETS_PER_EXPONENT - buckets / 2;
    let bucket = |at: usize| match at {
        0 => 0,
        _ if at < buckets => (at + offset) as i32,
        _ => -((at - buckets + offset) as i32),
    };
    let used = counts.iter().enumerate().filter(|(_, count)| **count > 0);
    used.map(|(at, count)| (bucket(at), *count)).collect()
}

impl Placed {
    /// Its value in an item's row. NaN and infinity become null.
    pub fn in_row(&self, row: &[u64]) -> Option<Value> {
        let numbers = row[self.row_at?..]
            .iter()
            .map(|word| self.kind.value(*word));
        self.nest(numbers, Value::Array).pop()
    }

    fn count(&self) -> usize {
        self.lengths.iter().product()
    }

    fn sums(&self, words: &[u64]) -> impl Iterator<Item = Exact> {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let (count, width) = (self.count(), bytes.len() / self.count());
        let unit = if self.field.role == Role::Squares {
            -2148
        } else {
            -1074
        };
        let whole = BigInt::from_signed_bytes_le;
        (0..count).map(move |at| match self.kind {
            Type::Float => Exact::scaled(whole(&bytes[at * width..][..width]), unit),
            Type::Signed | Type::Unsigned => Exact::whole(whole(&bytes[at * width..][..width])),
            Type::Counts => {
                let (lowest, higher) = (&bytes[4 * at..], &bytes[4 * count + 12 * at..]);
                Exact::whole(whole(&[&lowest[..4], &higher[..12]].concat()))
            }
        })
    }

    fn extremes<L: Leaf>(&self, keys: &[u64], inverted: u64) -> Option<Tree<L>> {
        let leaf = |key: &u64| L::of_value(&self.kind.value(self.kind.word(key ^ inverted))).ok();
        let leaves: Option<Vec<L>> = keys.iter().map(leaf).collect();
        Some(self.tree(leaves?.into_iter()))
    }

    fn tree<L>(&self, leaves: impl Iterator<Item = L>) -> Tree<L> {
        let whole = self.nest(leaves.map(Tree::Leaf), Tree::Array).pop();
        whole.unwrap_or(Tree::Array(Vec::new()))
    }

    /// Groups a flat run by each length, from the innermost, until one value is left.
    fn nest<T>(&self, flat: impl Iterator<Item = T>, array: fn(Vec<T>) -> T) -> Vec<T> {
        let group = |level: Vec<T>, &length: &usize| {
            let (groups, mut level) = (level.len() / length.max(1), level.into_iter());
            (0..groups)
                .map(|_| array(level.by_ref().take(length).collect()))
                .collect()
        };
        (self.lengths.iter().rev()).fold(flat.take(self.count()).collect(), group)
    }
}

impl Type {
    fn value(self, word: u64) -> Value {
        match self {
            Type::Signed => (word as i64).into(),
            Type::Unsigned | Type::Counts => word.into(),
            Type::Float => f64::from_bits(word).into(),
        }
    }

    /// The place of a row's word in the order of this type, where -0.0 ties with 0.0.
    pub fn key(self, word: u64) -> u64 {
        match self {
            Type::Unsigned | Type::Counts => word,
            Type::Float if word > SIGN => !word,
            Type::Float => word | SIGN,
            Type::Signed => word ^ SIGN,
        }
    }

    /// The word that has this place.
    fn word(self, key: u64) -> u64 {
        match self {
            Type::Unsigned | Type::Counts => key,
            Type::Float if key < SIGN => !key,
            Type::Signed | Type::Float => key ^ SIGN,
        }
    }
}
