//! Splits, batches and the built-in digits.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use scorebound_data::{Data, Dataset, Split};

use crate::common::*;

#[track_caller]
fn assert_own_splits(source: &Path, train: &[&str], test: &[&str]) {
    assert!(Data::has_own_splits(source));
    assert_eq!(names(open_split(source, Split::Train)), train);
    assert_eq!(names(open_split(source, Split::Test)), test);
    assert_eq!(names(open(source)), [train, test].concat());

    let mut options = scorebound_data::OpenOptions::default();
    options.shape = Some(open(source).unwrap().shape().to_vec());
    assert_eq!(names(Data::open(source, Split::Train, &options)), train);
    assert_eq!(names(Data::open(source, Split::Test, &options)), test);
}

#[test]
fn digits_are_scikit_learns() {
    let sum = |split| values(open_split("digits", split)).concat().iter().sum::<f64>();
    assert_eq!((sum(Split::All), sum(Split::Test)), (561_718.0, 93_449.0));
    let test = open_split("digits", Split::Test).unwrap();
    assert_eq!((test.len(), test.shape(), test.levels()), (300, &[1, 8, 8][..], Some(17)));
    assert_eq!(test.get(0).unwrap().values[..8], floats(&[0, 0, 5, 13, 9, 1, 0, 0]));
    assert_eq!(names(Ok(test.take(3))), ["0", "6", "12"]);
    assert!(Data::has_own_splits("digits"));
    assert_error(open("./digits"), &["./digits"]);
}

#[test]
fn other_sources_hold_out_a_random_tenth_that_never_changes() {
    let rows = Data::from_array((0..1000).map(f64::from).collect(), &[1]).unwrap();
    let [train, test] = [Split::Train, Split::Test].map(|split| values(rows.reopen(split, &options(|_| ()))).concat());
    assert!(train.len() == 900 && test.len() == 100 && test.iter().all(|row| !train.contains(row)));
    assert_eq!(test[..4], [2.0, 4.0, 32.0, 33.0]);
    // Rows that repeat in a cycle of ten are held out from each place in it.
    assert!((0..10).all(|place| test.iter().any(|row| row % 10.0 == f64::from(place))));
}

#[test]
fn earlier_runs_hold_out_every_tenth_item() {
    let open_split = |path, split| Data::open(path, split, &every_tenth());
    let folder = Folder::new();
    let file = |len: u8| folder.write("a.npy", npy("|u1", &[len.into()], &(0..len).collect::<Vec<_>>()));
    assert!(!Data::has_own_splits(file(25)));
    assert_eq!(values(open_split(file(25), Split::Test)), [[9.0], [19.0]]);
    let train: Vec<u8> = (0..25).filter(|row| row % 10 != 9).collect();
    assert_eq!(values(open_split(file(25), Split::Train)).concat(), floats(&train));
    assert_error(open_split(file(9), Split::Test), &["a.npy", "only 9"]);
}

#[test]
fn mnist_folders_have_splits() {
    let folder = Folder::new();
    let train = idx(&[2, 2, 2], &[1; 8]);
    folder.write("raw/train-images-idx3-ubyte.gz", gzip(&train));
    folder.write("raw/train-images-idx3-ubyte", &train);
    folder.write("raw/train-labels-idx1-ubyte", idx(&[2], &[0, 1]));
    folder.write("raw/t10k-images-idx3-ubyte.gz", gzip(&idx(&[1, 2, 2], &[2; 4])));
    let names = ["train-images-idx3-ubyte:0", "train-images-idx3-ubyte:1"];
    assert_own_splits(folder.path(), &names, &["t10k-images-idx3-ubyte.gz:0"]);
    folder.write("other/train-images-idx3-ubyte", &train);
    assert_error(open(folder.path()), &["different data sets"]);
}

#[test]
fn cifar_folders_have_splits() {
    let folder = Folder::new();
    for name in ["data_batch_2.bin", "data_batch_1.bin", "test_batch.bin"] {
        folder.write(name, cifar(&[5; 3072]));
    }
    folder.write("batches.meta.txt", "airplane");
    assert_own_splits(folder.path(), &["data_batch_1.bin:0", "data_batch_2.bin:0"], &["test_batch.bin:0"]);
}

