//! The map from the user's units to the model's.

use std::sync::Arc;

use burn_dataset::Dataset;
use image::{DynamicImage, GrayImage, RgbImage};
use serde::{Deserialize, Serialize};

use crate::columns::moved;
use crate::data::Data;
use crate::depth::MOST_LEVELS;
use crate::error::{DataError, Result};
use crate::levels::Recoding;
use crate::options::{OpenOptions, Reading};
use crate::schema::{Code, Coding, Pixels, Schema, Span};

/// Maps an item's values to the model's `x`. It is fitted for training and stored with the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Transform {
    /// The values are `x`.
    Identity,
    /// Level k of L becomes 2k/(L − 1) − 1, in [−1, 1].
    Levels {
        /// L, from 2 to 65,536.
        levels: u32,
    },
    /// Level k of L becomes k/(L − 1), in [0, 1], as variance-exploding models take pixels.
    UnitLevels {
        /// L, from 2 to 65,536.
        levels: u32,
    },
    /// Levels that are spread from `lowest` to 1, and then become (value − mean)/std, as torchvision's `Normalize` does.
    NormalizedLevels {
        /// L, from 2 to 65,536.
        levels: u32,
        /// The lowest level's value before that: 0 or −1.
        lowest: f64,
        /// Each channel's mean.
        mean: Vec<f64>,
        /// Each channel's standard deviation.
        std: Vec<f64>,
    },
    /// (value − mean)/std. The n entries apply to n equal, consecutive blocks of the values: the
    /// columns of a vector, or the channels of an image.
    Standardize {
        /// Each block's mean.
        mean: Vec<f64>,
        /// Each block's standard deviation.
        std: Vec<f64>,
        /// The columns' names, if the data had a header.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        columns: Vec<String>,
    },
    /// Each column of a table has its own kind. `x` has one value for each number, count and date.
    Table(Arc<Schema>),
}

impl Transform {
    /// `Levels` for quantised data, `Identity` for [`Data::generated`], and otherwise
    /// `Standardize`, by column or channel. One that never varies has no density, and is an error.
    pub fn fit(data: &Data) -> Result<Self> {
        match data.levels() {
            Some(levels) => Ok(Self::Levels { levels }),
            None if data.is_generated => Ok(Self::Identity),
            None => standardize(data),
        }
    }

    /// The model's `x` for an item's values.
    pub fn apply(&self, values: &[f64]) -> Vec<f64> {
        match self {
            Self::Identity => values.to_vec(),
            Self::Levels { .. } | Self::UnitLevels { .. } => self.of_pixels(values, Pixels::centre),
            Self::NormalizedLevels { mean, std, .. } => {
                by_block(&self.of_pixels(values, Pixels::centre), mean.len(), |i, v| (v - mean[i]) / std[i])
            }
            Self::Table(schema) => schema.x(values),
            Self::Standardize { mean, std, .. } => by_block(values, mean.len(), |i, v| (v - mean[i]) / std[i]),
        }
    }

    /// The inverse of [`apply`](Self::apply), neither clipped nor rounded. A table gives only its numbers.
    pub fn invert(&self, x: &[f64]) -> Vec<f64> {
        let level = |pixels: Pixels, x| pixels.decode(Code::Span(Span::point(x)));
        match self {
            Self::Identity => x.to_vec(),
            Self::Levels { .. } | Self::UnitLevels { .. } => self.of_pixels(x, level),
            Self::NormalizedLevels { mean, std, .. } => {
                self.of_pixels(&by_block(x, mean.len(), |i, x| x * std[i] + mean[i]), level)
            }
            Self::Table(schema) => schema.numbers().zip(x).map(|((_, column), &x)| column.value(x)).collect(),
            Self::Standardize { mean, std, .. } => by_block(x, mean.len(), |i, x| x * std[i] + mean[i]),
        }
    }

    /// The gradient of a log-density in an item's values, from its gradient `in_x`. That of levels stays in x.
    pub fn gradient(&self, values: &[f64], in_x: &[f64]) -> Vec<f64> {
        match self {
            Self::Standardize { std, .. } => by_block(in_x, std.len(), |i, slope| slope / std[i]),
            Self::Table(schema) => {
                let mut gradient = vec![0.0; values.len()];
                for ((at, column), &slope) in schema.numbers().zip(in_x).filter(|((at, _), _)| !values[*at].is_nan()) {
                    gradient[at] = column.slope(values[at], slope);
                }
                gradient
            }
            _ => in_x.to_vec(),
        }
    }

