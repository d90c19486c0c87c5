//! The instruction set, chosen at run time, and a vector type that reads like a number.

use std::f32::consts::LOG2_E;
use std::mem::MaybeUninit;
use std::ops::{Add, Div, Mul, Sub};
use std::sync::LazyLock;

use pulp::Simd;

/// An instruction set that this processor has been seen to support.
#[derive(Clone, Copy, Debug)]
pub enum InstructionSet {
    #[cfg(target_arch = "x86_64")]
    Avx512(pulp::x86::V4),
    #[cfg(target_arch = "x86_64")]
    Avx2(pulp::x86::V3),
    #[cfg(target_arch = "aarch64")]
    Neon(pulp::aarch64::Neon),
    Portable,
}

impl InstructionSet {
    /// All that this processor runs, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        [
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V4::try_new().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V3::try_new().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            pulp::aarch64::Neon::try_new().map(Self::Neon),
            Some(Self::Portable),
        ]
        .into_iter()
        .flatten()
    }

    /// The fastest, or the one that `SCOREBOUND_SIMD` names.
    pub fn chosen() -> Result<Self, String> {
        static CHOSEN: LazyLock<Result<InstructionSet, String>> =
            LazyLock::new(|| InstructionSet::named(&std::env::var("SCOREBOUND_SIMD").unwrap_or_default()));
        CHOSEN.clone()
    }

    fn named(name: &str) -> Result<Self, String> {
        let plain = |name: &str| name.to_lowercase().replace(['-', ' '], "");
        Self::available().find(|set| name.is_empty() || plain(set.name()) == plain(name)).ok_or_else(|| {
            let names = Vec::from_iter(Self::available().map(|set| plain(set.name())));
            format!("SCOREBOUND_SIMD is `{name}`, and this processor has {}", names.join(", "))
        })
    }

    /// [`Self::chosen`], of which opening a device reports any fault.
    pub fn best() -> Self {
        Self::chosen().unwrap_or(Self::Portable)
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "AVX2",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "NEON",
            Self::Portable => "no SIMD",
        }
    }
}

