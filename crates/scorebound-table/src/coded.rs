//! Rows as the models see them.

use rand::{Rng, RngExt};
use rayon::prelude::*;
use scorebound_data::Schema;
use scorebound_data::schema::{Code, Kind, Span};

/// A given value of x is cut to this size, so that one extreme cell does not decide the answer.
const LARGEST: f64 = 6.0;

/// A column that is modelled or given, by its place among the numbers or among the categories.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Variable {
    Number(usize),
    Category(usize),
}

/// The numbers and the categories of a schema, by their places in a row. In each list the modelled ones come first.
#[derive(Clone, Debug, Default)]
pub struct Variables {
    pub numbers: Vec<usize>,
    pub categories: Vec<usize>,
    /// Each category's share of the training rows.
    pub shares: Vec<Vec<f64>>,
    /// How many of the numbers, and of the categories, are modelled.
    pub modelled: [usize; 2],
}

/// A row whose numbers are intervals of x.
#[derive(Clone, Debug)]
pub struct Coded {
    /// NaN for a gap.
    pub spans: Box<[Span]>,
    pub levels: Box<[Option<u32>]>,
}

/// What is known of a row.
#[derive(Clone, Debug)]
pub struct Known {
    /// NaN where a number is not known.
    pub x: Vec<f64>,
    pub levels: Vec<Option<u32>>,
}

impl Variables {
    pub fn of(schema: &Schema) -> Self {
        let mut all = Self::default();
        for (at, column) in schema.columns().iter().enumerate() {
            match &column.kind {
                Kind::Ordered(_) => all.numbers.push(at),
                Kind::Category(category) => {
                    all.categories.push(at);
                    all.shares.push(category.shares());
                }
                _ => {}
            }
        }
        all.modelled =
            [&all.numbers, &all.categories].map(|places| places.partition_point(|&at| at < schema.modelled()));
        all
    }

    /// The numbers, and then the categories.
    pub fn all(&self) -> impl Iterator<Item = Variable> + use<> {
        (0..self.numbers.len()).map(Variable::Number).chain((0..self.categories.len()).map(Variable::Category))
    }

    pub fn count(&self) -> usize {
        self.numbers.len() + self.categories.len()
    }

    /// Its place in [`Self::all`].
    pub fn index(&self, variable: Variable) -> usize {
        match variable {
            Variable::Number(at) => at,
            Variable::Category(at) => self.numbers.len() + at,
        }
    }

    pub fn at_column(&self, column: usize) -> Option<Variable> {
        let find = |places: &[usize]| places.binary_search(&column).ok();
        find(&self.numbers).map(Variable::Number).or(find(&self.categories).map(Variable::Category))
    }

    pub fn code(&self, schema: &Schema, row: &[f64]) -> Coded {
        let code = |at: &usize| schema.columns()[*at].encode(row[*at]);
        let span = |code| if let Code::Span(span) = code { span } else { Span::point(f64::NAN) };
        let level = |code| if let Code::Level(level) = code { Some(level as u32) } else { None };
        Coded {
            spans: self.numbers.iter().map(code).map(span).collect(),
            levels: self.categories.iter().map(code).map(level).collect(),
        }
    }

    /// [`Self::code`] for training, in which an extreme cell is a gap.
    pub fn code_usual(&self, schema: &Schema, row: &[f64]) -> Coded {
        let mut coded = self.code(schema, row);
        for (span, &at) in coded.spans.iter_mut().zip(&self.numbers) {
            if matches!(&schema.columns()[at].kind, Kind::Ordered(column) if column.is_extreme(row[at])) {
                *span = Span::point(f64::NAN);
            }
        }
        coded
    }

    /// How many values [`Self::write_features`] writes.
    pub fn feature_count(&self) -> usize {
        2 * self.numbers.len() + self.shares.iter().map(Vec::len).sum::<usize>()
    }

    /// Writes onto zeros whether each number is known and its x, and a 1 for each known category.
    pub fn write_features(&self, known: &Known, mut write: impl FnMut(usize, f64)) {
        for (at, x) in known.x.iter().enumerate().filter(|(_, x)| !x.is_nan()) {
            write(2 * at, 1.0);
            write(2 * at + 1, *x);
        }
        let mut start = 2 * known.x.len();
        for (level, shares) in known.levels.iter().zip(&self.shares) {
            level.iter().for_each(|&level| write(start + level as usize, 1.0));
            start += shares.len();
        }
    }
}

impl Coded {
    /// The row with each number in the middle of its interval.
    pub fn middle(&self) -> Known {
        let middle = |span: &Span| if span.low.is_nan() { f64::NAN } else { span.at(0.5).clamp(-LARGEST, LARGEST) };
        Known { x: self.spans.iter().map(middle).collect(), levels: self.levels.to_vec() }
    }

    /// The row with each number at a random point of its interval.
    pub fn jittered(&self, random: &mut impl Rng) -> Known {
        let inside = |span: &Span| if span.low < span.high { span.at(random.random()) } else { span.low };
        Known { x: self.spans.iter().map(inside).collect(), levels: self.levels.to_vec() }
    }

    pub fn has_gaps(&self) -> bool {
        self.spans.iter().any(|span| span.low.is_nan()) || self.levels.contains(&None)
    }
}

impl Known {
    pub fn has(&self, variable: Variable) -> bool {
        match variable {
            Variable::Number(at) => !self.x[at].is_nan(),
            Variable::Category(at) => self.levels[at].is_some(),
        }
    }

    pub fn hide(&mut self, variable: Variable) {
        match variable {
            Variable::Number(at) => self.x[at] = f64::NAN,
            Variable::Category(at) => self.levels[at] = None,
        }
    }

    #[must_use]
    pub fn without(&self, variable: Variable) -> Self {
        let mut rest = self.clone();
        rest.hide(variable);
        rest
    }
}

/// Some rows of a schema, by their number and a function of their index.
#[derive(Clone, Copy)]
pub struct Rows<'a>(pub usize, pub &'a (dyn Fn(usize) -> Vec<f64> + Sync));

impl Rows<'_> {
    pub(crate) fn coded(self, schema: &Schema, variables: &Variables) -> Vec<Coded> {
        let code = |index: usize| {
            let mut row = self.1(index);
            schema.deduce(&mut row);
            variables.code_usual(schema, &row)
        };
        (0..self.0).into_par_iter().map(code).collect()
    }
}
