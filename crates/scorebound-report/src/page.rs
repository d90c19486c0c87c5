//! One HTML page, with everything inside it.

use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::{Environment, context};
use serde::Serialize;

use crate::{Figure, Table, file_names};

/// All that is shown of one result, or of several side by side.
#[derive(Default, Serialize)]
pub struct Section {
    /// Its heading.
    pub title: String,
    /// Reasons not to trust it.
    pub warnings: Vec<String>,
    /// Its numbers.
    pub tables: Vec<Table>,
    /// What they mean, in one sentence.
    pub conclusion: Option<String>,
    /// Its plots.
    #[serde(skip)]
    pub figures: Vec<Figure>,
    /// PNG files, each with its caption.
    #[serde(skip)]
    pub pictures: Vec<(String, Vec<u8>)>,
    /// Lists of items, each under its heading.
    pub galleries: Vec<(&'static str, Vec<GalleryItem>)>,
    /// What a reader should know to understand it.
    pub notes: Vec<String>,
    /// The texts that reproduce it.
    pub settings: Vec<String>,
}

/// An item in one of a section's lists.
#[derive(Serialize)]
pub struct GalleryItem {
    /// Its name.
    pub name: String,
    /// What puts it in the list.
    pub value: String,
    /// Its picture, from [`data_url`].
    pub url: Option<String>,
}

impl Section {
    /// Changes all that a reader sees at first: its title, sentences, tables, legends and captions.
    pub fn rewrite(&mut self, change: impl Fn(&str) -> String) {
        let captions = self.pictures.iter_mut().map(|(caption, _)| caption);
        let texts =
            [&mut self.title].into_iter().chain(&mut self.conclusion).chain(&mut self.warnings).chain(&mut self.notes);
        texts.chain(captions).for_each(|text| *text = change(text));
        self.tables.iter_mut().for_each(|table| table.rewrite(&change));
        self.figures.iter_mut().for_each(|figure| figure.rewrite(&change));
    }

    /// Its tables, plots and notes as a piece of HTML, such as a notebook shows.
    pub fn to_html(&self) -> String {
        let plots = Vec::from_iter(self.figures.iter().map(|it| (&it.title, data_url("svg+xml", it.svg().as_bytes()))));
        render("result.html", include_str!("result.html"), context! { plots, ..minijinja::Value::from_serialize(self) })
    }
}

/// A page that needs no network and no script.
pub struct Page {
    /// The page.
    pub html: String,
    /// The name and the text of an SVG file for each of its plots.
    pub plots: Vec<(String, String)>,
}

impl Page {
    /// How every page begins.
    pub const BEGINNING: &str = "<!doctype html><!-- scorebound -->";

    /// The page of these sections.
    pub fn of(sections: &[Section]) -> Self {
        let (mut plots, mut shown) = (Vec::new(), Vec::new());
        for (number, section) in (1..).zip(sections) {
            let mut pictures = Vec::new();
            for (figure, name) in section.figures.iter().zip(file_names(&section.figures)) {
                let svg = figure.svg();
                pictures.push((&figure.title, data_url("svg+xml", svg.as_bytes())));
                plots.push((format!("{number:02}-{name}"), svg));
            }
            pictures.extend(section.pictures.iter().map(|(caption, png)| (caption, data_url("png", png))));
            shown.push(context! { pictures, ..minijinja::Value::from_serialize(section) });
        }
        Self { html: render("page.html", include_str!("page.html"), context! { sections => shown }), plots }
    }
}

/// An image of this format, `png` or `svg+xml`, as a page holds it.
pub fn data_url(format: &str, image: &[u8]) -> String {
    format!("data:image/{format};base64,{}", BASE64_STANDARD.encode(image))
}

/// A template whose name ends in `.html` escapes every value.
fn render(name: &str, template: &str, values: impl Serialize) -> String {
    Environment::new().render_named_str(name, template, values).expect("the template is valid")
}
