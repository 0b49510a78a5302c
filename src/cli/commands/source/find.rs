//! Finding on this machine a source file that a profile names by its path on the build machine.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::cli::workspace;

/// A file, and why it may not be the one that was compiled.
pub struct Found {
    pub path: PathBuf,
    pub doubt: Option<String>,
    /// It belongs to a release that never changes, so its time says only when it was downloaded.
    pub is_released: bool,
}

/// The error says where it was looked for, and how to get it.
pub fn find(recorded: &str, search: &[PathBuf]) -> Result<Found, String> {
    let recorded = recorded.replace('\\', "/");
    let after = |folder| recorded.split_once(folder).map(|(_, rest)| rest);
    let released = |path| Found { path, doubt: None, is_released: true };
    let editable = |path| Found { path, doubt: None, is_released: false };
    if let Some(path) = search.iter().find_map(|folder| by_tail(folder, &recorded)) {
        return Ok(editable(path));
    }
    if let Some((commit, rest)) = recorded.strip_prefix("/rustc/").and_then(|it| it.split_once('/'))
    {
        return in_rust_src(commit, rest);
    }
    let in_registry = after("/registry/src/").and_then(|rest| Some(rest.split_once('/')?.1));
    if let Some(rest) = in_registry.or(after("/rust/deps/")) {
        let path = Some(PathBuf::from(&recorded)).filter(|path| path.is_file());
        let vendored = || Some(TOOLCHAIN.as_ref()?.sources.join("library/vendor").join(rest));
        let path =
            path.or_else(|| in_registries(rest)).or_else(|| vendored().filter(|it| it.is_file()));
        return path.map(released).ok_or_else(|| not_fetched("registry"));
    }
    if let Some(rest) = after("/git/checkouts/") {
        let own = cargo_home().map(|home| home.join("git/checkouts").join(rest));
        let mut paths = [PathBuf::from(&recorded)].into_iter().chain(own);
        return paths
            .find(|path| path.is_file())
            .map(released)
            .ok_or_else(|| not_fetched("checkouts"));
    }
    let here = workspace::root().map(PathBuf::from).or_else(|| env::current_dir().ok());
    let as_recorded = Some(PathBuf::from(&recorded)).filter(|it| it.is_absolute() && it.is_file());
    (as_recorded.or_else(|| by_tail(here.as_ref()?, &recorded)).map(editable))
        .or_else(|| in_registries(&recorded).map(released))
        .ok_or_else(|| {
            "run this in the program's workspace, or name that with --source-dir".to_owned()
        })
}

fn not_fetched(place: &str) -> String {
    format!("it is not in Cargo's {place}; `cargo fetch` in the program's workspace gets it")
}

/// The file under `folder` whose path is the longest end of `recorded`. A name alone, such as
/// `mod.rs`, is too little to go by, unless that is all that was recorded.
fn by_tail(folder: &Path, recorded: &str) -> Option<PathBuf> {
    let parts = Vec::from_iter(recorded.split('/').filter(|part| !part.is_empty()));
    let tails = (0..parts.len().saturating_sub(1).max(1)).filter_map(|first| parts.get(first..));
    tails.map(|tail| folder.join(tail.join("/"))).find(|path| path.is_file())
}

fn cargo_home() -> Option<PathBuf> {
    let set = env::var_os("CARGO_HOME").filter(|it| !it.is_empty()).map(PathBuf::from);
    set.or_else(|| Some(env::home_dir()?.join(".cargo")))
}

/// `file` begins with its package and version. The registry may have another name on this machine.
fn in_registries(file: &str) -> Option<PathBuf> {
    let registries = fs::read_dir(cargo_home()?.join("registry/src")).ok()?.flatten();
    registries.map(|it| it.path().join(file.trim_start_matches('/'))).find(|path| path.is_file())
}

struct Toolchain {
    sources: PathBuf,
    /// What `rustc -vV` prints, which has its commit.
    version: String,
}

static TOOLCHAIN: LazyLock<Option<Toolchain>> = LazyLock::new(|| {
    let ask = |arguments: &[&str]| {
        let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
        let output = rustc.args(arguments).env("RUSTUP_AUTO_INSTALL", "0").output().ok()?;
        String::from_utf8(output.stdout).ok().filter(|_| output.status.success())
    };
    let sources = Path::new(ask(&["--print", "sysroot"])?.trim()).join("lib/rustlib/src/rust");
    Some(Toolchain { sources, version: ask(&["-vV"])? })
});

fn in_rust_src(commit: &str, file: &str) -> Result<Found, String> {
    let toolchain = TOOLCHAIN.as_ref().filter(|it| it.sources.join(file).is_file());
    let toolchain = toolchain.ok_or("`rustup component add rust-src` gets it")?;
    let doubt = (!toolchain.version.contains(commit))
        .then(|| format!("is of another Rust than the one that built the program ({commit:.9})"));
    Ok(Found { path: toolchain.sources.join(file), doubt, is_released: true })
}
