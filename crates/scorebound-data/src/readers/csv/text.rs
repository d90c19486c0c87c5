//! Splits a text file into rows of cells.

use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;

use crate::error::{DataError, Result};
use crate::limits::{MAX_ARRAY_BYTES, check_bytes};
use crate::names::extension;
use crate::readers::read_file;
use crate::table::numbers::is_finite;

/// The bytes from which the delimiter is found.
const SNIFFED: usize = 1 << 14;

pub(crate) struct Text {
    pub place: String,
    pub delimiter: u8,
    bytes: Vec<u8>,
}

pub(super) struct Row {
    /// Trimmed, and without the empty ones at the end.
    pub cells: Vec<String>,
    /// As an editor numbers it.
    pub line: usize,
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

    pub fn of_commas(place: String, bytes: Vec<u8>) -> Self {
        Self { place, delimiter: b',', bytes }
    }

    /// The cells of a table of words, in which spaces separate nothing.
    pub fn read_words(path: &Path) -> Result<Vec<Vec<String>>> {
        let text = Self::read(path)?;
        let last = text.bytes.trim_ascii().rsplit(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
        let delimiter = b"\t;|".iter().copied().find(|mark| last.contains(mark)).unwrap_or(b',');
        Ok(Self { delimiter, ..text }.rows().map(|row| row.cells).collect())
    }

    /// The rows that have a cell.
    pub(super) fn rows(&self) -> impl Iterator<Item = Row> {
        self.all_rows().filter(|row| !row.cells.is_empty())
    }

    /// Those, and the rows of nothing but delimiters.
    pub(super) fn all_rows(&self) -> impl Iterator<Item = Row> {
        let reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(self.delimiter)
            .from_reader(&self.bytes[..]);
        let (mut counted, mut breaks) = (0, [0, 0]);
        reader.into_byte_records().map(move |record| {
            let record = record.expect("a flexible reader of bytes in memory cannot fail");
            let cells = record.iter().map(|cell| String::from_utf8_lossy(cell).trim().to_owned());
            let mut cells: Vec<_> = cells.filter(|cell| self.delimiter != b' ' || !cell.is_empty()).collect();
            // A lone `""` is how pandas writes a missing value in a table of one column.
            let is_lone_gap = record.len() == 1 && record[0].is_empty();
            match cells.iter().rposition(|cell| !cell.is_empty()) {
                Some(last) => cells.truncate(last + 1),
                None => cells = Vec::from_iter(is_lone_gap.then(String::new)),
            }
            // A record's position is the end of the one before, ahead of any blank lines.
            let offset = record.position().map_or(counted, |position| position.byte() as usize);
            let start = offset + self.bytes[offset..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
            for (count, end) in breaks.iter_mut().zip(b"\r\n") {
                *count += self.bytes[counted..start].iter().filter(|byte| *byte == end).count();
            }
            counted = start;
            Row { cells, line: 1 + breaks[0].max(breaks[1]) }
        })
    }

    /// The file and the row's line in it.
    pub(super) fn line(&self, row: &Row) -> String {
        format!("{}, line {}", self.place, row.line)
    }
}

/// csv-nose finds the delimiter, except in two kinds of numeric file that it takes for comma-separated: those with
/// decimal commas and no header (`1,5;2,5`), and those with spaces between the cells.
fn delimiter(bytes: &[u8]) -> u8 {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(SNIFFED)]).replace('\r', "\n");
    let lines = Vec::from_iter(start.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("# ")));
    // The last line of a longer file's start is cut short.
    let lines = &lines[..lines.len() - usize::from(bytes.len() > SNIFFED && lines.len() > 2)];
    let last = lines.last().copied().unwrap_or_default();
    let sets_off_numbers = |mark: char| {
        last.contains(mark)
            && last
                .trim_end_matches(mark)
                .split(mark)
                .filter(|cell| !cell.is_empty())
                .all(|cell| is_finite(cell.trim()))
    };
    if let Some(mark) = [';', '\t', '|', ',', ' '].into_iter().find(|mark| sets_off_numbers(*mark)) {
        return mark as u8;
    }
    let sniffed =
        csv_nose::Sniffer::new().sniff_bytes(lines.join("\n").as_bytes()).map_or(b',', |it| it.dialect.delimiter);
    let is_in_most = |is: &dyn Fn(&str) -> bool| 2 * lines.iter().filter(|line| is(line)).count() > lines.len();
    if b",;\t|".contains(&sniffed) && is_in_most(&|line| line.contains(char::from(sniffed))) {
        sniffed
    } else if is_in_most(&|line| line.contains(' ') && line.split(' ').any(is_finite)) {
        b' '
    } else {
        b','
    }
}
