//! All columns of a table together.

use serde::{Deserialize, Serialize};

use super::{Category, Code, Coding, Constant, Derived, Ordered, normal};
use crate::table::{Field, Layout, Spelling, UNSEEN};

/// What a column is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// Numbers, counts or dates.
    Ordered(Ordered),
    /// Categories.
    Category(Category),
    /// One value.
    Constant(Constant),
    /// A function of other columns.
    Derived(Derived),
}

/// One column of a schema.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Column {
    /// Its name and its spelling.
    #[serde(flatten)]
    pub field: Field,
    /// What it is.
    pub kind: Kind,
    /// The share of the training rows in which it was empty.
    pub gaps: f64,
    /// If it has an order, the middle training value of each of fifty equal parts, for a plot.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quantiles: Vec<f64>,
}

impl Column {
    /// What its kind does.
    pub fn coding(&self) -> &dyn Coding {
        match &self.kind {
            Kind::Ordered(it) => it,
            Kind::Category(it) => it,
            Kind::Constant(it) => it,
            Kind::Derived(it) => it,
        }
    }

    /// What the model sees of a cell.
    pub fn encode(&self, value: f64) -> Code {
        if value.is_nan() { Code::Nothing } else { self.coding().encode(value) }
    }

    /// Its name, or for a column that has none `column_1` and so on.
    pub fn name(&self) -> String {
        if self.field.name.is_empty() { format!("column_{}", self.field.position + 1) } else { self.field.name.clone() }
    }

    /// Its kind in a word.
    pub fn kind_name(&self) -> &'static str {
        match (&self.kind, &self.field.spelling) {
            (Kind::Ordered(_), Spelling::Date { .. }) => "date",
            (Kind::Ordered(it), _) if it.is_discrete() => "count",
            (Kind::Ordered(_), _) => "number",
            (Kind::Category(_), _) => "category",
            (Kind::Constant(_), _) => "constant",
            (Kind::Derived(_), _) => "derived",
        }
    }
}

/// The kinds of a table's columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub(super) columns: Vec<Column>,
    /// The names of the modelled columns, which come first.
    pub(super) modelled: Vec<String>,
    /// The columns that were taken for IDs or free text.
    pub(super) ids: Vec<Field>,
}

impl Schema {
    /// The modelled columns, the given ones, and the label.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// How many columns are modelled.
    pub fn modelled(&self) -> usize {
        self.modelled.len()
    }

    /// Their names, unless the table had no header.
    pub fn names(&self) -> &[String] {
        if self.modelled.iter().all(String::is_empty) { &[] } else { &self.modelled }
    }

    /// What a reader needs to read another table of these columns.
    pub fn layout(&self) -> Layout {
        let fields = self.columns.iter().map(|column| column.field.clone()).collect();
        Layout { fields, modelled: self.modelled(), ids: self.ids.clone() }
    }

    /// The columns of the model's x, each with its place in a row.
    pub fn numbers(&self) -> impl Iterator<Item = (usize, &Ordered)> {
        let modelled = self.columns[..self.modelled()].iter().enumerate();
        modelled.filter_map(|(at, column)| if let Kind::Ordered(it) = &column.kind { Some((at, it)) } else { None })
    }

    /// D. A table without numbers has one value in x that stands for nothing.
    pub fn dim(&self) -> usize {
        self.numbers().count().max(1)
    }

    /// The x of a row: the middle of each number's interval, and 0 for a gap.
    pub fn x(&self, row: &[f64]) -> Vec<f64> {
        let mut x = Vec::from_iter(
            self.numbers().map(|(at, it)| if row[at].is_nan() { 0.0 } else { it.span(row[at]).at(0.5) }),
        );
        x.resize(self.dim(), 0.0);
        x
    }

    /// Fills a row's empty numbers with those that `x` stands for, and then what follows from the schema.
    pub fn fill(&self, row: &mut [f64], x: &[f64]) {
        for ((at, column), &x) in self.numbers().zip(x) {
            row[at] = if row[at].is_nan() { column.value(x) } else { row[at] };
        }
        self.deduce(row);
    }

    /// Fills the empty cells that constants and rules decide.
    pub fn deduce(&self, row: &mut [f64]) {
        for _ in 0..2 {
            for (at, column) in self.columns[..row.len()].iter().enumerate() {
                match &column.kind {
                    Kind::Constant(it) if row[at].is_nan() => row[at] = it.decode(Code::Nothing),
                    Kind::Derived(it) if row[at].is_nan() => row[at] = it.value(row),
                    Kind::Derived(it) => {
                        it.solve(row, row[at]).into_iter().for_each(|(source, value)| row[source] = value)
                    }
                    _ => {}
                }
            }
        }
    }

