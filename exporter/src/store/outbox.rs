//! Which of the store's files have yet to go up to a bucket.
//!
//! `uploads/` has a folder for each bucket, called its *outbox*:
//!
//! | File | Holds |
//! |---|---|
//! | `bucket` | the bucket's URL |
//! | `DAY_STEM.waiting` | nothing until an upload is tried, and from then on the stem that the file has in the bucket |
//! | `DAY_STEM.dropped` | the same, once the file was removed before it had gone up |
//!
//! A note is made before its file enters the store, and is removed once the bucket has the file. While
//! it is there, the file is not merged. What a merge makes has no note, so no row goes up twice.

use std::fs::{self, File, TryLockError};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::ids::stable_hash;
use serde::Serialize;

use super::day::{self, DataFile};
use super::dir::StoreDir;
use super::in_bucket;
use crate::bucket::{Bucket, Failure};
use crate::files::{self, BoundedFile, Durability};
use crate::journal::SavedBucket;

const URL_FILE: &str = "bucket";
const WAITING: &str = ".waiting";
const DROPPED: &str = ".dropped";
/// A note that has been without its file for this long will never get one.
const FILE_OVERDUE_AFTER: Duration = Duration::from_secs(3600);
const DROPPED_KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);

/// What waits for one bucket. The fields are the keys of the command's JSON.
#[derive(Serialize)]
pub struct UploadStatus {
    /// The bucket's URL.
    pub bucket: String,
    /// The files that have yet to go up.
    pub waiting_files: u64,
    /// Their size.
    pub waiting_bytes: u64,
    /// The files that were removed in the last 30 days before they had gone up.
    pub dropped_files: u64,
}

/// The notes for one bucket.
#[derive(PartialEq)]
pub(crate) struct Outbox {
    dir: PathBuf,
}

/// The note of a file that has yet to go up.
pub(crate) struct WaitingFile {
    day: String,
    stem: String,
    note: PathBuf,
}

/// What came of an attempt to send one file.
pub(crate) enum Upload {
    /// The bucket has it.
    Done,
    /// Another process is sending it.
    Busy,
    /// It has been sent or removed meanwhile, or has yet to enter the store.
    NothingToSend,
    /// Something is wrong on this machine, with this file.
    Unreadable(Error),
    /// Something is wrong with the bucket, or on the way there.
    Refused(Failure),
}

impl StoreDir {
    /// The outbox of the bucket with this id.
    pub(crate) fn outbox(&self, bucket_id: &str) -> Outbox {
        // The id may come from a file, and must not lead out of the directory.
        let name = format!("{:016x}", stable_hash(bucket_id.as_bytes()));
        Outbox {
            dir: self.uploads_dir().join(name),
        }
    }

    pub(crate) fn outboxes(&self) -> Result<Vec<Outbox>> {
        let mut outboxes = Vec::new();
        for (_, dir) in files::list(&self.uploads_dir())? {
            if files::is_dir(&dir)? {
                outboxes.push(Outbox { dir });
            }
        }
        Ok(outboxes)
    }

    /// Notes that a file which is about to enter the store is for a bucket.
    pub(crate) fn note_for_upload(
        &self,
        bucket: &SavedBucket,
        day: &str,
        stem: &str,
    ) -> Result<WaitingFile> {
        let outbox = self.outbox(&bucket.id);
        let url_file = outbox.dir.join(URL_FILE);
        if !files::exists(&url_file)? {
            files::create_dir(&outbox.dir)?;
            files::replace(&url_file, bucket.url.as_bytes(), Durability::PowerCut)?;
            files::sync_dir(&self.uploads_dir());
        }

        let waiting = outbox.note_for(day, stem);
        files::private()
            .open(&waiting.note)
            .cannot("create", &waiting.note)?;
        files::sync_dir(&outbox.dir);
        Ok(waiting)
    }

    /// The note of a file, if it has yet to go up.
    pub(super) fn note_of(&self, file: &DataFile) -> Result<Option<WaitingFile>> {
        for outbox in self.outboxes()? {
            let waiting = outbox.note_for(&file.day, &file.stem);
            if files::exists(&waiting.note)? {
                return Ok(Some(waiting));
            }
        }
        Ok(None)
    }

    /// Has the files that wait for one URL wait for another bucket, or for that URL on another service.
    /// Returns how many there were.
    pub fn redirect_uploads(&self, old_url: &str, bucket: &Bucket) -> Result<u64> {
        let saved = SavedBucket::of(bucket);
        let mut moved = 0;
        for outbox in self.outboxes()? {
            if outbox.url()? != old_url || outbox == self.outbox(&saved.id) {
                continue;
            }
            for waiting in outbox.waiting()? {
                let new = self.note_for_upload(&saved, &waiting.day, &waiting.stem)?;
                // It may be the same bucket by another name, and the note says what has been tried.
                fs::rename(&waiting.note, &new.note).cannot("rename", &waiting.note)?;
                moved += 1;
            }
        }
        Ok(moved)
    }

    /// What waits for each bucket that anything waits for, or that has lost a file.
    pub fn upload_statuses(&self) -> Result<Vec<UploadStatus>> {
        let mut statuses = Vec::new();
        for outbox in self.outboxes()? {
            statuses.push(outbox.status(self)?);
        }
        statuses.retain(|status| status.waiting_files > 0 || status.dropped_files > 0);
        Ok(statuses)
    }

    fn uploads_dir(&self) -> PathBuf {
        self.dir.join("uploads")
    }
}

