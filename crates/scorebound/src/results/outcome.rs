//! A summary with its rows, whatever their kind.

use std::any::Any;
use std::fmt::Debug;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use scorebound_files::Folder;
use scorebound_report::{Figure, PerSample, Table};
use serde::Serialize;
use serde_json::{Value, json};

use super::{About, Extreme, Finding, Header, Row, View, ends, migration, warnings};
use crate::error::{Error, Result};

/// What a job found.
#[derive(Debug)]
pub struct Found<S: Finding> {
    pub summary: S,
    pub settings: S::Settings,
    pub rows: Vec<S::Row>,
}

impl<S: Finding> Found<S> {
    pub fn new(about: &About, summary: S, rows: Vec<S::Row>) -> Result<Self> {
        Ok(Self { summary, settings: migration::settings(about)?, rows })
    }

    pub fn view<'a>(&'a self, about: &'a About) -> View<'a, S> {
        View { about, settings: &self.settings, rows: &self.rows }
    }

    fn keys<'a>(&'a self, header: &'a Header, has_rows: bool) -> impl Serialize {
        #[derive(Serialize)]
        struct Keys<'a, S, R> {
            #[serde(flatten)]
            header: &'a Header,
            #[serde(flatten)]
            summary: &'a S,
            #[serde(skip_serializing_if = "Option::is_none")]
            per_sample: Option<&'a [R]>,
        }
        Keys { header, summary: &self.summary, per_sample: has_rows.then_some(&self.rows[..]) }
    }
}

/// A [`Found`] of any kind. The methods are those of [`Finding`], or made from them.
pub trait Outcome: Any + Debug + Send + Sync {
    fn count(&self) -> usize;
    /// Gives the header the notes and the warnings that the values call for.
    fn review(&self, header: &mut Header);
    /// Gives it the intervals and the conclusion.
    fn conclude(&self, header: &mut Header);
    fn write_json(&self, header: &Header, file: &mut dyn Write) -> serde_json::Result<()>;
    fn printed_json(&self, header: &Header) -> Value;
    fn title(&self, about: &About) -> String;
    /// Its tables, which have the details too if it `is_verbose`.
    fn tables(&self, about: &About, is_verbose: bool) -> Vec<Table>;
    fn figures(&self, about: &About) -> Vec<Figure>;
    fn is_of_model(&self, about: &About) -> bool;
    fn extremes(&self, about: &About) -> Vec<(&'static str, Vec<Extreme>)>;
    fn per_sample<'a>(&'a self, about: &'a About) -> PerSample<'a>;
    fn write_files(&self, about: &About, folder: &Folder) -> Result<Vec<String>>;
    fn covers(&self, range: Range<u64>) -> bool;
    /// The whole of these shards, which are of this kind and in order.
    fn join(&self, shards: &[&dyn Outcome], about: &About) -> Result<Arc<dyn Outcome>>;
}

impl<S: Finding> Outcome for Found<S> {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn review(&self, header: &mut Header) {
        ends::note(&mut header.about, &Vec::from_iter(self.rows.iter().filter_map(Row::beyond)));
        let (about, view) = (&header.about, &self.view(&header.about));
        let of_device = about.cpu_agreement.and_then(|agreement| agreement.warning());
        let of_prior = warnings::poor_prior(about.model.process.lambda_min()).filter(|_| !S::follows_schedule(view));
        let own = self.summary.warnings(view);
        header.warnings =
            of_device.into_iter().chain(of_prior).chain(own).chain(warnings::unsolved(&self.rows)).collect();
    }

    fn conclude(&self, header: &mut Header) {
        let view = &self.view(&header.about);
        let opening =
            if header.warnings.is_empty() { "With 95% confidence" } else { "Warnings aside, with 95% confidence" };
        header.intervals = self.summary.intervals(view);
        header.conclusion = self.summary.conclusion(view, &header.intervals, opening);
    }

    fn write_json(&self, header: &Header, file: &mut dyn Write) -> serde_json::Result<()> {
        serde_json::to_writer(file, &self.keys(header, S::Row::EXISTS))
    }

    fn printed_json(&self, header: &Header) -> Value {
        let mut printed = json!(self.keys(&Header { pictures: Vec::new(), ..header.clone() }, false));
        S::abridge(&self.view(&header.about), &mut printed);
        printed
    }

    fn title(&self, about: &About) -> String {
        self.summary.title(&self.view(about))
    }

    fn tables(&self, about: &About, is_verbose: bool) -> Vec<Table> {
        let (summary, view) = (&self.summary, &self.view(about));
        let details = if is_verbose { summary.details(view) } else { Vec::new() };
        summary.tables(view).into_iter().chain(details).filter(|table| !table.is_empty()).collect()
    }

    fn figures(&self, about: &About) -> Vec<Figure> {
        self.summary.figures(&self.view(about)).into_iter().filter(|figure| !figure.is_empty()).collect()
    }

    fn is_of_model(&self, about: &About) -> bool {
        S::is_of_model(&self.view(about))
    }

    fn extremes(&self, about: &About) -> Vec<(&'static str, Vec<Extreme>)> {
        self.summary.extremes(&self.view(about))
    }

    fn per_sample<'a>(&'a self, about: &'a About) -> PerSample<'a> {
        self.summary.per_sample_table(self.view(about))
    }

    fn write_files(&self, about: &About, folder: &Folder) -> Result<Vec<String>> {
        self.summary.write_files(&self.view(about), folder)
    }

    fn covers(&self, range: Range<u64>) -> bool {
        self.summary.covers(&self.rows, range)
    }

    fn join(&self, shards: &[&dyn Outcome], about: &About) -> Result<Arc<dyn Outcome>> {
        let typed = shards.iter().map(|shard| (*shard as &dyn Any).downcast_ref::<Self>()).collect::<Option<Vec<_>>>();
        let shards = typed.ok_or_else(|| Error::Results("the shards are of different kinds of result".into()))?;
        let rows = Vec::from_iter(shards.iter().flat_map(|shard| shard.rows.iter().cloned()));
        let summaries = Vec::from_iter(shards.iter().map(|shard| &shard.summary));
        let summary = S::join(&summaries, &View { about, settings: &self.settings, rows: &rows })?;
        Ok(Arc::new(Self::new(about, summary, rows)?))
    }
}
