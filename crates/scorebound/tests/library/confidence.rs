//! Intervals cover the truth, a target is not met by luck, and the SDE's likelihood is a density.

use scorebound::diffusion::Mixture;
use scorebound::eval::Estimate;
use scorebound::{BoundSchedule, Bounds, Data, Landscape, Likelihood, Model, Progress, Train, TuneSchedule};

fn shrunk() -> Model {
    let file =
        "kind = 'gaussian-mixture'\nscore_scale = 0.9\ncomponents = [{ mean = 0, variance = [0.01, 0.1, 1, 4] }]";
    Model::new("shrunk", file.parse::<Mixture>().unwrap())
}

#[test]
fn the_intervals_of_few_samples_cover_the_truth() {
    let model = shrunk();
    for samples in [4, 8] {
        let mut covered = [0; 4];
        for seed in 0..300 {
            let bounds = Bounds::new().samples(samples).steps(64).seed(seed).run(&model, &Progress::new()).unwrap();
            let exact = bounds.exact.unwrap();
            let truths = [
                ("r0", exact.r0),
                ("bias_bound", exact.bias_bound),
                ("kl_lower", exact.kl_lower),
                ("kl_upper", exact.kl_upper),
            ];
            for (count, (key, truth)) in covered.iter_mut().zip(truths) {
                let interval = bounds.file().intervals[key];
                *count += u32::from((interval.low..=interval.high).contains(&truth));
            }
        }
        println!("{samples} samples: {covered:?} of 300");
        // 285 are expected, with a standard deviation of 4; the values' skew costs a few.
        assert!(covered.iter().all(|count| *count >= 270), "{covered:?}");
    }
}

#[test]
fn landscapes_and_schedules_have_students_intervals() {
    let file = "kind = 'gaussian-mixture'\ncomponents = [{ mean = -1, variance = [0.1, 1] }, { mean = 1, variance = [0.3, 1] }]";
    let (model, progress) = (Model::new("pair", file.parse::<Mixture>().unwrap()), Progress::new());
    let survey = Landscape::new().samples(4).steps(16).threshold([0.0]).run(&model, &progress).unwrap();
    let bound = BoundSchedule::new().samples(4).steps(8).run(&model, &progress).unwrap();
    let tuning = TuneSchedule::new().samples(4).steps(8).run(&model, &progress).unwrap();
    let path_bound = Estimate { mean: bound.path_bound.unwrap(), stderr: bound.stderr["path_bound"].unwrap() };
    for (file, key, estimate) in [
        (survey.file(), "levels.0.log_density", survey.levels[0].log_density),
        (survey.file(), "levels.1.contest.margin", survey.levels[1].contest.as_ref().unwrap().margin),
        (bound.file(), "path_bound", path_bound),
        (tuning.file(), "comparison.1.gain", tuning.comparison[1].gain),
    ] {
        // The 97.5% point of Student's distribution with three degrees of freedom.
        let (interval, reach) = (file.intervals[key], 3.182_446 * estimate.stderr);
        let misses = [interval.low - (estimate.mean - reach), interval.high - (estimate.mean + reach)];
        assert!(reach > 0.0 && misses.iter().all(|miss| miss.abs() < 1e-4 * reach), "{key}: {interval}, {estimate}");
    }
    assert!(BoundSchedule::new().run(&shrunk(), &progress).unwrap().file().intervals.is_empty());
}

#[test]
fn a_target_is_not_met_by_a_lucky_small_sample() {
    let (model, job) = (shrunk(), Bounds::new().steps(32).elbo_draws(2));
    // Just this many samples would reach the target.
    let needed = 40;
    let target = job.clone().samples(8000).run(&model, &Progress::new()).unwrap().kl_upper.stderr
        * (8000.0 / needed as f64).sqrt();
    let taken = |seed| job.clone().target_stderr(target).seed(seed).run(&model, &Progress::new()).unwrap().samples;
    let counts = Vec::from_iter((1..=100).map(taken));
    let lucky = counts.iter().filter(|count| **count < needed).count();
    println!("{lucky} of 100 stopped too soon; the mean is {}", counts.iter().sum::<usize>() / 100);
    assert!(lucky <= 10 && counts.iter().all(|count| *count < 5 * needed), "{counts:?}");
}

#[test]
fn the_sdes_likelihood_of_a_trained_network_integrates_to_one() {
    let (progress, normals) = (Progress::new(), scorebound::diffusion::Noise::new(0).normal("rows", &[0], 0, 4000));
    let rows = normals.chunks(2).flat_map(|z| [z[0].signum() + 0.5 * z[0].abs() - 0.2 * z[1], 0.6 * z[1]]);
    let data = Data::from_array(rows.collect(), &[2]).unwrap();
    // So poorly trained that its ELBO is visibly loose.
    let job = Train::new(data)
        .recipe("data.schema = false\n[network]\nwidth = 16\nblocks = 1\ngaussian = false")
        .steps(60)
        .batch_size(4)
        .learning_rate(0.05);
    let model = job.run(&progress).unwrap().model;

    let (side, cell) = (28, 0.3);
    let at = |place: usize| cell * (place as f64 - 13.5);
    let grid =
        Data::from_array((0..side * side).flat_map(|place| [at(place / side), at(place % side)]).collect(), &[2])
            .unwrap();
    let scores = Likelihood::new(grid).steps(128).paths(32).run(&model, &progress).unwrap();
    let mass = |density: fn(&scorebound::eval::LikelihoodRow) -> f64| {
        scores.per_sample().iter().map(|row| density(row).exp() * cell * cell).sum::<f64>()
    };
    let (sde, elbo) = (mass(|row| row.log_p_sde.unwrap().mean), mass(|row| row.elbo.mean));
    println!("the SDE's mass is {sde}, and the ELBO's {elbo}");
    assert!((sde - 1.0).abs() < 0.03 && elbo < 0.95);
}