    /// An image `x` of `[channels, height, width]` as eight-bit pixels to look at: clipped and rounded
    /// to its levels, or for floats with −2.5 as black and 2.5 as white. It shows the first three
    /// channels, or the first of fewer.
    pub fn picture(&self, x: &[f64], [channels, height, width]: [usize; 3]) -> DynamicImage {
        let brightness: Vec<f64> = match self.levels() {
            Some(levels) => self.invert(x).iter().map(|level| level.round() / top(levels)).collect(),
            None => x.iter().map(|x| 0.5 + x / 5.0).collect(),
        };
        let at = |channel: usize, x: u32, y: u32| {
            (255.0 * brightness[(channel * height + y as usize) * width + x as usize]).round() as u8
        };
        match channels {
            ..3 => GrayImage::from_fn(width as u32, height as u32, |x, y| [at(0, x, y)].into()).into(),
            _ => {
                RgbImage::from_fn(width as u32, height as u32, |x, y| [0, 1, 2].map(|channel| at(channel, x, y)).into())
                    .into()
            }
        }
    }

    fn pixels(&self) -> Option<Pixels> {
        match *self {
            Self::Levels { levels } => Some(Pixels { levels, lowest: -1.0 }),
            Self::UnitLevels { levels } => Some(Pixels { levels, lowest: 0.0 }),
            Self::NormalizedLevels { levels, lowest, .. } => Some(Pixels { levels, lowest }),
            _ => None,
        }
    }

    fn of_pixels(&self, values: &[f64], map: impl Fn(Pixels, f64) -> f64) -> Vec<f64> {
        self.pixels().map_or(Vec::new(), |pixels| values.iter().map(|&value| map(pixels, value)).collect())
    }

    /// The number of levels, or `None` for floats.
    pub fn levels(&self) -> Option<u32> {
        self.pixels().map(|pixels| pixels.levels)
    }

    /// A table's schema.
    pub fn schema(&self) -> Option<&Arc<Schema>> {
        if let Self::Table(schema) = self { Some(schema) } else { None }
    }

    /// The shape of the items of a model whose samples have this shape in `x`.
    pub fn item_shape(&self, shape: &[usize]) -> Vec<usize> {
        self.schema().map_or(shape.into(), |schema| vec![schema.modelled()])
    }

    /// Sets the options that read data for a model of this transform, whose samples have this shape.
    pub fn prepare(&self, options: &mut OpenOptions, shape: &[usize]) {
        options.shape = Some(self.item_shape(shape));
        options.model_columns = self.columns().into();
        options.reading = self.schema().map_or(Reading::Numbers, |schema| Reading::Known(schema.layout().into()));
    }

    /// The names of a table's columns, if it had a header.
    pub fn columns(&self) -> &[String] {
        match self {
            Self::Standardize { columns, .. } => columns,
            Self::Table(schema) => schema.names(),
            _ => &[],
        }
    }

    /// Checks a transform that was read from a file against the shape of its model's samples.
    pub fn check(&self, shape: &[usize]) -> Result<()> {
        let usable = match self {
            Self::Identity => true,
            _ if self.pixels().is_some_and(|pixels| !pixels.is_valid()) => false,
            Self::Levels { .. } | Self::UnitLevels { .. } => true,
            Self::Table(schema) => schema.is_valid() && shape == [schema.dim()],
            Self::Standardize { mean, std, .. } | Self::NormalizedLevels { mean, std, .. } => {
                [Some(&mean.len()), Some(&std.len())] == [shape.first(); 2]
                    && mean.iter().all(|mean| mean.is_finite())
                    && std.iter().all(|std| std.is_normal() && *std > 0.0)
            }
        };
        let needs = "it needs 2 to 65536 levels, a mean and a positive std for each column or channel, or a schema of the model's columns";
        usable.then_some(()).ok_or_else(|| DataError::invalid("the data transform", needs))
    }

    /// The distance in `x` between neighbouring levels, or `None` for floats. Where channels differ, it is the
    /// geometric mean of theirs.
    pub fn bin_width(&self) -> Option<f64> {
        match self.bin_widths()[..] {
            [] => None,
            [only] => Some(only),
            ref all => Some((all.iter().map(|width| width.ln()).sum::<f64>() / all.len() as f64).exp()),
        }
    }

    /// That distance for each of some equal, consecutive blocks of the values. Floats have none.
    pub fn bin_widths(&self) -> Vec<f64> {
        let stds = if let Self::NormalizedLevels { std, .. } = self { &std[..] } else { &[1.0] };
        stds.iter().filter_map(|std| Some(self.pixels()?.width() / std)).collect()
    }

    /// The least and the greatest x of any level.
    pub fn range_in_x(&self) -> [f64; 2] {
        let ends = |level: f64| self.apply(&vec![level; self.bin_widths().len()]).into_iter();
        [ends(0.0).fold(f64::MAX, f64::min), ends(self.levels().map_or(0.0, top)).fold(f64::MIN, f64::max)]
    }

    /// What to add to log p(x), for `x` of `dim` values, to get the log-density in the user's units:
    /// −Σ log std over all the values for `Standardize`, and otherwise 0. That of a table [depends on x](Self::log_jacobian_at).
    pub fn log_jacobian(&self, dim: usize) -> f64 {
        match self {
            Self::Standardize { std, .. } => {
                -std.iter().map(|std| std.ln()).sum::<f64>() * (dim as f64 / std.len() as f64)
            }
            _ => 0.0,
        }
    }

