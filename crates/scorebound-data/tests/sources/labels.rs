//! Labels and given columns, wherever people keep them.

use std::path::Path;

use scorebound_data::{Data, DataError, Dataset, Labels, OpenOptions, Split};

use crate::common::{
    Folder, assert_error, every_tenth, fixture, float_npy, gzip, idx, items, npy, npz, options, plain_png, table_with,
    values,
};

fn asking(labels: &str) -> OpenOptions {
    options(|options| options.labels = Labels::parse(labels))
}

/// The labels, with `-` for none.
#[track_caller]
fn of(data: Result<Data, DataError>) -> String {
    Vec::from_iter(items(data).unwrap().into_iter().map(|item| item.label.unwrap_or("-".into()))).join(" ")
}

#[track_caller]
fn auto(path: impl AsRef<Path>, split: Split) -> String {
    of(Data::open(path, split, &asking("auto")))
}

fn pictures(names: &[&str]) -> Folder {
    let folder = Folder::new();
    (0..).zip(names).for_each(|(grey, name)| drop(folder.write(name, plain_png(2, 2, [grey; 3]))));
    folder
}

#[test]
fn a_subfolder_is_a_class_in_each_usual_layout() {
    assert_eq!(
        auto(pictures(&["cat/a.png", "cat/more/b.png", "dog/a.png", "z.png"]).path(), Split::All),
        "cat cat dog -"
    );
    for layout in
        ["SPLIT/CLASS/a.png", "CLASS/SPLIT/a.png", "seg_SPLIT/seg_SPLIT/CLASS/a.png", "all/SPLIT/CLASS/images/a.png"]
    {
        let names = ["train", "test"]
            .map(|split| ["cat", "dog"].map(|class| layout.replace("SPLIT", split).replace("CLASS", class)));
        let folder = pictures(&Vec::from_iter(names.iter().flatten().map(String::as_str)));
        assert_eq!([Split::Train, Split::Test].map(|split| auto(folder.path(), split)), ["cat dog"; 2], "{layout}");
    }
}

#[test]
fn a_lone_folder_is_a_class_only_if_the_model_has_it() {
    let folder = pictures(&["Cat/a.png"]);
    assert!(!Data::open(folder.path().join("Cat"), Split::All, &asking("auto")).unwrap().has_labels());
    let mut known = asking("auto");
    known.model_classes = vec!["cat".into(), "dog".into()];
    for path in ["", "Cat", "Cat/a.png"] {
        assert_eq!(of(Data::open(folder.path().join(path), Split::All, &known)), "Cat");
    }
}

#[test]
fn idx_files_and_cifar_batches_bring_their_labels() {
    let folder = Folder::new();
    folder.write("mnist/train-images-idx3-ubyte", idx(&[2, 5, 6], &[0; 60]));
    folder.write("mnist/train-labels-idx1-ubyte.gz", gzip(&idx(&[2], &[7, 3])));
    folder.write("mnist/t10k-images-idx3-ubyte.gz", gzip(&idx(&[2, 5, 6], &[0; 60])));
    folder.write("mnist/t10k-labels-idx1-ubyte", idx(&[2], &[1, 9]));
    let mnist = folder.path().join("mnist");
    assert_eq!([auto(&mnist, Split::Train), auto(&mnist, Split::Test)], ["7 3", "1 9"]);
    assert!(!Data::open(&mnist, Split::All, &asking("none")).unwrap().has_labels());
    folder.write("mnist/t10k-labels-idx1-ubyte", idx(&[1], &[1]));
    assert_error(Data::open(&mnist, Split::Test, &asking("auto")), &["1 labels for the 2 images"]);

    let batch = folder.write("cifar/test_batch.bin", [[1; 3073], [0; 3073]].concat());
    assert_eq!(auto(&batch, Split::All), "1 0");
    folder.write("cifar/batches.meta.txt", "airplane\r\nautomobile\r\n\r\n");
    assert_eq!(auto(&batch, Split::All), "automobile airplane");
    let mut numbered = asking("auto");
    numbered.model_classes = vec!["0".into(), "1".into()];
    assert_eq!(of(Data::open(&batch, Split::All, &numbered)), "1 0");
    assert!(auto("digits", Split::Test).starts_with("0 6 2 8 4 0 0 "));
}

#[test]
fn an_npz_has_its_labels_under_any_usual_name() {
    let (folder, images) = (Folder::new(), || npy("|u1", &[2, 5, 6], &[0; 60]));
    let open = |arrays: &[(&str, Vec<u8>)], labels: &str, split| {
        Data::open(folder.write("a.npz", npz(arrays)), split, &asking(labels))
    };
    let bytes = |labels: [u8; 2]| npy("|u1", &[2], &labels);
    let keras = [
        ("x_train", images()),
        ("y_train", bytes([4, 5])),
        ("x_test", images()),
        ("y_test", npy("|u1", &[2, 1], &[6, 7])),
    ];
    for labels in ["auto", "y", "Y_train"] {
        assert_eq!([Split::Train, Split::Test].map(|split| of(open(&keras, labels, split))), ["4 5", "6 7"]);
    }
    let one_hot = float_npy(&[2, 3], &[0.0, 0.0, 1.0, 1.0, 0.0, 0.0]);
    for (name, labels) in [("arr_1", float_npy(&[2], &[2.0, 0.0])), ("labels", one_hot)] {
        assert_eq!(of(open(&[("arr_0", images()), (name, labels)], "auto", Split::All)), "2 0");
    }
    let two = [("images", images()), ("age", bytes([1, 2])), ("sex", npy("|b1", &[2], &[1, 0]))];
    assert_error(open(&two, "auto", Split::All), &["`age`, `sex`", "‘labels’"]);
    assert_eq!(of(open(&two, "sex", Split::All)), "True False");
    assert_error(open(&two, "height", Split::All), &["no array `height`"]);
    assert_eq!(auto(fixture("labelled/text.npz"), Split::All), "red blü red");
}

