//! The checksum covers every item.

use scorebound_data::{Data, Split};

use crate::common::*;

#[test]
fn a_change_in_any_item_changes_the_checksum() {
    // A fingerprint reads 32 items of this size.
    let (count, dim) = (40, 1 << 13);
    let data = |changed: Option<usize>| {
        let mut values = vec![0_u8; count * dim];
        if let Some(row) = changed {
            values[row * dim + row] = 1;
        }
        Data::from_array(values, &[dim]).unwrap()
    };
    let all: Vec<_> = (0..count).map(Some).chain([None]).map(data).collect();
    let distinct = |hash: fn(&Data) -> String| all.iter().map(hash).collect::<std::collections::HashSet<_>>().len();
    assert_eq!(distinct(|data| data.checksum().unwrap()), count + 1);
    assert_eq!(distinct(|data| data.fingerprint().unwrap()), 33);
}

#[test]
fn the_checksum_follows_values_and_order_and_not_the_format() {
    let checksum = |rows: &[f64]| Data::from_array(rows.to_vec(), &[1]).unwrap().checksum().unwrap();
    let rows: Vec<f64> = (1..=5000).map(f64::from).collect();
    let text: Vec<_> = rows.iter().map(f64::to_string).collect();
    assert_eq!(table(text.join("\n")).unwrap().checksum().unwrap(), checksum(&rows));
    assert_ne!(checksum(&rows[..4999]), checksum(&rows));
    for row in [0, 255, 256, 4998] {
        let mut swapped = rows.clone();
        swapped.swap(row, row + 1);
        assert_ne!(checksum(&swapped), checksum(&rows));
    }
}

#[test]
fn the_checksum_finds_a_damaged_file_in_any_split() {
    let whole = plain_png(2, 2, [1, 2, 3]);
    for (damaged, split) in [(3, Split::Train), (9, Split::Test)] {
        let folder = Folder::new();
        let files: Vec<_> = (0..12).map(|n| folder.write(&format!("{n:02}.png"), &whole)).collect();
        std::fs::write(&files[damaged], &whole[..whole.len() - 20]).unwrap();
        let checksum = || scorebound_data::Data::open(folder.path(), split, &every_tenth())?.checksum();
        assert_error(checksum(), &[&format!("{damaged:02}.png"), "replace or remove it"]);
        std::fs::remove_file(&files[damaged]).unwrap();
        checksum().unwrap();
    }
}

/// Stored runs know their data by these.
#[test]
fn a_fingerprint_never_changes() {
    let rows: Vec<f64> = (0..5000).map(f64::from).collect();
    let folder = Folder::new();
    let array = folder.write("a.npy", float_npy(&[5000], &rows));
    for (source, expected) in [("digits".into(), "f3093a61491fd0f0"), (array, "8a30afebd3e150fc")] {
        let data = scorebound_data::Data::open(source, Split::Train, &every_tenth()).unwrap();
        assert_eq!(data.fingerprint().unwrap(), expected);
    }
}
