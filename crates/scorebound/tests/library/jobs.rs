//! What every job shares: data in memory, progress, cancelling, conditions, journals and shards.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use scorebound::burn::data::dataset::InMemDataset;
use scorebound::burn::tensor::{Device, Tensor};
use scorebound::data::{Dataset, Transform};
use scorebound::diffusion::solver::Solver;
use scorebound::diffusion::{Converted, Mixture, Noise, PredictError, Query, Signature, rows};
use scorebound::eval::{Column, Estimator, EvalError};
use scorebound::{
    Bounds, ComputeDevice, Condition, Data, Error, Event, Likelihood, Measure, Merge, Model, Prediction, Predictor,
    Process, Progress, Report, Sample, Split, Train, load,
};
use serde::Serialize;

fn gaussian() -> Model {
    let mixture: Mixture =
        "kind = 'gaussian-mixture'\ncomponents = [{ mean = 1, variance = [0.25, 4] }]".parse().unwrap();
    Model::new("gaussian", mixture)
}

#[test]
fn an_array_and_a_data_set_train_and_score_as_the_same_file_does() {
    let (folder, progress) = (tempfile::tempdir().unwrap(), Progress::new());
    let values: Vec<f64> = Noise::new(1).normal("data", &[0], 0, 120).iter().map(|z| 5.0 + 3.0 * z).collect();
    let file = folder.path().join("rows.csv");
    std::fs::write(
        &file,
        values.chunks(3).map(|row| format!("{},{},{}\n", row[0], row[1], row[2])).collect::<String>(),
    )
    .unwrap();
    let array = Data::from_array(values.clone(), &[3]).unwrap();
    let dataset = Data::from_dataset(InMemDataset::new(values.as_chunks::<3>().0.to_vec()), &[3], Vec::from).unwrap();

    let results = [scorebound::Source::from(&file), array.into(), dataset.into()].map(|data| {
        let run = folder.path().join("run");
        let trained = Train::new(data.clone()).steps(5).batch_size(8).out(&run).overwrite(true).run(&progress).unwrap();
        let score = |model| Likelihood::new(data.clone()).split(Split::Test).steps(8).run(model, &progress).unwrap();
        let (loaded, scores) = (load(&run, &ComputeDevice::cpu()).unwrap(), score(&trained.model));
        // As JSON, in which a standard error that is not a number equals itself.
        assert_eq!(serde_json::json!(scores.file()), serde_json::json!(score(&loaded).file()));
        let all = Likelihood::new(data).split(Split::All).limit(2).steps(8).run(&loaded, &progress).unwrap();
        assert!(all.file().about.notes.iter().any(|note| note.contains("trained on some or all")));
        assert_eq!((trained.held_out_items, scores.samples), (5, 4));
        serde_json::json!([trained.loss, scores.per_sample()])
    });
    assert!(results[0] == results[1] && results[0] == results[2]);
}

