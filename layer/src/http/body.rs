//! A body that shows each frame to the recorder before passing it on.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use crate::recorder::shielded;

/// What watches a body. One that is dropped before its end was cut off.
pub(super) trait Watcher: Send + Sync {
    fn data(&mut self, bytes: &[u8]);
    fn end(&mut self);
}

/// A request's or a response's body behind [`http_layer`](crate::http_layer). Its frames are those of the body inside.
pub struct TapBody<B: Body> {
    inner: Pin<Box<B>>,
    watcher: Option<Box<dyn Watcher>>,
    read_ahead: VecDeque<Result<Frame<Bytes>, B::Error>>,
    has_ended: bool,
}

// The inner body is boxed, and nothing else is ever pinned.
impl<B: Body> Unpin for TapBody<B> {}

impl<B: Body> std::fmt::Debug for TapBody<B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TapBody").finish_non_exhaustive()
    }
}

impl<B: Body<Data = Bytes>> TapBody<B> {
    pub(super) fn new(inner: B, watcher: Option<Box<dyn Watcher>>) -> Self {
        let mut body = Self { inner: Box::pin(inner), watcher, read_ahead: VecDeque::new(), has_ended: false };
        body.notice_end();
        body
    }

    /// A body of known length is not polled again after its last frame, and must be recorded before that frame is sent.
    fn notice_end(&mut self) {
        if let Some(mut watcher) = self.watcher.take_if(|_| self.has_ended || self.inner.is_end_stream()) {
            shielded(|| watcher.end());
        }
    }

    fn poll_inner(&mut self, task: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        if self.has_ended {
            return Poll::Ready(None);
        }
        let frame = ready!(self.inner.as_mut().poll_frame(task));
        match (&frame, &mut self.watcher) {
            (Some(Ok(frame)), Some(watcher)) => drop(frame.data_ref().map(|bytes| shielded(|| watcher.data(bytes)))),
            (Some(Err(_)), watcher) => *watcher = None,
            (frame, _) => self.has_ended = frame.is_none(),
        }
        self.notice_end();
        Poll::Ready(frame)
    }

    pub(super) async fn read_ahead(&mut self, max_bytes: usize) {
        let mut bytes = 0;
        while self.watcher.is_some()
            && bytes < max_bytes
            && let Some(frame) = std::future::poll_fn(|task| self.poll_inner(task)).await
        {
            bytes += data_length(&frame).max(64);
            self.read_ahead.push_back(frame);
        }
    }
}

fn data_length<E>(frame: &Result<Frame<Bytes>, E>) -> usize {
    frame.as_ref().ok().and_then(Frame::data_ref).map_or(0, Bytes::len)
}

impl<B: Body<Data = Bytes>> Body for TapBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        self.read_ahead.pop_front().map_or_else(|| self.poll_inner(task), |frame| Poll::Ready(Some(frame)))
    }

    fn is_end_stream(&self) -> bool {
        self.read_ahead.is_empty() && (self.has_ended || self.inner.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        let ahead = self.read_ahead.iter().map(data_length).sum::<usize>() as u64;
        let rest = if self.has_ended { SizeHint::with_exact(0) } else { self.inner.size_hint() };
        let mut hint = SizeHint::new();
        hint.set_lower(rest.lower().saturating_add(ahead));
        rest.upper().inspect(|upper| hint.set_upper(upper.saturating_add(ahead)));
        hint
    }
}
