//! 16 lanes, on Haswell, Zen and later. Byte shuffles stand in for compressing and counting bits.

use std::arch::x86_64::*;

use super::Simd;

/// Proof of AVX2, BMI1, BMI2 and POPCNT.
#[derive(Clone, Copy, Debug)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt");
        present.then_some(Self(()))
    }
}

/// For each choice of eight lanes, the byte shuffle that brings them to the front.
static SHUFFLES: [[u16; 8]; 256] = {
    let mut shuffles = [[0; 8]; 256];
    let mut choice = 0;
    while choice < 256 {
        let (mut left, mut to) = (choice as u8, 0);
        while left != 0 {
            shuffles[choice][to] = 0x0100 + 0x0202 * left.trailing_zeros() as u16;
            left &= left - 1;
            to += 1;
        }
        choice += 1;
    }
    shuffles
};

/// Bytes cannot be shuffled between the halves of a vector, so each half is compressed alone.
#[derive(Clone, Copy)]
pub struct Selection {
    shuffle: __m256i,
    in_low_half: usize,
}

impl Simd for Avx2 {
    const LANES: usize = 16;
    type Vector = __m256i;
    type Selection = Selection;
    type Sums = __m256i;

    #[inline(always)]
    fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn enabled<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves the features.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn splat(self, value: u16) -> __m256i {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_set1_epi16(value as i16) }
    }

    #[inline(always)]
    fn load(self, from: &[u16]) -> __m256i {
        // SAFETY: `self` proves the features, and the slice is as long as the unaligned read.
        unsafe { _mm256_loadu_si256(from[..Self::LANES].as_ptr().cast()) }
    }

    #[inline(always)]
    fn store(self, vector: __m256i, to: &mut [u16]) {
        // SAFETY: `self` proves the features, and the slice is as long as the unaligned write.
        unsafe { _mm256_storeu_si256(to[..Self::LANES].as_mut_ptr().cast(), vector) }
    }

    #[inline(always)]
    fn pick(self, from: &[u16], places: __m256i) -> __m256i {
        let from = from[..Self::LANES].as_ptr();
        let bytes = self.add(self.mul_low(places, self.splat(0x0202)), self.splat(0x0100));
        // SAFETY: `self` proves the features, and each unaligned read is one half of the slice.
        unsafe {
            let low = _mm256_broadcastsi128_si256(_mm_loadu_si128(from.cast()));
            let high = _mm256_broadcastsi128_si256(_mm_loadu_si128(from.add(8).cast()));
            _mm256_blendv_epi8(
                _mm256_shuffle_epi8(low, bytes),
                _mm256_shuffle_epi8(high, bytes),
                _mm256_cmpgt_epi16(places, self.splat(7)),
            )
        }
    }

    #[inline(always)]
    fn prefetch(self, vector: &__m256i) {
        // SAFETY: `self` proves the features.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(vector).cast()) }
    }

    #[inline(always)]
    fn and(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_and_si256(a, b) }
    }

    #[inline(always)]
    fn and_not(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_andnot_si256(b, a) }
    }

    #[inline(always)]
    fn or(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_or_si256(a, b) }
    }

    #[inline(always)]
    fn xor(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_xor_si256(a, b) }
    }

    #[inline(always)]
    fn add(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_add_epi16(a, b) }
    }

    #[inline(always)]
    fn saturating_add(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_adds_epu16(a, b) }
    }

    #[inline(always)]
    fn min(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_min_epu16(a, b) }
    }

    #[inline(always)]
    fn mul_low(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_mullo_epi16(a, b) }
    }

    #[inline(always)]
    fn mul_high(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves the features.
        unsafe { _mm256_mulhi_epu16(a, b) }
    }

    #[inline(always)]
    fn count_ones(self, vector: __m256i) -> __m256i {
        let nibble = self.splat(0x0f0f);
        // SAFETY: `self` proves the features.
        unsafe {
            let ones = _mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4);
            let ones = _mm256_broadcastsi128_si256(ones);
            let low = _mm256_shuffle_epi8(ones, self.and(vector, nibble));
            let high = _mm256_shuffle_epi8(ones, self.and(_mm256_srli_epi16::<4>(vector), nibble));
            _mm256_maddubs_epi16(_mm256_add_epi8(low, high), self.splat(0x0101))
        }
    }

    #[inline(always)]
    fn no_sums(self) -> __m256i {
        self.splat(0)
    }

    #[inline(always)]
    fn add_products(self, sums: __m256i, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves the features.
        unsafe {
            let pairs = _mm256_madd_epi16(a, b);
            let low = self.and(pairs, _mm256_set1_epi64x(u32::MAX.into()));
            _mm256_add_epi64(sums, _mm256_add_epi64(low, _mm256_srli_epi64::<32>(pairs)))
        }
    }

    #[inline(always)]
    fn total(self, sums: __m256i) -> u64 {
        // SAFETY: both types are 32 bytes of integers, valid whatever their bits.
        let parts: [u64; 4] = unsafe { std::mem::transmute(sums) };
        parts.iter().sum()
    }

    #[inline(always)]
    fn nonzero(self, vector: __m256i) -> (Selection, usize) {
        // SAFETY: `self` proves the features, and each unaligned read is one entry of `SHUFFLES`.
        unsafe {
            let zero = _mm256_cmpeq_epi16(vector, self.splat(0));
            // Packing repeats each half, so the mask holds every lane twice.
            let mask = !_mm256_movemask_epi8(_mm256_packs_epi16(zero, zero));
            let [low, _, high, _] = mask.to_le_bytes();
            let selection = Selection {
                shuffle: _mm256_loadu2_m128i(
                    SHUFFLES[usize::from(high)].as_ptr().cast(),
                    SHUFFLES[usize::from(low)].as_ptr().cast(),
                ),
                in_low_half: low.count_ones() as usize,
            };
            (selection, mask.count_ones() as usize / 2)
        }
    }

    #[inline(always)]
    fn compress(self, vector: __m256i, selection: Selection, to: &mut [u16]) {
        let to = to[..Self::LANES].as_mut_ptr();
        // SAFETY: `self` proves the features. `in_low_half` counts the bits of a byte, so both
        // unaligned writes of 8 lanes end within the 16 of the slice.
        unsafe {
            let packed = _mm256_shuffle_epi8(vector, selection.shuffle);
            _mm_storeu_si128(to.cast(), _mm256_castsi256_si128(packed));
            let high = _mm256_extracti128_si256::<1>(packed);
            _mm_storeu_si128(to.add(selection.in_low_half).cast(), high);
        }
    }
}
