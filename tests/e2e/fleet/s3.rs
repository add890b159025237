//! As much of S3 as we use, in memory and on loopback, with faults that a test can ask for.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use mcp_trace_core::units;
use mcp_trace_exporter::system;
use percent_encoding::percent_decode_str;

use crate::support::*;

pub const URL: &str = "s3://traces/prod";
pub const UPLOAD: (&str, &str) = ("MCP_TRACE_UPLOAD", URL);
const BUCKET_PATH: &str = "/traces";

#[derive(Default)]
pub struct S3State {
    /// By their keys.
    pub objects: BTreeMap<String, Bytes>,
    /// Makes it answer every request with 503.
    pub is_down: bool,
    /// Makes it do what it is asked, and then answer with 503.
    pub loses_answers: bool,
    /// Makes it refuse every request after this many more.
    pub requests_left: Option<usize>,
    /// The number of requests, and of the bytes of objects that were read.
    pub requests: usize,
    pub bytes_read: usize,
}

pub struct S3 {
    endpoint: String,
    state: Arc<Mutex<S3State>>,
}

impl S3 {
    pub fn start() -> Self {
        let state = Arc::<Mutex<S3State>>::default();
        let handler_state = state.clone();
        let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let request = Request {
                method,
                uri,
                headers,
                body,
            };
            handler_state.lock().unwrap().answer(&request)
        };
        let app = axum::Router::new()
            .fallback(answer)
            .layer(DefaultBodyLimit::disable());
        Self {
            endpoint: serve(app),
            state,
        }
    }

    /// Gives all processes of a sandbox this service and credentials, so that they look for no others.
    pub fn connect(&self, mut sandbox: Sandbox) -> Sandbox {
        sandbox.set("AWS_ENDPOINT_URL", &self.endpoint);
        sandbox.set("AWS_ACCESS_KEY_ID", "tester");
        sandbox.set("AWS_SECRET_ACCESS_KEY", "only-on-loopback");
        sandbox
    }

    /// A machine with an empty disk that can reach this service.
    pub fn machine(&self) -> Sandbox {
        self.connect(Sandbox::new())
    }

    pub fn state(&self) -> MutexGuard<'_, S3State> {
        self.state.lock().unwrap()
    }

    pub fn parquet_keys(&self) -> Vec<String> {
        let state = self.state();
        let keys = state.objects.keys().filter(|key| key.ends_with(".parquet"));
        keys.cloned().collect()
    }

    /// A store with a copy of each object, as an outside reader sees them.
    pub fn download(&self) -> Sandbox {
        let copy = Sandbox::new();
        for (key, bytes) in &self.state().objects {
            let path = copy.path("store").join(key.strip_prefix("prod/").unwrap());
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, bytes).unwrap();
        }
        copy
    }
}

struct Request {
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
}

impl Request {
    fn header(&self, name: &str) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().unwrap())
    }

    fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = self.uri.query()?.split('&');
        pairs.find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=').map(decoded))
    }
}

impl S3State {
    fn answer(&mut self, request: &Request) -> Response {
        self.requests += 1;
        if self.is_down {
            return StatusCode::SERVICE_UNAVAILABLE.into_response();
        }
        match &mut self.requests_left {
            Some(0) => return StatusCode::FORBIDDEN.into_response(),
            Some(left) => *left -= 1,
            None => {}
        }

        let response = self.carry_out(request);
        if self.loses_answers {
            return StatusCode::SERVICE_UNAVAILABLE.into_response();
        }
        response
    }

    fn carry_out(&mut self, request: &Request) -> Response {
        let path = decoded(request.uri.path());
        let Some(key) = path.strip_prefix(BUCKET_PATH) else {
            let body = "<Error><Code>NoSuchBucket</Code></Error>";
            return (StatusCode::NOT_FOUND, body).into_response();
        };
        match (&request.method, key.trim_start_matches('/')) {
            (&Method::GET, "") => self.list(&request.parameter("prefix").unwrap_or_default()),
            (&Method::POST, "") => self.remove(std::str::from_utf8(&request.body).unwrap()),
            (&Method::GET | &Method::HEAD, key) => self.read(key, request),
            (&Method::PUT, key) => self.write(key, request),
            (method, key) => panic!("{method} {key} is not among what we use"),
        }
    }

    fn list(&self, prefix: &str) -> Response {
        let now = units::rfc3339(system::now() / units::DAY * units::DAY);
        let mut xml = "<ListBucketResult>".to_owned();
        for (key, bytes) in self
            .objects
            .iter()
            .filter(|(key, _)| key.starts_with(prefix))
        {
            let size = bytes.len();
            xml += &format!("<Contents><Key>{key}</Key><Size>{size}</Size>");
            xml += &format!("<LastModified>{now}</LastModified></Contents>");
        }
        (xml + "</ListBucketResult>").into_response()
    }

    fn remove(&mut self, request: &str) -> Response {
        let mut xml = "<DeleteResult>".to_owned();
        for rest in request.split("<Key>").skip(1) {
            let (key, _) = rest.split_once("</Key>").unwrap();
            self.objects.remove(key);
            xml += &format!("<Deleted><Key>{key}</Key></Deleted>");
        }
        (xml + "</DeleteResult>").into_response()
    }

    fn read(&mut self, key: &str, request: &Request) -> Response {
        let Some(bytes) = self.objects.get(key).cloned() else {
            return StatusCode::NOT_FOUND.into_response();
        };
        let Some(range) = request.header("range") else {
            if request.method == Method::GET {
                self.bytes_read += bytes.len();
            }
            return bytes.into_response();
        };

        let (first, last) = range.trim_start_matches("bytes=").split_once('-').unwrap();
        let part = bytes.slice(first.parse::<usize>().unwrap()..=last.parse().unwrap());
        self.bytes_read += part.len();
        let place = [(
            "content-range",
            format!("bytes {first}-{last}/{}", bytes.len()),
        )];
        (StatusCode::PARTIAL_CONTENT, place, part).into_response()
    }

    fn write(&mut self, key: &str, request: &Request) -> Response {
        if request.header("if-none-match").is_some() && self.objects.contains_key(key) {
            return StatusCode::PRECONDITION_FAILED.into_response();
        }
        let mut bytes = request.body.clone();
        if let Some(source) = request.header("x-amz-copy-source").map(decoded) {
            let (_bucket, source_key) = source.split_once('/').unwrap();
            match self.objects.get(source_key) {
                Some(original) => bytes = original.clone(),
                None => return StatusCode::NOT_FOUND.into_response(),
            }
        }
        self.objects.insert(key.into(), bytes);
        [("etag", "\"1\"")].into_response()
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8().unwrap().into()
}
