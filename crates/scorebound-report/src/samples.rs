//! `samples.npy`, a PNG file for each picture, and `grid.png`, written as the samples come.

use std::fs::{self, File};
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use npyz::{NpyWriter, WriteOptions, WriterBuilder};
use scorebound_data::Transform;
use scorebound_eval::SampleRow;

use crate::error::in_file;
use crate::grid::write_png;
use crate::{Grid, ReportError};

const ARRAY: &str = "samples.npy";
/// Samples in the grid, and columns in one whose rows are thresholds.
const SHOWN: usize = 64;
const SHOWN_COLUMNS: usize = 12;

fn picture_name(index: usize) -> String {
    format!("sample-{index:05}.png")
}

/// The files of `sample`.
pub struct SampleFiles {
    folder: PathBuf,
    transform: Transform,
    shape: Vec<usize>,
    array: NpyWriter<f32, BufWriter<File>>,
    rows: Vec<SampleRow>,
}

impl SampleFiles {
    /// The files that are written besides the pictures and the result.
    pub const NAMES: &[&str] = &[ARRAY, "samples.csv", "grid.png"];

    /// Every file of this many samples.
    pub(crate) fn names(count: usize) -> impl Iterator<Item = String> {
        Self::NAMES.iter().map(|&name| name.into()).chain((0..count).map(picture_name))
    }

    /// Starts the files of `count` samples.
    pub fn create(folder: &Path, transform: &Transform, shape: &[usize], count: u64) -> Result<Self, ReportError> {
        let create = || {
            fs::create_dir_all(folder)?;
            let sides: Vec<u64> = [count].into_iter().chain(shape.iter().map(|&side| side as u64)).collect();
            WriteOptions::new()
                .default_dtype()
                .shape(&sides)
                .writer(BufWriter::new(File::create(folder.join(ARRAY))?))
                .begin_nd()
        };
        let array = create().map_err(in_file(folder))?;
        Ok(Self { folder: folder.into(), transform: transform.clone(), shape: shape.into(), array, rows: Vec::new() })
    }

    /// Writes one sample: in `x`, or in the data's own units if those were standardised.
    pub fn push(&mut self, mut row: SampleRow) -> Result<(), ReportError> {
        let values = if self.transform.levels().is_some() { row.x.clone() } else { self.transform.invert(&row.x) };
        self.array.extend(values.iter().map(|&value| value as f32)).map_err(in_file(&self.folder.join(ARRAY)))?;
        if let Ok(shape) = self.shape[..].try_into() {
            write_png(&self.transform.picture(&row.x, shape), &self.folder.join(picture_name(self.rows.len())))?;
        }
        if row.index >= SHOWN as u64 {
            row.x = Vec::new();
        }
        self.rows.push(row);
        Ok(())
    }

    /// Closes the array and writes the grid. Returns the rows, most of them without their values.
    pub fn finish(self) -> Result<Vec<SampleRow>, ReportError> {
        self.array.finish().map_err(in_file(&self.folder.join(ARRAY)))?;
        let Some(mut grid) = Grid::new(&self.transform, &self.shape) else { return Ok(self.rows) };
        let mut thresholds: Vec<f64> =
            self.rows.iter().filter(|row| row.index == 0).filter_map(|row| row.threshold).collect();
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