impl Outbox {
    fn note_for(&self, day: &str, stem: &str) -> WaitingFile {
        WaitingFile {
            day: day.into(),
            stem: stem.into(),
            note: self.dir.join(format!("{day}_{stem}{WAITING}")),
        }
    }

    /// The oldest day first.
    pub(crate) fn waiting(&self) -> Result<Vec<WaitingFile>> {
        let mut waiting = Vec::new();
        for (name, _) in files::list(&self.dir)? {
            if let Some(day_and_stem) = name.strip_suffix(WAITING)
                && let Some((day, stem)) = day_and_stem.split_once('_')
            {
                waiting.push(self.note_for(day, stem));
            }
        }
        Ok(waiting)
    }

    fn url(&self) -> Result<String> {
        let url = files::read(&self.dir.join(URL_FILE))?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&url).into())
    }

    pub(crate) fn status(&self, store: &StoreDir) -> Result<UploadStatus> {
        let mut status = UploadStatus {
            bucket: self.url()?,
            waiting_files: 0,
            waiting_bytes: 0,
            dropped_files: self.count_dropped()?,
        };
        for waiting in self.waiting()? {
            let path = waiting.path(store);
            if let Some(metadata) = files::optional(fs::metadata(&path)).cannot("read", &path)? {
                status.waiting_files += 1;
                status.waiting_bytes += metadata.len();
            }
        }
        Ok(status)
    }

    /// Forgets those that are too old on the way.
    fn count_dropped(&self) -> Result<u64> {
        let mut count = 0;
        for (name, path) in files::list(&self.dir)? {
            if !name.ends_with(DROPPED) {
                continue;
            }
            if files::is_older_than(&path, DROPPED_KEPT_FOR) {
                let _ = files::remove(&path);
            } else {
                count += 1;
            }
        }
        Ok(count)
    }
}

impl WaitingFile {
    fn path(&self, store: &StoreDir) -> PathBuf {
        day::file_path(store, &self.day, &self.stem)
    }

    /// Sends the file, unless the bucket has had it, and removes the note.
    pub(crate) fn upload(&self, store: &StoreDir, bucket: &Bucket) -> Upload {
        self.try_to_upload(store, bucket)
            .unwrap_or_else(Upload::Unreadable)
    }

    fn try_to_upload(&self, store: &StoreDir, bucket: &Bucket) -> Result<Upload> {
        let opened = File::options().read(true).write(true).open(&self.note);
        let Some(mut note) = files::optional(opened).cannot("open", &self.note)? else {
            return Ok(Upload::NothingToSend);
        };
        match note.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(Upload::Busy),
            Err(TryLockError::Error(error)) => return Err(error).cannot("lock", &self.note),
        }
        let Some(bytes) = files::read(&self.path(store))? else {
            return self.check_absence(store);
        };

        let mut earlier_stem = String::new();
        note.read_to_string(&mut earlier_stem)
            .cannot("read", &self.note)?;
        let mut note = BoundedFile::new(note);
        let sent = if earlier_stem.is_empty() {
            // A full disk must not keep the file from the one place where it is safe.
            let _ = note.write_all(self.stem.as_bytes());
            in_bucket::upload(bucket, &self.day, &self.stem, bytes.into())
        } else {
            self.upload_again(bucket, &earlier_stem, bytes)
        };
        if let Err(failure) = sent {
            return Ok(Upload::Refused(failure));
        }
        self.forget()?;
        Ok(Upload::Done)
    }

    fn upload_again(&self, bucket: &Bucket, stem: &str, bytes: Vec<u8>) -> Result<(), Failure> {
        if in_bucket::has_gone_up(bucket, &self.day, stem)? {
            return Ok(());
        }
        in_bucket::upload(bucket, &self.day, stem, bytes.into())
    }

    /// For a note whose file is not there.
    fn check_absence(&self, store: &StoreDir) -> Result<Upload> {
        if !files::is_older_than(&self.note, FILE_OVERDUE_AFTER) {
            return Ok(Upload::NothingToSend);
        }
        self.count_as_dropped()?;
        let path = self.path(store);
        Ok(Upload::Unreadable(Error::new(format_args!(
            "{} was removed before it had gone up",
            path.display()
        ))))
    }

    pub(super) fn forget(&self) -> Result<()> {
        files::remove(&self.note)
    }

    /// This writes nothing, and so works on a full disk.
    pub(super) fn count_as_dropped(&self) -> Result<()> {
        let dropped = self.note.with_extension(&DROPPED[1..]);
        files::optional(fs::rename(&self.note, &dropped)).cannot("rename", &self.note)?;
        set_changed_now(&dropped);
        Ok(())
    }

    /// Has the file that is about to take this one's place wait too. It goes up under the same name,
    /// in case this one has got there.
    pub(super) fn hand_on_to(&self, new_stem: &str) -> Result<()> {
        let mut stem_in_bucket = files::read(&self.note)?.unwrap_or_default();
        if stem_in_bucket.is_empty() {
            stem_in_bucket = self.stem.clone().into_bytes();
        }
        let note = self
            .note
            .with_file_name(format!("{}_{new_stem}{WAITING}", self.day));
        files::replace(&note, &stem_in_bucket, Durability::PowerCut)
    }
}

fn set_changed_now(path: &Path) {
    if let Ok(file) = File::options().write(true).open(path) {
        let _ = file.set_modified(SystemTime::now());
    }
}
