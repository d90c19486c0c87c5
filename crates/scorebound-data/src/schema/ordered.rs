//! A column whose values have an order: numbers, counts and dates.
//!
//! The column's own distribution F is a smooth part and some atoms: values that many rows share. The model sees
//! `x = Φ⁻¹(F(value))`, which is about N(0, 1). An atom, or a value on a grid, owns a whole interval of x.

use serde::{Deserialize, Serialize};

use super::coding::{Code, Coding, Span, log_rule};
use super::curve::Curve;
use super::grid::Grid;
use super::normal::{self, FARTHEST};
use crate::table::Spelling;

/// The share of the smooth part that ignores the bounds, so that a value past them still has a density.
const LEAK: f64 = 1e-4;
/// Values are extreme if they lie this far past all the others, in `asinh` of robust standard deviations. That is a factor of 4.
const EXTREME: f64 = 1.4;

/// A column of numbers, counts or dates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ordered {
    curve: Curve,
    grid: Option<Grid>,
    /// Whether a value has a probability. Otherwise it has a density, unless it is a spike.
    is_discrete: bool,
    /// In rising order.
    atoms: Vec<Atom>,
    /// The least and the greatest value that a sample may have.
    bounds: [Option<f64>; 2],
    /// The curve's z at those bounds.
    walls: [f64; 2],
    /// The range of the training values that were not extreme.
    range: [f64; 2],
    /// The values past which a cell is extreme.
    fences: [Option<f64>; 2],
    rows: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Atom {
    value: f64,
    /// The probability of this atom and of those below it.
    up_to: f64,
    /// Whether it stands far above its neighbours, as the zero of a mostly-zero column does.
    is_spike: bool,
}

