//! The ids that vertices have in the file.

use std::borrow::Cow;

use hashbrown::HashMap;

/// Marks a key as the index of a text. Any other key is the id itself.
pub const TEXT: u64 = 1 << 63;

/// Texts end to end, so that a million take two allocations.
#[derive(Default)]
pub struct Texts {
    joined: String,
    ends: Vec<usize>,
}

impl Texts {
    /// Adds the text that is made of `parts`, and gives its index.
    pub fn push(&mut self, parts: &[&str]) -> usize {
        self.joined.extend(parts.iter().copied());
        self.ends.push(self.joined.len());
        self.ends.len() - 1
    }

    pub fn get(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.joined[start..self.ends[index]]
    }
}

/// Each vertex's id.
#[derive(Default)]
pub struct Names {
    pub keys: Vec<u64>,
    pub texts: Texts,
}

impl Names {
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// The id of `vertex`, unless it is a plain number.
    pub fn text(&self, vertex: u32) -> Option<&str> {
        let key = self.keys[vertex as usize];
        (key >= TEXT).then(|| self.texts.get((key - TEXT) as usize))
    }

    pub fn get(&self, vertex: u32) -> Cow<'_, str> {
        (self.text(vertex)).map_or_else(|| self.keys[vertex as usize].to_string().into(), Cow::from)
    }

    /// Gives number `n` to the vertex that was `order[n]`.
    pub fn reorder(&mut self, order: &[u32]) {
        self.keys = order.iter().map(|&old| self.keys[old as usize]).collect();
    }

    /// The vertex of each of `ids`, in one pass over all.
    pub fn find(&self, ids: &[String]) -> Vec<Option<u32>> {
        let mut found: HashMap<&str, _> = ids.iter().map(|id| (&**id, None)).collect();
        for vertex in 0..self.len() as u32 {
            if let Some(slot) = found.get_mut(&*self.get(vertex)) {
                *slot = Some(vertex);
            }
        }
        ids.iter().map(|id| found[&**id]).collect()
    }

    /// Every vertex by its id: numbers by value, and then texts bytewise. So this order, unlike
    /// the vertices' own, does not depend on that of the file's lines.
    pub fn sorted(&self) -> Vec<u32> {
        let mut vertices: Vec<_> = (0..self.len() as u32).collect();
        vertices.sort_unstable_by_key(|&v| (self.keys[v as usize].min(TEXT), self.text(v)));
        vertices
    }
}
