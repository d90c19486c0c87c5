//! CSV and its relatives.

use proptest::collection::vec;
use proptest::prelude::*;
use scorebound_data::{DataError, Transform};

use crate::common::*;

#[test]
fn one_table_saved_in_many_ways() {
    let expected = [[1.5, -2.25], [300.5, 0.004]];
    for text in [
        "1.5,-2.25\n300.5,0.004",
        "\u{feff}1.5,-2.25\r\n300.5,4E-3\r\n",
        "x,y\r1.5,-2.25\r300.5,0.004\r",
        "Na, K\n\n 1.5, −2.25\n,\n+300.5, .004\n\n",
        "x;y;\n1,5;-2,25;\n300,5;0,004;\n",
        "sep=;\nx;y\n1.5;-2.25\n300.5;0.004",
        "\"x, in m\"\t\"y\"\n1.5\t-2.25\n300.5\t0.004",
        "x,y\n\"1,5\",\"-2,25\"\n\"300,5\",\"0,004\"",
        "Results of 2024,\n\nx,y\n1.5,-2.25\n300.5,0.004",
        "Results\n1.5,-2.25\n300.5,0.004",
        "# x y\n1.5e+00 -2.25e+00\n3.005e+02   4e-03\n",
        ",x,y\n0,1.5,-2.25\n1,300.5,0.004",
        ",Unnamed: 0,x,y\n0,a,1.5,-2.25\n1,b,300.5,0.004",
        ",0,1\n0,1.5,-2.25\n1,300.5,0.004",
        "0,1\n1.5,-2.25\n300.5,0.004",
    ] {
        assert_eq!(values(table(text)), expected, "{text:?}");
    }
    let utf16 = "\u{feff}é\ty\r\n1.5\t-2.25\r\n300.5\t0.004".encode_utf16();
    assert_eq!(values(table(utf16.flat_map(u16::to_le_bytes).collect::<Vec<_>>())), expected);
    assert_eq!(values(table(b"\xb0C,y\n1.5,-2.25\n300.5,0.004")), expected);
}

#[test]
fn a_gzipped_table_is_read_whole_or_refused() {
    let (folder, file) = (Folder::new(), gzip(b"x,y\n1.5,2\n3,4\n"));
    assert_eq!(values(open(folder.write("a.csv.gz", &file))), [[1.5, 2.0], [3.0, 4.0]]);
    assert_error(open(folder.write("a.csv.gz", &file[..file.len() - 9])), &["a.csv.gz", "damaged"]);
}

#[test]
fn numbers_below_a_header_are_always_data() {
    assert_eq!(values(table("x,y\n0,1\n0.5,0.25")), [[0.0, 1.0], [0.5, 0.25]]);
    assert_eq!(values(table("x\n0\n0.5")), [[0.0], [0.5]]);
}

#[test]
fn bad_cells_are_named_by_line_and_column() {
    for (text, words) in [
        ("x,y\r\n\r\n1,2\r\n\r\n3,NaN\r\n", ["line 5, column 2 (`y`)", "not a finite"]),
        ("x,y\n-inf,2", ["line 2, column 1 (`x`)", "not a finite"]),
        ("x,y\n1,2\n3,\n4,5", ["line 3, column 2", "missing"]),
        ("NA,NA\n1,2", ["line 1, column 1", "`NA`"]),
        ("1,cat\n2,3", ["line 1, column 2", "`cat`"]),
        ("x,y\ncat,dog\n1,2", ["line 2", "second row of text"]),
        ("x\noops\n1", ["line 2", "second row of text"]),
        ("x\n1\n\"\"\n2", ["line 3, column 1", "missing"]),
        ("1,2\n3,4,5", ["line 2", "3 cells"]),
        ("x,y\n1,2.5,3.5", ["line 2", "3 cells"]),
        ("x,y\n", ["a.csv", "no rows of numbers"]),
    ] {
        assert_error(table(text), &words);
    }
}

#[test]
fn ambiguous_tables_are_refused() {
    for text in [
        "x;y\n1,234;2\n5,678;3",
        "x;y\n1,5;2\n2.5;3",
        "x;y\n1.234;2\n5.678;3",
        "x\n1,5\n2,25",
        "0,1,2\n3,4,5",
        "0,1\n0.5,0.25\n1,0",
        "0\n0.5",
    ] {
        let result = table(text);
        assert!(matches!(result, Err(DataError::Ambiguous { .. })), "{text:?}: {result:?}");
    }
}

#[test]
fn a_single_column_may_have_a_title() {
    assert_eq!(values(table("Heights\n\nx\n1.5\n\n2")), [[1.5], [2.0]]);
    assert_eq!(values(table("Heights\n\"\"\nx\n1.5\n2")), [[1.5], [2.0]]);
    assert_error(table("Heights\n\"\"\nx\n\"\"\n2"), &["line 4, column 1 (`x`)", "missing"]);
}

#[test]
fn a_mark_in_a_text_cell_is_no_delimiter() {
    for text in [
        "x,y,note\n1.5,2,a\n3.5,4,Action|Comedy",
        "note,x,y\na,1.5,2\n\"wet; cold\",3.5,4",
        "x\tnote\ty\n1,5\ta\t2\n3,5\twet; cold, dark\t4",
        "note x y\na 1.5 2\n\"wet, cold\" 3.5 4",
    ] {
        assert_eq!(values(table_with(text, &choice("", "note", ""))), [[1.5, 2.0], [3.5, 4.0]], "{text:?}");
    }
}

#[test]
fn decimal_commas_and_aligned_columns_need_no_header() {
    for text in ["1,5;2,25\n3,5;40,5", "1,5\t2,25\n3,5\t40,5", "1,5|2,25\n3,5|40,5", "  1.5   2.25\n  3.5  40.50\n"] {
        assert_eq!(values(table(text)), [[1.5, 2.25], [3.5, 40.5]], "{text:?}");
    }
}

#[test]
fn columns_in_another_order_are_refused() {
    let fitted = Transform::fit(&table("x,y\n1,2\n3,5").unwrap()).unwrap();
    let model: Transform = serde_json::from_value(serde_json::to_value(fitted).unwrap()).unwrap();
    assert_error(model.admit(table("y,x\n2,1").unwrap()), &["`y`", "order `x`, `y`"]);
    for text in ["x,y\n1,2", "a,b\n1,2", "1,2"] {
        assert_eq!(values(model.admit(table(text).unwrap())), [[1.0, 2.0]]);
    }
}

#[test]
fn a_constant_column_is_named() {
    let data = table(",x,height\n0,1,0.1\n1,2,0.1\n2,3,0.1").unwrap();
    assert_error(Transform::fit(&data), &["column `height`", "no density"]);
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn tables_round_trip(
        numbers in vec(prop::num::f64::NORMAL, 12),
        width in 1..5_usize,
        delimiter in prop::sample::select(&[",", ";", "\t", " "][..]),
        header: bool,
    ) {
        let line = |row: &[f64]| row.iter().map(|x| format!("{x:e}")).collect::<Vec<_>>().join(delimiter);
        let names = header.then(|| ["a", "b", "c", "d"][..width].join(delimiter));
        let lines: Vec<_> = names.into_iter().chain(numbers.chunks(width).map(line)).collect();
        prop_assert_eq!(values(table(lines.join("\n"))), numbers.chunks(width).collect::<Vec<_>>());
    }
}
