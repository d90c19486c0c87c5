//! Parquet files that are tables.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::DateTime;
use parquet::basic::{LogicalType, TimeUnit};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;
use serde::Deserialize;

use super::file::{check_codec, metadata};
use super::group::check_dictionary;
use super::labels::class_names;
use crate::error::{DataError, Result, unwinding};
use crate::limits::{MAX_ITEM_VALUES, check_bytes};
use crate::options::{OpenOptions, Reading};
use crate::table::parse::{Parsed, parse};
use crate::table::{Cells, Sheet};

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

pub(super) fn read(files: &[PathBuf], options: &OpenOptions) -> Result<Parsed> {
    let mut whole = sheet(&files[0], options)?;
    for path in &files[1..] {
        let next = sheet(path, options)?;
        let heading = next.heading();
        for (name, column) in whole.names.iter().zip(&mut whole.columns) {
            match heading.find(name).map(|at| &next.columns[at]) {
                Ok(Cells::Numbers(values)) => values.iter().for_each(|&value| column.push_number(value)),
                Ok(cells @ Cells::Text(..)) => (0..next.rows).for_each(|row| column.push_text(&cells.text(row))),
                Ok(unread) => *column = unread.clone(),
                Err(_) => *column = Cells::Faulty(format!("{} lacks it", next.place)),
            }
        }
        // Each file's range of numbers starts again.
        (whole.rows, whole.row_names) = (whole.rows + next.rows, Vec::new());
        check_bytes(&whole.place, 8 * (whole.rows * whole.names.len()) as u64)?;
    }
    parse(Arc::new(whole), options)
}

fn sheet(path: &Path, options: &OpenOptions) -> Result<Sheet> {
    let (place, metadata) = (path.display().to_string(), metadata(path)?);
    let (root, levels) = (metadata.file_metadata().schema_descr().root_schema(), pandas_index(&metadata));
    let (fields, rows) = (root.get_fields(), metadata.file_metadata().num_rows().unsigned_abs());
    // Each field's columns: one, or one for each element of a list.
    let mut read = Vec::from_iter(fields.iter().map(|field| vec![start(path, &metadata, field)]));
    let wanted = Vec::from_iter((0..fields.len()).filter(|&at| matches!(read[at][0], Cells::Numbers(_))));
    check_bytes(&place, rows.saturating_mul(8 * wanted.len() as u64))?;
    let is_time =
        Vec::from_iter(wanted.iter().map(|&at| options.reading != Reading::Numbers && is_in_nanoseconds(&fields[at])));
    let mut sheet = Sheet { place: place.clone(), ..Sheet::default() };
    let mut lengths = vec![None; fields.len()];
    let (corrupt, file) = (|error| DataError::corrupt(&place, error), File::open(path).map_err(DataError::io(path))?);
    unwinding(&place, || {
        let projection =
            Type::group_type_builder(root.name()).with_fields(wanted.iter().map(|&at| fields[at].clone()).collect());
        let reader = SerializedFileReader::new(file).map_err(corrupt)?;
        for cells in reader
            .get_row_iter(Some(projection.build().map_err(corrupt)?))
            .map_err(corrupt)?
            .filter(|_| !wanted.is_empty())
        {
            for ((&at, &is_time), (_, cell)) in wanted.iter().zip(&is_time).zip(cells.map_err(corrupt)?.into_columns())
            {
                let Field::ListInternal(list) = cell else {
                    read[at].iter_mut().for_each(|column| push(column, &cell, is_time));
                    continue;
                };
                let length = *lengths[at].get_or_insert(list.len());
                if length != list.len() || !(1..=MAX_ITEM_VALUES).contains(&length) {
                    read[at] = vec![Cells::Faulty("its lists are empty or differ in length".into())];
                } else if !matches!(read[at][0], Cells::Faulty(_)) {
                    check_bytes(&place, rows.saturating_mul(8 * length as u64))?;
                    if read[at].len() < length {
                        read[at] = vec![read[at][0].clone(); length];
                    }
                    read[at].iter_mut().zip(list.elements()).for_each(|(column, cell)| push(column, cell, false));
                }
            }
            sheet.rows += 1;
        }
        Ok(())
    })?;
    if wanted.is_empty() {
        sheet.rows = rows.min(1) as usize;
    }
    for (field, columns) in fields.iter().zip(read) {
        let name = field.name().to_owned();
        if name.starts_with("__index_level_")
            || levels.iter().any(|it| matches!(it, Index::Column(index) if *index == name))
        {
            sheet.index.push(sheet.names.len());
        }
        sheet.class_names.push((name.clone(), class_names(&metadata, &name)));
        if columns.len() > 1 {
            let elements = Vec::from_iter((0..columns.len()).map(|at| format!("{name}_{at}")));
            sheet.names.extend(elements.iter().cloned());
            sheet.lists.push((name, elements));
        } else {
            sheet.names.push(name);
        }
        sheet.columns.extend(columns);
    }
    if let [Index::Range { start, step }] = levels[..]
        && (start, step) != (0, 1)
    {
        sheet.row_names =
            (0..sheet.rows).map(|row| (i128::from(start) + i128::from(step) * row as i128).to_string()).collect();
    }
    Ok(sheet)
}

