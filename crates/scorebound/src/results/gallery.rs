//! Small pictures of the items at either end of a result, so that a report needs no data.

use base64::prelude::{BASE64_STANDARD, Engine};
use image::DynamicImage;
use scorebound_report::{GalleryItem, data_url, png};

use super::header::Picture;
use super::{Extreme, ResultFile};
use crate::error::Result;

/// A larger picture is shrunk to this many pixels a side.
const SIDE: u32 = 96;

impl ResultFile {
    /// Keeps a picture of each item that a report lists. `picture` gives the one of an index.
    pub(crate) fn illustrate(&mut self, picture: impl Fn(u64) -> Result<DynamicImage>) -> Result<()> {
        let small = |index| {
            let whole = picture(index)?;
            let small = if whole.width().max(whole.height()) > SIDE { whole.thumbnail(SIDE, SIDE) } else { whole };
            Ok(Picture { index, png: BASE64_STANDARD.encode(png(&small)) })
        };
        self.pictures = self.listed().into_iter().map(small).collect::<Result<_>>()?;
        Ok(())
    }

    /// Each list of items under its heading. What a file holds in place of base 64 is left out.
    pub(crate) fn galleries(&self) -> Vec<(&'static str, Vec<GalleryItem>)> {
        let shown = |Extreme { index, name, value }| {
            let picture = self.pictures.iter().find(|picture| picture.index == index);
            let png = picture.and_then(|picture| BASE64_STANDARD.decode(&picture.png).ok());
            GalleryItem { name, value, url: png.map(|png| data_url("png", &png)) }
        };
        let lists = self.outcome.extremes(&self.about).into_iter();
        lists.map(|(heading, items)| (heading, items.into_iter().map(shown).collect())).collect()
    }
}
