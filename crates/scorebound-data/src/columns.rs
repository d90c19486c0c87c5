//! Which of a table's columns are read, and in what order.

use std::collections::{HashMap, HashSet};

use crate::error::{DataError, Result};
use crate::options::{Columns, Labels, OpenOptions, Reading};
use crate::remarks::{Remarks, listed};
use crate::tags::LABEL_NAMES;

/// A name without its letter case, spaces around it, a comment's mark, and the apostrophe that keeps a spreadsheet from
/// taking it for a formula.
fn plain(name: &str) -> String {
    name.trim_start_matches(['#', '\'']).trim().to_lowercase()
}

/// Whether two names agree in their [`plain`] form.
pub(crate) fn is_same(one: &str, other: &str) -> bool {
    !one.is_empty() && plain(one) == plain(other)
}

/// How a message names a column.
pub(crate) fn describe(names: &[String], at: usize) -> String {
    match names[at].as_str() {
        "" => format!("column {}", at + 1),
        name => format!("column {} (`{}`)", at + 1, name.escape_debug()),
    }
}

/// What a table says of its columns.
pub(crate) struct Heading<'a> {
    place: &'a str,
    /// Empty where a column has none.
    names: &'a [String],
    /// The columns that are a data frame's index.
    index: Vec<usize>,
    /// The columns that have each plain name.
    places: HashMap<String, Vec<usize>>,
}

/// The places of the columns that are read.
pub(crate) struct Picked {
    pub values: Vec<usize>,
    pub id: Option<usize>,
    pub label: Option<usize>,
    pub given: Vec<usize>,
    pub unread: Vec<usize>,
    pub remarks: Remarks,
}

impl Picked {
    /// The columns of numbers: the modelled ones, and then the given ones.
    pub fn numbers(&self) -> impl Iterator<Item = &usize> {
        self.values.iter().chain(&self.given)
    }
}

