//! The types that stand in for an application's server.

use std::ops::Deref;

/// The server inside what [`serve`](crate::serve) returns. It dereferences to yours.
///
/// ```no_run
/// # struct Server;
/// # impl rmcp::ServerHandler for Server {}
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// let running = mcp_trace::serve(Server, rmcp::transport::stdio()).await?;
/// let server: &Server = running.service();
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Served<S>(pub(super) S);

impl<S> Deref for Served<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.0
    }
}

/// What [`traced`](crate::traced) returns. It dereferences to your server.
///
/// ```
/// # struct Server;
/// # impl rmcp::ServerHandler for Server {}
/// let traced: mcp_trace::Traced<Server> = mcp_trace::traced(Server);
/// let server: &Server = &traced;
/// ```
#[derive(Clone, Debug)]
pub struct Traced<H> {
    pub(super) handler: H,
    #[cfg(feature = "tools")]
    pub(super) has_tools: bool,
}

impl<H> Deref for Traced<H> {
    type Target = H;

    fn deref(&self) -> &H {
        &self.handler
    }
}
