//! Things to come, earliest first; at the same time, in the order that they were added.

use std::collections::BTreeMap;

pub(super) struct Timeline<T> {
    /// Times are not negative, so they are ordered as their bits are.
    due: BTreeMap<(u64, u64), T>,
    added: u64,
}

impl<T> Timeline<T> {
    pub fn new() -> Self {
        Self {
            due: BTreeMap::new(),
            added: 0,
        }
    }

    pub fn add(&mut self, seconds: f64, thing: T) {
        self.added += 1;
        self.due.insert((seconds.to_bits(), self.added), thing);
    }

    /// The next thing, if it comes no later than `seconds`.
    pub fn next_by(&mut self, seconds: f64) -> Option<(f64, T)> {
        let first = self.due.first_entry()?;
        let due = f64::from_bits(first.key().0);
        (due <= seconds).then(|| (due, first.remove()))
    }
}
