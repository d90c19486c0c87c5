//! Notes for a result whose values would still move if its range of λ went on.

use scorebound_eval::{Beyond, Estimate};

use super::About;

const BLURRED: &str = "This is the density of blurred data";
const CUT_SHORT: &str = "The noise at the start does not drown the data";
/// The nats that are worth a note at each end, for up to 100 dimensions. A network's own error shows at the noisy one.
const NOISY: f64 = 1.0;
const CLEAN: f64 = 0.1;

/// Replaces any such notes of a part of the result by those of the whole.
pub fn note(about: &mut About, rows: &[Beyond]) {
    if rows.is_empty() {
        return;
    }
    let moves = |end: fn(&Beyond) -> f64, least: f64| {
        let nats = Estimate::of(rows.iter().map(end).filter(|nats| *nats < f64::MAX)).mean;
        (nats > least * (about.dim as f64 / 100.0).max(1.0)).then(|| two_digits(nats))
    };
    let (process, [noisy, clean]) = (about.model.process, [moves(|it| it.noisy, NOISY), moves(|it| it.clean, CLEAN)]);
    let (lambda_min, lambda_max) = (process.lambda_min(), process.lambda_max());
    let sigma = process.sigma(lambda_max);
    let in_levels = about.model.bin_width.map(|width| format!(", or {} levels", two_digits(sigma / width)));
    about.notes.retain(|note| !note.starts_with(BLURRED) && !note.starts_with(CUT_SHORT));
    // Dequantisation blurs data by more than noise of under half a level does.
    let clean = clean.filter(|_| about.model.bin_width.is_none_or(|width| sigma > 0.5 * width));
    about.notes.extend(clean.map(|nats| {
        format!(
            "{BLURRED}: the range ends at λ = {lambda_max:.2}, with noise of standard deviation {} in the model's x{}. A log-density there still moves by up to {nats} nats for each unit of λ. A higher ‘lambda_max’ gives less blur, but a network must be trained with it.{}",
            two_digits(sigma),
            in_levels.as_deref().unwrap_or_default(),
            if in_levels.is_some() { "" } else { " Data on a surface has a density only when blurred." }
        )
    }));
    about.notes.extend(noisy.map(|nats| {
        format!(
            "{CUT_SHORT}: at λ = {lambda_min:.2}, the prior and the model's own score disagree by up to {nats} nats. The values are those of this range. A lower ‘lambda_min’ changes that, but a network must be trained with it."
        )
    }));
}

fn two_digits(value: f64) -> String {
    match value {
        1e-4..1e6 => format!("{value:.0$}", (1.0 - value.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.1e}"),
    }
}
