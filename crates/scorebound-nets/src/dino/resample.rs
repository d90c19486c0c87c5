//! Bicubic resampling, exactly as Pillow does it to a picture and PyTorch to position embeddings. Distances between
//! features move with such details (Parmar et al., 2022), and the `image` crate's filters round otherwise.

/// Pillow's weights are whole multiples of 2⁻²².
const PRECISION: u32 = 22;

/// Keys's kernel, with this slope at 1.
fn cubic(slope: f64, distance: f64) -> f64 {
    match distance.abs() {
        x @ ..1.0 => ((slope + 2.0) * x - (slope + 3.0)) * x * x + 1.0,
        x @ ..2.0 => (((x - 5.0) * x + 8.0) * x - 4.0) * slope,
        _ => 0.0,
    }
}

/// Each row of `plane` at `to` pixels, transposed. Shrinking widens the kernel.
fn across(plane: &[u8], from: usize, to: usize) -> Vec<u8> {
    let scale = from as f64 / to as f64;
    let column = |at: usize| {
        let (centre, reach) = ((at as f64 + 0.5) * scale, 2.0 * scale.max(1.0));
        let taps = (centre - reach + 0.5) as usize..((centre + reach + 0.5) as usize).min(from);
        let weights = Vec::from_iter(taps.clone().map(|tap| cubic(-0.5, (tap as f64 + 0.5 - centre) / scale.max(1.0))));
        let unit = f64::from(1 << PRECISION) / weights.iter().sum::<f64>();
        let weights = Vec::from_iter(weights.iter().map(|weight| (weight * unit).round() as i64));
        plane.chunks(from).map(move |row| {
            let sum: i64 =
                row[taps.clone()].iter().zip(&weights).map(|(&value, weight)| i64::from(value) * weight).sum();
            ((sum + (1 << (PRECISION - 1))) >> PRECISION).clamp(0, 255) as u8
        })
    };
    (0..to).flat_map(column).collect()
}

/// One channel of a picture of this width, as a square of this side.
pub fn plane(plane: &[u8], width: usize, side: usize) -> Vec<u8> {
    across(&across(plane, width, side), plane.len() / width, side)
}

/// A square grid of `from` vectors a side, at `to` a side.
pub fn grid(vectors: &[f64], from: usize, to: usize) -> Vec<f64> {
    let taps = |at: usize| {
        let centre = (at as f64 + 0.5) * from as f64 / to as f64 - 0.5;
        [-1.0, 0.0, 1.0, 2.0]
            .map(|step| centre.floor() + step)
            .map(|tap| ((tap as usize).min(from - 1), cubic(-0.75, tap - centre)))
    };
    let len = vectors.len() / (from * from);
    let mut resampled = vec![0.0; to * to * len];
    for (at, vector) in resampled.chunks_mut(len).enumerate() {
        for ((y, down), (x, along)) in
            taps(at / to).into_iter().flat_map(|row| taps(at % to).map(|column| (row, column)))
        {
            vector
                .iter_mut()
                .zip(&vectors[(y * from + x) * len..])
                .for_each(|(sum, value)| *sum += down * along * value);
        }
    }
    resampled
}
