//! Puts the page together from its HTML, its styles and its scripts.

use mcp_trace_core::ids::unique_name;

const TEMPLATE: &str = include_str!("page.html");
const STYLES: &[&str] = &[
    include_str!("base.css"),
    include_str!("lists.css"),
    include_str!("payloads.css"),
    include_str!("tables.css"),
    include_str!("narrow.css"),
];
/// They are joined into one module, in this order.
const SCRIPTS: &[&str] = &[
    include_str!("dom.js"),
    include_str!("text.js"),
    include_str!("address.js"),
    include_str!("values.js"),
    include_str!("source.js"),
    include_str!("exported.js"),
    include_str!("long-list.js"),
    include_str!("split.js"),
    include_str!("tree.js"),
    include_str!("content.js"),
    include_str!("step.js"),
    include_str!("state.js"),
    include_str!("pin.js"),
    include_str!("rows.js"),
    include_str!("finder.js"),
    include_str!("detail-panes.js"),
    include_str!("heading.js"),
    include_str!("timeline.js"),
    include_str!("tables.js"),
    include_str!("sessions.js"),
    include_str!("tools.js"),
    include_str!("calls.js"),
    include_str!("pairs.js"),
    include_str!("comparison.js"),
    include_str!("main.js"),
];

/// The page that asks the server for all that it shows.
pub(super) fn served() -> String {
    with_data("")
}

/// The page with lines of JSON in it. The template's content security policy lets only the script and
/// the style with the nonce run, and lets nothing be loaded from elsewhere.
pub(super) fn with_data(json: &str) -> String {
    let page = TEMPLATE
        .replace("{{nonce}}", &unique_name())
        .replace("{{style}}", &STYLES.concat())
        .replace("{{script}}", &SCRIPTS.concat());

    // A `<` in recorded text could end the element that holds it.
    let json = json.replace('<', "\\u003c");
    // Recorded text goes in last, so that nothing in it is taken for a placeholder.
    page.replacen("{{data}}", &json, 1)
}
