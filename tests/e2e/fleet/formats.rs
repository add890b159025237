//! What release 0.2.0 left in a bucket, and on its way there. The fixtures are never written again.

use super::s3::{S3, URL};
use super::tags_in;
use crate::formats::fixtures;
use crate::support::*;

#[test]
fn a_bucket_in_the_middle_of_its_second_swap_opens_whole() {
    let s3 = S3::start();
    let bucket = fixtures().join("bucket");
    for file in files_below(&bucket) {
        let key = file.strip_prefix(&bucket).unwrap().to_str().unwrap();
        let bytes = std::fs::read(&file).unwrap();
        s3.state()
            .objects
            .insert(key.replace('\\', "/"), bytes.into());
    }
    // The merged file is there, and so are the two that it replaces.
    assert_eq!(s3.parquet_keys().len(), 3);

    let machine = s3.machine();
    assert_eq!(tags_in(&machine, URL), ["a", "b", "c"]);

    machine.text(&["compact", "--dir", URL]);
    assert_eq!(s3.parquet_keys().len(), 1);
    assert_eq!(tags_in(&machine, URL), ["a", "b", "c"]);
}

#[test]
fn a_waiting_file_and_the_small_mapped_segment_of_a_killed_server_go_up() {
    let machine = S3::start().machine();
    copy_files(&fixtures().join("outbox"), &machine.path(""));
    let tags = ["in a file", "in a segment"];
    assert_eq!(tags_in(&machine, "store"), tags);
    assert_eq!(machine.session("errand")["complete"], true);

    // They wait for a service that is gone, and so get a new place.
    let new_url = "s3://traces/moved";
    let upload = [("MCP_TRACE_UPLOAD", new_url)];
    machine.expect(0, &["release", URL], &upload);
    machine.expect(0, &["flush"], &upload);
    assert_eq!(tags_in(&machine, new_url), tags);
}
