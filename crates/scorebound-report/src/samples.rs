//! `samples.npy`, a PNG file for each picture, and `grid.png`.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter};
use std::path::{Path, PathBuf};

use npyz::{NpyFile, NpyWriter, WriteOptions, WriterBuilder};
use scorebound_data::Transform;
use scorebound_eval::SampleRow;

use crate::error::in_file;
use crate::grid::write_png;
use crate::{About, Grid, ReportError};

const ARRAY: &str = "samples.npy";
/// Past this λ, samples have detail that `f32` could lose.
const FINE: f64 = 16.0;
/// Samples in the grid, and columns in one whose rows are thresholds.
const SHOWN: usize = 64;
const SHOWN_COLUMNS: usize = 12;

pub(crate) fn picture_name(index: usize) -> String {
    format!("sample-{index:05}.png")
}

/// A table's own units may need every digit, as timestamps do.
pub(crate) fn is_table(transform: &Transform, shape: &[usize]) -> bool {
    shape.len() == 1 && matches!(transform, Transform::Standardize { .. })
}

/// The values that are stored for an `x`.
pub(crate) fn stored_values(transform: &Transform, x: &[f64]) -> Vec<f64> {
    if transform.levels().is_some() { x.into() } else { transform.invert(x) }
}

/// The samples in a folder's array, one at a time.
pub(crate) fn read_values(folder: &Path, dim: usize) -> io::Result<impl Iterator<Item = io::Result<Vec<f64>>> + use<>> {
    let file = NpyFile::new(BufReader::new(File::open(folder.join(ARRAY))?))?;
    let mut values: Box<dyn Iterator<Item = io::Result<f64>>> = match file.try_data::<f64>() {
        Ok(values) => Box::new(values),
        Err(file) => Box::new(file.data::<f32>().map_err(io::Error::other)?.map(|value| value.map(f64::from))),
    };
    let next = move || (0..dim).map(|_| values.next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))).collect();
    Ok(std::iter::repeat_with(next))
}

enum Array {
    Single(NpyWriter<f32, BufWriter<File>>),
    Double(NpyWriter<f64, BufWriter<File>>),
}

/// The files of `sample`.
pub struct SampleFiles {
    folder: PathBuf,
    transform: Transform,
    shape: Vec<usize>,
    array: Array,
    /// The number of the first picture.
    first: usize,
    rows: Vec<SampleRow>,
}

impl SampleFiles {
    /// The files that are written besides the pictures and the result.
    pub const NAMES: &[&str] = &[ARRAY, "samples.csv", "grid.png"];

    /// Removes every file of samples from a folder, of a run that was cut short too.
    pub(crate) fn remove(folder: &Path) -> Result<(), ReportError> {
        let is_picture = |name: &str| {
            let number = name.strip_prefix("sample-").and_then(|rest| rest.strip_suffix(".png")?.parse().ok());
            number.is_some_and(|number| picture_name(number) == name)
        };
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries
            .filter(|entry| {
                entry.file_name().to_str().is_some_and(|name| Self::NAMES.contains(&name) || is_picture(name))
            })
            .try_for_each(|entry| fs::remove_file(entry.path()).map_err(in_file(&entry.path())))
    }

    /// Starts the files of `count` samples of a result. Its pictures are numbered as its shard's, and latents have none.
    pub fn create(folder: &Path, about: &About, transform: &Transform, count: usize) -> Result<Self, ReportError> {
        let shape = &about.model.shape;
        let create = || {
            fs::create_dir_all(folder)?;
            let sides: Vec<u64> = [count as u64].into_iter().chain(shape.iter().map(|&side| side as u64)).collect();
            let file = BufWriter::new(File::create(folder.join(ARRAY))?);
            if is_table(transform, shape) || transform.levels().is_none() && about.model.process.lambda_max() > FINE {
                WriteOptions::new().default_dtype().shape(&sides).writer(file).begin_nd().map(Array::Double)
            } else {
                WriteOptions::new().default_dtype().shape(&sides).writer(file).begin_nd().map(Array::Single)
            }
        };
        let array = create().map_err(in_file(folder))?;
        Ok(Self {
            folder: folder.into(),
            transform: transform.clone(),
            shape: if about.model.latent { vec![about.dim] } else { shape.clone() },
            array,
            first: about.first_place(count),
            rows: Vec::new(),
        })
    }

    /// Writes one sample: in `x`, or in the data's own units if those were standardised.
    pub fn push(&mut self, row: SampleRow) -> Result<(), ReportError> {
        self.push_values(&stored_values(&self.transform, &row.x), row)
    }

    /// [`Self::push`] for a sample of these [`stored_values`].
    pub(crate) fn push_values(&mut self, values: &[f64], mut row: SampleRow) -> Result<(), ReportError> {
        match &mut self.array {
            Array::Single(array) => array.extend(values.iter().map(|&value| value as f32)),
            Array::Double(array) => array.extend(values.iter().copied()),
        }
        .map_err(in_file(&self.folder.join(ARRAY)))?;
        if row.x.is_empty() {
            // Pictures are of what the array holds, so those of joined shards are the same.
            let held: Vec<f64> = values.iter().map(|&value| f64::from(value as f32)).collect();
            row.x = if self.transform.levels().is_some() { held } else { self.transform.apply(&held) };
        }
        if let Ok(shape) = self.shape[..].try_into() {
            write_png(
                &self.transform.picture(&row.x, shape),
                &self.folder.join(picture_name(self.first + self.rows.len())),
            )?;
        }
        if self.rows.first().is_some_and(|first| row.index >= first.index + SHOWN as u64) {
            row.x = Vec::new();
        }
        self.rows.push(row);
        Ok(())
    }

    /// Closes the array and writes the grid. Returns the rows, most of them without their values.
    pub fn finish(self) -> Result<Vec<SampleRow>, ReportError> {
        match self.array {
            Array::Single(array) => array.finish(),
            Array::Double(array) => array.finish(),
        }
        .map_err(in_file(&self.folder.join(ARRAY)))?;
        let Some(mut grid) = Grid::new(&self.transform, &self.shape) else { return Ok(self.rows) };
        let mut thresholds: Vec<f64> =
            self.rows.iter().filter(|row| row.index == self.rows[0].index).filter_map(|row| row.threshold).collect();
        thresholds.dedup();
        if self.rows.iter().any(|row| row.variation.is_some()) {
            grid = grid.with_headings(&["image", "HD", "mean", "ordinary"]);
        } else if thresholds.len() < 2 {
            thresholds.clear();
            grid.fill(&self.rows[..self.rows.len().min(SHOWN)]);
        }
        for threshold in thresholds {
            grid.push(
                &format!("log SNR {threshold}"),
                self.rows.iter().filter(|row| row.threshold == Some(threshold)).take(SHOWN_COLUMNS),
            );
        }
        grid.write(&self.folder.join("grid.png"))?;
        Ok(self.rows)
    }
}