    /// The same at one point, for any transform.
    pub fn log_jacobian_at(&self, x: &[f64]) -> f64 {
        self.schema().map_or_else(|| self.log_jacobian(x.len()), |schema| schema.log_units(x, |_| true))
    }

    /// Makes `data` fit a model with this transform, or says why it cannot.
    ///
    /// A model of L levels takes data of L levels; 8-bit data whose every pixel is
    /// round(255k/(L − 1)), which is checked as each item is read; and floats that are all on the
    /// levels of exactly one of the scales 0..L − 1, 0..1 and −1..1. 16-bit images keep their values
    /// for a model of more than 256 levels, and are rounded for one of fewer. Other models take only
    /// floats, and refuse a table in which one of their columns has moved; opening it with
    /// [`model_columns`](crate::OpenOptions::model_columns) puts them in order.
    pub fn admit(&self, mut data: Data) -> Result<Data> {
        if let Some(depth) = data.depth {
            // For a model of floats, the values are kept as they are.
            let wanted = depth.levels(self.levels().or(Some(MOST_LEVELS)), &data.source)?;
            data.read_levels = Some(wanted).filter(|wanted| self.levels().is_some() || *wanted == 256);
        }
        let refuse = |problem: String| Err(DataError::mismatch(data.name(), problem));
        match (self.levels(), data.levels()) {
            (Some(wanted), Some(found)) if wanted == found => {}
            (Some(wanted @ 2..=256), Some(256)) | (Some(wanted @ 2..=MOST_LEVELS), None)
                if !data.is_generated && data.recoding.is_none() =>
            {
                data.recoding = Some(Recoding::find(data.name(), &data.source, (wanted - 1) as u16)?);
            }
            (Some(levels), found) => {
                let found = found.map_or("is continuous".into(), |found| format!("has {found}"));
                return refuse(format!(
                    "the model has {levels} levels and the data {found}; use data like the \
                     model's training data"
                ));
            }
            (None, Some(found)) => {
                return refuse(format!(
                    "the data is quantised to {found} levels and the model is of continuous \
                     values; save the data as floats in the units of the model's training data"
                ));
            }
            (None, None) if let Self::Standardize { mean, std, columns } = self => {
                let blocks = data.shape()[0];
                if mean.len() != blocks || std.len() != blocks {
                    return refuse(format!(
                        "the model standardises {} columns or channels and the data has \
                         {blocks}; use data like the model's training data",
                        mean.len()
                    ));
                }
                if let Some(name) = moved(data.source.column_names(), columns) {
                    return refuse(format!(
                        "column `{name}` is not where it was in the model's training data; put \
                         the columns in the order `{}`",
                        columns.join("`, `")
                    ));
                }
            }
            (None, None) => {}
        }
        if !data.is_empty() {
            data.get(0)?;
        }
        Ok(data)
    }
}

fn top(levels: u32) -> f64 {
    f64::from(levels) - 1.0
}

fn by_block(values: &[f64], blocks: usize, map: impl Fn(usize, f64) -> f64) -> Vec<f64> {
    let len = values.len();
    assert!(len.is_multiple_of(blocks), "{len} values are not {blocks} equal blocks");
    values.iter().enumerate().map(|(i, &value)| map(i / (len / blocks), value)).collect()
}

/// Welford's running mean and variance, which stay exact for a constant and accurate for a column
/// whose mean dwarfs its spread.
fn standardize(data: &Data) -> Result<Transform> {
    let blocks = data.shape()[0];
    let block_len: usize = data.shape()[1..].iter().product();
    let (mut mean, mut squares) = (vec![0.0; blocks], vec![0.0; blocks]);
    for index in 0..data.len() {
        for (i, value) in data.get(index)?.values.into_iter().enumerate() {
            let (block, count) = (i / block_len, index * block_len + i % block_len + 1);
            let step = value - mean[block];
            mean[block] += step / count as f64;
            squares[block] += step * (value - mean[block]);
        }
    }
    let count = (data.len() * block_len).max(1) as f64;
    let std: Vec<f64> = squares.iter().map(|squares| (squares / count).sqrt()).collect();
    let names = data.source.column_names();
    let Some(block) = std.iter().position(|std| !std.is_normal()) else {
        let has_header = names.iter().any(|name| !name.is_empty());
        let columns = if has_header { names.to_vec() } else { Vec::new() };
        return Ok(Transform::Standardize { mean, std, columns });
    };
    let what = match names.get(block).filter(|name| !name.is_empty()) {
        Some(name) => format!("column `{name}`"),
        None if block_len == 1 => format!("column {block} (counting from 0)"),
        None => format!("channel {block} (counting from 0)"),
    };
    Err(DataError::invalid(
        data.name(),
        if std[block] == 0.0 {
            format!(
                "{what} is {} in all {} items of the {} split, so it has no density; remove it, or leave it out of a table with ‘drop’",
                mean[block],
                data.len(),
                data.split()
            )
        } else {
            format!("the variance of {what} is past the range of a float; rescale it")
        },
    ))
}
