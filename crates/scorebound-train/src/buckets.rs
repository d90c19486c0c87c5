//! A network's parameters as a few flat tensors.
//!
//! On a GPU every launch, allocation and exchange has a fixed cost, so neighbouring parameters
//! share a bucket and each is a view of it. On the CPU each has its own, which spares the copies.

use std::collections::HashMap;
use std::ops::Range;

use burn::module::{Module, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::tensor::{Device, Gradients, Tensor};
use scorebound_backend::{is_gpu, ops, share_out};

use crate::parameters::{Label, Parameter};

/// The values after which a shared bucket is closed: 64 MiB.
pub const BUCKET: usize = 1 << 24;
/// A view that starts and ends on a multiple of this many values needs no copy on any GPU.
const ALIGNMENT: usize = 128;

/// Where a parameter is.
#[derive(Clone, Debug)]
pub struct Place {
    pub bucket: usize,
    pub range: Range<usize>,
    /// Its length with the zeros that follow it.
    room: usize,
    pub label: Label,
    is_frozen: bool,
}

impl Place {
    pub fn view(&self, bucket: &Tensor<1>) -> Tensor<1> {
        if bucket.dims() == [self.range.len()] { bucket.clone() } else { bucket.clone().slice(self.range.clone()) }
    }
}

/// A flat gradient. Its buckets hold zeros for the parameters that have none.
#[derive(Clone, Debug)]
pub struct Gradient {
    pub buckets: Vec<Tensor<1>>,
    /// For each parameter, whether it has one.
    pub reaches: Vec<bool>,
    /// Each bucket's sum of squares, if [`Self::sum`] has computed those on the way.
    squares: Option<Vec<Tensor<1>>>,
}

impl Gradient {
    pub fn new(buckets: Vec<Tensor<1>>, reaches: Vec<bool>) -> Self {
        Self { buckets, reaches, squares: None }
    }

    /// The sum of at least one term, on `device`.
    pub fn sum(device: &Device, terms: Vec<Self>) -> Self {
        let reaches = (0..terms[0].reaches.len()).map(|at| terms.iter().any(|term| term.reaches[at])).collect();
        let mut buckets = vec![Vec::new(); terms[0].buckets.len()];
        for term in terms {
            buckets.iter_mut().zip(term.buckets).for_each(|(terms, term)| terms.push(term));
        }
        // The CPU squares each sum while it is still in the cache.
        let add = |terms| {
            let sum = ops::sum_onto(device, terms);
            let squares = (!is_gpu(device)).then(|| ops::squares(vec![sum.clone()]));
            (sum, squares)
        };
        let (buckets, squares): (_, Vec<_>) = share_out(device, buckets, add).into_iter().unzip();
        Self { buckets, reaches, squares: squares.into_iter().collect() }
    }

    /// A few values whose sum is the squared norm.
    pub fn squares(&self) -> Vec<Tensor<1>> {
        self.squares.clone().unwrap_or_else(|| vec![ops::squares(self.buckets.clone())])
    }
}

#[derive(Debug)]
pub struct Layout {
    /// In the order in which the network visits them.
    pub places: Vec<Place>,
    indices: HashMap<ParamId, usize>,
}

impl Layout {
    /// The layout of `parameters` in buckets of about `size` values.
    pub fn of(parameters: Vec<Parameter>, size: usize) -> Self {
        let mut layout = Self { places: Vec::new(), indices: HashMap::new() };
        for Parameter { id, label, is_frozen } in parameters {
            let (bucket, start) = match layout.places.last() {
                Some(last) if last.range.end < size => (last.bucket, last.range.start + last.room),
                last => (last.map_or(0, |last| last.bucket + 1), 0),
            };
            let len: usize = label.shape.iter().product();
            let room = if size == 0 { len } else { len.next_multiple_of(ALIGNMENT) };
            layout.indices.insert(id, layout.places.len());
            layout.places.push(Place { bucket, range: start..start + len, room, label, is_frozen });
        }
        layout
    }

    /// The network with placeholders for its parameters, and their values.
    pub fn strip<N: Module>(&self, network: N) -> (N, Vec<Option<Tensor<1>>>) {
        struct Strip<'a>(&'a Layout, Vec<Option<Tensor<1>>>);
        impl ModuleMapper for Strip<'_> {
            fn map_float<const D: usize>(&mut self, parameter: Param<Tensor<D>>) -> Param<Tensor<D>> {
                self.1[self.0.indices[&parameter.id]].get_or_insert_with(|| parameter.val().reshape([-1]));
                parameter.map(|value| Tensor::zeros([1; D], &value.device()))
            }
        }
        let mut strip = Strip(self, vec![None; self.places.len()]);
        (network.map(&mut strip), strip.1)
    }

    /// The buckets that hold one flat tensor for each parameter, or zeros.
    pub fn pack(&self, values: impl IntoIterator<Item = Option<Tensor<1>>>, device: &Device) -> Vec<Tensor<1>> {
        let mut values = values.into_iter();
        let pack = |places: &[Place]| {
            ops::pack(places.iter().map(|place| (values.next().flatten(), place.room)).collect(), device)
        };
        self.places.chunk_by(|a, b| a.bucket == b.bucket).map(pack).collect()
    }

    /// `frame` with these values, which are `tracked` for a backward pass, unless frozen, or not at all.
    pub fn fill<N: Module>(&self, frame: N, buckets: &[Tensor<1>], tracked: bool) -> N {
        struct Fill<'a>(&'a Layout, &'a [Tensor<1>], bool);
        impl ModuleMapper for Fill<'_> {
            fn map_float<const D: usize>(&mut self, parameter: Param<Tensor<D>>) -> Param<Tensor<D>> {
                let place = &self.0.places[self.0.indices[&parameter.id]];
                let shape: [usize; D] = place.label.shape[..].try_into().expect("a parameter keeps its rank");
                let value: Tensor<D> = place.view(&self.1[place.bucket]).reshape(shape);
                match self.2 {
                    true => Param::initialized(parameter.id, value.autodiff().set_require_grad(!place.is_frozen)),
                    false => parameter.map(|_| value),
                }
            }
        }
        frame.map(&mut Fill(self, buckets, tracked))
    }

    pub fn flatten(&self, network: &impl Module, gradients: Gradients, device: &Device) -> Gradient {
        struct Take<'a>(&'a Layout, Gradients, Vec<Option<Tensor<1>>>);
        impl ModuleVisitor for Take<'_> {
            fn visit_float<const D: usize>(&mut self, parameter: &Param<Tensor<D>>) {
                if let Some(gradient) = parameter.val().grad_remove(&mut self.1) {
                    // A parameter that is held in several fields has a gradient in each.
                    let sum = &mut self.2[self.0.indices[&parameter.id]];
                    *sum = sum.take().into_iter().chain([gradient.reshape([-1])]).reduce(Tensor::add);
                }
            }
        }
        let mut take = Take(self, gradients, vec![None; self.places.len()]);
        network.visit(&mut take);
        let reaches = take.2.iter().map(Option::is_some).collect();
        Gradient::new(self.pack(take.2, device), reaches)
    }
}
