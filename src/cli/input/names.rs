//! Making other tools' function names readable, and the same from one build to the next.
//!
//! The agent's names are so already. Unlike its symbols, these may be of any language, so only what
//! cannot be part of a real name is removed.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::symbolize::{is_mangled, readable};

/// The hash of Rust's legacy mangling, that of a crate in v0, and the numbers of a compiler's copies.
static UNSTABLE: LazyLock<Regex> = LazyLock::new(|| {
    let parts = [
        r"::h[0-9a-f]{16}(?:\.\w+)*(?<annotation>_\[\w+\])?$",
        r"\b\[[0-9a-f]{8,16}\](?<path>::)",
        r"(?:\.(?:llvm|__uniq|lto_priv|isra|constprop|part|cold|specialized)\.[0-9A-F]+)+(?:\.cold)?$",
    ];
    Regex::new(&parts.join("|")).expect("the expression is constant")
});

pub fn stable(name: &str) -> Cow<'_, str> {
    if is_mangled(name) {
        return readable(name).into();
    }
    // The expression is slow, and most names have no digit.
    let name = match name.bytes().any(|byte| byte.is_ascii_digit()) || name.contains("::h") {
        true => UNSTABLE.replace_all(name, "$annotation$path"),
        false => name.into(),
    };
    // A C++ demangler splits a Rust symbol into its path, but leaves its escapes.
    if name.contains("$LT$") || name.contains("$u7b$") {
        let path = String::from_iter(name.split("::").map(|part| format!("{}{part}", part.len())));
        let unescaped = readable(&format!("_ZN{path}E"));
        if !is_mangled(&unescaped) {
            return unescaped.into();
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_differs_between_builds_goes() {
        for (name, expected) in [
            ("app::parse::h1111111111111111", "app::parse"),
            ("app::parse::habcdefabcdefabcd.llvm.8216541", "app::parse"),
            ("app::parse::h1111111111111111_[i]", "app::parse_[i]"),
            ("<app[4f2a9c01d3e8b776]::A as core[1a2b3c4d5e6f]::B>::c", "<app::A as core::B>::c"),
            ("_ZN3app5parse17h1111111111111111E", "app::parse"),
            ("_$LT$a..B$u20$as$u20$a..Run$GT$::run::h1111111111111111", "<a::B as a::Run>::run"),
            ("inflate.constprop.0.isra.0", "inflate"),
        ] {
            assert_eq!(stable(name), expected);
        }
        for name in
            ["app::h264", "worker.1", "url.part", "memcpy@plt", "libc.so.6+0x9a2f1", "_Run.1"]
        {
            assert_eq!(stable(name), name);
        }
    }
}