/// An empty column for a field that is to be read. Records and large bytes, such as images, are not.
fn start(path: &Path, metadata: &ParquetMetaData, field: &Type) -> Cells {
    let chunks = metadata.row_groups().iter().flat_map(|group| group.columns());
    let mut chunks =
        chunks.filter(|chunk| chunk.column_path().parts().first().is_some_and(|name| name == field.name()));
    let is_list = matches!(field.get_basic_info().logical_type_ref(), Some(LogicalType::List));
    if field.is_group() && !is_list
        || chunks.clone().any(|chunk| chunk.uncompressed_size() / chunk.num_values().max(1) > 4096)
    {
        return Cells::Opaque;
    }
    let checked = chunks.try_for_each(|chunk| check_codec("", chunk).and_then(|()| check_dictionary(path, chunk)));
    checked.map_or_else(|error| Cells::Faulty(error.to_string().trim_start_matches(": ").into()), |()| Cells::default())
}

/// The library gives such times as plain numbers.
fn is_in_nanoseconds(field: &Type) -> bool {
    matches!(field.get_basic_info().logical_type_ref(), Some(LogicalType::Timestamp(time)) if time.unit == TimeUnit::NANOS)
}

fn push(column: &mut Cells, cell: &Field, is_time: bool) {
    let mut push_time = |micros: i64| {
        let time = DateTime::from_timestamp_micros(micros).map(|time| time.naive_utc().to_string()).unwrap_or_default();
        column.push_text(time.trim_end_matches(" 00:00:00"));
    };
    match *cell {
        Field::Long(nanos) if is_time => push_time(nanos / 1000),
        Field::TimestampMicros(micros) => push_time(micros),
        Field::TimestampMillis(millis) => push_time(millis.saturating_mul(1000)),
        Field::Date(days) => push_time(i64::from(days).saturating_mul(86_400_000_000)),
        Field::Null => column.push_number(f64::NAN),
        Field::Double(value) => column.push_number(value),
        Field::Float(value) => column.push_number(value.into()),
        Field::Float16(value) => column.push_number(value.into()),
        Field::Byte(value) => column.push_number(value.into()),
        Field::Short(value) => column.push_number(value.into()),
        Field::Int(value) => column.push_number(value.into()),
        Field::UByte(value) => column.push_number(value.into()),
        Field::UShort(value) => column.push_number(value.into()),
        Field::UInt(value) => column.push_number(value.into()),
        Field::Long(value) => column.push_integer(value.into()),
        Field::ULong(value) => column.push_integer(value.into()),
        Field::Decimal(_) => column.push_number(cell.to_string().parse().unwrap_or(f64::NAN)),
        Field::Bool(is) => column.push_text(if is { "True" } else { "False" }),
        Field::Str(ref text) => column.push_text(text),
        // Impala and Hive write text as plain bytes.
        Field::Bytes(ref bytes) => match bytes.as_utf8() {
            Ok(text) if !text.contains('\0') => column.push_text(text),
            _ => *column = Cells::Opaque,
        },
        Field::TimeMillis(_) | Field::TimeMicros(_) => column.push_text(&cell.to_string()),
        Field::Group(_) | Field::ListInternal(_) | Field::MapInternal(_) => *column = Cells::Opaque,
    }
}
