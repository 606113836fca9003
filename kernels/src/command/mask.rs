//! Hides the values of secrets in all that a program prints.

use serde_json::Value;

const MASK: &[u8] = b"***";
/// A shorter line of a secret, such as the `}` of a key file, is not hidden on its own.
const LINE_BYTES_MIN: usize = 8;

pub(super) struct Mask {
    /// The longest first.
    patterns: Vec<Vec<u8>>,
    /// Whether any starts with this byte.
    starts: [bool; 256],
}

impl Mask {
    pub fn new<'a>(secrets: impl Iterator<Item = &'a String>) -> Self {
        let mut patterns = Vec::new();
        for secret in secrets.map(|it| it.trim()).filter(|it| !it.is_empty()) {
            let quoted = Value::from(secret).to_string();
            let lines = (secret.lines().map(str::trim)).filter(|it| it.len() >= LINE_BYTES_MIN);
            let escaped = in_ascii(&quoted[1..quoted.len() - 1]);
            let forms = lines.chain([secret, &quoted[1..quoted.len() - 1], &escaped]);
            patterns.extend(forms.map(Vec::from));
        }
        patterns.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        patterns.dedup();
        let mut starts = [false; 256];
        for pattern in &patterns {
            starts[usize::from(pattern[0])] = true;
        }
        Self { patterns, starts }
    }

    /// Takes the text out of `held`. Unless it `is_all`, an end that the next read could make into
    /// a secret or a character stays there.
    pub fn release(&self, held: &mut Vec<u8>, is_all: bool) -> String {
        let is_cut_short = |at: &usize| {
            str::from_utf8(&held[*at..])
                .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
        };
        let mut last_bytes = held.len().saturating_sub(3)..held.len();
        let end = (last_bytes.find(is_cut_short).filter(|_| !is_all)).unwrap_or(held.len());
        let (mut masked, mut at) = (Vec::with_capacity(end), 0);
        while at < end {
            let rest = &held[at..];
            let is_plain = |byte: &&u8| !self.starts[usize::from(**byte)];
            let plain = held[at..end].iter().take_while(is_plain).count();
            let fits = |it: &&Vec<u8>| rest.starts_with(it) || (!is_all && it.starts_with(rest));
            let (shown, taken) = match self.patterns.iter().find(fits) {
                Some(pattern) if pattern.len() > rest.len() => break,
                Some(pattern) => (MASK, pattern.len()),
                None => (&rest[..plain.max(1)], plain.max(1)),
            };
            masked.extend_from_slice(shown);
            at += taken;
        }
        held.drain(..at);
        String::from_utf8_lossy(&masked).into_owned()
    }

    pub fn text(&self, bytes: impl AsRef<[u8]>) -> String {
        self.release(&mut bytes.as_ref().to_vec(), true)
    }

    /// Masks strings and keys once they are parsed, so that no way of escaping gets one through.
    pub fn value(&self, value: &mut Value) {
        match value {
            _ if self.patterns.is_empty() => {}
            Value::String(text) => *text = self.text(&text),
            Value::Array(values) => values.iter_mut().for_each(|value| self.value(value)),
            Value::Object(fields) => {
                for (key, mut value) in std::mem::take(fields) {
                    self.value(&mut value);
                    fields.insert(self.text(key), value);
                }
            }
            _ => {}
        }
    }
}

/// JSON's text as Python writes it by default.
fn in_ascii(text: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    text.encode_utf16().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_where_python_has_escaped_it() {
        let mask = Mask::new(["pä\"🎉".to_owned()].iter());
        assert_eq!(mask.text(r#"["p\u00e4\"\ud83c\udf89"]"#), r#"["***"]"#);
    }

    #[test]
    fn secrets_and_characters_survive_any_split_into_reads() {
        let secrets = ["abc", "abcdéf", "", "q\"1\n", "first-line\nsecond-line"].map(String::from);
        let mask = Mask::new(secrets.iter());
        let text = "aabc 🎉 abcdéf é abcd q\\\"1 second-line ab".as_bytes();
        for size in 1..=text.len() {
            let (mut held, mut shown) = (Vec::new(), String::new());
            for read in text.chunks(size) {
                held.extend(read);
                shown += &mask.release(&mut held, false);
            }
            shown += &mask.release(&mut held, true);
            assert_eq!(shown, "a*** 🎉 *** é ***d *** *** ab", "{size}");
        }
    }
}
