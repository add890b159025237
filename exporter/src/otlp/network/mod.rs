//! OTLP to a receiver, over HTTP or gRPC.
//!
//! `connection` posts bytes. `http`, `grpc` and `standard_exporter` are the transports, which make
//! those bytes from a batch. `replies` holds the specification's rules on what to try again.

mod connection;
#[cfg(feature = "grpc")]
mod grpc;
mod http;
#[cfg(feature = "metrics")]
mod metrics;
mod replies;
#[cfg(feature = "opentelemetry-otlp")]
mod standard_exporter;
#[cfg(test)]
mod tests;

use mcp_trace_core::error::Result;

#[cfg(feature = "metrics")]
pub(super) use self::metrics::MetricsTransport;

use self::connection::ReceiverConnection;
use self::http::{Encoding, HttpTransport};
use super::endpoint::{Endpoint, Protocol};
use super::remote::Remote;

/// Checks the settings, and chooses the transport for their protocol.
pub(super) fn connect(endpoint: &Endpoint) -> Result<Remote> {
    match endpoint.protocol {
        Protocol::HttpProtobuf => connect_over_http(endpoint, Encoding::Protobuf),
        Protocol::HttpJson => connect_over_http(endpoint, Encoding::Json),
        Protocol::Grpc => connect_over_grpc(endpoint),
    }
}

/// Like [`connect`], but `http/protobuf` goes through `opentelemetry-otlp`.
#[cfg(feature = "opentelemetry-otlp")]
pub(super) fn connect_with_standard_exporter(endpoint: &Endpoint) -> Result<Remote> {
    if endpoint.protocol != Protocol::HttpProtobuf {
        return connect(endpoint);
    }
    let connection = ReceiverConnection::new(endpoint)?;
    let destination = connection.destination();
    let label = connection.label().to_owned();
    let credentials = connection.credentials();
    let transport = standard_exporter::StandardExporter::new(connection, endpoint.compression)?;
    Ok(Remote::new(&destination, label, transport).with_credentials(credentials))
}

fn connect_over_http(endpoint: &Endpoint, encoding: Encoding) -> Result<Remote> {
    let connection = ReceiverConnection::new(endpoint)?;
    let destination = connection.destination();
    let label = connection.label().to_owned();
    let credentials = connection.credentials();
    let transport = HttpTransport {
        connection,
        encoding,
        compression: endpoint.compression,
    };
    Ok(Remote::new(&destination, label, transport).with_credentials(credentials))
}

#[cfg(feature = "grpc")]
fn connect_over_grpc(endpoint: &Endpoint) -> Result<Remote> {
    let connection = ReceiverConnection::new(endpoint)?;
    let destination = connection.destination();
    let label = connection.label().to_owned();
    let credentials = connection.credentials();
    let transport = grpc::GrpcTransport {
        connection,
        compression: endpoint.compression,
    };
    Ok(Remote::new(&destination, label, transport).with_credentials(credentials))
}

#[cfg(not(feature = "grpc"))]
fn connect_over_grpc(_: &Endpoint) -> Result<Remote> {
    Err(lack_of_grpc())
}

#[cfg(not(feature = "grpc"))]
fn lack_of_grpc() -> mcp_trace_core::error::Error {
    mcp_trace_core::error::Error::new(
        "OTLP over gRPC needs the `grpc` feature of mcp-trace; or use http/protobuf, usually on port 4318",
    )
}
