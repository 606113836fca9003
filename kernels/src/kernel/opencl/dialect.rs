//! Respells C++ where C++ for OpenCL would read it differently. Lines and columns stay as they are.

/// Ordinary names that OpenCL keeps for itself.
const RESERVED: &str =
    "global local constant generic kernel half pipe read_only write_only read_write vec_step";
/// The words that may stand between the two of a `long long`.
const SPECIFIERS: &str = "unsigned signed int const volatile static constexpr";

/// There `long long` has 128 bits and `long` 64, so each `long long` and `LL` loses a half.
pub fn respell(text: &str) -> String {
    let (bare, mut bytes) = (
        super::super::source::without_comments(text),
        text.as_bytes().to_vec(),
    );
    let is_in = |list: &str, word| list.split(' ').any(|it| it == word);
    let (mut at, mut follows_long) = (0, false);
    for part in bare.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_') {
        let word = part.trim_end_matches(|c: char| !c.is_alphanumeric() && c != '_');
        let own = &mut bytes[at..at + word.len()];
        let is_number = word.starts_with(|c: char| c.is_ascii_digit());
        // A suffix may also be pasted on by a macro.
        if is_number || bare[..at].trim_end().ends_with("##") {
            let digits = word.trim_end_matches(['u', 'U', 'l', 'L']).len();
            let suffix = word[digits..].replace("ll", "l").replace("LL", "L");
            if is_number || digits == 0 {
                own[digits..].fill(b' ');
                own[digits..][..suffix.len()].copy_from_slice(suffix.as_bytes());
            }
        } else if word == "long" && std::mem::replace(&mut follows_long, true) {
            own.fill(b' ');
        } else if is_in(RESERVED, word) {
            // No C++ name of the user's has this sign.
            own[1] = b'$';
        }
        let is_ended = part[word.len()..].contains(|c: char| !c.is_whitespace() && c != '\\');
        let line = || bare[..at + word.len()].replace("\\\n", " ");
        let is_directive = |text: &str| {
            text.rsplit('\n')
                .next()
                .is_some_and(|it| it.trim_start().starts_with('#'))
        };
        let ends_directive = follows_long
            && part.ends_with('\n')
            && !line().ends_with('\\')
            && is_directive(&line());
        follows_long &= !is_ended
            && !ends_directive
            && (word.is_empty() || word == "long" || is_in(SPECIFIERS, word));
        at += part.len();
    }
    String::from_utf8_lossy(&bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_long_longs_and_reserved_names_change() {
        for (before, after) in [
            (
                "long /* é */ long a(long, long b);",
                "long /* é */      a(long, long b);",
            ),
            (
                "long unsigned\nlong x = 0xFFull + 1'000LLU;",
                "long unsigned\n     x = 0xFFul  + 1'000LU ;",
            ),
            ("#define I long\nlong int a;", "#define I long\nlong int a;"),
            (
                "#define I long \\\nlong\nlong a;",
                "#define I long \\\n    \nlong a;",
            ),
            (
                "#define U(x) x##ULL + x##full",
                "#define U(x) x##UL  + x##full",
            ),
            (
                "int half, all = \"half 1ll\"[0];",
                "int h$lf, all = \"half 1ll\"[0];",
            ),
        ] {
            assert_eq!(respell(before), after);
        }
    }
}
