//! What all of Winograd's methods share: `y = Aᵀ[(G·w) ⊙ (Bᵀ·x)]`, along each axis of a tile.

use pulp::Simd;

use crate::kernels::simd::Vector;

/// Makes a square of `WRITTEN` pixels a side from one of `READ`, with `SIDE × SIDE` products.
pub trait Method<const READ: usize, const SIDE: usize, const WRITTEN: usize> {
    /// `Bᵀ`.
    type Input: Transform<READ, SIDE>;
    /// `G`.
    type Weights: Transform<3, SIDE>;
    /// `Aᵀ`.
    type Output: Transform<SIDE, WRITTEN>;
}

/// A linear map `M` from `FROM` to `TO` values.
pub trait Transform<const FROM: usize, const TO: usize> {
    fn line<S: Simd>(x: [Vector<S>; FROM]) -> [Vector<S>; TO];

    /// `M·X·Mᵀ`, from the value at each row and column to that of the result. Values are read and written only as
    /// they are needed, since there are more of them than registers.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn square<S: Simd>(
        simd: S,
        read: impl Fn(usize, usize) -> Vector<S>,
        mut write: impl FnMut(usize, usize, Vector<S>),
    ) {
        let zero = Vector::splat(simd, 0.0);
        let mut rows = [[zero; FROM]; TO];
        for column in 0..FROM {
            let mut line = [zero; FROM];
            for row in 0..FROM {
                line[row] = read(row, column);
            }
            let line = Self::line(line);
            for row in 0..TO {
                rows[row][column] = line[row];
            }
        }
        for row in 0..TO {
            let line = Self::line(rows[row]);
            for column in 0..TO {
                write(row, column, line[column]);
            }
        }
    }
}
