//! Tables whose cells are words, dates and gaps, as people save them.

use scorebound_data::{Data, DataError, Dataset, OpenOptions, Reading, Split};

use crate::common::*;

pub fn mixed() -> OpenOptions {
    options(|options| options.reading = Reading::Inferred)
}

/// Each row as its columns spell it.
fn written(data: Result<Data, DataError>) -> Vec<String> {
    let data = data.unwrap();
    let row = |index| {
        Vec::from_iter(
            data.fields().iter().zip(data.get(index).unwrap().values).map(|(field, value)| field.spelling.write(value)),
        )
    };
    (0..data.len()).map(|index| row(index).join("|")).collect()
}

#[test]
fn one_mixed_table_saved_in_many_ways() {
    let expected = ["oak|1.5|3", "|2.5|", "ash||4", "oak|1234.5|5"];
    for text in [
        "kind,size,count\noak,1.5,3\n,2.5,\nash,,4\noak,1234.5,5",
        "kind;size;count\r\noak;1,5;3\r\nNA;2,5;N/A\r\nash;-;4\r\noak;1.234,5;5\r\n;;\r\n",
        "Trees of 2024\n\nkind\tsize\tcount\noak\t1.5\t3\nnull\t2.5\tNaN\n\nash\t?\t4\noak\t1,234.5\t5\n# exported today",
        "Trees,,\n,,\nkind,size,count\noak,1.5,3\n#N/A,2.5,None\n,,\nash,na,4\nOAK,\"1,234.5\",5",
        "```\nkind,size,count\noak,1.5,3\n,2.5,\nash,,4\noak,1234.5,5\n\nSource: the survey\n```",
        "oak,1.5,3\n,2.5,\nash,,4\noak,1234.5,5",
    ] {
        assert_eq!(written(table_with(text, &mixed())), expected, "{text:?}");
    }
    assert_eq!(written(table_with("colour,shape\nred,round\nblue,None", &mixed())), ["red|round", "blue|None"]);
    assert_eq!(written(table_with("site,2019,2020\nnorth,1,2\nsouth,3,4", &mixed())), ["north|1|2", "south|3|4"]);
    assert_eq!(written(table_with("leaf,400,410,420,430\noak,1,2,4,3", &mixed())), ["oak|1|2|4|3"]);
    assert_eq!(written(table_with("Ann,1950,2020\nBo,1961,2019", &mixed())), ["Ann|1950|2020", "Bo|1961|2019"]);
    assert_eq!(written(table_with("x,y\nNA,NA\n1,2", &mixed())), ["|", "1|2"]);
    assert_eq!(written(table_with("cost,share\n$3.50,12%\n\"$1,200.00\",7%", &mixed())), ["$3.50|12%", "$1200.00|7%"]);
}

#[test]
fn a_point_between_thousands_is_no_decimal_mark() {
    assert_eq!(
        values(table("a;b\n3.655;3.945\n831;2.621\n4.688;480\n1.200;1.300")).concat()[..3],
        [3655.0, 3945.0, 831.0]
    );
    assert_eq!(values(table("a;b\n3.655;1,5\n1.200;2")).concat(), [3655.0, 1.5, 1200.0, 2.0]);
    assert_eq!(values(table("a;b\n1.234,5;1 234 567")).concat(), [1234.5, 1_234_567.0]);
    assert_eq!(values(table("a;b\n3.655;0.5\n1.200;2")).concat(), [3.655, 0.5, 1.2, 2.0]);
    assert_eq!(values(table("a,b\n3.655,1\n831,2")).concat(), [3.655, 1.0, 831.0, 2.0]);
}

#[test]
fn a_mark_in_the_last_note_is_no_delimiter() {
    let text =
        String::from_iter((0..60).map(|row| format!("{row}.5,2,{}\n", if row == 59 { "see 3; 4" } else { "ok" })));
    assert_eq!(written(table_with(format!("x,y,note\n{text}"), &mixed()))[59], "59.5|2|see 3; 4");
}

#[test]
fn dates_are_the_same_in_any_spelling() {
    for [one, other] in [
        ["2024-01-13", "2024-02-01"],
        ["13/01/2024", "01/02/2024"],
        ["01/13/2024", "02/01/2024"],
        ["13.01.24", "01.02.24"],
        ["20240113", "20240201"],
        ["13 Jan 2024", "01 Feb 2024"],
        ["2024-01-13T00:00:00Z", "2024-02-01T00:00:00Z"],
    ] {
        let open = || table_with(format!("day,x\n{one},1\n{other},2"), &mixed());
        assert_eq!(values(open()), [[1_705_104_000.0, 1.0], [1_706_745_600.0, 2.0]], "{one}");
        assert_eq!(written(open()), [format!("{one}|1"), format!("{other}|2")]);
    }
    assert_error(table_with("day,x\n01/02/2024,1\n03/04/2024,2", &mixed()), &["line 2", "day or the month"]);
    assert_error(table_with("day,x\n2024-01-13,1\n2024-02-01,2\nsoon,3", &mixed()), &["line 4", "`soon`"]);
}

#[test]
fn one_message_names_every_column_that_has_a_bad_cell() {
    let row = |row: usize| {
        format!(
            "{},{row}.25,{}\n",
            if row == 7 { "oops".into() } else { format!("{row}.5") },
            if row == 30 { "inf" } else { "1.5" }
        )
    };
    let text = format!("a,b,c\n{}", String::from_iter((0..40).map(row)));
    assert_error(
        table_with(&text, &mixed()),
        &["line 9, column 1 (`a`)", "`oops`", "line 32, column 3 (`c`)", "‘missing’"],
    );
    let mut told = mixed();
    told.columns.missing = vec!["OOPS".into(), "inf".into(), "3.50".into()];
    let rows = written(table_with(&text, &told));
    assert_eq!([&rows[3], &rows[7], &rows[30]], ["|3.25|1.5", "|7.25|1.5", "30.5|30.25|"]);
}

#[test]
fn ids_are_not_modelled_and_name_the_rows() {
    let row =
        |row: usize| format!("{},{},p{row},{},00{},{}.5\n", 900_000 - 7919 * row, row + 1, row % 3, row % 2, row % 7);
    let data =
        table_with(format!("patient_id,n,who,store_id,grade,x\n{}", String::from_iter((0..40).map(row))), &mixed());
    assert_eq!(data.as_ref().unwrap().column_names(), ["store_id", "grade", "x"]);
    assert_eq!(names(Ok(data.as_ref().unwrap().clone()))[1], "892081");
    assert_eq!(written(data)[1], "1|001|1.5");
}

#[test]
fn spreadsheets_and_parquet_give_what_their_text_does() {
    let open = |name: &str| Data::open(fixture(&format!("typed/{name}")), Split::All, &mixed());
    let expected = values(open("trees.csv"));
    let is_same = |found: &[Vec<f64>]| format!("{found:?}") == format!("{expected:?}");
    assert!(expected.len() == 4 && expected[0].len() == 7 && expected[1][1].is_nan(), "{expected:?}");
    for name in ["trees.xlsx", "trees.parquet"] {
        assert!(is_same(&values(open(name))), "{name}: {:?}", values(open(name)));
    }
    assert_eq!(open("trees.parquet").unwrap().column_names()[5..], ["leaf_0", "leaf_1"]);
    assert_remark(open("trees.xlsx").unwrap().warnings(), &["Only the sheet `Trees`"]);
    let numbers = Data::open(fixture("typed/trees.parquet"), Split::All, &choice("leaf,geometry", "", ""));
    assert_error(numbers, &["`geometry`", "bytes", "‘drop’"]);
}
