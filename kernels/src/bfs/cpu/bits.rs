//! A row of bits, one for each source, in the registers of each instruction set.

/// A value of the type proves that this processor has the instructions that it uses.
///
/// The operations are fast only when inlined into a closure given to [`Bits::enable`].
pub trait Bits: Copy + Send + 'static {
    const WIDTH: usize;
    /// Its name in `HETMR_SIMD` and in records.
    const NAME: &str;

    /// An empty row, if this processor has the instructions.
    fn detect() -> Option<Self>;
    /// Calls `work`, compiled for this instruction set if it is marked `#[inline(always)]`.
    fn enable<T>(self, work: impl FnOnce() -> T) -> T;

    fn or(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    /// `self & !other`.
    fn without(self, other: Self) -> Self;
    /// Whether it has every bit of `other`.
    fn covers(self, other: Self) -> bool;
    fn is_empty(self) -> bool;
    fn words(&self) -> &[u64];
    fn words_mut(&mut self) -> &mut [u64];

    #[inline(always)]
    fn count(&self) -> u32 {
        self.words().iter().map(|word| word.count_ones()).sum()
    }
}

/// Whatever the compiler's target guarantees. One word serves few sources or little memory.
#[derive(Clone, Copy)]
pub struct Portable<const WORDS: usize>([u64; WORDS]);

impl<const WORDS: usize> Portable<WORDS> {
    pub const EMPTY: Self = Self([0; WORDS]);

    #[inline(always)]
    fn zip(self, other: Self, with: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|at| with(self.0[at], other.0[at])))
    }
}

impl<const WORDS: usize> Bits for Portable<WORDS> {
    const WIDTH: usize = 64 * WORDS;
    const NAME: &str = "portable";

    fn detect() -> Option<Self> {
        Some(Self::EMPTY)
    }

    #[inline(always)]
    fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    fn or(self, other: Self) -> Self {
        self.zip(other, |a, b| a | b)
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        self.zip(other, |a, b| a ^ b)
    }

    #[inline(always)]
    fn without(self, other: Self) -> Self {
        self.zip(other, |a, b| a & !b)
    }

    #[inline(always)]
    fn covers(self, other: Self) -> bool {
        other.without(self).is_empty()
    }

    #[inline(always)]
    fn is_empty(self) -> bool {
        self.0.iter().fold(0, |all, word| all | word) == 0
    }

    #[inline(always)]
    fn words(&self) -> &[u64] {
        &self.0
    }

    #[inline(always)]
    fn words_mut(&mut self) -> &mut [u64] {
        &mut self.0
    }
}
