//! The items at either end of a result, and small pictures of them, so that a report needs no data.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{DynamicImage, ImageFormat};

use super::result::Picture;
use crate::{Outcome, ResultFile};

/// The items in each list.
const LISTED: usize = 8;
/// The samples that are shown beside their nearest training items.
const PAIRS: usize = 512;
/// A larger picture is shrunk to this many pixels a side.
const SIDE: u32 = 96;

/// An item at one end, and in words what puts it there.
pub struct Extreme<'a> {
    pub index: u64,
    pub name: &'a str,
    pub value: String,
}

/// The rows with the lowest values, of which NaN is the lowest.
fn lowest<R>(rows: &[R], value: impl Fn(&R) -> f64) -> Vec<&R> {
    ranked(rows, value, LISTED)
}

fn ranked<R>(rows: &[R], value: impl Fn(&R) -> f64, count: usize) -> Vec<&R> {
    let mut rows = Vec::from_iter(rows);
    rows.sort_by(|a, b| value(a).max(f64::MIN).total_cmp(&value(b).max(f64::MIN)));
    rows.into_iter().take(count).collect()
}

impl ResultFile {
    /// Each list under its heading.
    pub(crate) fn extremes(&self) -> Vec<(&'static str, Vec<Extreme<'_>>)> {
        match &self.outcome {
            Outcome::Likelihood { per_sample, .. } if per_sample.len() > 1 => {
                let has_ode = self.about.setting("only") != "elbo";
                let score = |row: &scorebound_eval::LikelihoodRow| if has_ode { row.log_p_ode } else { row.elbo };
                let list = |sign: f64| {
                    let rows = lowest(per_sample, |row| sign * score(row).mean.max(f64::MIN)).into_iter();
                    let value = |row| match self.about.model.bin_width {
                        Some(width) => format!("{:.2} bits/dim", score(row).bits_per_dim(self.about.dim, width).mean),
                        None => format!("{:.2} nats", score(row).mean),
                    };
                    rows.map(|row| Extreme { index: row.index, name: &row.name, value: value(row) }).collect()
                };
                vec![("Least likely", list(1.0)), ("Most likely", list(-1.0))]
            }
            Outcome::Outliers { per_sample, .. } => {
                let rows = lowest(per_sample, |row| -row.score).into_iter();
                vec![(
                    "Oddest",
                    rows.map(|row| Extreme {
                        index: row.index,
                        name: &row.name,
                        value: format!("p = {:.4}", row.p_value),
                    })
                    .collect(),
                )]
            }
            Outcome::Classification { summary, per_sample } => {
                let rows = lowest(per_sample, |row| row.margin.mean).into_iter().map(|row| {
                    let class = summary.classes.get(row.predicted as usize).map_or("", String::as_str);
                    Extreme {
                        index: row.index,
                        name: &row.name,
                        value: format!("{class}, {:.0}%", 100.0 * row.confidence()),
                    }
                });
                vec![("Least certain", rows.collect())]
            }
            Outcome::Quality { per_sample, .. } if !per_sample.is_empty() => {
                let rows = ranked(per_sample, |row| row.distance, PAIRS).into_iter();
                let pairs = rows.map(|row| Extreme {
                    index: row.index,
                    name: &row.name,
                    value: format!("{:.3} from {}", row.distance, row.nearest),
                });
                vec![("Each sample beside its nearest training item, the nearest first", pairs.collect())]
            }
            _ => Vec::new(),
        }
    }

    fn listed(&self) -> std::collections::BTreeSet<u64> {
        self.extremes().iter().flat_map(|(_, items)| items).map(|item| item.index).collect()
    }

    /// Keeps a picture of each item that a report lists. `picture` gives that of an index.
    pub fn illustrate<E>(&mut self, picture: impl Fn(u64) -> Result<DynamicImage, E>) -> Result<(), E> {
        let small = |index| {
            let (picture, mut file) = (picture(index)?, Cursor::new(Vec::new()));
            let picture =
                if picture.width().max(picture.height()) > SIDE { picture.thumbnail(SIDE, SIDE) } else { picture };
            picture.write_to(&mut file, ImageFormat::Png).expect("memory takes any picture");
            Ok(Picture { index, png: BASE64_STANDARD.encode(file.into_inner()) })
        };
        self.pictures = self.listed().into_iter().map(small).collect::<Result<_, E>>()?;
        Ok(())
    }

    /// Keeps those of its shards' pictures that it lists.
    pub(crate) fn with_pictures(mut self, mut pictures: Vec<Picture>) -> Self {
        let listed = self.listed();
        pictures.retain(|picture| listed.contains(&picture.index));
        self.pictures = pictures;
        self
    }

    /// An item's picture as a data URL. What a file holds in place of base 64 is left out.
    pub(crate) fn picture_url(&self, index: u64) -> Option<String> {
        let picture = self.pictures.iter().find(|picture| picture.index == index)?;
        BASE64_STANDARD.decode(&picture.png).ok().map(|_| format!("data:image/png;base64,{}", picture.png))
    }
}
