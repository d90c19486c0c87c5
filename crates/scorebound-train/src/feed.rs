//! The clean samples of each step.

use std::ops::Range;
use std::sync::Arc;

use rand::RngExt;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use scorebound_data::{Data, DataError, Dataset, Transform};
use scorebound_diffusion::{Condition, Noise};
use scorebound_table::Examples;

use crate::Settings;

/// The run's samples are numbered on through the epochs, each of which has its own order.
pub struct Feed {
    data: Data,
    transform: Transform,
    settings: Settings,
    /// One for each item, or none.
    conditions: Vec<Condition>,
    examples: Option<Arc<Examples>>,
    order: Option<(u64, Vec<usize>)>,
}

/// Some samples.
pub struct Loaded {
    /// Their `x`, one after the other.
    pub clean: Vec<f64>,
    /// One for each, or none in an unconditional run.
    pub conditions: Vec<Condition>,
}

impl Feed {
    pub fn new(data: Data, transform: Transform, settings: Settings) -> Self {
        Self { data, transform, settings, conditions: Vec::new(), examples: None, order: None }
    }

    pub fn with_conditions(self, conditions: Vec<Condition>) -> Self {
        Self { conditions, ..self }
    }

    pub fn with_examples(self, examples: Option<Arc<Examples>>) -> Self {
        Self { examples, ..self }
    }

    pub fn load(&mut self, samples: Range<u64>) -> Result<Loaded, DataError> {
        let (noise, len) = (Noise::new(self.settings.seed), self.data.len());
        let index = |sample: u64| {
            let epoch = sample / len as u64;
            self.order.take_if(|order| order.0 != epoch);
            let (_, order) = self.order.get_or_insert_with(|| {
                let mut order: Vec<usize> = (0..len).collect();
                order.shuffle(&mut noise.stream("order", epoch, 0));
                (epoch, order)
            });
            order[(sample % len as u64) as usize]
        };
        let indices: Vec<usize> = samples.clone().map(index).collect();
        let dropped = self.settings.condition_dropout.unwrap_or(0.0);
        if let Some(examples) = &self.examples {
            let example =
                |(sample, index)| examples.get(index, noise.uniform("no class", sample, 0) >= dropped, noise, sample);
            let (clean, conditions): (Vec<_>, _) = samples.zip(indices).map(example).unzip();
            return Ok(Loaded { clean: clean.concat(), conditions });
        }
        let condition = |(sample, &index): (u64, &usize)| {
            let own = self.conditions.get(index)?;
            Some(if noise.uniform("no class", sample, 0) < dropped { Condition::None } else { own.clone() })
        };
        let conditions = samples.clone().zip(&indices).filter_map(condition).collect();
        let dim = self.data.shape().iter().product();
        let mut clean = vec![0.0; indices.len() * dim];
        let fault = (clean.par_chunks_mut(dim).zip(indices).enumerate())
            .find_map_first(|(at, (x, index))| self.read(samples.start + at as u64, index, x).err());
        fault.map_or(Ok(Loaded { clean, conditions }), Err)
    }

    /// Writes the `x` of a sample, which is of the item at `index`.
    fn read(&self, sample: u64, index: usize, x: &mut [f64]) -> Result<(), DataError> {
        let noise = Noise::new(self.settings.seed);
        x.copy_from_slice(&self.transform.apply(&self.data.get(index)?.values));
        if self.settings.flip && noise.uniform("flip", sample, 0) < 0.5 {
            x.chunks_mut(self.data.shape()[2]).for_each(<[f64]>::reverse);
        }
        if let Some(width) = self.transform.bin_width().filter(|_| self.settings.dequantize) {
            let mut stream = noise.stream("bin", sample, 0);
            x.iter_mut().for_each(|x| *x += width * (stream.random::<f64>() - 0.5));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use scorebound_data::{OpenOptions, Split};

    use super::*;

    #[test]
    fn each_epoch_holds_each_item_once_in_its_own_order() {
        let data = Data::generated("rows", Split::Train, 1, 50, |row| vec![row as f64]);
        let mut feed = Feed::new(data, Transform::Identity, Settings::default());
        let all = feed.load(0..100).unwrap().clean;
        assert_ne!(all[..50], all[50..]);
        assert_eq!(feed.load(45..55).unwrap().clean, all[45..55]);
        for epoch in all.chunks(50) {
            assert!((0..50).all(|row| epoch.contains(&f64::from(row))));
        }
    }

    #[test]
    fn a_sample_has_its_items_condition_unless_that_is_dropped() {
        let data = Data::generated("rows", Split::Train, 1, 50, |row| vec![row as f64]);
        let settings = Settings { condition_dropout: Some(0.25), ..Settings::default() };
        let mut feed =
            Feed::new(data, Transform::Identity, settings).with_conditions((0..50).map(Condition::Class).collect());
        let Loaded { clean, conditions } = feed.load(0..2000).unwrap();
        let kept = Vec::from_iter(clean.iter().zip(conditions).filter(|(_, condition)| *condition != Condition::None));
        assert!((1440..1560).contains(&kept.len()));
        assert!(kept.iter().all(|(x, condition)| *condition == Condition::Class(**x as u32)));
    }

    #[test]
    fn flips_mirror_rows_and_dequantisation_stays_in_the_bin() {
        let data = Data::open("digits", Split::Train, &OpenOptions::default()).unwrap();
        let load = |flip, dequantize| {
            let settings = Settings { flip, dequantize, ..Settings::default() };
            Feed::new(data.clone(), Transform::Levels { levels: 17 }, settings).load(0..400).unwrap().clean
        };
        let (plain, flipped) = (load(false, false), load(true, false));
        let changed: Vec<_> = plain.chunks(64).zip(flipped.chunks(64)).filter(|(a, b)| a != b).collect();
        assert!((160..240).contains(&changed.len()));
        assert!(changed.iter().all(|(a, b)| (0..64).all(|at| a[at] == b[at ^ 7])));
        let largest = plain.iter().zip(load(false, true)).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
        assert!((0.062..=0.0625).contains(&largest));
    }
}