impl Ordered {
    /// The column of values in rising order, which are not all equal. Whole numbers have probabilities, unless the
    /// user has said that they are `numeric`.
    pub(super) fn fit(sorted: &[f64], is_numeric: bool, is_date: bool) -> Self {
        let fences = fences(sorted);
        let usual = Vec::from_iter(sorted.iter().copied().filter(|value| is_within(fences, *value)));
        let grid = Grid::find(&usual);
        let usual = Vec::from_iter(usual.into_iter().map(|value| grid.map_or(value, |grid| grid.nearest(value))));
        let runs = Vec::from_iter(usual.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as f64)));
        let (rows, step) = (usual.len() as f64, grid.map_or(0.0, Grid::step));
        let mut counts = Vec::from_iter(runs.iter().map(|run| run.1));
        counts.sort_by(|a, b| b.total_cmp(a));
        let third = counts.get(2).copied().unwrap_or(0.0);
        let is_spike = |at: usize| {
            let is_beside = |other: &&(f64, f64)| (0.5 * step..1.5 * step).contains(&(other.0 - runs[at].0).abs());
            let beside =
                runs[at.saturating_sub(1)..].iter().take(3).filter(is_beside).map(|run| run.1).fold(0.0, f64::max);
            let usual = if grid.is_some() { (0.03 * rows).max(3.0 * third) } else { 0.005 * rows };
            runs[at].1 >= usual.max(5.0 + 8.0 * beside)
        };
        let spikes = Vec::from_iter((0..runs.len()).map(is_spike));
        // The values of a cell of the grid are spread evenly over it.
        let spread = |has_spikes: bool| {
            let counted = runs
                .iter()
                .zip(&spikes)
                .map(|(&(value, count), &is)| (value, if is { f64::from(has_spikes) } else { count }));
            Vec::from_iter(counted.flat_map(|(value, count)| {
                (0..count as usize).map(move |at| value + step * ((at as f64 + 0.5) / count - 0.5))
            }))
        };
        let smooth = Some(spread(false)).filter(|values| values.len() >= 8 && values[0] < values[values.len() - 1]);
        let (curve, has_clusters) = Curve::fit(&smooth.unwrap_or_else(|| spread(true)));
        let range = [runs[0].0, runs[runs.len() - 1].0];
        let is_heaped = |run: (f64, f64)| (run.1 >= (0.04 * rows).max(10.0)).then_some(run.0);
        let lowest =
            is_heaped(runs[0]).or((range[0] >= 0.0 && !is_date).then_some(if range[0] > 0.0 { step } else { 0.0 }));
        let ceiling = [0.0, 1.0, 100.0]
            .into_iter()
            .find(|&top| range[1] <= top && (top == 0.0 || range[0] >= 0.0 && range[1] > 0.97 * top));
        let on_grid = |bound: Option<f64>, own: f64| {
            bound.map(|bound| grid.map_or(bound, |grid| if grid.holds(bound) { bound } else { own }))
        };
        let mut column = Self {
            curve,
            grid,
            is_discrete: !is_numeric && grid.is_some_and(|grid| grid.decimals == Some(0)),
            atoms: Vec::new(),
            bounds: [
                lowest.map(|low| grid.map_or(low, |grid| grid.nearest(low + 0.49 * step).min(range[0]))),
                on_grid(is_heaped(runs[runs.len() - 1]).or(ceiling), range[1]),
            ],
            walls: [0.0; 2],
            range,
            fences,
            rows: usual.len(),
        };
        let wall = |(end, side): (usize, f64)| {
            column.bounds[end].map_or(side * 2.0 * FARTHEST, |bound| column.curve.at(bound + side * 0.5 * step)[0])
        };
        column.walls = [(0, -1.0), (1, 1.0)].map(wall);
        column.atoms = column.find_atoms(&runs, &spikes, !has_clusters || runs.len() <= 30);
        column
    }

    /// The spikes, and if `takes_heaps` the values that are clearly more frequent than the smooth part makes them.
    fn find_atoms(&self, runs: &[(f64, f64)], spikes: &[bool], takes_heaps: bool) -> Vec<Atom> {
        let (rows, half) = (self.rows as f64, self.half_step());
        let smooth = Vec::from_iter(
            runs.iter().map(|run| self.smooth_tail(run.0 + half, false) - self.smooth_tail(run.0 - half, false)),
        );
        let (mut is_atom, mut smooth_rows) = (spikes.to_vec(), rows);
        for _ in 0..12 {
            let atoms = || (0..runs.len()).filter(|&at| is_atom[at]);
            let (taken, covered): (f64, f64) = (atoms().map(|at| runs[at].1).sum(), atoms().map(|at| smooth[at]).sum());
            smooth_rows = ((rows - taken + 0.5) / (1.0 - covered).max(0.5 / rows)).min(smooth_rows);
            for at in (0..runs.len()).filter(|_| takes_heaps && self.grid.is_some()) {
                let expected = smooth_rows * smooth[at];
                is_atom[at] |= runs[at].1 > expected + 3.5 * expected.sqrt() + 3.0;
            }
        }
        let excess = |at: usize| (runs[at].1 - smooth_rows * smooth[at]).max(0.0);
        let places = Vec::from_iter((0..runs.len()).filter(|&at| is_atom[at]));
        let (total, mut up_to) = (smooth_rows + places.iter().map(|&at| excess(at)).sum::<f64>(), 0.0);
        let atom = |at: usize| {
            up_to += excess(at) / total;
            Atom { value: runs[at].0, up_to, is_spike: spikes[at] }
        };
        places.into_iter().map(atom).collect()
    }

    fn half_step(&self) -> f64 {
        self.grid.map_or(0.0, |grid| 0.5 * grid.step())
    }

    /// The probability of the first `count` atoms.
    fn atoms_up_to(&self, count: usize) -> f64 {
        count.checked_sub(1).map_or(0.0, |last| self.atoms[last].up_to)
    }

    /// The smooth part's probability below a value, or above it.
    fn smooth_tail(&self, value: f64, is_above: bool) -> f64 {
        let ([low, high], z) = (self.walls, self.curve.at(value)[0]);
        let [low, high, z] = if is_above { [-high, -low, -z] } else { [low, high, z] };
        (1.0 - LEAK) * normal::between(low, z.clamp(low, high)) / normal::between(low, high) + LEAK * normal::below(z)
    }

    /// x at a value that has this many atoms below it.
    fn x_at(&self, value: f64, atoms_below: usize) -> f64 {
        let (passed, all) = (self.atoms_up_to(atoms_below), self.atoms_up_to(self.atoms.len()));
        match passed + (1.0 - all) * self.smooth_tail(value, false) {
            below @ ..0.5 => normal::quantile(below),
            _ => -normal::quantile(all - passed + (1.0 - all) * self.smooth_tail(value, true)),
        }
    }

    /// The value as the grid has it, the number of atoms below it, and its own atom.
    fn locate(&self, value: f64) -> (f64, usize, Option<&Atom>) {
        let value = self.grid.filter(|grid| grid.holds(value)).map_or(value, |grid| grid.nearest(value));
        let below = self.atoms.partition_point(|atom| atom.value < value);
        (value, below, self.atoms.get(below).filter(|atom| atom.value == value))
    }

    /// The interval of x that stands for a value.
    pub fn span(&self, value: f64) -> Span {
        let (value, below, atom) = self.locate(value);
        let low = self.x_at(value - self.half_step(), below);
        let is_point = self.grid.is_none() && atom.is_none();
        Span {
            low,
            high: if is_point {
                low
            } else {
                self.x_at(value + self.half_step(), below + usize::from(atom.is_some())).max(low)
            },
        }
    }

    /// The value that a point of x stands for. It is on the grid and within the bounds.
    pub fn value(&self, x: f64) -> f64 {
        if !x.is_finite() {
            return f64::NAN;
        }
        let atoms_below = |value: f64| self.atoms.partition_point(|atom| atom.value <= value);
        let (all, tail) = (self.atoms_up_to(self.atoms.len()), normal::below(-x.abs()));
        let has_passed = |value: f64| {
            let (passed, smooth) =
                (self.atoms_up_to(atoms_below(value)), (1.0 - all) * self.smooth_tail(value, x > 0.0));
            if x > 0.0 { all - passed + smooth <= tail } else { passed + smooth >= tail }
        };
        let value = self.curve.search(has_passed, 1e-3 * self.half_step());
        let is_hit = |atom: &&Atom| (self.span(atom.value).low..=self.span(atom.value).high).contains(&x);
        let atom = self.atoms[atoms_below(value).saturating_sub(1)..].iter().take(2).find(is_hit);
        let value = atom.map_or_else(|| self.rounded(value), |atom| atom.value);
        value.max(self.bounds[0].unwrap_or(f64::MIN)).min(self.bounds[1].unwrap_or(f64::MAX))
    }

    /// The nearest value that it can have.
    pub fn rounded(&self, value: f64) -> f64 {
        self.grid.map_or(value, |grid| grid.nearest(value))
    }

    /// Whether its values are whole numbers that have probabilities.
    pub fn is_discrete(&self) -> bool {
        self.is_discrete
    }

    /// Whether some of its values stand for whole intervals of x.
    pub fn has_intervals(&self) -> bool {
        self.grid.is_some() || !self.atoms.is_empty()
    }

    /// The slope of a row's log-likelihood in this value, given that of the model's log-density `in_x`. A value that has
    /// a probability has none.
    pub fn slope(&self, value: f64, in_x: f64) -> f64 {
        if self.is_discrete || self.locate(value).2.is_some_and(|atom| atom.is_spike) {
            return 0.0;
        }
        let step = (1e-5 / self.curve.at(value)[1]).max(2.0 * self.half_step());
        let at = |value: f64| {
            let x = self.span(value).at(0.5);
            in_x * x + self.log_share(value) - normal::log_density(x)
        };
        (at(value + step) - at(value - step)) / (2.0 * step)
    }

    /// Whether a value lies so far from the rest that training passes over it.
    pub fn is_extreme(&self, value: f64) -> bool {
        !is_within(self.fences, value)
    }

    /// The distance between neighbouring values, if they lie on a grid.
    pub fn step(&self) -> Option<f64> {
        self.grid.map(Grid::step)
    }
}

