//! Decodes one picture to 8-bit planes: upright, opaque, and grey or RGB.

use std::fmt::Display;
use std::io::{BufRead, Cursor, Seek};

use image::metadata::Orientation;
use image::{ColorType, DynamicImage, ImageDecoder, ImageError, ImageReader, Limits};

use super::{Raw, Values};
use crate::error::{DataError, Result, unwinding};
use crate::limits::MAX_IMAGE_PIXELS;

/// The shape that [`decode`] gives, from the header alone.
pub(super) fn shape(place: &str, file: impl BufRead + Seek) -> Result<Vec<usize>> {
    use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
    unwinding(place, || {
        let (decoder, orientation) = open(place, file)?;
        let (width, height) = decoder.dimensions();
        let turned = matches!(orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH);
        let [height, width] = if turned { [width, height] } else { [height, width] };
        Ok(vec![channels(decoder.color_type()), height as usize, width as usize])
    })
}

pub(super) fn decode(place: &str, bytes: &[u8]) -> Result<Raw> {
    if bytes.starts_with(&[0xff, 0xd8]) && !jpeg_is_complete(bytes) {
        return Err(DataError::corrupt(place, "the JPEG stops before its end marker"));
    }
    let image = unwinding(place, || {
        let (decoder, orientation) = open(place, Cursor::new(bytes))?;
        let mut image = DynamicImage::from_decoder(decoder).map_err(|error| explain(place, &error))?;
        image.apply_orientation(orientation);
        Ok(image)
    })?;
    let shape = vec![channels(image.color()), image.height() as usize, image.width() as usize];
    Ok(Raw { shape, values: Values::Levels(planes(&image)) })
}

pub(super) fn unsupported(place: impl Display, cause: impl Display) -> DataError {
    DataError::invalid(place, format!("{cause}; convert it to PNG, or remove it"))
}

/// Goes by the contents, since downloads often have the wrong extension.
fn open<'a>(place: &str, file: impl BufRead + Seek + 'a) -> Result<(Box<dyn ImageDecoder + 'a>, Orientation)> {
    let mut reader = ImageReader::new(file).with_guessed_format().map_err(|error| DataError::corrupt(place, error))?;
    if reader.format().is_none() {
        return Err(DataError::corrupt(place, "it does not start as a PNG, JPEG, WebP, BMP or TIFF image does"));
    }
    // Room for the largest picture in 16-bit RGBA, and a decoder's copy of it.
    let mut limits = Limits::default();
    limits.max_alloc = Some(16 * MAX_IMAGE_PIXELS);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(|error| explain(place, &error))?;
    let (width, height) = decoder.dimensions();
    match u64::from(width) * u64::from(height) {
        0 => return Err(DataError::corrupt(place, "the image has no pixels")),
        1..=MAX_IMAGE_PIXELS => {}
        _ => {
            return Err(DataError::too_large(
                place,
                format!("{width}×{height} is past the limit of {MAX_IMAGE_PIXELS} pixels; shrink the image"),
            ));
        }
    }
    if matches!(decoder.color_type(), ColorType::Rgb32F | ColorType::Rgba32F) {
        return Err(unsupported(place, "its pixels are floats, which have no fixed levels"));
    }
    let orientation = decoder.orientation().map_err(|error| explain(place, &error))?;
    Ok((Box::new(decoder), orientation))
}

fn explain(place: &str, error: &ImageError) -> DataError {
    let cause = error.to_string();
    let cause = cause.trim_end_matches(['.', '\n']);
    match error {
        ImageError::Unsupported(_) => unsupported(place, cause),
        ImageError::Limits(_) => DataError::too_large(place, format!("{cause}; shrink the image")),
        _ => DataError::corrupt(place, cause),
    }
}

fn channels(colour: ColorType) -> usize {
    if colour.has_color() { 3 } else { 1 }
}

/// Rounds 16-bit samples to v/257, then lays the picture over white.
fn planes(image: &DynamicImage) -> Vec<u8> {
    let colour = image.color();
    let (bytes, stride) = (image.as_bytes(), usize::from(colour.bytes_per_pixel()));
    let wide = stride > usize::from(colour.channel_count());
    let sample = |pixel: &[u8], i: usize| match wide {
        true => (u32::from(u16::from_ne_bytes([pixel[2 * i], pixel[2 * i + 1]])) + 128) / 257,
        false => u32::from(pixel[i]),
    };
    let (channels, has_alpha) = (channels(colour), colour.has_alpha());
    let mut planes = Vec::with_capacity(bytes.len() / stride * channels);
    for channel in 0..channels {
        planes.extend(bytes.chunks_exact(stride).map(|pixel| {
            let alpha = if has_alpha { sample(pixel, channels) } else { 255 };
            ((sample(pixel, channel) * alpha + 255 * (255 - alpha) + 127) / 255) as u8
        }));
    }
    planes
}

/// Whether the markers lead to the end of the image. The decoder fills a truncated JPEG with grey
/// and reports nothing. Segments are skipped whole, as a thumbnail in one has its own end marker.
fn jpeg_is_complete(bytes: &[u8]) -> bool {
    let mut rest = bytes;
    loop {
        let skip = match *rest {
            [0xff, 0xd9, ..] => return true,
            [0xff, 0xc0..=0xcf | 0xda..=0xfe, high, low, ..] => 2 + usize::from(u16::from_be_bytes([high, low])),
            _ => 1,
        };
        match rest.get(skip..) {
            Some(next) => rest = next,
            None => return false,
        }
    }
}
