//! Sends metrics that are encoded as protobuf, in whichever protocol was asked for.

use bytes::Bytes;
use mcp_trace_core::error::{Error, Result};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use prost::Message;

use super::connection::ReceiverConnection;
use super::http::{Encoding, HttpTransport};
use crate::otlp::endpoint::{Endpoint, Protocol};
use crate::otlp::remote::without_credentials;
use crate::otlp::transport::Refusal;

/// The way to a receiver of metrics.
pub(crate) enum MetricsTransport {
    Http(HttpTransport),
    #[cfg(feature = "grpc")]
    Grpc(super::grpc::GrpcTransport),
}

impl MetricsTransport {
    pub(crate) fn new(endpoint: &Endpoint) -> Result<Self> {
        let connection = ReceiverConnection::new(endpoint)?;
        let compression = endpoint.compression;
        let encoding = match endpoint.protocol {
            Protocol::HttpProtobuf => Encoding::Protobuf,
            Protocol::HttpJson => Encoding::Json,
            #[cfg(feature = "grpc")]
            Protocol::Grpc => {
                return Ok(Self::Grpc(super::grpc::GrpcTransport {
                    connection,
                    compression,
                }));
            }
            #[cfg(not(feature = "grpc"))]
            Protocol::Grpc => return Err(super::lack_of_grpc()),
        };
        Ok(Self::Http(HttpTransport {
            connection,
            encoding,
            compression,
        }))
    }

    pub(crate) fn send(&self, protobuf: Bytes) -> Result<()> {
        let (connection, sent) = match self {
            Self::Http(http) => (&http.connection, send_over_http(http, protobuf)),
            #[cfg(feature = "grpc")]
            Self::Grpc(grpc) => (
                &grpc.connection,
                decode(protobuf).and_then(|request| grpc.send_metrics(request)),
            ),
        };
        sent.map_err(|refusal| {
            let reason = without_credentials(refusal.reason(), &connection.credentials());
            Error::new(format_args!(
                "cannot send metrics to {}: {reason}",
                connection.label()
            ))
        })
    }
}

fn send_over_http(transport: &HttpTransport, protobuf: Bytes) -> Result<(), Refusal> {
    let body = match transport.encoding {
        Encoding::Protobuf => protobuf,
        Encoding::Json => {
            let json = serde_json::to_vec(&decode(protobuf)?);
            json.map_err(|error| Refusal::Final(error.to_string()))?
                .into()
        }
    };
    transport.send_encoded(body).map(drop)
}

fn decode(protobuf: Bytes) -> Result<ExportMetricsServiceRequest, Refusal> {
    ExportMetricsServiceRequest::decode(protobuf).map_err(|error| Refusal::Final(error.to_string()))
}
