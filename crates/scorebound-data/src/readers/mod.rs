//! One reader per format. Each yields items as they are stored, channels first.

mod array;
mod axes;
pub(crate) mod cifar;
pub(crate) mod csv;
pub(crate) mod digits;
pub(crate) mod frame;
pub(crate) mod idx;
pub(crate) mod images;
pub(crate) mod npy;
pub(crate) mod npz;
#[cfg(feature = "parquet")]
pub(crate) mod parquet;
mod picture;
pub(crate) mod spreadsheet;
mod table;

use std::path::Path;

use crate::error::{DataError, Result};
use crate::limits::check_bytes;
use crate::remarks::Remarks;
use crate::table::parse::Parsed;
use crate::tags::Tags;

/// An item before it is brought to the data's shape.
pub(crate) struct Raw {
    /// `[D]` or `[C, H, W]`.
    pub shape: Vec<usize>,
    pub values: Values,
}

pub(crate) enum Values {
    Levels(Vec<u8>),
    /// Of 16 bits.
    Deep(Vec<u16>),
    Floats(Vec<f64>),
}

impl Values {
    /// In the type that holds `count` levels.
    pub fn of_levels(levels: impl Iterator<Item = u16>, count: u32) -> Self {
        if count > 256 { Self::Deep(levels.collect()) } else { Self::Levels(levels.map(|level| level as u8).collect()) }
    }
}

/// Random access to the items of one file, array or list of files.
pub(crate) trait Reader: Send + Sync {
    fn len(&self) -> usize;

    /// The number of levels, or `None` for floats. It is 256 for pictures, whatever their depth.
    fn levels(&self) -> Option<u32>;

    /// Where the item is, for an error message.
    fn place(&self, row: usize) -> String;

    /// The item's shape, without decoding it.
    fn shape(&self, row: usize) -> Result<Vec<usize>>;

    fn read(&self, row: usize) -> Result<Raw>;

    /// The item's name, if it has one other than its row number.
    fn name(&self, _row: usize) -> Result<Option<String>> {
        Ok(None)
    }

    /// One name per column, empty where a table has no header. Other formats have none at all.
    fn column_names(&self) -> &[String] {
        &[]
    }

    /// Whether the width of the numbers is only how they are stored, and does not say what white is.
    fn is_array(&self) -> bool {
        false
    }

    /// Whether the item's header says 16 bits, or cannot be read.
    fn may_be_deep(&self, _row: usize) -> bool {
        false
    }

    fn remarks(&self) -> Remarks {
        Remarks::default()
    }

    /// The labels and given columns that are stored among the values.
    fn tags(&self) -> Tags {
        Tags::default()
    }

    /// The table that a row is from, and its row there.
    fn table(&self, _row: usize) -> Option<(&Parsed, usize)> {
        None
    }
}

/// Vectors from a function, without end.
pub(crate) struct Generated {
    pub name: String,
    pub dim: usize,
    pub row: Box<dyn Fn(usize) -> Vec<f64> + Send + Sync>,
}

impl Reader for Generated {
    fn len(&self) -> usize {
        usize::MAX
    }

    fn levels(&self) -> Option<u32> {
        None
    }

    fn place(&self, row: usize) -> String {
        format!("{}, row {row}", self.name)
    }

    fn shape(&self, _row: usize) -> Result<Vec<usize>> {
        Ok(vec![self.dim])
    }

    fn read(&self, row: usize) -> Result<Raw> {
        let values = (self.row)(row);
        Ok(Raw { shape: vec![values.len()], values: Values::Floats(values) })
    }
}

/// A whole file, if it is within the limit.
fn read_file(path: &Path) -> Result<Vec<u8>> {
    check_bytes(path.display(), path.metadata().map_err(DataError::io(path))?.len())?;
    std::fs::read(path).map_err(DataError::io(path))
}

pub(crate) fn check_not_pointer(path: &Path) -> Result<()> {
    scorebound_files::check_not_pointer(path).map_err(|error| DataError::invalid(path.display(), error))
}
