//! Files that were gathered from several machines by other means.

use super::{tags_in, visit};
use crate::support::*;

/// A store with a copy of the files of two machines, below these folders.
fn gathered(folders: [&str; 2]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (tag, folder) in ["a", "b"].into_iter().zip(folders) {
        let machine = Sandbox::new();
        visit(&machine, tag, &[]);
        copy_files(
            &machine.path("store/spans"),
            &sandbox.path("store").join(folder),
        );
    }
    sandbox
}

#[test]
fn folders_with_a_prefix_for_each_machine_are_one_store() {
    for folders in [
        ["web-1/spans", "web-2/spans"],
        ["spans/host=web-1", "spans/host=web-2"],
        ["spans", "eu/web-2/spans"],
        ["", "web 2"],
        ["servers/a/spans", "uploads/b/spans"],
    ] {
        assert_eq!(
            tags_in(&gathered(folders), "store"),
            ["a", "b"],
            "{folders:?}"
        );
    }
}

#[test]
fn another_machines_folder_is_never_changed_and_a_deletion_says_so() {
    let sandbox = gathered(["web-1/spans", "web-2/spans"]);
    let before = bytes_below(&sandbox.path("store/web-2"));
    sandbox.text(&["compact"]);
    let said = sandbox.expect(2, &["delete", "last", "--yes"], &[]);
    assert_has(&said, &["web-2", "--dir"]);
    assert_eq!(bytes_below(&sandbox.path("store/web-2")), before);
}

#[test]
fn a_backup_inside_the_store_is_never_a_silent_double_nor_a_silent_survivor() {
    let sandbox = Sandbox::new();
    visit(&sandbox, "a", &[]);
    visit(&sandbox, "b", &[]);
    copy_files(&sandbox.path("store/spans"), &sandbox.path("store/backup"));
    assert_eq!(tags_in(&sandbox, "store"), ["a", "b"]);

    assert_has(
        &sandbox.expect(2, &["delete", "last", "--yes"], &[]),
        &["backup", "untouched"],
    );
    visit(&sandbox, "c", &[]);
    sandbox.text(&["compact"]);
    assert_has(&sandbox.text(&["stats"]), &["counted twice", "backup"]);
}

#[test]
fn our_parquet_files_are_imported_once_and_read_as_they_are() {
    let machine = Sandbox::new();
    let id = machine.play(&[]);
    machine.text(&["compact"]);
    let files = machine.parquet_files();
    let names = files.iter().map(|file| file.to_str().unwrap());
    let import: Vec<&str> = ["import"].into_iter().chain(names).collect();

    let sandbox = Sandbox::new();
    sandbox.text(&import);
    assert_has(&sandbox.text(&import), &["already"]);
    assert_eq!(sandbox.rows(), machine.rows());
    assert_eq!(Sandbox::new().session(import[1])["id"], id);

    let bytes = std::fs::read(&files[0]).unwrap();
    std::fs::write(sandbox.path("cut.parquet"), &bytes[..bytes.len() / 2]).unwrap();
    assert_has(
        &sandbox.expect(2, &["import", "cut.parquet"], &[]),
        &["cut.parquet"],
    );
}
