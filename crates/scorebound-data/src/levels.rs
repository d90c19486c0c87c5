//! Recognises a model's levels in data that spells them another way.

use npyz::half::f16;

use crate::error::{DataError, Result};
use crate::readers::Values;
use crate::source::Source;

/// A way to spell the levels `0..=top`.
#[derive(Clone, Copy)]
pub(crate) struct Recoding {
    top: u8,
    spelling: Spelling,
}

#[derive(Clone, Copy)]
enum Spelling {
    /// Level k is the byte round(255 k / top).
    Bytes,
    /// The levels are evenly spaced floats.
    Floats { low: f64, high: f64 },
}

impl Recoding {
    /// How `source`, which is 8-bit or float, spells the levels `0..=top`. Floats must all be on
    /// one scale, so that no item's reading depends on which others are scored with it.
    pub fn find(name: &str, source: &Source, top: u8) -> Result<Self> {
        if source.levels().is_some() {
            return Ok(Self {
                top,
                spelling: Spelling::Bytes,
            });
        }
        let mut candidates: Vec<Self> = [(0.0, f64::from(top)), (0.0, 1.0), (-1.0, 1.0)]
            .map(|(low, high)| Self {
                top,
                spelling: Spelling::Floats { low, high },
            })
            .into();
        let mut differ = [[false; 3]; 3];
        let mut alive = vec![0, 1, 2];
        for index in 0..source.len() {
            let Values::Floats(values) = source.read(index)?.1.values else {
                continue;
            };
            for value in values {
                alive.retain(|&i| candidates[i].level(value).is_some());
                if alive.is_empty() {
                    return Err(DataError::mismatch(
                        source.place(index),
                        format!(
                            "the model has {} levels, and with the value {value} the data is not on \
                         them in 0..{top}, 0..1 or -1..1; round it to whole numbers from 0 to \
                         {top} and save those",
                            u32::from(top) + 1
                        ),
                    ));
                }
                for (n, &i) in alive.iter().enumerate() {
                    for &j in &alive[n + 1..] {
                        differ[i][j] |= candidates[i].level(value) != candidates[j].level(value);
                    }
                }
            }
        }
        if let Some(&other) = alive.iter().find(|&&other| differ[alive[0]][other]) {
            let ranges = [&format!("0..{top}"), "0..1", "-1..1"];
            let fix = if top == u8::MAX {
                "save it as uint8"
            } else {
                "save it as uint8 on the scale 0..255"
            };
            return Err(DataError::ambiguous(
                name,
                format!(
                    "its values are levels both on the scale {} and on the scale {}; {fix}",
                    ranges[alive[0]], ranges[other]
                ),
            ));
        }
        Ok(candidates.swap_remove(alive[0]))
    }

    pub fn levels(self) -> u32 {
        u32::from(self.top) + 1
    }

    pub fn apply(self, values: &Values, place: impl Fn() -> String) -> Result<Vec<u8>> {
        let level = |value: f64| {
            self.level(value).ok_or_else(|| DataError::mismatch(place(), format!(
                "the model has {} levels, and the pixel value {value} is not one of them; round \
                 the pixels to round(255·k/{}), or use a model trained on 8-bit images",
                self.levels(), self.top
            )))
        };
        match values {
            Values::Levels(bytes) => bytes.iter().map(|&byte| level(byte.into())).collect(),
            Values::Floats(floats) => floats.iter().map(|&float| level(float)).collect(),
        }
    }

    fn level(self, value: f64) -> Option<u8> {
        let top = f64::from(self.top);
        let (low, high) = match self.spelling {
            Spelling::Bytes => (0.0, 255.0),
            Spelling::Floats { low, high } => (low, high),
        };
        let level = ((value - low) / (high - low) * top).round().clamp(0.0, top);
        let exact = low + (high - low) * level / top;
        let matches = match self.spelling {
            Spelling::Bytes => value == exact.round(),
            Spelling::Floats { .. } => {
                // A few roundings in float32 or, for a value that float16 can hold, one or two in that.
                let (error, size) = ((value - exact).abs(), exact.abs().max(exact - low));
                error <= 1e-6 * size
                    || (error <= 1e-3 * size && f16::from_f64(value).to_f64() == value)
            }
        };
        matches.then_some(level as u8)
    }
}
