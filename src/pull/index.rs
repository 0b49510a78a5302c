//! The page that a person opens.

const PAGE: &str = include_str!("index.html");

pub(super) fn page(service: &str, status: &str) -> String {
    // Escaping leaves no `<`, so neither text can hold the other's placeholder.
    PAGE.replace("<service/>", &escape(service)).replace("<status/>", &escape(status))
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
