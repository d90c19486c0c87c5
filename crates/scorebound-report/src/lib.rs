//! Result files, and all that is made from them alone: tables, CSV, plots and the HTML page.
//!
//! A [`ResultFile`] is an [`Outcome`] together with what it is [`About`]: the model, the data, the
//! seed and the settings. It prints as a table, and is what `result.json` holds. A [`Journal`] keeps
//! an evaluation's rows as they finish, and [`merge`] joins shards.
//!
//! ```
//! use scorebound_diffusion::Mixture;
//! use scorebound_eval::{Estimators, Evaluator};
//! use scorebound_report::{About, ResultFile, Row};
//!
//! let model: Mixture = "kind = 'gaussian-mixture'\ncomponents = [{ mean = 0, variance = 1 }]".parse()?;
//! let evaluator = Evaluator::new(&model, Estimators::new(1, Some(64)), 0)?;
//! let about = About::new("normal", &model, 0).with_settings(evaluator.estimators());
//! let outcome = Row::outcome(evaluator.bounds_rows(&[0, 1, 2, 3])?, &about);
//! assert!(ResultFile::new(about, evaluator.take_calls(), outcome).to_string().contains("R^U"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod folder;
mod grid;
mod journal;
mod page;
mod per_sample;
mod plots;
mod sample_journal;
mod samples;
mod stored;
mod text;

pub use error::{ReportError, write_whole};
pub use grid::Grid;
pub use journal::Journal;
pub use page::write_page;
pub use per_sample::Column;
pub use sample_journal::{SampleJournal, merge_samples};
pub use samples::SampleFiles;
pub use stored::about::{About, DataInfo, ModelInfo, Shard};
pub use stored::compared::{Compared, Side};
pub use stored::judged::{Judged, Neighbour};
pub use stored::merge::merge;
pub use stored::outcome::{Measures, Outcome, Row};
pub use stored::pairing::compare;
pub use stored::result::ResultFile;
pub use stored::warnings::poor_prior;
pub use text::side_by_side;
