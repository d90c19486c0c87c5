//! A condition stays with its row, and a model's error comes back as itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use burn::tensor::Tensor;
use scorebound_data::{Item, Transform};
use scorebound_diffusion::schedule::Schedule;
use scorebound_diffusion::solver::Solver;
use scorebound_diffusion::{
    Condition, Differentiated, Mixture, Noise, PredictError, Predictor, Query, Signature, rows,
};
use scorebound_eval::{Estimators, EvalError, Evaluator, Sampler, Scoring, Target};

use crate::models::{FirstSamples, gaussian, keys, plane};

/// Each class is another mixture, on which the adaptive solver takes other steps.
struct Classes([Mixture; 3]);

fn classes() -> Classes {
    Classes([gaussian(2.0, &[0.01, 0.02], 0.9), plane(), gaussian(-1.0, &[3.0, 1.0], 1.1)])
}

impl Predictor for Classes {
    fn signature(&self) -> Signature {
        self.0[0].signature()
    }

    fn identify(&self) -> String {
        "classes".into()
    }

    fn predict(&self, query: Query) -> Result<Tensor<2>, PredictError> {
        let direction = query.points.clone();
        Ok(self.predict_with_gradient(query, direction)?.noise)
    }

    fn predict_with_gradient(&self, query: Query, direction: Tensor<2>) -> Result<Differentiated, PredictError> {
        let (mut noise, mut derivative) = (Vec::new(), Vec::new());
        for (row, condition) in query.conditions.iter().enumerate() {
            let model = self.closed_form(condition).ok_or_else(|| PredictError::Condition(condition.clone()))?;
            let answer = model.predict_with_gradient(
                query.select(&[row]).given(vec![Condition::None]),
                direction.clone().narrow(0, row, 1),
            )?;
            noise.push(answer.noise);
            derivative.push(answer.derivative);
        }
        Ok(Differentiated { noise: Tensor::cat(noise, 0), derivative: Tensor::cat(derivative, 0) })
    }

    fn predict_with_divergence(&self, query: Query) -> Result<Option<Differentiated>, PredictError> {
        let (mut noise, mut derivative) = (Vec::new(), Vec::new());
        for (row, condition) in query.conditions.iter().enumerate() {
            let model = self.closed_form(condition).ok_or_else(|| PredictError::Condition(condition.clone()))?;
            let answer = model.predict_with_divergence(query.select(&[row]).given(vec![Condition::None]))?.unwrap();
            noise.push(answer.noise);
            derivative.push(answer.derivative);
        }
        Ok(Some(Differentiated { noise: Tensor::cat(noise, 0), derivative: Tensor::cat(derivative, 0) }))
    }

    fn closed_form(&self, condition: &Condition) -> Option<&Mixture> {
        if let Condition::Class(class) = condition { self.0.get(*class as usize) } else { None }
    }
}

fn estimators(adaptive: bool) -> Estimators {
    let mut estimators = Estimators::new(2, Some(16));
    estimators.probes = Some(1);
    if adaptive {
        estimators = estimators.with_accuracy(2, Some(0.1), None);
    }
    estimators
}

#[test]
fn each_row_is_that_of_its_own_class_through_every_solver_rerun_and_repeat() {
    let (model, order) = (classes(), [2, 0, 1, 0, 2]);
    let items: Vec<(u64, Item)> =
        (0..7).map(|at| (at, Item::new(at.to_string(), vec![0.3 * at as f64, 1.0]))).collect();
    let mut scoring = Scoring::new(&Transform::Identity);
    scoring.repeats = 3;
    let sampler = Sampler::HighDensity { thresholds: vec![2.0], first: Sampler::Sde.into() };
    let all = |evaluator: Evaluator| {
        let scores = evaluator.likelihood_rows(&items, &Transform::Identity, &scoring).unwrap();
        (evaluator.bounds_rows(&keys(13)).unwrap(), scores, evaluator.sample(&sampler, &keys(7)).unwrap())
    };
    for (adaptive, batch_size) in [(false, 64), (true, 64), (true, 4)] {
        let evaluator = Evaluator::new(&model, &order.map(Condition::Class), estimators(adaptive), 0).unwrap();
        let (bounds, scores, samples) = all(evaluator.with_batch_size(batch_size));
        let alone = model.0.each_ref().map(|class| all(Evaluator::new(class, &[], estimators(adaptive), 0).unwrap()));
        let own = |index: usize| &alone[order[index % order.len()] as usize];
        assert!(bounds[12].step_error.is_some() && scores[0].log_p_true.is_some());
        bounds.iter().enumerate().for_each(|(index, row)| assert_eq!(*row, own(index).0[index]));
        scores.iter().enumerate().for_each(|(index, row)| assert_eq!(*row, own(index).1[index]));
        for (index, mut row) in samples.into_iter().enumerate() {
            assert_eq!(row.condition.take(), Some((index % order.len()) as u64));
            assert_eq!(row, own(index).2[index]);
        }
    }
}

