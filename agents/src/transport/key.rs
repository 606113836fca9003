//! The secret that both ends of a link share.

use std::io;
use std::ptr::NonNull;
use std::str::FromStr;

/// The environment variable through which a host gets its key.
pub const KEY_VARIABLE: &str = "HETMR_KEY";

/// 256 random bits. It has neither `Debug` nor `Display`, so that it cannot slip into a message.
#[derive(Clone)]
pub struct Key(pub(super) [u8; 32]);

impl Key {
    /// For a link over a command's standard input and output. Whoever can write there could run any
    /// command, so there is nothing to prove; and the handshake alone keeps listeners out.
    pub const NONE: Self = Self([0; 32]);

    /// A key that nobody else has.
    pub fn generate() -> io::Result<Self> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self(bytes))
    }

    /// Takes the key out of the environment, so that no child inherits it.
    ///
    /// # Safety
    /// The process must have one thread.
    pub unsafe fn take_from_environment() -> Result<Self, String> {
        let text = std::env::var(KEY_VARIABLE).unwrap_or_default();
        // SAFETY: no other thread can be reading the environment, and only the value's own bytes
        // are written. Otherwise `ps e` would keep showing them.
        unsafe {
            if let Some(value) = NonNull::new(libc::getenv(c"HETMR_KEY".as_ptr())) {
                value.write_bytes(b'x', libc::strlen(value.as_ptr()));
            }
            std::env::remove_var(KEY_VARIABLE);
        }
        text.parse().map_err(|()| {
            format!("{KEY_VARIABLE} must hold the run's key, of 64 hexadecimal digits; paste the whole line that the engine printed")
        })
    }

    /// The key as text.
    pub fn reveal(&self) -> String {
        to_hex(&self.0)
    }
}

impl FromStr for Key {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        from_hex(text).map(Self).ok_or(())
    }
}

pub(super) fn to_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(super) fn from_hex<const BYTES: usize>(text: &str) -> Option<[u8; BYTES]> {
    let digits: Option<Vec<_>> = text.trim().chars().map(|c| c.to_digit(16)).collect();
    let digits = digits.filter(|digits| digits.len() == 2 * BYTES)?;
    let byte = |at: usize| (digits[2 * at] * 16 + digits[2 * at + 1]) as u8;
    Some(std::array::from_fn(byte))
}

/// A number that no other process will choose.
pub fn random() -> io::Result<u64> {
    getrandom::u64().map_err(|error| io::Error::other(error.to_string()))
}
