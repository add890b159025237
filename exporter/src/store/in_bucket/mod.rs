//! A store's files in a bucket. They lie as on a disk, in `PREFIX/spans/date=DAY/`, and any other
//! folder of that name below the prefix counts too.
//!
//! `folder` sorts out what a listing shows, `swap` replaces files without a lock, and `upload` adds
//! one exactly once. The store's directory on this machine only keeps the indexes.

mod folder;
mod swap;
mod upload;

use std::collections::HashSet;
use std::sync::Arc;

use mcp_trace_core::error::Result;

use super::day::{self, FilePlace};
use super::dir::StoreDir;
use super::listing::FileListing;
use crate::bucket::{Bucket, BucketObject};
use crate::files;

pub(super) use swap::Swapper;
pub(super) use upload::{has_gone_up, upload};

pub(super) fn list_files(store: &StoreDir, bucket: &Arc<Bucket>) -> Result<FileListing> {
    let contents = folder::list(bucket)?;
    let mut listing = FileListing {
        stray: contents.stray.map(|key| bucket.url_of(&key).into()),
        ..FileListing::default()
    };

    let mut indexes = HashSet::new();
    for folder in contents.folders {
        let replaced = swap::replaced_stems(bucket, &folder)?;
        for (stem, facts) in folder.files {
            if replaced.contains(&stem) {
                continue;
            }
            let url = bucket.url_of(&facts.key);
            indexes.insert(day::index_path_by_hash(store, &folder.day, &url));

            let bucket = bucket.clone();
            let place = FilePlace::Bucket(BucketObject { bucket, facts });
            listing.add(store, &folder.day, &stem, url.into(), place);
        }
    }

    // An index has the ids of sessions and users, which must not outlast a `delete` from elsewhere.
    for (_, dir) in files::list(&store.index_dir()).unwrap_or_default() {
        for (name, path) in files::list(&dir).unwrap_or_default() {
            if name.ends_with(".index") && !indexes.contains(&path) {
                let _ = files::remove(&path);
            }
        }
    }
    Ok(listing)
}
