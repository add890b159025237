//! Finds each `${NAME}` in a text. What a name stands for is up to the caller.

/// A stretch of a text.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Piece<'a> {
    /// Text that stands for itself. It is never empty.
    Text(&'a str),
    /// What stood between `${` and `}`.
    Variable(&'a str),
}

/// How a text says `${` without meaning a variable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Escape {
    /// As `$${`, which is the rule in routines.
    DoubleDollar,
    /// It cannot, as in the configuration files of MCP clients.
    None,
}

const OPENING: &str = "${";

/// Splits a text into plain text and variables. A `${` that is never closed is plain text.
pub fn split(text: &str, escape: Escape) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let mut rest = text;

    while let Some((before, after)) = rest.split_once(OPENING) {
        if escape == Escape::DoubleDollar
            && let Some(before) = before.strip_suffix('$')
        {
            pieces.push(Piece::Text(before));
            pieces.push(Piece::Text(OPENING));
            rest = after;
        } else if let Some((name, behind)) = after.split_once('}') {
            pieces.push(Piece::Text(before));
            pieces.push(Piece::Variable(name));
            rest = behind;
        } else {
            pieces.push(Piece::Text(before));
            pieces.push(Piece::Text(OPENING));
            rest = after;
        }
    }

    pieces.push(Piece::Text(rest));
    pieces.retain(|piece| *piece != Piece::Text(""));
    pieces
}

#[cfg(test)]
mod tests {
    use super::Piece::{Text, Variable};
    use super::*;

    #[test]
    fn variables_are_found_between_text() {
        assert_eq!(split("${A}", Escape::None), [Variable("A")]);
        assert_eq!(
            split("a${B:-c}${D}e", Escape::None),
            [Text("a"), Variable("B:-c"), Variable("D"), Text("e")]
        );
        assert_eq!(split("${A", Escape::None), [Text("${"), Text("A")]);
    }

    #[test]
    fn a_double_dollar_is_an_escape_only_where_asked() {
        assert_eq!(
            split("$${A}", Escape::DoubleDollar),
            [Text("${"), Text("A}")]
        );
        assert_eq!(split("$${A}", Escape::None), [Text("$"), Variable("A")]);
    }
}
