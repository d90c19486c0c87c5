//! The variance of the default ELBO beside that of even stratification at the same cost, for
//! `answers.py`. Its arguments are a backend and a diffusers folder, and it prints JSON.

use std::path::Path;

use anyhow::{Context, Result};
use scorebound_backend::Backend;
use scorebound_data::{Item, Transform};
use scorebound_diffusion::rows::{self, dot};
use scorebound_diffusion::solver::{Scheme, Solver};
use scorebound_diffusion::{Noise, Predictor, noise_variance};
use scorebound_eval::{Estimate, Estimators, Evaluator, OdeSolver, Scoring};
use scorebound_nets::diffusers;
use serde_json::json;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const REPEATS: usize = 12;

fn main() -> Result<()> {
    let argument = |place: usize| std::env::args().nth(place).context("give a backend and a diffusers folder");
    let (backend, folder) = (argument(1)?, argument(2)?);
    let device = Backend::ALL.iter().find(|known| known.to_string() == backend).context("no such backend")?.open()?;
    let model = diffusers::open_folder(Path::new(&folder), None, device.burn())?.model;
    let points = Solver::new(&model, Noise::new(0), &[0, 1, 2, 3]).reverse_sde(Scheme::SecondOrder, 64)?.points();

    let (mut estimators, mut scoring) =
        (Estimators::new(model.signature().dim(), None), Scoring::new(&Transform::Identity));
    estimators.ode = OdeSolver::AdamsBashforth { steps: 2 };
    scoring.repeats = REPEATS;
    let draws = estimators.elbo_draws;
    let items: Vec<_> = (0..).zip(&points).map(|(index, x)| (index, Item::new(String::new(), x.clone()))).collect();
    let rows = Evaluator::new(&model, &[], estimators, 0)?.likelihood_rows(&items, &Transform::Identity, &scoring)?;

    let variance = |of_repeats: Estimate| of_repeats.stderr.powi(2) * REPEATS as f64;
    let ours = Estimate::of(rows.iter().map(|row| variance(row.elbo)));
    let even = Estimate::of((0..).zip(&points).map(|(seed, x)| variance(Estimate::of(even(&model, x, draws, seed)))));
    println!("{}", json!({ "ours": ours, "even": even, "calls": 2 * draws }));
    Ok(())
}

/// Repeats of the pointwise ELBO's integral, from one independent node in each of `draws` equal
/// strata, with the control variate in `‖z‖²`.
fn even(model: &dyn Predictor, x: &[f64], draws: usize, seed: u64) -> Vec<f64> {
    let (process, keys) = (model.signature().process, Vec::from_iter(0..REPEATS as u64));
    let solver = Solver::new(model, Noise::new(seed), &keys);
    let u = solver.upload(x.repeat(REPEATS)) / process.alpha(process.lambda_max());
    let mut control = rows::like(&u, vec![0.5; REPEATS]);
    let grid = process.grid(draws);
    let terms = grid.windows(2).zip(solver.normals("elbo", draws)).zip(0..).map(|((ends, z), stratum)| {
        let width = ends[1] - ends[0];
        let log_snr: Vec<f64> =
            solver.forked(stratum).uniform("strata").iter().map(|at| ends[0] + width * at).collect();
        let spread = |log_snr: &f64| (-(log_snr - process.lambda_max()).exp_m1()).sqrt().max(0.02);
        let offset = rows::scale(z.clone(), log_snr.iter().map(|at| noise_variance(*at).sqrt() * spread(at)));
        let [plus, minus] = [1.0, -1.0].map(|sign| {
            solver.predict(u.clone() + offset.clone() * sign, &log_snr).expect("the model has answered before")
        });
        let (mean, odd, energy) = ((plus.clone() + minus.clone()) * 0.5, (plus - minus) * 0.5, dot(&z, &z));
        let quadratic = rows::scale(dot(&odd, &z), log_snr.iter().map(|at| spread(at).recip())) - dot(&odd, &odd) * 0.5;
        let control = std::mem::replace(&mut control, (quadratic.clone() / energy.clone()).clamp(0.0, 0.5));
        (dot(&mean, &mean) * 0.5 - quadratic + control * (energy - x.len() as f64)) * width
    });
    rows::read_columns(terms.collect()).iter().map(|terms| terms.iter().sum()).collect()
}
