//! The running servers, as files under `servers/` in the store.
//!
//! An entry counts for as long as its manager holds its lock, so a crash or a reboot leaves nothing that matters. No pid
//! from here is ever signalled: a server is stopped by asking its manager.

use std::fs::File;
use std::path::PathBuf;

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_exporter::files::{self, Contention, Durability};
use mcp_trace_exporter::store::StoreDir;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) port: u16,
    pub(super) token: String,
}

/// One name's place in the registry.
pub(super) struct Slot {
    pub(super) name: String,
    dir: PathBuf,
}

impl Slot {
    pub(super) fn new(store: &StoreDir, name: &str) -> Result<Self> {
        let is_safe = |c: char| c.is_ascii_alphanumeric() || "-_.@".contains(c);
        if !(1..=64).contains(&name.len())
            || !name.chars().all(is_safe)
            || name.starts_with(['.', '-'])
        {
            bail!(
                "{name:?} cannot name a server; use up to 64 letters, digits, dashes, dots and underscores"
            );
        }
        Ok(Self {
            name: name.into(),
            dir: store.dir().join("servers"),
        })
    }

    pub(super) fn all(store: &StoreDir) -> Result<Vec<Self>> {
        let names = files::list(&store.dir().join("servers"))?;
        Ok(names
            .iter()
            .filter_map(|(file, _)| Self::new(store, file.strip_suffix(".json")?).ok())
            .collect())
    }

    fn path(&self, ending: &str) -> PathBuf {
        self.dir.join(format!("{}.{ending}", self.name))
    }

    /// The file that `curl -H @FILE` takes, which keeps the token out of command lines.
    pub(super) fn header_path(&self) -> PathBuf {
        self.path("header")
    }

    /// Takes the name for as long as the file is held. `None` means that a manager has it.
    pub(super) fn claim(&self) -> Result<Option<File>> {
        files::create_dir(&self.dir)?;
        // Claims take turns, so that one which only clears a stale entry is not mistaken for a manager.
        let _turn = files::lock_file(&self.dir.join("registry.turn"), Contention::Wait)?;
        let claim = files::lock_file(&self.path("lock"), Contention::Yield)?;
        claim.as_ref().map(|_| self.clear()).transpose()?;
        Ok(claim)
    }

    pub(super) fn publish(&self, entry: &Entry) -> Result<()> {
        files::remove(&self.path("last"))?;
        files::replace(
            &self.header_path(),
            format!("Authorization: Bearer {}\n", entry.token).as_bytes(),
            Durability::Process,
        )?;
        files::replace(
            &self.path("json"),
            &serde_json::to_vec(entry).context("cannot encode an entry")?,
            Durability::Process,
        )
    }

    pub(super) fn clear(&self) -> Result<()> {
        files::remove(&self.path("json")).and(files::remove(&self.header_path()))
    }

    /// Leaves word of how the server ended, for whoever calls it next.
    pub(super) fn leave_word(&self, text: &str) {
        let _ = files::replace(&self.path("last"), text.as_bytes(), Durability::Process);
    }

    pub(super) fn is_held(&self) -> bool {
        files::is_locked(&self.path("lock"))
    }

    /// The entry of a living manager. A dead one's is cleared.
    pub(super) fn entry(&self) -> Result<Entry> {
        let Self { name, dir } = self;
        if self.path("json").exists() {
            let _turn = files::lock_file(&dir.join("registry.turn"), Contention::Wait)?;
            if !self.is_held() {
                self.clear()?;
                self.leave_word("its manager was killed, or the machine was restarted");
            }
        }
        match (
            std::fs::read(self.path("json")),
            std::fs::read_to_string(self.path("last")),
        ) {
            (Ok(bytes), _) => serde_json::from_slice(&bytes).cannot("read", &self.path("json")),
            (_, Err(_)) if self.is_held() => bail!("{name} is still starting"),
            (_, Ok(word)) => {
                bail!(
                    "{name} is no longer running: {word}\n`mcp-trace server start {name}`, with its command or configuration, starts it again"
                )
            }
            _ => bail!(
                "no server named {name} is running in {}; `mcp-trace server start {name} -- COMMAND` starts one",
                dir.display()
            ),
        }
    }
}

/// Removes the word left about deleted sessions, which quotes their servers' stderr.
pub(crate) fn forget(
    store: &StoreDir,
    sessions: &std::collections::BTreeSet<String>,
) -> Result<()> {
    let is_about_one = |path: &PathBuf| {
        std::fs::read_to_string(path).is_ok_and(|word| sessions.iter().any(|id| word.contains(id)))
    };
    let words = files::list(&store.dir().join("servers"))?
        .into_iter()
        .filter(|(name, path)| name.ends_with(".last") && is_about_one(path));
    words
        .into_iter()
        .try_for_each(|(_, path)| files::remove(&path))
}
