//! The mode of the denoising density `p(x₀ | x_t)`, and the curve that leads to it (Theorem 5).

mod curve;
mod field;
mod search;

use scorebound_data::Transform;
use scorebound_diffusion::{PredictError, noise_variance};
use serde::{Deserialize, Serialize};

use crate::{EvalError, Evaluator, Sampler};
use field::{Field, Point};
use search::Posterior;

/// A network's derivatives take 2D + 1 calls, and a D × D Hessian.
const MOST_NETWORK_DIMENSIONS: usize = 64;
/// Steps of λ at which the curves are kept and the global mode is sought.
const STEPS: usize = 96;
/// Nodes on an axis of the picture.
const PICTURE_SIDE: usize = 81;

/// Where the curves from one noisy point end, in `x`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Modes {
    /// The end of the mode-tracking ODE (eq. 16), unless A turned singular.
    pub mode: Option<Vec<f64>>,
    /// The λ at which A turned singular: the mode that was followed vanished or split.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub singular_at: Option<f64>,
    /// The end of the high-density ODE (eq. 18).
    pub high_density: Vec<f64>,
    /// The global mode by search, for D ≤ 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub global_mode: Option<Vec<f64>>,
    /// The λ at which the global mode jumps (appendix J), for D ≤ 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jumps: Option<Vec<f64>>,
    /// What a picture needs, for D ≤ 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub curves: Option<ModeCurves>,
}

/// The three curves over the denoising density, in `x`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModeCurves {
    /// The λ of each point of the curves.
    pub lambda: Vec<f64>,
    /// The mode-tracking ODE, as far as it gets.
    pub mode: Vec<Vec<f64>>,
    /// The high-density ODE.
    pub high_density: Vec<Vec<f64>>,
    /// The global mode.
    pub global_mode: Vec<Vec<f64>>,
    /// The ends of each axis of `density`.
    pub extent: Vec<[f64; 2]>,
    /// The denoising density over its largest value, on even nodes. In one dimension it has a row
    /// for each λ but the first; in two, one for each node of the second axis, at `λ_max`.
    pub density: Vec<Vec<f32>>,
}

impl Modes {
    /// The same points in the units of data that `transform` standardised.
    pub fn in_units(mut self, transform: &Transform) -> Self {
        if let Some(curves) = &mut self.curves {
            let [low, high] =
                [0, 1].map(|end| transform.invert(&curves.extent.iter().map(|axis| axis[end]).collect::<Vec<_>>()));
            curves.extent = low.into_iter().zip(high).map(Into::into).collect();
        }
        let curves = self
            .curves
            .iter_mut()
            .flat_map(|curves| [&mut curves.mode, &mut curves.high_density, &mut curves.global_mode])
            .flatten();
        curves
            .chain(&mut self.mode)
            .chain([&mut self.high_density])
            .chain(&mut self.global_mode)
            .for_each(|x| *x = transform.invert(x));
        self
    }
}

impl Evaluator<'_> {
    /// Tracks the mode from the point `x` at this λ.
    pub fn modes(&self, x: &[f64], log_snr: f64) -> Result<Modes, EvalError> {
        let (process, dim, solver) = (self.process(), self.dim(), self.solver(&[0]).with_probes(None));
        let field = Field { solver: &solver, formula: self.closed_form() };
        let refuse = |why: String| Err(EvalError::Settings(why));
        if field.formula.is_none() && dim > MOST_NETWORK_DIMENSIONS {
            return refuse(format!(
                "the mode of a network is tracked in at most {MOST_NETWORK_DIMENSIONS} dimensions, and this one has {dim}; sample with ‘sampler’ high-density instead"
            ));
        }
        if x.len() != dim || !x.iter().all(|x| x.abs() < 1e12) {
            return refuse(format!("the point must be {dim} finite numbers, one for each of the model's dimensions"));
        }
        if !(process.lambda_min()..process.lambda_max()).contains(&log_snr) {
            return refuse(format!(
                "λ must be at least {:.3} and below {:.3}, the model's range",
                process.lambda_min(),
                process.lambda_max()
            ));
        }
        let nodes = process.narrowed(Some(log_snr), None).expect("λ is within the range").grid(STEPS);
        let in_x = |curve: Vec<Point>| {
            curve
                .iter()
                .zip(&nodes)
                .map(|(u, &log_snr)| (u * process.alpha(log_snr)).data.into())
                .collect::<Vec<Vec<f64>>>()
        };
        let start = Point::from_column_slice(x) / process.alpha(log_snr);
        let curve::Curve { points: mode, singular_at } = curve::mode(field, &start, &nodes)?;
        let (mode, high_density) = (in_x(mode), in_x(curve::high_density(field, &start, &nodes)?.points));
        let end = high_density.get(STEPS).ok_or_else(|| EvalError::NotFinite(vec!["the high-density curve".into()]))?;
        let mut modes = Modes {
            mode: mode.get(STEPS).cloned(),
            singular_at,
            high_density: end.clone(),
            global_mode: None,
            jumps: None,
            curves: None,
        };
        if dim > 2 {
            return Ok(modes);
        }

        let samples = self.sample(&Sampler::Sde, &(0..256).collect::<Vec<_>>())?;
        let clean = samples.iter().map(|row| &row.x).chain([end]).chain(&modes.mode);
        let posterior =
            Posterior { field, noisy: start, noisy_variance: noise_variance(log_snr), data: enclose(clean.clone()) };
        let (global_mode, jumps) = posterior.curve(&nodes)?;
        let global_mode = in_x(global_mode);

        let shown = enclose(clean.chain(&global_mode).chain(&high_density));
        let picture = |&log_snr: &f64| {
            let surface = posterior.surface(
                &shown.each_ref().map(|corner| corner / process.alpha(log_snr)),
                PICTURE_SIDE,
                log_snr,
            )?;
            let top = surface.iter().fold(f64::MIN, |top, node| node.1.max(top));
            let share = |node: &(Point, f64)| (1e3 * (node.1 - top).exp() as f32).round() / 1e3;
            Ok(surface.chunks(PICTURE_SIDE).map(|row| row.iter().map(share).collect()).collect::<Vec<Vec<f32>>>())
        };
        let density = nodes[if dim == 1 { 1 } else { STEPS }..]
            .iter()
            .map(picture)
            .collect::<Result<Vec<_>, PredictError>>()?
            .concat();
        let extent = (0..dim).map(|axis| [shown[0][axis], shown[1][axis]]).collect();
        modes.global_mode = Some(global_mode[STEPS].clone());
        modes.jumps = Some(jumps);
        modes.curves = Some(ModeCurves { lambda: nodes, mode, high_density, global_mode, extent, density });
        Ok(modes)
    }
}

/// Two corners of a box a little larger than the points' own.
fn enclose<'a>(points: impl Iterator<Item = &'a Vec<f64>>) -> [Point; 2] {
    let boxes = points.map(|point| [(); 2].map(|()| Point::from_column_slice(point)));
    let [low, high] = boxes.reduce(|[low, high], [a, b]| [low.inf(&a), high.sup(&b)]).expect("there are points");
    let margin = (&high - &low) * 0.08;
    [low - &margin, high + margin]
}
