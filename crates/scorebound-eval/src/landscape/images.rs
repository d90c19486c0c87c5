//! Likelihood against blur (figure 10) and against PNG size (figure 8).

use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{ImageBuffer, Luma, imageops};
use scorebound_data::{Item, Transform};
use serde::{Deserialize, Serialize};

use crate::estimate::correlation;
use crate::scoring::{check_items, counted, ode_scores};
use crate::uncertainty::Uncertain;
use crate::{Estimate, EvalError, Evaluator, Scoring};

/// The widest blur, in pixels.
const MOST_BLUR: f64 = 64.0;

/// The images under one amount of blur.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Blur {
    /// The Gaussian's standard deviation, in pixels.
    pub sigma: f64,
    /// The ODE's log-likelihood, in nats.
    pub log_p_ode: Estimate,
    /// Its paired change from the images as they were.
    pub gain: Estimate,
    /// The images whose likelihood rose.
    pub raised: usize,
    /// Each image's log-likelihood.
    pub per_image: Vec<f64>,
}

/// How the likelihood of some images relates to their detail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ImageLandscape {
    /// The images as they are, and then under each blur.
    pub blurs: Vec<Blur>,
    /// The size of each image as a PNG file, in bytes.
    pub png_bytes: Vec<usize>,
    /// The correlation of that size with the negative log-likelihood.
    pub png_correlation: Estimate,
}

impl Evaluator<'_> {
    /// Scores quantised images as they are, and blurred by each of `sigmas` and rounded to their
    /// levels again.
    pub fn image_landscape(
        &self,
        items: &[Item],
        transform: &Transform,
        sigmas: &[f64],
    ) -> Result<ImageLandscape, EvalError> {
        let (&[channels @ (1 | 3), height, width], Some(levels)) =
            (self.signature.shape.as_slice(), transform.levels())
        else {
            return Err(EvalError::Settings(
                "blur and PNG size are measured on grey or colour images with levels".into(),
            ));
        };
        if items.is_empty() || !sigmas.iter().all(|sigma| (0.1..=MOST_BLUR).contains(sigma)) {
            return Err(EvalError::Settings(format!("blur needs images, and widths of 0.1 to {MOST_BLUR} pixels")));
        }
        check_items(self, items)?;
        let mut blurs: Vec<Blur> = Vec::new();
        for &sigma in [0.0].iter().chain(sigmas) {
            let blur = |item: &Item| {
                Item::new(
                    item.name.clone(),
                    item.values
                        .chunks(height * width)
                        .flat_map(|plane| blurred_plane(plane, width, levels, sigma))
                        .collect(),
                )
            };
            let blurred: Vec<Item> = items.iter().map(blur).collect();
            let scores = ode_scores(self, &counted(&blurred), transform, &Scoring::new(transform))?;
            let per_image: Vec<f64> = scores.iter().map(|score| score.estimate.mean).collect();
            if let Some(at) = per_image.iter().position(|score| !score.is_finite()) {
                return Err(EvalError::NotFinite(vec![format!("item {} under a blur of {sigma}", items[at].name)]));
            }
            let gains = per_image
                .iter()
                .zip(blurs.first().map_or(&per_image, |sharp| &sharp.per_image))
                .map(|(now, before)| now - before);
            let (gain, raised) = (Estimate::of(gains.clone()), gains.filter(|gain| *gain > 0.0).count());
            blurs.push(Blur {
                sigma,
                log_p_ode: Uncertain::mean(scores.iter().map(|score| score.uncertain)),
                gain,
                raised,
                per_image,
            });
        }

        let png_size = |item: &Item| {
            let mut file = Vec::new();
            let picture = transform.picture(&transform.apply(&item.values), [channels, height, width]);
            picture
                .write_with_encoder(PngEncoder::new_with_quality(
                    &mut file,
                    CompressionType::Best,
                    FilterType::Adaptive,
                ))
                .expect("eight-bit pixels can be a PNG");
            file.len()
        };
        let png_bytes: Vec<usize> = items.iter().map(png_size).collect();
        let mean = correlation(png_bytes.iter().zip(&blurs[0].per_image).map(|(&bytes, score)| [bytes as f64, -score]));
        let png_correlation = Estimate { mean, stderr: ((1.0 - mean * mean) / (items.len() as f64 - 2.0)).sqrt() };
        Ok(ImageLandscape { blurs, png_bytes, png_correlation })
    }
}

fn blurred_plane(plane: &[f64], width: usize, levels: u32, sigma: f64) -> Vec<f64> {
    if sigma == 0.0 {
        return plane.to_vec();
    }
    let top = f64::from(levels - 1);
    let image = ImageBuffer::from_fn(width as u32, (plane.len() / width) as u32, |x, y| {
        Luma([(plane[y as usize * width + x as usize] / top) as f32])
    });
    imageops::blur(&image, sigma as f32).iter().map(|&value| (f64::from(value) * top).round()).collect()
}
