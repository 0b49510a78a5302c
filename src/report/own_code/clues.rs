//! What a function's name and source file say about whose code it is.

/// The crates that ship with the compiler.
const STANDARD: &[&str] = &["std", "core", "alloc", "__rustc", "compiler_builtins", "test"];
/// Crates that call a program's code, and so stand outside it on a stack. A name also stands for
/// its family: `tokio` for `tokio_util`.
const FRAMEWORKS: &[&str] = &[
    "actix",
    "async",
    "axum",
    "criterion",
    "crossbeam",
    "futures",
    "h2",
    "hashbrown",
    "http",
    "hyper",
    "mio",
    "parking",
    "poem",
    "rayon",
    "rocket",
    "smol",
    "tokio",
    "tonic",
    "tower",
    "tracing",
    "warp",
];
/// Where Cargo and rustup keep sources.
const LIBRARY_FOLDERS: &[&str] =
    &["/rustc/", "/rustlib/src/", "/rust/deps/", "/registry/src/", "/git/checkouts/", "/vendor/"];

/// The crates in a function's name.
#[derive(Clone, Copy, Default)]
pub(super) struct Crates<'a> {
    /// That of its path, or of the type that it belongs to.
    pub of_path: Option<&'a str>,
    /// That of the trait, in `<Type as Trait>::method`.
    pub of_trait: Option<&'a str>,
}

impl<'a> Crates<'a> {
    pub fn of(name: &'a str) -> Self {
        let Some(inner) = name.strip_prefix('<') else {
            return Self { of_path: first_segment(name), of_trait: None };
        };
        let mut depth = 0_usize;
        let implemented = inner.match_indices(['<', '>', ' ']).find_map(|(at, mark)| {
            match mark {
                "<" => depth += 1,
                ">" if inner[..at].ends_with('-') => {}
                ">" if depth == 0 => return Some(None),
                ">" => depth -= 1,
                _ if depth == 0 => return inner[at..].strip_prefix(" as ").map(Some),
                _ => {}
            }
            None
        });
        let of_type = inner.trim_start_matches(['<', '&', '[', '(', '*']);
        let of_type = ["mut ", "const ", "dyn "]
            .iter()
            .fold(of_type, |text, word| text.strip_prefix(word).unwrap_or(text));
        Self {
            of_path: first_segment(of_type),
            of_trait: implemented.flatten().and_then(first_segment),
        }
    }

    pub fn iter(self) -> impl Iterator<Item = &'a str> {
        self.of_path.into_iter().chain(self.of_trait)
    }

    /// The crate that defines the function, where the name leaves no doubt. Either the type's or
    /// the trait's may define an implementation.
    pub fn defining(self) -> Option<&'a str> {
        self.of_path.filter(|_| self.of_trait.is_none())
    }
}

fn first_segment(path: &str) -> Option<&str> {
    let end = path.find(|it: char| !it.is_alphanumeric() && it != '_')?;
    (end > 0 && path[end..].starts_with("::")).then(|| &path[..end])
}

/// The profiler counts too: as a path dependency it would pass for the program's own.
pub(super) fn is_never_own(name: &str) -> bool {
    STANDARD.contains(&name) || name == "pilotlight"
}

pub(super) fn is_framework(name: &str) -> bool {
    FRAMEWORKS.contains(&family(name))
}

/// `shop` for `shop_core`.
pub(super) fn family(name: &str) -> &str {
    name.split('_').next().unwrap_or(name)
}

/// The name that code has for a package or a program: `shop_core` for `shop-core`.
pub(super) fn crate_name(name: &str) -> String {
    name.trim().replace('-', "_")
}

/// Where a source file is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Workspace,
    Library,
    /// There is no debug info, the file is not Rust, or a build script wrote it.
    Unknown,
}

impl Place {
    pub fn of(file: &str) -> Self {
        let file = format!("/{}", file.replace('\\', "/"));
        if LIBRARY_FOLDERS.iter().any(|folder| file.contains(folder))
            || file.starts_with("/library/")
            || file.split('/').any(is_versioned_package)
        {
            Self::Library
        } else if !file.ends_with(".rs") || (file.contains("/build/") && file.contains("/out/")) {
            Self::Unknown
        } else {
            Self::Workspace
        }
    }
}

/// `regex-1.11.0`, which is all that is left of the registry's path under `--remap-path-prefix`.
fn is_versioned_package(folder: &str) -> bool {
    folder.split('-').skip(1).any(|version| {
        let numbers = version.split('+').next().unwrap_or(version).split('.');
        numbers.clone().count() == 3 && numbers.into_iter().all(|it| it.parse::<u32>().is_ok())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_give_their_crates() {
        for (name, crates) in [
            ("shop::cart::total", &["shop"][..]),
            ("core::ptr::drop_in_place<shop::Cart>", &["core"]),
            ("<shop::Cart>::total", &["shop"]),
            ("<&mut shop::Cart as core::fmt::Debug>::fmt", &["shop", "core"]),
            ("<alloc::vec::Vec<<A as b::C>::D> as shop::Decode>::decode", &["alloc", "shop"]),
            ("<fn() -> T as shop::Run>::run", &["shop"]),
            ("<alloc::vec::Vec<T>>::map::<<A as shop::B>::C>", &["alloc"]),
            ("malloc", &[]),
            ("runtime.mallocgc", &[]),
        ] {
            assert_eq!(Vec::from_iter(Crates::of(name).iter()), crates, "{name}");
        }
    }

    #[test]
    fn files_give_their_place() {
        for (file, place) in [
            ("/home/ann/shop/src/main.rs", Place::Workspace),
            ("crates/db/src/lib.rs", Place::Workspace),
            ("/rustc/59807616/library/core/src/ptr/mod.rs", Place::Library),
            ("/home/ann/.cargo/git/checkouts/x-1/abc/src/lib.rs", Place::Library),
            (r"C:\Users\ann\.cargo\registry\src\index\log\src\lib.rs", Place::Library),
            ("regex-automata-0.4.9/src/lib.rs", Place::Library),
            ("/shop/target/release/build/sys-12ab/out/bindings.rs", Place::Unknown),
            ("./malloc/malloc.c", Place::Unknown),
            ("", Place::Unknown),
        ] {
            assert!(Place::of(file) == place, "{file}");
        }
    }
}