impl Coding for Ordered {
    fn encode(&self, value: f64) -> Code {
        Code::Span(self.span(value))
    }

    fn decode(&self, code: Code) -> f64 {
        if let Code::Span(span) = code { self.value(span.at(0.5)) } else { f64::NAN }
    }

    fn log_share(&self, value: f64) -> f64 {
        let (value, below, atom) = self.locate(value);
        let (smooth, half) = (1.0 - self.atoms_up_to(self.atoms.len()), self.half_step());
        let ([low, high], z) = (self.walls, self.curve.at(value)[0]);
        let inside = if (low..=high).contains(&z) { (1.0 - LEAK) / normal::between(low, high) } else { 0.0 };
        let density = (smooth * (inside + LEAK)).ln() + self.curve.log_density(value);
        let of_atom = atom.map_or(0.0, |atom| atom.up_to - self.atoms_up_to(below));
        let Some(grid) = self.grid else { return if atom.is_some() { of_atom.ln() } else { density } };
        let [left, right] = [value - half, value + half].map(|edge| self.smooth_tail(edge, z > 0.0));
        let of_cell = smooth * (right - left).abs() + of_atom;
        // The difference of two tails loses its digits in a narrow cell.
        let log_cell = if of_cell > 1e-7 * left.max(right) { of_cell.ln() } else { density + grid.step().ln() };
        match self.is_discrete {
            true if grid.holds(value) => log_cell,
            true => log_cell + log_rule(false, self.rows),
            false if atom.is_some_and(|atom| atom.is_spike) => log_cell,
            false => log_cell - grid.step().ln(),
        }
    }

