//! What every session and call of one recorder has in common.

use std::hash::{Hash, Hasher};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use mcp_trace_core::capture::ContentKind;
use mcp_trace_core::conversation::{Claim, Rule};
use mcp_trace_core::ids::{SpanId, TraceId};
use mcp_trace_core::redact::Redactor;
use mcp_trace_core::units;
use mcp_trace_exporter::otlp::Sampling;
use mcp_trace_exporter::pipeline::Pipeline;
use siphasher::{sip, sip128};

use crate::config::{Policy, Surroundings};
use crate::pairing::MAX_NAME_BYTES;
use crate::{ancestry, proxied};

type HashKey = [u8; 16];

/// A recorder's rules, and the pipeline that its rows go into.
pub(crate) struct RecorderContext {
    pub(crate) pipeline: Pipeline,
    pub(crate) policy: Policy,
    pub(crate) redactor: Redactor,
    pub(crate) sampling: Sampling,
    pub(crate) surroundings: Surroundings,
    /// That of all which this process does as a client.
    pub(crate) own_claim: Option<Claim>,
    /// The number of requests that wait for an answer, on all channels together.
    pub(crate) pending_calls: AtomicUsize,
    /// Whether there has been a panic that the process does not survive.
    pub(crate) has_panicked_fatally: AtomicBool,
    has_seen_opentelemetry: AtomicBool,
    /// Unless one was configured, it is read from the store when it is first needed.
    hash_key: OnceLock<HashKey>,
}

impl RecorderContext {
    pub(crate) fn new(
        pipeline: Pipeline,
        policy: Policy,
        redactor: Redactor,
        sampling: Sampling,
        surroundings: Surroundings,
        session_key: Option<&str>,
    ) -> Self {
        let hash_key = match session_key {
            Some(text) => OnceLock::from(key_from_text(text)),
            None => OnceLock::new(),
        };
        Self {
            pipeline,
            policy,
            redactor,
            sampling,
            surroundings,
            own_claim: ancestry::own_identity().map(|identity| Claim::by_process(&identity)),
            pending_calls: AtomicUsize::new(0),
            has_panicked_fatally: AtomicBool::new(false),
            has_seen_opentelemetry: AtomicBool::new(false),
            hash_key,
        }
    }

    /// The best claim that the variables make.
    pub(crate) fn claim_by_environment(&self) -> Option<Claim> {
        let Some(name) = &self.surroundings.conversation_name else {
            return self.surroundings.claim_by_trace();
        };
        let mut claim = Claim::by_name(Rule::Variable, name);
        claim.name = self.storable_name(name);
        Some(claim)
    }

    /// A conversation's name is stored only where text is, and masked.
    pub(crate) fn storable_name(&self, name: &str) -> Option<String> {
        if !self.policy.capture.keeps(ContentKind::Text, || false) {
            return None;
        }
        Some(units::prefix(&self.redactor.masked(name), MAX_NAME_BYTES).to_owned())
    }

    /// Whether any of the application's spans has turned out to be an OpenTelemetry span too.
    #[inline]
    pub(crate) fn has_seen_opentelemetry(&self) -> bool {
        self.has_seen_opentelemetry.load(Relaxed)
    }

    pub(crate) fn note_opentelemetry(&self) {
        self.has_seen_opentelemetry.store(true, Relaxed);
    }

    #[cfg(feature = "http")]
    pub(crate) fn mask_error_text(&self, text: &str) -> String {
        match self.redactor.mask_field("error", text) {
            Some(masked) => masked.content,
            None => text.to_owned(),
        }
    }

    /// The value of [`proxied::HEADER`]. Only a holder of the store's key can make it, so no client
    /// can turn recording off.
    pub(crate) fn proxy_pass(&self) -> String {
        self.derive_id(proxied::HEADER)
    }

    /// A session id from which its ingredients cannot be read back.
    pub(crate) fn derive_id(&self, ingredients: impl Hash) -> String {
        SpanId(self.keyed_hash(ingredients)).to_string()
    }

    /// A hash on which all processes with the same key agree.
    pub(crate) fn keyed_hash(&self, ingredients: impl Hash) -> u64 {
        let key = self.hash_key.get_or_init(|| self.key_of_store());
        let mut hasher = sip::SipHasher24::new_with_key(key);
        ingredients.hash(&mut hasher);
        hasher.finish()
    }

    /// The store's key, which is made if there is none yet.
    fn key_of_store(&self) -> HashKey {
        // The weaker random bytes stay only if the system has none to give.
        let mut new_key = TraceId::random().0.to_le_bytes();
        let _ = getrandom::fill(&mut new_key);

        // A store that cannot be written has been reported already.
        let stored_key = self.pipeline.store().session_key(new_key);
        stored_key.unwrap_or(new_key)
    }
}

fn key_from_text(text: &str) -> HashKey {
    sip128::SipHasher24::new().hash(text.as_bytes()).as_bytes()
}
