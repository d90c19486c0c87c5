//! The kinds of a table's columns.

use scorebound_data::schema::{Code, Span, normal};
use scorebound_data::{Cells, Frame, Schema, Split};

use crate::spellings::mixed;

const ROWS: usize = 3000;

/// Standard normal values. Those of different `streams` are nearly independent.
fn normals(stream: usize) -> Vec<f64> {
    let step = [2.0_f64, 3.0, 5.0, 7.0, 11.0][stream].sqrt();
    (1..=ROWS).map(|row| normal::quantile((row as f64 * step).fract())).collect()
}

fn mapped(stream: usize, map: impl Fn(f64) -> f64) -> Vec<f64> {
    normals(stream).into_iter().map(map).collect()
}

fn schema(columns: &[(&str, Vec<f64>)]) -> Schema {
    let columns = columns.iter().map(|(name, values)| (name.to_string(), Cells::Floats(values.clone())));
    let frame = Frame::new((0..ROWS).map(|row| row.to_string()).collect(), columns.collect()).unwrap();
    Schema::fit(&frame.open(Split::All, &mixed()).unwrap(), None).unwrap()
}

#[test]
fn each_column_gets_its_kind() {
    let [room, fee] = [0, 1].map(|stream| mapped(stream, |z| 100.0 + 20.0 * z));
    let both = |of: fn(f64, f64) -> f64| Vec::from_iter(room.iter().zip(&fee).map(|(a, b)| of(*a, *b)));
    let mut total = both(|a, b| a + b);
    total[5] += 30.0;
    let found = schema(&[
        ("total", total),
        ("room", room.clone()),
        ("fee", fee.clone()),
        ("ratio", both(|a, b| 2.0 * a / b.powi(2))),
        ("beds", mapped(2, |z| (3.0 + z).round().max(0.0))),
        ("sea", mapped(3, |z| f64::from(z > 0.5))),
        ("inland", mapped(3, |z| f64::from(z <= 0.5))),
        ("year", vec![2024.0; ROWS]),
    ]);
    let lines = found.summary();
    let kinds = Vec::from_iter(lines.iter().map(|line| line[1].as_str()));
    assert_eq!(kinds, ["derived", "number", "number", "derived", "count", "category", "derived", "constant"]);
    assert_eq!([&lines[0][3], &lines[3][3], &lines[6][3]], ["room + fee", "room × fee^-2 × 2", "follows from sea"]);

    let mut row = [250.0, 90.0, f64::NAN, f64::NAN, 2.0, f64::NAN, 0.0, f64::NAN];
    found.deduce(&mut row);
    assert!(
        row[2] == 160.0 && (row[3] - 180.0 / 160f64.powi(2)).abs() < 1e-9 && row[5] == 1.0 && row[7] == 2024.0,
        "{row:?}"
    );
}

#[test]
fn a_columns_probabilities_and_densities_sum_to_one() {
    let found = schema(&[
        ("skewed", mapped(0, f64::exp)),
        ("count", mapped(1, |z| (1.0 + 0.7 * z).exp().floor())),
        ("rain", mapped(2, |z| if z < 1.2 { 0.0 } else { z - 1.2 })),
        (
            "heaped",
            mapped(
                3,
                |z| if (z * 1e4).fract().abs() < 0.3 { (5.0 + z).round() } else { (50.0 + 10.0 * z).round() / 10.0 },
            ),
        ),
    ]);
    let share = |at: usize, value: f64| found.columns()[at].coding().log_share(value).exp();
    // Even steps in the logarithm.
    let integral = |at: usize| {
        (-14_000..6000).map(|step| (f64::from(step) * 1e-3).exp()).map(|y| 1e-3 * y * share(at, y)).sum::<f64>()
    };
    let totals = [
        integral(0),
        (-5..2000).map(|count| share(1, f64::from(count))).sum(),
        share(2, 0.0) + integral(2),
        (-200..400).map(|tenths| 0.1 * share(3, f64::from(tenths) / 10.0)).sum(),
    ];
    assert!(totals.iter().all(|total| (total - 1.0).abs() < 2e-3), "{totals:?}");
    assert!((share(2, 0.0) - normal::below(1.2)).abs() < 0.005);
    assert!((share(0, 2.0).ln() - normal::log_density(2f64.ln()) + 2f64.ln()).abs() < 0.02);
}

#[test]
fn every_x_decodes_to_a_valid_value_that_encodes_to_it() {
    let found = schema(&[
        ("skewed", mapped(0, |z| (2.0 * z).exp())),
        ("stars", mapped(1, |z| (3.0 + 1.5 * z).round().clamp(1.0, 5.0))),
        ("mass", mapped(2, |z| 25.0 * (160.0 + 30.0 * z).round())),
        ("rain", mapped(3, |z| if z < 1.2 { 0.0 } else { z - 1.2 })),
    ]);
    let is_valid: [fn(f64) -> bool; 4] =
        [|y| y >= 0.0, |y| [1.0, 2.0, 3.0, 4.0, 5.0].contains(&y), |y| y > 0.0 && y % 25.0 == 0.0, |y| y >= 0.0];
    for (column, is_valid) in found.columns().iter().zip(is_valid) {
        for x in (-70..=70).map(|step| f64::from(step) / 10.0) {
            let value = column.coding().decode(Code::Span(Span::point(x)));
            let Code::Span(Span { low, high }) = column.encode(value) else { panic!("a number has a span") };
            assert!(
                is_valid(value) && (x.abs() > 3.5 || (low - 1e-6..=high + 1e-6).contains(&x)),
                "{} {x} {value}",
                column.name()
            );
        }
    }
}

#[test]
fn an_extreme_cell_moves_no_other_cells_density() {
    let mut spoilt = normals(0);
    [3, 500, 1201].into_iter().for_each(|row| spoilt[row] = -999_999.0);
    let found = schema(&[("beds", spoilt)]);
    let share = |value: f64| found.columns()[0].coding().log_share(value);
    assert!([-2.0, 0.0, 1.0].iter().all(|&value| (share(value) - normal::log_density(value)).abs() < 0.02));
    assert!(share(-999_999.0).is_finite() && share(-999_999.0) < -100.0 && share(f64::MAX).is_finite());
}
