//! Layers with parameters, over the backend's operations. Images are channels-last.

use burn::module::{Module, Param};
use burn::tensor::Tensor;
use scorebound_backend::ops::{self, Activation, Products, Window};

use crate::ModelError;
use crate::error::require;
use crate::weights::{Source, Start};

/// PyTorch's start for weights and biases, or zeros for the last layer of a branch, so that the
/// branch begins as the identity.
fn start(fan_in: usize, ends_branch: bool) -> Start<'static> {
    if ends_branch { Start::Constant(0.0) } else { Start::Within((fan_in as f32).sqrt().recip()) }
}

#[derive(Module, Debug)]
pub struct Linear {
    weight: Param<Tensor<2>>,
    bias: Param<Tensor<1>>,
}

impl Linear {
    pub fn new(
        source: &mut Source,
        name: &str,
        [inputs, outputs]: [usize; 2],
        ends_branch: bool,
    ) -> Result<Self, ModelError> {
        let start = start(inputs, ends_branch);
        Ok(Self {
            weight: source.take(format!("{name}.weight"), [outputs, inputs], start)?,
            bias: source.take(format!("{name}.bias"), [outputs], start)?,
        })
    }

    /// A layer that starts with no weight on the inputs that are marked.
    pub fn without(source: &mut Source, name: &str, inputs: &[bool], outputs: usize) -> Result<Self, ModelError> {
        let bound = (inputs.len() as f32).sqrt().recip();
        Ok(Self {
            weight: source.take(format!("{name}.weight"), [outputs, inputs.len()], Start::Without(bound, inputs))?,
            bias: source.take(format!("{name}.bias"), [outputs], Start::Within(bound))?,
        })
    }

    /// `x` with 0 for the inputs that have no weight, so that training gives them none.
    pub fn used(&self, x: Tensor<2>) -> Tensor<2> {
        let weight = self.weight();
        if !weight.is_tracked() {
            return x;
        }
        x * weight.without_autodiff().abs().sum_dim(1).sign().transpose()
    }

    pub fn forward(&self, x: Tensor<2>, residual: Option<Tensor<2>>, products: Products) -> Tensor<2> {
        products.linear(x, self.weight.val(), self.bias.val(), residual)
    }

    /// `[inputs, outputs]`.
    pub fn weight(&self) -> Tensor<2> {
        self.weight.val()
    }

    /// The weights and the bias of this layer followed by the product with `weights` and the sum with `bias`.
    pub fn then(&self, weights: Tensor<2>, bias: Option<Tensor<1>>) -> (Tensor<2>, Tensor<1>) {
        let zeros = Tensor::zeros([weights.dims()[1]], (&weights.device(), weights.dtype()));
        let shift = ops::linear(self.bias().unsqueeze(), weights.clone(), bias.unwrap_or(zeros.clone()), None);
        (ops::linear(self.weight(), weights, zeros, None), shift.flatten(0, 1))
    }

    pub fn bias(&self) -> Tensor<1> {
        self.bias.val()
    }

    /// Adds `shift` to the result. It has one row for all, or one for each.
    pub fn forward_shifted(&self, x: Tensor<2>, shift: Tensor<2>, products: Products) -> Tensor<2> {
        match shift.dims() {
            [1, len] => products.linear(x, self.weight.val(), shift.reshape([len]) + self.bias.val(), None),
            _ => self.forward(x, Some(shift), products),
        }
    }
}

#[derive(Module, Debug)]
pub struct Conv {
    weight: Param<Tensor<4>>,
    bias: Param<Tensor<1>>,
    #[module(skip)]
    window: Window,
}

impl Conv {
    /// A convolution that keeps the image's size.
    pub fn new(
        source: &mut Source,
        name: &str,
        [inputs, outputs]: [usize; 2],
        kernel: usize,
        ends_branch: bool,
    ) -> Result<Self, ModelError> {
        let start = start(inputs * kernel * kernel, ends_branch);
        Ok(Self {
            weight: source.take(format!("{name}.weight"), [outputs, inputs, kernel, kernel], start)?,
            bias: source.take(format!("{name}.bias"), [outputs], start)?,
            window: Window::new(1, [kernel / 2; 2]),
        })
    }

    pub fn with_window(self, window: Window) -> Self {
        Self { window, ..self }
    }

    pub fn forward(&self, x: Tensor<4>, residual: Option<Tensor<4>>, products: Products) -> Tensor<4> {
        products.conv2d(x, self.weight.val(), self.bias.val().unsqueeze(), residual, self.window)
    }

    /// Repeats each pixel 2×2 times first. The convolution is 3×3 and keeps the size.
    pub fn forward_upsampled(&self, x: Tensor<4>, products: Products) -> Tensor<4> {
        products.upsampling_conv2d(x, self.weight.val(), self.bias.val())
    }

    /// Adds `shift` to each pixel of the result. It has one row for all images, or one for each.
    pub fn forward_shifted(&self, x: Tensor<4>, shift: Tensor<2>, products: Products) -> Tensor<4> {
        products.conv2d(x, self.weight.val(), shift + self.bias.val().unsqueeze(), None, self.window)
    }
}

#[derive(Module, Debug)]
pub struct GroupNorm {
    weight: Param<Tensor<1>>,
    bias: Param<Tensor<1>>,
    groups: usize,
    epsilon: f64,
}

impl GroupNorm {
    pub fn new(
        source: &mut Source,
        name: &str,
        channels: usize,
        groups: usize,
        epsilon: f64,
    ) -> Result<Self, ModelError> {
        require!(channels.is_multiple_of(groups), "{groups} groups do not divide the {channels} channels of `{name}`");
        Ok(Self {
            weight: source.take(format!("{name}.weight"), [channels], Start::Constant(1.0))?,
            bias: source.take(format!("{name}.bias"), [channels], Start::Constant(0.0))?,
            groups,
            epsilon,
        })
    }

    /// γ.
    pub fn weight(&self) -> Tensor<1> {
        self.weight.val()
    }

    pub fn forward(&self, x: Tensor<4>, then: Activation) -> Tensor<4> {
        ops::group_norm(x, [self.weight.val(), self.bias.val()], self.groups, self.epsilon, then)
    }
}
