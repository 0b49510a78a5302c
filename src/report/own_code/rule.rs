//! The rule that says which functions are the program's own.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::clues::{Crates, Place, crate_name, family, is_framework, is_never_own};
use crate::profile::{Function, Profile, file_name};
use crate::report::runtime_frames::is_runtime_frame;

/// Which code is the program's own, as opposed to a library's.
#[derive(Clone, Debug, Default)]
pub struct OwnCode {
    crates: BTreeSet<String>,
    /// The user named the crates, so no other counts, wherever its files are.
    is_named: bool,
}

impl OwnCode {
    /// Exactly these crates.
    pub fn named<'a>(crates: impl IntoIterator<Item = &'a str>) -> Self {
        Self { crates: crates.into_iter().map(crate_name).collect(), is_named: true }
    }

    /// Finds the program's crates in its profiles. With debug info, they are those whose files are
    /// not where libraries are kept. Without, they are the `packages` of its workspace, if known,
    /// and the crate that is named like the program or has its `main`, with its family: `shop_core`
    /// beside `shop`. Failing all that, it is the crate that the runtime calls most.
    pub fn find(profiles: &[&Profile], packages: &[String]) -> Self {
        // For each crate, how many more of its functions are in the workspace than in a library.
        let mut leads = BTreeMap::<&str, i64>::new();
        let mut programs = BTreeSet::new();
        for profile in profiles {
            programs.extend(program_names(profile));
            for (_, function) in profile.functions() {
                let name = profile.string(function.name);
                let crates = Crates::of(name);
                crates.iter().for_each(|name| _ = leads.entry(name).or_default());
                let Some(defining) = crates.defining() else { continue };
                *leads.entry(defining).or_default() += match place(profile, function) {
                    Place::Workspace => 1,
                    Place::Library => -1,
                    Place::Unknown => 0,
                };
                let item = name.strip_prefix(defining).and_then(|it| it.strip_prefix("::main"));
                if item.is_some_and(|rest| rest.is_empty() || rest.starts_with("::{")) {
                    programs.insert(defining.to_owned());
                }
            }
        }
        leads.retain(|name, _| !is_never_own(name));
        // A program called `regex_bench` does not own `regex`, nor `regex_syntax` beside it.
        let is_library = |name: &str| leads.contains_key(name) && !programs.contains(name);
        let families: BTreeSet<&str> = (programs.iter().map(|name| family(name)))
            .filter(|name| !is_framework(name) && !is_library(name))
            .collect();
        let packages: BTreeSet<_> = packages.iter().map(|name| crate_name(name)).collect();
        let is_own = |name: &str, lead: i64| {
            lead > 0
                || programs.contains(name)
                || lead == 0 && (packages.contains(name) || families.contains(family(name)))
        };
        let own = leads.iter().filter(|(name, lead)| is_own(name, **lead));
        let mut crates: BTreeSet<_> = own.map(|(name, _)| (*name).to_owned()).collect();
        if crates.is_empty() {
            let is_candidate = |name: &str| leads.get(name) == Some(&0) && !is_framework(name);
            crates.extend(most_often_outermost(profiles, is_candidate));
        }
        Self { crates, is_named: false }
    }

    /// The crates that count as the program's.
    pub fn crates(&self) -> impl ExactSizeIterator<Item = &str> {
        self.crates.iter().map(String::as_str)
    }

    /// For each function of `profile`, whether it is the program's own.
    pub fn functions(&self, profile: &Profile) -> Vec<bool> {
        let by_name = |function: &Function| {
            let (name, file) = (profile.string(function.name), profile.string(function.filename));
            let crates = Crates::of(name);
            let Some(own) = crates.iter().find(|name| self.crates.contains(*name)) else {
                return false;
            };
            // A library's blanket implementation is named after the type that it was used for.
            match place(profile, function) {
                _ if crates.defining().is_some() => true,
                Place::Workspace => true,
                Place::Library => crate_name(file).contains(&format!("/{own}_")),
                Place::Unknown => !is_runtime_frame(name) && !name.contains(" as axum::"),
            }
        };
        let mut own = Vec::from_iter(profile.functions().map(|(_, function)| by_name(function)));
        // With line tables only, an inlined function has a bare name, and only its file can tell.
        let files = |wanted: bool| -> HashSet<&str> {
            let functions = profile.functions().zip(&own).filter(|(_, own)| **own == wanted);
            let named = functions
                .filter(|((id, _), _)| Crates::of(profile.function_name(*id)).defining().is_some());
            named.map(|((_, function), _)| profile.string(function.filename)).collect()
        };
        let (own_files, other_files) = (files(true), files(false));
        for (id, function) in profile.functions() {
            let file = profile.string(function.filename);
            let is_bare = Crates::of(profile.function_name(id)).iter().next().is_none();
            own[id.index()] |= is_bare
                && match place(profile, function) {
                    Place::Workspace if !self.is_named => {
                        own_files.contains(file) || !other_files.contains(file)
                    }
                    _ => {
                        !file.is_empty() && own_files.contains(file) && !other_files.contains(file)
                    }
                };
        }
        own
    }
}

fn place(profile: &Profile, function: &Function) -> Place {
    Place::of(profile.string(function.filename))
}

