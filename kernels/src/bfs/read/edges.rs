//! Collects edges, and numbers their ends in the order of their first appearance.

use std::borrow::Cow;
use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashMap, HashTable};
use unicode_normalization::UnicodeNormalization;

use super::{EDGES_MAX, VERTICES_MAX, number};
use crate::bfs::memory::zeros;
use crate::bfs::names::{Names, TEXT, Texts};

/// Smaller ids index a table, whose untouched pages cost nothing.
const DIRECT_IDS: usize = 1 << 24;

#[derive(Default)]
pub struct Edges {
    pub pairs: Vec<[u32; 2]>,
    pub names: Names,
    /// One more than the vertex of each small number, and of each larger one.
    direct: Vec<u32>,
    sparse: HashMap<u64, u32>,
    /// The index of each text in `names`, and its vertex.
    texts: HashTable<(u32, u32)>,
    hasher: DefaultHashBuilder,
}

/// An id as text, so that ids that look the same are the same: accents are composed, and any blank
/// is a space.
pub fn spelling(id: &[u8]) -> Cow<'_, str> {
    let Ok(text) = str::from_utf8(id) else {
        return crate::text::windows_1252(id);
    };
    if id.iter().all(|byte| (b' '..=b'~').contains(byte)) {
        return text.into();
    }
    let plain = |c: char| if c.is_whitespace() { ' ' } else { c };
    let composed: String = text.nfc().filter(|&c| c != '\0').map(plain).collect();
    composed.trim().to_owned().into()
}

impl Edges {
    pub fn new() -> Self {
        let direct = zeros(DIRECT_IDS);
        Self {
            direct,
            ..Self::default()
        }
    }

    /// The vertex that has this id.
    pub fn find(&self, id: &str) -> Option<u32> {
        let Some(key) = number::plain(id.as_bytes()) else {
            let is_it = |it: &(u32, u32)| self.names.texts.get(it.0 as usize) == id;
            return Some(self.texts.find(self.hasher.hash_one(id), is_it)?.1);
        };
        (self.direct.get(key as usize).or(self.sparse.get(&key)))?.checked_sub(1)
    }

    /// Adds edges whose ends are numbers, or else `TEXT` plus an index into `texts`.
    pub fn add(&mut self, ends: &[[u64; 2]], texts: &Texts) -> Result<(), String> {
        // No branch in this pass depends on what a lookup finds, so its cache misses overlap.
        let (start, known) = (self.pairs.len(), |key| self.direct.get(key as usize));
        let known = |key| known(key).map_or(u32::MAX, |slot| slot.wrapping_sub(1));
        self.pairs.extend(ends.iter().map(|keys| keys.map(known)));
        for (at, &key) in ends.as_flattened().iter().enumerate() {
            if self.pairs[start + at / 2][at % 2] == u32::MAX {
                self.pairs[start + at / 2][at % 2] = self.vertex(key, texts);
            }
        }
        let over = |most, what| format!("it has more than {most} {what}, which is the limit");
        match (self.names.len() as u64, self.pairs.len() as u64) {
            (vertices, _) if vertices > VERTICES_MAX => Err(over(VERTICES_MAX, "vertices")),
            (_, edges) if edges > EDGES_MAX => Err(over(EDGES_MAX, "edges")),
            _ => Ok(()),
        }
    }

    fn vertex(&mut self, key: u64, texts: &Texts) -> u32 {
        let next = self.names.len() as u32;
        let slot = match key {
            TEXT.. => {
                let id = texts.get((key - TEXT) as usize);
                return self.find(id).unwrap_or_else(|| {
                    let (index, names) = (self.names.texts.push(&[id]), &mut self.names);
                    let hash =
                        |it: &(u32, u32)| self.hasher.hash_one(names.texts.get(it.0 as usize));
                    self.texts
                        .insert_unique(self.hasher.hash_one(id), (index as u32, next), hash);
                    names.keys.push(TEXT + index as u64);
                    next
                });
            }
            _ if key < DIRECT_IDS as u64 => &mut self.direct[key as usize],
            _ => self.sparse.entry(key).or_insert(0),
        };
        if *slot == 0 {
            self.names.keys.push(key);
            *slot = next + 1;
        }
        *slot - 1
    }
}
