//! Parquet files of numeric columns.

use std::fs::File;
use std::path::{Path, PathBuf};

use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;
use serde::Deserialize;

use super::file::{check_codec, metadata};
use super::group::check_dictionary;
use super::labels::{class_names, label_of};
use crate::columns::{Heading, is_same};
use crate::error::{DataError, Result, unwinding};
use crate::limits::check_bytes;
use crate::options::OpenOptions;
use crate::readers::array::Array;
use crate::readers::table::Table;

/// One level of the index that pandas records beside the columns.
#[derive(Deserialize)]
#[serde(untagged)]
enum Index {
    Column(String),
    Range { start: i64, step: i64 },
}

fn pandas_index(metadata: &ParquetMetaData) -> Vec<Index> {
    #[derive(Deserialize)]
    struct Pandas {
        index_columns: Vec<Index>,
    }
    let entry = metadata.file_metadata().key_value_metadata().into_iter().flatten().find(|entry| entry.key == "pandas");
    let pandas = entry.and_then(|entry| serde_json::from_str::<Pandas>(entry.value.as_ref()?).ok());
    pandas.map_or(Vec::new(), |pandas| pandas.index_columns)
}

pub(super) fn read(files: &[PathBuf], options: &OpenOptions) -> Result<Array> {
    let (mut table, mut options) = (Table::default(), options.clone());
    for path in files {
        append(path, &options, files.len() == 1, &mut table)?;
        // Later files must have the first one's columns, in any order.
        options.model_columns = table.names.clone();
    }
    table.finish(files[0].display().to_string(), &options)
}

fn append(path: &Path, options: &OpenOptions, is_alone: bool, table: &mut Table) -> Result<()> {
    let (place, metadata) = (path.display().to_string(), metadata(path)?);
    let (schema, levels) = (metadata.file_metadata().schema_descr(), pandas_index(&metadata));
    let fields = schema.root_schema().get_fields();
    let names: Vec<String> = fields.iter().map(|field| field.name().to_owned()).collect();
    let is_index = |at: &usize| {
        names[*at].starts_with("__index_level_")
            || levels.iter().any(|level| matches!(level, Index::Column(name) if *name == names[*at]))
    };
    let heading = Heading { place: &place, names: &names, index: (0..names.len()).filter(is_index).collect() };
    let picked = heading.pick(options)?;
    table.begin(&heading, &picked)?;
    let rows = metadata.file_metadata().num_rows().unsigned_abs();
    check_bytes(&place, rows.saturating_mul(8 * picked.values.len() as u64))?;

    let wanted: Vec<usize> = picked.numbers().copied().chain(picked.label).chain(picked.id).collect();
    table.class_names = picked.label.map(|at| class_names(&metadata, &names[at])).unwrap_or_default();
    for chunk in metadata.row_groups().iter().flat_map(|group| group.columns()) {
        if wanted.iter().any(|&at| chunk.column_path().parts().first() == Some(&names[at])) {
            check_codec(&place, chunk)?;
            check_dictionary(path, chunk)?;
        }
    }
    if let Some(&at) = picked.unread.iter().find(|&&at| is_same(&names[at], "split")) {
        table.warn_of_splits(&heading.describe(at));
    }
    let corrupt = |error| DataError::corrupt(&place, error);
    let file = File::open(path).map_err(DataError::io(path))?;
    unwinding(&place, || {
        let projection = Type::group_type_builder(schema.root_schema().name())
            .with_fields(wanted.iter().map(|&at| fields[at].clone()).collect())
            .build();
        let reader = SerializedFileReader::new(file).map_err(corrupt)?;
        for (row, cells) in reader.get_row_iter(Some(projection.map_err(corrupt)?)).map_err(corrupt)?.enumerate() {
            let cells = cells.map_err(corrupt)?.into_columns();
            let mut cells = cells.iter();
            for (count, (&at, (_, cell))) in picked.numbers().zip(&mut cells).enumerate() {
                let refuse =
                    |problem| DataError::invalid(format!("{place}, row {row}, {}", heading.describe(at)), problem);
                table.push(&place, number(cell).map_err(refuse)?, count >= picked.values.len())?;
            }
            table.labels.extend(picked.label.and_then(|_| cells.next()).map(|(_, cell)| label_of(cell)));
            table.ids.extend(match (cells.next(), &levels[..]) {
                (Some((_, Field::Str(text))), _) => Some(text.clone()),
                (Some((_, Field::Null)), _) => Some(String::new()),
                (Some((_, cell)), _) => Some(cell.to_string()),
                (None, &[Index::Range { start, step }]) if is_alone => {
                    Some((i128::from(start) + i128::from(step) * row as i128).to_string())
                }
                (None, _) => None,
            });
        }
        Ok(())
    })
}

fn number(cell: &Field) -> std::result::Result<f64, String> {
    let value = match *cell {
        Field::Double(value) => value,
        Field::Float(value) => value.into(),
        Field::Float16(value) => value.into(),
        Field::Byte(value) => value.into(),
        Field::Short(value) => value.into(),
        Field::Int(value) => value.into(),
        Field::Long(value) => value as f64,
        Field::UByte(value) => value.into(),
        Field::UShort(value) => value.into(),
        Field::UInt(value) => value.into(),
        Field::ULong(value) => value as f64,
        Field::Decimal(_) => cell.to_string().parse().unwrap_or(f64::NAN),
        Field::Null => return Err("the value is missing; fill it in or remove the row".into()),
        _ => {
            let start: String = cell.to_string().chars().take(40).collect();
            return Err(format!(
                "`{}` is not a number; leave the column out with ‘drop’, or name it with ‘id’",
                start.escape_debug()
            ));
        }
    };
    if value.is_finite() {
        Ok(value)
    } else {
        Err(format!("{value} is not a finite number; replace it or remove the row"))
    }
}
