//! A row as one AVX-512 register, or two of AVX2.

use std::arch::x86_64::*;
use std::mem::{transmute, zeroed};

use super::bits::Bits;

/// Needs AVX-512F and POPCNT.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Avx512(__m512i);

/// Needs AVX2 and POPCNT.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Avx2(__m256i, __m256i);

/// What the two have in common.
macro_rules! row {
    ($name:literal, $feature:tt) => {
        const WIDTH: usize = 512;
        const NAME: &str = $name;

        fn detect() -> Option<Self> {
            let present = is_x86_feature_detected!($feature) && is_x86_feature_detected!("popcnt");
            // SAFETY: any bits are a valid vector.
            present.then(|| unsafe { zeroed() })
        }

        #[inline(always)]
        fn enable<T>(self, work: impl FnOnce() -> T) -> T {
            #[target_feature(enable = $feature, enable = "popcnt")]
            fn enabled<T>(work: impl FnOnce() -> T) -> T {
                work()
            }
            // SAFETY: `self` proves the features.
            unsafe { enabled(work) }
        }

        #[inline(always)]
        fn words(&self) -> &[u64] {
            // SAFETY: it is 64 bytes with no padding, aligned more strictly than a word.
            unsafe { transmute::<&Self, &[u64; 8]>(self) }
        }

        #[inline(always)]
        fn words_mut(&mut self) -> &mut [u64] {
            // SAFETY: as in `words`; and any bits are a valid vector.
            unsafe { transmute::<&mut Self, &mut [u64; 8]>(self) }
        }
    };
}

impl Bits for Avx512 {
    row!("avx512", "avx512f");

    #[inline(always)]
    fn or(self, other: Self) -> Self {
        // SAFETY: `self` proves the features.
        unsafe { Self(_mm512_or_si512(self.0, other.0)) }
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        // SAFETY: `self` proves the features.
        unsafe { Self(_mm512_xor_si512(self.0, other.0)) }
    }

    #[inline(always)]
    fn without(self, other: Self) -> Self {
        // SAFETY: `self` proves the features.
        unsafe { Self(_mm512_andnot_si512(other.0, self.0)) }
    }

    #[inline(always)]
    fn covers(self, other: Self) -> bool {
        other.without(self).is_empty()
    }

    #[inline(always)]
    fn is_empty(self) -> bool {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_test_epi64_mask(self.0, self.0) == 0 }
    }
}

impl Bits for Avx2 {
    row!("avx2", "avx2");

    #[inline(always)]
    fn or(self, other: Self) -> Self {
        // SAFETY: `self` proves the features.
        unsafe {
            Self(
                _mm256_or_si256(self.0, other.0),
                _mm256_or_si256(self.1, other.1),
            )
        }
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        // SAFETY: `self` proves the features.
        unsafe {
            Self(
                _mm256_xor_si256(self.0, other.0),
                _mm256_xor_si256(self.1, other.1),
            )
        }
    }

    #[inline(always)]
    fn without(self, other: Self) -> Self {
        // SAFETY: `self` proves the features.
        unsafe {
            Self(
                _mm256_andnot_si256(other.0, self.0),
                _mm256_andnot_si256(other.1, self.1),
            )
        }
    }

    #[inline(always)]
    fn covers(self, other: Self) -> bool {
        other.without(self).is_empty()
    }

    #[inline(always)]
    fn is_empty(self) -> bool {
        // SAFETY: `self` proves the features.
        unsafe {
            let either = _mm256_or_si256(self.0, self.1);
            _mm256_testz_si256(either, either) == 1
        }
    }
}