#[test]
fn a_column_is_the_same_however_the_table_was_saved() {
    let saved = [
        "x,Class,y\n0.5,1,1.5\n2.5,0,3.5\n",
        "\u{feff}Survey\r\n\r\nx;CLASS;y\r\n0,5;1,0;1,5\r\n\r\n2,5;0,0;3,5\r\n",
        "x\tclass \ty\n0.5\t 1.0\t1.5\n2.5\t0.0\t3.5",
    ];
    for (text, labels) in saved.iter().flat_map(|text| [(text, "auto"), (text, "class"), (text, "2")]) {
        assert_eq!(of(table_with(text, &asking(labels))), "1 0");
        assert_eq!(values(table_with(text, &asking(labels))), [[0.5, 1.5], [2.5, 3.5]]);
    }
    assert_eq!(of(table_with("x,kind\n1.5,red wine\n2.5,\n3.5,NA\n", &asking("kind"))), "red wine - -");
    assert_error(table_with("x,label,class\n1,2,3\n", &asking("auto")), &["`label`", "`class`", "‘labels’"]);
    assert_error(table_with("x,y\n1,2\n", &asking("kind")), &["no column `kind`"]);
}

#[test]
fn parquet_has_labels_beside_images_and_in_tables() {
    let (images, table) = (fixture("labelled/images.parquet"), fixture("labelled/table.parquet"));
    assert_eq!(auto(&images, Split::All), "car plane -");
    assert_eq!(of(Data::open(&images, Split::All, &asking("kind"))), "x - y");
    assert_eq!(of(Data::open(&table, Split::All, &asking("kind"))), "red blue red");
    let mut given = asking("kind");
    given.given = vec!["X".into()];
    let last = Data::open(&table, Split::All, &given).unwrap().get(2).unwrap();
    assert_eq!((last.values, last.given, last.label.unwrap()), (vec![4.0], vec![2.5], "red".into()));
}

#[test]
fn given_columns_stay_with_their_rows_in_each_split() {
    let text: String = (0..20).map(|row| format!("{row}.5,{},{}\n", 2 * row, 3 * row)).collect();
    let path = Folder::new();
    let given = {
        let mut given = every_tenth();
        given.given = vec!["c".into(), "a".into()];
        given
    };
    let data = Data::open(path.write("a.csv", format!("a,b,c\n{text}")), Split::Test, &given).unwrap();
    assert_eq!((data.given_columns(), data.shape()), (&["c".to_owned(), "a".to_owned()][..], &[1][..]));
    let again = data.reopen(Split::All, &OpenOptions::default()).unwrap().skip(1).get(0).unwrap();
    assert_eq!((again.values, again.given), (vec![38.0], vec![57.0, 19.5]));
    assert_error(table_with("a,b,c\n1,2,\n", &given), &["line 2", "`c`", "missing"]);
    assert_error(Data::open("digits", Split::All, &given), &["those of a table"]);
}

#[test]
fn a_file_labels_items_by_their_order_or_their_names() {
    let (images, folder) = (pictures(&["a.png", "b.png", "c.png"]), Folder::new());
    let open = |name, bytes: &[u8]| {
        Data::open(images.path(), Split::All, &asking(folder.write(name, bytes).to_str().unwrap()))
    };
    let texts = [
        "sea lion\ncat\nsea lion\n",
        "\u{feff}Label\r\nsea lion\r\n\r\ncat\r\nsea lion",
        "c.png,sea lion\nb.png,cat\na.png,sea lion\n",
        "My photos\n\nid;Class;notes\nc;sea lion;x\nb;cat;\na;sea lion;y\n",
        ",file_name,label\n0,./a.png,sea lion\n1,b.png,cat\n2,c.png,sea lion\n",
    ];
    texts.iter().for_each(|text| assert_eq!(of(open("l.csv", text.as_bytes())), "sea lion cat sea lion", "{text}"));
    assert_eq!(of(open("l.npy", &float_npy(&[3], &[1.0, 0.0, 1.0]))), "1 0 1");
    assert_eq!(of(open("l-idx1-ubyte", &idx(&[3], &[1, 0, 1]))), "1 0 1");
    assert_eq!(of(open("l.csv", b"a.png,cat\n")), "cat - -");
    assert_error(open("l.txt", b"kind\ncat\ndog\ncat\n"), &["4 labels for 3 items"]);
    assert_error(open("l.csv", b"a.png,cat\na.png,dog\n"), &["`a.png` two labels"]);
    let twins = pictures(&["x/a.png", "y/a.png"]);
    let file = folder.write("l.csv", "a.png,cat\n");
    assert_error(Data::open(twins.path(), Split::All, &asking(file.to_str().unwrap())), &["any of several items"]);
}
