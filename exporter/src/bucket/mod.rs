//! A bucket of S3, Google Cloud Storage or Azure, for plain threads. This folder reads and writes
//! objects, and knows nothing of what they hold.
//!
//! - `address` reads a URL such as `s3://BUCKET/PREFIX`.
//! - `client` makes the requests, through `object_store`, with `settings` and over `http`. A build
//!   without the feature has `no_client` in its place.
//! - `object` reads an object in ranges, which `ranges` keeps for a while.
//! - `trouble` remembers what has kept reads from succeeding.

mod address;
#[cfg(feature = "bucket")]
mod client;
#[cfg(feature = "bucket")]
mod http;
#[cfg(not(feature = "bucket"))]
mod no_client;
mod object;
mod ranges;
#[cfg(feature = "bucket")]
mod settings;
mod trouble;

use std::fmt;
use std::ops::Range;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::OnceLock;

use bytes::Bytes;
use mcp_trace_core::environment::Lookup;
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::units::Micros;

use address::Address;
pub use address::is_url;
#[cfg(feature = "bucket")]
use client::Client;
#[cfg(not(feature = "bucket"))]
use no_client::Client;
pub(crate) use object::BucketObject;
use ranges::RangeCache;
use trouble::Trouble;

/// The variable that names the bucket to which finished files go.
pub const UPLOAD_VARIABLE: &str = "MCP_TRACE_UPLOAD";

/// An object as a listing shows it.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct ObjectFacts {
    /// Its whole name in the bucket.
    pub(crate) key: String,
    pub(crate) bytes: u64,
    pub(crate) modified: Micros,
}

/// Why a request did not succeed, as far as callers act on that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FailureKind {
    Missing,
    /// The name is taken, and the object was only to be written if it were not.
    Taken,
    /// The credentials do not allow it.
    Denied,
    Other,
}

/// A request that did not succeed.
pub(crate) struct Failure {
    pub(crate) kind: FailureKind,
    pub(crate) error: Error,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

/// A prefix in a bucket. Nothing is asked, and no credential is looked for, until it is needed.
pub struct Bucket {
    address: Address,
    client: OnceLock<Result<Client>>,
    ranges: RangeCache,
    trouble: Trouble,
}

impl Bucket {
    /// Whether this build can reach buckets.
    pub const IS_SUPPORTED: bool = cfg!(feature = "bucket");

    /// The bucket at a URL, on the service that the variables name.
    pub fn at(url: &str, variables: Lookup<'_>) -> Result<Self> {
        Ok(Self {
            address: Address::parse(url, variables)?,
            client: OnceLock::new(),
            ranges: RangeCache::default(),
            trouble: Trouble::default(),
        })
    }

    /// Its URL, which holds no credential.
    pub fn url(&self) -> String {
        self.address.url_of(self.address.prefix())
    }

    /// A hash that is the same for the same prefix of the same bucket on the same service.
    pub(crate) fn id(&self) -> String {
        self.address.id()
    }

    /// The key of the object at a path below the prefix.
    pub(crate) fn key_of(&self, path: &str) -> String {
        match self.address.prefix() {
            "" => path.to_owned(),
            prefix => format!("{prefix}/{path}"),
        }
    }

    pub(crate) fn url_of(&self, key: &str) -> String {
        self.address.url_of(key)
    }

    /// Every object below the prefix.
    pub(crate) fn list_all(&self) -> Result<Vec<ObjectFacts>, Failure> {
        self.list(self.address.prefix())
    }

    /// Every object below a folder, at any depth.
    pub(crate) fn list(&self, folder: &str) -> Result<Vec<ObjectFacts>, Failure> {
        self.request("list", folder, |client| client.list(folder))
    }

    /// The size of an object, or `None` if there is none.
    pub(crate) fn size_of(&self, key: &str) -> Result<Option<u64>, Failure> {
        unless_missing(self.request("look for", key, |client| client.size_of(key)))
    }

    /// The bytes of an object, or `None` if there is none.
    pub(crate) fn read(&self, key: &str) -> Result<Option<Bytes>, Failure> {
        unless_missing(self.request("read", key, |client| client.read(key, None)))
    }

    /// A part of an object that a listing has shown.
    fn read_range(&self, key: &str, range: Range<u64>) -> Result<Bytes> {
        self.trouble.check_recent_outage()?;
        let read = self.request("read", key, |client| client.read(key, Some(range)));
        if let Err(failure) = &read {
            self.trouble.note(failure);
        }
        Ok(read?)
    }

    /// Writes an object, in the place of any that has its name.
    pub(crate) fn write(&self, key: &str, bytes: Bytes) -> Result<(), Failure> {
        self.request("write", key, |client| client.write(key, bytes))
    }

    /// Writes an object unless its name is taken. Returns whether it did.
    pub(crate) fn create(&self, key: &str, bytes: Bytes) -> Result<bool, Failure> {
        match self.request("write", key, |client| client.create(key, bytes)) {
            Ok(()) => Ok(true),
            Err(failure) if failure.kind == FailureKind::Taken => Ok(false),
            Err(failure) => Err(failure),
        }
    }

    /// Copies an object within the bucket. Returns whether it was there to be copied.
    pub(crate) fn copy(&self, from: &str, to: &str) -> Result<bool, Failure> {
        let copied = self.request("write", to, |client| client.copy(from, to));
        Ok(unless_missing(copied)?.is_some())
    }

    /// Removes objects that may already be gone.
    pub(crate) fn remove(&self, keys: &[String]) -> Result<(), Failure> {
        match keys.first() {
            Some(first) => self.request("remove", first, |client| client.remove(keys)),
            None => Ok(()),
        }
    }

    /// Says that another process has changed the bucket under the work that is being done.
    pub(crate) fn note_overtaken(&self) {
        self.trouble.note_overtaken();
    }

    /// Does some work, and again for as long as another process changes the bucket under it. Fails if
    /// an outage kept it from reading a part.
    pub(crate) fn until_undisturbed<T>(&self, work: impl FnMut() -> Result<T>) -> Result<T> {
        self.trouble.until_undisturbed(&self.url(), work)
    }

    fn request<T>(
        &self,
        verb: &str,
        key: &str,
        send: impl FnOnce(&Client) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let answer = match self.client.get_or_init(|| Client::new(&self.address)) {
            Ok(client) => send(client),
            Err(error) => Err(Failure {
                kind: FailureKind::Denied,
                error: error.clone(),
            }),
        };
        answer.map_err(|Failure { kind, error }| Failure {
            kind,
            error: Error::new(format_args!("cannot {verb} {}: {error}", self.url_of(key))),
        })
    }
}

// A `Store` has always had these traits. A request that panics leaves the client as it would be after
// one that failed.
impl UnwindSafe for Bucket {}
impl RefUnwindSafe for Bucket {}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url())
    }
}

fn unless_missing<T>(answer: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match answer {
        Ok(value) => Ok(Some(value)),
        Err(failure) if failure.kind == FailureKind::Missing => Ok(None),
        Err(failure) => Err(failure),
    }
}
