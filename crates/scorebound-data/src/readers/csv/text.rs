//! Splits a text file into rows of cells.

use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;

use crate::error::{DataError, Result};
use crate::limits::{MAX_ARRAY_BYTES, check_bytes};
use crate::names::extension;
use crate::readers::read_file;

pub(crate) struct Text {
    pub place: String,
    pub delimiter: u8,
    bytes: Vec<u8>,
}

pub(super) struct Row {
    /// Trimmed, and without the empty ones at the end. There is at least one.
    pub cells: Vec<String>,
    offset: usize,
}

impl Text {
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let file = read_file(path)?;
        let stream: Box<dyn Read> =
            if extension(path) == "gz" { Box::new(MultiGzDecoder::new(&file[..])) } else { Box::new(&file[..]) };
        let read = DecodeReaderBytes::new(stream).take(MAX_ARRAY_BYTES + 1).read_to_end(&mut bytes);
        check_bytes(path.display(), read.map_err(|error| DataError::corrupt(path.display(), error))? as u64)?;
        Ok(Self { place: path.display().to_string(), delimiter: delimiter(&bytes), bytes })
    }

    /// The cells of a table of words, in which spaces separate nothing.
    pub fn read_words(path: &Path) -> Result<Vec<Vec<String>>> {
        let text = Self::read(path)?;
        let last = text.bytes.trim_ascii().rsplit(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
        let delimiter = b"\t;|".iter().copied().find(|mark| last.contains(mark)).unwrap_or(b',');
        Ok(Self { delimiter, ..text }.rows().map(|row| row.cells).collect())
    }

    /// The rows that are not empty.
    pub(super) fn rows(&self) -> impl Iterator<Item = Row> {
        let reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(self.delimiter)
            .from_reader(&self.bytes[..]);
        reader.into_byte_records().filter_map(|record| {
            let record = record.expect("a flexible reader of bytes in memory cannot fail");
            let cells = record.iter().map(|cell| String::from_utf8_lossy(cell).trim().to_owned());
            let mut cells: Vec<_> = cells.filter(|cell| self.delimiter != b' ' || !cell.is_empty()).collect();
            // A lone `""` is how pandas writes a missing value in a table of one column.
            let is_lone_gap = record.len() == 1 && record[0].is_empty();
            match cells.iter().rposition(|cell| !cell.is_empty()) {
                Some(last) => cells.truncate(last + 1),
                None if is_lone_gap => cells = vec![String::new()],
                None => return None,
            }
            Some(Row { cells, offset: record.position()?.byte() as usize })
        })
    }

    /// The file and the row's line in it.
    pub(super) fn line(&self, row: &Row) -> String {
        format!("{}, line {}", self.place, self.line_number(row))
    }

    /// The row's line, as an editor numbers it.
    pub(super) fn line_number(&self, row: &Row) -> usize {
        // A record's position is the end of the one before, ahead of any blank lines.
        let breaks = self.bytes[row.offset..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        let above = &self.bytes[..row.offset + breaks];
        let count = |end: u8| above.iter().filter(|&&byte| byte == end).count();
        1 + count(b'\n').max(count(b'\r'))
    }
}

/// The last line of numbers shows the delimiter, free of titles and names. A comma beside any other delimiter is a
/// decimal comma, and a mark that sets off no number is part of a text cell.
///
/// A general sniffer does not serve: csv-nose takes `1,5;2,5` and columns aligned by spaces to be comma-separated.
fn delimiter(bytes: &[u8]) -> u8 {
    let is_numbers = |text: &[u8]| {
        text.iter().any(u8::is_ascii_digit)
            && !text.iter().any(|byte| byte.is_ascii_alphabetic() && !b"eE".contains(byte))
    };
    let lines = || bytes.rsplit(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii);
    let last =
        lines().find(|line| is_numbers(line)).or_else(|| lines().find(|line| !line.is_empty())).unwrap_or_default();
    let marks = b";\t|, ".iter().copied().filter(|mark| last.contains(mark));
    marks.min_by_key(|mark| !last.split(|byte| byte == mark).any(is_numbers)).unwrap_or(b',')
}
