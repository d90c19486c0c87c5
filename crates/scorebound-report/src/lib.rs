//! How results are shown: tables, plots, grids of pictures, CSV and the HTML page. It knows no job, and opens no file.
//!
//! A job describes its result as a [`Section`], and a [`Page`] is made of sections.
//!
//! ```
//! use scorebound_report::{Figure, Page, Section, Table};
//!
//! let table = Table::new(&["", "nats"], [vec!["ELBO".into(), "-1.45 ± 0.02".into()]]);
//! let figure = Figure::new("loss", "Training loss", "step", "nats").line("run", [[1.0, 9.0], [2.0, 4.0]]);
//! let page = Page::of(&[Section { title: "A run".into(), tables: vec![table], figures: vec![figure], ..Section::default() }]);
//! assert!(page.html.contains("ELBO") && page.plots[0].0 == "01-loss.svg");
//! ```

mod cells;
mod figure;
mod grid;
mod page;
mod table;

pub use cells::{Cell, Column, PerSample};
pub use figure::{Figure, distributions, file_names};
pub use grid::{Grid, png};
pub use page::{GalleryItem, Page, Section, data_url};
pub use table::{Table, cell, plain, shortened};
