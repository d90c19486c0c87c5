//! The files of samples: `samples.npy`, `samples.csv`, a PNG file for each picture, and `grid.png`.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::PathBuf;

use npyz::{AutoSerialize, NpyFile, WriteOptions, WriterBuilder};
use scorebound_data::{Spelling, Transform};
use scorebound_eval::SampleRow;
use scorebound_files::Folder;
use scorebound_report::{Cell, Grid, PerSample, png};

use crate::error::{Result, in_file};
use crate::results::About;

const TABLE: &str = "samples.csv";
const GRID: &str = "grid.png";
/// Past this λ, samples have detail that `f32` could lose.
const FINE: f64 = 16.0;
/// Samples in the grid, and columns in one whose rows are thresholds.
const SHOWN: usize = 64;
const SHOWN_COLUMNS: usize = 12;

type Values<T> = Box<dyn Iterator<Item = io::Result<T>>>;

/// Takes from a sample the values that are stored: its `x` if that is of levels, and otherwise the data's own units.
pub fn stored_values(transform: &Transform, row: &mut SampleRow) -> Vec<f64> {
    let (x, mut cells) = (std::mem::take(&mut row.x), std::mem::take(&mut row.cells));
    match transform.schema() {
        Some(schema) => cells.drain(..schema.modelled()).collect(),
        None if transform.levels().is_some() => x,
        None => transform.invert(&x),
    }
}

/// The columns of a table's samples, in the order of the training data.
pub fn sample_columns(transform: &Transform, width: usize) -> Vec<(usize, String, Spelling)> {
    let Some(schema) = transform.schema() else {
        let name = |at: usize| transform.columns().get(at).filter(|name| !name.is_empty()).cloned();
        return (0..width)
            .map(|at| (at, name(at).unwrap_or(format!("column_{}", at + 1)), Spelling::default()))
            .collect();
    };
    let mut columns =
        Vec::from_iter(schema.columns().iter().enumerate().filter(|(at, it)| *at < width || !it.field.name.is_empty()));
    columns.sort_by_key(|(_, column)| column.field.position);
    columns.into_iter().map(|(at, column)| (at, column.name(), column.field.spelling.clone())).collect()
}

/// A sample's cell in one of the [`sample_columns`]. It has these stored `values`.
pub fn sample_cell((at, name, spelling): &(usize, String, Spelling), row: &SampleRow, values: &[f64]) -> Cell {
    match values.iter().chain(&row.given).nth(*at) {
        Some(&value) => Cell::written(name, spelling, value),
        None => Cell::text(name, &row.class),
    }
}

/// A file that holds the [`stored_values`] of this many samples.
#[derive(Clone, Debug)]
pub struct ValueFile {
    pub path: PathBuf,
    pub count: usize,
}

impl ValueFile {
    /// The samples of `dim` values, one at a time, from an `.npy` file or from plain little-endian f64.
    pub fn read(&self, dim: usize) -> Result<Values<Vec<f64>>> {
        let open = || -> io::Result<Values<f64>> {
            let (mut file, mut bytes) = (BufReader::new(File::open(&self.path)?), [0; 8]);
            if self.path.extension().is_none_or(|extension| extension != "npy") {
                let next = move || file.read_exact(&mut bytes).map(|()| f64::from_le_bytes(bytes));
                return Ok(Box::new(std::iter::repeat_with(next)));
            }
            Ok(match NpyFile::new(file)?.try_data::<f64>() {
                Ok(values) => Box::new(values),
                Err(file) => Box::new(file.data::<f32>().map_err(io::Error::other)?.map(|value| value.map(f64::from))),
            })
        };
        let (mut values, place) = (open().map_err(in_file(&self.path))?, self.path.display().to_string());
        let next = move || {
            let sample = (0..dim).map(|_| values.next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into())));
            sample.collect::<io::Result<_>>().map_err(|error| io::Error::other(format!("cannot read {place}: {error}")))
        };
        Ok(Box::new(std::iter::repeat_with(next).take(self.count)))
    }
}

/// The files of this many samples of a result.
pub struct SampleFiles<'a> {
    about: &'a About,
    transform: &'a Transform,
    count: usize,
}

impl<'a> SampleFiles<'a> {
    pub const ARRAY: &'static str = "samples.npy";

    pub fn new(about: &'a About, count: usize) -> Self {
        Self { about, transform: about.model.transform.as_ref().unwrap_or(&Transform::Identity), count }
    }

