//! Decides whether spans that a receiver did not take are sent again: in what size, after what
//! pause, and how often.
//!
//! A transport in `otlp` turns the receiver's answer into a [`Refusal`], and this file says what
//! follows from it. All of it is pure. `docs/otlp.md` gives the same rules for users.

use std::time::Duration;

use crate::otlp::Refusal;

/// The size of a batch, until a receiver refuses one as too large.
pub(super) const MAX_BATCH_BYTES: usize = 2 << 20;
/// After outages a batch still takes 64 KiB.
const MAX_HALVINGS: u32 = 5;
/// gRPC receivers take 4 MiB by default. The rest is for the resource and the framing.
const MAX_SPAN_BYTES: usize = (4 << 20) - (128 << 10);
/// A span that is refused at this size is not refused for its size.
const MIN_SPAN_BYTES: usize = 8 << 10;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A receiver that asks for a longer pause is tried again after this.
const LONGEST_REQUESTED_PAUSE: Duration = Duration::from_secs(3600);

/// A server goes on trying until the spans have waited this long.
pub(super) const BACKLOG_DAYS: u64 = 7;
pub(super) const BACKLOG_LIFETIME: Duration = Duration::from_secs(BACKLOG_DAYS * 86_400);
/// Someone is waiting for a command, so it tries again only this often.
const COMMAND_RETRIES: u32 = 3;
/// For the same reason it gives up on a receiver that asks for a longer pause than this.
const COMMAND_LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A failure that may pass.
#[derive(PartialEq, Debug)]
pub(super) struct Outage {
    pub(super) reason: String,
    /// The pause that the receiver asked for, if it did.
    pub(super) requested_pause: Option<Duration>,
    /// Whether it passes only when someone mends a setting.
    pub(super) needs_operator: bool,
}

/// What follows from a refusal.
#[derive(PartialEq, Debug)]
pub(super) enum RetryDecision {
    /// Send the same spans again after a [`pause`].
    Later(Outage),
    /// Send them again at once, within these limits.
    Smaller(BatchLimits),
    /// Count them as rejected for this reason, and go on with the next.
    Never(String),
}

/// How much a batch held.
#[derive(Clone, Copy)]
pub(super) struct BatchSize {
    pub(super) spans: usize,
    pub(super) bytes: usize,
}

/// How large the next batch may be.
#[derive(Clone, Copy, PartialEq, Debug)]
pub(super) struct BatchLimits {
    /// For all its spans together. A batch has at least one span, whatever its size.
    pub(super) batch_bytes: usize,
    /// The content of a larger span is cut.
    pub(super) span_bytes: usize,
    /// A longer value of an attribute is cut.
    pub(super) value_chars: Option<usize>,
}

impl BatchLimits {
    const LARGEST: Self = Self {
        batch_bytes: MAX_BATCH_BYTES,
        span_bytes: MAX_SPAN_BYTES,
        value_chars: None,
    };

    /// The limits for an attempt. Each earlier failure in a row halves the batches, since a receiver
    /// that limits the rate, or a slow line, may never let a whole one through.
    pub(super) fn for_attempt(earlier_failures: u32, value_chars: Option<usize>) -> Self {
        Self {
            batch_bytes: MAX_BATCH_BYTES >> earlier_failures.min(MAX_HALVINGS),
            value_chars,
            ..Self::LARGEST
        }
    }

    /// The limits after a batch was too large, or `None` if nothing smaller is worth trying.
    ///
    /// A batch is halved until one span is left, and only that span is cut, so that its neighbours
    /// arrive whole.
    fn shrink(mut self, refused: BatchSize) -> Option<Self> {
        // A span can stay over its limit however much is cut. The limit must shrink all the same,
        // or this would not end.
        let refused_bytes = refused.bytes.min(self.span_bytes);
        if refused.spans > 1 {
            self.batch_bytes = refused_bytes / 2;
        } else if refused_bytes > MIN_SPAN_BYTES {
            self.span_bytes = refused_bytes / 2;
        } else {
            return None;
        }
        Some(self)
    }

    /// The limits once a batch is done with. Batches stay as small as they had to be, but each span
    /// gets its chance.
    pub(super) fn for_next_batch(self) -> Self {
        Self {
            span_bytes: MAX_SPAN_BYTES,
            ..self
        }
    }
}

/// Decides what becomes of a batch that was made within `limits`, and refused.
pub(super) fn decide(refusal: Refusal, refused: BatchSize, limits: BatchLimits) -> RetryDecision {
    match refusal {
        Refusal::Later {
            reason,
            requested_pause,
        } => RetryDecision::Later(Outage {
            reason,
            requested_pause,
            needs_operator: false,
        }),
        Refusal::Misconfigured(reason) => RetryDecision::Later(Outage {
            reason,
            requested_pause: None,
            needs_operator: true,
        }),
        Refusal::TooLarge(reason) => match limits.shrink(refused) {
            Some(smaller) => RetryDecision::Smaller(smaller),
            None => RetryDecision::Never(reason),
        },
        Refusal::Final(reason) => RetryDecision::Never(reason),
    }
}

