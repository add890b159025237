//! One client's conversation with the server, for any transport.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use mcp_trace_core::framing::{Frame, Lines};
use mcp_trace_core::record::Direction;
use mcp_trace_exporter::system::lock;

use crate::call::{Call, current_request};
use crate::recorder::{Core, Recorder, shielded};
use crate::session::{Ending, Scope};
use crate::wire::{Access, Channel, Exchange, Peer, Request};
use mcp_trace_core::mcp::envelope::Envelope;

/// Records one client's session from the bytes that pass, for a transport that has no tap of its own.
///
/// Clones share the session. It ends, and is flushed, when the last one is dropped.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let _recorder = mcp_trace::builder().dir(dir.path()).ignore_env().build()?;
/// let connection = mcp_trace::Connection::new();
/// for call in connection.inbound(br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"look"}}"#) {
///     call.in_scope(|| mcp_trace::state("room", "cellar"));
/// }
/// connection.outbound(br#"{"jsonrpc":"2.0","id":1,"result":{"content":[]}}"#);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Connection(Option<Arc<Open>>);

impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Connection")
            .field(&self.session_id())
            .finish()
    }
}

#[derive(Default)]
struct Stream {
    lines: Lines,
    /// Whether the last message came without its newline, which may still follow.
    owes_newline: bool,
}

struct Open {
    core: Arc<Core>,
    channel: Channel,
    streams: [Mutex<Stream>; 2],
    /// Whether a tap is reading, and has not come to the end of its input.
    expects_input: AtomicBool,
    is_closed: AtomicBool,
}

impl Recorder {
    /// Like [`Connection::new`], for this recorder.
    pub fn connection(&self) -> Connection {
        self.connection_with(Access::Session)
    }

    pub(crate) fn connection_with(&self, access: Access) -> Connection {
        self.open_connection(access, |channel| {
            channel.home().announce(Some("connection"));
            channel
        })
    }

    /// The connection of `mcp-trace run`, whose server may have a tap too.
    #[doc(hidden)]
    pub fn proxy_connection(&self, takes_server_name: bool) -> Connection {
        self.open_connection(Access::Session, |channel| {
            if !takes_server_name {
                channel.home().announce(Some("connection"));
            }
            channel.into_proxy(takes_server_name)
        })
    }

    fn open_connection(
        &self,
        access: Access,
        prepare: impl FnOnce(Channel) -> Channel,
    ) -> Connection {
        Connection(self.core.clone().map(|core| {
            let session = core.ambient.connect();
            let peer = Peer {
                session: (session.id(), "connection"),
                realm: session.id(),
                access,
            };
            let channel = prepare(Channel::new(core.sink.clone(), peer, Some(session)));
            Arc::new(Open {
                core,
                channel,
                streams: Default::default(),
                expects_input: false.into(),
                is_closed: false.into(),
            })
        }))
    }
}

impl Connection {
    /// Starts a session with the installed recorder, else with one set up by the environment.
    #[expect(
        clippy::new_without_default,
        reason = "starting a session is more than a default value"
    )]
    pub fn new() -> Self {
        Recorder::find_or_start().connection()
    }

    /// Takes bytes from the client, before the server acts on them. Returns the calls that they opened.
    ///
    /// Give it one whole message at a time, or any pieces of a stream in which each message ends with a newline.
    pub fn inbound(&self, bytes: &[u8]) -> Vec<Call> {
        let mut calls = Vec::new();
        self.with_open(|open| {
            open.take(Direction::Inbound, bytes, &mut |request| {
                calls.push(Call(Some(request)))
            })
        });
        calls
    }

    /// Takes bytes for the client, before they are sent, in the same way.
    pub fn outbound(&self, bytes: &[u8]) {
        self.with_open(|open| open.take(Direction::Outbound, bytes, &mut drop));
    }

    /// The session's id, which `mcp-trace reconstruct` takes. `None` if recording is off.
    pub fn session_id(&self) -> Option<String> {
        self.0.as_ref().map(|open| open.channel.home().id())
    }

    fn with_open(&self, work: impl FnOnce(&Open)) {
        if let Some(open) = &self.0 {
            shielded(|| work(open));
        }
    }

    /// Takes a piece of a stream of lines. Returns the last request that it opened.
    #[doc(hidden)]
    pub fn feed(&self, direction: Direction, bytes: &[u8]) -> Option<Call> {
        let mut last = None;
        self.with_open(|open| {
            open.feed(
                direction,
                &mut lock(&open.streams[direction as usize]),
                bytes,
                &mut |request| last = Some(request),
            )
        });
        last.map(|request| Call(Some(request)))
    }

    /// Records the line that a stream broke off in. Returns the request that it opened.
    #[doc(hidden)]
    pub fn break_off(&self, direction: Direction) -> Option<Call> {
        let mut last = None;
        self.with_open(|open| open.break_off(direction, &mut |request| last = Some(request)));
        last.map(|request| Call(Some(request)))
    }

    pub(crate) fn expect_input(&self, more: bool) {
        self.0
            .as_ref()
            .inspect(|open| open.expects_input.store(more, Relaxed));
    }

    #[cfg(feature = "rmcp")]
    pub(crate) fn expect_request(&self, id: &[u8], origin_id: &[u8]) {
        self.with_open(|open| open.channel.expect_request(id, origin_id));
    }

    /// Records a line of the server's stderr.
    #[doc(hidden)]
    pub fn stderr_line(&self, line: &[u8]) {
        self.with_open(|open| {
            crate::logs::record_stderr(
                &Scope::top(open.channel.home().clone()),
                &String::from_utf8_lossy(line),
            )
        });
    }

    /// Ends the session as a proxy saw its server end, and flushes.
    #[doc(hidden)]
    pub fn end(&self, reason: &str, died: bool) {
        self.with_open(|open| open.close(Ending { reason, died }));
    }
}

