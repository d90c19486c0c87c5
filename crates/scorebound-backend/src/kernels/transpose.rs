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

/// Transposes the first rows and columns, which it returns.
#[cfg(target_arch = "x86_64")]
fn squares(
    simd: pulp::x86::V3,
    (from, from_stride): (&[f32], usize),
    (to, to_stride): (&mut [f32], usize),
    [rows, columns]: [usize; 2],
) -> [usize; 2] {
    use bytemuck::{cast_slice, pod_read_unaligned};
    let avx = simd.avx;
    super::simd::vectorized!(@with "avx2", {
        for top in (0..rows).step_by(2 * SIDE) {
            for left in (0..columns).step_by(SIDE) {
                for top in (top..rows.min(top + 2 * SIDE)).step_by(SIDE) {
                    let mut lines = [avx._mm256_setzero_ps(); SIDE];
                    for (row, line) in lines.iter_mut().enumerate() {
                        super::simd::prefetch(from, (top + row + 2 * SIDE) * from_stride + left);
                        *line = pod_read_unaligned(cast_slice(&from[(top + row) * from_stride + left..][..SIDE]));
                    }
                    // Two perfect shuffles transpose the four quarters, and the halves then change places.
                    for _ in 0..2 {
                        let before = lines;
                        for (to, from) in [(0, 0), (2, 1), (4, 4), (6, 5)] {
                            lines[to] = avx._mm256_unpacklo_ps(before[from], before[from + 2]);
                            lines[to + 1] = avx._mm256_unpackhi_ps(before[from], before[from + 2]);
                        }
                    }
                    for at in 0..4 {
                        let low = avx._mm256_permute2f128_ps::<0x20>(lines[at], lines[at + 4]);
                        let high = avx._mm256_permute2f128_ps::<0x31>(lines[at], lines[at + 4]);
                        for (column, line) in [(at, low), (at + 4, high)] {
                            to[(left + column) * to_stride + top..][..SIDE].copy_from_slice(cast_slice(&[line]));
                        }
                    }
                }
            }
        }
    });
    [rows, columns]
}
