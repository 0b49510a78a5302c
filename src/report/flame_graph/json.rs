//! Just enough JSON for the page's data, in a form that is inert inside a `<script>` element.

use std::fmt::{Display, Write};

pub fn string(text: &str) -> String {
    let mut json = String::from('"');
    for character in text.chars() {
        match character {
            // With no `<` in it, the data can neither close its element nor open a comment.
            '"' | '\\' | '<' | '\0'..' ' => {
                let _ = write!(json, "\\u{:04x}", u32::from(character));
            }
            _ => json.push(character),
        }
    }
    json + "\""
}

/// An array of what displays as JSON.
pub fn array(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut json = String::from('[');
    for (index, item) in items.into_iter().enumerate() {
        let _ = write!(json, "{}{item}", if index == 0 { "" } else { "," });
    }
    json + "]"
}

pub fn object<const N: usize>(fields: [(&str, String); N]) -> String {
    let mut json = String::from('{');
    for (index, (name, value)) in fields.into_iter().enumerate() {
        let _ = write!(json, "{}\"{name}\":{value}", if index == 0 { "" } else { "," });
    }
    json + "}"
}
