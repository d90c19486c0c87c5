//! A plot as data, and its SVG.

use plotters::prelude::*;
use scorebound_eval::Estimate;

/// Okabe and Ito's colours, which stay apart for colour-blind readers.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    BLACK,
];
/// The most dots of one series that are drawn.
const MOST_DOTS: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Line,
    Dots,
    /// Dots with two standard errors either way.
    Intervals,
}

struct Series {
    name: String,
    mark: Mark,
    /// x, y, and y's standard error.
    points: Vec<[f64; 3]>,
}

/// A plot.
#[derive(Default)]
pub struct Figure {
    /// The stem of its file.
    pub name: &'static str,
    /// Its heading.
    pub title: String,
    axes: [String; 2],
    is_logarithmic: bool,
    /// The names of x = 0, 1, 2, …, if x is a category.
    categories: Vec<String>,
    series: Vec<Series>,
    /// Two corners of a cell, and its darkness from 0 to 1.
    shades: Vec<([(f64, f64); 2], f64)>,
}

impl Figure {
    /// An empty plot with these labels on its axes.
    pub fn new(name: &'static str, title: &str, x: &str, y: &str) -> Self {
        Self { name, title: title.into(), axes: [x.into(), y.into()], ..Self::default() }
    }

    /// Gives y a logarithmic scale. It comes before the series.
    pub fn logarithmic(self) -> Self {
        Self { is_logarithmic: true, ..self }
    }

    /// Names x = 0, 1, 2, …
    pub fn categories(self, categories: Vec<String>) -> Self {
        Self { categories, ..self }
    }

    /// Shades cells, each given by two corners and its darkness from 0 to 1.
    pub fn shaded(self, shades: Vec<([(f64, f64); 2], f64)>) -> Self {
        Self { shades, ..self }
    }

    /// Adds a line.
    pub fn line(self, name: &str, points: impl IntoIterator<Item = [f64; 2]>) -> Self {
        self.with(name, Mark::Line, points.into_iter().map(|[x, y]| [x, y, 0.0]))
    }

    /// Adds up to a thousand dots.
    pub fn dots(self, name: &str, points: impl IntoIterator<Item = [f64; 2]>) -> Self {
        self.with(name, Mark::Dots, points.into_iter().take(MOST_DOTS).map(|[x, y]| [x, y, 0.0]))
    }

    /// Adds dots with two standard errors either way.
    pub fn intervals(self, name: &str, points: impl IntoIterator<Item = (f64, Estimate)>) -> Self {
        self.with(name, Mark::Intervals, points.into_iter().map(|(x, y)| [x, y.mean, y.stderr.max(0.0)]))
    }

    fn with(mut self, name: &str, mark: Mark, points: impl Iterator<Item = [f64; 3]>) -> Self {
        let scaled = points.map(|[x, y, error]| [x, if self.is_logarithmic { y.log10() } else { y }, error]);
        let points: Vec<_> = scaled.filter(|point| point.iter().all(|value| value.abs() < 1e100)).collect();
        self.series.extend((!points.is_empty()).then(|| Series { name: name.into(), mark, points }));
        self
    }

    /// Changes the name of each series.
    pub fn rewrite(&mut self, change: impl Fn(&str) -> String) {
        self.series.iter_mut().for_each(|series| series.name = change(&series.name));
    }

    /// Whether it has nothing to draw.
    pub fn is_empty(&self) -> bool {
        self.series.is_empty() && self.shades.is_empty()
    }

    fn range(&self, axis: usize) -> std::ops::Range<f64> {
        let of_series = self
            .series
            .iter()
            .flat_map(|series| &series.points)
            .flat_map(|[x, y, error]| [[*x, y - 2.0 * error][axis], [*x, y + 2.0 * error][axis]]);
        let values = of_series.chain(self.shades.iter().flat_map(|(corners, _)| corners.map(|(x, y)| [x, y][axis])));
        let (low, high) = values.fold((f64::MAX, f64::MIN), |(low, high), value| (value.min(low), value.max(high)));
        let margin = if axis == 0 && !self.categories.is_empty() || high - low <= 1e-9 * high.abs().max(1e-9) {
            0.5f64.max(1e-6 * high.abs())
        } else {
            0.04 * (high - low)
        };
        low - margin..high + margin
    }

    /// The text of its SVG file.
    pub fn svg(&self) -> String {
        let mut svg = String::new();
        self.draw(SVGBackend::with_string(&mut svg, (560, 400))).expect("a string takes any drawing");
        svg
    }

