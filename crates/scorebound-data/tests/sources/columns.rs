//! Choosing a table's columns, and matching them to a model's.

use scorebound_data::{Data, DataError, OpenOptions, Transform};

use crate::common::*;

const TREES: &str = "ID,kind,Length,width\nt1,oak,1.5,2\nt2,elm,3.5,5\n";

fn scored(training: &str, chosen: &OpenOptions, text: &str) -> Result<Data, DataError> {
    let folder = Folder::new();
    open_as_trained(&folder.write("train.csv", training), chosen, &folder.write("a.csv", text))
}

#[test]
fn columns_are_chosen_by_name_in_any_case_or_by_number() {
    for chosen in
        [choice("length,WIDTH", "", ""), choice("", "id,Kind", ""), choice("3,4", "", ""), choice("", "2", "1")]
    {
        assert_eq!(values(table_with(TREES, &chosen)), [[1.5, 2.0], [3.5, 5.0]], "{chosen:?}");
    }
    let data = table_with(TREES, &choice("width,length", "", "id")).unwrap();
    assert_eq!(Transform::fit(&data).unwrap().columns(), ["width", "Length"]);
    assert_eq!(values(Ok(data.clone())), [[2.0, 1.5], [5.0, 3.5]]);
    assert_eq!(names(Ok(data)), ["t1", "t2"]);
    assert_eq!(values(table_with("a,A\n1,2", &choice("A", "", ""))), [[2.0]]);
    assert_eq!(values(table_with("a,b,c\n1,,2\n3,NaN,4", &choice("", "b", ""))), [[1.0, 2.0], [3.0, 4.0]]);
}

#[test]
fn a_choice_that_cannot_be_met_says_why() {
    assert_error(table_with(TREES, &choice("height", "", "")), &["no column `height`", "`Length`, `width`"]);
    assert_error(table_with(TREES, &choice("width,4", "", "")), &["`width`", "twice"]);
    assert_error(table_with(TREES, &choice("width", "width", "")), &["no column is left"]);
    assert_error(table_with("a,a\n1,2", &choice("a", "", "")), &["several columns", "number"]);
    assert_error(table_with("1,2\n3,4", &choice("a", "", "")), &["no header", "from 1 to 2"]);
    assert_error(Data::open("digits", scorebound_data::Split::All, &choice("a", "", "")), &["are for tables"]);
    assert_error(table(TREES), &["line 2, column 1 (`ID`)", "‘drop’", "‘id’"]);
    assert_error(table("x,flag\n1.5,True"), &["column 2 (`flag`)", "`True`", "‘drop’"]);
}

#[test]
fn a_comment_may_be_the_header() {
    for text in ["# a b\n1 2", "# a,b\n1,2", "# a b\n1,2", "#a,b\n1,2", "# made today by hand\n# A\tB\n1\t2"] {
        assert_eq!(values(table_with(text, &choice("b,a", "", ""))), [[2.0, 1.0]], "{text:?}");
        assert_eq!(values(scored("b,a\n1,2\n3,5", &choice("", "", ""), text)), [[2.0, 1.0]], "{text:?}");
    }
}

#[test]
fn a_header_of_numbers_is_known_by_a_mark_a_choice_or_the_model() {
    let rows = [[1.5, 2.5], [3.5, 5.5]];
    let spectra = "name,400,410\na,1.5,2.5\nb,3.5,5.5";
    assert_error(table(spectra), &["line 1, column 1", "put `# ` before it"]);
    assert_eq!(values(table_with(spectra, &choice("", "", "name"))), rows);
    assert_eq!(values(scored(spectra, &choice("", "", "name"), spectra)), rows);
    assert_eq!(values(scored(spectra, &choice("", "", "name"), "400,410\n1.5,2.5\n3.5,5.5")), rows);
    assert_error(table(",400,410\n7,1.5,2.5"), &["put `# ` before it"]);
    assert_eq!(values(table("# ,400,410\n7,1.5,2.5\n8,3.5,5.5")), rows);
}

#[test]
fn the_pandas_index_names_the_rows() {
    for text in [",x\n7,1.5\n3,2.5", "Unnamed: 0,x\n7,1.5\n3,2.5", "\"\",\"x\"\n\"7\",1.5\n\"3\",2.5"] {
        assert_eq!(names(table(text)), ["7", "3"]);
    }
    assert_eq!(names(table_with(",k,x\n7,007,1.5", &choice("", "", "k"))), ["007"]);
    assert_eq!(names(table("x\n1.5\n2.5")), ["0", "1"]);
}

#[test]
fn a_model_finds_its_columns_by_name() {
    let chosen = choice("", "kind", "id");
    for (text, name) in [
        ("ID,kind,Length,width\nt9,ash,7,8", "t9"),
        ("WIDTH,note,length,id\n8,new,7,t9", "t9"),
        ("width,Length\n8,7", "0"),
        ("7,8", "0"),
    ] {
        let data = scored(TREES, &chosen, text).unwrap();
        assert!(data.warnings().is_empty(), "{text:?}");
        assert_eq!((values(Ok(data.clone())), names(Ok(data))), (vec![vec![7.0, 8.0]], vec![name.to_owned()]));
    }
}

#[test]
fn other_names_are_taken_in_order_only_with_a_warning() {
    let chosen = choice("length,width", "", "");
    let data = scored(TREES, &chosen, "mass,age\n7,8").unwrap();
    assert_remark(data.warnings(), &["`mass`, `age`", "`Length`, `width`", "in order"]);
    assert_eq!(values(Ok(data)), [[7.0, 8.0]]);
    assert_error(scored(TREES, &chosen, "width,age\n7,8"), &["lacks `Length`", "‘columns’"]);
    assert_error(scored(TREES, &chosen, "length,age,mass\n7,8,9"), &["lacks `width`"]);
}

#[test]
fn a_model_remembers_a_choice_by_number() {
    let text = "10,1.5,2\n20,3.5,5";
    let data = scored(text, &choice("3,2", "", "1"), text).unwrap();
    assert_eq!(values(Ok(data.clone())), [[2.0, 1.5], [5.0, 3.5]]);
    assert_eq!(names(Ok(data)), ["10", "20"]);
    assert_eq!(values(scored(text, &choice("3,2", "", "1"), "7,8")), [[7.0, 8.0]]);

    let data = scored(text, &choice("3,2,1", "", ""), text).unwrap();
    assert_remark(data.warnings(), &["no header", "3, 2, 1"]);
    assert_eq!(values(Ok(data)), [[2.0, 1.5, 10.0], [5.0, 3.5, 20.0]]);
}
