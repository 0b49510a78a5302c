//! Shortening Rust and C++ function names for people to read.

use std::borrow::Cow;

/// The name without generic arguments, and with only the last segment of each path in a trait or
/// an `<impl>`: `<alloc::vec::Vec<T> as core::ops::Drop>::drop` becomes
/// `<alloc::vec::Vec as Drop>::drop`.
/// A name whose angle brackets do not pair up is left alone.
pub(crate) fn short_name(name: &str) -> Cow<'_, str> {
    let shortened = name.contains('<').then(|| shorten(name)).flatten();
    shortened.map_or(name.into(), Cow::Owned)
}

/// Whether it is a method of `str`, a slice, a number or a pointer, such as `<str>::repeat`. Only
/// the standard library can define those, though the newer mangling gives them no crate.
pub(crate) fn is_primitive_method(name: &str) -> bool {
    let length = name.starts_with('<').then(|| bracketed_length(name)).flatten();
    length.is_some_and(|length| {
        let (of, method) = (&name[1..length - 1], &name[length..]);
        let is_primitive = of.starts_with(['[', '*']) || of.chars().all(char::is_alphanumeric);
        is_primitive && method.starts_with("::") && !of.contains(" as ")
    })
}

/// The function in whose source a closure or an async block stands.
pub(crate) fn without_closures(mut name: &str) -> &str {
    let is_closure = |last: &str| last == "{{closure}}" || last.starts_with("{closure#");
    while let Some((outer, _)) = name.rsplit_once("::").filter(|(_, last)| is_closure(last)) {
        name = outer;
    }
    name
}

fn shorten(name: &str) -> Option<String> {
    let mut short = String::with_capacity(name.len());
    // For each `<` that was kept and is still open, whether paths in it are cut from here on.
    let mut open: Vec<bool> = Vec::new();
    let mut rest = name;
    while let Some(next) = rest.chars().next() {
        let mut length = next.len_utf8();
        match next {
            '<' if short.ends_with("operator") => return None,
            '<' if opens_arguments(&short, rest) => {
                short.truncate(short.strip_suffix("::").map_or(short.len(), str::len));
                length = bracketed_length(rest)?;
            }
            '<' => {
                open.push(rest.starts_with("<impl "));
                short.push('<');
            }
            ':' if open.last() == Some(&true) && continues_path(&short, rest) => {
                short.truncate(short.trim_end_matches(is_identifier).len());
                length = "::".len();
            }
            '>' if !short.ends_with('-') => {
                open.pop()?;
                // `<path::Type>::method` is how the newer mangling writes `path::Type::method`.
                let is_path = |text: &str| text.chars().all(|c| c == ':' || is_identifier(c));
                let is_type = open.is_empty() && rest.starts_with(">::");
                if is_type && short.strip_prefix('<').is_some_and(is_path) {
                    short.remove(0);
                } else {
                    short.push('>');
                }
            }
            _ => {
                short.push(next);
                if let Some(cuts_paths) = open.last_mut() {
                    *cuts_paths |= short.ends_with(" as ");
                }
            }
        }
        rest = &rest[length..];
    }
    open.is_empty().then_some(short)
}

fn is_identifier(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn continues_path(before: &str, rest: &str) -> bool {
    before.ends_with(is_identifier)
        && rest.strip_prefix("::").is_some_and(|after| after.starts_with(is_identifier))
}

fn opens_arguments(before: &str, rest: &str) -> bool {
    before.ends_with(|last| is_identifier(last) || last == '}')
        || (before.ends_with("::") && !rest.starts_with("<impl "))
}

/// The length of the `<...>` with which `text` begins.
fn bracketed_length(text: &str) -> Option<usize> {
    let mut depth = 0_usize;
    for (position, bracket) in text.match_indices(['<', '>']) {
        if bracket == "<" {
            depth += 1;
        } else if !text[..position].ends_with('-') {
            depth -= 1;
        }
        if depth == 0 {
            return Some(position + 1);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drops_generics_and_keeps_the_rest() {
        for (full, short) in [
            ("app::main::{{closure}}", "app::main::{{closure}}"),
            ("alloc::vec::Vec<T,A>::push", "alloc::vec::Vec::push"),
            ("<alloc::vec::Vec<u8>>::push", "alloc::vec::Vec::push"),
            ("<a::B<T> as core::ops::drop::Drop>::drop", "<a::B as Drop>::drop"),
            ("<<A as b::C>::D as e::F<g::H>>::i", "<<A as C>::D as F>::i"),
            ("core::ptr::drop_in_place<(A, Box<dyn Fn() -> B>)>", "core::ptr::drop_in_place"),
            ("core::mem::swap::<u8>::{closure#0}", "core::mem::swap::{closure#0}"),
            ("core::slice::<impl [T]>::sort", "core::slice::<impl [T]>::sort"),
            ("m::<impl core::cmp::Ord for a::b::X<T>>::cmp", "m::<impl Ord for X>::cmp"),
            ("<[u8]>::len", "<[u8]>::len"),
            ("<fn() -> T as a::B>::c", "<fn() -> T as B>::c"),
            ("std::vector<int>::operator[](int)", "std::vector::operator[](int)"),
            ("operator<<(std::ostream&, X<int>)", "operator<<(std::ostream&, X<int>)"),
            ("java.lang.String.<init>", "java.lang.String.<init>"),
            ("<unknown>", "<unknown>"),
            ("broken<é", "broken<é"),
            ("a<b>>", "a<b>>"),
        ] {
            assert_eq!(short_name(full), short);
        }
    }

    #[test]
    fn any_mix_of_brackets_is_no_longer_afterwards() {
        let mut random = fastrand::Rng::with_seed(0);
        let pieces = ["<", ">", "::", " as ", "é", "a", "-", "<impl ", ":"];
        for _ in 0..20_000 {
            let name: String = (0..random.usize(..12)).map(|_| pieces[random.usize(..9)]).collect();
            assert!(short_name(&name).len() <= name.len(), "{name}");
        }
    }
}
