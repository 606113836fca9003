//! Builds the tree from serde_yaml, in two passes over one document.
//!
//! serde_yaml gives a scalar's own text only when asked for a string, and asking that of a list is
//! an error. So the first pass learns the structure, within the limits, and the second asks for each
//! part as what it is. The text that it gets is a slice of the source, which gives its place.

use std::cell::Cell;
use std::fmt;

use hetmr_schemas::written::TEXT_TAG;
use serde::de::{DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, Visitor};

use super::diagnostics::Place;
use super::tree::{Entry, Kind, Node, Quotes};

pub(super) const DEPTH_MAX: usize = 32;
/// Aliases are expanded as they are met, so these bound the memory whatever they refer to.
const VALUES_MAX: usize = 50_000;
const TEXT_BYTES_MAX: usize = 1 << 20;
const DIGITS_MAX: usize = 200;

pub(super) enum Structure {
    Null,
    Scalar,
    List(Vec<Structure>),
    Map(Vec<Structure>),
}

fn count_text<E: Error>(bytes: &Cell<usize>, text: &str) -> Result<(), E> {
    bytes.set(bytes.get() + text.len());
    if bytes.get() > TEXT_BYTES_MAX {
        return Err(E::custom(
            "over the limit of 1 MiB of text, with aliases expanded",
        ));
    }
    Ok(())
}

/// `yaml` as the first pass should see it. That is not told how long a number is, so a letter turns
/// a very long one into text, whose length counts.
pub(super) fn for_first_pass(yaml: &str) -> String {
    let mut digits = 0;
    let shorten = |letter: char| {
        digits = if letter.is_ascii_digit() {
            digits + 1
        } else {
            0
        };
        if digits == DIGITS_MAX + 1 {
            'x'
        } else {
            letter
        }
    };
    yaml.chars().map(shorten).collect()
}

/// The first pass.
#[derive(Clone, Copy)]
pub(super) struct FirstPass<'a> {
    pub depth: usize,
    pub values: &'a Cell<usize>,
    pub text_bytes: &'a Cell<usize>,
}

impl<'de> DeserializeSeed<'de> for FirstPass<'_> {
    type Value = Structure;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Structure, D::Error> {
        input.deserialize_any(self)
    }
}

impl FirstPass<'_> {
    /// Counts a value, and gives the seed for its parts.
    fn enter<E: Error>(self) -> Result<Self, E> {
        self.values.set(self.values.get() + 1);
        if self.values.get() > VALUES_MAX {
            return Err(E::custom(
                "over the limit of 50,000 keys and values, with aliases expanded",
            ));
        }
        if self.depth > DEPTH_MAX {
            return Err(E::custom(format!(
                "over the limit of {DEPTH_MAX} levels of nesting"
            )));
        }
        let depth = self.depth + 1;
        Ok(Self { depth, ..self })
    }
}

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E: Error>(self, _: $type) -> Result<Structure, E> {
            self.enter().map(|_| Structure::Scalar)
        }
    )*};
}

impl<'de> Visitor<'de> for FirstPass<'_> {
    type Value = Structure;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);
    scalars!(visit_i128: i128, visit_u128: u128);

    fn visit_str<E: Error>(self, text: &str) -> Result<Structure, E> {
        // Here too, so that aliases of long text are not scanned without end.
        count_text(self.text_bytes, text)?;
        self.enter().map(|_| Structure::Scalar)
    }

    fn visit_unit<E: Error>(self) -> Result<Structure, E> {
        self.enter().map(|_| Structure::Null)
    }

    fn visit_none<E: Error>(self) -> Result<Structure, E> {
        self.visit_unit()
    }

    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<Structure, A::Error> {
        Err(Error::custom(
            "`!tags` are not supported; quote text that starts with `!`",
        ))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Structure, A::Error> {
        let (inner, mut items) = (self.enter()?, Vec::new());
        while let Some(item) = list.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(Structure::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Structure, A::Error> {
        let (inner, mut values) = (self.enter()?, Vec::new());
        while let Some(key) = map.next_key_seed(inner)? {
            if let Structure::List(_) | Structure::Map(_) = key {
                return Err(Error::custom("a key must be plain text"));
            }
            values.push(map.next_value_seed(inner)?);
        }
        Ok(Structure::Map(values))
    }
}

/// The second pass.
#[derive(Clone, Copy)]
pub(super) struct SecondPass<'a> {
    pub structure: &'a Structure,
    /// The whole source, of which the document may be the end.
    pub source: &'a str,
    /// Stands in for a place that cannot be told, as that of text with escapes.
    pub near: Place,
    pub text_bytes: &'a Cell<usize>,
}

impl<'de> DeserializeSeed<'de> for SecondPass<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Node, D::Error> {
        match self.structure {
            Structure::Null | Structure::Scalar => input.deserialize_str(self),
            Structure::List(_) => input.deserialize_seq(self),
            Structure::Map(_) => input.deserialize_map(self),
        }
    }
}

impl<'a> SecondPass<'a> {
    fn part(self, structure: &'a Structure, near: Place) -> Self {
        Self {
            structure,
            near,
            ..self
        }
    }

    fn parts(&self) -> &'a [Structure] {
        match self.structure {
            Structure::List(parts) | Structure::Map(parts) => parts,
            Structure::Null | Structure::Scalar => &[],
        }
    }
}

impl<'de> Visitor<'de> for SecondPass<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("the value that was there before")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Node, E> {
        count_text(self.text_bytes, text)?;
        let start = text
            .as_ptr()
            .addr()
            .wrapping_sub(self.source.as_ptr().addr());
        let end = start.saturating_add(text.len());
        let within = !text.is_empty() && self.source.get(start..end).is_some();
        // Text with escapes or of several lines is no slice of the source, and no number.
        let quotes = match self.source.get(..start).filter(|_| within) {
            Some(before) if before.ends_with('\'') => Quotes::Single,
            Some(before) if !before.ends_with('"') && !before.trim_end().ends_with(TEXT_TAG) => {
                Quotes::None
            }
            _ => Quotes::Double,
        };
        Ok(Node {
            place: if within {
                Place {
                    start,
                    end,
                    ..self.near
                }
            } else {
                self.near
            },
            kind: match self.structure {
                Structure::Null => Kind::Null(text.into()),
                _ => Kind::Scalar(text.into(), quotes),
            },
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        for structure in self.parts() {
            if let Some(mut item) = list.next_element_seed(self.part(structure, self.near))? {
                item.place = item
                    .entries()
                    .first()
                    .map_or(item.place, |first| first.place);
                items.push(item);
            }
        }
        let (place, kind) = (self.near, Kind::List(items));
        Ok(Node { place, kind })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let mut entries = Vec::new();
        for structure in self.parts() {
            if let Some(key) = map.next_key_seed(self.part(&Structure::Scalar, self.near))? {
                entries.push(Entry {
                    value: map.next_value_seed(self.part(structure, key.place))?,
                    place: key.place,
                    key: key.text().unwrap_or_default().into(),
                });
            }
        }
        let (place, kind) = (self.near, Kind::Map(entries));
        Ok(Node { place, kind })
    }
}
