//! The vector operations that the CPU kernels are written in. Every lane has 16 bits.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod path;
mod portable;

pub use path::Path;

/// The lanes of the widest vector.
pub const LANES_MAX: usize = 32;

/// An instruction set. Holding a value of the type proves that this processor has it.
///
/// The operations are fast only when inlined into a closure given to [`Simd::enable`].
pub trait Simd: Copy + Send + Sync + 'static {
    /// The lanes of a vector: a power of two, at most [`LANES_MAX`].
    const LANES: usize;
    /// [`Self::LANES`] unsigned lanes.
    type Vector: Copy + Send + Sync;
    /// A choice of lanes, prepared for [`Simd::compress`].
    type Selection: Copy;
    /// A sum, held in parts of 64 bits.
    type Sums: Copy;

    /// Calls `work`, compiled for this instruction set if it is marked `#[inline(always)]`.
    fn enable<T>(self, work: impl FnOnce() -> T) -> T;

    fn splat(self, value: u16) -> Self::Vector;
    /// Reads the start of `from`, which holds a vector or more.
    fn load(self, from: &[u16]) -> Self::Vector;
    /// Overwrites the start of `to`, which holds a vector or more.
    fn store(self, vector: Self::Vector, to: &mut [u16]);
    /// Reads `from`, which holds a vector or more, at `places`, which are within its first vector.
    fn pick(self, from: &[u16], places: Self::Vector) -> Self::Vector;
    /// Starts to bring `vector` into the core's second cache.
    fn prefetch(self, vector: &Self::Vector);

    fn and(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a & !b`.
    fn and_not(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn or(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn xor(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// The wrapping sum.
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn saturating_add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn min(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// The low half of the product. With `b` = 2^k it shifts left by k.
    fn mul_low(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// The high half of the product. With `b` = 2^(16 - k) it shifts right by k.
    fn mul_high(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn count_ones(self, vector: Self::Vector) -> Self::Vector;

    /// A sum of zero.
    fn no_sums(self) -> Self::Sums;
    /// Adds the inner product of `a` and `b`, whose lanes are below 2^15.
    fn add_products(self, sums: Self::Sums, a: Self::Vector, b: Self::Vector) -> Self::Sums;
    fn total(self, sums: Self::Sums) -> u64;

    /// The lanes that are not zero, and how many they are.
    fn nonzero(self, vector: Self::Vector) -> (Self::Selection, usize);
    /// Like [`Simd::store`], with the selected lanes first, in order, and anything after them.
    fn compress(self, vector: Self::Vector, selection: Self::Selection, to: &mut [u16]);

    /// Adds three vectors bit by bit. Returns the low bits of the sums, and the carries.
    #[inline(always)]
    fn full_add(self, [a, b, c]: [Self::Vector; 3]) -> (Self::Vector, Self::Vector) {
        let differ = self.xor(a, b);
        let carry = self.or(self.and(a, b), self.and(differ, c));
        (self.xor(differ, c), carry)
    }
}
