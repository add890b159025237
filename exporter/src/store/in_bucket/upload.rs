//! Adds a finished file to a bucket, under its day and with the name that it has on the disk.

use bytes::Bytes;
use mcp_trace_core::error::Error;

use super::{folder, swap};
use crate::bucket::{Bucket, Failure, FailureKind};
use crate::store::day;

fn folder_of(bucket: &Bucket, day: &str) -> String {
    bucket.key_of(&format!("spans/{}", day::folder_name(day)))
}

pub(in crate::store) fn upload(
    bucket: &Bucket,
    day: &str,
    stem: &str,
    bytes: Bytes,
) -> Result<(), Failure> {
    bucket.write(&folder::file_key(&folder_of(bucket, day), stem), bytes)
}

/// Whether an earlier attempt has succeeded without our knowing. The file may have been merged or
/// deleted since then, and must not come back.
pub(in crate::store) fn has_gone_up(
    bucket: &Bucket,
    day: &str,
    stem: &str,
) -> Result<bool, Failure> {
    let folder_key = folder_of(bucket, day);
    match bucket.size_of(&folder::file_key(&folder_key, stem)) {
        Ok(Some(_)) => return Ok(true),
        Ok(None) => {}
        // Credentials that may only write cannot tell, and a double is better than a loss.
        Err(failure) if failure.kind == FailureKind::Denied => return Ok(false),
        Err(failure) => return Err(failure),
    }

    // A plan is written before its old files go. So if one took this file, it is there by now.
    let as_failure = |error: Error| Failure {
        kind: FailureKind::Other,
        error,
    };
    for folder in folder::sort_into_folders(bucket.list(&folder_key)?).folders {
        for plan in folder.plans.values().rev() {
            let plan = swap::read_plan(bucket, &plan.key).map_err(as_failure)?;
            if plan.is_some_and(|plan| plan.old.iter().any(|old| old == stem)) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
