//! `--backend`, which looks a `REF` up in Jaeger or Tempo instead of the store.

use mcp_trace_core::bail;
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::ids::TraceId;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::sources::backend::{self, BackendError, Extent};
use mcp_trace_reconstruct::sources::reference::{self, Found};

use super::Widening;
use crate::output::Progress;

// Where a REF is looked up, and how much it stands for.
#[derive(clap::Args)]
pub(crate) struct Lookup {
    #[command(flatten)]
    pub(crate) widening: Widening,
    /// Fetch the session from Jaeger or Tempo at this address instead of the store
    #[arg(long, value_name = "URL")]
    backend: Option<String>,
    /// Send this header to --backend; in replay and export, to --url or --otlp if that is given
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Whether the command has another address, for which `--header` is meant.
    #[arg(skip)]
    has_other_address: bool,
    #[arg(skip)]
    backend_only: BackendHeaders,
}

// For a command that may have a second address, which then gets `--header`.
#[derive(Clone, Default, clap::Args)]
pub(crate) struct BackendHeaders {
    /// Send this header to --backend alone
    #[arg(long, value_name = "NAME: VALUE", requires = "backend")]
    backend_header: Vec<String>,
}

impl Lookup {
    /// Takes `--header` for an address of the command's own. A credential must not go to both.
    pub(crate) fn keep_headers_for(
        &mut self,
        address: Option<&str>,
        backend_only: &BackendHeaders,
    ) {
        self.backend_only = backend_only.clone();
        self.has_other_address = address.is_some();
    }

    /// The names and values of `--header`.
    pub(crate) fn headers(&self) -> Result<Vec<(String, String)>> {
        header_pairs(&self.header)
    }

    /// Whether the sessions of this reference come from the store.
    pub(crate) fn uses_store(&self, reference: &str) -> bool {
        self.backend.is_none() && reference::file_of(reference).is_none()
    }

    /// Refuses a header that would go nowhere.
    pub(crate) fn check(&self) -> Result<()> {
        if self.backend.is_none() && !self.has_other_address && !self.header.is_empty() {
            bail!("--header needs an address to go to, such as --backend URL");
        }
        Ok(())
    }

    /// The whole sessions that a reference names. A file is a file, whatever the flags.
    pub(crate) fn find(&self, store: &StoreDir, reference: &str) -> Result<Found> {
        self.check()?;
        let Some(url) = self.backend_for(reference) else {
            return self.widening.find(store, reference);
        };
        let Some(trace) = reference::trace_id_of(reference) else {
            bail!("--backend needs a whole trace id, and {reference:?} is none");
        };
        self.fetch(url, trace).map_err(|error| self.explain(error))
    }

    /// The same for one side of a comparison, which may be in the store while the other is not.
    pub(crate) fn find_anywhere(&self, store: &StoreDir, reference: &str) -> Result<Found> {
        self.check()?;
        let in_store = || self.widening.find(store, reference);
        let Some((url, trace)) = self
            .backend_for(reference)
            .zip(reference::trace_id_of(reference))
        else {
            return in_store();
        };
        match self.fetch(url, trace) {
            Ok(found) => Ok(found),
            // A session's id looks like a trace's.
            Err(BackendError::NoTrace(error)) => in_store().map_err(|_| error),
            Err(error) => Err(self.explain(error)),
        }
    }

    fn backend_for(&self, reference: &str) -> Option<&str> {
        if reference::file_of(reference).is_some() {
            return None;
        }
        self.backend.as_deref()
    }

    fn fetch(&self, url: &str, trace: TraceId) -> Result<Found, BackendError> {
        let mut headers = header_pairs(&self.backend_only.backend_header)?;
        if !self.has_other_address {
            headers.extend(self.headers()?);
        }
        let extent = if self.widening.conversation {
            Extent::Conversation
        } else {
            Extent::Sessions
        };

        let progress = Progress::new();
        let show_progress = |spans| progress.show(format_args!("fetched {spans} spans"));
        let sessions = backend::fetch_sessions(url, &headers, trace, extent, &show_progress)?;
        if self.widening.conversation {
            return Ok(Found::conversation(sessions, Some(trace)));
        }
        Ok(Found {
            sessions,
            trace: Some(trace),
            ..Found::default()
        })
    }

    /// Says why a back end gave no sessions, in terms of the flags that reach it.
    fn explain(&self, error: BackendError) -> Error {
        let header_flag = if self.has_other_address {
            "--backend-header"
        } else {
            "--header"
        };
        match error {
            BackendError::InvalidUrl(error) => Error::new(format_args!("--backend: {error}")),
            BackendError::Unauthorized(error) => Error::new(format_args!(
                "{error}; pass credentials or a tenant with {header_flag}"
            )),
            BackendError::NoTrace(error) | BackendError::Other(error) => error,
        }
    }
}

/// Clap does not parse them, since its error would repeat a value that may be a credential.
fn header_pairs(headers: &[String]) -> Result<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    for header in headers {
        let Some((name, value)) = header.split_once([':', '=']) else {
            bail!("write a --header as 'Name: value'");
        };
        pairs.push((name.trim().into(), value.trim().into()));
    }
    Ok(pairs)
}
