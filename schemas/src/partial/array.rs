//! The values of a `stack`: their shape, and their bytes in a NumPy file.

use serde_json::Value;

use super::fold;
use crate::reduce::Dtype;

/// The lengths of the nested arrays in `value`, going by the first element of each.
pub fn shape_of(mut value: &Value) -> Vec<u64> {
    let mut shape = Vec::new();
    while let Value::Array(elements) = value {
        shape.push(elements.len() as u64);
        value = elements.first().unwrap_or(&Value::Null);
    }
    shape
}

/// A shape as NumPy writes it, such as `(3,)` or `(2, 3)`.
pub fn shape_text(shape: &[u64]) -> String {
    match shape {
        [length] => format!("({length},)"),
        _ => format!(
            "({})",
            Vec::from_iter(shape.iter().map(u64::to_string)).join(", ")
        ),
    }
}

impl Dtype {
    /// NumPy's letter for its kind, and its size in bytes.
    pub fn layout(self) -> (char, usize) {
        match self {
            Self::Float16 => ('f', 2),
            Self::Float32 => ('f', 4),
            Self::Float64 => ('f', 8),
            Self::Int8 => ('i', 1),
            Self::Int16 => ('i', 2),
            Self::Int32 => ('i', 4),
            Self::Int64 => ('i', 8),
            Self::Uint8 => ('u', 1),
            Self::Uint16 => ('u', 2),
            Self::Uint32 => ('u', 4),
            Self::Uint64 => ('u', 8),
        }
    }

    /// Appends the elements of `value`, which must have `shape`, in C order. A null is NaN. The
    /// error continues a sentence that starts with the field's name.
    pub fn encode(self, value: &Value, shape: &[u64], bytes: &mut Vec<u8>) -> Result<(), String> {
        match (value, shape) {
            (Value::Array(elements), [length, inner @ ..]) if elements.len() as u64 == *length => {
                (elements.iter()).try_for_each(|element| self.encode(element, inner, bytes))
            }
            (Value::Array(_), _) | (_, [_, ..]) => {
                Err("has arrays of unequal length, which `stack` cannot write".into())
            }
            (element, []) => self.encode_element(element, bytes),
        }
    }

    fn encode_element(self, value: &Value, bytes: &mut Vec<u8>) -> Result<(), String> {
        let (kind, size) = self.layout();
        let text = match value {
            Value::Bool(truth) => ["0", "1"][usize::from(*truth)],
            Value::Null if kind == 'f' => "NaN",
            other => fold::number(other)?.as_str(),
        };
        let does_not_fit = || {
            let name = format!("{self:?}").to_lowercase();
            format!("has the value {text:.40}, which does not fit `dtype: {name}`")
        };
        if kind != 'f' {
            let least = if kind == 'i' { -1 << (8 * size - 1) } else { 0 };
            let fits = |whole: &i128| (least..least + (1 << (8 * size))).contains(whole);
            let whole = text.parse().ok().filter(fits).ok_or_else(does_not_fit)?;
            bytes.extend(&whole.to_le_bytes()[..size]);
            return Ok(());
        }
        let wide: f64 = text.parse().map_err(|_| does_not_fit())?;
        let (half, single) = (half::f16::from_f64_const(wide), wide as f32);
        match size {
            2 if !half.is_infinite() => bytes.extend(half.to_le_bytes()),
            4 if !single.is_infinite() => bytes.extend(single.to_le_bytes()),
            8 if !wide.is_infinite() => bytes.extend(wide.to_le_bytes()),
            _ => return Err(does_not_fit()),
        }
        Ok(())
    }
}