/// What the program's crate may be called.
fn program_names(profile: &Profile) -> impl Iterator<Item = String> {
    let executable = profile.executable().map(file_name).map(|name| {
        // Cargo puts a hash after the names of tests and benchmarks.
        let is_hash = |it: &str| it.len() == 16 && it.bytes().all(|it| it.is_ascii_hexdigit());
        name.rsplit_once('-').filter(|(_, last)| is_hash(last)).map_or(name, |(name, _)| name)
    });
    let service = profile.origin().service.map(|name| crate_name(&name));
    executable.map(crate_name).into_iter().chain(service.filter(|name| !is_framework(name)))
}

fn most_often_outermost(
    profiles: &[&Profile],
    is_candidate: impl Fn(&str) -> bool,
) -> Option<String> {
    let mut stacks = BTreeMap::<&str, usize>::new();
    for profile in profiles {
        let candidates = Vec::from_iter(profile.functions().map(|(id, _)| {
            Crates::of(profile.function_name(id)).of_path.filter(|name| is_candidate(name))
        }));
        for sample in profile.samples() {
            let mut lines = sample.stack.iter().flat_map(|&id| profile.location(id).lines).rev();
            if let Some(name) = lines.find_map(|line| candidates[line.function.index()]) {
                *stacks.entry(name).or_default() += 1;
            }
        }
    }
    stacks.into_iter().max_by_key(|&(_, count)| count).map(|(name, _)| name.to_owned())
}

/// The crates that a profile has code of, for a message.
pub fn crates_in(profile: &Profile) -> BTreeSet<&str> {
    let crates =
        profile.functions().flat_map(|(id, _)| Crates::of(profile.function_name(id)).iter());
    crates.filter(|name| !is_never_own(name)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Builder, Line, Mapping, ValueType};

    const REGISTRY: &str = "/home/ann/.cargo/registry/src/index";

    /// One stack of `(name, file)`, from the root.
    fn profile(executable: &str, functions: &[(&str, &str)]) -> Profile {
        let mut builder = Builder::new([ValueType::new("samples", "count")]);
        let filename = builder.string(executable);
        let mapping = builder.mapping(Mapping { filename, ..Mapping::default() });
        let mut stack = Vec::from_iter(functions.iter().map(|(name, file)| {
            let (name, filename) = (builder.string(name), builder.string(file));
            let function = builder.function(Function { name, filename, ..Function::default() });
            builder.location(Some(mapping), 0, &[Line::new(function, 1)])
        }));
        stack.reverse();
        builder.sample(&stack, &[], &[1]);
        builder.finish()
    }

    fn own<'a>(profile: &'a Profile, code: &OwnCode) -> Vec<&'a str> {
        let functions = profile.functions().zip(code.functions(profile));
        functions.filter(|(_, own)| *own).map(|((id, _), _)| profile.function_name(id)).collect()
    }

    fn found(executable: &str, names: &[&str], packages: &[&str]) -> Vec<String> {
        let profile = profile(executable, &Vec::from_iter(names.iter().map(|name| (*name, ""))));
        let packages = Vec::from_iter(packages.iter().map(|name| name.to_string()));
        OwnCode::find(&[&profile], &packages).crates().map(str::to_owned).collect()
    }

    #[test]
    fn with_debug_info_the_files_decide() {
        let regex = format!("{REGISTRY}/regex-1.11.0/src/lib.rs");
        let profile = profile(
            "/app/server",
            &[
                ("pilotlight::labels::scope", "/src/pilotlight/src/labels.rs"),
                ("poll", "/src/pilotlight/src/labels.rs"),
                ("shop::search", "/src/shop/src/main.rs"),
                ("<shop::Id as alloc::string::ToString>::to_string", "/rustc/1/library/string.rs"),
                ("<u8 as db::Encode>::encode", "/src/shop/db/src/lib.rs"),
                ("db::query", "/src/shop/db/src/lib.rs"),
                ("inlined", "/src/shop/db/src/row.rs"),
                ("<regex::Regex as core::clone::Clone>::clone", &regex),
                ("regex::Regex::new", &regex),
                ("next", &regex),
                ("malloc", "./malloc/malloc.c"),
            ],
        );
        assert_eq!(
            own(&profile, &OwnCode::find(&[&profile], &[])),
            ["shop::search", "<u8 as db::Encode>::encode", "db::query", "inlined"]
        );
        assert_eq!(own(&profile, &OwnCode::named(["shop"])), ["shop::search"]);
        assert_eq!(
            own(&profile, &OwnCode::named([" regex"])),
            ["<regex::Regex as core::clone::Clone>::clone", "regex::Regex::new", "next"]
        );
    }

    #[test]
    fn without_it_the_names_do() {
        let names = ["tokio::run", "shop::get", "shop_db::query", "cache::get", "regex::new"];
        assert_eq!(found("/bin/shop", &names, &[]), ["shop", "shop_db"]);
        assert_eq!(found("/deps/shop-0123456789abcdef", &names, &["cache"]).len(), 3);
        assert_eq!(found("/app/renamed", &names, &[]), ["shop"]);
        assert_eq!(found("", &["cli::main", "regex::new"], &[]), ["cli"]);
        let names = ["regex_bench::run", "regex::new", "regex_syntax::parse"];
        assert_eq!(found("/bin/regex-bench", &names, &[]), ["regex_bench"]);
        assert!(found("/bin/go", &["runtime.main", "main.main"], &[]).is_empty());
    }
}
