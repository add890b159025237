//! What has kept work on a bucket from being whole: a change by another process, or an outage.
//!
//! A reader goes on past a file that it cannot read. Nobody can lock a bucket, though, so a file that
//! has gone has most likely been merged into another, and the right answer is to start again.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use mcp_trace_core::bail;
use mcp_trace_core::error::{Error, Result};

use super::{Failure, FailureKind};
use crate::system::lock;

const MAX_ATTEMPTS: u32 = 20;
/// The pause grows by this much with each attempt, so that whoever is ahead gets to its end.
const PAUSE_STEP: Duration = Duration::from_millis(50);
/// For this long after an outage, reads fail without a request. There may be thousands to come.
const OUTAGE_MEMORY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Trouble {
    times_overtaken: Mutex<u64>,
    last_outage: Mutex<Option<Outage>>,
}

struct Outage {
    error: Error,
    /// When a request last failed.
    noticed: Instant,
    /// When a read last failed, with a request or without.
    felt: Instant,
}

impl Trouble {
    /// Takes note of a read that has failed.
    pub(super) fn note(&self, failure: &Failure) {
        match failure.kind {
            FailureKind::Missing => self.note_overtaken(),
            FailureKind::Other => {
                *lock(&self.last_outage) = Some(Outage {
                    error: failure.error.clone(),
                    noticed: Instant::now(),
                    felt: Instant::now(),
                });
            }
            // These say nothing about any other object.
            FailureKind::Denied | FailureKind::Taken => {}
        }
    }

    pub(super) fn note_overtaken(&self) {
        *lock(&self.times_overtaken) += 1;
    }

    pub(super) fn check_recent_outage(&self) -> Result<()> {
        if let Some(outage) = &mut *lock(&self.last_outage)
            && outage.noticed.elapsed() < OUTAGE_MEMORY
        {
            outage.felt = Instant::now();
            return Err(outage.error.clone());
        }
        Ok(())
    }

    pub(super) fn until_undisturbed<T>(
        &self,
        url: &str,
        mut work: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        for attempt in 0..MAX_ATTEMPTS {
            thread::sleep(PAUSE_STEP * attempt);
            let began = Instant::now();
            let overtaken_before = *lock(&self.times_overtaken);
            let result = work();

            if let Some(outage) = &*lock(&self.last_outage)
                && outage.felt >= began
            {
                return Err(outage.error.clone());
            }
            if *lock(&self.times_overtaken) == overtaken_before {
                return result;
            }
        }
        bail!("other processes keep replacing the files of {url}; try again when they have ended");
    }
}
