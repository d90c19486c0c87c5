//! What `Data` says of itself: the description, warnings and doubts.

use scorebound_data::{Data, Split};

use crate::common::*;

/// A header, if it is not empty, and 200 rows.
fn rows(header: &str, row: impl Fn(usize) -> String) -> String {
    (0..200).fold(header.to_owned(), |text, n| text + "\n" + &row(n))
}

/// Scattered values between 4 and 6.
fn noise(n: usize) -> f64 {
    5.0 + ((n + 1).pow(2) as f64).sin()
}

fn doubts(text: String) -> Vec<String> {
    open_split(Folder::new().write("a.csv", text), Split::Train).unwrap().doubts().unwrap()
}

#[test]
fn the_description_has_the_count_the_shape_and_the_rule() {
    assert_eq!(
        open_split("digits", Split::Test).unwrap().describe(),
        "Read 300 images of 8×8 pixels and 1 channel (17 levels) from digits. Split test: the source's own."
    );
    let folder = Folder::new();
    let file = folder.write("a.csv", rows("Trees\nid,kind,x,y", |n| format!("{n},oak,{},2", noise(n))));
    assert_eq!(
        Data::open(&file, Split::Train, &choice("", "kind", "id")).unwrap().describe(),
        format!(
            "Read 180 rows of 2 columns (`x`, `y`) from {}. Split train: all but a random tenth. \
             Skipped: column 2 (`kind`); 1 line above the table.",
            file.display()
        )
    );
}

#[test]
fn skipped_files_and_arrays_are_listed() {
    let folder = Folder::new();
    for name in ["train/a.png", "val/a.png", "test/a.png"] {
        folder.write(name, plain_png(3, 2, [1, 2, 3]));
    }
    folder.write("labels.csv", "a,1");
    let description = open_split(folder.path(), Split::Train).unwrap().describe();
    assert_says(&description, &["1 image of 3×2", "1 other file (labels.csv)", "the validation split, 1 file"]);
    assert_says(&open(fixture("arrays/labelled.npz")).unwrap().describe(), &["Skipped: array `labels`."]);
}

#[test]
fn a_row_counter_is_doubted() {
    let counters: [fn(usize) -> f64; 5] =
        [|n| n as f64, |n| 1001.0 + n as f64, |n| (n * 77 % 200) as f64, |n| (n * n) as f64, |n| 0.25 * n as f64];
    for counter in counters {
        let text = rows("id,x", |n| format!("{},{}", counter(n), noise(n)));
        assert_remark(doubts(text), &["`id`", "count the rows", "‘id’"]);
    }
    assert!(doubts(rows(",x", |n| format!("{n},{}", noise(n)))).is_empty());
    assert!(doubts(rows("x", |n| format!("{}", (1e6 * noise(n)).round()))).is_empty());
}

#[test]
fn a_column_of_few_values_is_doubted() {
    let text = rows("x,label", |n| format!("{},{}", noise(n), n % 2));
    assert_remark(doubts(text), &["`label` (2 values)", "‘drop’"]);
}

#[test]
fn a_first_row_that_may_be_a_header_is_warned_of() {
    let warnings = |header: &str, width: usize| {
        let row = |n| (0..width).map(|at| noise(width * n + at).to_string()).collect::<Vec<_>>().join(",");
        table(rows(header, row)).unwrap().warnings()
    };
    for (header, width) in [("2019,2020", 2), ("4,5,6", 3), ("400.5,410.5", 2), ("4.5,4.75,5.0,5.25", 4)] {
        assert_remark(warnings(header, width), &["first row", "`# `"]);
        assert!(warnings(&format!("# {header}"), width).is_empty() && warnings("", width).is_empty());
    }
}

#[test]
fn a_row_of_totals_is_warned_of() {
    let warnings = |last: &str| {
        let text = format!("id,x,y\na,1.5,20\nb,2.25,-3\nc,4.333,0.5\n{last}");
        table_with(text, &choice("", "", "id")).unwrap().warnings()
    };
    assert_remark(warnings("Total,8.08,17.5"), &["last row", "sum", "remove it"]);
    assert!(warnings("d,8.08,2").is_empty());
}

#[test]
fn ids_that_cannot_be_joined_are_warned_of() {
    assert_remark(table(",x\n7,1.5\n8,2.5\n7,3.5").unwrap().warnings(), &["`7`", "several rows"]);
}

#[test]
fn a_column_of_splits_is_warned_of() {
    for name in ["split", "Subset", "use"] {
        let data = table_with(format!("x,{name}\n1.5,train\n2.5,Test"), &choice("x", "", "")).unwrap();
        assert_remark(data.warnings(), &[name, "file of its own"]);
    }
    assert!(table_with("x,mode\n1.5,train\n2.5,bus", &choice("x", "", "")).unwrap().warnings().is_empty());
}

#[test]
fn black_and_white_arrays_are_told_how_to_be_saved() {
    let (folder, bits) = (Folder::new(), [0, 1].repeat(75));
    let file = |descr| folder.write("a.npy", npy(descr, &[5, 5, 6], &bits));
    assert_remark(open(file("|u1")).unwrap().warnings(), &["0 or 1", "multiply them by 255"]);
    assert_error(open(file("|b1")), &["astype(\"uint8\") * 255"]);
    let data = open(folder.write("a.npy", float_npy(&[5, 5, 6], &floats(&bits)))).unwrap();
    assert_remark(data.doubts().unwrap(), &["only 2 values", "uint8"]);
    let data = open(folder.write("a.npy", float_npy(&[5, 5, 6], &(0..150).map(noise).collect::<Vec<_>>()))).unwrap();
    assert!(data.doubts().unwrap().is_empty());
}

#[test]
fn flattened_images_are_told_to_be_reshaped() {
    let folder = Folder::new();
    let arrays = [("data", npy("|u1", &[2, 48], &[7; 96])), ("mean", float_npy(&[48], &[7.0; 48]))];
    let file = folder.write("a.npz", npz(&arrays));
    assert_remark(open(&file).unwrap().doubts().unwrap(), &["as vectors", "reshape"]);
    assert_error(open_for(file, &[3, 4, 4], false), &["reshape", "[N, 3, 4, 4]"]);
}
