//! 32 lanes, on Ice Lake, Zen 4 and later.
//!
//! Earlier AVX-512 processors can neither compress nor count the bits of 16-bit lanes, which is
//! most of what the kernels do, so they take the AVX2 path.

use std::arch::x86_64::*;

use super::Simd;

/// Proof of AVX-512 F, BW, VBMI2 and BITALG, and of BMI1, BMI2 and POPCNT.
#[derive(Clone, Copy, Debug)]
pub struct Avx512(());

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vbmi2")
            && is_x86_feature_detected!("avx512bitalg")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt");
        present.then_some(Self(()))
    }
}

impl Simd for Avx512 {
    const LANES: usize = 32;
    type Vector = __m512i;
    type Selection = __mmask32;
    type Sums = __m512i;

    #[inline(always)]
    fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512f,avx512bw,avx512vbmi2,avx512bitalg,bmi1,bmi2,popcnt")]
        fn enabled<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves the features.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn splat(self, value: u16) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_set1_epi16(value as i16) }
    }

    #[inline(always)]
    fn load(self, from: &[u16]) -> __m512i {
        // SAFETY: `self` proves the features, and the slice is as long as the unaligned read.
        unsafe { _mm512_loadu_si512(from[..Self::LANES].as_ptr().cast()) }
    }

    #[inline(always)]
    fn store(self, vector: __m512i, to: &mut [u16]) {
        // SAFETY: `self` proves the features, and the slice is as long as the unaligned write.
        unsafe { _mm512_storeu_si512(to[..Self::LANES].as_mut_ptr().cast(), vector) }
    }

    #[inline(always)]
    fn pick(self, from: &[u16], places: __m512i) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_permutexvar_epi16(places, self.load(from)) }
    }

    #[inline(always)]
    fn prefetch(self, vector: &__m512i) {
        // SAFETY: `self` proves the features.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(vector).cast()) }
    }

    #[inline(always)]
    fn and(self, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_and_si512(a, b) }
    }

    #[inline(always)]
    fn and_not(self, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_andnot_si512(b, a) }
    }

    #[inline(always)]
    fn or(self, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_or_si512(a, b) }
    }

    #[inline(always)]
    fn xor(self, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_xor_si512(a, b) }
    }

    #[inline(always)]
    fn add(self, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_add_epi16(a, b) }
    }

    #[inline(always)]
    fn saturating_add(self, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_adds_epu16(a, b) }
    }

    #[inline(always)]
    fn min(self, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_min_epu16(a, b) }
    }

    #[inline(always)]
    fn mul_low(self, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_mullo_epi16(a, b) }
    }

    #[inline(always)]
    fn mul_high(self, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_mulhi_epu16(a, b) }
    }

    #[inline(always)]
    fn count_ones(self, vector: __m512i) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_popcnt_epi16(vector) }
    }

    #[inline(always)]
    fn no_sums(self) -> __m512i {
        self.splat(0)
    }

    #[inline(always)]
    fn add_products(self, sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` proves the features.
        unsafe {
            let pairs = _mm512_madd_epi16(a, b);
            // Each is below 2^31, so the low half of 64 bits can hold the sum of both halves.
            let fours = _mm512_maskz_add_epi32(0x5555, pairs, _mm512_srli_epi64::<32>(pairs));
            _mm512_add_epi64(sums, fours)
        }
    }

    #[inline(always)]
    fn total(self, sums: __m512i) -> u64 {
        // SAFETY: `self` proves the features.
        unsafe { _mm512_reduce_add_epi64(sums) as u64 }
    }

    #[inline(always)]
    fn nonzero(self, vector: __m512i) -> (__mmask32, usize) {
        // SAFETY: `self` proves the features.
        let mask = unsafe { _mm512_test_epi16_mask(vector, vector) };
        (mask, mask.count_ones() as usize)
    }

    #[inline(always)]
    fn compress(self, vector: __m512i, selection: __mmask32, to: &mut [u16]) {
        // Compressing straight to memory is microcoded on Zen 4, and the zeroing form waits for
        // the old value of its destination on Zen 4 and 5.
        // SAFETY: `self` proves the features.
        let packed = unsafe { _mm512_mask_compress_epi16(vector, selection, vector) };
        self.store(packed, to);
    }

    #[inline(always)]
    fn full_add(self, [a, b, c]: [__m512i; 3]) -> (__m512i, __m512i) {
        const PARITY: i32 = 0x96;
        // The carry is `b` if `c` agrees with it, and otherwise the opposite of the sum. Unlike the
        // majority of all three, that needs no copy of `a`, which the first instruction overwrites.
        const CARRY: i32 = 0xd4;
        // SAFETY: `self` proves the features.
        unsafe {
            let sum = _mm512_ternarylogic_epi32::<PARITY>(a, b, c);
            (sum, _mm512_ternarylogic_epi32::<CARRY>(b, c, sum))
        }
    }
}
