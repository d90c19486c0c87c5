//! Fitting transforms, and admitting data to a model.

use npyz::half::f16;
use scorebound_data::{Data, DataError, Split, Transform};
use serde_json::json;

use crate::common::*;

const BYTES: Transform = Transform::Levels { levels: 256 };
const DIGITS: Transform = Transform::Levels { levels: 17 };

fn array(dims: &[usize], values: &[f64]) -> Data {
    open(Folder::new().write("a.npy", float_npy(dims, values))).unwrap()
}

fn admit(transform: &Transform, row: &[f64]) -> Result<Data, DataError> {
    transform.admit(array(&[1, row.len()], row))
}

#[test]
fn levels_span_minus_one_to_one() {
    assert_eq!(Transform::fit(&open("digits").unwrap()).unwrap(), DIGITS);
    assert_eq!(DIGITS.apply(&[0.0, 4.0, 16.0]), [-1.0, -0.5, 1.0]);
    assert_eq!(DIGITS.invert(&[-1.25, 0.0625]), [-2.0, 8.5]);
    assert_eq!((DIGITS.bin_width(), DIGITS.log_jacobian(64)), (Some(0.125), 0.0));
}

#[test]
fn vectors_are_standardised_by_column() {
    let transform = Transform::fit(&array(&[2, 2], &[1e9, -8.0, 1e9 + 4.0, 0.0])).unwrap();
    assert_eq!(transform, Transform::Standardize { mean: vec![1e9 + 2.0, -4.0], std: vec![2.0, 4.0], columns: vec![] });
    assert_eq!(transform.apply(&[1e9, 4.0]), [-1.0, 2.0]);
    assert_eq!(transform.invert(&[-1.0, 2.0]), [1e9, 4.0]);
    assert!((transform.log_jacobian(2) + 8_f64.ln()).abs() < 1e-12);
    assert_eq!(transform.bin_width(), None);
}

#[test]
fn float_images_are_standardised_by_channel() {
    let channels = [[-2.0, 2.0].repeat(15), [0.0, 8.0].repeat(15)].concat();
    let transform = Transform::fit(&array(&[1, 2, 5, 6], &channels)).unwrap();
    for (x, expected) in transform.apply(&channels).iter().zip([-1.0, 1.0].repeat(30)) {
        assert!((x - expected).abs() < 1e-12);
    }
    assert!((transform.log_jacobian(60) + 30.0 * 8_f64.ln()).abs() < 1e-9);
}

#[test]
fn generated_data_is_left_alone() {
    let data = Data::generated("mixture", Split::Train, 1, 3, |row| vec![row as f64]);
    assert_eq!(Transform::fit(&data).unwrap(), Transform::Identity);
    assert_eq!(values(Transform::Identity.admit(data.clone())), [[0.0], [1.0], [2.0]]);
    assert_error(BYTES.admit(data), &["mixture", "continuous"]);
}

#[test]
fn the_stored_form_is_fixed() {
    for (transform, stored) in [
        (Transform::Identity, json!({"kind": "identity"})),
        (DIGITS, json!({"kind": "levels", "levels": 17})),
        (
            Transform::Standardize { mean: vec![1.0], std: vec![2.0], columns: vec![] },
            json!({"kind": "standardize", "mean": [1.0], "std": [2.0]}),
        ),
    ] {
        assert_eq!(serde_json::to_value(&transform).unwrap(), stored);
        assert_eq!(serde_json::from_value::<Transform>(stored).unwrap(), transform);
    }
}

#[test]
fn floats_on_the_levels_become_levels() {
    for name in ["bytes-f32", "unit-f16", "signed-f16", "signed-f32"] {
        let file = fixture(&format!("arrays/{name}.npy"));
        let data = BYTES.admit(open_for(&file, &[3, 5, 6], false).unwrap()).unwrap();
        assert_eq!(data.levels(), Some(256));
        assert_eq!(values(Ok(data)), [picture(0, 3), picture(1, 3)], "{name}");

        let small_grey = |file| open_for(file, &[1, 2, 2], true).unwrap();
        let expected = values(Ok(small_grey(fixture("arrays/last-u8.npy"))));
        assert_eq!(values(BYTES.admit(small_grey(file))), expected, "{name}");
    }
}

#[test]
fn every_level_survives_float16() {
    let levels: Vec<f64> = (0..256).map(f64::from).collect();
    let half = |x: f64| f16::from_f64(x).to_f64();
    let unit: Vec<_> = levels.iter().map(|k| half(k / 255.0)).collect();
    let signed: Vec<_> = levels.iter().map(|k| half(half(k / 127.5) - 1.0)).collect();
    for row in [unit, signed] {
        assert_eq!(values(admit(&BYTES, &row))[0], levels);
    }
}

#[test]
fn floats_off_the_levels_or_on_two_scales_are_refused() {
    assert_error(admit(&BYTES, &[0.2, 0.200_01]), &["a.npy, row 0", "0.20001", "round it"]);
    assert_error(admit(&BYTES, &[256.0]), &["256"]);
    assert_error(admit(&BYTES, &[0.0, 1.0]), &["0..255", "0..1", "uint8"]);
    assert_error(BYTES.admit(array(&[2, 1], &[0.2, 7.0]).take(1)), &["row 1"]);
    assert_eq!(values(admit(&BYTES, &[0.0, 0.0])), [[0.0, 0.0]]);
}

#[test]
fn a_model_of_17_levels_takes_only_its_levels() {
    assert_eq!(values(admit(&DIGITS, &[0.0, 3.0, 16.0])), [[0.0, 3.0, 16.0]]);
    let folder = Folder::new();
    folder.write("a.png", plain_png(1, 1, [16, 128, 239]));
    assert_eq!(values(DIGITS.admit(open(folder.path()).unwrap())), [[1.0, 8.0, 15.0]]);
    folder.write("b.png", plain_png(1, 1, [16, 127, 239]));
    assert_error(items(DIGITS.admit(open(folder.path()).unwrap())), &["b.png", "127", "17 levels"]);
    assert_error(BYTES.admit(open("digits").unwrap()), &["256 levels", "has 17"]);
}

#[test]
fn a_float_model_takes_only_floats_of_its_shape() {
    assert_error(Transform::Identity.admit(open("digits").unwrap()), &["quantised to 17"]);
    let transform = Transform::Standardize { mean: vec![0.0], std: vec![1.0], columns: vec![] };
    assert_error(admit(&transform, &[1.0, 2.0]), &["1 columns", "has 2"]);
    let resized = open_for(fixture("arrays/unit-f16.npy"), &[3, 2, 2], true).unwrap();
    assert_error(Transform::Identity.admit(resized), &["neither resized"]);
}
