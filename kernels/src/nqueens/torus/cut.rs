//! The cut of `torus`: which rings make a segment, and the weights of their rows and columns.
//!
//! Sets of even or of odd lines that rotation, reversal and complement turn into one another form a
//! *class*. Classes are paired where a swap leads from one to the other, and each pair or single
//! class has a *rank*. Transposing the board exchanges rows and columns, so a split is counted only
//! if its columns do not outrank its rows.

use std::ops::Range;

use crate::nqueens::colour::{Family, RowSplit, Segment, SetLists, reversed};

/// The row splits that are counted together: `rows`, and its shifts by under `period` rows.
#[derive(Clone, Copy, Debug)]
pub struct Ring {
    pub rows: RowSplit,
    /// The least shift that changes nothing.
    pub period: u32,
    /// How many rings it stands for, by reversal and complement: 1, 2 or 4.
    pub weight: u32,
}

/// What the cut knows of a set of lines.
#[derive(Clone, Copy, Debug, Default)]
struct Class {
    /// Ascends with `rank`, and tells the classes of a pair apart.
    number: u16,
    rank: u16,
    /// Whether any rotation, reversal or complement leaves a set of the class as it is.
    is_symmetric: bool,
}

/// The segments of one board.
#[derive(Debug)]
pub struct Cut {
    /// Half the board's side: the number of even lines, and of odd lines.
    lines: u32,
    /// Indexed by a set.
    classes: Vec<Class>,
    /// By ascending rank.
    sets: SetLists,
    /// The same without the sets that are less than their [`Self::mirrored`] image.
    even_sets: SetLists,
    /// The same as `sets`, with each beside its reversal.
    paired_sets: SetLists,
    segments: Vec<Segment>,
}

impl Cut {
    /// The cut of a board of `size` rows, which is even and from 2 to 28.
    pub fn new(size: u32) -> Self {
        let lines = size / 2;
        let (classes, families) = classify(lines);
        let mut sets: Vec<u16> = (0..1 << lines).collect();
        sets.sort_by_key(|&set| classes[usize::from(set)].rank);
        let unmirrored = sets.iter().filter(|&&set| set >= mirrored(set, lines));
        let mut paired = sets.clone();
        paired.sort_by_key(|&set| {
            (
                classes[usize::from(set)].rank,
                set.min(reversed(set, lines)),
            )
        });
        let mut cut = Self {
            lines,
            classes,
            even_sets: SetLists::new(unmirrored.copied(), lines),
            sets: SetLists::new(sets, lines),
            paired_sets: SetLists::new(paired, lines),
            segments: Vec::new(),
        };
        let swaps = swaps(lines);
        for even_rows in families {
            let leads_with = |odd_rows| {
                let mut members = even_rows.members();
                members.any(|even_rows| {
                    cut.leads(RowSplit {
                        even_rows,
                        odd_rows,
                    })
                })
            };
            let mut partners = cut.sets.of_size(even_rows.first.count_ones()).to_vec();
            partners.truncate(cut.tied_places(&cut.sets, even_rows.first).end);
            partners.retain(|&odd_rows| leads_with(odd_rows));
            let odd_families = Family::gather(&partners, lines, &swaps);
            let segment = |odd_rows| Segment {
                even_rows,
                odd_rows,
            };
            cut.segments.extend(odd_families.into_iter().map(segment));
        }
        cut
    }

    /// The number of rows of the board.
    pub fn size(&self) -> u32 {
        2 * self.lines
    }

    /// The number of even lines, and of odd lines.
    pub fn lines(&self) -> u32 {
        self.lines
    }

    /// The set of all lines of one parity.
    pub fn all(&self) -> u16 {
        (1 << self.lines) - 1
    }

    /// How many segments there are: at least one.
    pub fn segments(&self) -> u64 {
        self.segments.len() as u64
    }

    /// The segment with this number, if there is one. Dark has at least half the queens, and the
    /// members of its even family have one rank.
    pub fn segment(&self, number: u64) -> Option<Segment> {
        self.segments.get(usize::try_from(number).ok()?).copied()
    }

    /// The rings of `segment`, by their even rows: at least one.
    pub fn rings(&self, segment: Segment) -> impl Iterator<Item = Ring> {
        let leaders = segment.members().filter(|&rows| self.leads(rows));
        leaders.map(|rows| {
            let fixing = self.images(rows).filter(|&image| image == rows).count() as u32;
            let period = 1 + self
                .shifts(rows)
                .skip(1)
                .take_while(|&shift| shift != rows)
                .count();
            let period = period as u32;
            Ring {
                rows,
                period,
                weight: 4 * self.size() / fixing / period,
            }
        })
    }

    /// The rank of a set of even or odd lines.
    pub fn rank(&self, set: u16) -> u16 {
        self.class(set).rank
    }

    /// Every set of lines, by ascending rank.
    pub fn sets(&self) -> &SetLists {
        &self.sets
    }

    /// Every set of lines, by ascending rank, and beside its reversal.
    pub fn paired_sets(&self) -> &SetLists {
        &self.paired_sets
    }

    /// One of each set of even columns and its [`Self::mirrored`] image, by ascending rank.
    pub fn even_sets(&self) -> &SetLists {
        &self.even_sets
    }

    /// Those of [`Self::even_sets`] that have weight in `segment`: at least one.
    pub fn even_columns(&self, segment: Segment) -> &[u16] {
        let rows = segment.even_rows.first;
        &self.even_sets.of_size(rows.count_ones())[..self.tied_places(&self.even_sets, rows).end]
    }

