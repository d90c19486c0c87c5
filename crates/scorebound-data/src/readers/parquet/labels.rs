//! A Parquet column of labels.

use std::fs::File;
use std::path::PathBuf;

use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;
use serde_json::Value;

use super::file::{check_codec, metadata};
use super::group::check_dictionary;
use crate::columns::Heading;
use crate::error::{DataError, Result, unwinding};
use crate::options::OpenOptions;
use crate::tags::{Tags, label};

fn label_of(cell: &Field) -> Option<String> {
    if let Field::Str(text) = cell { label(text) } else { label(&cell.to_string()) }
}

/// The names that Hugging Face's `ClassLabel` records for a column's numbers.
pub(super) fn class_names(metadata: &ParquetMetaData, column: &str) -> Vec<String> {
    let mut entries = metadata.file_metadata().key_value_metadata().into_iter().flatten();
    let read = |text: &str| {
        let mut info: Value = serde_json::from_str(text).ok()?;
        serde_json::from_value(info.get_mut("info")?.get_mut("features")?.get_mut(column)?.get_mut("names")?.take())
            .ok()
    };
    entries.find(|entry| entry.key == "huggingface").and_then(|entry| read(entry.value.as_ref()?)).unwrap_or_default()
}

/// The labels beside a column of images.
pub(super) fn read(files: &[PathBuf], options: &OpenOptions) -> Result<Tags> {
    let (mut labels, mut column, mut classes) = (Vec::new(), None, Vec::new());
    for path in files {
        let (place, metadata) = (path.display().to_string(), metadata(path)?);
        let schema = metadata.file_metadata().schema_descr().root_schema();
        let names: Vec<String> = schema.get_fields().iter().map(|field| field.name().to_owned()).collect();
        let rows = labels.len() + metadata.file_metadata().num_rows() as usize;
        if let Some(at) = Heading::new(&place, &names, Vec::new()).label(options, true)? {
            let chunks = metadata.row_groups().iter().flat_map(|group| group.columns());
            for chunk in chunks.filter(|chunk| chunk.column_path().parts().first() == Some(&names[at])) {
                check_codec(&place, chunk).and_then(|()| check_dictionary(path, chunk))?;
            }
            let (corrupt, file) =
                (|error| DataError::corrupt(&place, error), File::open(path).map_err(DataError::io(path))?);
            unwinding(&place, || {
                let projection =
                    Type::group_type_builder(schema.name()).with_fields(vec![schema.get_fields()[at].clone()]);
                let reader = SerializedFileReader::new(file).map_err(corrupt)?;
                for row in reader.get_row_iter(Some(projection.build().map_err(corrupt)?)).map_err(corrupt)? {
                    labels.extend(row.map_err(corrupt)?.into_columns().iter().map(|(_, cell)| label_of(cell)));
                }
                Ok(())
            })?;
            (column, classes) = (Some(names[at].clone()), class_names(&metadata, &names[at]));
        }
        labels.resize(rows, None);
    }
    let tags = if column.is_some() { Tags::of_labels(labels) } else { Tags::default() };
    Ok(Tags { label_column: column, ..tags }.named(classes, &options.model_classes))
}
