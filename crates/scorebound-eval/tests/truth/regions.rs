//! Densities tracked along every dynamics, and the landscape's experiments, on mixtures.

use scorebound_data::{Item, Transform};
use scorebound_diffusion::solver::{Dynamics, Scheme, Solver, Trajectory};
use scorebound_diffusion::{Mixture, Noise, Process, Scaling};
use scorebound_eval::{Estimate, Sampler, Variation};

use crate::models::*;

fn errors(model: &Mixture, trajectory: &Trajectory) -> Vec<f64> {
    let points = trajectory.points();
    points
        .iter()
        .zip(trajectory.log_density())
        .map(|(x, tracked)| tracked - model.log_density(x, trajectory.log_snr()))
        .collect()
}

/// The RMS error of the density that `first` and then `second` track, less the prior's own error.
fn tracking_error(first: Dynamics, second: Dynamics, steps: usize) -> f64 {
    let (model, keys) = (plane(), keys(64));
    let solver = Solver::new(&model, Noise::new(0), &keys);
    let end = solver
        .forked(0)
        .advance(solver.advance(solver.prior(), first, -1.0, steps).unwrap(), second, 10.0, steps)
        .unwrap();
    rms(errors(&model, &end).iter().zip(errors(&model, &solver.prior())).map(|(end, prior)| end - prior))
}

#[test]
fn every_tracked_density_converges_to_the_true_one() {
    // Along a noisy path the error falls with the root of the step, and otherwise with its square.
    // Without Milstein's term, Euler's is up to √(D·δ·20/2), which is 0.32 at 4,096 steps.
    let euler = Dynamics::Sde(Scheme::Euler);
    let noisy = [Dynamics::Sde(Scheme::SecondOrder), Dynamics::Stochastic(0.1), Dynamics::Stochastic(1.5)]
        .map(|both| (both, both, 2.8, 0.2));
    let smooth = [Dynamics::Ode, Dynamics::Stochastic(0.0), Dynamics::HighDensity]
        .map(|second| (Dynamics::Ode, second, 100.0, 1e-4));
    let mixed = [
        (Dynamics::Sde(Scheme::SecondOrder), Dynamics::HighDensity, 2.8, 0.1),
        (Dynamics::Ode, Dynamics::Guided(0.5), 8.0, 1e-3),
    ];
    for (first, second, least_gain, most) in
        noisy.into_iter().chain(smooth).chain(mixed).chain([(euler, euler, 2.8, 0.32)])
    {
        let [coarse, fine] = [256, 4096].map(|steps| tracking_error(first, second, steps));
        println!("{first:?} then {second:?}: {coarse:.2e}, {fine:.2e}");
        assert!(fine < most && coarse / fine > least_gain, "{first:?} then {second:?}: {coarse} and {fine}");
    }
}

#[test]
fn the_forward_tracker_converges_to_the_true_density() {
    // From λ = −24 the prior's error is below 1e-5.
    let (model, keys) =
        (plane().with_process(Process::new(Scaling::VariancePreserving, -24.0, 10.0).unwrap()), keys(64));
    let points: Vec<_> = keys.iter().map(|&key| model.draw(Noise::new(1), key)).collect();
    let error = |steps| {
        let tracked = Solver::new(&model, Noise::new(0), &keys).forward_log_likelihood(&points, steps).unwrap();
        rms(points.iter().zip(tracked).map(|(x, tracked)| tracked - model.log_density(x, 10.0)))
    };
    let [coarse, fine] = [256, 4096].map(error);
    assert!(fine < 0.1 && coarse / fine > 2.8, "{coarse} and {fine}");
}

