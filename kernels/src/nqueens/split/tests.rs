use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::cut::families;
use super::symmetry::precedence;
use super::{Cut, reference};
use crate::nqueens::colour::{self, Family, RowSplit, Segment};
use crate::nqueens::known::solutions;

fn segments(cut: &Cut) -> impl Iterator<Item = Segment> {
    (0..cut.segments()).map(|number| cut.segment(number).unwrap())
}

pub fn row_splits_of_segments(cut: &Cut) -> impl Iterator<Item = RowSplit> {
    segments(cut).flat_map(|segment| cut.row_splits(segment))
}

/// The number of a random segment in which dark has this many even rows.
pub fn sample_segment(cut: &Cut, even_rows: u32, random: &mut Pcg64) -> u64 {
    std::iter::repeat_with(|| random.random_range(0..cut.segments()))
        .find(|&number| cut.segment(number).unwrap().even_rows.first.count_ones() == even_rows)
        .unwrap()
}

fn sets(all: u16, size: u32) -> impl Iterator<Item = u16> + Clone {
    (0..=all).filter(move |set| set.count_ones() == size)
}

/// Every row split that leaves each sub-board as many rows as columns.
fn row_splits(cut: &Cut) -> impl Iterator<Item = RowSplit> {
    let surplus = cut.size() % 2;
    (0..=cut.all_even()).flat_map(move |even_rows| {
        sets(cut.all_odd(), even_rows.count_ones() + surplus).map(move |odd_rows| RowSplit {
            even_rows,
            odd_rows,
        })
    })
}

fn column_splits(cut: &Cut, rows: RowSplit) -> impl Iterator<Item = (u16, u16)> {
    let odd = sets(cut.all_odd(), rows.odd_rows.count_ones());
    sets(cut.all_even(), rows.even_rows.count_ones())
        .flat_map(move |even| odd.clone().map(move |odd| (even, odd)))
}

#[test]
fn weighted_and_unweighted_sums_give_the_known_counts() {
    for size in 1..=13 {
        let cut = Cut::new(size);
        let unweighted: u128 = row_splits(&cut)
            .flat_map(|rows| {
                sets(cut.all_even(), rows.even_rows.count_ones())
                    .map(move |columns| (rows, columns))
            })
            .flat_map(|(rows, columns)| {
                colour::reference::solutions(size, rows, columns).into_values()
            })
            .sum();
        let weighted: u128 = segments(&cut)
            .map(|segment| reference::segment(&cut, segment))
            .sum();
        assert_eq!([unweighted, weighted], [solutions(size); 2], "N = {size}");
    }
}

/// This also covers the splits that have no solution, and so cannot show in a count.
#[test]
fn the_weights_stand_for_every_split_once() {
    for size in 1..=14 {
        let cut = Cut::new(size);
        let all: usize = row_splits(&cut)
            .map(|rows| column_splits(&cut, rows).count())
            .sum();
        let mut weights = 0;
        for rows in row_splits_of_segments(&cut) {
            let weight = |(even, odd)| cut.weight(rows, even, odd) as usize;
            let own: usize = column_splits(&cut, rows).map(weight).sum();
            assert!(own > 0, "N = {size}: {rows:?} has no weight");
            weights += own;
        }
        assert_eq!(weights, all, "N = {size}");
    }
}

#[test]
fn the_ranges_hold_every_weight_and_the_inner_weight_is_right() {
    for size in 1..=14 {
        let cut = Cut::new(size);
        for rows in row_splits_of_segments(&cut) {
            let (evens, odds) = (cut.even_columns(rows), cut.odd_columns(rows));
            let inner = odds.get(1..odds.len() - 1).unwrap_or_default();
            for (even, odd) in column_splits(&cut, rows) {
                let weight = cut.weight(rows, even, odd);
                if !evens.contains(&even) || !odds.contains(&odd) {
                    assert_eq!(weight, 0);
                } else if inner.contains(&odd) {
                    assert_eq!(cut.inner_weight(rows, even).unwrap_or(weight), weight);
                }
            }
        }
    }
}

#[test]
fn every_board_numbers_its_segments_in_order_and_no_further() {
    let mut random = Pcg64::seed_from_u64(1);
    for size in 1..=29 {
        let cut = Cut::new(size);
        let last = cut.segments() - 1;
        assert!(cut.segment(last).is_some());
        assert_eq!(cut.segment(last + 1), None);
        assert_eq!(cut.segment(u64::MAX), None);
        let key = |number| {
            let segment = cut.segment(number).unwrap();
            assert!(cut.row_splits(segment).next().is_some());
            let [even, odd] = [segment.even_rows.first, segment.odd_rows.first];
            assert_eq!(even.count_ones() + size % 2, odd.count_ones());
            (even.count_ones(), precedence(even, cut.evens()))
        };
        for _ in 0..last.min(1000) {
            let number = random.random_range(0..last);
            assert!(
                key(number) <= key(number + 1),
                "N = {size}, segment {number}"
            );
        }
    }
}

#[test]
fn families_hold_every_set_once_and_those_of_even_rows_descend() {
    for size in 1..=29 {
        let cut = Cut::new(size);
        for queens in 0..=cut.evens() {
            let mut ranks = Vec::new();
            for family in families(cut.even_sets(queens), cut.evens()) {
                let rank = |set| cut.set_lists()[0].place(set);
                assert!(family.members().map(rank).is_sorted_by(|a, b| a > b));
                assert!(
                    family
                        .halves()
                        .flat_map(Family::members)
                        .eq(family.members())
                );
                ranks.extend(family.members().map(rank));
            }
            ranks.sort_unstable();
            assert!(ranks.into_iter().eq(0..cut.even_sets(queens).len()));
        }
    }
}