    /// Whether the derived cells of a row allow this value in the empty column at `at`.
    pub fn allows(&self, row: &[f64], at: usize, value: f64) -> bool {
        self.columns.iter().zip(row).all(|(column, &cell)| match &column.kind {
            Kind::Derived(it)
                if it.is_lookup() && !cell.is_nan() && it.sources() == [at] && !it.is_broken(row, cell) =>
            {
                let mut tried = row.to_vec();
                tried[at] = value;
                it.value(&tried) == cell
            }
            _ => true,
        })
    }

    /// A sum that a row has although several of its parts are empty. No sample could be made to meet it.
    pub fn unmet_sum(&self, row: &[f64]) -> Option<String> {
        let mut row = row.to_vec();
        self.deduce(&mut row);
        let is_unmet = |(column, cell): &(&Column, &f64)| matches!(&column.kind, Kind::Derived(it) if !it.is_lookup() && !cell.is_nan() && it.value(&row).is_nan());
        self.columns.iter().zip(&row).find(is_unmet).map(|(column, _)| column.name())
    }

    /// The share of the cell at `at` in a row's log-likelihood, if the columns are independent. A gap has none.
    pub fn log_share(&self, row: &[f64], at: usize) -> f64 {
        match &self.columns[at].kind {
            _ if row[at].is_nan() => 0.0,
            Kind::Derived(it) => it.log_share_in(row, row[at]),
            _ => self.columns[at].coding().log_share(row[at]),
        }
    }

    /// What to add to `log p(x)` for the log-likelihood of the numbers that `x` stands for, where only those that are
    /// `wanted` count. x is N(0, 1) if the columns are independent, so this is their shares minus that normal's log-density.
    pub fn log_units(&self, x: &[f64], wanted: impl Fn(usize) -> bool) -> f64 {
        let numbers = self.numbers().zip(x).enumerate().filter(|(at, _)| wanted(*at));
        let shares: f64 = numbers.map(|(_, ((_, column), &x))| column.log_share(column.value(x))).sum();
        shares - x.iter().map(|&x| normal::log_density(x)).sum::<f64>()
    }

    /// The modelled values of a row of an `other` schema, as this one has them. Columns and categories go by their names.
    pub fn translate(&self, other: &Self, row: &[f64]) -> Option<Vec<f64>> {
        let value = |column: &Column| {
            let at = other.columns[..other.modelled()].iter().position(|it| it.name() == column.name())?;
            Some(match (&column.field.spelling, &other.columns[at].field.spelling) {
                (Spelling::Text { names }, theirs) => {
                    names.iter().position(|name| *name == theirs.write(row[at])).map_or(UNSEEN, |at| at as f64)
                }
                _ => row[at],
            })
        };
        self.columns[..self.modelled()]
            .iter()
            .map(value)
            .collect::<Option<_>>()
            .filter(|_| self.modelled() == other.modelled())
    }

    /// The name, kind, gaps and values of each column, in the table's order.
    pub fn summary(&self) -> Vec<[String; 4]> {
        let of_column = |(at, column): (usize, &Column)| {
            let kind = format!("{}{}", if at < self.modelled() { "" } else { "given " }, column.kind_name());
            let gaps = if column.gaps > 0.0 { format!("{:.1}%", 100.0 * column.gaps) } else { String::new() };
            (column.field.position, [column.name(), kind, gaps, column.coding().describe(&column.field.spelling)])
        };
        let of_id = |id: &Field| {
            (id.position, [id.name.clone(), "ID".into(), String::new(), "names or free text; not modelled".into()])
        };
        let mut lines =
            Vec::from_iter(self.columns.iter().enumerate().map(of_column).chain(self.ids.iter().map(of_id)));
        lines.sort_by_key(|(position, _)| *position);
        lines.into_iter().map(|(_, line)| line).collect()
    }

    /// Whether it can be used, as one from a file may not be.
    pub fn is_valid(&self) -> bool {
        let is_sound = |column: &Column| {
            let sources = if let Kind::Derived(it) = &column.kind { it.sources() } else { Vec::new() };
            column.coding().is_valid() && sources.iter().all(|&at| at < self.modelled())
        };
        (1..=self.columns.len()).contains(&self.modelled()) && self.columns.iter().all(is_sound)
    }
}
