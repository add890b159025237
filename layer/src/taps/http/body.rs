//! A body that shows each frame to the recorder before passing it on.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use mcp_trace_exporter::system::lock;

use crate::shield::shielded;

/// The largest request that we read if the service does not.
const MAX_UNREAD_BYTES: u64 = 1 << 20;

/// Is shown the bytes of a body. If it is dropped before its `end`, the body was cut off.
pub(super) trait BodyWatcher: Send + Sync {
    fn data(&mut self, bytes: &[u8]);

    /// Takes the last bytes, of which there may be none.
    fn end(&mut self, last_bytes: &[u8]);
}

struct WatchedBody<B> {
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
            Some(Err(_)) => self.watcher = None,
            None => self.show_end(&[]),
        }
        Poll::Ready(polled)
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

    fn show_end(&mut self, last_bytes: &[u8]) {
        if let Some(mut watcher) = self.watcher.take() {
            shielded(|| watcher.end(last_bytes));
        }
    }
}

/// Where a request's body goes when the service drops it before its end.
pub(super) struct UnreadBody<B> {
    rest: Arc<Mutex<Option<WatchedBody<B>>>>,
}

impl<B: Body<Data = Bytes>> UnreadBody<B> {
    /// Reads what the service left, if it left anything, so that the watcher sees it.
    pub(super) async fn read_to_end(self) {
        let Some(mut rest) = lock(&self.rest).take() else {
            return;
        };
        while rest.watcher.is_some() {
            let _ = std::future::poll_fn(|task| rest.poll_frame(task)).await;
        }
    }
}

/// A request's or a response's body behind [`http_layer`](crate::http_layer). Its frames are those
/// of the body inside.
pub struct TapBody<B> {
    /// `None` only while it is dropped.
    watched: Option<WatchedBody<B>>,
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

    /// Arranges to get the body back if the service drops it. `None` for a large body, and for
    /// one of unknown length, which may be a stream.
    pub(super) fn keep_if_dropped(&mut self) -> Option<UnreadBody<B>> {
        let length = self.size_hint().upper()?;
        if length > MAX_UNREAD_BYTES {
            return None;
        }

        let rest = Arc::new(Mutex::new(None));
        self.unread = Some(UnreadBody { rest: rest.clone() });
        Some(UnreadBody { rest })
    }
}

impl<B> Drop for TapBody<B> {
    fn drop(&mut self) {
        if let Some(watched) = self.watched.take()
            && watched.watcher.is_some()
            && let Some(unread) = &self.unread
        {
            *lock(&unread.rest) = Some(watched);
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
        match &mut self.watched {
            Some(watched) => watched.poll_frame(task),
            None => Poll::Ready(None),
        }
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
