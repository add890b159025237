//! OTLP over HTTP, in the encodings of `opentelemetry-proto`.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::write::GzEncoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::ResourceSpans;
use prost::Message;

use super::connection::ReceiverConnection;
use super::replies;
use crate::otlp::endpoint::Compression;
use crate::otlp::mapping;
use crate::otlp::transport::{Receipt, Refusal, Transport};

const FAST_ZSTD_LEVEL: i32 = 1;

/// The form of a request, and of its reply.
#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Protobuf,
    Json,
}

impl Encoding {
    fn content_type(self) -> HeaderValue {
        HeaderValue::from_static(match self {
            Self::Protobuf => "application/x-protobuf",
            Self::Json => "application/json",
        })
    }

    fn encode(self, resource_spans: Vec<ResourceSpans>) -> io::Result<Vec<u8>> {
        match self {
            Self::Protobuf => Ok(ExportTraceServiceRequest { resource_spans }.encode_to_vec()),
            Self::Json => mapping::batch_to_json(resource_spans),
        }
    }
}

/// Posts each batch as one request.
pub(crate) struct HttpTransport {
    pub(super) connection: ReceiverConnection,
    pub(super) encoding: Encoding,
    pub(super) compression: Option<Compression>,
}

impl HttpTransport {
    pub(super) fn send_batch(&self, batch: Vec<ResourceSpans>) -> Result<Receipt, Refusal> {
        let body = self.encoding.encode(batch).map_err(cannot_encode)?;
        self.send_encoded(body.into())
    }

    /// Sends a batch that is already in this transport's encoding.
    pub(super) fn send_encoded(&self, mut body: Bytes) -> Result<Receipt, Refusal> {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, self.encoding.content_type());
        if let Some(compression) = self.compression {
            headers.insert(CONTENT_ENCODING, content_encoding(compression));
            body = compress(&body, compression).map_err(cannot_encode)?.into();
        }

        let reply = self.connection.post(headers, body)?;
        replies::check_http_status(&reply)?;
        Ok(match self.encoding {
            Encoding::Protobuf => replies::protobuf_receipt(reply.body()),
            Encoding::Json => replies::json_receipt(reply.body()),
        })
    }
}

impl Transport for HttpTransport {
    fn send(&mut self, batch: Vec<ResourceSpans>) -> Result<Receipt, Refusal> {
        self.send_batch(batch)
    }
}

fn content_encoding(compression: Compression) -> HeaderValue {
    HeaderValue::from_static(match compression {
        Compression::Gzip => "gzip",
        Compression::Zstd => "zstd",
    })
}

fn compress(body: &[u8], compression: Compression) -> io::Result<Vec<u8>> {
    match compression {
        Compression::Gzip => {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(body)?;
            encoder.finish()
        }
        Compression::Zstd => zstd::bulk::compress(body, FAST_ZSTD_LEVEL),
    }
}

fn cannot_encode(error: io::Error) -> Refusal {
    Refusal::Final(error.to_string())
}
