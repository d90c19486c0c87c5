//! Where the entries of a matrix lie in a buffer. Neighbouring columns are neighbours there.

use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use crate::gpu::buffer::vector_size;

/// A matrix with a row for each position of a kernel on some images, and the values under it as columns.
#[derive(Clone, Copy)]
pub struct Patches {
    pub image: [usize; 2],
    /// How many there are down and across.
    pub positions: [usize; 2],
    pub channels: usize,
    pub kernel: usize,
    pub stride: usize,
    /// The pixels lie this far apart, with zeros between them.
    pub spacing: usize,
    /// Zeros before each axis.
    pub padding: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Strided,
    Mirrored,
    Patches,
    SpacedPatches,
}

#[derive(Clone, Copy)]
pub struct Layout {
    kind: Kind,
    /// As in [`Strides`].
    strides: [usize; 4],
    /// Of these, a layout without patches has only `channels`: how many columns lie together.
    patches: Patches,
    taps: usize,
}

impl Layout {
    /// One matrix, row after row.
    pub fn rows(columns: usize) -> Self {
        Self::heads(0, columns, columns)
    }

    /// A matrix for every `len` channels of each `[tokens, channels]`.
    pub fn heads(tokens: usize, channels: usize, len: usize) -> Self {
        let patches =
            Patches { image: [1; 2], positions: [1; 2], channels: len, kernel: 1, stride: 1, spacing: 1, padding: 0 };
        Self { kind: Kind::Strided, strides: [channels / len, tokens * channels, len, channels], patches, taps: 1 }
    }

    /// Weights of `[taps, inputs, outputs]` with a row for each input, and the last tap's outputs first.
    pub fn mirrored(taps: usize, inputs: usize, outputs: usize) -> Self {
        Self { kind: Kind::Mirrored, taps, ..Self::heads(inputs, outputs, outputs) }
    }

    pub fn patches(patches: Patches) -> Self {
        let kind = if patches.spacing == 1 { Kind::Patches } else { Kind::SpacedPatches };
        Self { kind, patches, ..Self::rows(patches.channels) }
    }

    pub(super) fn vector_size(&self) -> usize {
        vector_size([self.patches.channels])
    }

    pub(super) fn strides(&self) -> StridesLaunch {
        let [heads, image, head, row] = self.strides;
        StridesLaunch::new(heads, image, head, row)
    }

    pub(super) fn matrix(&self) -> MatrixLaunch {
        let Patches { image: [height, width], positions: [down, across], channels, kernel, stride, spacing, padding } =
            self.patches;
        let (strides, taps, kind) = (self.strides(), self.taps, self.kind);
        MatrixLaunch::new(strides, taps, channels, kernel, down, across, spacing, height, width, stride, padding, kind)
    }
}

#[derive(CubeLaunch, CubeType)]
pub struct Strides {
    heads: usize,
    image: usize,
    head: usize,
    row: usize,
}

#[cube]
impl Strides {
    pub fn at(&self, matrix: usize, row: usize, column: usize) -> usize {
        matrix / self.heads * self.image + matrix % self.heads * self.head + row * self.row + column
    }
}

/// A [`Layout`] within a kernel.
#[derive(CubeLaunch, CubeType)]
pub struct Matrix {
    strides: Strides,
    taps: usize,
    channels: FastDivmod<usize>,
    kernel: FastDivmod<usize>,
    down: FastDivmod<usize>,
    across: FastDivmod<usize>,
    spacing: FastDivmod<usize>,
    height: usize,
    width: usize,
    stride: usize,
    padding: usize,
    #[cube(comptime)]
    kind: Kind,
}

#[cube]
impl Matrix {
    /// An entry's place, and whether it has one: the others are zero.
    pub fn locate(&self, matrix: usize, row: usize, column: usize) -> (usize, bool) {
        let (tap, channel) = self.channels.div_mod(column);
        let mut at = self.strides.at(matrix, row, column);
        let mut is_stored = true;
        if comptime![self.kind == Kind::Mirrored] {
            at = (self.taps - 1 - tap) * self.strides.image + row * self.strides.row + channel;
        } else if comptime![self.kind != Kind::Strided] {
            let (line, across) = self.across.div_mod(row);
            let (image, down) = self.down.div_mod(line);
            let (tap_down, tap_across) = self.kernel.div_mod(tap);
            let (y, has_y) = self.pixel(down, tap_down, self.height);
            let (x, has_x) = self.pixel(across, tap_across, self.width);
            at = ((image * self.height + y) * self.width + x) * self.strides.row + channel;
            is_stored = has_y & has_x;
        }
        (at, is_stored)
    }

    /// Along one axis, the pixel under a tap, and whether there is one.
    fn pixel(&self, position: usize, tap: usize, len: usize) -> (usize, bool) {
        let padded = position * self.stride + tap;
        // Within the padding this wraps around, and so lies beyond `len`.
        let mut pixel = padded - self.padding;
        let mut is_on_grid = true;
        if comptime![self.kind == Kind::SpacedPatches] {
            let (quotient, remainder) = self.spacing.div_mod(pixel);
            pixel = quotient;
            is_on_grid = (padded >= self.padding) & (remainder == 0);
        }
        (pixel, is_on_grid & (pixel < len))
    }
}
