//! A network's parameters under diffusers' names: drawn afresh, read from a file, and written out.
//!
//! Files keep PyTorch's layouts, `[outputs, inputs]` and `[outputs, inputs, k, k]`. In memory the
//! outputs come last, as the backend's operations want them.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use burn::module::{Module, ModuleVisitor, Param, ParamId};
use burn::tensor::{DType, Device, Tensor, TensorData};
use pytorch_reader::PytorchReader;
use rand::RngExt;
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use scorebound_diffusion::Noise;

use crate::ModelError;
use crate::error::{InFile, require};

/// The most parameters in a network: 16 GiB of them.
const MOST_PARAMETERS: usize = 1 << 32;

/// Tensors by name, in `f32` and PyTorch's layouts.
pub type Named = BTreeMap<String, TensorData>;

/// How a parameter starts.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    Constant(f32),
    /// Uniform within plus or minus this.
    Within(f32),
    /// The same for a matrix, but 0 for the inputs that are marked.
    Without(f32, &'a [bool]),
    /// These values, in PyTorch's layout.
    At(&'a [f64]),
}

enum Origin {
    Drawn(Noise),
    Stored(Named),
    /// Placeholders, of which only the sizes are added up.
    Counted,
}

/// Hands the layers their parameters, and remembers the name of each.
pub struct Source {
    origin: Origin,
    device: Device,
    names: HashMap<ParamId, String>,
    count: usize,
}

impl Source {
    pub fn drawn(seed: u64, device: &Device) -> Self {
        Self::new(Origin::Drawn(Noise::new(seed)), device)
    }

    pub fn stored(tensors: Named, device: &Device) -> Self {
        Self::new(Origin::Stored(tensors), device)
    }

    pub fn counting(device: &Device) -> Self {
        Self::new(Origin::Counted, device)
    }

    /// The values that were handed out.
    pub fn count(&self) -> usize {
        self.count
    }

    fn new(origin: Origin, device: &Device) -> Self {
        Self { origin, device: device.clone(), names: HashMap::new(), count: 0 }
    }

    /// The parameter `name`, whose `shape` is given in PyTorch's layout.
    pub fn take<const D: usize>(
        &mut self,
        name: String,
        shape: [usize; D],
        start: Start,
    ) -> Result<Param<Tensor<D>>, ModelError> {
        let len = shape.iter().fold(1, |len: usize, &side| len.saturating_mul(side));
        self.count = self.count.saturating_add(len);
        require!(len > 0, "tensor `{name}` would be empty");
        require!(self.count <= MOST_PARAMETERS, "the network would have more than {MOST_PARAMETERS} parameters");
        let data = match (&mut self.origin, start) {
            (Origin::Stored(tensors), _) => {
                let data = tensors
                    .remove(&name)
                    .ok_or_else(|| ModelError::Invalid(format!("the weights lack tensor `{name}`")))?;
                let found = data.shape().to_vec();
                require!(found == shape, "tensor `{name}` has shape {found:?}, but the config needs {shape:?}");
                data
            }
            (Origin::Counted, _) => return Ok(Param::from_tensor(Tensor::zeros([1; D], &self.device))),
            (Origin::Drawn(_), Start::At(values)) => TensorData::new(values.to_vec(), shape).convert::<f32>(),
            (Origin::Drawn(_), Start::Constant(value)) => TensorData::new(vec![value; len], shape),
            (Origin::Drawn(noise), Start::Within(bound) | Start::Without(bound, _)) => {
                let mut stream = noise.stream("weights", self.names.len() as u64, 0);
                let is_zero = |at: usize| matches!(start, Start::Without(_, inputs) if inputs[at % inputs.len()]);
                let drawn = (0..len).map(|at| (at, stream.random_range(-bound..bound)));
                TensorData::new(drawn.map(|(at, value)| if is_zero(at) { 0.0 } else { value }).collect(), shape)
            }
        };
        let data = permute::<D>(
            data,
            [[0].as_slice(), &[1, 0], &[], &[2, 3, 1, 0]][D - 1].try_into().expect("a rank of 1, 2 or 4"),
        );
        // Flat, since a GPU would pad the rows of anything else, and apart from the passing tensors,
        // since each of their allocations searches all that share their pool.
        let (dims, flat) = (data.dims(), data.reshape([len]).into_data());
        let flat = self.device.memory_persistent_allocations(flat, |flat| Tensor::<1>::from_data(flat, &self.device));
        let parameter = Param::from_tensor(flat.reshape(dims));
        self.names.insert(parameter.id, name);
        Ok(parameter)
    }

    /// The names that were handed out, if no stored tensor is left over.
    pub fn finish(self) -> Result<HashMap<ParamId, String>, ModelError> {
        if let Origin::Stored(spare) = &self.origin {
            let shown: Vec<&str> = spare.keys().take(4).map(String::as_str).collect();
            require!(
                spare.is_empty(),
                "the config has no place for {} of the tensors: `{}`",
                spare.len(),
                shown.join("`, `")
            );
        }
        Ok(self.names)
    }
}

fn permute<const D: usize>(data: TensorData, axes: [usize; D]) -> Tensor<D> {
    Tensor::<D>::from_data(data, &Device::flex()).permute(axes)
}

/// The parameters of `module` under these names.
pub fn collect(module: &impl Module, names: &HashMap<ParamId, String>) -> Named {
    struct Collector<'a>(&'a HashMap<ParamId, String>, Named);
    impl ModuleVisitor for Collector<'_> {
        fn visit_float<const D: usize>(&mut self, parameter: &Param<Tensor<D>>) {
            let axes = [[0].as_slice(), &[1, 0], &[], &[3, 2, 0, 1]][D - 1].try_into().expect("a rank of 1, 2 or 4");
            let data = permute::<D>(scorebound_backend::read(parameter.val()), axes).into_data();
            self.1.insert(self.0[&parameter.id].clone(), data);
        }
    }
    let mut collector = Collector(names, Named::new());
    module.visit(&mut collector);
    collector.1
}

