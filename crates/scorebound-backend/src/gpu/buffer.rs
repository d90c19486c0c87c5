//! A tensor's values on a GPU, and the sizes of a launch over them.

use std::any::{Any, TypeId};

use burn::backend::{Cube, DispatchDevice, tensor::FloatTensor};
use burn::tensor::{DType, Device, Shape};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{CubeBackend, CubeDevice};
use cubecl::calculate_cube_count_elemwise;
use cubecl::prelude::*;
use cubecl::server::Handle;

use crate::DeviceFailure;
use crate::ops::bridge::Values;

/// The units of a cube, in every kernel but the products.
pub const UNITS: usize = 256;
/// Kernels count in 32 bits, with one to spare.
const MOST_VALUES: usize = 1 << 31;
/// The words that one launch takes as arguments, and the most that go up that way.
const ARGUMENTS: usize = 128;
const MOST_ARGUMENTS: usize = 4 * ARGUMENTS;

/// The GPU behind `device`, if the kernels can run there. They cannot reach the tensors of a
/// program that has turned on burn's `fusion`.
pub fn suits(device: &Device) -> Option<CubeDevice> {
    match device.clone().without_autodiff().as_dispatch() {
        DispatchDevice::Cube(device) if TypeId::of::<Cube>() == TypeId::of::<CubeBackend>() => Some(device.clone()),
        _ => None,
    }
}

/// `From` and `To` are one type wherever [`suits`] holds, but need not be for this crate to compile.
fn same<From: 'static, To: 'static>(value: From) -> To {
    let mut value = Some(value);
    (&mut value as &mut dyn Any).downcast_mut::<Option<To>>().and_then(Option::take).expect("burn's fusion is off")
}

/// Contiguous 32-bit values. Clones share them.
#[derive(Clone)]
pub struct Buffer {
    client: Client,
    device: CubeDevice,
    handle: Handle,
    len: usize,
}

impl Values for Buffer {
    type Backend = Cube;

    fn of(tensor: FloatTensor<Cube>) -> Self {
        let CubeTensor { client, device, handle, meta, dtype, .. } = into_contiguous(same(tensor));
        assert_eq!(dtype, DType::F32, "every operand is f32, like the first");
        // CUDA pads even a flat tensor, and within a kernel a buffer's length is that of its memory.
        let len = addressable(meta.num_elements());
        let padding = handle.size_in_used() - (len * size_of::<f32>()) as u64;
        Self { client, device, handle: handle.offset_end(padding), len }
    }

    fn shaped(self, shape: Shape) -> FloatTensor<Cube> {
        assert_eq!(shape.num_elements(), self.len, "the shape fits the values");
        same(CubeTensor::new_contiguous(self.client, self.device, shape, self.handle, DType::F32))
    }
}

fn addressable(len: usize) -> usize {
    if len >= MOST_VALUES { DeviceFailure::OutOfMemory.raise() } else { len }
}

/// These words on `device`. A few travel as a kernel's arguments, which spares the transfer and
/// the fence that CubeCL waits on after every 64 of them.
pub fn upload(device: &CubeDevice, words: &[u32]) -> Buffer {
    let (client, len) = (device.client(), addressable(words.len()));
    if len > MOST_ARGUMENTS {
        let handle = client.create_from_slice(bytemuck::cast_slice(words));
        return Buffer { client, device: device.clone(), handle, len };
    }
    let buffer = Buffer { handle: client.empty(size_of_val(words)), client, device: device.clone(), len };
    for (index, words) in words.chunks(ARGUMENTS).enumerate() {
        let mut arguments = SequenceArg::new();
        (0..ARGUMENTS).for_each(|at| arguments.push(words.get(at).copied().unwrap_or(0)));
        let (one, start) = (CubeDim::new_1d(1), index * ARGUMENTS);
        write_arguments::launch(buffer.client(), buffer.cubes(1), one, arguments, buffer.arg(), start);
    }
    buffer
}

#[cube(launch)]
fn write_arguments(words: Sequence<u32>, buffer: &mut [u32], start: usize) {
    #[unroll]
    for index in 0..ARGUMENTS {
        if start + index < buffer.len() {
            buffer[start + index] = words[index];
        }
    }
}

impl Buffer {
    /// Room for `len` values on the same device.
    pub fn beside(&self, len: usize) -> Self {
        let handle = self.client.empty(addressable(len) * size_of::<f32>());
        Self { client: self.client.clone(), device: self.device.clone(), handle, len }
    }

    /// These words on the same device.
    pub fn with_words(&self, words: &[u32]) -> Self {
        upload(&self.device, words)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    #[cfg(feature = "cuda")]
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    pub fn is_shared(&self) -> bool {
        !self.handle.can_mut()
    }

    #[allow(unsafe_code)]
    pub fn arg(&self) -> BufferArg {
        // SAFETY: every constructor gives the handle exactly `len` values.
        unsafe { BufferArg::from_raw_parts(self.handle.clone(), self.len) }
    }

    /// At least `count` cubes. A kernel must pass over those beyond.
    pub fn cubes(&self, count: usize) -> CubeCount {
        calculate_cube_count_elemwise(&self.client, count, CubeDim::new_1d(1))
    }

    /// Cubes of [`units`] with at least `count` units in all.
    pub fn cubes_for(&self, count: usize) -> CubeCount {
        self.cubes(count.div_ceil(UNITS))
    }
}

pub fn units() -> CubeDim {
    CubeDim::new_1d(UNITS as u32)
}

/// The values that a unit moves at once: four, if that divides all these lengths.
pub fn vector_size<const N: usize>(lengths: [usize; N]) -> usize {
    if lengths.iter().all(|len| len.is_multiple_of(4)) { 4 } else { 1 }
}
