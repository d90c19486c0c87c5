//! Writers and assertions that the tests share.

use std::fmt::Debug;
use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use image::{DynamicImage, ImageFormat, RgbImage};
use proptest::test_runner::{Config, RngSeed};
use scorebound_data::{Data, DataError, Item, OpenOptions, Split};
use tempfile::TempDir;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// The fixtures' pixels, as `fixtures/make.py` computes them.
pub fn pixel(n: usize, c: usize, y: usize, x: usize) -> u8 {
    (41 * n + 83 * c + 29 * y + 7 * x) as u8
}

/// The first `channels` of fixture image `n`, channels first.
pub fn picture(n: usize, channels: usize) -> Vec<f64> {
    (0..channels * 30).map(|i| pixel(n, i / 30, i / 6 % 5, i % 6).into()).collect()
}

pub fn floats(bytes: &[u8]) -> Vec<f64> {
    bytes.iter().copied().map(f64::from).collect()
}

/// A temporary folder.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }
}

pub fn open(path: impl AsRef<Path>) -> Result<Data, DataError> {
    open_split(path, Split::All)
}

pub fn open_split(path: impl AsRef<Path>, split: Split) -> Result<Data, DataError> {
    Data::open(path, split, &OpenOptions::default())
}

pub fn open_for(path: impl AsRef<Path>, shape: &[usize], resize: bool) -> Result<Data, DataError> {
    let mut options = OpenOptions::default();
    options.shape = Some(shape.to_vec());
    options.resize = resize;
    Data::open(path, Split::All, &options)
}

pub fn items(data: Result<Data, DataError>) -> Result<Vec<Item>, DataError> {
    Ok(data?.batches(4).collect::<Result<Vec<_>, _>>()?.concat())
}

#[track_caller]
pub fn values(data: Result<Data, DataError>) -> Vec<Vec<f64>> {
    items(data).unwrap().into_iter().map(|item| item.values).collect()
}

#[track_caller]
pub fn names(data: Result<Data, DataError>) -> Vec<String> {
    items(data).unwrap().into_iter().map(|item| item.name).collect()
}

#[track_caller]
pub fn assert_error<T: Debug>(result: Result<T, DataError>, words: &[&str]) {
    let message = result.unwrap_err().to_string();
    for word in words {
        assert!(message.contains(word), "`{word}` is not in: {message}");
    }
}

pub fn encode(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    image.into().write_to(&mut file, format).unwrap();
    file.into_inner()
}

pub fn plain_png(width: u32, height: u32, colour: [u8; 3]) -> Vec<u8> {
    encode(RgbImage::from_pixel(width, height, colour.into()), ImageFormat::Png)
}

pub fn idx(dims: &[u32], body: &[u8]) -> Vec<u8> {
    let mut file = vec![0, 0, 8, dims.len() as u8];
    file.extend(dims.iter().flat_map(|dim| dim.to_be_bytes()));
    [&file, body].concat()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn npy(descr: &str, dims: &[usize], body: &[u8]) -> Vec<u8> {
    let shape: String = dims.iter().map(|dim| format!("{dim},")).collect();
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape})}}\n");
    let length = (header.len() as u16).to_le_bytes();
    [&b"\x93NUMPY\x01\x00"[..], &length, header.as_bytes(), body].concat()
}

pub fn float_npy(dims: &[usize], values: &[f64]) -> Vec<u8> {
    npy("<f8", dims, &values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>())
}

/// A CIFAR-10 batch of records of 3,072 bytes each.
pub fn cifar(body: &[u8]) -> Vec<u8> {
    body.chunks(3072).flat_map(|image| [&[0], image].concat()).collect()
}