#[test]
fn selecting_and_tiling_move_whole_rows() {
    let points = Solver::new(&plane(), Noise::new(0), &[]).upload(vec![0.0, 0.5, 1.0, 1.5, 2.0, 2.5]);
    let query =
        Query::new(points, vec![0.0, 1.0, 2.0]).given([0, 1, 2].map(Condition::Index).into()).select(&[2, 0]).tile(2);
    assert_eq!(query.log_snr, [2.0, 0.0, 2.0, 0.0]);
    assert_eq!(query.conditions, [2, 0, 2, 0].map(Condition::Index));
    assert_eq!(rows::read(query.points), [2.0, 2.5, 0.0, 0.5].repeat(2));
}

#[test]
fn a_condition_that_the_model_does_not_take_is_an_error() {
    let refused =
        |outcome: Result<Evaluator, EvalError>| matches!(outcome, Err(EvalError::Model(PredictError::Condition(_))));
    assert!(refused(Evaluator::new(&plane(), &[Condition::Class(0)], estimators(false), 0)));
    assert!(refused(Evaluator::new(&classes(), &[], estimators(false), 0)));
}

/// Gives what `then` does from some call on.
struct Brittle {
    calls_left: AtomicUsize,
    then: fn(Tensor<2>) -> Result<Tensor<2>, PredictError>,
}

impl Predictor for Brittle {
    fn signature(&self) -> Signature {
        plane().signature()
    }

    fn identify(&self) -> String {
        "brittle".into()
    }

    fn predict(&self, query: Query) -> Result<Tensor<2>, PredictError> {
        match self.calls_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)) {
            Ok(_) => Ok(rows::scale(query.points, query.log_snr.iter().map(|log_snr| 0.5 / (0.5 * log_snr).cosh()))),
            Err(_) => (self.then)(query.points),
        }
    }
}

#[test]
fn an_error_or_a_wrong_shape_at_any_call_ends_every_estimator_with_that_error() {
    let items = [Item::new("one".into(), vec![0.3, 1.0])];
    let target = Target::Items { items: &items, transform: &Transform::Identity };
    type Work<'a> = &'a dyn Fn(&Evaluator) -> Result<(), EvalError>;
    let works: [Work; 5] = [
        &|evaluator| evaluator.bounds(2).map(drop),
        &|evaluator| evaluator.landscape(2, &[0.0], 1).map(drop),
        &|evaluator| evaluator.variations(&items[0], &Transform::Identity, &[0.0], 1).map(drop),
        &|evaluator| evaluator.schedule_bound(&Schedule::named("linear").unwrap(), target).map(drop),
        &|evaluator| evaluator.modes(&[0.3, 1.0], 0.0).map(drop),
    ];
    for (work, adaptive) in works.into_iter().flat_map(|work| [(work, false), (work, true)]) {
        let run = |calls: usize, then| {
            let model = Brittle { calls_left: calls.into(), then };
            let outcome = Evaluator::new(&model, &[], estimators(adaptive), 0).and_then(|evaluator| work(&evaluator));
            (outcome, calls - model.calls_left.into_inner())
        };
        let (_, all) = run(300, |_| Err(PredictError::Cancelled));
        for calls in (0..all).step_by(all / 20 + 1).chain([all - 1]) {
            match run(calls, |_| Err(PredictError::Failed(std::fmt::Error.into()))).0 {
                Err(EvalError::Model(PredictError::Failed(error))) => assert!(error.is::<std::fmt::Error>()),
                other => panic!("after {calls} calls: {other:?}"),
            }
            let one_column = run(calls, |points| Ok(points.sum_dim(1))).0;
            assert!(matches!(one_column, Err(EvalError::Model(PredictError::Shape { .. }))), "{calls}: {one_column:?}");
        }
    }
}

#[test]
fn cancelling_stops_before_the_next_call() {
    let (model, cancel, calls) = (plane(), Arc::new(AtomicBool::new(false)), AtomicUsize::new(0));
    let evaluator = Evaluator::new(&model, &[], estimators(false), 0).unwrap().with_cancel(cancel.clone());
    let evaluator = evaluator.with_progress(|_| cancel.store(calls.fetch_add(1, Relaxed) == 9, Relaxed));
    assert!(matches!(evaluator.bounds(4), Err(EvalError::Model(PredictError::Cancelled))));
    assert_eq!(calls.load(Relaxed), 10);
}