    fn describe(&self, spelling: &Spelling) -> String {
        let short = |value: f64| match spelling {
            Spelling::Number { .. }
                if self.grid.is_none_or(|grid| grid.decimals.is_none_or(|decimals| decimals > 4)) =>
            {
                format!("{value:.3e}").parse().unwrap_or(value)
            }
            _ => value,
        };
        let write = |value: f64| spelling.write(short(value));
        let mut text = format!("{} to {}", write(self.range[0]), write(self.range[1]));
        let step =
            self.step().filter(|step| self.is_discrete && *step > 1.0 && matches!(spelling, Spelling::Number { .. }));
        text.extend(step.map(|step| format!(", in steps of {step}")));
        let spikes = (0..self.atoms.len()).filter(|&at| self.atoms[at].is_spike);
        let largest = spikes
            .map(|at| (self.atoms[at].up_to - self.atoms_up_to(at), self.atoms[at].value))
            .max_by(|a, b| a.0.total_cmp(&b.0));
        text.extend(largest.map(|(share, value)| format!("; {:.0}% are {}", 100.0 * share, write(value))));
        text
    }

    fn is_valid(&self) -> bool {
        self.curve.is_valid()
            && self.walls[0] < self.walls[1]
            && self.step().is_none_or(|step| step > 0.0)
            && self.atoms.iter().all(|atom| (0.0..1.0).contains(&atom.up_to))
    }
}

fn is_within([low, high]: [Option<f64>; 2], value: f64) -> bool {
    low.is_none_or(|low| value >= low) && high.is_none_or(|high| value <= high)
}

/// The values past which a few cells lie apart from all the rest, on either side.
fn fences(sorted: &[f64]) -> [Option<f64>; 2] {
    let mut distinct = sorted.to_vec();
    distinct.dedup();
    let at = |share: f64| distinct[((distinct.len() - 1) as f64 * share).round() as usize];
    let (middle, spread) = (at(0.5), (at(0.75) - at(0.25)) / 1.35);
    if distinct.len() < 6 || sorted.len() < 20 {
        return [None; 2];
    }
    let most = (sorted.len() / 50).max(3);
    let fence = |outward: Vec<f64>| {
        let far = |value: f64| ((value - middle) / spread).abs().asinh().max(1.5);
        let gap = outward.windows(2).find(|pair| far(pair[1]) - far(pair[0]) > EXTREME)?;
        Some(middle + (gap[1] - middle).signum() * spread * (far(gap[0]) + EXTREME).sinh())
    };
    [fence(sorted[..=most].iter().rev().copied().collect()), fence(sorted[sorted.len() - 1 - most..].to_vec())]
}
