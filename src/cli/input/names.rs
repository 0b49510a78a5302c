//! Making other tools' function names readable, and the same from one build to the next.
//!
//! The agent's names are so already. Unlike its symbols, these may be of any language, so only what
//! cannot be part of a real name is removed.

use std::borrow::Cow;

use crate::symbolize::{is_mangled, readable};

/// What compilers put, with a number, after the copies that they make of a function.
const COPY_MARKS: [&str; 8] = [
    ".llvm.",
    ".__uniq.",
    ".lto_priv.",
    ".isra.",
    ".constprop.",
    ".part.",
    ".cold.",
    ".specialized.",
];
const HASH_DIGITS: usize = 16;

pub fn stable(name: &str) -> Cow<'_, str> {
    if let Some(demangled) = is_mangled(name).then(|| readable(name)).filter(|it| !is_mangled(it)) {
        return demangled.into();
    }
    // `_[k]`, `_[i]` and so on, which the scripts that collapse stacks append.
    let (bare, annotation) =
        name.split_at(name.rfind("_[").filter(|_| name.ends_with(']')).unwrap_or(name.len()));
    let kept = without_hash(without_copy_marks(bare));
    let name = match kept.len() < bare.len() || kept.contains("]::") {
        true => Cow::Owned(without_crate_hashes(kept) + annotation),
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

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn without_copy_marks(name: &str) -> &str {
    let position = |mark: &&str| {
        let at = name.find(mark).filter(|&at| at > 0)?;
        name[at + mark.len()..]
            .split('.')
            .next()
            .filter(|it| !it.is_empty() && is_hex(it))
            .map(|_| at)
    };
    let first = name.contains('.').then(|| COPY_MARKS.iter().filter_map(position).min()).flatten();
    &name[..first.unwrap_or(name.len())]
}

/// That of Rust's legacy mangling, and any suffix after it.
fn without_hash(name: &str) -> &str {
    let is_hash = |(_, rest): &(&str, &str)| {
        rest.split('.').next().is_some_and(|hash| hash.len() == HASH_DIGITS && is_hex(hash))
    };
    name.rsplit_once("::h").filter(is_hash).map_or(name, |(path, _)| path)
}

/// `shop[4f2a9c01d3e8b776]::main`, as the newer mangling has it.
fn without_crate_hashes(name: &str) -> String {
    let mut stable = String::with_capacity(name.len());
    for piece in name.split_inclusive("]::") {
        let hashed = piece.strip_suffix("]::").and_then(|piece| piece.rsplit_once('['));
        match hashed.filter(|(_, hash)| (8..=HASH_DIGITS).contains(&hash.len()) && is_hex(hash)) {
            Some((path, _)) => stable.extend([path, "::"]),
            None => stable.push_str(piece),
        }
    }
    stable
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
