//! IDX, the format of MNIST, gzipped or not.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use super::array::{Array, Element, Header, Kind};
use crate::error::{DataError, Result};

/// Whether the file starts as IDX does, or is named as if it should.
pub(crate) fn recognise(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let start = File::open(path).and_then(|file| unpack(BufReader::new(file))).and_then(|mut stream| word(&mut stream));
    // A CIFAR-10 batch can start with the same bytes: label 0, then three dark pixels.
    let is_batch =
        name.ends_with(".bin") && path.metadata().is_ok_and(|file| file.len() % super::cifar::RECORD as u64 == 0);
    !is_batch && start.is_ok_and(|magic| element(magic).is_some())
        || name.ends_with("-ubyte")
        || name.ends_with("-ubyte.gz")
}

pub(crate) fn read(path: &Path, model: Option<&[usize]>) -> Result<Array> {
    let file = File::open(path).map_err(DataError::io(path))?;
    parse(path.display().to_string(), BufReader::new(file), model)
}

pub(super) fn parse(place: String, file: impl BufRead + 'static, model: Option<&[usize]>) -> Result<Array> {
    let (header, stream) = header(&place, file)?;
    if header.dims.len() == 1 {
        return Err(DataError::invalid(place, "this IDX file holds labels; give the file of images"));
    }
    Array::from_stream(place, &header, stream, model)
}

pub(crate) fn labels(path: &Path) -> Result<Vec<Option<String>>> {
    let (place, file) = (path.display().to_string(), File::open(path).map_err(DataError::io(path))?);
    let (header, stream) = header(&place, BufReader::new(file))?;
    Array::from_stream(place, &header, stream, None)?.into_labels()
}

/// The header, and what follows it.
fn header(place: &str, file: impl BufRead + 'static) -> Result<(Header, Box<dyn Read>)> {
    let corrupt = |error| DataError::corrupt(place, format!("its IDX header cannot be read ({error})"));
    let mut stream = unpack(file).map_err(corrupt)?;
    let magic = word(&mut stream).map_err(corrupt)?;
    let element = element(magic).ok_or_else(|| DataError::corrupt(place, "it does not start as an IDX file does"))?;
    let dims = (0..magic[3]).map(|_| Ok(u32::from_be_bytes(word(&mut stream)?) as usize));
    let dims: Vec<_> = dims.collect::<io::Result<_>>().map_err(corrupt)?;
    Ok((Header { element, dims, fortran_order: false }, stream))
}

fn unpack(mut file: impl BufRead + 'static) -> io::Result<Box<dyn Read>> {
    let gzipped = file.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    Ok(if gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
}

fn word(stream: &mut impl Read) -> io::Result<[u8; 4]> {
    let mut word = [0; 4];
    stream.read_exact(&mut word)?;
    Ok(word)
}

fn element(magic: [u8; 4]) -> Option<Element> {
    let [0, 0, code, 1..=4] = magic else {
        return None;
    };
    let (kind, size) = match code {
        0x08 => (Kind::Unsigned, 1),
        0x09 => (Kind::Signed, 1),
        0x0b => (Kind::Signed, 2),
        0x0c => (Kind::Signed, 4),
        0x0d => (Kind::Float, 4),
        0x0e => (Kind::Float, 8),
        _ => return None,
    };
    Some(Element { kind, size, big_endian: true })
}
