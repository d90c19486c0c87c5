//! Parquet files, of images or of tables.

mod file;
mod group;
mod images;
mod labels;
mod table;

use std::path::PathBuf;

use super::Reader;
use crate::error::Result;
use crate::options::OpenOptions;

/// Images if there is a column of them, unless the user has chosen columns or the model has some.
pub(crate) fn read(files: &[PathBuf], options: &OpenOptions) -> Result<Box<dyn Reader>> {
    let metadata = file::metadata(&files[0])?;
    let has_names = options.model_columns.iter().any(|name| !name.is_empty());
    let is_table = has_names || !options.columns.is_empty() || !options.trained_columns.is_empty();
    Ok(match !is_table && images::has_images(&files[0], &metadata)? {
        true => {
            let mut images = images::read(files)?;
            if options.labels.is_some() {
                images.tags = labels::read(files, options)?;
            }
            Box::new(images)
        }
        false => Box::new(table::read(files, options)?),
    })
}