    pub fn names(&self) -> Vec<String> {
        let pictures = (0..self.count).map(|at| self.picture_name(at)).chain([GRID.into()]);
        [Self::ARRAY.into(), TABLE.into()]
            .into_iter()
            .chain(pictures.filter(|_| self.picture_shape().is_some()))
            .collect()
    }

    /// Writes them all. The pictures and the table are made from the array, so those of joined shards are the same.
    pub fn write(
        &self,
        folder: &Folder,
        rows: &[SampleRow],
        table: PerSample,
        values: impl Iterator<Item = io::Result<Vec<f64>>>,
    ) -> Result<()> {
        self.names().iter().try_for_each(|name| folder.check_free(name))?;
        // A table's own units may need every digit, as timestamps do.
        let is_table = self.about.model.shape.len() == 1
            && matches!(self.transform, Transform::Standardize { .. } | Transform::Table(_));
        let is_fine = self.transform.levels().is_none() && self.about.model.process.lambda_max() > FINE;
        folder.stream(Self::ARRAY, |file| match is_table || is_fine {
            true => self.write_array(file, values, |value| value),
            false => self.write_array(file, values, |value| value as f32),
        })?;
        let array = ValueFile { path: folder.path().join(Self::ARRAY), count: self.count };
        if let Some(shape) = self.picture_shape() {
            self.write_pictures(folder, shape, rows, array.read(self.about.dim)?)?;
        }
        if !is_table {
            return Ok(folder.stream(TABLE, |file| table.write(file))?);
        }
        let columns = sample_columns(self.transform, self.about.width());
        let names = Vec::from_iter(columns.iter().map(|(_, name, _)| name.clone()));
        let cells = |(values, row): (io::Result<Vec<f64>>, _)| {
            values.map(|values| columns.iter().map(|column| sample_cell(column, row, &values)).collect())
        };
        let values = array.read(self.about.width())?.zip(rows).map(cells);
        Ok(folder.stream(TABLE, |file| table.write_with(file, &names, values))?)
    }

    /// Latents have no pictures.
    fn picture_shape(&self) -> Option<[usize; 3]> {
        self.about.model.shape[..].try_into().ok().filter(|_| !self.about.model.latent)
    }

    /// A shard's pictures are numbered as in the whole.
    fn picture_name(&self, at: usize) -> String {
        format!("sample-{:05}.png", self.about.first_place(self.count) + at)
    }

    fn write_array<T: AutoSerialize>(
        &self,
        file: &mut dyn Write,
        values: impl Iterator<Item = io::Result<Vec<f64>>>,
        convert: fn(f64) -> T,
    ) -> io::Result<()> {
        let sides = Vec::from_iter([self.count].iter().chain(&self.about.item_shape()).map(|&side| side as u64));
        let mut array = WriteOptions::new().default_dtype().shape(&sides).writer(file).begin_nd()?;
        for values in values {
            array.extend(values?.into_iter().map(convert))?;
        }
        array.finish()
    }

    fn write_pictures(
        &self,
        folder: &Folder,
        shape: [usize; 3],
        rows: &[SampleRow],
        values: Values<Vec<f64>>,
    ) -> Result<()> {
        let mut shown = Vec::new();
        for (at, (row, values)) in rows.iter().zip(values).enumerate() {
            let values = Vec::from_iter(values.map_err(in_file(folder.path()))?.iter().map(|&it| f64::from(it as f32)));
            let mut row = row.clone();
            row.x = if self.transform.levels().is_some() { values } else { self.transform.apply(&values) };
            folder.write(&self.picture_name(at), png(&self.transform.picture(&row.x, shape)))?;
            shown.extend((row.index < rows[0].index + SHOWN as u64).then_some(row));
        }
        let mut grid = Grid::new(self.transform, &shape).expect("the shape is of pictures");
        let mut thresholds =
            Vec::from_iter(shown.iter().filter(|it| it.index == rows[0].index).filter_map(|it| it.threshold));
        thresholds.dedup();
        if shown.iter().any(|row| row.variation.is_some()) {
            grid = grid.with_headings(&["image", "HD", "mean", "ordinary"]);
        } else if thresholds.len() < 2 {
            thresholds.clear();
            grid.fill(&shown[..shown.len().min(SHOWN)]);
        }
        for threshold in thresholds {
            let row = shown.iter().filter(|row| row.threshold == Some(threshold));
            grid.push(&format!("log SNR {threshold}"), row.take(SHOWN_COLUMNS));
        }
        Ok(folder.write(GRID, grid.png())?)
    }
}
