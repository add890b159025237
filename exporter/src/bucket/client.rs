//! The requests to a bucket, through `object_store`, with each cloud's variables for credentials.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::redact::Redactor;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path;
use object_store::{BackoffConfig, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};

use super::address::{Address, Cloud};
use super::http::Connector;
use super::settings::{self, Setting};
use super::{Failure, FailureKind, ObjectFacts};
use crate::http_client::ClientRuntime;

/// How much of a service's explanation goes into a message of ours.
const MAX_EXPLANATION_CHARS: usize = 500;

/// Only a passing fault is tried again here. The callers sit out an outage, or tell of it.
const RETRIES: RetryConfig = RetryConfig {
    max_retries: 3,
    retry_timeout: Duration::from_secs(10),
    backoff: BackoffConfig {
        init_backoff: Duration::from_millis(50),
        max_backoff: Duration::from_secs(1),
        base: 3.0,
    },
};

pub(super) struct Client {
    store: Box<dyn ObjectStore>,
    cloud: Cloud,
    runtime: ClientRuntime,
}

impl Client {
    pub(super) fn new(address: &Address) -> Result<Self> {
        Ok(Self {
            store: build(address)?,
            cloud: address.cloud,
            runtime: ClientRuntime::start()?,
        })
    }

    pub(super) fn list(&self, folder: &str) -> Result<Vec<ObjectFacts>, Failure> {
        self.run(async {
            let objects = self.store.list(Some(&Path::parse(folder)?));
            let facts = objects.map_ok(|object| ObjectFacts {
                key: object.location.into(),
                bytes: object.size,
                modified: object.last_modified.timestamp_micros(),
            });
            facts.try_collect().await
        })
    }

    pub(super) fn size_of(&self, key: &str) -> Result<u64, Failure> {
        self.run(async { Ok(self.store.head(&Path::parse(key)?).await?.size) })
    }

    pub(super) fn read(&self, key: &str, range: Option<Range<u64>>) -> Result<Bytes, Failure> {
        self.run(async {
            let path = Path::parse(key)?;
            match range {
                Some(range) => self.store.get_range(&path, range).await,
                None => self.store.get(&path).await?.bytes().await,
            }
        })
    }

    pub(super) fn write(&self, key: &str, bytes: Bytes) -> Result<(), Failure> {
        self.put(key, bytes, PutMode::Overwrite)
    }

    pub(super) fn create(&self, key: &str, bytes: Bytes) -> Result<(), Failure> {
        self.put(key, bytes, PutMode::Create)
    }

    fn put(&self, key: &str, bytes: Bytes, mode: PutMode) -> Result<(), Failure> {
        self.run(async {
            let path = Path::parse(key)?;
            self.store
                .put_opts(&path, bytes.into(), mode.into())
                .await?;
            Ok(())
        })
    }

    pub(super) fn copy(&self, from: &str, to: &str) -> Result<(), Failure> {
        self.run(async {
            self.store
                .copy(&Path::parse(from)?, &Path::parse(to)?)
                .await
        })
    }

    pub(super) fn remove(&self, keys: &[String]) -> Result<(), Failure> {
        self.run(async {
            let mut paths = Vec::new();
            for key in keys {
                paths.push(Path::parse(key)?);
            }
            let mut removals = self
                .store
                .delete_stream(stream::iter(paths).map(Ok).boxed());
            while let Some(removal) = removals.next().await {
                match removal {
                    Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                    Err(error) => return Err(error),
                }
            }
            Ok(())
        })
    }

    fn run<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> Result<T, Failure> {
        let answer = self.runtime.block_on(request);
        answer.map_err(|error| self.failure_of(&error))
    }

    fn failure_of(&self, error: &object_store::Error) -> Failure {
        use object_store::Error::{AlreadyExists, NotFound, PermissionDenied, Unauthenticated};

        let kind = match error {
            NotFound { .. } => FailureKind::Missing,
            AlreadyExists { .. } => FailureKind::Taken,
            PermissionDenied { .. } | Unauthenticated { .. } => FailureKind::Denied,
            _ => FailureKind::Other,
        };
        let mut explanation = quotable(error);
        // A listing, and a search for credentials, fail in one way whatever the cause.
        if matches!(kind, FailureKind::Denied | FailureKind::Other) {
            explanation += &format!("; {}", advice(self.cloud));
        }
        Failure {
            kind,
            error: Error::new(explanation),
        }
    }
}

fn build(address: &Address) -> Result<Box<dyn ObjectStore>> {
    let name = &address.bucket;
    // The three builders have the same methods, and no trait in common.
    let built = match address.cloud {
        Cloud::Amazon => {
            let mut builder = AmazonS3Builder::new().with_retry(RETRIES);
            for Setting { key, value } in settings::read("AWS_")? {
                builder = builder.with_config(key, value);
            }
            let builder = builder.with_bucket_name(name);
            builder.with_http_connector(Connector).build().map(boxed)
        }
        // These two have variables besides those with their prefix.
        Cloud::Google => {
            let mut builder = GoogleCloudStorageBuilder::from_env().with_retry(RETRIES);
            for Setting { key, value } in settings::read("GOOGLE_")? {
                builder = builder.with_config(key, value);
            }
            let builder = builder.with_bucket_name(name);
            builder.with_http_connector(Connector).build().map(boxed)
        }
        Cloud::Azure => {
            let mut builder = MicrosoftAzureBuilder::from_env().with_retry(RETRIES);
            for Setting { key, value } in settings::read("AZURE_")? {
                builder = builder.with_config(key, value);
            }
            let builder = builder.with_container_name(name);
            builder.with_http_connector(Connector).build().map(boxed)
        }
    };
    built.map_err(|error| {
        let advice = advice(address.cloud);
        Error::new(format_args!("{}; {advice}", quotable(&error)))
    })
}

fn boxed(store: impl ObjectStore) -> Box<dyn ObjectStore> {
    Box::new(store)
}

fn advice(cloud: Cloud) -> &'static str {
    match cloud {
        Cloud::Amazon => {
            "check the name, AWS_REGION or AWS_ENDPOINT_URL, and the role or AWS_ACCESS_KEY_ID"
        }
        Cloud::Google => "check the name, and GOOGLE_APPLICATION_CREDENTIALS",
        Cloud::Azure => {
            "check the name, AZURE_STORAGE_ACCOUNT_NAME, and the identity or AZURE_STORAGE_ACCOUNT_KEY"
        }
    }
}

/// The beginning of an error, on one line. A service's words may repeat what it was sent.
fn quotable(error: &object_store::Error) -> String {
    let mut words = error.to_string();
    if let Some((ours, xml)) = words.split_once("<?xml") {
        let code = text_of_element(xml, "Code");
        words = format!("{ours}{code}: {}", text_of_element(xml, "Message"));
    }
    let line = Vec::from_iter(words.split_whitespace()).join(" ");
    let masked = Redactor::default().masked(&line);
    masked.chars().take(MAX_EXPLANATION_CHARS).collect()
}

/// For the XML in which S3 and Azure explain a failure.
fn text_of_element<'a>(xml: &'a str, name: &str) -> &'a str {
    let (_, rest) = xml.split_once(&format!("<{name}>")).unwrap_or_default();
    rest.split('<').next().unwrap_or_default()
}
