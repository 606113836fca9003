//! Choosing an instruction set at run time.

use super::portable::Portable;
#[cfg(target_arch = "x86_64")]
use super::{avx2::Avx2, avx512::Avx512};
use crate::Error;

/// Forces a path, for benchmarks.
const VARIABLE: &str = "HETMR_SIMD";
const NAMES: [&str; 3] = ["avx512", "avx2", "portable"];

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub enum Path {
    /// AVX-512 with VBMI2 and BITALG.
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    /// AVX2.
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    /// Whatever the compiler's target guarantees.
    Portable(Portable),
}

impl Path {
    /// The path that `HETMR_SIMD` names, or the fastest if it is unset or empty.
    pub fn chosen() -> Result<Self, Error> {
        match std::env::var_os(VARIABLE).filter(|name| !name.is_empty()) {
            Some(name) => Self::named(&name.to_string_lossy()),
            None => Ok(Self::available()[0]),
        }
    }

    /// The paths of this processor, fastest first. The portable one is always among them.
    pub fn available() -> Vec<Self> {
        let paths = [
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Self::Avx2),
            Some(Self::Portable(Portable)),
        ];
        paths.into_iter().flatten().collect()
    }

    /// Its name in `HETMR_SIMD` and in records.
    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            Self::Portable(_) => "portable",
        }
    }

    fn named(name: &str) -> Result<Self, Error> {
        let available = Self::available();
        if let Some(&path) = available.iter().find(|path| path.name() == name) {
            return Ok(path);
        }
        let fault = if NAMES.contains(&name) {
            "needs instructions that this processor lacks"
        } else {
            "names no vector path"
        };
        let names: Vec<_> = available.into_iter().map(Self::name).collect();
        Err(Error::Unsupported(format!(
            "{VARIABLE}={name} {fault}; here it can be {}",
            names.join(" or ")
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_its_path_or_says_that_the_processor_lacks_it() {
        let available: Vec<_> = Path::available().into_iter().map(Path::name).collect();
        for name in NAMES {
            match Path::named(name) {
                Ok(path) => assert_eq!(path.name(), name),
                Err(error) => {
                    assert!(!available.contains(&name));
                    assert!(error.to_string().contains("this processor lacks"));
                }
            }
        }
    }

    #[test]
    fn an_unknown_name_is_refused_with_the_choices() {
        let message = Path::named("sse9").unwrap_err().to_string();
        assert!(message.starts_with("HETMR_SIMD=sse9 names no vector path; here it can be "));
        assert!(message.ends_with("portable"));
    }
}
