//! The instruction sets that the kernel is built for.

use super::Simd;
use super::portable::Portable;
#[cfg(target_arch = "x86_64")]
use super::{avx2::Avx2, avx512::Avx512};
use crate::{Error, simd};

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
        simd::choose(Self::available(), |path| path.name())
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

    /// Calls `work`, compiled for this instruction set if it is marked `#[inline(always)]`.
    #[inline(always)]
    pub fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(simd) => simd.enable(work),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(simd) => simd.enable(work),
            Self::Portable(simd) => simd.enable(work),
        }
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
}
