//! A query cut into pieces, each of which goes through a network on a thread of its own.

use burn::tensor::Tensor;
use scorebound_backend::{cut_for_threads, is_gpu, share_out};
use scorebound_diffusion::Query;

/// What `answer` gives for each piece of about `size` rows. It is also told how to take its rows from another tensor.
pub fn each<T: Send>(
    query: Query,
    size: usize,
    answer: impl Fn(Query, &dyn Fn(&Tensor<2>) -> Tensor<2>) -> T + Sync,
) -> Vec<T> {
    let (pieces, device) = (cut_for_threads(query.log_snr.len(), size / 4, size), query.points.device());
    if pieces.len() == 1 || is_gpu(&device) || query.points.is_autodiff() {
        return vec![answer(query, &Tensor::clone)];
    }
    share_out(&device, pieces, |piece| {
        let cut = |all: &Tensor<2>| all.clone().narrow(0, piece.start, piece.len());
        let part = Query::new(cut(&query.points), query.log_snr[piece.clone()].to_vec());
        answer(part.given(query.conditions[piece.clone()].to_vec()), &cut)
    })
}

/// The pieces' rows, one after the other.
pub fn join(pieces: impl IntoIterator<Item = Tensor<2>>) -> Tensor<2> {
    let mut pieces = Vec::from_iter(pieces);
    if pieces.len() == 1 { pieces.remove(0) } else { Tensor::cat(pieces, 0) }
}

#[cfg(test)]
mod tests {
    use burn::module::{Module, ModuleMapper, Param};
    use burn::tensor::Device;
    use scorebound_data::Transform;
    use scorebound_diffusion::{Differentiated, Dropout, Noise, Prediction, Predictor, Process, rows};

    use super::*;
    use crate::{Architecture, Blueprint, MlpConfig, Model};

    const DIM: usize = 5;

    fn normals(purpose: &str, count: usize) -> Vec<f64> {
        Noise::new(0).normal(purpose, &[0], 0, count)
    }

    /// Moves every weight but the Gaussian's axes, which must stay orthogonal, off its start.
    struct Shake;
    impl ModuleMapper for Shake {
        fn map_float<const D: usize>(&mut self, parameter: Param<Tensor<D>>) -> Param<Tensor<D>> {
            parameter.map(|value| {
                let shift = normals("shake", value.shape().num_elements()).iter().map(|z| 0.1 * *z as f32).collect();
                let shift = scorebound_backend::ops::upload(shift, value.dims(), &Device::flex());
                if value.dims()[..] == [DIM; 2] { value } else { value + shift }
            })
        }
    }

    #[track_caller]
    fn assert_close(actual: Tensor<2>, expected: Tensor<2>) {
        assert_eq!(actual.dims(), expected.dims());
        for (actual, expected) in rows::read(actual).into_iter().zip(rows::read(expected)) {
            assert!((actual - expected).abs() < 1e-4 * (1.0 + expected.abs()), "{actual} is not {expected}");
        }
    }

    #[test]
    fn pieces_and_the_one_sweep_divergence_agree_with_autodiff_on_the_whole() {
        let table =
            Vec::from_iter(normals("table", 200 * DIM).chunks(DIM).map(|z| z.iter().map(|it| it + z[0]).collect()));
        let kinds = [
            (true, Prediction::Velocity),
            (false, Prediction::Velocity),
            (false, Prediction::Edm),
            (false, Prediction::Flow),
        ];
        for ((gaussian, prediction), shares_log_snr) in kinds.into_iter().flat_map(|kind| [(kind, true), (kind, false)])
        {
            let mlp = Architecture::Mlp(MlpConfig { gaussian, ..MlpConfig::new(24, 2) });
            let blueprint = Blueprint::new(vec![DIM], mlp, prediction, Process::default());
            let network = blueprint.init_for(&table, 0, &Device::flex()).unwrap().valid().map(&mut Shake);
            let (model, count) = (Model::new(network.clone(), Transform::Identity), 601);
            let log_snr =
                Vec::from_iter((0..count).map(|row| if shares_log_snr { 1.0 } else { (row % 13) as f64 - 5.0 }));
            let points = rows::like(&Tensor::zeros([count, 1], &Device::flex()), normals("points", count * DIM));
            let whole = |direction| {
                let predict = |points| Ok(network.predict_noise(points, &log_snr, &mut Dropout::off()));
                Differentiated::by_autodiff(points.clone(), direction, predict).unwrap()
            };
            let (query, direction) = (Query::new(points.clone(), log_snr.clone()), points.clone().sin());
            let (expected, actual) =
                (whole(direction.clone()), model.predict_with_gradient(query.clone(), direction).unwrap());
            assert_close(model.predict(query.clone()).unwrap(), expected.noise.clone());
            assert_close(actual.derivative, expected.derivative);

            let along = |axis: usize| {
                let direction = rows::like(&points, (0..count * DIM).map(|at| f64::from(at % DIM == axis)).collect());
                whole(direction).derivative.narrow(1, axis, 1)
            };
            let exact = model.predict_with_divergence(query).unwrap().unwrap();
            assert_close(exact.noise, expected.noise);
            assert_close(exact.derivative, (0..DIM).map(along).reduce(Tensor::add).unwrap());
        }
    }
}