impl Open {
    fn record(&self, direction: Direction, frame: Frame<'_>, opened: &mut dyn FnMut(Arc<Request>)) {
        // Code that writes from inside a call, as blocking servers do, says where its message comes from.
        let origin = (direction == Direction::Outbound)
            .then(current_request)
            .flatten();
        let origin =
            origin.filter(|request| Arc::ptr_eq(&request.scope.session, self.channel.home()));
        self.channel.record(
            direction,
            frame,
            &Exchange {
                origin: origin.as_ref(),
                ..Exchange::default()
            },
            opened,
        );
    }

    fn feed(
        &self,
        direction: Direction,
        stream: &mut Stream,
        bytes: &[u8],
        opened: &mut dyn FnMut(Arc<Request>),
    ) {
        stream.lines.feed(bytes, |frame| {
            if !(std::mem::take(&mut stream.owes_newline) && frame.length == 0) {
                self.record(direction, frame, opened);
            }
        });
    }

    fn take(&self, direction: Direction, bytes: &[u8], opened: &mut dyn FnMut(Arc<Request>)) {
        let stream = &mut *lock(&self.streams[direction as usize]);
        let message = bytes
            .strip_suffix(b"\n")
            .map_or(bytes, |line| line.strip_suffix(b"\r").unwrap_or(line));
        let envelope = Envelope::scan(Frame::of(message));
        let is_whole = envelope.is_json
            && (envelope.is_json_rpc || (envelope.is_batch && stream.lines.is_empty()));
        if !(is_whole || (Frame::of(message).is_cut() && envelope.is_json_rpc)) {
            return self.feed(direction, stream, bytes, opened);
        }
        stream
            .lines
            .finish(|frame| self.record(direction, frame, opened));
        stream.owes_newline = message.len() == bytes.len();
        self.record(direction, Frame::of(message), opened);
    }

    fn break_off(&self, direction: Direction, opened: &mut dyn FnMut(Arc<Request>)) {
        lock(&self.streams[direction as usize])
            .lines
            .finish(|frame| self.record(direction, frame, opened));
    }

    fn close(&self, ending: Ending<'_>) {
        if self.is_closed.swap(true, Relaxed) {
            return;
        }
        Direction::ALL
            .iter()
            .for_each(|&direction| self.break_off(direction, &mut drop));
        self.channel.close(ending);
        // Waiting here could hold up another client's request on the same thread.
        if self.core.ambient.disconnect() {
            self.core.sink.pipeline.flush()
        } else {
            self.core.sink.pipeline.hurry()
        }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        let ending = match (std::thread::panicking(), self.expects_input.load(Relaxed)) {
            (true, _) => Ending {
                reason: "the server panicked",
                died: true,
            },
            (false, true) => Ending {
                reason: "the server closed the connection",
                died: true,
            },
            (false, false) => Ending {
                reason: "the connection was closed",
                died: false,
            },
        };
        shielded(|| self.close(ending));
    }
}
