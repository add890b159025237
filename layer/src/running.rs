//! What a [`Recorder`](crate::Recorder), its layers and its taps all hold on to.

use std::sync::Arc;

use tracing_subscriber::filter::Targets;

use crate::context::RecorderContext;
use crate::session::{ProcessSession, SessionScope, SharedSessions};

const SHUT_DOWN: &str = "the recorder was shut down";

/// A recorder that is on. Where recording is off, its holders have `None` in its place.
pub(crate) struct RunningRecorder {
    pub(crate) context: Arc<RecorderContext>,
    pub(crate) shared_sessions: Arc<SharedSessions>,
    pub(crate) process_session: ProcessSession,
    /// Which of the application's spans and logs are kept.
    pub(crate) log_filter: Targets,
}

impl RunningRecorder {
    pub(crate) fn new(context: RecorderContext, log_filter: Targets) -> Self {
        let context = Arc::new(context);
        Self {
            shared_sessions: Arc::new(SharedSessions::new(context.clone())),
            process_session: ProcessSession::new(context.clone()),
            context,
            log_filter,
        }
    }

    /// Where to record something that happens outside any call.
    pub(crate) fn scope_outside_calls(&self) -> SessionScope {
        SessionScope::top(self.process_session.get())
    }

    /// Whether a scope is in one of this recorder's sessions. A process may have several recorders.
    pub(crate) fn owns(&self, scope: &SessionScope) -> bool {
        std::ptr::eq(scope.context(), &*self.context)
    }

    pub(crate) fn shutdown(&self) {
        self.process_session.end(SHUT_DOWN);
        self.context.pipeline.shutdown();
    }
}

impl Drop for RunningRecorder {
    fn drop(&mut self) {
        self.process_session.end(SHUT_DOWN);
    }
}