    /// The places in `lists` of the sets that have the size and the rank of `even_rows`. A split has
    /// weight 2 if both its sets of columns come before them, 0 if either comes after, and else 1.
    pub fn tied_places(&self, lists: &SetLists, even_rows: u16) -> Range<usize> {
        let (sets, rank) = (lists.of_size(even_rows.count_ones()), self.rank(even_rows));
        let start = sets.partition_point(|&set| self.rank(set) < rank);
        start..sets.partition_point(|&set| self.rank(set) <= rank)
    }

    /// The image of a set of even columns when all columns but the last are reversed. The odd
    /// columns are simply reversed. The colour that lacks the last column keeps its count.
    pub fn mirrored(&self, even_columns: u16) -> u16 {
        mirrored(even_columns, self.lines)
    }

    /// Whether dark has the last column, if it has these even columns.
    pub fn dark_has_last_column(&self, even_columns: u16) -> bool {
        even_columns >> (self.lines - 1) == 1
    }

    fn class(&self, set: u16) -> Class {
        self.classes[usize::from(set)]
    }

    /// Whether `rows` stands for all its images. Its even rows must be a representative.
    fn leads(&self, rows: RowSplit) -> bool {
        let (even, odd) = (self.class(rows.even_rows), self.class(rows.odd_rows));
        if odd.number > even.number {
            return false;
        }
        let outdoes = |image: RowSplit| image.even_rows == rows.even_rows && image > rows;
        // Otherwise no other image has the same even rows.
        let may_tie = even.is_symmetric || odd.number == even.number;
        !(may_tie && self.images(rows).any(outdoes))
    }

    /// `rows` moved up by 0 to N - 1 rows. The top row comes back at the bottom.
    fn shifts(&self, rows: RowSplit) -> impl Iterator<Item = RowSplit> {
        let shifted = |rows: &RowSplit| {
            Some(RowSplit {
                even_rows: rotated(rows.odd_rows, self.lines),
                odd_rows: rows.even_rows,
            })
        };
        std::iter::successors(Some(rows), shifted).take(self.size() as usize)
    }

    /// The 4N images of `rows` by shift, reversal and complement, of which some may be equal.
    fn images(&self, rows: RowSplit) -> impl Iterator<Item = RowSplit> {
        let upside_down = RowSplit {
            even_rows: reversed(rows.odd_rows, self.lines),
            odd_rows: reversed(rows.even_rows, self.lines),
        };
        let complement = |rows: RowSplit| RowSplit {
            even_rows: rows.even_rows ^ self.all(),
            odd_rows: rows.odd_rows ^ self.all(),
        };
        let starts = [rows, upside_down, complement(rows), complement(upside_down)];
        starts.into_iter().flat_map(|rows| self.shifts(rows))
    }
}

/// `set` with each line in the place of the one before it, and the first in that of the last.
fn rotated(set: u16, lines: u32) -> u16 {
    set >> 1 | (set & 1) << (lines - 1)
}

fn mirrored(even_columns: u16, lines: u32) -> u16 {
    rotated(reversed(even_columns, lines), lines)
}

/// Every pair of lines, the nearest first. Pairs that follow each other lie far apart.
fn swaps(lines: u32) -> Vec<u16> {
    let mut pairs: Vec<_> = (0..lines)
        .flat_map(|high| (0..high).map(move |low| (low, high)))
        .collect();
    let half = lines.div_ceil(2);
    pairs.sort_by_key(|&(low, high)| (high - low, low % 2, low % half));
    pairs
        .iter()
        .map(|(low, high)| 1 << low | 1 << high)
        .collect()
}

/// The class of every set of `lines` lines, and by ascending rank the families of representatives.
fn classify(lines: u32) -> (Vec<Class>, Vec<Family>) {
    let all = (1 << lines) - 1;
    // For each class, its sets. The first has at least half the lines.
    let (mut members, mut index_of) = (Vec::new(), vec![usize::MAX; 1 << lines]);
    for set in (0..=all).filter(|set: &u16| 2 * set.count_ones() >= lines) {
        if index_of[usize::from(set)] != usize::MAX {
            continue;
        }
        let mut sets = Vec::new();
        for start in [
            set,
            reversed(set, lines),
            set ^ all,
            reversed(set ^ all, lines),
        ] {
            let rotations = std::iter::successors(Some(start), |&set| Some(rotated(set, lines)));
            for image in rotations.take(lines as usize) {
                if std::mem::replace(&mut index_of[usize::from(image)], members.len()) == usize::MAX
                {
                    sets.push(image);
                }
            }
        }
        members.push(sets);
    }
    // Even rows of a small class lead with few odd rows, which make poor families. With a low rank
    // they have little work.
    let mut order: Vec<usize> = (0..members.len()).collect();
    order.sort_by_key(|&index| members[index].len());

    let (mut classes, mut families) = (vec![Class::default(); 1 << lines], Vec::new());
    let (mut ranked, mut number, swaps) = (vec![false; members.len()], 0, swaps(lines));
    for index in order {
        if ranked[index] {
            continue;
        }
        let (first, size) = (members[index][0], members[index].len());
        let pairs_up = |&swap: &u16| {
            let other = index_of[usize::from(first ^ swap)];
            (first & swap).count_ones() == 1
                && other != index
                && !ranked[other]
                && members[other].len() == size
        };
        let swap = swaps.iter().copied().find(pairs_up).unwrap_or(0);
        let family = Family {
            first,
            swaps: [swap, 0],
        };
        for representative in family.members() {
            let index = index_of[usize::from(representative)];
            ranked[index] = true;
            for &set in &members[index] {
                classes[usize::from(set)] = Class {
                    number,
                    rank: families.len() as u16,
                    is_symmetric: size < 4 * lines as usize,
                };
            }
            number += 1;
        }
        families.push(family);
    }
    (classes, families)
}