#[test]
fn bytes_are_levels_and_bad_arrays_are_refused() {
    let bytes = Data::from_array(vec![0_u8, 255, 7, 9], &[1, 2, 2]).unwrap();
    assert_eq!((bytes.len(), Transform::fit(&bytes).unwrap()), (1, Transform::Levels { levels: 256 }));
    let cases: [(&[f32], &[usize], &str); 5] = [
        (&[1.0, 2.0, 3.0], &[2], "not whole items"),
        (&[1.0, 2.0, 3.0, f32::NAN], &[2], "row 1: value 1 is NaN"),
        (&[], &[2], "no items"),
        (&[1.0], &[0], "no values"),
        (&[1.0; 4], &[2, 2], "[channels, height, width]"),
    ];
    for (values, shape, cause) in cases {
        let error = Data::from_array(values.to_vec(), shape).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_cancelled_evaluation_resumes_to_the_same_result() {
    let (folder, stopper, rows) = (tempfile::tempdir().unwrap(), Progress::new(), AtomicU64::new(0));
    let job = Bounds::new().samples(12).steps(32).batch_size(4);
    let progress = stopper.clone().with_listener(move |event| match event {
        Event::Called(count) if rows.fetch_add(count, Relaxed) > 900 => stopper.cancel(),
        _ => {}
    });
    assert!(matches!(job.clone().out(folder.path()).run(&gaussian(), &progress), Err(Error::Cancelled)));

    let said = Arc::new(Mutex::new(String::new()));
    let heard = said.clone();
    let progress = Progress::new().with_listener(move |event| {
        if let Event::Status(text) = event {
            heard.lock().unwrap().push_str(text);
        }
    });
    let resumed = job.clone().out(folder.path()).run(&gaussian(), &progress).unwrap();
    assert!(said.lock().unwrap().starts_with("Continuing after the 4 samples"), "{said:?}");
    assert_eq!(resumed.file(), job.run(&gaussian(), &Progress::new()).unwrap().file());
}

#[test]
fn errors_and_warnings_name_settings() {
    let (model, progress) = (gaussian(), Progress::new());
    let errors = [
        (Bounds::new().samples(0).run(&model, &progress).err(), "‘samples’"),
        (Sample::new().max_calls(9).run(&model, &progress).err(), "‘max_calls’"),
        (Bounds::new().accuracy(0.0).run(&model, &progress).err(), "‘accuracy’"),
        (Bounds::new().batch_size(0).run(&model, &progress).err(), "‘batch_size’"),
        (Sample::new().from("digits").sampler(scorebound::SamplerKind::Ode).run(&model, &progress).err(), "‘from’"),
        (Train::default().run(&progress).err(), "‘data’"),
        (Train::new("digits").resume(true).run(&progress).err(), "‘out’"),
    ];
    for (error, setting) in errors {
        let error = error.expect(setting).to_string();
        assert!(error.contains(setting) && !error.contains("--"), "{error}");
    }
    let hurried = Bounds::new().tolerance(1e-9).max_calls(9).samples(1).run(&model, &progress).unwrap();
    assert!(hurried.warnings().iter().any(|warning| warning.contains("‘max_calls’")));
    let rough = Bounds::new().samples(2).steps(4).run(&model, &progress).unwrap();
    assert!(rough.warnings()[0].ends_with("raise ‘steps’."));
}

/// `E[x₀ | x]` for data that is normal, with unit variance, about its condition.
struct Shifted;

impl Predictor for Shifted {
    fn signature(&self) -> Signature {
        Signature::new(vec![1], Process::default(), Device::flex())
    }

    fn identify(&self) -> String {
        "shifted".into()
    }

    fn predict(&self, query: Query) -> Result<Tensor<2>, PredictError> {
        let process = Process::default();
        let from_mean = |(condition, &log_snr): (&Condition, &f64)| match condition {
            Condition::Vector(mean) => Ok(mean[0] * process.sigma(log_snr).powi(2)),
            _ => Err(PredictError::Failed(std::fmt::Error.into())),
        };
        let from_means = rows::like(
            &query.points,
            query.conditions.iter().zip(&query.log_snr).map(from_mean).collect::<Result<_, _>>()?,
        );
        Ok(rows::scale(query.points, query.log_snr.iter().map(|&log_snr| process.alpha(log_snr))) + from_means)
    }
}

#[test]
fn each_item_is_scored_under_its_own_condition_in_any_shard() {
    let (model, progress) = (Model::new("shifted", Converted::new(Shifted, Prediction::Sample)), Progress::new());
    let (points, means) = ([0.5, 0.5, -1.0, 2.0], [0.0, 1.5, -1.0, 1.0]);
    let conditions = means.map(|mean| Condition::Vector([mean].into()));
    let job = Likelihood::new(Data::from_array(points.to_vec(), &[1]).unwrap()).steps(128);
    for shard in ["1/2", "2/2"] {
        let scores =
            job.clone().conditions(conditions.clone()).shard(shard.parse().unwrap()).run(&model, &progress).unwrap();
        assert_eq!(scores.samples, 2);
        for row in scores.per_sample() {
            let truth =
                scorebound::diffusion::log_normal(&[points[row.index as usize] - means[row.index as usize]], 1.0);
            assert!((row.log_p_ode.mean - truth).abs() < 0.02, "{row:?} is not {truth}");
        }
    }
    let error = job.clone().conditions(&conditions[..3]).run(&model, &progress).unwrap_err().to_string();
    assert!(error.contains("3 conditions for 4 items"), "{error}");
    assert!(
        matches!(job.run(&model, &progress), Err(Error::Predict(PredictError::Failed(own))) if own.is::<std::fmt::Error>())
    );
    let drawn = Sample::new().samples(400).steps(64).conditions(&conditions[1..3]).run(&model, &progress).unwrap();
    for (first, mean) in means[1..3].iter().enumerate() {
        let drawn = scorebound::Estimate::of(drawn.values[first..].iter().step_by(2).map(|x| x[0]));
        assert!((drawn.mean - mean).abs() < 4.0 * drawn.stderr, "{drawn} is not {mean}");
    }
}

#[derive(Clone, Serialize)]
struct Forward {
    steps: usize,
}

impl Estimator for Forward {
    const NAME: &str = "forward tracker";
    const COLUMNS: &[Column] = &[Column::log_density("log_p")];

    fn estimate(&self, solver: &Solver, points: &[Vec<f64>]) -> Result<Vec<Vec<f64>>, EvalError> {
        Ok(solver.forward_log_likelihood(points, self.steps)?.into_iter().map(|value| vec![value]).collect())
    }
}

#[test]
fn a_new_estimator_gets_shards_files_units_and_a_report() {
    let (folder, progress) = (tempfile::tempdir().unwrap(), Progress::new());
    let model = gaussian().with_transform(Transform::Standardize {
        mean: vec![0.0; 2],
        std: vec![10.0, 1.0],
        columns: Vec::new(),
    });
    let job = Measure::new(Forward { steps: 128 }).samples(300).steps(128);
    let whole = job.run(&model, &progress).unwrap();
    let entropy = (std::f64::consts::TAU * std::f64::consts::E * 10.0).ln();
    assert!((whole.means[0].mean + entropy).abs() < 4.0 * whole.means[0].stderr, "{whole}");

    let shards = ["1/2", "2/2"].map(|shard| {
        let out = folder.path().join(&shard[..1]);
        job.clone().shard(shard.parse().unwrap()).batch_size(7).out(&out).run(&model, &progress).map(|_| out).unwrap()
    });
    let table = folder.path().join("rows.csv");
    let merged = Merge::new(&shards).per_sample(&table).run(&progress).unwrap();
    let [of_shards, of_one_run] = [&merged, whole.file()].map(|result| serde_json::json!(result));
    assert_eq!(of_shards["kind"], "measures");
    for key in ["means", "per_sample"] {
        assert!(of_shards[key].is_array() && of_shards[key] == of_one_run[key], "{key}");
    }
    assert!(std::fs::read_to_string(table).unwrap().starts_with("index,estimator,log_p\n0,forward tracker,"));
    let page = Report::new(&shards).out(folder.path()).run(&progress).unwrap();
    assert!(std::fs::read_to_string(page).unwrap().contains("Forward tracker over 150 points"));
    let other =
        Measure::new(Forward { steps: 64 }).samples(300).steps(128).shard("1/2".parse().unwrap()).out(&shards[0]);
    assert!(other.run(&model, &progress).unwrap_err().to_string().contains("differs in options"));

    let peak = Measure::new(Forward { steps: 4096 }).data(Data::from_array(vec![10.0, 1.0], &[2]).unwrap());
    assert!((peak.run(&model, &progress).unwrap().means[0].mean - (1.0 - entropy)).abs() < 0.3);
}