impl<'a> Heading<'a> {
    pub fn new(place: &'a str, names: &'a [String], index: Vec<usize>) -> Self {
        let mut places = HashMap::<_, Vec<_>>::new();
        for (at, name) in names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            places.entry(plain(name)).or_default().push(at);
        }
        Self { place, names, index, places }
    }

    /// The user's choice comes first, then the model's names, and then what the model was trained with.
    pub fn pick(&self, options: &OpenOptions) -> Result<Picked> {
        let (asked, known, trained) = (&options.columns, &options.model_columns, &options.trained_columns);
        let width = options.shape.as_ref().map(|shape| shape.iter().product::<usize>());
        let is_wider = width.is_some_and(|width| self.names.len() - self.index.len() > width);
        let remembered = trained.id.as_ref().filter(|_| is_wider).and_then(|name| self.find(name).ok());
        let id = asked.id.as_ref().map(|name| self.find(name)).transpose()?.or(remembered);

        let label = self.label(options, is_wider || width.is_none())?;
        let given = options.given.iter().map(|name| self.find(name)).collect::<Result<Vec<_>>>()?;
        let apart = Vec::from_iter(id.into_iter().chain(label).chain(given.iter().copied()));
        if let Some((_, &twice)) = apart.iter().enumerate().find(|(n, at)| apart[..*n].contains(at)) {
            let problem = format!("{} is named twice among ‘id’, ‘labels’ and ‘given’", self.describe(twice));
            return Err(DataError::invalid(self.place, problem));
        }

        let mut remarks = Remarks::default();
        let mut offered = self.chosen(asked, &apart)?;
        if self.has_no_names()
            && is_wider
            && asked.keep.is_empty()
            && let Reading::Known(layout) = &options.reading
        {
            offered.retain(|at| layout.ids.iter().all(|id| id.position != *at));
        }
        let values = match self.matched(known, &offered) {
            Some(matched) => matched,
            None => {
                let is_told = !(asked.keep.is_empty() && asked.drop.is_empty());
                let as_trained = self.chosen(trained, &apart).ok().filter(|_| !is_told);
                let values = match as_trained {
                    Some(values) if is_wider => values,
                    Some(values) if self.has_no_names() && Some(values.len()) == width && values != offered => {
                        remarks.warnings.push(format!(
                            "{} has no header, so its columns were taken in the order of training: {}.",
                            self.place,
                            listed(values.iter().map(|at| (at + 1).to_string()))
                        ));
                        values
                    }
                    _ => offered,
                };
                remarks.warnings.extend(self.check_positions(known, &values, !asked.keep.is_empty())?);
                values
            }
        };
        if values.is_empty() {
            return Err(DataError::invalid(self.place, "no column is left to model"));
        }
        let id = id.or(self.index.first().copied().filter(|at| !apart.contains(at)));
        let read: HashSet<_> = values.iter().chain(&apart).chain(&id).collect();
        let unread: Vec<_> = (0..self.names.len()).filter(|at| !read.contains(at)).collect();
        remarks.skipped.extend((!unread.is_empty()).then(|| listed(unread.iter().map(|&at| self.describe(at)))));
        Ok(Picked { values, id, label, given, unread, remarks })
    }

    /// The column of labels. One that the user did not name is looked for only if there is one `to_spare`.
    pub fn label(&self, options: &OpenOptions, to_spare: bool) -> Result<Option<usize>> {
        match &options.labels {
            Some(Labels::Named(name)) => self.find(name).map(Some),
            Some(Labels::Auto) if to_spare => {
                let taken = || options.model_columns.iter().chain(&options.columns.keep).chain(&options.columns.drop);
                let is_free = |at: &usize| !taken().any(|name| is_same(name, &self.names[*at]));
                // In a table, `y` is more often a coordinate.
                let usual = LABEL_NAMES.iter().filter(|name| **name != "y");
                let usual = Vec::from_iter(usual.flat_map(|name| self.named(name, |_| true)).filter(is_free));
                match (
                    options.trained_labels.as_ref().and_then(|name| self.find(name).ok()).filter(is_free),
                    &usual[..],
                ) {
                    (Some(at), _) | (None, &[at]) => Ok(Some(at)),
                    (None, []) => Ok(None),
                    (None, several) => {
                        let several = listed(several.iter().map(|&at| self.describe(at)));
                        Err(DataError::ambiguous(
                            self.place,
                            format!("any of {several} may be the labels; name one with ‘labels’"),
                        ))
                    }
                }
            }
            _ => Ok(None),
        }
    }

    /// What finds a column again.
    pub fn name_or_number(&self, at: usize) -> String {
        let is_unique = self.named(&self.names[at], |_| true) == [at];
        if is_unique { self.names[at].clone() } else { (at + 1).to_string() }
    }

    pub fn describe(&self, at: usize) -> String {
        describe(self.names, at)
    }

    pub fn has(&self, name: &str) -> bool {
        !self.named(name, |_| true).is_empty()
    }

    pub fn has_no_names(&self) -> bool {
        self.names.iter().all(String::is_empty)
    }

    fn chosen(&self, columns: &Columns, apart: &[usize]) -> Result<Vec<usize>> {
        let find = |names: &[String]| names.iter().map(|name| self.find(name)).collect::<Result<Vec<_>>>();
        let (mut kept, dropped) = (find(&columns.keep)?, find(&columns.drop)?);
        let mut seen = HashSet::new();
        if let Some(&twice) = kept.iter().find(|at| !seen.insert(**at)) {
            return Err(DataError::invalid(self.place, format!("‘columns’ names {} twice", self.describe(twice))));
        }
        if kept.is_empty() {
            kept.extend((0..self.names.len()).filter(|at| !self.index.contains(at)));
        }
        kept.retain(|at| !dropped.contains(at) && !apart.contains(at));
        Ok(kept)
    }

    /// The offered columns that have this name: exactly, or else nearly.
    fn named(&self, name: &str, is_offered: impl Fn(&usize) -> bool) -> Vec<usize> {
        let mut near: Vec<_> =
            self.places.get(&plain(name)).into_iter().flatten().copied().filter(is_offered).collect();
        if near.iter().any(|&at| self.names[at] == name) {
            near.retain(|&at| self.names[at] == name);
        }
        near
    }

    pub fn find(&self, name: &str) -> Result<usize> {
        let number = name.parse().ok().filter(|number| (1..=self.names.len()).contains(number));
        match (&self.named(name, |_| true)[..], number) {
            (&[at], _) => Ok(at),
            ([], Some(number)) => Ok(number - 1),
            ([], None) if self.has_no_names() => Err(DataError::invalid(
                self.place,
                format!(
                    "it has no header, so no column `{name}`; give a column's number, from 1 to {}, or put `# ` before a header of numbers",
                    self.names.len()
                ),
            )),
            ([], None) => {
                Err(DataError::invalid(self.place, format!("it has no column `{name}`, only {}", quoted(self.names))))
            }
            _ => Err(DataError::ambiguous(
                self.place,
                format!("several columns are called `{name}`; give the number of one"),
            )),
        }
    }

    /// The place of each of the model's columns, if each has one of its own.
    fn matched(&self, known: &[String], offered: &[usize]) -> Option<Vec<usize>> {
        if offered.iter().map(|&at| &self.names[at]).eq(known) {
            return Some(offered.to_vec());
        }
        // `samples.csv` puts `_` after a model's column if one of its own, such as `index`, has that name.
        let is_of_samples = matches!(self.names, [first, second, ..] if first == "index" && second == "log_density");
        let offered: HashSet<_> = offered.iter().collect();
        let alone = |name: &String| {
            let renamed = format!("{name}_");
            let is_renamed = is_of_samples && self.names.contains(&renamed) && !known.contains(&renamed);
            <[usize; 1]>::try_from(self.named(if is_renamed { &renamed } else { name }, |at| offered.contains(at))).ok()
        };
        let places: Vec<usize> = known.iter().map(|name| alone(name).map(|[at]| at)).collect::<Option<_>>()?;
        let distinct: HashSet<_> = places.iter().collect();
        (!places.is_empty() && distinct.len() == places.len()).then_some(places)
    }

    /// Columns that lack the model's names stand for its columns in order, unless a name shows otherwise.
    fn check_positions(&self, known: &[String], values: &[usize], is_told: bool) -> Result<Option<String>> {
        let names: Vec<String> = values.iter().map(|&at| self.names[at].clone()).collect();
        if known.is_empty() || names.iter().all(String::is_empty) {
            return Ok(None);
        }
        if names.len() != known.len() || moved(&names, known).is_some() {
            let present: HashSet<_> = names.iter().map(|name| plain(name)).collect();
            let lacking: Vec<_> = known.iter().filter(|name| !present.contains(&plain(name))).cloned().collect();
            let fault =
                if lacking.is_empty() { "repeats a name".into() } else { format!("lacks {}", quoted(&lacking)) };
            return Err(DataError::mismatch(
                self.place,
                format!(
                    "it {fault} of the model's columns, {}; rename its columns, or list them in that order with ‘columns’",
                    quoted(known)
                ),
            ));
        }
        Ok((!is_told).then(|| {
            format!(
                "The column names {} are not the model's, {}, so the columns were taken in order.",
                quoted(&names),
                quoted(known)
            )
        }))
    }
}

/// The first of `names` that the model has at another place.
pub(crate) fn moved<'a>(names: &'a [String], known: &[String]) -> Option<&'a String> {
    let all: HashSet<_> = known.iter().map(|name| plain(name)).collect();
    let is_moved =
        |(name, wanted): &(&String, &String)| !name.is_empty() && !is_same(name, wanted) && all.contains(&plain(name));
    names.iter().zip(known).find(is_moved).map(|(name, _)| name)
}

pub(crate) fn quoted(names: &[String]) -> String {
    listed(names.iter().map(|name| format!("`{}`", name.escape_debug())))
}
