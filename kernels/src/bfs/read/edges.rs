//! Gathers edges, and numbers their ends as they first appear.

use std::borrow::Cow;
use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashMap, HashTable};
use unicode_normalization::UnicodeNormalization;

use super::{EDGES_MAX, VERTICES_MAX, number};
use crate::bfs::memory::zeros;
use crate::bfs::names::{Names, TEXT};

/// Smaller ids index a table, whose untouched pages cost nothing.
const DIRECT_IDS: usize = 1 << 24;
/// Ids are looked up this many edges at a time, so that their cache misses overlap.
const PENDING_MAX: usize = 1024;

pub struct Edges {
    pub pairs: Vec<[u32; 2]>,
    pub names: Names,
    /// Whether some id was not UTF-8.
    pub has_legacy_text: bool,
    pending: Vec<[u64; 2]>,
    /// One more than the vertex of each small number, and of each text.
    direct: Vec<u32>,
    of_text: Vec<u32>,
    sparse: HashMap<u64, u32>,
    texts: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

/// An id as text, so that what looks the same is the same: accents are composed, and any blank is
/// a space. Bytes that are not UTF-8 are taken as Windows-1252, which keeps distinct ids distinct
/// whatever their code page really is.
pub fn spelling(id: &[u8]) -> Cow<'_, str> {
    let Ok(text) = str::from_utf8(id) else {
        return encoding_rs::WINDOWS_1252.decode_without_bom_handling(id).0;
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
        Self {
            pairs: Vec::new(),
            names: Names::default(),
            has_legacy_text: false,
            pending: Vec::new(),
            direct: zeros(DIRECT_IDS),
            of_text: Vec::new(),
            sparse: HashMap::new(),
            texts: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
        }
    }

    /// The key of an id. That of a plain number is the number.
    pub fn key(&mut self, prefix: &str, id: &[u8]) -> u64 {
        let mut id_text = spelling(id);
        self.has_legacy_text |= matches!(id_text, Cow::Owned(_)) && str::from_utf8(id).is_err();
        if !prefix.is_empty() {
            id_text.to_mut().insert_str(0, prefix);
        }
        if let Some(number) = number::plain(id_text.as_bytes()) {
            return number;
        }
        let (texts, hasher) = (&mut self.names.texts, &self.hasher);
        let hash = hasher.hash_one(&*id_text);
        let known = (self.texts).find(hash, |&index| texts.get(index as usize) == id_text);
        let index = known.copied().unwrap_or_else(|| {
            let index = texts.push(&id_text) as u32;
            let rehash = |&index: &u32| hasher.hash_one(texts.get(index as usize));
            self.texts.insert_unique(hash, index, rehash);
            self.of_text.push(0);
            index
        });
        TEXT + u64::from(index)
    }

    /// Adds the edge between two keys, or says which limit that passes.
    #[inline]
    pub fn push(&mut self, keys: [u64; 2]) -> Result<(), String> {
        self.pending.push(keys);
        match self.pending.len() {
            PENDING_MAX => self.flush(),
            _ => Ok(()),
        }
    }

    /// Brings `pairs` and `names` up to date.
    pub fn flush(&mut self) -> Result<(), String> {
        let keys = &mut self.names.keys;
        // No branch here hangs on what a lookup finds, so many are under way at once.
        let pending = self.pending.as_flattened();
        let small = |&key: &u64| self.direct.get(key as usize).copied().unwrap_or(0);
        let mut found: Vec<_> = pending.iter().map(small).collect();
        for (found, &key) in found.iter_mut().zip(pending).filter(|it| *it.0 == 0) {
            let slot = match key {
                TEXT.. => &mut self.of_text[(key - TEXT) as usize],
                _ if key < DIRECT_IDS as u64 => &mut self.direct[key as usize],
                _ => self.sparse.entry(key).or_insert(0),
            };
            if *slot == 0 {
                keys.push(key);
                *slot = keys.len() as u32;
            }
            *found = *slot;
        }
        let pairs = found.as_chunks().0.iter();
        (self.pairs).extend(pairs.map(|&[from, to]| [from - 1, to - 1]));
        self.pending.clear();
        let over = |most, what| format!("it has more than {most} {what}, which is the limit");
        match (keys.len() as u64, self.pairs.len() as u64) {
            (vertices, _) if vertices > VERTICES_MAX => Err(over(VERTICES_MAX, "vertices")),
            (_, edges) if edges > EDGES_MAX => Err(over(EDGES_MAX, "edges")),
            _ => Ok(()),
        }
    }
}
