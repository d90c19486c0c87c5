//! NumPy's `.npy`.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use npyz::{DType, Endianness, NpyFile, NpyHeader, Order, TypeChar};

use super::array::{Array, Element, Header, Kind};
use crate::error::{DataError, Result, unwinding};
use crate::limits::check_bytes;
use crate::tags::label;

/// NumPy itself refuses a longer header.
const MAX_HEADER_BYTES: u32 = 10_000;

pub(crate) fn read(path: &Path, model: Option<&[usize]>) -> Result<Array> {
    let file = File::open(path).map_err(DataError::io(path))?;
    parse(path.display().to_string(), BufReader::new(file), model)
}

pub(super) fn parse(place: String, mut stream: impl Read, model: Option<&[usize]>) -> Result<Array> {
    let header = read_header(&place, &mut stream)?;
    numbers(place, &header, stream, model)
}

pub(crate) fn labels(path: &Path) -> Result<Vec<Option<String>>> {
    parse_labels(path.display().to_string(), BufReader::new(File::open(path).map_err(DataError::io(path))?))
}

/// An array of numbers, truth values or strings.
pub(super) fn parse_labels(place: String, mut stream: impl Read) -> Result<Vec<Option<String>>> {
    let header = read_header(&place, &mut stream)?;
    let plain = match header.dtype() {
        _ if element(&header).is_some() => return numbers(place, &header, stream, None)?.into_labels(),
        DType::Plain(plain) if matches!(header.shape(), [_] | [_, 1]) => Some(plain),
        _ => None,
    };
    let size = plain.as_ref().and_then(|plain| plain.num_bytes()).unwrap_or(0);
    check_bytes(&place, header.shape().first().unwrap_or(&0).saturating_mul(size.max(size_of::<String>()) as u64))?;
    let file = NpyFile::with_header(header, stream);
    let cells = unwinding(&place, || {
        let cells = match plain.map(|plain| plain.type_char()) {
            Some(TypeChar::UnicodeStr | TypeChar::ByteStr) => file.into_vec::<String>(),
            Some(TypeChar::Bool) => file
                .into_vec::<bool>()
                .map(|all| all.iter().map(|it| if *it { "True" } else { "False" }.into()).collect()),
            _ => {
                return Err(DataError::invalid(
                    &place,
                    "labels are a list of numbers or strings; save them with `.astype(str)`",
                ));
            }
        };
        cells.map_err(|error| DataError::corrupt(&place, error))
    })?;
    Ok(cells.iter().map(|cell| label(cell)).collect())
}

fn numbers(place: String, header: &NpyHeader, stream: impl Read, model: Option<&[usize]>) -> Result<Array> {
    let element = element(header).ok_or_else(|| {
        let descr = header.dtype().descr();
        let fix = match descr.contains("|b1") {
            true => "for black and white images save `array.astype(\"uint8\") * 255`",
            false => "save it with `.astype(\"float32\")`, or \"uint8\" for images",
        };
        DataError::invalid(&place, format!("its type is {descr}, not plain integers or floats; {fix}"))
    })?;
    let dims = header.shape().iter().map(|&dim| usize::try_from(dim).unwrap_or(usize::MAX)).collect();
    let fortran_order = header.order() == Order::Fortran;
    Array::from_stream(place, &Header { element, dims, fortran_order }, stream, model)
}

pub(super) fn read_header(place: &str, stream: &mut impl Read) -> Result<NpyHeader> {
    let corrupt = |error| DataError::corrupt(place, format!("its .npy header cannot be read ({error})"));
    let mut start = [0; 12];
    stream.read_exact(&mut start).map_err(corrupt)?;
    // From version 2 the header's length has 32 bits, and npyz allocates whatever it says.
    if let [0x93, _, _, _, _, _, 2..=255, _, a, b, c, d] = start
        && u32::from_le_bytes([a, b, c, d]) > MAX_HEADER_BYTES
    {
        return Err(DataError::corrupt(place, "its .npy header is implausibly long"));
    }
    unwinding(place, || NpyHeader::from_reader(start.chain(stream)).map_err(corrupt))
}

/// The type of the array's numbers, if they are numbers.
pub(super) fn element(header: &NpyHeader) -> Option<Element> {
    let DType::Plain(plain) = header.dtype() else {
        return None;
    };
    let size = plain.num_bytes()?;
    let kind = match (plain.type_char(), size) {
        (TypeChar::Uint, 1 | 2 | 4 | 8) => Kind::Unsigned,
        (TypeChar::Int, 1 | 2 | 4 | 8) => Kind::Signed,
        (TypeChar::Float, 2 | 4 | 8) => Kind::Float,
        _ => return None,
    };
    Some(Element { kind, size, big_endian: plain.endianness() == Endianness::Big })
}