    fn draw(&self, backend: SVGBackend) -> Result<(), Box<dyn std::error::Error>> {
        let area = backend.into_drawing_area();
        area.fill(&WHITE)?;
        let named: Vec<_> =
            self.series.iter().zip(COLOURS.iter().cycle()).filter(|(series, _)| !series.name.is_empty()).collect();
        let (plot, legend) = area.split_vertically(396 - 20 * named.len().div_ceil(2).min(8) as u32);
        for (place, (series, colour)) in (0..).zip(named) {
            let (x, y) = (70 + 245 * (place % 2), 4 + 20 * (place / 2));
            legend.draw(&Rectangle::new([(x, y), (x + 10, y + 10)], colour.filled()))?;
            let skipped = series.name.chars().count().saturating_sub(28);
            legend.draw(&Text::new(
                series.name.chars().skip(skipped).collect::<String>(),
                (x + 15, y),
                ("sans-serif", 18),
            ))?;
        }

        let mut builder = ChartBuilder::on(&plot);
        let mut chart = builder
            .caption(crate::shortened(&self.title, 56), ("sans-serif", 22))
            .margin(10)
            .x_label_area_size(44)
            .y_label_area_size(84)
            .build_cartesian_2d(self.range(0), self.range(1))?;
        // An axis has up to eight ticks, and so none are nearer than this.
        let [x_step, y_step] = [0, 1].map(|axis| (self.range(axis).end - self.range(axis).start) / 10.0);
        let x_label = |x: &f64| match self.categories.len() {
            0 => tick(*x, x_step),
            _ => self
                .categories
                .get(x.round() as usize)
                .filter(|_| (x - x.round()).abs() < 1e-6)
                .cloned()
                .unwrap_or_default(),
        };
        let y_label = |y: &f64| match self.is_logarithmic {
            true => tick(10f64.powf(*y), 10f64.powf(*y) * y_step.min(0.1)),
            false => tick(*y, y_step),
        };
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(&self.axes[0])
            .y_desc(&self.axes[1])
            .label_style(("sans-serif", 18))
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08));
        mesh.x_labels(if self.categories.is_empty() && tick(self.range(0).end, x_step).len() > 6 { 4 } else { 8 })
            .y_labels(8)
            .x_label_formatter(&x_label)
            .y_label_formatter(&y_label)
            .draw()?;

        chart.draw_series(
            self.shades.iter().map(|(corners, darkness)| Rectangle::new(*corners, BLACK.mix(0.4 * darkness).filled())),
        )?;
        for (series, colour) in self.series.iter().zip(COLOURS.iter().cycle()) {
            let points = series.points.iter().map(|[x, y, _]| (*x, *y));
            match series.mark {
                Mark::Line if series.points.len() > 1 => {
                    chart.draw_series(LineSeries::new(points, colour.stroke_width(2)))?
                }
                Mark::Dots => chart.draw_series(points.map(|point| Circle::new(point, 2, colour.mix(0.7).filled())))?,
                _ => chart.draw_series(series.points.iter().map(|&[x, y, error]| {
                    ErrorBar::new_vertical(x, y - 2.0 * error, y, y + 2.0 * error, colour.filled(), 8)
                }))?,
            };
        }
        Ok(area.present()?)
    }
}

/// A tick's label, in the fewest digits that tell it from one that is `step` away.
fn tick(value: f64, step: f64) -> String {
    let digits = value.abs().log10().floor() - step.log10().floor();
    if digits < -1.0 {
        return "0".into();
    }
    let rounded: f64 = format!("{value:.0$e}", digits.clamp(0.0, 15.0) as usize).parse().unwrap_or(value);
    if (1e-4..1e7).contains(&rounded.abs()) { rounded.to_string() } else { format!("{rounded:e}") }
}

/// The name of each figure's file. Figures of one name are numbered.
pub fn file_names(figures: &[Figure]) -> impl Iterator<Item = String> {
    figures.iter().enumerate().map(|(at, figure)| {
        let count = |among: &[Figure]| among.iter().filter(|it| it.name == figure.name).count();
        match count(figures) {
            1 => format!("{}.svg", figure.name),
            _ => format!("{}-{}.svg", figure.name, count(&figures[..=at])),
        }
    })
}

/// The range of those `sorted` values that an axis can show together: within thirty times the
/// distance between their quartiles.
fn usual_range(sorted: &[f64]) -> std::ops::RangeInclusive<f64> {
    let [low, high] =
        [1, 3].map(|quarters| sorted.get(sorted.len().saturating_sub(1) * quarters / 4).copied().unwrap_or(0.0));
    let reach = if high > low { 30.0 * (high - low) } else { f64::INFINITY };
    low - reach..=high + reach
}

/// Empirical distribution functions, which need no bins. A curve ends short of 0 or 1 by the share
/// of its values that are too far out to draw.
pub fn distributions(
    name: &'static str,
    title: &str,
    unit: &'static str,
    groups: impl IntoIterator<Item = (String, Vec<f64>)>,
) -> Figure {
    groups.into_iter().fold(Figure::new(name, title, unit, "share at or below"), |figure, (name, mut values)| {
        let (count, stride) = (values.len() as f64, values.len() / 400 + 1);
        values.retain(|value| !value.is_nan());
        values.sort_by(f64::total_cmp);
        let shown = usual_range(&values);
        figure.line(
            &name,
            values
                .iter()
                .enumerate()
                .filter(|(_, value)| shown.contains(*value))
                .step_by(stride)
                .flat_map(|(rank, &value)| [rank, rank + 1].map(|rank| [value, rank as f64 / count])),
        )
    })
}

#[test]
fn no_axis_repeats_a_tick() {
    for (start, length) in [(0.0, 1.0), (16.8, 0.01), (3e-12, 1e-11), (1.7e9, 50.0), (5e4, 0.003), (1.0, 1e12)] {
        for figure in [Figure::default(), Figure::default().logarithmic()] {
            let svg = figure.line("", [[0.0, start + 0.1 * length], [0.0, start + length]]).svg();
            let labels = svg.split("<text").filter(|text| text.contains("text-anchor=\"end\""));
            let labels = Vec::from_iter(labels.filter_map(|text| text.lines().nth(1)?.parse::<f64>().ok()));
            assert!(labels.len() > 2 && labels.is_sorted_by(|a, b| a < b), "{labels:?}");
        }
    }
}
