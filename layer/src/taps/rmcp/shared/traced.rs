//! `traced`: the wrapper for where rmcp is handed a server apart from its transport.

use std::sync::Arc;

use super::RmcpHandler;
use super::sdk::RoleServer;
use super::sdk::service::RequestContext;
use crate::call::Call;
use crate::calls::LiveCall;
#[cfg(feature = "http")]
use crate::taps::http::OpenedCalls;
use crate::taps::rmcp::Traced;

/// Runs each of a server's handlers inside the call that `http_layer`, `actix_layer` or
/// [`transport`](crate::transport) recorded, so that its logs and state go beneath that call. On
/// HTTP, use it in the factory that you give to `StreamableHttpService`.
///
/// ```
/// use rmcp::transport::streamable_http_server::StreamableHttpService;
/// use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
/// # struct Server;
/// # impl rmcp::ServerHandler for Server {}
///
/// let mcp = StreamableHttpService::<_, LocalSessionManager>::new(
///     || Ok(mcp_trace::traced(Server)),
///     Default::default(),
///     Default::default(),
/// );
/// ```
pub fn traced<H: RmcpHandler>(handler: H) -> Traced<H> {
    Traced {
        handler,
        #[cfg(feature = "tools")]
        has_tools: false,
    }
}

/// The call that a tap put with the request. Looking it up by its id alone would go wrong, since
/// ids may repeat.
pub(crate) fn call_of(context: &RequestContext<RoleServer>) -> Option<Arc<LiveCall>> {
    #[cfg(feature = "http")]
    if let Some(http_request) = context.extensions.get::<http::request::Parts>()
        && let Some(calls) = OpenedCalls::of(http_request)
    {
        return calls.find(|| context.id.clone().into_json_value().to_string());
    }
    context.extensions.get::<Call>()?.clone().into_live()
}

/// The same, and takes away what a server might pass on by mistake.
pub(crate) fn take_call(context: &mut RequestContext<RoleServer>) -> Option<Arc<LiveCall>> {
    let call = call_of(context);
    #[cfg(feature = "actix")]
    if let Some(http_request) = context.extensions.get_mut::<http::request::Parts>() {
        http_request
            .headers
            .remove(crate::taps::http::TICKET_HEADER);
    }
    context.extensions.remove::<Call>();
    call
}
