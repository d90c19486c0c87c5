//! What was read, in words, and what in it is doubtful to train on.

use std::collections::HashSet;

use burn_dataset::Dataset;

use crate::columns::quoted;
use crate::data::Data;
use crate::error::Result;
use crate::readers::Values;
use crate::remarks::{counted, listed};
use crate::split::NOTHING_HELD_OUT;

/// Doubts rest on about this many values, from the first items.
const EXAMINED: usize = 1 << 20;
/// A column of at most this many values is discrete, if each comes five times on average.
const FEW: usize = 20;
/// The same for images: the levels of 12 bits.
const FEW_LEVELS: usize = 1 << 12;

impl Data {
    /// The number of items, their shape or columns, the rule of the split, and what was skipped.
    pub fn describe(&self) -> String {
        let names = self.source.column_names();
        let items = match *self.shape() {
            [channels, height, width] => {
                format!(
                    "{} of {width}×{height} pixels and {}",
                    counted(self.len(), "image"),
                    counted(channels, "channel")
                )
            }
            _ => format!("{} of {}", counted(self.len(), "row"), counted(self.shape().iter().product(), "column")),
        };
        let has_names = self.shape().len() == 1 && names.iter().any(|name| !name.is_empty());
        let detail = self.levels().map(|levels| format!("{levels} levels")).or(has_names.then(|| quoted(names)));
        let skipped = &self.source.remarks.skipped;
        let split = if self.rule == NOTHING_HELD_OUT {
            String::new()
        } else {
            format!(" Split {}: {}.", self.split(), self.rule)
        };
        format!(
            "Read {items}{} from {}.{split}{}",
            detail.map(|detail| format!(" ({detail})")).unwrap_or_default(),
            self.name(),
            if skipped.is_empty() { String::new() } else { format!(" Skipped: {}.", skipped.join("; ")) }
        )
    }

    /// Where the source may have been read otherwise than its owner meant.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.source.remarks.warnings.clone();
        warnings.extend(self.depth.and_then(|depth| depth.warning(self.levels().unwrap_or(u32::MAX))));
        if self.levels() == Some(256) && self.brightest().is_ok_and(|brightest| brightest == 1.0) {
            warnings.push("The values are all 0 or 1, and are read as the two darkest of 256 levels. If 1 is white, multiply them by 255.".into());
        }
        warnings
    }

    /// What makes a model without a schema mean less than it seems to, if it is of these items.
    pub fn doubts(&self) -> Result<Vec<String>> {
        let [dim] = *self.shape() else { return self.doubts_of_images() };
        if self.levels().is_some() {
            return Ok(vec![format!(
                "These rows of {dim} bytes are modelled as vectors, not as images. If they are images, reshape them to [N, H, W] or [N, C, H, W]."
            )]);
        } else if self.is_generated {
            return Ok(Vec::new());
        }
        // The rows of all splits, in which a counter has no gaps.
        let mut columns = vec![Vec::new(); dim];
        for row in 0..self.source.len().min((EXAMINED / dim).max(5 * FEW)) {
            if let Values::Floats(values) = self.source.read_values(row)? {
                columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
            }
        }
        let name = |at: usize| match self.source.column_names().get(at).filter(|name| !name.is_empty()) {
            Some(name) => format!("`{}`", name.escape_debug()),
            None => format!("{}", at + 1),
        };
        let (mut doubts, mut discrete) = (Vec::new(), Vec::new());
        for (at, column) in columns.iter().enumerate() {
            let distinct = distinct(column);
            if distinct == column.len() && is_counter(column) {
                doubts.push(format!(
                    "Column {} seems to count the rows, so a new row would be unlikely for its number alone. Name it with ‘id’, or ‘drop’ it.",
                    name(at)
                ));
            } else if (2..=FEW.min(column.len() / 5)).contains(&distinct) {
                discrete.push(format!("{} ({distinct} values)", name(at)));
            }
        }
        doubts.extend((!discrete.is_empty()).then(|| {
            format!(
                "A column of only a few values has no density, and raises the likelihood without bound as training goes on: {}. Leave it out with ‘drop’, or add noise to it.",
                listed(discrete.into_iter())
            )
        }));
        Ok(doubts)
    }

    fn doubts_of_images(&self) -> Result<Vec<String>> {
        if self.levels().is_some() {
            return Ok(Vec::new());
        }
        let values = self.first_values()?;
        let distinct = distinct(&values);
        let doubt = || {
            format!(
                "The images are modelled as continuous, but have only {distinct} values, which raises the likelihood without bound as training goes on. Save their levels as uint8, with 255 for white, or as uint16."
            )
        };
        Ok((2..=FEW_LEVELS.min(values.len() / 5)).contains(&distinct).then(doubt).into_iter().collect())
    }

    fn brightest(&self) -> Result<f64> {
        Ok(self.first_values()?.into_iter().fold(0.0, f64::max))
    }

    fn first_values(&self) -> Result<Vec<f64>> {
        let count = (EXAMINED / self.shape().iter().product::<usize>()).clamp(1, 64).min(self.len());
        Ok(self.get_many((0..count).collect())?.into_iter().flat_map(|item| item.values).collect())
    }
}

fn distinct(values: &[f64]) -> usize {
    values.iter().map(|value| (value + 0.0).to_bits()).collect::<HashSet<_>>().len()
}

/// Whether distinct values are evenly spaced, or whole numbers that rise or that fill half of their range.
fn is_counter(column: &[f64]) -> bool {
    let &[first, second, _, _, _, _, _, _, ..] = column else { return false };
    let is_even = column.windows(2).all(|pair| ((pair[1] - pair[0]) / (second - first) - 1.0).abs() < 1e-6);
    let (low, high) = column.iter().fold((first, first), |(low, high), &value| (low.min(value), high.max(value)));
    let is_dense = high - low < 2.0 * column.len() as f64;
    is_even || column.iter().all(|value| value.fract() == 0.0) && (is_dense || column.is_sorted())
}
