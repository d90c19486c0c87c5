//! An array of numbers in memory, kept in the type and order in which it was stored.

use std::io::Read;

use npyz::half::f16;

use super::axes::{Axis, Layout};
use super::{Raw, Reader, Values};
use crate::error::{DataError, Result};
use crate::limits::check_bytes;
use crate::remarks::Remarks;
use crate::tags::{Tags, label};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Unsigned,
    Signed,
    Float,
}

/// The type of an array's numbers.
#[derive(Clone, Copy)]
pub(super) struct Element {
    pub kind: Kind,
    /// Bytes: 1, 2, 4 or 8.
    pub size: usize,
    pub big_endian: bool,
}

impl Element {
    pub const BYTE: Self = Self { kind: Kind::Unsigned, size: 1, big_endian: false };

    fn decode(self, bytes: &[u8]) -> f64 {
        let append = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        let bits = if self.big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) };
        let spare = 64 - 8 * self.size;
        match (self.kind, self.size) {
            (Kind::Unsigned, _) => bits as f64,
            (Kind::Signed, _) => ((bits << spare) as i64 >> spare) as f64,
            (Kind::Float, 2) => f16::from_bits(bits as u16).to_f64(),
            (Kind::Float, 4) => f32::from_bits(bits as u32).into(),
            (Kind::Float, _) => f64::from_bits(bits),
        }
    }
}

/// What a file's header says of the numbers after it.
pub(super) struct Header {
    pub element: Element,
    pub dims: Vec<usize>,
    pub fortran_order: bool,
}

pub(crate) struct Array {
    place: String,
    bytes: Vec<u8>,
    element: Element,
    layout: Layout,
    quantised: bool,
    is_deep: bool,
    pub(super) remarks: Remarks,
    pub(super) tags: Tags,
}

impl Array {
    /// Reads the numbers that `header` announces, which must be all that is left of `body`. Memory
    /// grows with the bytes that arrive, not with what the header claims.
    pub(super) fn from_stream(
        place: String,
        header: &Header,
        body: impl Read,
        model: Option<&[usize]>,
    ) -> Result<Self> {
        let size = header.element.size as u64;
        let expected = header.dims.iter().fold(size, |n, &dim| n.saturating_mul(dim as u64));
        check_bytes(&place, expected)?;
        let layout = Layout::infer(&place, &header.dims, header.fortran_order, model)?;
        let mut bytes = Vec::new();
        body.take(expected + 1).read_to_end(&mut bytes).map_err(|error| DataError::corrupt(&place, error))?;
        if bytes.len() as u64 != expected {
            let found = if bytes.len() as u64 > expected { "more".into() } else { bytes.len().to_string() };
            return Err(DataError::corrupt(
                place,
                format!("its header announces {expected} bytes of data and {found} follow"),
            ));
        }
        Self::new(place, bytes, header.element, layout)
    }

    /// Bytes are quantised, and so are images of wider integers that all lie in 0..=255.
    pub(super) fn new(place: String, bytes: Vec<u8>, element: Element, layout: Layout) -> Result<Self> {
        let numbers = || bytes.chunks_exact(element.size).map(|bytes| element.decode(bytes));
        let quantised = match (element.kind, element.size) {
            (Kind::Unsigned, 1) => true,
            (Kind::Float, _) => false,
            _ => layout.shape.len() == 3 && numbers().all(|number| (0.0..=255.0).contains(&number)),
        };
        if element.kind == Kind::Float
            && let Some((offset, value)) = numbers().enumerate().find(|(_, number)| !number.is_finite())
        {
            let row = offset / layout.rows.stride % layout.rows.len;
            return Err(DataError::invalid(
                format!("{place}, row {row}"),
                format!("it holds the value {value}, which has no likelihood; remove the row or fill in the value"),
            ));
        }
        let (remarks, tags) = Default::default();
        Ok(Self { place, bytes, element, layout, quantised, is_deep: false, remarks, tags })
    }

    /// Takes images of `uint16` for 16-bit ones, and not for bytes or floats.
    pub(crate) fn with_depth(self) -> Self {
        let is_words = self.element.kind == Kind::Unsigned && self.element.size == 2;
        Self { is_deep: is_words && self.layout.shape.len() == 3, ..self }
    }

    /// The rows as labels: one number each, or one 1 among zeros.
    pub(super) fn into_labels(self) -> Result<Vec<Option<String>>> {
        let of_row = |row| match self.gather(row, |bytes| self.element.decode(bytes))[..] {
            [number] => Ok(label(&number.to_string())),
            ref numbers => match numbers.iter().position(|number| *number == 1.0) {
                Some(at) if numbers.iter().filter(|number| **number != 0.0).count() == 1 => Ok(Some(at.to_string())),
                _ => Err(DataError::invalid(self.place(row), "a label is one number, or one 1 among zeros")),
            },
        };
        (0..self.len()).map(of_row).collect()
    }

    /// The row's numbers, channels first.
    fn gather<T>(&self, row: usize, decode: impl Fn(&[u8]) -> T) -> Vec<T> {
        let offsets = |axis: Axis| (0..axis.len).map(move |i| i * axis.stride);
        let [channels, height, width] = self.layout.item;
        let (start, size) = (self.layout.start + row * self.layout.rows.stride, self.element.size);
        let mut values = Vec::with_capacity(channels.len * height.len * width.len);
        for channel in offsets(channels) {
            for y in offsets(height) {
                let at = |x| (start + channel + y + x) * size;
                values.extend(offsets(width).map(|x| decode(&self.bytes[at(x)..][..size])));
            }
        }
        values
    }
}

impl Reader for Array {
    fn len(&self) -> usize {
        self.layout.rows.len
    }

    fn levels(&self) -> Option<u32> {
        (self.quantised || self.is_deep).then_some(256)
    }

    fn place(&self, row: usize) -> String {
        format!("{}, row {row}", self.place)
    }

    fn shape(&self, _row: usize) -> Result<Vec<usize>> {
        Ok(self.layout.shape.clone())
    }

    fn read(&self, row: usize) -> Result<Raw> {
        let values = match (self.quantised, self.element.size) {
            _ if self.is_deep => Values::Deep(self.gather(row, |bytes| self.element.decode(bytes) as u16)),
            (true, 1) => Values::Levels(self.gather(row, |bytes| bytes[0])),
            (true, _) => Values::Levels(self.gather(row, |bytes| self.element.decode(bytes) as u8)),
            (false, _) => Values::Floats(self.gather(row, |bytes| self.element.decode(bytes))),
        };
        Ok(Raw { shape: self.layout.shape.clone(), values })
    }

    fn is_array(&self) -> bool {
        true
    }

    fn may_be_deep(&self, _row: usize) -> bool {
        self.is_deep
    }

    fn remarks(&self) -> Remarks {
        self.remarks.clone()
    }

    fn tags(&self) -> Tags {
        self.tags.clone()
    }
}