/// Reads safetensors, or PyTorch's own format if the name ends in `.bin`.
pub fn read(path: &Path) -> Result<Named, ModelError> {
    scorebound_files::check_not_pointer(path).in_file(path)?;
    let convert = |name: &str, dtype: String, shape: &[usize], bytes: Vec<u8>| {
        let dtype = match dtype.as_str() {
            "F16" => DType::F16,
            "BF16" => DType::BF16,
            "F32" => DType::F32,
            "F64" => DType::F64,
            other => return Err(format!("tensor `{name}` has type {other}, which is not a supported float")),
        };
        let data = TensorData::from_bytes_vec(bytes, shape.to_vec(), dtype).convert::<f32>();
        match data.as_slice::<f32>() {
            Ok(values) if values.iter().fold(true, |all, value| all & value.is_finite()) => Ok((name.to_owned(), data)),
            _ => Err(format!("tensor `{name}` has values that are not finite")),
        }
    };
    if path.extension().is_some_and(|extension| extension == "bin") {
        let reader = PytorchReader::new(path).in_file(path)?;
        let tensors = reader.tensors().iter().map(|(name, tensor)| {
            convert(
                name,
                format!("{:?}", tensor.dtype()),
                tensor.shape(),
                tensor.read().map_err(|error| error.to_string())?,
            )
        });
        tensors.collect::<Result<_, _>>().in_file(path)
    } else {
        let bytes = std::fs::read(path).in_file(path)?;
        let file = SafeTensors::deserialize(&bytes)
            .map_err(|error| format!("not a whole safetensors file ({error})"))
            .in_file(path)?;
        let tensors = file.iter().map(|(name, tensor)| {
            convert(name, format!("{:?}", tensor.dtype()), tensor.shape(), tensor.data().to_vec())
        });
        tensors.collect::<Result<_, _>>().in_file(path)
    }
}

/// The bytes of a safetensors file.
pub fn serialize(tensors: &Named) -> Vec<u8> {
    let views = tensors.iter().map(|(name, data)| {
        (name, TensorView::new(Dtype::F32, data.shape().to_vec(), data.as_bytes()).expect("the shape fits the bytes"))
    });
    safetensors::serialize(views, Some([("format".into(), "pt".into())].into())).expect("the views are valid")
}