/// Compiles `$body` once for each instruction set, with `$simd` bound to its token, and runs the
/// copy for `$set`. Only code inlined into the body gets the wider instructions, so whatever it
/// calls is `#[inline(always)]`, and vectors stay out of closures.
///
/// The body takes what it uses by value, as a `move` closure does. If it borrowed a size or a stride, the compiler
/// would read that from memory again after every store.
macro_rules! vectorized {
    ($set:expr, |$simd:ident| $body:expr) => {{
        use $crate::kernels::simd::InstructionSet;
        match $set {
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512($simd) => {
                vectorized!(@with "avx512f,avx512bw,avx512cd,avx512dq,avx512vl,bmi1,bmi2,lzcnt", $body)
            }
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2($simd) => vectorized!(@with "avx2,fma,bmi1,bmi2,lzcnt", $body),
            #[cfg(target_arch = "aarch64")]
            InstructionSet::Neon($simd) => vectorized!(@with "neon", $body),
            InstructionSet::Portable => {
                let $simd = pulp::Scalar128b;
                $body
            }
        }
    }};
    (@with $features:literal, $body:expr) => {{
        // A function of the caller's own, unlike pulp's, shows in a profile under the caller's name.
        #[target_feature(enable = $features)]
        fn vectors<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        let work = $crate::kernels::simd::once(#[inline(always)] move || $body);
        #[allow(unsafe_code)]
        // SAFETY: pulp gives out a set's token only where the processor has all of these features.
        let result = unsafe { vectors(work) };
        result
    }};
}
pub(crate) use vectorized;

/// Makes a closure `FnOnce` and no more. Any other is called through a shim that is not inlined,
/// which loses the instruction set and makes a kernel thirty times slower.
#[inline(always)]
pub fn once<T, F: FnOnce() -> T>(closure: F) -> F {
    closure
}

/// The lanes of the widest instruction set. Scratch rows are padded to a multiple of it.
pub const MAX_LANES: usize = 16;

/// One register of `f32`.
#[derive(Clone, Copy)]
pub struct Vector<S: Simd>(S, S::f32s);

impl<S: Simd> Vector<S> {
    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        Self(simd, simd.splat_f32s(value))
    }

    /// The first values of `from`, with zeros after its end.
    #[inline(always)]
    pub fn load(simd: S, from: &[f32]) -> Self {
        match from.get(..S::F32_LANES) {
            Some(whole) => Self(simd, bytemuck::pod_read_unaligned(bytemuck::cast_slice(whole))),
            None => Self(simd, simd.partial_load_f32s(from)),
        }
    }

    /// The first `width` values at `from`, with zeros after them.
    ///
    /// # Safety
    ///
    /// `from` must be valid for them.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub unsafe fn read(simd: S, from: *const f32, width: usize) -> Self {
        // SAFETY: the caller vouches for `from`.
        unsafe {
            if width == S::F32_LANES {
                Self(simd, from.cast::<S::f32s>().read_unaligned())
            } else {
                Self(simd, simd.partial_load_f32s(std::slice::from_raw_parts(from, width)))
            }
        }
    }

    /// Writes as many lanes as `to` has room for.
    #[inline(always)]
    pub fn store(self, to: &mut [f32]) {
        match to.get_mut(..S::F32_LANES) {
            Some(whole) => whole.copy_from_slice(bytemuck::cast_slice(&[self.1])),
            None => self.0.partial_store_f32s(to, self.1),
        }
    }

    /// Writes the first `width` lanes.
    ///
    /// # Safety
    ///
    /// `to` must be valid for them. They need not be initialised.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub unsafe fn write(self, to: *mut f32, width: usize) {
        let lanes = [self.1];
        // SAFETY: the caller vouches for `to`, and the slice has `width` values.
        unsafe { to.copy_from_nonoverlapping(bytemuck::cast_slice::<_, f32>(&lanes)[..width].as_ptr(), width) };
    }

    /// Fills `to`, which is no longer than a vector.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub fn initialise(self, to: &mut [MaybeUninit<f32>]) {
        // SAFETY: the slice is valid for its length.
        unsafe { self.write(to.as_mut_ptr().cast(), to.len()) }
    }

    /// Adds as many lanes as `to` has room for.
    #[inline(always)]
    pub fn add_to(self, to: &mut [f32]) {
        (self + Self::load(self.0, to)).store(to);
    }

    /// `self · factor + term`.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(self.0, self.0.mul_add_e_f32s(self.1, factor.1, term.1))
    }

    /// `self · factor + term`, for a constant factor.
    #[inline(always)]
    pub fn scale_add(self, factor: f32, term: Self) -> Self {
        self.mul_add(Self::splat(self.0, factor), term)
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self(self.0, self.0.sqrt_f32s(self.1))
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        self.0.reduce_sum_f32s(self.1)
    }

    /// `eˣ`. It saturates at `e^±60`, so that products of its results are not subnormal, which is slow.
    #[inline(always)]
    pub fn exp(self) -> Self {
        self.exp2_of_multiple(LOG2_E)
    }

    /// `2^(factor·x)` as `2ⁿ·2ʳ` with `|r| ≤ ½`, for `x` held within ±60.
    #[inline(always)]
    fn exp2_of_multiple(self, factor: f32) -> Self {
        // Adding this rounds to an integer, which then sits in the low bits.
        const ROUND: f32 = (3 << 22) as f32;
        // Of the polynomials of degree 5 through (0, 1), this is the closest to 2ʳ. Its relative error is 1.1e-7.
        #[allow(clippy::approx_constant)]
        const COEFFICIENTS: [f32; 6] = [0.001_326_472_7, 0.009_671_513, 0.055_507_336, 0.240_222_42, 0.693_147, 1.0];
        let simd = self.0;
        let floored = simd.max_f32s(self.1, simd.splat_f32s(-60.0));
        let x = Self(simd, simd.min_f32s(floored, simd.splat_f32s(60.0)));
        let rounded = x.scale_add(factor, Self::splat(simd, ROUND));
        let r = x.scale_add(factor, Self::splat(simd, ROUND) - rounded);
        let mut power = Self::splat(simd, COEFFICIENTS[0]);
        for coefficient in &COEFFICIENTS[1..] {
            power = power.mul_add(r, Self::splat(simd, *coefficient));
        }
        let exponent = simd.mul_u32s(simd.transmute_u32s_f32s(rounded.1), simd.splat_u32s(1 << 23));
        let bits = simd.add_u32s(simd.transmute_u32s_f32s(power.1), exponent);
        Self(simd, simd.transmute_f32s_u32s(bits))
    }

    #[inline(always)]
    pub fn silu(self) -> Self {
        self / (self.exp2_of_multiple(-LOG2_E) + 1.0)
    }

    /// The derivative of [`Self::silu`].
    #[inline(always)]
    pub fn silu_slope(self) -> Self {
        let one = Self::splat(self.0, 1.0);
        let sigmoid = one / (self.exp2_of_multiple(-LOG2_E) + one);
        sigmoid * self.mul_add(one - sigmoid, one)
    }
}

