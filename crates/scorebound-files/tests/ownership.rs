//! A claim replaces and removes only what its owner wrote.

use std::fs;
use std::io::{self, Seek, Write};
use std::path::Path;

use scorebound_files::{Folder, LoneFile, Proof, write_to_cache};

fn claim(path: &Path) -> Folder {
    Folder::claim(path, "result", Proof::Contents).unwrap()
}

fn listed(path: &Path) -> Vec<String> {
    let mut names = Vec::from_iter(fs::read_dir(path).unwrap().map(|it| it.unwrap().file_name().display().to_string()));
    names.sort();
    names
}

#[test]
fn a_later_claim_replaces_its_own_files_and_no_others() {
    let place = tempfile::tempdir().unwrap();
    let text = |name: &str| fs::read_to_string(place.path().join(name)).unwrap();
    ["kept", "edited", "deep/kept"].into_iter().for_each(|name| claim(place.path()).write(name, "ours").unwrap());
    Folder::claim(place.path(), "run", Proof::Name).unwrap().write("another's", "ours").unwrap();
    ["edited", "mine"].into_iter().for_each(|name| fs::write(place.path().join(name), "mine").unwrap());

    let folder = claim(place.path());
    for name in ["edited", "mine", "another's"] {
        let before = text(name);
        assert!(folder.write(name, "new").is_err() && folder.open_growing(name).is_err(), "{name}");
        folder.remove(name).unwrap();
        assert_eq!(text(name), before);
    }
    folder.write("kept", "new").unwrap();
    folder.remove("deep/kept").unwrap();
    assert_eq!((text("kept"), listed(&place.path().join("deep"))), ("new".into(), vec![]));
}

#[test]
fn a_name_is_the_users_again_once_its_file_is_gone() {
    let place = tempfile::tempdir().unwrap();
    let path = place.path().join("log");
    for is_removed_by_hand in [false, true] {
        claim(place.path()).open_growing("log").unwrap().write_all(b"ours").unwrap();
        if is_removed_by_hand {
            fs::remove_file(&path).unwrap();
        }
        claim(place.path()).remove("log").unwrap();
        fs::write(&path, "mine").unwrap();
        assert!(claim(place.path()).open_growing("log").is_err());
        fs::remove_file(&path).unwrap();
    }
}

#[test]
fn one_owner_has_a_folder_at_a_time() {
    let place = tempfile::tempdir().unwrap();
    let first = claim(place.path());
    let error = Folder::claim(place.path(), "result", Proof::Contents).unwrap_err();
    assert!(error.cause.contains("in use"), "{error}");
    let _tables = ["a.csv", "b.csv"].map(|name| LoneFile::claim(&place.path().join(name), false).unwrap());
    assert!(LoneFile::claim(&place.path().join("a.csv"), false).is_err());
    drop(first);
    claim(place.path());
}

#[test]
fn a_failed_or_killed_write_leaves_the_old_file_and_nothing_else() {
    let place = tempfile::tempdir().unwrap();
    claim(place.path()).write("deep/file", "old").unwrap();
    let failure = |file: &mut dyn Write| file.write_all(b"half").and(Err(io::ErrorKind::StorageFull.into()));
    assert!(claim(place.path()).stream("deep/file", failure).is_err());
    assert_eq!(listed(&place.path().join("deep")), ["file"]);

    fs::write(place.path().join("deep/.scorebound-result.part"), "half").unwrap();
    let mut ledger = fs::File::options().append(true).open(place.path().join(".scorebound/result")).unwrap();
    ledger.write_all(b"\n{\"wrote\":[\"deep/fi").unwrap();
    claim(place.path()).write("other", "new").unwrap();
    let folder = claim(place.path());
    assert!(folder.owns("deep/file") && folder.owns("other"));
    assert_eq!(listed(&place.path().join("deep")), ["file"]);
}

#[test]
fn a_ledger_cannot_name_a_file_outside_its_folder() {
    let place = tempfile::tempdir().unwrap();
    let inner = place.path().join("inner");
    drop(claim(&inner));
    fs::write(place.path().join("mine"), "mine").unwrap();
    fs::write(inner.join(".scorebound/result"), r#"{"wrote":["../mine",null]}"#).unwrap();
    assert_eq!(claim(&inner).recorded(), Vec::<String>::new());
}

#[test]
fn a_growing_file_can_be_shortened() {
    let place = tempfile::tempdir().unwrap();
    claim(place.path()).open_growing("log").unwrap().write_all(b"whole, half").unwrap();
    let mut file = claim(place.path()).open_growing("log").unwrap();
    file.set_len(5).and_then(|()| file.seek(io::SeekFrom::End(0))).and_then(|_| file.write_all(b"!")).unwrap();
    assert_eq!(fs::read(place.path().join("log")).unwrap(), b"whole!");
}

#[test]
fn a_refused_lone_file_leaves_nothing_behind_and_an_empty_one_is_free() {
    let place = tempfile::tempdir().unwrap();
    let path = place.path().join("mine.csv");
    fs::write(&path, "index,name,score\n").unwrap();
    assert!(LoneFile::claim(&path, false).is_err());
    assert_eq!(listed(place.path()), ["mine.csv"]);
    fs::write(&path, "").unwrap();
    for text in ["first", "second"] {
        LoneFile::claim(&path, false).unwrap().stream(|file| file.write_all(text.as_bytes())).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
}

#[test]
fn a_cache_file_is_replaced_whole() {
    let place = tempfile::tempdir().unwrap();
    let path = place.path().join("new/file");
    for text in ["the first, which is longer", "the second"] {
        write_to_cache(&path, text.as_bytes()).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
    assert_eq!(listed(&place.path().join("new")), ["file"]);
}
