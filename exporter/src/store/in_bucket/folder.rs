//! What lies in a day's folder of a bucket.
//!
//! | Name | Holds |
//! |---|---|
//! | `STEM.parquet`, `STEM.encrypted` | rows |
//! | `_swap-NUMBER.json` | the plan of a swap |
//! | `_swap-NUMBER-STEM.staged` | the new file of a swap that is under way |
//!
//! Spark passes over names that begin with `_`.

use std::collections::BTreeMap;

use mcp_trace_core::error::Result;

use crate::bucket::{Bucket, ObjectFacts};
use crate::store::day;
use crate::store::rewrite::is_rewritten;
use crate::system::waiting_for;

const SWAP_PREFIX: &str = "_swap-";
const PLAN_SUFFIX: &str = ".json";
const STAGED_SUFFIX: &str = ".staged";
/// A listing of fewer objects than this takes one request, and so shows one moment.
const PAGE_OBJECTS: usize = 1000;

#[derive(Default)]
pub(super) struct DayFolder {
    pub(super) day: String,
    /// Its name in the bucket.
    pub(super) key: String,
    /// By their stems.
    pub(super) files: BTreeMap<String, ObjectFacts>,
    /// By their numbers.
    pub(super) plans: BTreeMap<u64, ObjectFacts>,
    pub(super) staged: Vec<StagedFile>,
}

pub(super) struct StagedFile {
    /// The number that its swap has, or hoped for.
    pub(super) number: u64,
    pub(super) facts: ObjectFacts,
}

impl DayFolder {
    /// The number of its latest swap. Zero stands for none.
    pub(super) fn last_swap(&self) -> u64 {
        self.plans.keys().next_back().copied().unwrap_or(0)
    }

    fn add(&mut self, name: &str, facts: ObjectFacts) {
        if let Some(number) = number_of_plan(name) {
            self.plans.insert(number, facts);
        } else if let Some(number) = number_of_staged(name) {
            self.staged.push(StagedFile { number, facts });
        } else if let Some(stem) = day::stem_of(name) {
            self.files.insert(stem.into(), facts);
        }
    }
}

pub(super) fn file_key(folder: &str, stem: &str) -> String {
    format!("{folder}/{}", day::file_name(stem))
}

pub(super) fn plan_key(folder: &str, number: u64) -> String {
    format!("{folder}/{SWAP_PREFIX}{number}{PLAN_SUFFIX}")
}

pub(super) fn staged_key(folder: &str, number: u64, stem: &str) -> String {
    format!("{folder}/{SWAP_PREFIX}{number}-{stem}{STAGED_SUFFIX}")
}

fn number_of_plan(name: &str) -> Option<u64> {
    let digits = name.strip_prefix(SWAP_PREFIX)?.strip_suffix(PLAN_SUFFIX)?;
    digits.parse::<u32>().ok().map(u64::from)
}

fn number_of_staged(name: &str) -> Option<u64> {
    let rest = name
        .strip_prefix(SWAP_PREFIX)?
        .strip_suffix(STAGED_SUFFIX)?;
    let (digits, _stem) = rest.split_once('-')?;
    digits.parse().ok()
}

/// The folder of an object, and its name in there.
pub(super) fn split_key(key: &str) -> (&str, &str) {
    key.rsplit_once('/').unwrap_or(("", key))
}

/// What a listing shows.
pub(super) struct BucketContents {
    /// The oldest day first.
    pub(super) folders: Vec<DayFolder>,
    /// The key of a Parquet file that is in no day's folder, if there is one.
    pub(super) stray: Option<String>,
}

/// Lists all that is below the bucket's prefix.
pub(super) fn list(bucket: &Bucket) -> Result<BucketContents> {
    let what = format!("{} to list its files", bucket.url());
    let objects = waiting_for(what, || -> Result<_> {
        let objects = bucket.list_all()?;
        // A swap between two pages can show its rows twice, or not at all.
        if objects.len() >= PAGE_OBJECTS
            && made_by_swaps(&objects) != made_by_swaps(&bucket.list_all()?)
        {
            bucket.note_overtaken();
        }
        Ok(objects)
    })?;
    Ok(sort_into_folders(objects))
}

fn made_by_swaps(objects: &[ObjectFacts]) -> Vec<&str> {
    let mut keys = Vec::new();
    for object in objects {
        let (_, name) = split_key(&object.key);
        if name.starts_with(SWAP_PREFIX) || is_rewritten(name) {
            keys.push(object.key.as_str());
        }
    }
    keys
}

pub(super) fn sort_into_folders(objects: Vec<ObjectFacts>) -> BucketContents {
    let mut by_key = BTreeMap::<String, DayFolder>::new();
    let mut stray = None;
    for object in objects {
        let (folder_key, name) = split_key(&object.key);
        let (_, folder_name) = split_key(folder_key);
        if let Some(day) = day::day_of(folder_name) {
            let folder = by_key
                .entry(folder_key.into())
                .or_insert_with(|| DayFolder {
                    day: day.into(),
                    key: folder_key.into(),
                    ..DayFolder::default()
                });
            folder.add(name, object.clone());
        } else if day::stem_of(name).is_some() {
            stray = Some(object.key);
        }
    }

    let mut folders: Vec<DayFolder> = by_key.into_values().collect();
    folders.sort_by(|a, b| a.day.cmp(&b.day));
    BucketContents { folders, stray }
}
