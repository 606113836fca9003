//! Groups of row sets that differ only in a few rows.
//!
//! A search that fills the rows which such sets share, and the others last, serves them all at
//! little more than the cost of one. Rows near an edge are the best to leave for last, since they
//! have the most free squares.

/// One, two or four sets of lines, all of one size.
///
/// A *swap* is two lines, the *twins*, of which every member has exactly one. The
/// members are the ways to choose a twin from each swap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Family {
    /// The member from which the swaps lead to the others.
    pub first: u16,
    /// Each is a swap or 0. The first is the outer one, and is 0 only if both are.
    pub swaps: [u16; 2],
}

impl Family {
    /// Puts each of `sets`, which are equally large sets of `lines` lines, in one family, as large
    /// as it finds. It prefers the earlier of `swaps`. The first member of a family is its last in `sets`, and
    /// families come in that order too.
    pub fn gather(sets: &[u16], lines: u32, swaps: &[u16]) -> Vec<Self> {
        let mut unplaced = vec![false; 1 << lines];
        for &set in sets {
            unplaced[usize::from(set)] = true;
        }
        let (mut families, mut usable) = (Vec::new(), Vec::new());
        for &first in sets.iter().rev() {
            let is_free = |swaps: u16| unplaced[usize::from(first ^ swaps)];
            if !is_free(0) {
                continue;
            }
            usable.clear();
            let mut of_four = None;
            // Only a swap that keeps the size can lead to another of `sets`.
            for &inner in swaps.iter().filter(|&&swap| is_free(swap)) {
                let fits = |&&outer: &&u16| outer & inner == 0 && is_free(outer | inner);
                of_four = usable.iter().find(fits).map(|&outer| [outer, inner]);
                if of_four.is_some() {
                    break;
                }
                usable.push(inner);
            }
            let swaps = of_four.unwrap_or([usable.first().copied().unwrap_or(0), 0]);
            let family = Self { first, swaps };
            for set in family.members() {
                unplaced[usize::from(set)] = false;
            }
            families.push(family);
        }
        families.reverse();
        families
    }

    /// The members. Bit `i` of a member's place says whether swap `i` was made.
    pub fn members(self) -> impl Iterator<Item = u16> + Clone {
        let [outer, inner] = self.swaps;
        let size = 1 << (u32::from(outer != 0) + u32::from(inner != 0));
        let made = [0, outer, inner, outer | inner].into_iter().take(size);
        made.map(move |swaps| self.first ^ swaps)
    }

    /// The smallest family that has all of `wanted`, which are members of this one, unless there
    /// are none.
    pub fn narrowed(self, mut wanted: impl Iterator<Item = u16>) -> Option<Self> {
        let first = wanted.next()?;
        let varying = wanted.fold(0, |lines, set| lines | (set ^ first));
        let swaps = match self.swaps.map(|swap| swap & varying) {
            [0, inner] => [inner, 0],
            both => both,
        };
        Some(Self { first, swaps })
    }

    /// The same members, in families of at most two.
    pub fn halves(self) -> impl Iterator<Item = Self> + Clone {
        self.members().step_by(2).map(move |first| Self {
            first,
            swaps: [self.swaps[0], 0],
        })
    }
}
