//! Files that hold no readable data are refused for their real cause.

use crate::common::*;

const PICKLE: &[u8] = b"\x80\x02}q\x00.";

#[test]
fn a_git_lfs_pointer_is_named() {
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 143\n", "ab".repeat(32));
    let in_folders =
        ["train-00000-of-00001.parquet", "a.png", "a.tif", "data_batch_1.bin", "train-images-idx3-ubyte.gz"];
    for name in in_folders.into_iter().chain(["a.csv", "a.csv.gz", "a.npy", "a.npz", "a.zip", "a.arrow"]) {
        let folder = Folder::new();
        assert_error(open(folder.write(name, &pointer)), &[name, "Git LFS pointer", "git lfs pull"]);
        assert_error(open(folder.path()), &[name, "Git LFS pointer", "git lfs pull"]);
    }
}

#[test]
fn an_arrow_folder_is_named() {
    let folder = Folder::new();
    folder.write("dataset_dict.json", "{}");
    folder.write("train/state.json", "{}");
    let file = folder.write("train/data-00000-of-00001.arrow", [0xff; 8]);
    for source in [folder.path(), &file] {
        assert_error(open(source), &["Arrow", "save_to_disk", "to_parquet"]);
    }
}

#[test]
fn pickles_are_named() {
    let folder = Folder::new();
    let files = ["batches.meta", "data_batch_1", "test_batch"].map(|name| folder.write(name, PICKLE));
    for source in [folder.path(), &files[1], &files[2]] {
        assert_error(open(source), &["CIFAR-10's Python version", "binary version"]);
    }
    let folder = Folder::new();
    let file = folder.write("train", PICKLE);
    for source in [folder.path(), &file] {
        assert_error(open(source), &["pickle", "numpy.save"]);
    }
}

#[test]
fn a_folder_of_tables_names_one() {
    let folder = Folder::new();
    folder.write("model.pt", PICKLE);
    folder.write("train.csv", "1,2");
    assert_error(open(folder.path()), &["train.csv", "give the file itself"]);
}

#[test]
fn other_formats_are_named() {
    let folder = Folder::new();
    for (name, cause) in [("a.xlsx", "damaged"), ("a.tar.gz", "unpack"), ("a.h5", ".npy"), ("a.feather", "Parquet")] {
        assert_error(open(folder.write(name, "?")), &[name, cause]);
    }
}