/// How long to wait after an outage. The pause doubles with each earlier failure in a row.
///
/// `jitter` is a random number between 0 and 1. It takes up to half off, so that servers do not all
/// return at once.
pub(super) fn pause(outage: &Outage, earlier_failures: u32, jitter: f64) -> Duration {
    let own_pause = backoff(earlier_failures).mul_f64(0.5 + jitter / 2.0);

    match outage.requested_pause {
        Some(requested) => requested.clamp(own_pause, LONGEST_REQUESTED_PAUSE),
        None => own_pause,
    }
}

/// The pause without a jitter. It is also the one after a bucket has not taken a file.
pub(super) fn backoff(earlier_failures: u32) -> Duration {
    let factor = 2_u32.saturating_pow(earlier_failures);
    FIRST_PAUSE.saturating_mul(factor).min(LONGEST_PAUSE)
}

/// Whether a command such as `export --otlp` tries again after an outage.
pub(super) fn command_tries_again(outage: &Outage, earlier_failures: u32) -> bool {
    let requested_pause = outage.requested_pause.unwrap_or_default();
    !outage.needs_operator
        && earlier_failures < COMMAND_RETRIES
        && requested_pause <= COMMAND_LONGEST_PAUSE
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outage(requested_seconds: Option<u64>) -> Outage {
        Outage {
            reason: "down".into(),
            requested_pause: requested_seconds.map(Duration::from_secs),
            needs_operator: false,
        }
    }

    fn after_too_large(spans: usize, bytes: usize, limits: BatchLimits) -> RetryDecision {
        let refusal = Refusal::TooLarge("too large".into());
        decide(refusal, BatchSize { spans, bytes }, limits)
    }

    #[test]
    fn an_outage_is_tried_again_and_a_final_refusal_is_not() {
        let size = BatchSize {
            spans: 2,
            bytes: 100,
        };
        let later = Refusal::later("down");
        let never = Refusal::Final("bad".into());

        assert_eq!(
            decide(later, size, BatchLimits::LARGEST),
            RetryDecision::Later(outage(None))
        );
        assert_eq!(
            decide(never, size, BatchLimits::LARGEST),
            RetryDecision::Never("bad".into())
        );
    }

    #[test]
    fn a_batch_that_is_too_large_is_halved_and_no_span_is_cut() {
        let halved = BatchLimits {
            batch_bytes: 500,
            ..BatchLimits::LARGEST
        };
        assert_eq!(
            after_too_large(10, 1000, BatchLimits::LARGEST),
            RetryDecision::Smaller(halved)
        );
    }

    #[test]
    fn a_span_that_stays_too_large_is_given_up_in_the_end() {
        let mut limits = BatchLimits::LARGEST;
        let mut attempts = 1;
        while let RetryDecision::Smaller(smaller) = after_too_large(1, 64 << 10, limits) {
            limits = smaller;
            attempts += 1;
        }

        assert_eq!(attempts, 4);
        assert_eq!(limits.span_bytes, MIN_SPAN_BYTES);
        assert_eq!(limits.for_next_batch(), BatchLimits::LARGEST);
    }

    #[test]
    fn the_pause_doubles_up_to_five_seconds() {
        let milliseconds = [0, 1, 2, 4, 5, u32::MAX]
            .map(|failures| pause(&outage(None), failures, 1.0).as_millis());
        assert_eq!(milliseconds, [250, 500, 1000, 4000, 5000, 5000]);
    }

    #[test]
    fn jitter_takes_up_to_half_off() {
        assert_eq!(pause(&outage(None), 2, 0.0), Duration::from_millis(500));
    }

    #[test]
    fn a_receiver_can_lengthen_the_pause_up_to_an_hour_but_not_shorten_it() {
        assert_eq!(pause(&outage(Some(60)), 0, 1.0).as_secs(), 60);
        assert_eq!(pause(&outage(Some(86_400)), 0, 1.0).as_secs(), 3600);
        assert_eq!(pause(&outage(Some(0)), 0, 1.0), FIRST_PAUSE);
    }

    #[test]
    fn a_command_gives_up_after_three_retries_or_at_a_long_pause() {
        assert!(command_tries_again(&outage(Some(30)), 2));
        assert!(!command_tries_again(&outage(None), 3));
        assert!(!command_tries_again(&outage(Some(31)), 0));
    }
}
