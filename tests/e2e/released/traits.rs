//! The traits of every documented type, the automatic ones included: a private field can take
//! one of those away without any change to a signature.

use std::error::Error as StdError;
use std::fmt::{Debug, Display};
use std::io::{BufRead, Read, Write};
use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::str::FromStr;

use axum::body::{Bytes, HttpBody};
use axum::http::{Request, Response};
use mcp_trace::{
    Builder, Call, Capture, Connection, Counters, Error, HttpLayer, HttpService, Protocol,
    Recorder, Recording, RequestInfo, Served, TapBody, TapReader, TapWriter, Traced,
};
use mcp_trace_exporter::ParquetExporter;
use mcp_trace_reconstruct::{Diff, Replay, Report, Session, SessionStatus, Store};
use opentelemetry_sdk::trace::SpanExporter;
use rmcp::{RoleServer, ServerHandler};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::support::json;

/// Compiles only if the type has the bounds.
macro_rules! implements {
    ($type:ty: $($bounds:tt)+) => {{
        fn check<T: $($bounds)+>() {}
        check::<$type>();
    }};
}

trait ThreadSafe: Send + Sync + Unpin {}
impl<T: Send + Sync + Unpin> ThreadSafe for T {}

trait AllAutoTraits: ThreadSafe + UnwindSafe + RefUnwindSafe {}
impl<T: ThreadSafe + UnwindSafe + RefUnwindSafe> AllAutoTraits for T {}

