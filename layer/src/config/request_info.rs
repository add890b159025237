//! The view of a message that the application gets when it names sessions itself.

use mcp_trace_core::json;

/// What a rule given to [`Builder::session_id`](crate::Builder::session_id) can see of a client's
/// message.
///
/// ```
/// fn tenant(request: &mcp_trace::RequestInfo<'_>) -> Option<String> {
///     request.header("x-verified-tenant").map(String::from)
/// }
///
/// let builder = mcp_trace::builder().session_id(tenant);
/// ```
pub struct RequestInfo<'a> {
    /// The JSON of `params._meta`.
    pub(crate) meta: Option<&'a [u8]>,
    /// Each HTTP header's name and value.
    pub(crate) headers: &'a [(String, String)],
}

impl RequestInfo<'_> {
    /// A string in the message's `params._meta`.
    ///
    /// ```
    /// // Only for a client that you trust, since it chooses the id.
    /// let builder = mcp_trace::builder()
    ///     .session_id(|request| request.meta("example.com/chat"));
    /// ```
    pub fn meta(&self, key: &str) -> Option<String> {
        let value = json::get(self.meta?, &[key])?;
        json::text(value).map(Into::into)
    }

    /// A header of the HTTP request. Other transports have none.
    ///
    /// ```
    /// let builder = mcp_trace::builder().session_id(|request| {
    ///     let tenant = request.header("x-verified-tenant")?;
    ///     Some(format!("tenant-{tenant}"))
    /// });
    /// ```
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(header, _)| header.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }
}

impl std::fmt::Debug for RequestInfo<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RequestInfo").finish_non_exhaustive()
    }
}
