//! Transposing matrices, in squares of eight.

use super::memory::fill_chunks;
use super::simd::InstructionSet;

const SIDE: usize = 8;

/// Writes the transpose of `from`, a matrix of `rows` rows that start `stride` apart, to `to`.
pub fn transpose(set: InstructionSet, from: &[f32], stride: usize, rows: usize, to: &mut [f32]) {
    let columns = to.len() / rows;
    let whole = [rows, columns].map(|side| side / SIDE * SIDE);
    let done = match set {
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx512(simd) => squares(*simd, (from, stride), (to, rows), whole),
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx2(simd) => squares(simd, (from, stride), (to, rows), whole),
        _ => [0, whole[1]],
    };
    // Sixteen rows at a time fill whole cache lines of the result.
    for (band, columns) in [(done[0]..rows, 0..done[1]), (0..rows, done[1]..columns)] {
        for top in band.clone().step_by(16) {
            for column in columns.clone() {
                for row in top..band.end.min(top + 16) {
                    to[column * rows + row] = from[row * stride + column];
                }
            }
        }
    }
}

/// The transposes of matrices of equal size, one after the other.
pub fn transpose_each(set: InstructionSet, matrices: &[&[f32]], columns: usize) -> Vec<f32> {
    let len = matrices[0].len();
    fill_chunks(matrices.len() * len, len, |offset, to| {
        transpose(set, matrices[offset / len], columns, len / columns, to);
    })
}

/// The weights of a convolution's adjoint: its taps in reverse, each transposed.
pub fn adjoint(set: InstructionSet, weights: &[f32], [inputs, outputs]: [usize; 2]) -> Vec<f32> {
    transpose_each(set, &Vec::from_iter(weights.chunks_exact(inputs * outputs).rev()), outputs)
}

/// Transposes the first rows and columns, which it returns. Both are multiples of [`SIDE`].
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
fn squares(
    simd: pulp::x86::V3,
    (from, from_stride): (&[f32], usize),
    (to, to_stride): (&mut [f32], usize),
    [rows, columns]: [usize; 2],
) -> [usize; 2] {
    use std::arch::x86_64::{_mm256_loadu2_m128, _mm256_storeu_ps};
    if rows == 0 || columns == 0 {
        return [rows, columns];
    }
    assert!((rows - 1) * from_stride + columns <= from.len() && (columns - 1) * to_stride + rows <= to.len());
    let (avx, from, to) = (simd.avx, from.as_ptr(), to.as_mut_ptr());
    super::simd::vectorized!(@with "avx2", {
        for band in (0..rows).step_by(2 * SIDE) {
            for left in (0..columns).step_by(2 * SIDE) {
                for row in band + 2 * SIDE..rows.min(band + 4 * SIDE) {
                    super::simd::prefetch_address(from.wrapping_add(row * from_stride + left));
                }
                for left in (left..columns.min(left + 2 * SIDE)).step_by(4) {
                    for top in (band..rows.min(band + 2 * SIDE)).step_by(SIDE) {
                        // Each half of a vector takes four values of one row, and two perfect shuffles transpose the halves.
                        let mut lines = [avx._mm256_setzero_ps(); 4];
                        for (row, line) in lines.iter_mut().enumerate() {
                            let low = (top + row) * from_stride + left;
                            // SAFETY: the assertion bounds these rows and columns.
                            *line = unsafe { _mm256_loadu2_m128(from.add(low + 4 * from_stride), from.add(low)) };
                        }
                        for _ in 0..2 {
                            let before = lines;
                            for at in 0..2 {
                                lines[2 * at] = avx._mm256_unpacklo_ps(before[at], before[at + 2]);
                                lines[2 * at + 1] = avx._mm256_unpackhi_ps(before[at], before[at + 2]);
                            }
                        }
                        for (column, line) in lines.into_iter().enumerate() {
                            // SAFETY: as above.
                            unsafe { _mm256_storeu_ps(to.add((left + column) * to_stride + top), line) };
                        }
                    }
                }
            }
        }
    });
    [rows, columns]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_value_changes_places_whatever_the_sides() {
        let sides = [1, 7, 8, 9, 16, 24, 35];
        for set in InstructionSet::available() {
            for (rows, columns) in sides.into_iter().flat_map(|rows| sides.map(|columns| (rows, columns))) {
                let stride = columns + 3;
                let from = Vec::from_iter((0..(rows - 1) * stride + columns).map(|at| at as f32));
                let mut to = vec![-1.0; rows * columns];
                transpose(set, &from, stride, rows, &mut to);
                let expected = Vec::from_iter((0..to.len()).map(|at| from[at % rows * stride + at / rows]));
                assert_eq!(to, expected, "{rows} × {columns} with {}", set.name());
            }
        }
    }
}
