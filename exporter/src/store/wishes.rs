//! What each service has asked the store to keep, so that no other's retention removes it.
//!
//! `retention/` has a file for each service, named after a hash of its name. If that name is only a
//! guess, a hash of what it was guessed from follows, since many servers are called `index.js`. A
//! `*.spared` file says what it last cost to apply one retention.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use mcp_trace_core::error::Result;
use mcp_trace_core::ids::stable_hash;

use super::dir::StoreDir;
use super::retention::Retention;
use crate::files::{self, Durability};

const SPARED_NOTE_LIFETIME: Duration = Duration::from_secs(3600);

/// The retention that each service last started with.
#[derive(Default)]
pub(super) struct Wishes {
    by_name_hash: HashMap<String, Retention>,
}

impl Wishes {
    /// Those that keep more than `retention` does, by age or by size.
    pub(super) fn beyond(store: &StoreDir, retention: &Retention) -> Result<Self> {
        let mut by_name_hash = HashMap::<String, Retention>::new();
        for (name, path) in files::list(&store.wishes_dir())? {
            let Some((name_hash, _)) = name.split_once('-') else {
                continue;
            };
            // What a damaged file asked for is not known, so it keeps everything.
            let json = files::read(&path)?.unwrap_or_default();
            let wish: Retention = serde_json::from_slice(&json).unwrap_or_default();

            if !name.ends_with(".tmp") && retention.or_more(&wish) != *retention {
                let known = by_name_hash.entry(name_hash.into()).or_insert(*retention);
                *known = known.or_more(&wish);
            }
        }
        Ok(Self { by_name_hash })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_name_hash.is_empty()
    }

    pub(super) fn of(&self, service: &str) -> Option<&Retention> {
        self.by_name_hash.get(&hash_of(service))
    }
}

impl StoreDir {
    /// Notes what a service wants kept. `source` is the hash of what its name was guessed from.
    pub(crate) fn note_retention(&self, service: &str, source: Option<&str>, wish: &Retention) {
        let name = format!("{}-{}", hash_of(service), source.unwrap_or("named"));
        let path = self.wishes_dir().join(name);
        let json = serde_json::to_vec(wish).unwrap_or_default();
        if std::fs::read(&path).is_ok_and(|noted| noted == json) {
            return;
        }
        // A store that cannot be written is reported by the journal.
        let _ = files::create_dir(&self.wishes_dir());
        let _ = files::replace(&path, &json, Durability::Process);
    }

    /// Notes how many files a retention has just looked into and left.
    pub(crate) fn note_files_spared(&self, retention: &Retention, files: usize) {
        if files > 0 {
            let text = files.to_string();
            let _ = files::replace(
                &self.spared_path(retention),
                text.as_bytes(),
                Durability::Process,
            );
        }
    }

    /// That number, if it was noted within the last hour.
    pub(crate) fn files_spared_lately(&self, retention: &Retention) -> usize {
        let path = self.spared_path(retention);
        if files::age(&path).is_none_or(|age| age > SPARED_NOTE_LIFETIME) {
            return 0;
        }
        let text = std::fs::read_to_string(path).unwrap_or_default();
        text.parse().unwrap_or(0)
    }

    fn spared_path(&self, retention: &Retention) -> PathBuf {
        let name = hash_of(&format!("{retention:?}"));
        self.wishes_dir().join(format!("{name}.spared"))
    }

    fn wishes_dir(&self) -> PathBuf {
        self.dir.join("retention")
    }
}

fn hash_of(service: &str) -> String {
    format!("{:016x}", stable_hash(service.as_bytes()))
}