#[test]
fn each_type_keeps_its_traits() {
    implements!(Builder: Debug + Send + Unpin + 'static);
    implements!(Call: Clone + Debug + ThreadSafe + 'static);
    implements!(Connection: Clone + Debug + ThreadSafe + 'static);
    implements!(HttpLayer: Clone + Debug + ThreadSafe + 'static);
    implements!(Recorder: Clone + Debug + ThreadSafe + 'static);
    implements!(RequestInfo<'_>: Debug + ThreadSafe);

    implements!(Capture: Copy + Debug + Default + Ord + AllAutoTraits);
    implements!(Capture: FromStr<Err = Error> + Serialize + DeserializeOwned);
    implements!(Counters: Clone + Debug + Default + PartialEq + AllAutoTraits);
    implements!(Counters: Serialize + DeserializeOwned);
    implements!(Error: Clone + StdError + AllAutoTraits + 'static);
    implements!(Protocol: Copy + Debug + Default + Eq + FromStr<Err = Error> + AllAutoTraits);
    implements!(Recording: Clone + Debug + Eq + AllAutoTraits);

    implements!(ParquetExporter: Debug + SpanExporter + AllAutoTraits + 'static);

    implements!(Diff: Debug + Display + AllAutoTraits + 'static);
    implements!(Replay: Debug + AllAutoTraits + 'static);
    implements!(Report: Debug + Display + AllAutoTraits + 'static);
    implements!(Session: Clone + Debug + Display + AllAutoTraits + 'static);
    implements!(SessionStatus: Copy + Debug + Display + Eq + Serialize + AllAutoTraits);
    implements!(Store: Clone + Debug + AllAutoTraits + 'static);
}

/// What a wrapper has, given what the type inside it has.
#[expect(dead_code, reason = "these functions need only compile")]
mod wrappers {
    use super::*;

    fn anything<Inner>() {
        implements!(TapBody<Inner>: Debug + Unpin);
    }

    fn debug<Inner: Debug>() {
        implements!(TapReader<Inner>: Debug);
        implements!(TapWriter<Inner>: Debug);
        implements!(HttpService<Inner>: Debug);
        implements!(Served<Inner>: Debug);
        implements!(Traced<Inner>: Debug);
    }

    fn clone<Inner: Clone>() {
        implements!(HttpService<Inner>: Clone);
        implements!(Traced<Inner>: Clone);
    }

    fn send<Inner: Send>() {
        implements!(TapReader<Inner>: Send);
        implements!(TapWriter<Inner>: Send);
        implements!(TapBody<Inner>: Send);
        implements!(HttpService<Inner>: Send);
    }

    fn thread_safe<Inner: ThreadSafe>() {
        implements!(TapReader<Inner>: ThreadSafe);
        implements!(TapWriter<Inner>: ThreadSafe);
        implements!(TapBody<Inner>: ThreadSafe);
        implements!(HttpService<Inner>: ThreadSafe);
    }

    fn all_auto_traits<Inner: AllAutoTraits>() {
        implements!(Served<Inner>: AllAutoTraits);
        implements!(Traced<Inner>: AllAutoTraits);
    }

    fn streams<R: Read, B: BufRead, W: Write, AsyncR: AsyncRead, AsyncW: AsyncWrite>() {
        implements!(TapReader<R>: Read);
        implements!(TapReader<B>: BufRead);
        implements!(TapWriter<W>: Write);
        implements!(TapReader<AsyncR>: AsyncRead);
        implements!(TapWriter<AsyncW>: AsyncWrite);
    }

    fn servers<S: rmcp::Service<RoleServer>, H: ServerHandler>() {
        implements!(Served<S>: rmcp::Service<RoleServer>);
        implements!(Traced<H>: ServerHandler);
    }

    fn dereferences<'a, Inner>(
        served: &'a Served<Inner>,
        traced: &'a Traced<Inner>,
    ) -> [&'a Inner; 2] {
        [Deref::deref(served), Deref::deref(traced)]
    }

    fn body<B: HttpBody<Data = Bytes>>(
        body: TapBody<B>,
    ) -> impl HttpBody<Data = Bytes, Error = B::Error> {
        body
    }

    fn layer<S>(layer: HttpLayer) -> impl tower_layer::Layer<S, Service = HttpService<S>> {
        layer
    }

    type BoxedFuture<T, E> = Pin<Box<dyn Future<Output = Result<T, E>> + Send>>;

    #[expect(clippy::type_complexity, reason = "the type is what is checked")]
    fn service<S, In, Out>(
        service: HttpService<S>,
    ) -> impl tower_service::Service<
        Request<In>,
        Response = Response<TapBody<Out>>,
        Error = S::Error,
        Future = BoxedFuture<Response<TapBody<Out>>, S::Error>,
    >
    where
        S: tower_service::Service<Request<TapBody<In>>, Response = Response<Out>>,
        S::Future: Send + 'static,
        In: HttpBody<Data = Bytes> + Send + 'static,
        Out: HttpBody<Data = Bytes> + Send,
    {
        service
    }
}

#[test]
fn capture_levels_keep_their_names_and_their_order() {
    let levels = [
        Capture::Off,
        Capture::Metadata,
        Capture::Requests,
        Capture::Full,
    ];
    assert!(levels.is_sorted());
    assert_eq!(levels.map(|level| level as u8), [0, 1, 2, 3]);
    assert_eq!(Capture::default(), Capture::Full);

    for (level, name) in levels
        .into_iter()
        .zip(["off", "metadata", "requests", "full"])
    {
        assert_eq!(json!(level), name);
        assert_eq!(
            serde_json::from_value::<Capture>(json!(name)).unwrap(),
            level
        );
        assert_eq!(name.to_uppercase().parse::<Capture>().unwrap(), level);
    }
    assert!("everything".parse::<Capture>().is_err());
}

#[test]
fn protocols_keep_their_names() {
    let protocols =
        ["http/protobuf", "http/json", "grpc"].map(|name| name.parse::<Protocol>().unwrap());
    assert_eq!(
        protocols,
        [Protocol::HttpProtobuf, Protocol::HttpJson, Protocol::Grpc]
    );
    assert_eq!(Protocol::default(), Protocol::HttpProtobuf);
    assert!("udp".parse::<Protocol>().is_err());
}

#[test]
fn statuses_keep_their_names() {
    let statuses = [
        SessionStatus::Active,
        SessionStatus::Ended,
        SessionStatus::Killed,
    ];
    for (status, name) in statuses.into_iter().zip(["active", "ended", "killed"]) {
        assert_eq!(json!(status), name);
        assert_eq!(format!("{status:>8}"), format!("{name:>8}"));
    }
}

#[test]
fn counters_keep_their_keys_and_may_lack_any() {
    let released = json!({
        "rows_stored": 1,
        "dropped": 2,
        "content_dropped": 3,
        "spans_exported": 4,
        "spans_rejected": 5,
        "backlog_dropped": 6,
        "errors": 7,
        "last_error": "the disk is full",
    });
    let counters: Counters = serde_json::from_value(released.clone()).unwrap();
    assert_eq!(
        super::comparison::breaches(&released, &json!(counters)),
        [""; 0]
    );
    assert_eq!(
        serde_json::from_str::<Counters>("{}").unwrap(),
        Counters::default()
    );
}
