//! The upload thread, which sends finished files to the bucket: this process's, and any others in the
//! store that wait for the same one.

use std::time::Duration;

use mcp_trace_core::error::{Error, Result};

use super::context::PipelineContext;
use super::retry;
use crate::bucket::{Bucket, Failure, FailureKind};
use crate::monitor::Topic;
use crate::signal::Signal;
use crate::store::{StoreDir, Upload};

/// What one pass over the waiting files did.
#[derive(Default)]
pub(super) struct UploadPass {
    pub(super) files_sent: u64,
    /// Whether another process was sending one of them.
    pub(super) met_busy_file: bool,
    /// What ended the pass early.
    pub(super) refusal: Option<Failure>,
    /// The files that could not be read.
    pub(super) problems: Vec<Error>,
}

impl UploadPass {
    /// Whether another pass may get further with nobody's help.
    pub(super) fn is_worth_repeating(&self) -> bool {
        match &self.refusal {
            Some(failure) => !matches!(failure.kind, FailureKind::Denied | FailureKind::Missing),
            None => self.met_busy_file,
        }
    }
}

/// Sends the files that wait for a bucket, until one is refused or `is_stopped` says so.
pub(super) fn upload_waiting(
    store: &StoreDir,
    bucket: &Bucket,
    is_stopped: impl Fn() -> bool,
) -> Result<UploadPass> {
    let mut pass = UploadPass::default();
    for waiting in store.outbox(&bucket.id()).waiting()? {
        if is_stopped() || pass.refusal.is_some() {
            break;
        }
        match waiting.upload(store, bucket) {
            Upload::Done => pass.files_sent += 1,
            Upload::Busy => pass.met_busy_file = true,
            Upload::NothingToSend => {}
            Upload::Unreadable(problem) => pass.problems.push(problem),
            Upload::Refused(failure) => pass.refusal = Some(failure),
        }
    }
    Ok(pass)
}

/// Runs until the signal says stop. It is woken whenever files may have entered the store.
pub(super) fn run(context: &PipelineContext, signal: &Signal, bucket: &Bucket) {
    // The client's own spans and logs would reach the application's layers, and come back to us.
    let _tracing_muted = tracing::dispatcher::set_default(&tracing::Dispatch::none());

    let mut failures = 0_u32;
    let mut pause = Duration::ZERO;
    while let Some(round) = signal.next_round(pause) {
        if do_round(context, signal, bucket) {
            failures = 0;
            pause = Duration::ZERO;
        } else {
            pause = retry::backoff(failures);
            failures = failures.saturating_add(1);
            context.save_counters();
            signal.wake();
        }
        signal.finish(round);
    }
}

/// Returns whether nothing is left.
fn do_round(context: &PipelineContext, signal: &Signal, bucket: &Bucket) -> bool {
    let monitor = &context.monitor;
    let upload = || upload_waiting(&context.store, bucket, || signal.is_stopped());
    let pass = match signal.optional_step(upload) {
        Ok(pass) => pass,
        Err(error) => {
            monitor.report(Topic::Store, error);
            return false;
        }
    };

    for problem in &pass.problems {
        monitor.report(Topic::UploadLoss, problem);
    }
    if let Some(Failure { error, .. }) = &pass.refusal {
        monitor.report(
            Topic::Upload,
            format_args!("{error}; files wait in the store"),
        );
    }
    pass.refusal.is_none() && pass.problems.is_empty() && !pass.met_busy_file
}
