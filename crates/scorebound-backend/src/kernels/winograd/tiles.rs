//! Moving between images and the planes of their transformed tiles.
#![allow(unsafe_code, clippy::needless_range_loop)]

use std::ops::Range;

use super::planes::Planes;
use super::transform::Transform;
use crate::kernels::geometry::{Addends, Geometry};
use crate::kernels::memory::Unwritten;
use crate::kernels::simd::{InstructionSet, Vector, each_vector, prefetch_address, vectorized};

/// Images cut into square tiles. A band is a row of tiles; bands are numbered through the
/// batch, and consecutive ones are consecutive in memory.
#[derive(Clone, Copy)]
pub struct Tiling {
    height: usize,
    width: usize,
    /// The pixels along a tile's side.
    step: usize,
    pub bands: usize,
    pub tiles_per_band: usize,
}

impl Tiling {
    /// A `step` of 4 tiles the convolution's own images. A `step` of 2 tiles images of half their height and width,
    /// which then have the same number of tiles.
    pub fn new(conv: &Geometry, step: usize) -> Self {
        Self {
            height: conv.height * step / 4,
            width: conv.width * step / 4,
            step,
            bands: conv.batch * conv.height.div_ceil(4),
            tiles_per_band: conv.width.div_ceil(4),
        }
    }

    /// The image of a band, and its top line there.
    #[inline(always)]
    fn locate(self, band: usize) -> (usize, usize) {
        let per_image = self.height.div_ceil(self.step);
        (band / per_image, band % per_image * self.step)
    }

    pub fn pixels(self) -> usize {
        self.first_pixel(self.bands)
    }

    #[inline(always)]
    fn first_pixel(self, band: usize) -> usize {
        let (image, top) = self.locate(band);
        (image * self.height + top) * self.width
    }

    /// Transforms the `READ × READ` pixels of each tile of `bands` and of its `MARGIN`, in a `part` of their channels, into
    /// a row of `planes`.
    pub fn spread<T: Transform<READ, SIDE>, const READ: usize, const SIDE: usize, const MARGIN: usize>(
        self,
        set: InstructionSet,
        (images, channels): (&[f32], usize),
        (bands, part): (Range<usize>, Range<usize>),
        (planes, layout): (&mut [f32], Planes<SIDE>),
    ) {
        assert!(part.end <= channels && self.first_pixel(bands.end) * channels <= images.len());
        assert!(images.len().is_multiple_of(self.height * self.width * channels));
        assert_eq!(READ, self.step + 2 * MARGIN);
        let (to_next_band, zeros) = (self.step * self.width * channels, vec![0.0; part.len()]);
        vectorized!(set, |simd| {
            for (index, band) in bands.enumerate() {
                let (image, top) = self.locate(band);
                for tile in 0..self.tiles_per_band {
                    let mut pixels = [[zeros.as_ptr(); READ]; READ];
                    for i in 0..READ {
                        for j in 0..READ {
                            let (y, x) = ((top + i).wrapping_sub(MARGIN), (self.step * tile + j).wrapping_sub(MARGIN));
                            if y < self.height && x < self.width {
                                let pixel = (image * self.height + y) * self.width + x;
                                pixels[i][j] = images.as_ptr().wrapping_add(pixel * channels + part.start);
                            }
                        }
                    }
                    let row = (index * self.tiles_per_band + tile) * layout.row;
                    each_vector(
                        simd,
                        part.len(),
                        #[inline(always)]
                        |at, width| {
                            layout.store::<_, T, READ>(
                                simd,
                                #[inline(always)]
                                |i, j| {
                                    if i >= 2 * MARGIN && (MARGIN..READ - MARGIN).contains(&j) {
                                        prefetch_address(pixels[i][j].wrapping_add(at + to_next_band));
                                    }
                                    // SAFETY: each pointer is to `part.len()` values: zeros, or a pixel of a whole image.
                                    unsafe { Vector::read(simd, pixels[i][j].add(at), width) }
                                },
                                planes,
                                row + at,
                            );
                        },
                    );
                }
            }
        });
    }

    /// Transforms the rows of `planes` back, and writes a `part` of the channels of every pixel of `bands`.
    ///
    /// # Safety
    ///
    /// No other thread may write those values of `y`.
    pub unsafe fn collect<T: Transform<SIDE, STEP>, const SIDE: usize, const STEP: usize>(
        self,
        set: InstructionSet,
        (planes, layout): (&[f32], Planes<SIDE>),
        (bands, part): (Range<usize>, Range<usize>),
        (y, channels): (&Unwritten, usize),
        addends: Addends,
    ) {
        assert!(STEP == self.step && part.end <= channels && self.first_pixel(bands.end) * channels <= y.len());
        assert!(addends.residual.is_none_or(|residual| residual.len() == y.len()));
        let (first, residual, line) = (y.first(), addends.residual, self.width * channels);
        vectorized!(set, |simd| {
            for (index, band) in bands.enumerate() {
                let (image, top) = self.locate(band);
                let bias = addends.bias_of(image, channels);
                for tile in 0..self.tiles_per_band {
                    let row = (index * self.tiles_per_band + tile) * layout.row;
                    let corner = (self.first_pixel(band) + STEP * tile) * channels + part.start;
                    let inside = [self.height - top, self.width - STEP * tile];
                    each_vector(
                        simd,
                        part.len(),
                        #[inline(always)]
                        |at, width| {
                            let bias = match bias {
                                Some(bias) => Vector::load(simd, &bias[part.start + at..][..width]),
                                None => Vector::splat(simd, 0.0),
                            };
                            layout.load::<_, T, STEP>(
                                simd,
                                planes,
                                row + at,
                                #[inline(always)]
                                |i, j, mut value| {
                                    if i < inside[0] && j < inside[1] {
                                        let place = corner + i * line + j * channels + at;
                                        // SAFETY: these are channels of a pixel of `bands`, which the assertions bound.
                                        unsafe {
                                            prefetch_address(first.wrapping_add(place + STEP * line));
                                            if let Some(residual) = residual {
                                                prefetch_address(residual.as_ptr().wrapping_add(place + STEP * line));
                                                value = value + Vector::read(simd, residual.as_ptr().add(place), width);
                                            }
                                            (value + bias).write(first.add(place), width);
                                        }
                                    }
                                },
                            );
                        },
                    );
                }
            }
        });
    }
}
