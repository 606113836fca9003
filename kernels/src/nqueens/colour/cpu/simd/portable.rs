//! 8 lanes in plain Rust, which the compiler maps to the target's baseline: SSE2 or NEON.

use std::array::from_fn;

use super::Simd;

const LANES: usize = 8;
type Vector = [u16; LANES];

/// The instruction set that every processor has.
#[derive(Clone, Copy, Debug)]
pub struct Portable;

#[inline(always)]
fn zip(a: Vector, b: Vector, operation: impl Fn(u16, u16) -> u16) -> Vector {
    from_fn(|lane| operation(a[lane], b[lane]))
}

impl Simd for Portable {
    const LANES: usize = LANES;
    type Vector = Vector;
    /// Where each lane goes. One that is not selected is overwritten by the next that is.
    type Selection = [usize; LANES];
    type Sums = u64;

    #[inline(never)]
    fn enable<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    fn splat(self, value: u16) -> Vector {
        [value; LANES]
    }

    #[inline(always)]
    fn load(self, from: &[u16]) -> Vector {
        let mut vector = [0; LANES];
        vector.copy_from_slice(&from[..LANES]);
        vector
    }

    #[inline(always)]
    fn store(self, vector: Vector, to: &mut [u16]) {
        to[..LANES].copy_from_slice(&vector);
    }

    #[inline(always)]
    fn pick(self, from: &[u16], places: Vector) -> Vector {
        let from = &from[..LANES];
        from_fn(|lane| from[usize::from(places[lane]) % LANES])
    }

    /// Stable Rust has no portable way to ask.
    #[inline(always)]
    fn prefetch(self, _: &Vector) {}

    #[inline(always)]
    fn and(self, a: Vector, b: Vector) -> Vector {
        zip(a, b, |a, b| a & b)
    }

    #[inline(always)]
    fn and_not(self, a: Vector, b: Vector) -> Vector {
        zip(a, b, |a, b| a & !b)
    }

    #[inline(always)]
    fn or(self, a: Vector, b: Vector) -> Vector {
        zip(a, b, |a, b| a | b)
    }

    #[inline(always)]
    fn xor(self, a: Vector, b: Vector) -> Vector {
        zip(a, b, |a, b| a ^ b)
    }

    #[inline(always)]
    fn add(self, a: Vector, b: Vector) -> Vector {
        zip(a, b, |a, b| a.wrapping_add(b))
    }

    #[inline(always)]
    fn saturating_add(self, a: Vector, b: Vector) -> Vector {
        zip(a, b, u16::saturating_add)
    }

    #[inline(always)]
    fn min(self, a: Vector, b: Vector) -> Vector {
        zip(a, b, |a, b| a.min(b))
    }

    #[inline(always)]
    fn mul_low(self, a: Vector, b: Vector) -> Vector {
        zip(a, b, u16::wrapping_mul)
    }

    #[inline(always)]
    fn mul_high(self, a: Vector, b: Vector) -> Vector {
        zip(a, b, |a, b| ((u32::from(a) * u32::from(b)) >> 16) as u16)
    }

    #[inline(always)]
    fn count_ones(self, vector: Vector) -> Vector {
        from_fn(|lane| vector[lane].count_ones() as u16)
    }

    #[inline(always)]
    fn no_sums(self) -> u64 {
        0
    }

    #[inline(always)]
    fn add_products(self, sums: u64, a: Vector, b: Vector) -> u64 {
        let product = |lane: usize| u64::from(a[lane]) * u64::from(b[lane]);
        sums + (0..LANES).map(product).sum::<u64>()
    }

    #[inline(always)]
    fn total(self, sums: u64) -> u64 {
        sums
    }

    #[inline(always)]
    fn nonzero(self, vector: Vector) -> ([usize; LANES], usize) {
        let (mut places, mut selected) = ([0; LANES], 0);
        for lane in 0..LANES {
            places[lane] = selected;
            selected += usize::from(vector[lane] != 0);
        }
        (places, selected)
    }

    #[inline(always)]
    fn compress(self, vector: Vector, places: [usize; LANES], to: &mut [u16]) {
        let to = &mut to[..LANES];
        for lane in 0..LANES {
            to[places[lane]] = vector[lane];
        }
    }
}