macro_rules! arithmetic {
    ($($operator:ident $method:ident $instruction:ident),*) => {$(
        impl<S: Simd> $operator for Vector<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$instruction(self.1, other.1))
            }
        }

        impl<S: Simd> $operator<f32> for Vector<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(Self::splat(self.0, other))
            }
        }
    )*};
}
arithmetic!(Add add add_f32s, Sub sub sub_f32s, Mul mul mul_f32s, Div div div_f32s);

/// The start of each vector in a row of `len` values.
#[inline(always)]
pub fn starts<S: Simd>(_: S, len: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(S::F32_LANES)).map(|index| index * S::F32_LANES)
}

/// Calls `visit` with the start and the width of each vector in a row of `len` values. Whole vectors
/// have a copy of it to themselves, in which the width is a constant.
#[inline(always)]
pub fn each_vector<S: Simd>(_: S, len: usize, mut visit: impl FnMut(usize, usize)) {
    let whole = len / S::F32_LANES;
    for index in 0..whole {
        visit(index * S::F32_LANES, S::F32_LANES);
    }
    if !len.is_multiple_of(S::F32_LANES) {
        visit(whole * S::F32_LANES, len % S::F32_LANES);
    }
}

/// Starts to bring the cache line of `values[at]` near, if there is one. Processors foresee runs, but not strides.
#[inline(always)]
pub fn prefetch(values: &[f32], at: usize) {
    prefetch_address(values.as_ptr().wrapping_add(at));
}

/// [`prefetch`] of any address.
#[inline(always)]
pub fn prefetch_address(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: every x86-64 processor has SSE, and a prefetch of any address is harmless.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// [`prefetch`] for a value that will be written. Other cores drop their copies now, so the store need not wait.
#[inline(always)]
pub fn prefetch_to_write(values: &[f32], at: usize) {
    let address = values.as_ptr().wrapping_add(at);
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: a prefetch of any address is harmless, and processors from before this instruction skip it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exponential_is_as_exact_as_its_argument() {
        for set in InstructionSet::available() {
            for x in (-6000..=6000).map(|hundredths| hundredths as f32 / 100.0) {
                let mut power = [0.0];
                let to = &mut power;
                vectorized!(set, |simd| Vector::splat(simd, x).exp().store(to));
                let error = (f64::from(power[0]) / f64::from(x).exp() - 1.0).abs() as f32;
                assert!(error <= f32::EPSILON * (2.0 + x.abs() / 2.0), "{}: e^{x} is off by {error}", set.name());
            }
        }
    }
}