#[test]
fn every_stochasticity_samples_the_same_law() {
    let model = two_peaks();
    for stochasticity in [0.0, 0.2, 2.0] {
        let rows = evaluator(&model, 256, 0).sample(&Sampler::Stochastic { stochasticity }, &keys(4000)).unwrap();
        assert_covers(Estimate::of(rows.iter().map(|row| row.x[0])), 0.75, "mean");
        assert_covers(Estimate::of(rows.iter().map(|row| row.x[0].powi(2))), 2.075, "second moment");
    }
    let [half, usual] = [Sampler::Stochastic { stochasticity: 0.5 }, Sampler::Sde]
        .map(|sampler| evaluator(&model, 32, 0).sample(&sampler, &[0]).unwrap());
    assert_eq!(half, usual);
}

#[test]
fn guidance_moves_the_density_by_its_strength() {
    // With no signal to speak of, a gain in log-density stays as it is to the end. Φ⁻¹(0.8413…) = 1.
    let model = gaussian(0.0, &[1.0; 200], 1.0);
    let sample = |sampler: &Sampler| evaluator(&model, 512, 0).sample(sampler, &keys(4)).unwrap();
    for (quantile, gain) in [(0.841_344_746, 20.0), (0.158_655_254, -20.0), (0.5, 0.0)] {
        for (guided, plain) in
            sample(&Sampler::Guided { quantile, window: [-9.0, -7.0] }).iter().zip(sample(&Sampler::Ode))
        {
            assert_near(guided.log_p_true.unwrap() - plain.log_p_true.unwrap(), gain, 0.05, "true gain");
            assert_near(guided.log_density - plain.log_density, gain, 0.05, "tracked gain");
        }
    }
}

#[test]
fn on_a_gaussian_no_ordinary_sample_beats_the_high_density_one() {
    // The denoising density is Gaussian, so a sample lies D/2 nats below its mode on average.
    let model = gaussian(0.3, &[0.5; 40], 1.0);
    let levels = evaluator(&model, 512, 0).landscape(48, &[2.0, -2.0], 4).unwrap();
    assert_covers(levels[0].diversity, 0.5, "ordinary variance");
    for (level, threshold) in levels[1..].iter().zip([2.0f64, -2.0]) {
        let contest = level.contest.as_ref().unwrap();
        assert_eq!((contest.winners, contest.ordinary), (0, 192));
        assert_covers(contest.margin, 20.0, "margin");
        assert_covers(level.diversity, 0.25 / (0.5 + (-threshold).exp()), "variance of the modes");
    }
}

#[test]
fn thresholds_share_their_noise() {
    let model = plane();
    let sample = |thresholds: &[f64]| {
        evaluator(&model, 64, 0)
            .sample(&Sampler::HighDensity { thresholds: thresholds.into(), first: Sampler::Sde.into() }, &keys(3))
            .unwrap()
    };
    let (several, ordinary) = (sample(&[10.0, 1.3]), evaluator(&model, 64, 0).sample(&Sampler::Sde, &keys(3)).unwrap());
    assert_eq!((&several[4].x, &several[5]), (&ordinary[2].x, &sample(&[1.3])[2]));
}

#[test]
fn variations_of_an_item_have_their_true_densities() {
    let model = gaussian(0.3, &[0.5, 2.0], 1.0);
    let rows = evaluator(&model, 2048, 0)
        .variations(&Item::new("point".into(), vec![1.0, -1.0]), &Transform::Identity, &[1.0], 2)
        .unwrap();
    let kinds =
        [Variation::Original, Variation::HighDensity, Variation::Expectation, Variation::Ordinary, Variation::Ordinary];
    assert!(rows.iter().map(|row| row.variation.unwrap()).eq(kinds) && rows[3].x != rows[4].x);
    for (row, tolerance) in rows.iter().zip([0.01, 0.01, 0.01, 0.15, 0.15]) {
        assert_near(row.log_density, row.log_p_true.unwrap(), tolerance, "density");
    }
    // A Gaussian's mode is its mean.
    rows[1].x.iter().zip(&rows[2].x).for_each(|(mode, mean)| assert_near(*mode, *mean, 1e-3, "expectation"));
}