#[test]
fn image_folders_keep_their_splits_beside_another_picture() {
    let folder = Folder::new();
    for name in ["train/cat/a.png", "val/b.png"] {
        folder.write(name, plain_png(1, 1, [1, 2, 3]));
    }
    folder.write("README.md", "cats");
    assert_own_splits(folder.path(), &["train/cat/a.png"], &["val/b.png"]);
    folder.write("plane/c.png", plain_png(1, 1, [1, 2, 3]));
    assert!(Data::has_own_splits(folder.path()));
    assert_eq!(names(open_split(folder.path(), Split::Train)), ["train/cat/a.png"]);
    assert_eq!(open(folder.path()).unwrap().len(), 3);
}

#[test]
fn npz_and_parquet_have_splits() {
    assert_own_splits(&fixture("arrays/keras.npz"), &["x_train:0", "x_train:1"], &["x_test:0"]);
    assert_eq!(values(open_split(fixture("arrays/keras.npz"), Split::Test)), [picture(2, 3)]);
    assert_eq!(names(open_split(fixture("hub"), Split::Test)), ["9.png", "10.png", "11.png"]);

    let folder = Folder::new();
    let shard = fs::read(fixture("hub/data/train-00001-of-00002.parquet")).unwrap();
    folder.write("a/train/0000.parquet", &shard);
    folder.write("a/validation/0000.parquet", &shard);
    assert_eq!(open_split(folder.path(), Split::Test).unwrap().len(), 4);
    folder.write("b/train/0000.parquet", &shard);
    assert_error(open(folder.path()), &["different data sets"]);
}

#[test]
fn items_held_back_are_evenly_spread_and_not_kept() {
    let rows: Vec<f64> = (0..20).map(f64::from).collect();
    let train = Data::from_array(rows, &[1]).unwrap().reopen(Split::Train, &every_tenth()).unwrap();
    let [kept, held] = train.hold_back(3).map(|data| values(Ok(data)).concat());
    assert_eq!(held, [5.0, 12.0, 18.0]);
    assert_eq!(kept, floats(&[0, 1, 2, 3, 4, 6, 7, 8, 10, 11, 13, 14, 15, 16, 17]));
    assert_eq!(names(Ok(train.clone().skip(12).hold_back(2)[1].clone())), ["15", "18"]);
    assert_eq!([0, 99].map(|count| train.hold_back(count).map(|data| data.len())), [[18, 0], [0, 18]]);
}

#[test]
fn splits_parse_as_they_print() {
    for (split, name) in [(Split::Train, "train"), (Split::Test, "test"), (Split::All, "all")] {
        assert_eq!((split.to_string().as_str(), name.parse::<Split>().unwrap()), (name, split));
        assert_eq!(serde_json::to_value(split).unwrap(), name);
    }
    assert_error("val".parse::<Split>(), &["val", "train, test or all"]);
}

#[test]
fn batches_read_exactly_one_ahead() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let data = Data::generated("counter", Split::All, 1, 1000, move |row| {
        counter.fetch_add(1, Ordering::SeqCst);
        vec![row as f64]
    });
    let mut batches = data.batches(400);
    assert_eq!(batches.next().unwrap().unwrap()[399].values, [399.0]);
    let start = Instant::now();
    while calls.load(Ordering::SeqCst) < 800 && start.elapsed() < Duration::from_secs(30) {
        std::thread::sleep(Duration::from_millis(1));
    }
    std::thread::sleep(Duration::from_millis(50));
    assert_eq!(calls.load(Ordering::SeqCst), 800);
    assert_eq!(batches.map(|batch| batch.unwrap().len()).collect::<Vec<_>>(), [400, 200]);
}

#[test]
#[should_panic(expected = "no such row")]
fn a_panic_does_not_end_the_batches_quietly() {
    let data = Data::generated("broken", Split::All, 1, 4, |_| panic!("no such row"));
    data.batches(2).for_each(drop);
}

#[test]
fn keys_depend_on_the_values_alone() {
    let rows = [[0.0, 1.0], [-0.0, 1.0], [1.0, 0.0]];
    let data = Data::generated("rows", Split::All, 2, 3, move |row| rows[row].to_vec());
    let keys = [0, 1, 2].map(|row| data.get(row).unwrap().key());
    // The first 8 bytes of the SHA-256 of the two doubles, all little-endian.
    assert_eq!(keys[..2], [0x1d00_693e_9c42_62fc; 2]);
    assert_ne!(keys[2], keys[0]);
}
