//! Gradients, weights and calibration against closed forms.

use scorebound::diffusion::{Mixture, Noise};
use scorebound::eval::{CalibrationVerdict, Support};
use scorebound::{Calibrate, Data, LogProb, Model, Progress, Reweight, Sample, SamplerKind};

fn gaussian(dim: usize, variance: f64) -> Model {
    let text =
        format!("kind = 'gaussian-mixture'\ncomponents = [{{ mean = {:?}, variance = {variance:?} }}]", vec![0.0; dim]);
    Model::new("gaussian", text.parse::<Mixture>().unwrap()).with_open_ends(true, true)
}

#[test]
fn the_gradient_is_the_slope_of_the_density_even_for_a_wrong_score() {
    let text = "kind = 'gaussian-mixture'\nscore_scale = 0.9\ncomponents = [{ mean = [-1, 0], variance = [0.05, 1] }, { mean = [1, 1], variance = 0.2 }]";
    let (model, points) =
        (Model::new("peaks", text.parse::<Mixture>().unwrap()), Noise::new(0).normal("x", &[0], 0, 32));
    let at = |job: LogProb, shift: [f64; 2]| {
        let moved = Vec::from_iter(points.iter().zip(shift.iter().cycle()).map(|(x, shift)| x + shift));
        job.run(&model, Data::from_array(moved, &[2]).unwrap(), &Progress::new()).unwrap().points
    };
    for (accuracy, tolerance) in [(1e-3, 2e-2), (1e-6, 2e-4)] {
        let found = at(LogProb::new().gradient(true).accuracy(accuracy), [0.0; 2]);
        for (axis, step) in [[1e-3, 0.0], [0.0, 1e-3]].into_iter().enumerate() {
            let [after, before] = [step, step.map(|it| -it)].map(|step| at(LogProb::new().accuracy(1e-9), step));
            for ((point, after), before) in found.iter().zip(after).zip(before) {
                let slope = (after.log_prob - before.log_prob) / 2e-3;
                assert!((point.gradient[axis] - slope).abs() < tolerance * slope.abs().max(1.0), "{point:?} {slope}");
            }
        }
    }
}

#[test]
fn the_evidence_is_within_its_error_from_2_to_50_dimensions() {
    for dim in [2, 10, 50, 80] {
        // ∫exp(−‖x − m‖²/2) is (2π)^(D/2), and the model is a little wider and off centre.
        let (model, truth) =
            (gaussian(dim, 1.0 + 1.0 / (dim as f64).sqrt()), 0.5 * dim as f64 * std::f64::consts::TAU.ln());
        let target = |x: &[f64]| -0.5 * x.iter().map(|x| (x - 0.5 / (dim as f64).sqrt()).powi(2)).sum::<f64>();
        let error = |seed| {
            let found = Reweight::new().samples(512).seed(seed).run(&model, target, &Progress::new()).unwrap();
            assert!(found.warnings().is_empty() && found.effective_samples > 150.0, "{}", found.file());
            (found.log_evidence.mean - truth) / found.log_evidence.stderr
        };
        let errors = Vec::from_iter((0..if dim > 10 { 4 } else { 24 }).map(error));
        let spread = (errors.iter().map(|error| error * error).sum::<f64>() / errors.len() as f64).sqrt();
        assert!(spread < 1.6 && (dim > 10 || spread > 0.6), "{errors:?} at D = {dim}");
    }
}

#[test]
fn a_model_that_is_cut_to_a_quadrant_is_four_times_as_dense_there() {
    let quadrant = Support::new(|points| Ok(points.iter().map(|x| x[0] > 0.0 && x[1] > 0.0).collect()));
    let (model, progress) = (gaussian(2, 1.0).with_support(quadrant), Progress::new());
    let truth = |x: &[f64]| (4.0 / std::f64::consts::TAU).ln() - 0.5 * (x[0] * x[0] + x[1] * x[1]);
    let found =
        LogProb::new().run(&model, Data::from_array(vec![0.5, 1.0, -0.5, 1.0], &[2]).unwrap(), &progress).unwrap();
    let [inside, outside] = &found.points[..] else { panic!() };
    assert!((inside.log_prob - truth(&[0.5, 1.0])).abs() < inside.error && inside.error < 0.05, "{inside:?}");
    assert_eq!(outside.log_prob, f64::NEG_INFINITY);
    let drawn = Sample::new().samples(400).sampler(SamplerKind::Ode).run(&model, &progress).unwrap();
    for (x, log_density) in drawn.values.iter().zip(&drawn.log_densities) {
        assert!(x[0] > 0.0 && x[1] > 0.0 && (log_density - truth(x)).abs() < 0.05);
    }
    let mean = drawn.values.iter().map(|x| x[0]).sum::<f64>() / 400.0;
    assert!((mean - std::f64::consts::FRAC_2_PI.sqrt()).abs() < 0.09, "{mean}");
}

#[test]
fn calibration_catches_a_model_that_is_a_fifth_too_narrow() {
    let truths = Data::from_array(Noise::new(0).normal("truths", &[0], 0, 600), &[2]).unwrap();
    let verdict =
        |width: f64| Calibrate::new(&truths).run(&gaussian(2, width * width), &Progress::new()).unwrap().verdict;
    assert_eq!([1.0, 0.8].map(verdict), [CalibrationVerdict::Calibrated, CalibrationVerdict::TooNarrow]);
}
