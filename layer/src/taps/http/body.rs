//! A body that shows each frame to the recorder before passing it on.

use std::pin::Pin;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use http::StatusCode;
use http_body::{Body, Frame, SizeHint};
use mcp_trace_exporter::system::lock;

use crate::shield::shielded;

/// The largest request that we read if the service does not.
const MAX_UNREAD_BYTES: u64 = 1 << 20;

/// Is shown the bytes of a body. If it is dropped before its `end`, its reader has left.
pub(super) trait BodyWatcher: Send + Sync {
    fn data(&mut self, bytes: &[u8]);

    /// Takes the last bytes, of which there may be none.
    fn end(&mut self, last_bytes: &[u8]);

    /// Comes in place of the end.
    fn fail(&mut self, _fault: BodyFault) {}
}

/// Why a body was not seen to its end.
#[derive(Clone, Copy)]
pub(super) enum BodyFault {
    /// Its sender failed.
    BrokeOff,
    /// Its compression is unknown or damaged.
    Unreadable,
}

pub(super) struct WatchedBody<B> {
    body: Pin<Box<B>>,
    /// `None` once the body has ended or failed, or if it is not recorded.
    watcher: Option<Box<dyn BodyWatcher>>,
}

impl<B: Body<Data = Bytes>> WatchedBody<B> {
    fn poll_frame(
        &mut self,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let polled = ready!(self.body.as_mut().poll_frame(task));
        match &polled {
            Some(Ok(frame)) => self.show_frame(frame),
            Some(Err(_)) => self.show_failure(),
            None => self.show_end(&[]),
        }
        Poll::Ready(polled)
    }

    /// Reads on to the end, only for the watcher to see it.
    pub(super) fn poll_end(&mut self, task: &mut Context<'_>) -> Poll<()> {
        while self.watcher.is_some() {
            ready!(self.poll_frame(task));
        }
        Poll::Ready(())
    }

    fn show_frame(&mut self, frame: &Frame<Bytes>) {
        let bytes: &[u8] = match frame.data_ref() {
            Some(bytes) => bytes,
            None => &[],
        };
        // A body of known length is not polled again after its last frame, and it must be
        // recorded before that frame is sent.
        if self.body.is_end_stream() {
            self.show_end(bytes);
        } else if let Some(watcher) = &mut self.watcher {
            shielded(|| watcher.data(bytes));
        }
    }

    fn show_failure(&mut self) {
        if let Some(mut watcher) = self.watcher.take() {
            shielded(|| watcher.fail(BodyFault::BrokeOff));
        }
    }

    fn show_end(&mut self, last_bytes: &[u8]) {
        if let Some(mut watcher) = self.watcher.take() {
            shielded(|| watcher.end(last_bytes));
        }
    }
}

/// Where a request's body is. A channel alone would do, but making one for each request is slow.
enum Whereabouts<B> {
    /// The service has it. If it drops it, it goes to whoever waits at the other end.
    WithService(Option<Sender<WatchedBody<B>>>),
    Dropped(WatchedBody<B>),
    Ended,
}

/// What becomes of a request's body, seen from its reply.
pub(super) struct UnreadBody<B> {
    whereabouts: Arc<Mutex<Whereabouts<B>>>,
}

/// A request's body that has not ended when its reply begins.
pub(super) enum LateBody<B> {
    Dropped(WatchedBody<B>),
    /// The service still has it, as a proxy does whose upstream answers early.
    Held(Receiver<WatchedBody<B>>),
}

impl<B: Body<Data = Bytes>> UnreadBody<B> {
    /// Reads what the service left, as far as that has arrived. Returns the body if more is to
    /// come.
    pub(super) fn read_without_waiting(self, status: StatusCode) -> Option<LateBody<B>> {
        let mut whereabouts = lock(&self.whereabouts);
        match std::mem::replace(&mut *whereabouts, Whereabouts::Ended) {
            Whereabouts::Dropped(mut rest) => {
                drop(whereabouts);
                let polled = rest.poll_end(&mut Context::from_waker(Waker::noop()));
                polled.is_pending().then_some(LateBody::Dropped(rest))
            }
            // A reply that is no refusal may be a stream, which is recorded as it passes.
            Whereabouts::WithService(_) if !status.is_success() => {
                let (sender, receiver) = mpsc::channel();
                *whereabouts = Whereabouts::WithService(Some(sender));
                Some(LateBody::Held(receiver))
            }
            _ => None,
        }
    }
}

impl<B> UnreadBody<B> {
    fn note_end(self) {
        *lock(&self.whereabouts) = Whereabouts::Ended;
    }

    fn hand_back(self, body: WatchedBody<B>) {
        let mut whereabouts = lock(&self.whereabouts);
        match &*whereabouts {
            Whereabouts::WithService(None) => *whereabouts = Whereabouts::Dropped(body),
            Whereabouts::WithService(Some(waiting)) => drop(waiting.send(body)),
            Whereabouts::Dropped(_) | Whereabouts::Ended => {}
        }
    }
}

/// A request's or a response's body behind [`http_layer`](crate::http_layer). Its frames are those
/// of the body inside.
///
/// ```
/// use axum::body::Body;
///
/// // Where a framework wants its own type of body:
/// fn into_axum(response: http::Response<mcp_trace::TapBody<Body>>) -> http::Response<Body> {
///     response.map(Body::new)
/// }
/// ```
pub struct TapBody<B> {
    /// `None` only while it is dropped.
    watched: Option<WatchedBody<B>>,
    /// Where the body goes if it is dropped before its end.
    unread: Option<UnreadBody<B>>,
}

impl<B> std::fmt::Debug for TapBody<B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TapBody").finish_non_exhaustive()
    }
}

impl<B: Body<Data = Bytes>> TapBody<B> {
    pub(super) fn new(body: B, watcher: Option<Box<dyn BodyWatcher>>) -> Self {
        let mut watched = WatchedBody {
            body: Box::pin(body),
            watcher,
        };
        // An empty body may never be polled.
        if watched.body.is_end_stream() {
            watched.show_end(&[]);
        }
        Self {
            watched: Some(watched),
            unread: None,
        }
    }

    /// Arranges to get the body back if the service drops it. `None` for a body that is empty or
    /// large, and for one of unknown length, which may be a stream.
    pub(super) fn keep_if_dropped(&mut self) -> Option<UnreadBody<B>> {
        let length = self.size_hint().upper()?;
        if length == 0 || length > MAX_UNREAD_BYTES {
            return None;
        }

        let whereabouts = Arc::new(Mutex::new(Whereabouts::WithService(None)));
        self.unread = Some(UnreadBody {
            whereabouts: whereabouts.clone(),
        });
        Some(UnreadBody { whereabouts })
    }
}

impl<B> Drop for TapBody<B> {
    fn drop(&mut self) {
        let Some(unread) = self.unread.take() else {
            return;
        };
        match self.watched.take() {
            Some(watched) if watched.watcher.is_some() => unread.hand_back(watched),
            _ => unread.note_end(),
        }
    }
}

impl<B: Body<Data = Bytes>> Body for TapBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let Some(watched) = &mut self.watched else {
            return Poll::Ready(None);
        };
        let polled = watched.poll_frame(task);
        if watched.watcher.is_none()
            && let Some(unread) = self.unread.take()
        {
            unread.note_end();
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        match &self.watched {
            Some(watched) => watched.body.is_end_stream(),
            None => true,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.watched {
            Some(watched) => watched.body.size_hint(),
            None => SizeHint::default(),
        }
    }
}
