//! Turns symbols into readable names that stay the same from one build to the next.

use std::fmt::{self, Write};

/// Generic types nest without bound, and so do their names.
const MAX_NAME_BYTES: usize = 4096;

/// What compilers append to the copies and pieces that they make of a function.
const CLONE_WORDS: [&str; 9] = [
    "llvm",
    "__uniq",
    "cold",
    "part",
    "isra",
    "constprop",
    "lto_priv",
    "specialized",
    "localalias",
];

pub(crate) fn is_mangled(symbol: &str) -> bool {
    symbol.starts_with("_Z") || symbol.starts_with("_R")
}

/// Demangles Rust and C++, and drops hashes, clone suffixes and symbol versions.
pub(crate) fn readable(symbol: &str) -> String {
    let symbol = without_clone_suffixes(without_version(symbol));
    let mut name = Bounded(String::with_capacity(symbol.len()));
    // An error says only that the name was cut.
    let _ = match rustc_demangle::try_demangle(symbol) {
        Ok(rust) if is_mangled(symbol) => write!(name, "{rust:#}"),
        _ => write_cpp(symbol, &mut name).unwrap_or_else(|| name.write_str(symbol)),
    };
    name.0
}

fn without_version(symbol: &str) -> &str {
    symbol.split_once('@').filter(|(name, _)| !name.is_empty()).map_or(symbol, |(name, _)| name)
}

fn without_clone_suffixes(mut symbol: &str) -> &str {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    if let Some((name, _hash)) = symbol.split_once(".llvm.") {
        symbol = name;
    }
    while let Some((name, suffix)) = symbol.rsplit_once('.').filter(|(name, _)| !name.is_empty()) {
        let after_word = name.rsplit_once('.').is_some_and(|(_, word)| CLONE_WORDS.contains(&word));
        // In Go, `runtime.init.0` is a whole name.
        let is_clone = if is_number(suffix) {
            after_word || is_mangled(name) || !name.contains('.')
        } else {
            CLONE_WORDS.contains(&suffix)
        };
        if !is_clone {
            break;
        }
        symbol = name;
    }
    symbol
}

/// Without parameters or return type, as pprof shows C++.
#[cfg(feature = "symbol-formats")]
fn write_cpp(symbol: &str, name: &mut Bounded) -> Option<fmt::Result> {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let parsed = cpp_demangle::Symbol::new(symbol.starts_with("_Z").then_some(symbol.as_bytes())?);
    let result = parsed.ok()?.structured_demangle(name, &options);
    if result.is_err() && name.0.len() < MAX_NAME_BYTES {
        name.0.clear();
        return None;
    }
    Some(result)
}

#[cfg(not(feature = "symbol-formats"))]
fn write_cpp(_: &str, _: &mut Bounded) -> Option<fmt::Result> {
    None
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = MAX_NAME_BYTES.checked_sub(self.0.len()).ok_or(fmt::Error)?;
        if text.len() <= room {
            self.0.push_str(text);
            return Ok(());
        }
        self.0.extend(text.char_indices().take_while(|&(at, _)| at < room).map(|(_, it)| it));
        self.0.push('…');
        Err(fmt::Error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_what_differs_between_builds() {
        for (symbol, name) in [
            ("_ZN4shop4cart5total17h0123456789abcdefE", "shop::cart::total"),
            ("_ZN4shop4cart5total17h0123456789abcdefE.llvm.8216541", "shop::cart::total"),
            ("_ZN4shop4cart5total17h0123456789abcdefE.412", "shop::cart::total"),
            ("_ZN4shop5total17h0123456789abcdefE.specialized.1.cold", "shop::total"),
            (
                "_ZN31_$LT$a..B$u20$as$u20$a..Run$GT$3run17h0123456789abcdefE",
                "<a::B as a::Run>::run",
            ),
            ("_RNvNtCs1234_4shop4cart5total", "shop::cart::total"),
            ("_RINvCs1234_4shop3sumyEB2_.llvm.77", "shop::sum::<u64>"),
            ("inflate.constprop.0.isra.0", "inflate"),
            ("inflate.part.3.cold", "inflate"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("runtime.init.0", "runtime.init.0"),
            ("RNvC1a1b", "RNvC1a1b"),
            ("_Znonsense", "_Znonsense"),
            #[cfg(feature = "symbol-formats")]
            (
                "_ZNSt6vectorIiSaIiEE9push_backERKi.cold",
                "std::vector<int, std::allocator<int> >::push_back",
            ),
            #[cfg(feature = "symbol-formats")]
            ("_ZN3geo4areaEdd", "geo::area"),
        ] {
            assert_eq!(readable(symbol), name);
        }
    }

    #[test]
    fn an_endless_name_is_cut() {
        let name = readable(&"é".repeat(MAX_NAME_BYTES));
        assert_eq!(name, "é".repeat(MAX_NAME_BYTES / 2) + "…");
    }
}
