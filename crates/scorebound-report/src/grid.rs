//! Pictures in rows, each with a label under it.

use std::io::Cursor;

use font8x8::legacy::BASIC_LEGACY;
use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageFormat, Rgb, RgbImage};
use scorebound_data::Transform;
use scorebound_eval::{Estimate, SampleRow};

/// Pictures are enlarged by a whole factor to at least this many pixels.
const SMALLEST_SIDE: u32 = 56;
const GAP: u32 = 4;
const LETTER: u32 = 8;

/// A grid of one model's samples. The labels are their bits/dim.
#[derive(Debug)]
pub struct Grid {
    transform: Transform,
    shape: [usize; 3],
    rows: Vec<(String, Vec<(DynamicImage, String)>)>,
    headings: Vec<String>,
}

impl Grid {
    /// An empty grid, if samples of this shape are images.
    pub fn new(transform: &Transform, shape: &[usize]) -> Option<Self> {
        Some(Self {
            transform: transform.clone(),
            shape: shape.try_into().ok()?,
            rows: Vec::new(),
            headings: Vec::new(),
        })
    }

    /// Names the first columns, in ASCII.
    pub fn with_headings(self, headings: &[&str]) -> Self {
        Self { headings: headings.iter().map(|&heading| heading.into()).collect(), ..self }
    }

    /// Adds a row with a title in ASCII, which may be empty.
    pub fn push<'a>(&mut self, title: &str, samples: impl IntoIterator<Item = &'a SampleRow>) {
        let cell = |row: &SampleRow| {
            let bits =
                Estimate::of([row.log_density]).bits_per_dim(row.x.len(), self.transform.bin_width().unwrap_or(1.0));
            (self.transform.picture(&row.x, self.shape), format!("{:.2}", bits.mean))
        };
        self.push_pictures(title, samples.into_iter().map(cell).collect());
    }

    /// [`Self::push`] for pictures with labels of their own.
    pub fn push_pictures(&mut self, title: &str, cells: Vec<(DynamicImage, String)>) {
        self.rows.push((title.into(), cells));
    }

    /// Adds the samples in rows of about the square root of their number.
    pub fn fill(&mut self, samples: &[SampleRow]) {
        samples.chunks((samples.len() as f64).sqrt().ceil().max(1.0) as usize).for_each(|row| self.push("", row));
    }

    /// The grid as a PNG file.
    pub fn png(&self) -> Vec<u8> {
        let [height, width] = [1, 2].map(|axis| self.shape[axis] as u32);
        let zoom = SMALLEST_SIDE.div_ceil(width);
        let pitch = [zoom * width + GAP, zoom * height + LETTER + 2 * GAP];
        let left = GAP
            + self
                .rows
                .iter()
                .map(|row| row.0.len() as u32 * LETTER + if row.0.is_empty() { 0 } else { GAP })
                .max()
                .unwrap_or(0);
        let top = GAP + if self.headings.is_empty() { 0 } else { LETTER + GAP };
        let columns = self.rows.iter().map(|row| row.1.len()).max().unwrap_or(0) as u32;
        let mut sheet =
            RgbImage::from_pixel(left + columns * pitch[0], top + self.rows.len() as u32 * pitch[1], Rgb([255; 3]));
        for (column, heading) in (0..).zip(&self.headings) {
            print(&mut sheet, left + column * pitch[0], GAP, heading);
        }
        for (row, (title, cells)) in (0..).zip(&self.rows) {
            let y = top + row * pitch[1];
            print(&mut sheet, GAP, y + zoom * height / 2, title);
            for (column, (picture, label)) in (0..).zip(cells) {
                let x = left + column * pitch[0];
                imageops::replace(
                    &mut sheet,
                    &picture.resize_exact(zoom * width, zoom * height, FilterType::Nearest).to_rgb8(),
                    x.into(),
                    y.into(),
                );
                print(&mut sheet, x, y + zoom * height + GAP / 2, label);
            }
        }
        png(&sheet.into())
    }
}

/// A picture as a PNG file.
pub fn png(picture: &DynamicImage) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    picture.write_to(&mut file, ImageFormat::Png).expect("memory takes any picture");
    file.into_inner()
}

fn print(sheet: &mut RgbImage, left: u32, top: u32, text: &str) {
    for (place, letter) in (0..).zip(text.bytes()) {
        for (y, line) in (top..).zip(BASIC_LEGACY[usize::from(letter & 0x7f)]) {
            for bit in (0..LETTER).filter(|bit| line >> bit & 1 == 1) {
                if let Some(pixel) = sheet.get_pixel_mut_checked(left + place * LETTER + bit, y) {
                    *pixel = Rgb([40; 3]);
                }
            }
        }
    }
}
