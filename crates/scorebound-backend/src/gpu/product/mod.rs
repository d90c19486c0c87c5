//! The matrix product behind convolutions, linear layers and attention, and all their gradients.
//!
//! A cube computes one tile of the result, and fetches the next slice of both operands into shared
//! memory while it multiplies the present one. Where the tiles are too few to fill the device, the
//! sum is split too, and a second kernel adds the parts in order.

mod cores;
mod kernel;
mod layout;
mod result;
mod slices;
mod tensor_cores;
mod tiling;

use cubecl::prelude::*;

use super::buffer::{Buffer, units};
use crate::ops::Products;
use kernel::{SumsLaunch, multiply};
pub use layout::{Layout, Patches};
use result::{TargetLaunch, add_parts};
use slices::OperandLaunch;
pub use tensor_cores::has_tensor_cores;
use tiling::{DEPTH, Tiling};

/// One operand.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    values: &'a Buffer,
    layout: Layout,
    is_transposed: bool,
}

impl<'a> Side<'a> {
    pub fn new(values: &'a Buffer, layout: Layout) -> Self {
        Self { values, layout, is_transposed: false }
    }

    pub fn transposed(self) -> Self {
        Self { is_transposed: true, ..self }
    }
}

/// `scale·left·right + bias + residual`.
pub struct Product<'a> {
    /// The result's rows, the terms of each sum, and the result's columns.
    pub sizes: [usize; 3],
    pub left: Side<'a>,
    pub right: Side<'a>,
    pub products: Products,
    /// How many matrices each operand holds.
    pub count: usize,
    pub result: Layout,
    pub scale: f32,
    /// One row for each of some equal runs of the result's rows.
    pub bias: Option<&'a Buffer>,
    pub residual: Option<&'a Buffer>,
}

impl<'a> Product<'a> {
    pub fn new(sizes: [usize; 3], left: Side<'a>, right: Side<'a>, products: Products) -> Self {
        let result = Layout::rows(sizes[2]);
        Self { sizes, left, right, products, count: 1, result, scale: 1.0, bias: None, residual: None }
    }

    pub fn run(self) -> Buffer {
        let Self { sizes: [rows, _, columns], count, .. } = self;
        let result = self.left.values.beside(count * rows * columns);
        let tiling = Tiling::choose(result.client(), self.sizes, count, self.products);
        if tiling.splits == 1 {
            self.multiply(tiling, &result);
            return result;
        }
        let (parts, layout) = (result.beside(tiling.splits * result.len()), Layout::heads(rows, columns, columns));
        Self { result: layout, scale: 1.0, bias: None, residual: None, ..self }.multiply(tiling, &parts);
        let (size, [bias, residual]) = (self.result.vector_size(), self.addends());
        let (client, cubes) = (result.client(), result.cubes_for(rows * columns.div_ceil(4)));
        add_parts::launch(client, cubes, units(), size, parts.arg(), result.arg(), bias, residual, self.target());
        result
    }

    /// An absent addend is never read, but a kernel needs some buffer in its place.
    fn addends(&self) -> [BufferArg; 2] {
        [self.bias, self.residual].map(|addend| addend.unwrap_or(self.right.values).arg())
    }

    fn target(&self) -> TargetLaunch {
        let [rows, _, columns] = self.sizes;
        let run = self.bias.map_or(rows, |bias| rows / (bias.len() / columns));
        let [has_bias, has_residual] = [self.bias, self.residual].map(|addend| u32::from(addend.is_some()));
        TargetLaunch::new(self.result.strides(), rows, columns, self.scale, run, has_bias, has_residual)
    }

    #[allow(unsafe_code)]
    fn multiply(&self, Tiling { tile, splits }: Tiling, result: &Buffer) {
        let Self { sizes: [rows, terms, columns], left, right, .. } = *self;
        let tiles = rows.div_ceil(tile.rows) * columns.div_ceil(tile.columns);
        let (layers, span) = (self.count * splits, terms.div_ceil(splits).next_multiple_of(DEPTH));
        let [bias, residual] = self.addends();
        // SAFETY: `Operand` and `Target` test each place against the sizes, which are those of the
        // buffers: `ops` has checked the shapes.
        unsafe {
            multiply::launch_unchecked(
                result.client(),
                result.cubes(tiles * layers),
                CubeDim::new_1d(tile.units() as u32),
                left.layout.vector_size(),
                right.layout.vector_size(),
                self.result.vector_size(),
                left.values.arg(),
                right.values.arg(),
                result.arg(),
                bias,
                residual,
                OperandLaunch::new(left.layout.matrix(), rows, !left.is_transposed),
                OperandLaunch::new(right.layout.matrix(), columns, right.is_transposed),
                self.target(),
                SumsLaunch::new(terms, span, splits, layers),
                tile,
                tensor_cores::operand_type(self.products),
            );
        }
    }
}
