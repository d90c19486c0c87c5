//! Writers and assertions that the tests share.

use std::fmt::Debug;
use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use image::{DynamicImage, ImageBuffer, ImageFormat, Luma, RgbImage};
use proptest::test_runner::{Config, RngSeed};
use scorebound_data::{Data, DataError, Item, OpenOptions, Split, Transform};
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

/// The default options, as `change` leaves them.
pub fn options(change: impl FnOnce(&mut OpenOptions)) -> OpenOptions {
    let mut options = OpenOptions::default();
    change(&mut options);
    options
}

/// The options of a run from an earlier release.
pub fn every_tenth() -> OpenOptions {
    options(|options| options.hold_out = scorebound_data::HoldOut::EveryTenth)
}

/// Lists are separated by commas, and an empty text chooses nothing.
pub fn choice(keep: &str, drop: &str, id: &str) -> OpenOptions {
    let list = |names: &str| names.split_terminator(',').map(String::from).collect::<Vec<_>>();
    options(|options| {
        (options.columns.keep, options.columns.drop, options.columns.id) = (list(keep), list(drop), list(id).pop());
    })
}

/// Opens `path` for the model that `train` makes of `training` under `chosen`.
pub fn open_as_trained(training: &Path, chosen: &OpenOptions, path: &Path) -> Result<Data, DataError> {
    let data = Data::open(training, Split::All, chosen).unwrap();
    let transform = Transform::fit(&data).unwrap();
    let options = options(|options| {
        options.shape = Some(data.shape().to_vec());
        options.model_columns = transform.columns().to_vec();
        options.trained_columns = chosen.columns.clone();
    });
    transform.admit(Data::open(path, Split::All, &options)?)
}

pub fn table(text: impl AsRef<[u8]>) -> Result<Data, DataError> {
    table_with(text, &OpenOptions::default())
}

pub fn table_with(text: impl AsRef<[u8]>, options: &OpenOptions) -> Result<Data, DataError> {
    Data::open(Folder::new().write("a.csv", text), Split::All, options)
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
    assert_says(&result.unwrap_err().to_string(), words);
}

/// There is just one remark, and it has these words.
#[track_caller]
pub fn assert_remark(remarks: Vec<String>, words: &[&str]) {
    assert_eq!(remarks.len(), 1, "{remarks:?}");
    assert_says(&remarks[0], words);
}

#[track_caller]
pub fn assert_says(message: &str, words: &[&str]) {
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

/// One row of 16-bit grey pixels.
pub fn deep(values: &[u16], format: ImageFormat) -> Vec<u8> {
    encode(ImageBuffer::<Luma<u16>, _>::from_raw(values.len() as u32, 1, values.to_vec()).unwrap(), format)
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

pub fn npz(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, array) in arrays {
        archive.start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(array).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Images of `uint16`, each 5 × 6 pixels of one value.
pub fn word_npy(values: &[u16]) -> Vec<u8> {
    let body: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes().repeat(30)).collect();
    npy("<u2", &[values.len(), 1, 5, 6], &body)
}

/// A CIFAR-10 batch of records of 3,072 bytes each.
pub fn cifar(body: &[u8]) -> Vec<u8> {
    body.chunks(3072).flat_map(|image| [&[0], image].concat()).collect()
}
