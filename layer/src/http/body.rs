//! A body that shows each frame to the recorder before passing it on.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use mcp_trace_exporter::system::lock;

use crate::recorder::shielded;

/// The largest request that is read if the service does not. One of unknown length may be a stream, and never is.
const MAX_UNREAD_BYTES: u64 = 1 << 20;

/// What watches a body. One that is dropped before its end was cut off.
pub(super) trait Watcher: Send + Sync {
    fn data(&mut self, bytes: &[u8]);
    /// Takes the last bytes, of which there may be none.
    fn end(&mut self, last: &[u8]);
}

struct Watched<B> {
    body: Pin<Box<B>>,
    watcher: Option<Box<dyn Watcher>>,
}

impl<B: Body<Data = Bytes>> Watched<B> {
    fn poll_frame(
        &mut self,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let frame = ready!(self.body.as_mut().poll_frame(task));
        match &frame {
            // A body of known length is not polled again after its last frame, and must be recorded before that is sent.
            Some(Ok(frame)) => self.show(
                frame.data_ref().map_or(&[], |bytes| bytes),
                self.body.is_end_stream(),
            ),
            Some(Err(_)) => self.watcher = None,
            None => self.show(&[], true),
        }
        Poll::Ready(frame)
    }

    fn show(&mut self, bytes: &[u8], is_last: bool) {
        if let Some(watcher) = &mut self.watcher {
            shielded(|| {
                if is_last {
                    watcher.end(bytes)
                } else {
                    watcher.data(bytes)
                }
            });
        }
        self.watcher.take_if(|_| is_last);
    }
}

/// Where a request's body goes when the service drops it before its end, as one that refuses it by its headers does.
pub(super) struct Unread<B>(Arc<Mutex<Option<Watched<B>>>>);

impl<B: Body<Data = Bytes>> Unread<B> {
    pub(super) async fn read_to_end(self) {
        let Some(mut rest) = lock(&self.0).take() else {
            return;
        };
        while rest.watcher.is_some() {
            std::future::poll_fn(|task| rest.poll_frame(task).map(drop)).await;
        }
    }
}

/// A request's or a response's body behind [`http_layer`](crate::http_layer). Its frames are those of the body inside.
pub struct TapBody<B> {
    /// `None` only while it is dropped.
    watched: Option<Watched<B>>,
    unread: Option<Unread<B>>,
}

impl<B> std::fmt::Debug for TapBody<B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TapBody").finish_non_exhaustive()
    }
}

impl<B: Body<Data = Bytes>> TapBody<B> {
    pub(super) fn new(body: B, watcher: Option<Box<dyn Watcher>>) -> Self {
        let mut watched = Watched {
            body: Box::pin(body),
            watcher,
        };
        if watched.body.is_end_stream() {
            watched.show(&[], true);
        }
        Self {
            watched: Some(watched),
            unread: None,
        }
    }

    pub(super) fn keep_if_unread(&mut self) -> Option<Unread<B>> {
        self.size_hint()
            .upper()
            .filter(|bytes| *bytes <= MAX_UNREAD_BYTES)?;
        Some(Unread(self.unread.insert(Unread(Arc::default())).0.clone()))
    }
}

impl<B> Drop for TapBody<B> {
    fn drop(&mut self) {
        if let (Some(unread), Some(rest)) = (
            &self.unread,
            self.watched.take_if(|watched| watched.watcher.is_some()),
        ) {
            *lock(&unread.0) = Some(rest);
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
        self.watched
            .as_mut()
            .map_or(Poll::Ready(None), |watched| watched.poll_frame(task))
    }

    fn is_end_stream(&self) -> bool {
        self.watched
            .as_ref()
            .is_none_or(|watched| watched.body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        self.watched
            .as_ref()
            .map(|watched| watched.body.size_hint())
            .unwrap_or_default()
    }
}
