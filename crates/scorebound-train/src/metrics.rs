//! `metrics.csv`, and the same numbers for TensorBoard.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use scorebound_files::Folder;

use crate::TrainError;
use crate::tensorboard::Events;

pub const TABLE: &str = "metrics.csv";
pub const EVENTS: &str = "tensorboard";

pub struct Metrics {
    path: PathBuf,
    table: csv::Writer<File>,
    has_header: bool,
    events: Events,
}

impl Metrics {
    /// Continues after `step`. Later rows, and a row that was cut short, are of steps that will be
    /// taken again.
    pub fn open(run: &Folder, step: u64) -> Result<Self, TrainError> {
        let (path, mut file) = (run.path().join(TABLE), run.open_growing(TABLE)?);
        let events = run.open_growing(&format!("{EVENTS}/{}", Events::new_name()))?;
        let open = || {
            let mut text = Vec::new();
            file.read_to_end(&mut text)?;
            let step_of = |line: &[u8]| str::from_utf8(line).ok()?.split(',').next()?.parse::<u64>().ok();
            let stands =
                |line: &&[u8]| step > 0 && line.ends_with(b"\n") && step_of(line).is_none_or(|row| row <= step);
            let len: usize = text.split_inclusive(|&byte| byte == b'\n').take_while(stands).map(<[u8]>::len).sum();
            file.set_len(len as u64)?;
            file.seek(SeekFrom::End(0))?;
            let (table, events) = (csv::Writer::from_writer(file), Events::start(events, step + 1)?);
            io::Result::Ok(Self { path: path.clone(), table, has_header: len > 0, events })
        };
        open().map_err(TrainError::file(&path))
    }

    pub fn write(&mut self, step: u64, values: &[(String, Option<f64>)]) -> Result<(), TrainError> {
        let mut write = || {
            if !std::mem::replace(&mut self.has_header, true) {
                self.table.write_record(["step"].into_iter().chain(values.iter().map(|(name, _)| name.as_str())))?;
            }
            let finite = values.iter().map(|(name, value)| (name.as_str(), value.filter(|value| value.is_finite())));
            let cells =
                finite.clone().map(|(_, value)| value.map(|value| (value as f32).to_string()).unwrap_or_default());
            self.table.write_record([step.to_string()].into_iter().chain(cells))?;
            self.table.flush()?;
            self.events.scalars(step, finite.filter_map(|(name, value)| Some((name, value?))))
        };
        write().map_err(TrainError::file(&self.path))
    }
}
