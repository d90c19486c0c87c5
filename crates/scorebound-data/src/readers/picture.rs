//! Decodes one picture to planes: upright, opaque, and grey or RGB.

use std::fmt::Display;
use std::io::{BufRead, Cursor, Seek};

use image::codecs::png::PngDecoder;
use image::codecs::webp::WebPDecoder;
use image::metadata::Orientation;
use image::{ColorType, DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};
use tiff::tags::Tag;

use super::{Raw, Values};
use crate::depth::to_byte;
use crate::error::{DataError, Result, unwinding};
use crate::limits::MAX_IMAGE_PIXELS;

/// What [`decode`] gives, as far as the header tells.
pub(super) struct Header {
    pub shape: Vec<usize>,
    pub is_deep: bool,
}

pub(super) fn header(place: &str, file: impl BufRead + Seek) -> Result<Header> {
    use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
    unwinding(place, || {
        let (decoder, orientation) = open(place, file)?;
        let (width, height) = decoder.dimensions();
        let turned = matches!(orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH);
        let [height, width] = if turned { [width, height] } else { [height, width] };
        let colour = decoder.color_type();
        Ok(Header { shape: vec![channels(colour), height as usize, width as usize], is_deep: is_deep(colour) })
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
    Ok(Raw { shape, values: values(&image) })
}

pub(super) fn unsupported(place: impl Display, cause: impl Display) -> DataError {
    DataError::invalid(place, format!("{cause}; convert it to PNG, or remove it"))
}

/// Goes by the contents, since downloads often have the wrong extension.
fn open<'a>(place: &str, file: impl BufRead + Seek + 'a) -> Result<(Box<dyn ImageDecoder + 'a>, Orientation)> {
    let reader = ImageReader::new(file).with_guessed_format().map_err(|error| DataError::corrupt(place, error))?;
    let Some(format) = reader.format() else {
        return Err(DataError::corrupt(place, "it does not start as a PNG, JPEG, WebP, BMP or TIFF image does"));
    };
    let mut file = reader.into_inner();
    if format == ImageFormat::Tiff {
        check_tiff(place, &mut file)?;
    } else if is_animation(format, &mut file) {
        return Err(DataError::invalid(place, "it is an animation; save each frame as an image, or remove it"));
    }
    file.rewind().map_err(|error| DataError::corrupt(place, error))?;
    let mut reader = ImageReader::with_format(file, format);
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

fn is_animation(format: ImageFormat, file: impl BufRead + Seek) -> bool {
    match format {
        ImageFormat::Png => {
            PngDecoder::with_limits(file, Limits::default()).and_then(|png| png.is_apng()).unwrap_or(false)
        }
        ImageFormat::WebP => WebPDecoder::new(file).is_ok_and(|webp| webp.has_animation()),
        _ => false,
    }
}

/// Refuses what a scientific TIFF holds that a picture cannot. Any other fault is the decoder's to name.
fn check_tiff(place: &str, file: impl BufRead + Seek) -> Result<()> {
    let Ok(mut decoder) = tiff::decoder::Decoder::new(file) else { return Ok(()) };
    let refuse = |problem: &str| {
        let fix = "read it with `tifffile.imread`, and save the images as one .npy array of [N, H, W] or [N, C, H, W]";
        Err(DataError::invalid(place, format!("{problem}; {fix}")))
    };
    let mut tag = |tag| decoder.find_tag_unsigned_vec::<u32>(tag).ok().flatten().unwrap_or_default();
    if tag(Tag::SampleFormat).iter().any(|format| *format != 1) || tag(Tag::BitsPerSample).iter().any(|bits| *bits > 16)
    {
        return refuse("its pixels are signed, floats or wider than 16 bits, so they have no fixed levels");
    } else if tag(Tag::ExtraSamples).contains(&0) {
        return refuse("it has more bands than grey or RGB, and they are not transparency");
    }
    let pages = "it has several pages, which may be images, slices or channels";
    // ImageJ may write one header for a whole stack.
    let description = decoder.get_tag_ascii_string(Tag::ImageDescription).unwrap_or_default();
    if description.starts_with("ImageJ=")
        && description.lines().any(|line| line.starts_with("images=") && line != "images=1")
    {
        return refuse(pages);
    }
    // A thumbnail or a level of a pyramid is marked as a reduced copy.
    while decoder.more_images() {
        let kind = decoder.next_image().and_then(|()| decoder.find_tag_unsigned::<u32>(Tag::NewSubfileType));
        if !kind.is_ok_and(|kind| kind.is_some_and(|kind| kind & 1 == 1)) {
            return refuse(pages);
        }
    }
    Ok(())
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

fn is_deep(colour: ColorType) -> bool {
    colour.bytes_per_pixel() > colour.channel_count()
}

fn values(image: &DynamicImage) -> Values {
    let (colour, bytes) = (image.color(), image.as_bytes());
    if !is_deep(colour) {
        return Values::Levels(planes(bytes, colour, 255).map(|value| value as u8).collect());
    }
    let words: Vec<u16> = bytes.as_chunks().0.iter().map(|pair| u16::from_ne_bytes(*pair)).collect();
    if words.iter().any(|word| word % 257 != 0) {
        return Values::Deep(planes(&words, colour, 65535).map(|value| value as u16).collect());
    }
    // An 8-bit picture that was saved with 16 is laid over white as it would be with 8.
    let bytes: Vec<u8> = words.into_iter().map(to_byte).collect();
    Values::Deep(planes(&bytes, colour, 255).map(|value| 257 * value as u16).collect())
}

/// Lays the picture over `white`.
fn planes<T: Copy + Into<u32>>(samples: &[T], colour: ColorType, white: u32) -> impl Iterator<Item = u32> {
    let (channels, has_alpha) = (channels(colour), colour.has_alpha());
    (0..channels).flat_map(move |channel| {
        samples.chunks_exact(colour.channel_count().into()).map(move |pixel| match has_alpha {
            true => {
                (pixel[channel].into() * pixel[channels].into() + white * (white - pixel[channels].into()) + white / 2)
                    / white
            }
            false => pixel[channel].into(),
        })
    })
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
