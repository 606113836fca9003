//! The best items of one batch, for each `top` of the plan.

use std::collections::BTreeMap;

use hetmr_schemas::partial::{BadValue, Partial};
use hetmr_schemas::reduce::{Best, Reduce, Reducer, Top};

use super::fields::Role;
use super::layout::{Layout, Placed, Type};
use crate::own::Catalog;

/// A key and an inverted item, as the harness writes them: the greater pair is the better.
type Score = [u64; 2];

/// One `top`.
pub struct TopRanking<'a> {
    name: &'a str,
    top: &'a Top,
    /// The type of the field that ranks, and its word in a row.
    by: (Type, usize),
    claims: BTreeMap<Score, u64>,
    rows: BTreeMap<Score, Vec<u64>>,
}

impl<'a> TopRanking<'a> {
    /// In the order of the fields, which is that of a claim's best items.
    pub fn all(layout: &'a Layout) -> Vec<Self> {
        let ranking = |placed: &'a Placed| {
            let Role::Top(top) = &placed.field.role else {
                return None;
            };
            let mut uses = layout.fields.iter().filter(|it| it.field.member == top.by);
            Some(Self {
                name: &placed.field.name,
                top,
                by: (placed.kind, uses.find_map(|it| it.row_at)?),
                claims: BTreeMap::new(),
                rows: BTreeMap::new(),
            })
        };
        layout.fields.iter().filter_map(ranking).collect()
    }

    /// How many records it keeps.
    pub fn kept(&self) -> u64 {
        self.top.top.into()
    }

    pub fn offer_claim(&mut self, best: Score, claim: u64) {
        offer(&mut self.claims, self.top, best, || claim);
    }

    /// The claims that hold all its best_items.
    pub fn claims(&self) -> Vec<u64> {
        self.claims.values().copied().collect()
    }

    pub fn offer_row(&mut self, row: &[u64], item: u64) {
        let (kind, at) = self.by;
        let key = match self.top.order {
            Best::Max => kind.key(row[at]),
            Best::Min => !kind.key(row[at]),
        };
        offer(&mut self.rows, self.top, [key, !item], || row.to_vec());
    }

    /// The value of each winning row.
    pub fn best_items(
        self,
        layout: &Layout,
        catalog: &Catalog,
    ) -> impl Iterator<Item = Result<Partial, BadValue>> {
        let reduce = Reduce::from([(self.name.into(), Reducer::Top(self.top.clone()).into())]);
        let rows = self.rows.into_iter();
        rows.map(move |([_, item], row)| {
            Partial::of_record(&reduce, &layout.record(&row), catalog.own_number(!item))
        })
    }
}

fn offer<T>(kept: &mut BTreeMap<Score, T>, top: &Top, score: Score, value: impl FnOnce() -> T) {
    if kept.len() >= top.top as usize {
        match kept.first_entry() {
            Some(worst) if *worst.key() < score => _ = worst.remove(),
            _ => return,
        }
    }
    kept.insert(score, value());
}
